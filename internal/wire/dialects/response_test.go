package dialects

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/wiretest"
)

// setting is an answer's circumstances.
type setting struct {
	call                 a2a.Call
	format               frame.Format
	status               int
	holdLimit, maxBuffer int
	publicID             string
}

func newSetting(dialect a2a.Dialect, version a2a.Version, operation a2a.Operation) setting {
	call := a2a.Call{Dialect: dialect, Version: version, Operation: operation}
	return setting{call: call, format: frame.Document, status: http.StatusOK, holdLimit: frame.HoldLimit, maxBuffer: 4 << 20}
}

func (s setting) with(change func(*setting)) setting {
	change(&s)
	return s
}

type output struct {
	bytes.Buffer
	failures []a2a.Failure
	problem  error
}

func (o *output) add(event *a2a.Event) {
	o.Write(event.Bytes)
	if o.failures = append(o.failures, event.Failures...); o.problem == nil {
		o.problem = event.Problem
	}
}

// feeder passes a decoder's events to a sink.
type feeder struct {
	a2a.Decoder
	sink func(*a2a.Event)
}

func (s setting) feeder(lease memory.Lease, sink func(*a2a.Event)) feeder {
	return feeder{s.call.Dialect.ReadResponse(s.response(lease)), sink}
}

func (s setting) response(lease memory.Lease) *a2a.Response {
	return &a2a.Response{
		Call: &s.call, Classifier: new(classify.Classifier), Status: s.status, Format: s.format, PublicID: s.publicID,
		Header: http.Header{"Grpc-Encoding": {"gzip"}}, Limits: frame.Limits{Hold: s.holdLimit, Max: s.maxBuffer, Memory: lease},
	}
}

func (f feeder) write(p []byte) {
	f.Feed(p)
	for event := f.Next(); event != nil; event = f.Next() {
		f.sink(event)
	}
}

// writeAll sends a whole body in writes of the given size.
func (f feeder) writeAll(t testing.TB, body []byte, size int) {
	t.Helper()
	defer f.Close()
	for piece := range slices.Chunk(body, size) {
		f.write(piece)
	}
	f.End(frame.Clean, nil)
	if f.write(nil); f.Remainder() != frame.None {
		t.Fatalf("a clean end left %v", f.Remainder())
	}
}

// pass sends body through a decoder in writes of the given size.
func (s setting) pass(t testing.TB, body string, size int) *output {
	t.Helper()
	out := new(output)
	s.feeder(memory.Lease{}, out.add).writeAll(t, []byte(body), size)
	return out
}

// A template spells an input and its output at once: «added» and ‹removed›.
func expand(template string) (in, out string) {
	template = strings.NewReplacer("KEY", `"`+classify.Key+`"`, "URI", `"`+classify.URI+`"`, "INFO", `"@type":"type.googleapis.com/google.rpc.ErrorInfo"`).Replace(template)
	var sides [2]strings.Builder
	skip := -1
	for _, r := range template {
		switch r {
		case '«':
			skip = 0
		case '‹':
			skip = 1
		case '»', '›':
			skip = -1
		default:
			for i := range sides {
				if i != skip {
					sides[i].WriteRune(r)
				}
			}
		}
	}
	return sides[0].String(), sides[1].String()
}

var (
	rpc03, rpc10   = newSetting(a2ajson.JSONRPC, a2a.V03, a2a.Get), newSetting(a2ajson.JSONRPC, a2a.V10, a2a.Send)
	rest03, rest10 = newSetting(a2ajson.REST, a2a.V03, a2a.Get), newSetting(a2ajson.REST, a2a.V10, a2a.Get)
	stream10       = rest10.with(func(s *setting) { s.format, s.call.Operation = frame.Events, a2a.Stream })
	restStream03   = stream10.with(func(s *setting) { s.call.Version = a2a.V03 })
)

func withStatus(status int) func(*setting) { return func(s *setting) { s.status = status } }

func guessed(s *setting) { s.call.Guessed = true }

const (
	// The id for task t must never change, since replicas of different versions serve one task.
	madeUpStart = `{"messageId":"7dee3bcf-6c6b-5d36-a9d5-700caf01cbad",`
	madeUpEnd   = `"text":"The task failed."}],"metadata":{KEY:"internal"},"extensions":[URI]}`
	// overloaded is a status message that is to be found transient.
	overloaded = `{"parts":[{"text":"overloaded"}]«,"metadata":{KEY:"transient"},"extensions":[URI]»}`
	errorEntry = `{"parts":[{"text":"Error: overloaded"}],"role":"agent"}`
)

