package crossing

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// This file has false successes, and failures whose cause is in an unusual place.

// dataParts returns a list of one data part.
func (b binding) dataParts(data string) string {
	if b.isOld() && !b.namesKinds() {
		data = `{"data":` + data + `}`
	}
	return "[" + b.object("data", `"data":`+data) + "]"
}

// answersWith makes the agent answer each send and get with a task or a message.
func (a *agent) answersWith(wrapper, object string) {
	a.intercept = func(call *agentCall) *response {
		if call.operation == get {
			return a.success(get, whole(a.encode(get, object)))
		}
		return a.success(call.operation, whole(a.encode(call.operation, a.wrap(wrapper, object))))
	}
}

func (b binding) taskWith(state string, members ...string) string {
	own := fmt.Sprintf(`"id":%q,"contextId":%q,"status":{"state":%q}`, runID(1), conversation, b.state(state))
	return b.object("task", append([]string{own}, members...)...)
}

func artifactWith(parts string) string {
	return `"artifacts":[{"artifactId":"answer","parts":` + parts + `}]`
}

func TestOnlyTheCurrentTurnIsJudged(t *testing.T) {
	for answer, end := range map[string]string{providerError: "failed transient", wholeAnswer: completed, "": completed} {
		for _, operation := range []operation{send, stream, get} {
			onEveryBinding(t, end+" "+string(operation), options{hiddenFailures, redact}, nil, func(t *testing.T, c *caller) {
				history := []string{c.message("1", "user", "Refund my order."), c.message("2", "agent", "Which order?"), c.message("3", "user", "This one.")}
				c.agent.answersWith("task", c.taskWith(completed, artifactWith(c.parts(answer)), `"history":[`+strings.Join(history, ",")+`]`))
				c.require(c.do(operation), end, 0)
				requireNoSecret(t, c)
			})
		}
	}
	asks := script{{state: inputRequired, text: "Which order?", leavesOpen: true}, {at: time.Second, state: completed, text: providerError}}
	onEveryBinding(t, "a stream that shows the question", options{hiddenFailures}, []script{asks}, func(_ *testing.T, c *caller) {
		c.agent.forgetsStatuses = true
		c.require(c.do(stream), "failed transient", 1)
	})
}

func TestARuleForCompletedTasksSeesRepliesAndData(t *testing.T) {
	o := options{apologyRule, dataRule}
	for text, end := range map[string]string{"Sorry, no.": "error transient", "Yes.": noAnswer} {
		onEveryBinding(t, "a reply "+text, o, nil, func(t *testing.T, c *caller) {
			c.agent.answersWith("message", c.message("1", "agent", text))
			got := c.do(send)
			c.require(got, end, 0)
			if !strings.Contains(got.words(), text) {
				t.Errorf("got %s", got)
			}
		})
	}
	for data, end := range map[string]string{`{"success": false}`: "failed transient", `{"note": "Sorry"}`: "failed transient", `{"success": true}`: completed} {
		onEveryBinding(t, data, o, nil, func(_ *testing.T, c *caller) {
			c.agent.answersWith("task", c.taskWith(completed, artifactWith(c.dataParts(data))))
			c.require(c.do(send), end, 0)
		})
	}
	onEveryBinding(t, "a tool's result", o, nil, func(_ *testing.T, c *caller) {
		result := strings.Replace(c.message("1", "agent", "result"), c.parts("result"), c.dataParts(`{"success": false}`), 1)
		c.agent.answersWith("task", c.taskWith(completed, artifactWith(c.parts(wholeAnswer)), `"history":[`+result+`]`))
		c.require(c.do(send), completed, 0)
	})
}

func TestAFailedTasksOnlyArtifactGivesTheClassAsData(t *testing.T) {
	for data, end := range map[string]string{
		`{"adcp_error": {"code": "RATE_LIMITED", "message": "` + secret + `"}}`: "failed transient",
		`{"topics": ["rate limit exceeded"]}`:                                   "failed internal",
	} {
		onEveryBinding(t, end, options{redact}, nil, func(t *testing.T, c *caller) {
			c.agent.answersWith("task", c.taskWith(failed, artifactWith(c.dataParts(data))))
			c.require(c.do(send), end, 0)
			requireNoSecret(t, c)
		})
	}
}

func TestAWebFrameworksStockErrorIsUnexplained(t *testing.T) {
	const spring = `{"timestamp":"2026-10-01T12:00:00.000+00:00","status":500,"error":"Internal Server Error","path":"/a2a/refunds"`
	for body, sends := range map[string]int{
		spring + `}`:                                           2,
		spring + `,"requestId":"ab12cd-7"}`:                    2,
		spring + `,"message":"No such order"}`:                 1,
		`{"statusCode":500,"message":"Internal server error"}`: 2,
		`{"type":"https://tools.ietf.org/html/rfc9110#section-15.6.1","title":"An error occurred while processing your request.","status":500,"traceId":"ab-12"}`: 2,
		`<html><body><h1>Whitelabel Error Page</h1><p>This application has no explicit mapping for /error, so you are seeing this as a fallback.</p>` +
			`<div>Thu Oct 01 12:00:00 UTC 2026</div><div>There was an unexpected error (type=Internal Server Error, status=500).</div></body></html>`: 2,
	} {
		onEveryBinding(t, body[len(body)-20:], options{unexplained}, nil, func(t *testing.T, c *caller) {
			c.agent.intercept = func(*agentCall) *response {
				return &response{status: http.StatusInternalServerError, header: http.Header{"Content-Type": {http.DetectContentType([]byte(body))}}, next: whole([]byte(body))}
			}
			got := c.do(send)
			if len(c.agent.callsOf(send)) != sends || got.header.Get("Failure-Class") != "internal" {
				t.Errorf("sent %d times: %s", len(c.agent.callsOf(send)), got)
			}
		})
	}
}
