package integration

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// These tests play servers outside the official Go, JavaScript and Python SDKs.

const (
	agnoRoute = "/a2a/agents/helper/v1/message"
	// agnoFailure has its cause only in the history.
	agnoFailure = `{"id":"call-7","jsonrpc":"2.0","result":{"contextId":"c","history":[{"kind":"message","messageId":"e",` +
		`"parts":[{"kind":"text","text":"Error: ` + rateLimited + `"}],"role":"agent"}],"id":"task-%d","kind":"task","status":{"state":"failed"}}}`
	agnoCompleted = `{"id":"call-7","jsonrpc":"2.0","result":{"contextId":"c","id":"task-9","kind":"task","status":{"state":"completed"}}}`
	restSend      = `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"a"}]}}`
)

func agnoRequest(method string) string {
	return `{"jsonrpc":"2.0","method":"message/` + method + `","params":{"message":{"messageId":"m","role":"user","parts":[]}},"id":"call-7"}`
}

// streamThenCut sends events as they are given, and breaks the connection.
func streamThenCut(events string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, events)
		cut(w)
	}
}

func TestAJSONRPCBodyAtASendsRouteIsClassedAndRetried(t *testing.T) {
	t.Parallel()
	var executions atomic.Int32
	upstream := startMock(t, func(w http.ResponseWriter, _ *http.Request) {
		if execution := executions.Add(1); execution < 3 {
			_, _ = fmt.Fprintf(w, agnoFailure, execution)
			return
		}
		_, _ = io.WriteString(w, agnoCompleted)
	})
	failed := do(t, "POST", startCaddy(t, site("", upstream)).URL+agnoRoute+":send", agnoRequest("send"))
	contains(t, failed.body, `"kind":"message","role":"agent","parts":[{"kind":"text","text":"The task failed."}],"metadata":{`+classMember("transient"))
	retried := do(t, "POST", startCaddy(t, site(retryBlock(quickRetry), upstream)).URL+agnoRoute+":send", agnoRequest("send"))
	equal(t, "the retried call", retried.Header.Get("Failure-Attempts")+retried.body, "2"+agnoCompleted)
}

func TestOurErrorAtASendsRouteHasTheBodysEnvelope(t *testing.T) {
	t.Parallel()
	proxy := inProcess(t, site("", closedAddress(t)))
	long := strings.Replace(agnoRequest("send"), "[]", `[{"text":"`+strings.Repeat("a", 1<<20)+`"}]`, 1)
	for _, body := range []string{agnoRequest("send"), long} {
		contains(t, do(t, "POST", proxy.url+agnoRoute+":send", body).body, `{"jsonrpc":"2.0","id":"call-7","error":{"code":-32603,`)
	}
	contains(t, "^"+do(t, "POST", proxy.url+agnoRoute+":send", restSend).body, `^{"code":-32603,`)
}

func TestACompletedJSONRPCStreamAtASendsRouteGainsNoError(t *testing.T) {
	t.Parallel()
	const events = "event: Task\ndata: " + agnoCompleted + "\n\n"
	proxy := inProcess(t, site("", startMock(t, streamThenCut(events))))
	equal(t, "the stream", do(t, "POST", proxy.url+agnoRoute+":stream", agnoRequest("stream")).body, events)
}

func TestResumeSendsNoGetToASendsRoute(t *testing.T) {
	t.Parallel()
	var sends atomic.Int32
	proxy := inProcess(t, site("resume", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/a2a/agents/helper/v1/tasks:get" {
			_, _ = io.WriteString(w, agnoCompleted)
			return
		}
		sends.Add(1)
		streamThenCut("data: "+strings.Replace(agnoCompleted, "completed", "working", 1)+"\n\n")(w, r)
	})))
	contains(t, do(t, "POST", proxy.url+agnoRoute+":stream", agnoRequest("stream")).body, `"status":{"state":"completed"},"final":true`)
	equal(t, "sends", sends.Load(), 1)
}