func madeUp(class string) string {
	return madeUpStart + `"role":"ROLE_AGENT","parts":[{` + strings.Replace(madeUpEnd, "internal", class, 1)
}

type rewrite struct {
	name     string
	setting  setting
	template string
}

var rewrites = []rewrite{
	{"0.1", rpc03, `{"result":{"id":"t","sessionId":"s","status":{"state":"failed"«,"message":` + madeUpStart + `"role":"agent","parts":[{"type":"text",` + madeUpEnd + `»}}}`},
	{"0.3", rpc03, `{"result":{"status":{"message":‹null›«` + madeUpStart + `"kind":"message","role":"agent","parts":[{"kind":"text",` + madeUpEnd + `»,"state":"FAILED"},"id":"t","kind":"task"}}`},
	{"0.3 REST", rest03, `{"id":"t","status":{"state":4«,"message":` + madeUpStart + `"role":"ROLE_AGENT","content":[{` + madeUpEnd + `» }}`},
	{"1.0", rpc10, `{"result":{"status_update":{"task_id":"t","status":{"state":"task_state_failed"«,"message":` + madeUpStart + `"role":"ROLE_AGENT","parts":[{` + madeUpEnd + `»}}}}`},
	{"an empty message", rest03, `{"status":{"state":4,"update":{«"metadata":{KEY:"internal"},"extensions":[URI]» }}}`},
	{"empty ill-typed places", rest10, `{"status":{"state":4,"message":{"extensions":‹""›«[URI]»,"metadata":‹[ ]›«{KEY:"internal"}»}}}`},
	{"an empty class that is no string", rest10, `{"status":{"state":4,"message":{"metadata":{KEY:‹{}›«"internal"»},"extensions":["a",URI]}}}`},
	{"the agent's own class", rest10, `{"status":{"state":4,"message":{"metadata":{"a2a-rust.com\/failure":"novel"}}}}`},
	{"a class on the task, which may be the caller's", rest10, `{"status":{"state":4,"message":{«"metadata":{KEY:"internal"},"extensions":[URI]»}},"metadata":{KEY:"transient"}}`},
	{"ADK's code after the status", rest10, `{"status":{"state":4,"message":{«"metadata":{KEY:"budget-exhausted"},"extensions":[URI]»}},"metadata":{"adk_error_code":"MAX_TOKENS"}}`},
	{"a code in a data part", rest03, `{"status":{"state":4,"message":{"content":[{"data":{"data":{"error":{"code":-32602}}}}]«,"metadata":{KEY:"invalid-request"},"extensions":[URI]»}}}`},
	{"kagent's detail", rest10, `{"metadata":{"kagent_error_detail":"odd"},"status":{"state":4,"message":{"parts":[{"text":"rate limit"}]«,"metadata":{KEY:"internal"},"extensions":[URI]»}}}`},
	{"unrelated metadata", rest10, `{"metadata":{"topic":"rate limit"},"history":["overloaded"],"status":{"state":4,"message":{«"metadata":{KEY:"internal"},"extensions":[URI]»}}}`},
	{"a message that is only an error", rpc03, `{"result":{"status":{"state":"failed","message":{"error":"overloaded"«,"metadata":{KEY:"transient"},"extensions":[URI]»}}}}`},
	{"an error that ends the history", rest10, `{"history":[` + errorEntry + `],"id":"t","status":{"state":4«,"message":` + madeUp("transient") + `»}}`},
	{"the same after the status", rest10, `{"id":"t","status":{"state":4«,"message":` + madeUp("transient") + `»},"history":[{"role":"user"},` + errorEntry + `]}`},
	{"an error earlier in the history", rest10, `{"id":"t","status":{"state":4«,"message":` + madeUp("internal") + `»},"history":[` + errorEntry + `,{"role":"agent"}]}`},
	{"an error that the user quotes", rest10, `{"id":"t","status":{"state":4«,"message":` + madeUp("internal") + `»},"history":[{"parts":[{"text":"Error: overloaded"}],"role":"user"}]}`},
	{"an error with no role", rest10, `{"id":"t","status":{"state":4«,"message":` + madeUp("internal") + `»},"history":[{"parts":[{"text":"Error: overloaded"}]}]}`},
	{"an answer that ends the history", rest10, `{"id":"t","status":{"state":4«,"message":` + madeUp("internal") + `»},"history":[{"role":"agent","parts":[{"text":"Errors in the log: overloaded"}]}]}`},
	{"a message beside an error in the history", rest10, `{"history":[` + errorEntry + `],"status":{"state":4,"message":{«"metadata":{KEY:"internal"},"extensions":[URI]»}}}`},
	{"other states", rest10, `{"status":{"state":"TASK_STATE_REJECTED"},"task":{"status":{"state":5}}}`},
	{"look-alikes", rest10, `{"metadata":{"status":{"state":4}},"history":[{"status":{"state":4}}],"artifacts":[{"task":{"status":{"state":4}}}]}`},
	{"a later state wins", rest10, `{"status":{"state":4,"state":3}}`},
	{"a later status wins", rest10, `{"status":{"state":4},"status":{"state":3}}`},
	{"prose that would be lost", rest10, `{"status":{"state":4,"message":"boom"}}`},
	{"another API's task", rest10.with(guessed), `{"id":42,"kind":"BackupJob","status":{"state":"failed"}}`},
	{"a zero error beside a result", rpc03, `{"result":{},"error":{"code":0,"message":""}}`},
	{"a list", rest10.with(func(s *setting) { s.call.Operation = a2a.List }),
		`{"tasks":[{"status":{"state":4,"message":` + overloaded + `}},{"status":{"state":3}},null,{"status":{"message":` + overloaded + `,"state":4}}]}`},

	{"0.3 error", rpc03, `{"error":{"code":-32001«,"data":{KEY:"invalid-request"}»},"id":1}`},
	{"a missing task under a general code", rpc03, `{"error":{"code":-32603,"message":"Task not found: t"«,"data":{KEY:"invalid-request"}»}}`},
	{"the same in other words", rpc03, `{"error":{"code":-32603,"message":"Error: Task t-1 not found"«,"data":{KEY:"invalid-request"}»}}`},
	{"the same words from a new task's tool", rpc03.with(doing(a2a.Send)), `{"error":{"code":-32603,"message":"Task not found: t"«,"data":{KEY:"internal"}»}}`},
	{"a lone ErrorInfo", rpc10, `{"error":{"code":-32603,"data":{INFO,"reason":"HALTED","domain":"a2a-rust.com"«,"metadata":{KEY:"policy-refusal"},KEY:"policy-refusal"»}}}`},
	{"a lone ErrorInfo with no type", rpc03, `{"error":{"code":-32603,"data":{"reason":"HALTED","domain":"a2a-rust.com"«,KEY:"policy-refusal"»}}}`},
	{"0.3 error, null data", rpc03, `{"error":{"code":-32603,"data":‹null›«{KEY:"internal"}»}}`},
	{"an object in 1.0", rpc10, `{"error":{"code":-32603,"data":{"error":"overloaded"«,KEY:"transient"»}}}`},
	{"1.0 error", rpc10, `{"error":{"code":-32602«,"data":[{INFO,"reason":"INVALID_PARAMS","domain":"a2a-protocol.org","metadata":{KEY:"invalid-request"}}]»}}`},
	{"a list with no ErrorInfo", rpc03, `{"error":{"code":-32603,"data":[{"@type":"x/google.rpc.RetryInfo"}«,{INFO,"reason":"INTERNAL_ERROR","domain":"a2a-protocol.org","metadata":{KEY:"transient"}}»]}}`},
	{"the first ErrorInfo", rest10.with(withStatus(404)), `{"error":{"code":404,"details":[1,{INFO«,"metadata":{KEY:"invalid-request"}»},{INFO}]}}`},
	{"its class in a Struct", rpc10, `{"error":{"code":-32602,"data":[{"@type":"x/google.protobuf.Struct","value":{KEY:"internal"}}]}}`},
	{"REST, not activated", rest10.with(withStatus(500)), `{"error":{"code":500,"status":"INTERNAL","message":"boom"}}`},
	{"0.3 REST error", rest03.with(withStatus(422)), `{"message":"no"«,"data":{KEY:"invalid-request"}»}`},
	{"OAuth's error", rest03.with(withStatus(401)), `{"error":"invalid_token"}`},
	{"another API's error", rest10.with(withStatus(404)).with(guessed), `{"message":"Not Found"}`},

	{"events", stream10, "\ufeffdata:{\"task\":{\"status\":{\"state\":4,\"message\":" + overloaded + "}}}\r\r: ping\nid: 1\n\ndata: [DONE]\n\n"},
	{"a replaced value over several lines", stream10,
		"data: {\"status\":{\"state\":4,\"message\":{\"extensions\":[URI],\"metadata\":«{KEY:\"internal\"}»‹[›\r\n: note\r\ndata:‹ ›\r\ndata:‹ ]›}}}\r\n\r\n"},
	{"a bare error event", rest03.with(func(s *setting) { s.format = frame.Events }), "event: error\ndata: {\"code\":-32603,\"message\":\"overloaded\"«,\"data\":{KEY:\"transient\"}»}\n\n"},
	{"an error event that is already flowing", rest03.with(func(s *setting) { s.format, s.holdLimit = frame.Events, 8 }), "id: 0123456789\nevent: error\ndata: {\"message\":\"x\"}\n\n"},
	{"an error after two that only look like one", rpc03.with(func(s *setting) { s.format = frame.Events }),
		strings.Repeat(`data: {"error":{"code":0,"message":""}}`+"\n\n", 2) + `data: {"error":{"code":0,"message":"overloaded"«,"data":{KEY:"transient"}»}}` + "\n\n"},
	{"an error's name after its data", restStream03, "data: {\"code\":-32603,\ndata:\ndata: \"message\":\"overloaded\"«,\"data\":{KEY:\"transient\"}»}\nevent: error\n\n"},
	{"a wrapped error's name after its data", restStream03, "data: {\"error\":{\"code\":-32602«,\"data\":{KEY:\"invalid-request\"}»}}\nevent: error\n\n"},
	{"an error that is a text", restStream03, `data: {"error":"overloaded"«,KEY:"transient"»}` + "\n\n"},
	{"a named error that is a text", stream10, "event: error\n" + `data: {"error":"boom"«,KEY:"internal"»}` + "\n\n"},
	{"an error's type and message", restStream03, `data: {"error":"io.a2a.spec.InternalError","message":"overloaded"«,KEY:"transient"»}` + "\n\n"},
	{"an error's type that is the caller's fault", restStream03, `data: {"message":"no","error":"io.a2a.spec.InvalidRequestError"«,KEY:"invalid-request"»}` + "\n\n"},
	{"a text with its own class", restStream03, `data: {"error":"overloaded",KEY:"internal"}` + "\n\n"},
	{"an empty text", restStream03, `data: {"error":""}` + "\n\n"},
	{"a text beside a status", restStream03, `data: {"error":"overloaded","statusUpdate":{"status":{"state":2}}}` + "\n\n"},
	{"a text beside an artifact", restStream03, `data: {"error":"overloaded","artifactUpdate":{"taskId":"t"}}` + "\n\n"},
	{"another API's text", restStream03.with(guessed).with(doing(a2a.Get)), `data: {"error":"overloaded"}` + "\n\n"},
	{"a subscribe's text", restStream03.with(guessed).with(doing(a2a.Subscribe)), `data: {"error":"overloaded"«,KEY:"transient"»}` + "\n\n"},
	{"a last event with no blank line", stream10, `data: {"status":{"state":4,"message":` + overloaded + `}}`},
}

