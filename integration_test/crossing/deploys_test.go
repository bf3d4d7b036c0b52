package crossing

import (
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
)

// This file has the cases in which upstreams come and go.

const (
	oldReplica   = "old.test:80"
	newReplica   = "new.test:80"
	thirdReplica = "third.test:80"

	conversation = "the-context-of-run-1"
	taskLost     = "failed internal"
	unavailable  = "error transient"
)

// peer returns the same caller at a second Caddy, which shares the first one's store.
func (c *caller) peer(o options) *caller { return newSiteOn(c.t, o, c.agent, c.storage).newCaller() }

// turn sends a further message in the first run's context, which follows the message's parts.
func (c *caller) turn(text string) *answer {
	return c.call(send, "", `{"message":`+strings.TrimSuffix(c.message("a-later-message", "user", text), "}")+`,"contextId":"`+conversation+`"}}`)
}

func (c *caller) requireTurnAt(upstream string) {
	c.t.Helper()
	runs := c.agent.runs()
	got := c.turn("And then?")
	if c.agent.runs() != runs+1 || c.agent.tasks[runs].upstream != upstream {
		c.t.Errorf("a turn did not run once on %s: %s", upstream, got)
	}
}

func (c *caller) requireMoves(want int) {
	c.t.Helper()
	if got := c.logs.FilterMessageSnippet("moved a conversation").Len(); got != want {
		c.t.Errorf("%d moves were logged, want %d", got, want)
	}
}

// startThenReplace starts a task on the old replica, which then leaves the configuration.
func (c *caller) startThenReplace() {
	c.reload(oldReplica, thirdReplica)
	c.start()
	c.reload(newReplica, thirdReplica)
}

func TestATaskWhoseReplicaHasLeftIsLost(t *testing.T) {
	for operation, end := range map[operation]string{get: taskLost, subscribe: taskLost, send: taskLost, stream: taskLost, cancel: "error invalid-request"} {
		onEveryBinding(t, string(operation), options{balanced, recovers, deduplicate}, []script{answers}, func(_ *testing.T, c *caller) {
			c.startThenReplace()
			c.require(c.do(operation), end, 1)
			c.require(c.do(get), taskLost, 1)
		})
	}
	onEveryBinding(t, "idempotent", options{balanced, recovers, idempotent}, []script{answers}, func(_ *testing.T, c *caller) {
		c.startThenReplace()
		c.require(c.poll(), completed, 2)
	})
	onEveryBinding(t, "while another is down", options{balanced, recovers, idempotent}, []script{answers}, func(_ *testing.T, c *caller) {
		c.startThenReplace()
		c.agent.setStopped(thirdReplica)
		c.require(c.do(get), unavailable, 1)
	})
	onEveryBinding(t, "while none can be looked up", options{balanced, recovers, idempotent}, []script{answers}, func(_ *testing.T, c *caller) {
		c.startThenReplace()
		c.reload()
		c.require(c.do(get), unavailable, 1)
		c.reload(oldReplica)
		c.require(c.poll(), completed, 1)
	})
}

func TestACaddyThatIsLateWaitsForTheReplica(t *testing.T) {
	o := options{balanced, recovers, idempotent, sealed, globalStore}
	startElsewhere := func(c *caller) (late *caller) {
		c.reload(newReplica, thirdReplica)
		c.start()
		late = c.peer(o)
		late.reload(oldReplica, thirdReplica)
		for range 2 {
			late.require(late.do(get), unavailable, 1)
			late.require(late.turn("And then?"), unavailable, 1)
			time.Sleep(affinity.LateLimit / 2 * 9 / 10)
		}
		return late
	}
	onEveryBinding(t, "and learns of it", o, []script{answers}, func(_ *testing.T, c *caller) {
		late := startElsewhere(c)
		late.reload(thirdReplica, newReplica)
		late.require(late.do(get), completed, 1)
		late.requireTurnAt(newReplica)
		late.requireMoves(0)
	})
	onEveryBinding(t, "in vain", o, []script{answers}, func(_ *testing.T, c *caller) {
		late := startElsewhere(c)
		time.Sleep(affinity.LateLimit / 10)
		late.require(late.do(get), taskLost, 1) // The wait has used up max_wait.
	})
}

func TestWithoutThePolicyATaskIsLostAfterTwoMinutesOfMisses(t *testing.T) {
	for _, operation := range []operation{get, send} {
		onEveryBinding(t, string(operation), options{recovers, deduplicate}, []script{answers}, func(_ *testing.T, c *caller) {
			c.startThenReplace()
			c.require(c.do(operation), unavailable, 1)
			time.Sleep(affinity.LateLimit * 3 / 4)
			c.require(c.do(operation), unavailable, 1)
			time.Sleep(affinity.LateLimit / 4)
			c.require(c.do(operation), taskLost, 1)
		})
	}
	onEveryBinding(t, "unless it answers another call", options{recovers}, []script{answers}, func(_ *testing.T, c *caller) {
		c.startThenReplace()
		c.require(c.do(get), unavailable, 1)
		time.Sleep(affinity.LateLimit)
		c.reload(oldReplica)
		c.call(get, "another-task-of-the-agent", "")
		c.reload(newReplica)
		c.require(c.do(get), unavailable, 1)
	})
}

