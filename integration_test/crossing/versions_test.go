package crossing

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// This file has the calls of a version that is later than any which the proxy knows.

// everything has all options but dry_run.
var everything = optionSets(false)[2]

// callUnknown makes a call of an unknown method, which the agent answers as it would an operation.
func (c *caller) callUnknown(like operation, answer func() *response) *answer {
	c.header.Set("A2A-Version", "1.1")
	c.agent.intercept = func(*agentCall) *response { return answer() }
	method, target, body := c.unknownRequest()
	return c.exchange(like, method, target, bytes.NewReader(body))
}

func (c *caller) unknownRequest() (method, target string, body []byte) {
	rename := strings.NewReplacer("SendMessage", "SendLiveMessage", "message/send", "message/live", "message:send", "message:live")
	method, target, body = c.request(send, "", c.sendParams(c.metadata, true))
	return method, rename.Replace(target), []byte(rename.Replace(string(body)))
}

func TestAnUnknownMethodsFailuresAreClassedAndRedactedButNeverRetried(t *testing.T) {
	for _, like := range []operation{send, stream, get, list} {
		for end, last := range map[string]step{"failed transient": hitsLimit, completed: {state: completed}} {
			onEveryBinding(t, string(like)+" "+end, everything, nil, func(t *testing.T, c *caller) {
				task := &agentTask{binding: c.binding, id: runID(1), contextID: "context", steps: script{last}}
				whole := task.snapshot(1, true)
				body := c.encode(like, map[operation]string{send: c.wrap("task", whole), stream: task.event(0), get: whole, list: `{"tasks":[` + whole + `]}`}[like])
				got := c.callUnknown(like, func() *response { return c.agent.success(like, func() ([]byte, error) { return body, io.EOF }) })
				c.require(got, end, 0)
				requireNoSecret(t, c)
				if len(c.agent.calls) != 1 || end == completed && !bytes.Equal(got.body, body) {
					t.Errorf("after %d calls, got %q", len(c.agent.calls), got.body)
				}
			})
		}
	}
	onEveryBinding(t, "an error", everything, nil, func(t *testing.T, c *caller) {
		c.require(c.callUnknown(send, func() *response { return c.agent.refusal(internalError, rateLimit) }), "error transient", 0)
		requireNoSecret(t, c)
		if len(c.agent.calls) != 1 {
			t.Errorf("the agent had %d calls", len(c.agent.calls))
		}
	})
	onEveryBinding(t, "no answer", everything, nil, func(t *testing.T, c *caller) {
		c.agent.setFault(isDown, "")
		began := time.Now()
		c.require(c.callUnknown(send, nil), "error transient", 0)
		if time.Since(began) > 0 {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestADownloadThatStatesAVersionPassesAsItIs(t *testing.T) {
	for name, file := range map[string]struct {
		status            int
		contentType, text string
	}{
		"text":    {http.StatusOK, "text/plain", "An error has failed.\n" + largeText},
		"a range": {http.StatusPartialContent, "text/plain", "An error has failed.\n"},
		"a log":   {http.StatusOK, "text/plain", "[10:00] started\n[10:01] error in row 3\n"},
		"lines":   {http.StatusOK, "application/x-ndjson", "{}\n{\"level\":\"error\"}\n"},
	} {
		onEveryBinding(t, name, everything, nil, func(t *testing.T, c *caller) {
			c.header = http.Header{"A2a-Version": {"1.0"}}
			c.agent.intercept = func(*agentCall) *response {
				return &response{status: file.status, header: http.Header{"Content-Type": {file.contentType}}, next: whole([]byte(file.text))}
			}
			if got := c.exchange(get, http.MethodGet, "/files/report", nil); string(got.body) != file.text {
				t.Errorf("got %.200q", got.body)
			}
		})
	}
}

func TestAnUnknownMethodMayTakeAList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newSite(t, everything, &agent{binding: binding{httpJSON, "1.0"}}).newCaller()
		c.agent.intercept = func(*agentCall) *response { return c.agent.refusal(internalError, rateLimit) }
		c.require(c.exchange(get, http.MethodPost, "/tasks:batchGet", strings.NewReader(`["a"]`)), "error transient", 0)
		requireNoSecret(t, c)
	})
}

func TestAnUnknownMethodsStreamedRequestIsNotHeldUp(t *testing.T) {
	onEveryBinding(t, "", everything, nil, func(t *testing.T, c *caller) {
		c.header.Set("A2A-Version", "1.1")
		c.agent.intercept = func(*agentCall) *response { return c.agent.success(stream, whole(nil)) }
		method, target, first := c.unknownRequest()
		body, upload := io.Pipe()
		go func() {
			if c.protocol != jsonRPC { // Only JSON-RPC needs the body to name its method.
				time.Sleep(time.Minute / 4)
			}
			_, _ = upload.Write(first)
			time.Sleep(time.Minute / 4)
			_ = upload.Close()
		}()
		began := time.Now()
		c.exchange(stream, method, target, body)
		if late := c.agent.calls[0].at.Sub(began); late > 0 {
			t.Errorf("the request reached the agent after %v", late)
		}
	})
}

func TestASendOfALaterVersionGetsOnlyPlainRetry(t *testing.T) {
	slowFailure := step{at: 10 * time.Second, state: failed, text: rateLimit}
	for name, test := range map[string]struct {
		operation
		failure step
		want    promise
	}{
		"a blocking send":           {send, slowFailure, promise{completed, 2}},
		"a stream that is held":     {stream, hitsLimit, promise{completed, 2}},
		"a stream that has gone on": {stream, slowFailure, promise{"failed transient", 1}},
		"a polled task":             {get, hitsLimit, promise{"failed transient", 1}},
	} {
		onEveryBinding(t, name, options{recovers}, []script{{test.failure}, answers}, func(t *testing.T, c *caller) {
			c.header.Set("A2A-Version", "1.1")
			if c.isOld() && c.protocol == httpJSON {
				c.version = "1.0" // The header alone tells the versions of this binding apart.
				c.agent.binding = c.binding
			}
			got := crossing{operation: test.operation, behaviour: new(behaviour)}.play(c)
			c.require(got, test.want.end, test.want.runs)
			if want := runID(test.want.runs); got.taskIDs[0] != want {
				t.Errorf("got the task %s, want the agent's own %s", got.taskIDs, want)
			}
			c.start()
			if warnings := c.logs.FilterMessageSnippet("above 1.0").Len(); warnings != 1 {
				t.Errorf("there were %d warnings", warnings)
			}
		})
	}
}