// occupied holds transient failures that have a value with content where an addition would go.
var occupied = []rewrite{
	{"both places", rest10, `{"status":{"state":4,"message":{"parts":[{"text":"overloaded"}],"extensions":"x","metadata":[1]}}}`},
	{"metadata", rest10, `{"status":{"state":4,"message":{"parts":[{"text":"overloaded"}],"metadata":false«,"extensions":[URI]»}}}`},
	{"extensions", rest10, `{"status":{"state":4,"message":{"parts":[{"text":"overloaded"}],"extensions":{"a":1}«,"metadata":{KEY:"transient"}»}}}`},
	{"the class key", rest10, `{"status":{"state":4,"message":{"parts":[{"text":"overloaded"}],"metadata":{KEY:0},"extensions":["a"«,URI»]}}}`},
	{"an event's metadata", stream10, `data: {"status":{"state":4,"message":{"parts":[{"text":"overloaded"}],"metadata":" "«,"extensions":[URI]»}}}` + "\n\n"},
	{"an error's data", rpc03, `{"error":{"code":-32603,"data":"overloaded"}}`},
	{"the class key in data", rpc03, `{"error":{"code":-32603,"message":"overloaded","data":{KEY:{"a":1}}}}`},
	{"an ErrorInfo's metadata", rpc10, `{"error":{"code":-32603,"message":"overloaded","data":[{INFO,"metadata":["x"]}]}}`},
	{"the class key in an ErrorInfo", rpc10, `{"error":{"code":-32603,"message":"overloaded","data":[{INFO,"metadata":{KEY:7}}]}}`},
}

