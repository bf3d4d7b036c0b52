package crossing

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

// words returns what a client that reads only text is shown.
func (a *answer) words() string {
	message, _ := url.PathUnescape(a.grpcField("Grpc-Message"))
	return strings.ReplaceAll(string(a.body), `\n`, "\n") + message
}

func (c *caller) requireAdvice(got *answer, want string) {
	c.t.Helper()
	if strings.Count(got.words(), "Failure class:") != 1 || !strings.Contains(got.words(), want) {
		c.t.Errorf("want %q once in %s", want, got)
	}
}

func TestAdviceEndsTheFailuresText(t *testing.T) {
	const advice = "\nFailure class: transient. Try again in 20 s."
	waits := script{{at: runTime, state: failed, text: rateLimit + ". Please try again in 20s."}}
	for _, operation := range []operation{send, stream, get, list} {
		onEveryBinding(t, string(operation), options{advises}, []script{waits}, func(_ *testing.T, c *caller) {
			if !operation.sends() {
				c.start()
				time.Sleep(runTime)
			}
			c.requireAdvice(c.do(operation), "in 20s."+advice)
		})
	}
	onEveryBinding(t, "after redact", options{advises, redact}, []script{waits}, func(_ *testing.T, c *caller) {
		c.requireAdvice(c.do(send), advice)
		requireNoSecret(c.t, c)
	})
	onEveryBinding(t, "twice", options{advises}, []script{{{at: runTime, state: failed, text: waits[0].text + advice}}}, func(_ *testing.T, c *caller) {
		c.agent.forgetsStatuses = true
		c.requireAdvice(c.do(send), advice)
	})
	for fault, want := range map[fault]string{
		throws: secret + "\nFailure class: transient. Retry with back-off.",
		isDown: "reached.\nFailure class: transient. Retry with back-off.",
		resets: "Failure class: internal. Give up or escalate. The task may still be running",
	} {
		onEveryBinding(t, string(fault), options{advises}, []script{answers}, func(_ *testing.T, c *caller) {
			c.agent.setFault(fault, send)
			c.requireAdvice(c.do(send), want)
		})
	}
	onEveryBinding(t, "a turn", options{advises}, []script{waits}, func(_ *testing.T, c *caller) {
		params := strings.Replace(c.sendParams("{}", true), `"messageId"`, `"taskId":"`+runID(1)+`","messageId"`, 1)
		c.requireAdvice(c.call(send, "", params), advice+" This task has ended, so start a new task to go on.")
	})
}

func TestAdviceIsInTheErrorThatStandsForAGatewaysPage(t *testing.T) {
	a := &agent{binding: binding{gRPC, "1.0"}}
	a.intercept = func(*agentCall) *response {
		return &response{status: http.StatusServiceUnavailable, header: http.Header{"Content-Type": {"text/html"}}, next: whole([]byte("<h1>Down</h1>"))}
	}
	c := newSite(t, options{advises}, a).newCaller()
	c.requireAdvice(c.do(send), "HTTP 503.\nFailure class: transient.")
}
