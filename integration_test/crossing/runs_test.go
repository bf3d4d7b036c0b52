package crossing

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// This file has the cases in which an agent could be run more often than was promised.

// onEveryBinding runs a test with a caller of a new site, whose agent has these scripts.
func onEveryBinding(t *testing.T, name string, o options, scripts []script, test func(*testing.T, *caller)) {
	for _, b := range bindings {
		t.Run(name+"/"+b.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newSite(t, o, &agent{binding: b, scripts: scripts}).newCaller()) })
		})
	}
}

func (c *caller) require(got *answer, end string, runs int) {
	c.t.Helper()
	if got.end != end || c.agent.runs() != runs {
		c.t.Errorf("got %q after %d runs, want %q after %d: %.1500s", got.end, c.agent.runs(), end, runs, got)
	}
}

func TestASentenceRulesOutARunThoughTheHistoryLacksIt(t *testing.T) {
	for name, at := range map[string]time.Duration{"in the send's answer": 0, "in a get": time.Second} {
		scripts := []script{{{at: at, state: working, text: "Refund of $500 has been issued."}, hitsLimit}, answers}
		onEveryBinding(t, name, options{recovers}, scripts, func(_ *testing.T, c *caller) {
			c.agent.forgetsStatuses = true
			c.start()
			if at > 0 {
				time.Sleep(at)
				c.require(c.do(get), working, 1)
			}
			time.Sleep(runTime)
			c.require(c.poll(), "failed transient", 1)
		})
	}
}

func TestASentenceThatNoCallerSawRulesOutARun(t *testing.T) {
	for name, text := range map[string]string{"plain": "Refund issued.", "quoting the failure": "Refund issued. Then: " + rateLimit} {
		scripts := []script{{{at: time.Second, state: working, text: text}, hitsLimit}, answers}
		onEveryBinding(t, name, options{recovers, redact}, scripts, func(_ *testing.T, c *caller) {
			c.start()
			time.Sleep(runTime)
			c.require(c.poll(), "failed transient", 1)
		})
	}
}

func TestACopyOfTheFailureInTheHistoryIsNoWork(t *testing.T) {
	scripts := []script{{{at: runTime, state: working, text: rateLimit}, hitsLimit}, answers}
	for _, o := range []options{{recovers}, {recovers, redact}} {
		onEveryBinding(t, o.String(), o, scripts, func(_ *testing.T, c *caller) { c.require(c.do(send), completed, 2) })
	}
}

func TestAGetThatAsksOnlyForTheStatusIsNotTakenForTheWholeTask(t *testing.T) {
	var grows script
	for second := range 60 {
		grows = append(grows, step{at: time.Duration(second) * time.Second, text: "more "})
	}
	grows = append(grows, step{at: time.Minute, state: completed})
	for name, test := range map[string]struct {
		option
		script
		end string
	}{
		"work":           {recovers, script{answers[0], hitsLimit}, "failed transient"},
		"a growing task": {stall, grows, completed},
		"a stuck task":   {stall, script{answers[0]}, "failed budget-exhausted"},
		"a good answer":  {hiddenFailures, answers, completed},
		"no answer":      {hiddenFailures, script{{at: runTime, state: completed}}, "failed internal"},
	} {
		onEveryBinding(t, name, options{test.option}, []script{test.script}, func(t *testing.T, c *caller) {
			c.start()
			c.header.Set("A2A-Extensions", renewalOnlyURI+", "+failureURI)
			c.require(c.poll(), test.end, 1)
			for _, call := range c.agent.callsOf(get) {
				if listed := call.header.Get("A2A-Extensions"); !strings.HasSuffix(listed, failureURI) {
					t.Errorf("a get listed the extensions %q", listed)
				}
			}
		})
	}
}

func TestAStreamedRepeatNeverGetsTheOutputOfTwoRuns(t *testing.T) {
	scripts := []script{{{at: time.Second, text: "Half of an "}, hitsLimit}, answers}
	o := options{deduplicate, recovers, idempotent}
	onEveryBinding(t, "before the failure", o, scripts, func(_ *testing.T, c *caller) {
		c.start()
		c.require(c.do(stream), "failed transient", 1)
	})
	onEveryBinding(t, "after the failure", o, scripts, func(t *testing.T, c *caller) {
		c.start()
		time.Sleep(runTime)
		got := c.do(stream)
		c.require(got, completed, 2)
		if got.text != wholeAnswer || strings.Contains(got.String(), "Half") {
			t.Errorf("got %s", got)
		}
	})
}

func TestAMeteredSendIsRunOnce(t *testing.T) {
	const metered = `{"a2a-rust.com/budget":{"meters":{"tokens":50000}}}`
	scripts := []script{{hitsLimit}, answers}
	for _, o := range []options{{idempotent}, {recovers, idempotent}} {
		for _, operation := range []operation{send, stream, get} {
			onEveryBinding(t, o.String()+" "+string(operation), o, scripts, func(_ *testing.T, c *caller) {
				c.metadata = metered
				c.require(crossing{operation: operation, behaviour: new(behaviour)}.play(c), "failed transient", 1)
			})
		}
	}
	onEveryBinding(t, "never accepted", options{retry}, []script{answers}, func(_ *testing.T, c *caller) {
		c.metadata = metered
		c.agent.setFault(isDown, send)
		time.AfterFunc(time.Millisecond, func() { c.agent.setFault(noFault, "") })
		c.require(c.do(send), completed, 1)
	})
}