func TestAFailureWithNoPlaceForItsClassIsStillClassified(t *testing.T) {
	for _, c := range occupied {
		in, _ := expand(c.template)
		out := c.setting.pass(t, in, len(in))
		if len(out.failures) != 1 || out.failures[0].Class != classify.Transient || !out.failures[0].NoPlace || out.problem != nil {
			t.Errorf("%s: got %+v, %v", c.name, out.failures, out.problem)
		}
	}
	for _, c := range rewrites {
		in, _ := expand(c.template)
		if slices.ContainsFunc(c.setting.pass(t, in, len(in)).failures, func(f a2a.Failure) bool { return f.NoPlace }) {
			t.Errorf("%s: it is said to have no place", c.name)
		}
	}
}

func TestRewrites(t *testing.T) {
	for _, c := range slices.Concat(rewrites, occupied) {
		in, want := expand(c.template)
		for _, size := range []int{1, 7, len(in)} {
			if got := c.setting.pass(t, in, size).String(); got != want {
				t.Errorf("%s, in writes of %d:\n got %q\nwant %q", c.name, size, got, want)
				break
			}
		}
	}
}

func TestAPlainTextEventIsAnErrorWhereverItIsNamed(t *testing.T) {
	for _, event := range []string{"event: error\ndata: overloaded\n\n", "data: overloaded\nevent: error\n\n"} {
		out := stream10.pass(t, event, 3)
		if out.String() != event || len(out.failures) != 1 || out.failures[0].Class != classify.Transient || out.problem != nil {
			t.Errorf("%q: got %q, %+v, %v", event, out, out.failures, out.problem)
		}
	}
}