func TestOtherServersCallsAndFailuresAreRead(t *testing.T) {
	t.Parallel()
	const (
		failedTask = `{"id":"t","contextId":"c","status":{"state":"TASK_STATE_FAILED","message":{"parts":[{"text":"overloaded"}]}}}`
		get        = `{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"id":"t"}}`
		errorInfo  = `{"@type":"type.googleapis.com/google.rpc.ErrorInfo",`
	)
	cases := map[string]struct {
		line, request string
		status        int
		answer, want  string
	}{
		"a slash in an id": {"GET /tasks/a%2Fb", "", 200, failedTask, "transient"},
		".NET's list of push configs": {
			"POST /", `{"jsonrpc":"2.0","id":1,"method":"ListTaskPushNotificationConfig","params":{"taskId":"t"}}`,
			200, `{"error":{"code":-32003}}`, "internal",
		},
		"a send at message/send":        {"POST /message/send", restSend, 200, `{"task":` + failedTask + `}`, "transient"},
		"another API's message/send":    {"POST /message/send", `{"message":"hello"}`, 503, `busy`, "HTTP 503 busy"},
		".NET's error event":            {"POST /message:stream", restSend, 200, `data: {"error":"overloaded"}` + "\n\n", "transient"},
		".NET's fixed text":             {"POST /message:stream", restSend, 200, `data: {"error":"An internal error occurred during streaming."}` + "\n\n", "internal"},
		"Java's error event":            {"POST /v1/message:stream", restSend, 200, `data: {"error":"io.a2a.spec.InternalError","message":"overloaded"}` + "\n\n", "transient"},
		"an event named after its data": {"POST /v1/message:stream", restSend, 200, `data: {"message":"overloaded"}` + "\nevent: error\n\n", "transient"},
		"python-a2a's status":           {"POST /", get, 200, `{"result":{"id":"t","status":{"state":"failed","message":{"error":"overloaded"}}}}`, "transient"},
		"an invalid agent response": {
			"GET /tasks/t", "", 502,
			`{"error":{"code":502,"status":"INTERNAL","details":[` + errorInfo + `"reason":"INVALID_AGENT_RESPONSE","domain":"a2a-protocol.org"}]}}`, "internal",
		},
		"Java's invalid agent response": {"GET /v1/tasks/t", "", 502, `{"error":"io.a2a.spec.InvalidAgentResponseError","message":"no"}`, "internal"},
		"the same as a problem":         {"GET /tasks/t", "", 502, `{"type":"https://a2a-protocol.org/errors/invalid-agent-response"}`, "internal"},
		"a gateway's 502":               {"GET /tasks/t", "", 502, `{"error":"Bad Gateway"}`, "transient"},
		"a gateway's internal error":    {"GET /tasks/t", "", 502, `{"error":"InternalError"}`, "transient"},
		"a lone ErrorInfo":              {"POST /", get, 200, `{"error":{"code":-32603,"data":` + errorInfo + `"reason":"HALTED","domain":"a2a-rust.com"}}}`, "policy-refusal"},
		"ADK's missing task":            {"POST /", get, 200, `{"error":{"code":-32603,"message":"Task not found: t"}}`, "invalid-request"},
	}
	proxy := inProcess(t, site("", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		c := cases[r.Header.Get("Case")]
		if strings.HasPrefix(c.answer, "data:") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		w.WriteHeader(c.status)
		_, _ = io.WriteString(w, c.answer)
	})))
	for name, c := range cases {
		method, path, _ := strings.Cut(c.line, " ")
		equal(t, name, do(t, method, proxy.url+path, c.request, "Case", name).outcome(), c.want)
	}
}

func TestACutOfA03RESTStreamStaysACutUnlessTheExtensionIsActivated(t *testing.T) {
	t.Parallel()
	const opening = `data: {"task":{"id":"0123456789abcdef","status":{"state":"TASK_STATE_WORKING"}}}` + "\n\n"
	upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		streamThenCut(opening)(w, r)
	})
	for _, options := range []string{"", "resume", retryBlock(quickRetry), retryBlock("recover\n" + quickRetry)} {
		proxy := inProcess(t, site(options, upstream))
		plain := fetch(rawClient, newRequest(testContext(t), "POST", proxy.url+"/v1/message:stream", restSend))
		equal(t, options+": the stream", plain.body, opening)
		equal(t, options+": its end", plain.err, io.ErrUnexpectedEOF)
		contains(t, do(t, "POST", proxy.url+"/v1/message:stream", restSend, activated...).body, opening+"event: error\n")
		contains(t, do(t, "POST", proxy.url+"/message:stream", restSend).body, opening+"event: error\n")
	}
}

func TestACutOfAStreamThatCannotBeReadStaysACut(t *testing.T) {
	t.Parallel()
	const withoutEnvelope = `data: {"kind":"status-update","taskId":"t","status":{"state":"completed"},"final":true}` + "\n\n"
	proxy := inProcess(t, site("", startMock(t, streamThenCut(withoutEnvelope))))
	answer := fetch(rawClient, newRequest(testContext(t), "POST", proxy.url, agnoRequest("stream")))
	equal(t, "the stream", answer.body, withoutEnvelope)
	equal(t, "its end", answer.err, io.ErrUnexpectedEOF)
}

func TestAnNDJSONStreamFlowsLineByLine(t *testing.T) {
	t.Parallel()
	line := strings.Replace(agnoCompleted, "completed", "working", 1) + "\n"
	for _, contentType := range []string{"application/x-ndjson", "application/jsonl; charset=utf-8", "text/event-stream"} {
		upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("Content-Type", contentType)
			_, _ = io.WriteString(w, line)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		for _, options := range []string{"", retryBlock("hold 1h")} {
			response, err := rawClient.Do(newRequest(testContext(t), "POST", inProcess(t, site(options, upstream)).url, agnoRequest("stream")))
			must(t, err)
			first, err := bufio.NewReader(response.Body).ReadString('\n')
			must(t, cmp.Or(err, response.Body.Close()))
			equal(t, contentType+" "+options, first, line)
		}
	}
}
