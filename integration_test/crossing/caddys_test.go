package crossing

import (
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// This file has the cases in which one Caddy streams a task, and another is asked about it.

// streamAside starts a stream, and returns a function that waits for its end.
func (c *caller) streamAside() (await func() *answer) {
	done := make(chan *answer, 1)
	go func() { done <- c.do(stream) }()
	return func() *answer { return <-done }
}

func TestAStreamsWaitEndsSoonAfterItsCaddyHasDied(t *testing.T) {
	const outage = 50 * time.Second
	scripts := []script{{{at: runTime, state: failed, text: rateLimit + ". Try again in 50s."}}, answers}
	o := options{recovers}
	onEveryBinding(t, "alive", o, scripts, func(_ *testing.T, c *caller) {
		other := c.peer(o)
		await := c.streamAside()
		time.Sleep(outage)
		other.require(other.do(get), working, 1)
		c.requireWhole(await(), 2)
	})
	onEveryBinding(t, "dead", o, scripts, func(_ *testing.T, c *caller) {
		await := c.streamAside()
		time.Sleep(10 * time.Second)
		// The other Caddy has the store as the first one's death would leave it.
		agent := &agent{binding: c.binding, tasks: c.agent.tasksSoFar()}
		storage := new(tasktest.Store)
		for path, value := range c.storage.Records() {
			storage.Plant(path, value)
		}
		other := newSiteOn(c.t, o, agent, storage).newCaller()
		other.require(other.do(get), working, 1)
		time.Sleep(30 * time.Second)
		other.require(other.do(get), "failed transient", 1)
		await()
	})
}

func TestATaskThatStreamsThroughAnotherCaddyHasNotStalled(t *testing.T) {
	for name, pause := range map[string]time.Duration{"often": time.Second, "just within the limit": 19 * time.Second} {
		var grows script
		for at := pause; at < time.Minute; at += pause {
			grows = append(grows, step{at: at, text: "more "})
		}
		grows = append(grows, step{at: time.Minute, state: completed})
		onEveryBinding(t, name, options{stall}, []script{grows}, func(_ *testing.T, c *caller) {
			c.agent.editGet = func(string) string { return c.agent.tasks[0].snapshot(1, true) }
			other := c.peer(options{stall})
			await := c.streamAside()
			for range 58 {
				time.Sleep(time.Second + time.Millisecond)
				other.require(other.do(get), working, 1)
			}
			c.require(await(), completed, 1)
		})
	}
}