func TestAnErrorThatEndsTheHistoryIsNoOutput(t *testing.T) {
	for history, want := range map[string]bool{
		`{"role":"user"},` + errorEntry:                                       false,
		`{"role":"agent"},` + errorEntry:                                      true,
		errorEntry + `,` + errorEntry:                                         true,
		`{"role":"agent","parts":[{"text":"Error: overloaded"},{"data":{}}]}`: true,
	} {
		response, got := rest10.response(memory.Lease{}), false
		response.WatchOutput = true
		feeder{a2ajson.REST.ReadResponse(response), func(event *a2a.Event) { got = got || event.Output }}.
			writeAll(t, []byte(`{"history":[`+history+`],"status":{"state":4}}`), 5)
		if got != want {
			t.Errorf("%s: output %t", history, got)
		}
	}
}

func TestMaskingDropsAnErrorThatEndsTheHistory(t *testing.T) {
	const task = `{"id":"t","history":[{"role":"user"}%s],"status":{"state":%d}}`
	failed := fmt.Sprintf(task, ","+errorEntry, 4)
	for _, in := range []string{failed, rest10.pass(t, failed, 9).String()} {
		if got, err := wiretest.Patch(rest10.response(memory.Lease{}), []byte(in), a2a.Patch{State: a2a.Working}); string(got) != fmt.Sprintf(task, "", 2) {
			t.Errorf("%s: got %s, %v", in, got, err)
		}
	}
}

// counter notes how far the output lags behind the input.
type counter struct{ bytes int }

func (c *counter) add(event *a2a.Event) { c.bytes += len(event.Bytes) }

func TestALargeMessageIsHeldOnlyUpToItsLimit(t *testing.T) {
	const status = `"status":{"state":4,"message":{}}`
	history := `"history":"` + strings.Repeat("x", 3<<20) + `"`
	for _, c := range []struct {
		setting setting
		body    string
		limit   int
	}{
		{rest10, `{` + history + `,` + status + `}`, frame.HoldLimit},
		{stream10, `data: {` + history + `,` + status + "}\n\n", frame.HoldLimit},
		{rest10, `{"status":{"state":3,` + history + `}}`, frame.HoldLimit},
		{rest10, `{` + status + `,` + history + `}`, 1 << 20},
		{stream10, "data: {\"status\":{\n" + strings.Repeat(": a comment\n", 1<<19), 2 << 20},
		{rest10.with(guessed), "{\"line\":1}\n", 0},
	} {
		c.setting.maxBuffer = 1 << 20
		var out counter
		feeder, written, mostHeld := c.setting.feeder(memory.Lease{}, out.add), 0, 0
		for piece := range slices.Chunk([]byte(c.body), 4096) {
			feeder.write(piece)
			written += len(piece)
			mostHeld = max(mostHeld, written-out.bytes)
		}
		if mostHeld > c.limit || out.bytes < len(c.body) {
			t.Errorf("%.30s: held %d bytes, and gave %d of %d", c.body, mostHeld, out.bytes, len(c.body))
		}
	}
}
