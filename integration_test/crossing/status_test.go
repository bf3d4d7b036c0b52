package crossing

import (
	"fmt"
	"testing"
	"time"
)

// requireStatus takes what the last five minutes must show, as counts and causes.
func (c *caller) requireStatus(want string) {
	c.t.Helper()
	var got string
	for _, upstream := range c.board.Status("crossing").Upstreams {
		window := upstream.FiveMinutes
		got += fmt.Sprintf("%s: %d ended, %d failed, %d retries, %d errors %v", upstream.Upstream, window.Ended, window.Failed, window.Retries, window.Errors, window.Causes)
	}
	if got != want {
		c.t.Errorf("the status is %q, want %q", got, want)
	}
}

func TestATasksEndCountsOnceHoweverItIsSeen(t *testing.T) {
	for want, steps := range map[string]script{
		"one.test:80: 1 ended, 0 failed, 0 retries, 0 errors []":                           answers,
		"one.test:80: 1 ended, 1 failed, 0 retries, 0 errors [{{transient rate-limit} 1}]": {hitsLimit},
	} {
		for _, first := range []operation{send, stream, get, subscribe, list} {
			onEveryBinding(t, string(first), options{deduplicate}, []script{steps}, func(_ *testing.T, c *caller) {
				crossing{operation: first, behaviour: new(behaviour)}.play(c)
				c.requireStatus(want)
				for _, again := range []operation{get, list, send, stream} {
					c.do(again)
				}
				c.requireStatus(want)
			})
		}
	}
	onEveryBinding(t, "recovered", options{recovers}, []script{{hitsLimit}, answers}, func(_ *testing.T, c *caller) {
		c.start()
		c.poll()
		c.requireStatus("one.test:80: 1 ended, 0 failed, 1 retries, 0 errors [{{transient rate-limit} 1}]")
	})
}

func TestFailuresAreLoggedOnceAMinuteWithTheirCount(t *testing.T) {
	onEveryBinding(t, "down", nil, []script{answers}, func(t *testing.T, c *caller) {
		c.agent.setFault(isDown, send)
		for range 77 {
			c.do(send)
		}
		c.do(get)
		c.requireStatus("one.test:80: 77 ended, 77 failed, 0 retries, 1 errors [{{transient unreachable} 78}]")
		time.Sleep(5 * time.Minute)
		var lines []string
		for _, line := range c.logs.FilterMessage("callers got failures").All() {
			lines = append(lines, fmt.Sprint(line.ContextMap()))
		}
		const line = "map[agent:crossing class:transient count:%d rule:unreachable]"
		if want := fmt.Sprintf("["+line+" "+line+"]", 1, 77); fmt.Sprint(lines) != want {
			t.Errorf("logged %s", lines)
		}
		c.requireStatus("one.test:80: 0 ended, 0 failed, 0 retries, 0 errors []")
		if hour := c.board.Status("crossing").Upstreams[0].Hour; hour.Failed != 77 {
			t.Errorf("the hour has %+v", hour)
		}
		time.Sleep(time.Hour)
		c.requireStatus("")
	})
}