func TestAReplicaThatIsDrainingKeepsItsTasksAndConversations(t *testing.T) {
	o := options{drain, recovers}
	for operation, end := range map[operation]string{get: working, subscribe: completed, cancel: canceled} {
		onEveryBinding(t, string(operation), o, []script{answers}, func(_ *testing.T, c *caller) {
			c.startThenReplace()
			c.require(c.do(operation), end, 1)
		})
	}
	onEveryBinding(t, "at a Caddy that has not seen the task", o, []script{answers}, func(_ *testing.T, c *caller) {
		other := c.peer(o)
		other.reload(thirdReplica, oldReplica)
		c.startThenReplace()
		other.reload(thirdReplica)
		other.require(other.poll(), completed, 1)
	})
	onEveryBinding(t, "until its time is up", o, []script{answers}, func(t *testing.T, c *caller) {
		c.startThenReplace()
		c.requireTurnAt(oldReplica)
		c.start()
		if got := c.agent.tasks[2].upstream; got != newReplica {
			t.Errorf("new work went to %s", got)
		}
		c.requireMoves(0)
		time.Sleep(30 * time.Second)
		c.require(c.do(get), taskLost, 3)
		c.requireTurnAt(newReplica)
		c.requireTurnAt(newReplica)
		c.requireMoves(1)
	})
	for name, tryFor := range map[string]time.Duration{"until it refuses": 0, "until it refuses under lb_try_duration": 5 * time.Second} {
		stop := func(c *caller) {
			c.startThenReplace()
			c.tryFor(tryFor)
			c.agent.setStopped(oldReplica)
		}
		onEveryBinding(t, name+" a get", o, []script{answers}, func(_ *testing.T, c *caller) {
			stop(c)
			c.require(c.do(get), taskLost, 1)
		})
		onEveryBinding(t, name+" a turn", options{drain}, []script{answers}, func(_ *testing.T, c *caller) {
			stop(c)
			c.requireTurnAt(newReplica)
			c.requireMoves(1)
		})
	}
	onEveryBinding(t, "though it resets a connection", o, []script{answers}, func(_ *testing.T, c *caller) {
		c.startThenReplace()
		c.agent.setFault(resets, get)
		c.require(c.do(get), unavailable, 1)
		c.agent.setFault(noFault, "")
		c.require(c.poll(), completed, 1)
	})
}

func TestATurnThatCouldNotBeRoutedDoesNotMoveItsConversation(t *testing.T) {
	for _, o := range []options{{balanced}, {balanced, globalStore}} {
		onEveryBinding(t, o.String(), o, []script{answers}, func(_ *testing.T, c *caller) {
			c.reload(oldReplica, newReplica)
			c.start()
			if o.has(globalStore) {
				c = c.peer(o)
			}
			c.reload(newReplica, oldReplica)
			c.turn(strings.Repeat("long ", maxBuffer))
			c.requireTurnAt(oldReplica)
		})
	}
}

// tryFor sets lb_try_duration.
func (s *site) tryFor(duration time.Duration) {
	s.proxy.LoadBalancing.TryDuration = caddy.Duration(duration)
	s.proxy.LoadBalancing.TryInterval = caddy.Duration(duration / 20)
	s.proxy.LoadBalancing.RetryMatch = caddyhttp.MatcherSets{} // Only Caddy's own transport can make the error by which it knows a failed dial.
}

func TestASearchWaitsForAnUpstreamAsLongAsTheBalancerDoes(t *testing.T) {
	for _, pool := range [][]string{{oldReplica}, {oldReplica, newReplica}, {newReplica, oldReplica}} {
		onEveryBinding(t, strings.Join(pool, " "), options{balanced}, []script{answers}, func(_ *testing.T, c *caller) {
			c.reload(oldReplica)
			c.start()
			other := c.peer(options{balanced})
			other.reload(pool...)
			other.tryFor(5 * time.Second)
			c.agent.setStopped(oldReplica)
			time.AfterFunc(time.Second, func() { c.agent.setStopped() })
			other.require(other.do(get), working, 1)
		})
	}
}

func TestAReplicaThatComesBackIsWaitedFor(t *testing.T) {
	o := options{drain, recovers, idempotent, sealed, globalStore}
	onEveryBinding(t, "a rollback", o, []script{answers}, func(_ *testing.T, c *caller) {
		late := c.peer(o)
		late.reload(oldReplica)
		late.reload(newReplica)
		time.Sleep(time.Hour)
		c.reload(oldReplica)
		c.start()
		late.require(late.do(get), unavailable, 1)
		late.require(late.turn("And then?"), unavailable, 1)
		late.reload(oldReplica)
		late.require(late.poll(), completed, 1)
	})
}

func TestALostTasksNewRunFollowsItsConversation(t *testing.T) {
	onEveryBinding(t, "that has moved", options{balanced, recovers, idempotent}, []script{answers}, func(t *testing.T, c *caller) {
		c.reload(oldReplica)
		c.call(send, "", strings.Replace(c.sendParams(c.metadata, false), `"messageId"`, `"contextId":"`+conversation+`","messageId"`, 1))
		c.reload(newReplica, thirdReplica)
		c.requireTurnAt(newReplica)
		c.reload(thirdReplica, newReplica)
		c.require(c.poll(), completed, 3)
		if got := c.agent.tasks[2].upstream; got != newReplica {
			t.Errorf("the new run went to %s", got)
		}
		c.requireMoves(1)
	})
}
