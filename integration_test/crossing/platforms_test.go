package crossing

import (
	"net/http"
	"testing"
	"time"
)

// This file has agents and platforms that keep their tasks in unusual ways.

const sessionHeader = "X-Amzn-Bedrock-Agentcore-Runtime-Session-Id"

// inSessions makes the agent find a task only in the session that the answer to its send has named.
func (a *agent) inSessions() {
	a.header = http.Header{sessionHeader: {"the-session"}}
	a.intercept = func(call *agentCall) *response {
		if call.operation.sends() || call.header.Get(sessionHeader) == "the-session" {
			return nil
		}
		return a.refusal(taskNotFound, "Task not found")
	}
}

func TestOwnGetsStayInTheSessionOfTheFirstAnswer(t *testing.T) {
	o := options{recovers, idempotent, deduplicate}
	onEveryBinding(t, "a cut stream", o, []script{answers}, func(_ *testing.T, c *caller) {
		c.agent.inSessions()
		c.agent.setFault(cuts, stream)
		c.requireWhole(c.do(stream), 1)
	})
	for _, operation := range []operation{get, send} {
		onEveryBinding(t, "a "+string(operation)+" outside the session", o, []script{answers}, func(_ *testing.T, c *caller) {
			c.agent.inSessions()
			c.start()
			time.Sleep(runTime)
			c.requireWhole(c.do(operation), 1)
		})
	}
}

func (c *caller) requireWhole(got *answer, runs int) {
	c.t.Helper()
	c.require(got, completed, runs)
	if got.text != wholeAnswer {
		c.t.Errorf("the answer is %q", got.text)
	}
}
