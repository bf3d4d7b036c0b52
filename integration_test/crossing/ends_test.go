package crossing

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// This file has the ends of a task that are easily taken for others.

func TestACutStreamWhoseStatusesAreLostIsFinishedOnlyByAnArtifact(t *testing.T) {
	remark := step{state: working, text: "I have found your order."}
	onEveryBinding(t, "with an artifact", options{resume}, []script{append(script{remark}, answers...)}, func(_ *testing.T, c *caller) {
		c.agent.forgetsStatuses = true
		c.agent.setFault(cuts, stream)
		c.requireWhole(c.do(stream), 1)
	})
	onEveryBinding(t, "with none", options{resume}, []script{{remark, {at: runTime, state: completed}}}, func(_ *testing.T, c *caller) {
		c.agent.forgetsStatuses = true
		c.agent.setFault(cutsAtEnd, stream)
		c.require(c.do(stream), "error internal", 1)
	})
}

func TestAStreamThatIsLeftOpenAtAQuestionClosesCleanlyAtTheDeadline(t *testing.T) {
	for _, o := range []options{{deadline}, {deadline, recovers}} {
		onEveryBinding(t, o.String(), o, []script{{{at: time.Second, state: inputRequired, text: "Which order?", leavesOpen: true}}}, func(_ *testing.T, c *caller) {
			c.require(c.do(stream), inputRequired, 1)
		})
	}
}

func TestAPushConfigThatIsNotSupportedLeavesTheRecoveryAlone(t *testing.T) {
	onEveryBinding(t, "polled", options{recovers}, []script{{hitsLimit}, answers}, func(t *testing.T, c *caller) {
		c.agent.intercept = func(call *agentCall) *response {
			if call.operation == setPush {
				return c.agent.refusal(noPush, "Push Notification is not supported")
			}
			return nil
		}
		c.start()
		if got := c.setPush("https://receiver.test/hook"); !strings.HasPrefix(got.end, anError) || len(c.agent.callsOf(setPush)) != 1 {
			t.Errorf("the push config got %s", got)
		}
		c.requireWhole(c.poll(), 2)
	})
}

// repliesLater makes the agent answer each send after the first with a message.
func (a *agent) repliesLater(text string) {
	a.intercept = func(call *agentCall) *response {
		if !call.operation.sends() || len(a.tasks) == 0 {
			return nil
		}
		reply := a.wrap("message", a.message("the-reply", "agent", text, `"contextId":"the-context-of-the-reply"`))
		return a.success(call.operation, whole(a.encode(call.operation, reply)))
	}
}

func TestASecondRunsMessageIsShownAsACompletedTask(t *testing.T) {
	requireReply := func(c *caller, got *answer) {
		c.t.Helper()
		c.require(got, completed, 1)
		if text := got.String(); !strings.Contains(text, wholeAnswer) || strings.Contains(text, rateLimit) || strings.Contains(text, "of-the-reply") {
			c.t.Errorf("got %s", got)
		}
	}
	o := options{recovers, sealed}
	for name, begin := range map[string]func(*caller){"polled": func(c *caller) { c.start() }, "streamed": func(c *caller) { c.do(stream) }} {
		onEveryBinding(t, name, o, []script{{hitsLimit}}, func(_ *testing.T, c *caller) {
			c.agent.repliesLater(wholeAnswer)
			begin(c)
			requireReply(c, c.poll())
			other := c.peer(o)
			requireReply(other, other.do(get))
			c.agent.binding = bindings[(slices.Index(bindings, c.binding)+3)%len(bindings)]
			c.agent.tasks[0].binding = c.agent.binding
			other = c.peer(o)
			requireReply(other, other.do(get))
		})
	}
	onEveryBinding(t, "subscribed", options{recovers}, []script{{hitsLimit}}, func(_ *testing.T, c *caller) {
		c.agent.repliesLater(wholeAnswer)
		c.start()
		requireReply(c, c.do(subscribe))
	})
	onEveryBinding(t, "an error", options{recovers, hiddenFailures, redact}, []script{{hitsLimit}}, func(t *testing.T, c *caller) {
		c.agent.repliesLater(providerError)
		c.start()
		got := c.poll()
		c.require(got, "failed transient", 1)
		if strings.Contains(got.String(), secret) {
			t.Errorf("got %s", got)
		}
	})
}

func TestARepeatThatCannotHoldItsAnswerNamesItsTask(t *testing.T) {
	for _, operation := range []operation{send, stream} {
		onEveryBinding(t, string(operation), options{deduplicate}, []script{answersAtSize}, func(t *testing.T, c *caller) {
			c.do(send)
			got := c.do(operation)
			c.require(got, "error internal", 1)
			if !strings.Contains(got.String(), runID(1)) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestAPollerSeesTheEndOfAFailedTaskThatCannotBeHeld(t *testing.T) {
	statusLast := func(task string) string {
		status := gjson.Get(task, "status").Raw
		return strings.TrimSuffix(strings.Replace(task, `"status":`+status+",", "", 1), "}") + `,"status":` + status + "}"
	}
	for name, edit := range map[string]func(string) string{"status first": nil, "status last": statusLast} {
		for _, o := range []options{{redact}, {redact, recovers, idempotent}} {
			onEveryBinding(t, name+" "+o.String(), o, []script{{answersAtSize[0], hitsLimit}}, func(t *testing.T, c *caller) {
				c.agent.editGet = edit
				c.agent.forgetsStatuses = true
				c.start()
				time.Sleep(runTime)
				got := c.do(get)
				if got.end == cut && edit != nil { // The task had begun to flow as a healthy one.
					got = c.do(get)
				}
				c.require(got, "failed transient", 1)
				if text := got.String(); strings.Contains(text, secret) || !strings.Contains(text, conversation) || got.taskIDs[0] != runID(1) {
					t.Errorf("got %s", got)
				}
			})
		}
	}
}

func TestRetryCoversThePublicCard(t *testing.T) {
	onEveryBinding(t, "one replica is down", options{retry, balanced}, nil, func(t *testing.T, c *caller) {
		c.agent.intercept = func(*agentCall) *response {
			card := `{"name":"refunds","url":"http://one.test/","version":"1","capabilities":{},"skills":[]}`
			return &response{status: http.StatusOK, header: http.Header{"Content-Type": {"application/json"}}, next: whole([]byte(card))}
		}
		c.reload(oldReplica, newReplica)
		c.agent.setStopped(oldReplica)
		c.header.Del("Content-Type")
		got := c.exchange(get, http.MethodGet, "/.well-known/agent-card.json", nil)
		if got.status != http.StatusOK || !strings.Contains(string(got.body), failureURI) {
			t.Errorf("got %s", got)
		}
	})
}