func TestARetryIsGivenOnlyTheTimeThatIsLeft(t *testing.T) {
	for _, o := range []options{{retry}, {recovers}} {
		onEveryBinding(t, o.String(), o, []script{{hitsLimit}, answers}, func(t *testing.T, c *caller) {
			c.metadata = `{"a2a-rust.com/budget":{"remainingMs":60000}}`
			if c.protocol == gRPC {
				c.header.Set("Grpc-Timeout", "60S")
			}
			c.require(c.do(send), completed, 2)
			sends := c.agent.callsOf(send)
			left := (time.Minute - sends[1].at.Sub(sends[0].at)).Milliseconds()
			if got := sends[1].params.Get(`message.metadata.a2a-rust\.com/budget.remainingMs`).Int(); got != left {
				t.Errorf("the retry had %d ms, want %d", got, left)
			}
			if got := sends[1].header.Get("Grpc-Timeout"); c.protocol == gRPC && got != fmt.Sprintf("%dm", left) {
				t.Errorf("the retry had the timeout %s, want %d ms", got, left)
			}
		})
	}
}

func TestGRPCPushback(t *testing.T) {
	for pushback, want := range map[string]time.Duration{"7000": 7 * time.Second, "-1": 0, "soon": 0} {
		for _, isTrailer := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				a := &agent{binding: binding{gRPC, "1.0"}, scripts: []script{answers}}
				a.intercept = func(*agentCall) *response {
					a.intercept = nil
					refusal := a.refusal(internalError, rateLimit)
					refusal.header.Set("Grpc-Retry-Pushback-Ms", pushback)
					if isTrailer {
						refusal.header.Del("Content-Type")
						refusal.trailer = refusal.header
						refusal.header = http.Header{"Content-Type": {a.contentType(send)}}
					}
					return refusal
				}
				c := newSite(t, options{idempotent}, a).newCaller()
				got := c.do(send)
				if want == 0 {
					c.require(got, "error transient", 0)
					return
				}
				c.require(got, completed, 1)
				if waited := a.calls[1].at.Sub(a.calls[0].at); waited.Round(time.Millisecond) != want {
					t.Errorf("the retry came after %v, want %v", waited, want)
				}
			})
		}
	}
}

func (c *caller) breakStore() {
	c.storage.SetHook(func(context.Context, string, string) error { return errors.New("the store is down") })
}

func TestAnEndThatALaterRunMayHaveReplacedIsNotShownWithoutTheStore(t *testing.T) {
	slow := script{{at: 15 * time.Second, text: "Your order "}, {at: 30 * time.Second, text: "is refunded."}, {at: 30 * time.Second, state: completed}}
	for name, first := range map[string]script{"stalled": {}, "lost": {hitsLimit}} {
		for _, o := range []operation{get, cancel, subscribe} {
			onEveryBinding(t, name+" "+string(o), options{stall, recovers, idempotent}, []script{first, slow}, func(_ *testing.T, c *caller) {
				c.start()
				for c.agent.runs() < 2 {
					c.do(get)
					time.Sleep(time.Second)
				}
				if name == "lost" {
					c.agent.tasks[0].id = "forgotten"
				}
				c.breakStore()
				c.require(c.do(o), "error transient", 2)
				c.storage.SetHook(nil)
				c.require(c.poll(), completed, 2)
			})
		}
	}
}

func TestALostTaskIsShownToItsSenderWhateverItsToken(t *testing.T) {
	onEveryBinding(t, "", options{recovers, identifies}, []script{answers}, func(_ *testing.T, c *caller) {
		c.start()
		c.agent.tasks[0].id = "forgotten"
		c.header.Set("X-User", "bob")
		c.require(c.do(get), "error invalid-request", 1)
		c.header.Set("X-User", "ann")
		c.header.Set("Authorization", "Bearer refreshed")
		c.require(c.do(get), "failed internal", 1)
	})
}

func TestWorkBesideAFailuresWordsRulesOutARun(t *testing.T) {
	const refund = "Refund of $500 has been issued."
	apology := step{at: runTime, state: completed, text: "Sorry, I am busy."}
	for name, test := range map[string]struct {
		script
		want promise
	}{
		"an apology alone":       {script{apology}, promise{completed, 2}},
		"an artifact before it":  {script{{text: refund}, apology}, promise{"failed transient", 1}},
		"a status before it":     {script{{state: working, text: refund}, apology}, promise{"failed transient", 1}},
		"a failure's first line": {script{{state: working, text: refund}, {at: runTime, state: failed, text: refund + "\n" + rateLimit}}, promise{"failed transient", 1}},
	} {
		for _, o := range []options{{apologyRule, retry}, {apologyRule, recovers}} {
			onEveryBinding(t, name, o, []script{test.script, answers}, func(_ *testing.T, c *caller) { c.require(c.do(send), test.want.end, test.want.runs) })
		}
	}
}
