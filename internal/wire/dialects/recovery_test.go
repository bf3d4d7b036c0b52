package dialects

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/wiretest"
)

// expandIDs is expand, where # is an id that changes from run to public.
func expandIDs(template string) (in, out string) {
	return expand(strings.ReplaceAll(template, "#", "‹run›«public»"))
}

func named(s setting) setting {
	s.publicID = "public"
	return s
}

func doing(operation a2a.Operation) func(*setting) {
	return func(s *setting) { s.call.Operation = operation }
}

var (
	stream03 = rpc03.with(func(s *setting) { s.format, s.call.Operation = frame.Events, a2a.Stream })
	config03 = rpc03.with(doing(a2a.ReadPushConfig))
)

var renamings = []rewrite{
	{"a healthy task", rpc03, `{"id":"run","result":{"id":"#","status":{"state":"working","message":{"taskId":"#","parts":[{"text":"run"}]}},` +
		`"artifacts":[{"artifactId":"run"}],"history":[{"taskId":"#"},{"task_id":"#"},{"taskId":""},{"taskId":null}],"metadata":{"taskId":"run"}}}`},
	{"a failed task", rest10, `{"id":"#","status":{"state":4,"message":{"taskId":"#"«,"metadata":{KEY:"internal"},"extensions":[URI]»}},"history":[{"taskId":"#"}]}`},
	{"a wrapped task", rpc10, `{"result":{"task":{"status":{"state":3,"update":{"taskId":"#"}},"history":[{"taskId":"#"}],"id":"#"}}}`},
	{"a reply", rpc10, `{"result":{"message":{"messageId":"run","taskId":"#"}}}`},
	{"an escaped id", rest10, `{"id":"‹\u0072un›«public»","history":[{"taskId":"\u0070ublic"}]}`},
	{"0.3 events", stream03, `data: {"result":{"artifact":{"artifactId":"run"},"taskId":"#"}}` + "\n\n" + `data: {"result":{"parts":[],"taskId":"#"}}` + "\n\n"},
	{"1.0 events", stream10, "data: {\"artifactUpdate\":{\"artifact\":{},\r\ndata: \"taskId\":\"#\"\r\ndata: }}\r\n\r\n" +
		`data: {"statusUpdate":{"taskId":"#","status":{"state":2,"message":{"taskId":"#"}}}}` + "\n\n"},
	{"a push config", rpc10.with(doing(a2a.ChangePushConfig)), `{"result":{"id":"run","taskId":"#"}}`},
	{"0.3 push configs", config03, `{"result":[{"taskId":"#","pushNotificationConfig":{"id":"run"}},{"taskId":"#"}]}`},
	{"0.1 push config", config03.with(func(s *setting) { s.call.Version = a2a.V01 }), `{"result":{"id":"#"}}`},
	{"names", rest03.with(doing(a2a.ReadPushConfig)), `{"configs":[{"name":"tasks/#/pushNotificationConfigs/run"},{"name":"run"}]}`},
	{"a list", rest10.with(doing(a2a.List)), `{"tasks":[{"id":"run","status":{"state":3}}]}`},
	{"a gateway's error", rest10.with(withStatus(502)), `{"id":"run"}`},
}

func TestThePublicIDReplacesTaskIDs(t *testing.T) {
	for _, c := range renamings {
		in, want := expandIDs(c.template)
		for _, hold := range []int{8, frame.HoldLimit} {
			for size := 1; size <= len(in); size++ {
				s := named(c.setting)
				s.holdLimit = hold
				if got := s.pass(t, in, size); got.String() != want || got.problem != nil {
					t.Fatalf("%s, in writes of %d, holding %d: %v\n got %q\nwant %q", c.name, size, hold, got.problem, got, want)
				}
			}
		}
	}
}

func TestALargeMessageGetsThePublicIDAsItFlows(t *testing.T) {
	long, many := `"`+strings.Repeat("x", 2<<20)+`"`, strings.Repeat(`{"taskId":"#"},`, 1<<15)
	for _, c := range []rewrite{
		{"a task", rest10, `{"id":"#","status":{"state":3},"artifacts":[` + long + `],"history":[` + many + `{}]}`},
		{"an artifact", stream10, `data: {"artifactUpdate":{"artifact":` + long + `,"taskId":"#"}}` + "\n\n"},
	} {
		in, want := expandIDs(c.template)
		s := named(c.setting)
		s.maxBuffer = 1 << 20
		for _, size := range []int{4093, len(in)} {
			out, used := new(output), new(peak)
			pool := &memory.Pool{Used: new(atomic.Int64), Limit: 1 << 30, Gauge: used}
			s.feeder(pool.Lease(frame.Allowance), out.add).writeAll(t, []byte(in), size)
			if out.String() != want || out.problem != nil || used.most > 1<<20 {
				t.Errorf("%s, in writes of %d: %d bytes of %d, %v, holding %v", c.name, size, out.Len(), len(want), out.problem, used.most)
			}
		}
		if out, _ := s.passWithin(t, 1, in, 4093); out.String() != want {
			t.Errorf("%s, with no memory: %d bytes of %d, %v", c.name, out.Len(), len(want), out.problem)
		}
	}
}

func TestThePublicIDIsReadAtTheStartOfEachMessage(t *testing.T) {
	const event = `data: {"artifactUpdate":{"taskId":"run"}}` + "\n\n"
	response, out := stream10.response(memory.Lease{}), new(output)
	var taskID string
	f := feeder{a2ajson.REST.ReadResponse(response), func(e *a2a.Event) { out.add(e); taskID = e.TaskID }}
	defer f.Close()
	f.write([]byte(event))
	response.PublicID = "public"
	f.write([]byte(event + event[:30]))
	response.PublicID = ""
	f.write([]byte(event[30:] + event))
	if renamed := strings.Replace(event, "run", "public", 1); out.String() != event+renamed+renamed+event || taskID != "run" {
		t.Errorf("got %q for task %q", out, taskID)
	}
}

func TestAFailureKeepsTheAgentsID(t *testing.T) {
	if out := named(rest10).pass(t, `{"id":"run","status":{"state":4}}`, 5); len(out.failures) != 1 || out.failures[0].TaskID != "run" {
		t.Errorf("got %+v", out.failures)
	}
}

func TestReferences(t *testing.T) {
	sixteen := slices.Repeat([]string{"a"}, 16)
	for list, want := range map[string][]string{`[]`: nil, `["a",7,"","b"]`: {"a", "b"}, `[` + strings.Repeat(`"a",`, 16) + `"b"]`: sixteen} {
		call, _ := detect("POST /", `{"params":{"message":{"referenceTaskIds":`+list+`}},"method":"SendMessage"}`)
		if !slices.Equal(call.References, want) || call.Ambiguous || call.Bound {
			t.Errorf("%s: got %+v", list, call)
		}
	}
}

func TestRetarget(t *testing.T) {
	for _, c := range [][2]string{
		{"POST /tasks/run", `{"id":"run", "method":"tasks/get","params":{"id":"#","metadata":{"id":"run"}}}`},
		{"POST /", `{"method":"CancelTask","params":{"id":"other"}}`},
		{"POST /", `{"method":"tasks/send","params":{"id":"#","message":{}}}`},
		{"POST /", `{"method":"tasks/pushNotificationConfig/get","params":{"id":"#","pushNotificationConfigId":"run"}}`},
		{"POST /", `{"method":"tasks/pushNotificationConfig/set","params":{"taskId":"#","pushNotificationConfig":{"id":"run"}}}`},
		{"POST /", `{"method":"GetTaskPushNotificationConfig","params":{"id":"run","taskId":"#"}}`},
		{"POST /", `{"method":"message/send","params":{"message":{"referenceTaskIds":["#","other"],"taskId":"#" }}}`},
		{"POST /", `{"method":"SendMessage","params":{"message":{"metadata":{"a2a-rust.com/budget":{"remainingMs":‹9000›«1500»}}}}}`},
		{"POST /", `{"method":"ListTasks","params":{"contextId":"‹first›«c»"}}`},
		{"GET /tasks?contextId=‹first›«c»", ""},
		{"POST /message:send", `{"message":{"contextId":"‹first›«c»"},"configuration":{"taskPushNotificationConfig":{"id":"run","taskId":"#"}}}`},
		{"POST /v1/message:stream", `{"request":{"context_id":"","task_id":"#"}}`},
		{"GET /run/a%2Fb/tasks/#/?key=run", ""},
		{"GET /tasks/‹%72un›«public»%3Asubscribe", ""},
		{"POST /v1/tasks/#:cancel", `{"name":"tasks/#"}`},
		{"POST /tasks/#:cancel", `{"id":"#"}`},
		{"DELETE /tasks/#/pushNotificationConfigs/run", ""},
		{"POST /tasks/#/pushNotificationConfigs", `{"id":"run","taskId":"#"}`},
		{"POST /v1/tasks/#/pushNotificationConfigs", `{"parent":"tasks/#","configId":"run","config":{"name":"tasks/#/pushNotificationConfigs/run"}}`},
	} {
		line, wantLine := expandIDs(c[0])
		body, wantBody := expandIDs(c[1])
		method, path, _ := strings.Cut(line, " ")
		target, err := url.Parse(path)
		if err != nil {
			t.Fatal(err)
		}
		call, _ := detect(line, "")
		if call.Dialect == a2ajson.JSONRPC {
			call, _ = detect(line, body)
		}
		request := a2a.OwnRequest{Method: method, URL: *target, Body: []byte(body)}
		got, err := (a2a.Retargeting{TaskIDs: map[string]string{"run": "public"}, ContextID: "c", Remaining: 1500 * time.Millisecond}).Apply(&call, request, nil)
		if gotLine := fmt.Sprint(got.Method, " ", &got.URL); err != nil || gotLine != wantLine || string(got.Body) != wantBody || string(request.Body) != body {
			t.Errorf("%v\n got %s %s\nwant %s %s", err, gotLine, got.Body, wantLine, wantBody)
		}
	}
	if _, err := (a2a.Retargeting{}).Apply(&rpc03.call, a2a.OwnRequest{Body: []byte(`{"params":`)}, nil); err == nil {
		t.Error("a truncated body was accepted")
	}
}

func TestAGetBesideAPushConfigRoute(t *testing.T) {
	for _, path := range []string{"/a/tasks/t/pushNotificationConfigs", "/a/tasks/t/pushNotificationConfigs/c"} {
		call, _ := detect("GET "+path, "")
		if got := call.Dialect.Get(&call, url.URL{Path: path}, "u", 0).URL.Path; got != "/a/tasks/u" {
			t.Errorf("%s: got %s", path, got)
		}
	}
}

func TestAFailedTaskIsPatchedToWorking(t *testing.T) {
	for _, c := range []rewrite{
		{"0.3", rpc03, `{"result":{"status":{"state":‹"failed","message":{"messageId":"f"},"timestamp":"x"›«"working"»},` +
			`"history":[{"messageId":"u"}‹,{"messageId":"f"}›],"metadata":{‹"adk_Error":1› ‹,› "a":"error"‹,KEY:{}›,"b":2}}}`},
		{"1.0", rest10, `{"history":[‹{"messageId":"f"}, {"message_id":"f"}› ],"status":{"state":‹"TASK_STATE_FAILED","message":{"messageId":"f"}›«"TASK_STATE_WORKING"»}}`},
		{"a number, and no message", rest03, `{"status":{"state":‹4›«2»},"history":[{}],"metadata":null}`},
	} {
		in, want := expand(c.template)
		if got, err := wiretest.Patch(c.setting.response(memory.Lease{}), []byte(in), a2a.Patch{State: a2a.Working}); string(got) != want {
			t.Errorf("%s: %v\n got %s\nwant %s", c.name, err, got, want)
		}
	}
	if _, err := wiretest.Patch(rest10.response(memory.Lease{}), []byte(`{"message":{}}`), a2a.Patch{}); !errors.Is(err, a2a.ErrNoStatus) {
		t.Errorf("a completed task: got %v", err)
	}
}

func TestWhatATasksMessagesShow(t *testing.T) {
	const data = `{"messageId":"d","role":"agent","parts":[{"text":""},{"data":{}}]}`
	withMetadata := func(metadata string) string {
		return `"status":{"state":2},"history":[{"role":"agent","parts":[{"text":"a"}],"metadata":` + metadata + `}]`
	}
	for members, want := range map[string]string{
		`"status":{"state":"submitted","message":{"parts":[{"text":"a","data":null}]}}`:                                         "submitted",
		`"status":{"state":"TASK_STATE_SUBMITTED","message":` + data + `}`:                                                      "submitted tool",
		`"status":{"state":1,"message":{"role":1,"parts":[{"url":"u"}]}}`:                                                       "submitted",
		`"status":{"state":4,"message":` + data + `},"history":[` + data + `]`:                                                  "",
		`"status":{"state":4},"history":[{"content":[{"file":{}}]}]`:                                                            "tool",
		`"status":{"state":2},"history":[{"role":"user","messageId":"a","parts":[{"raw":""}]},{"role":"user","messageId":"a"}]`: "",
		`"status":{"state":2},"history":[{"role":"user","messageId":"a"},{"role":"ROLE_USER","messageId":"b"}]`:                 "continued",
		`"status":{"state":2,"message":{"parts":[{"text":"a","metadata":{"adk_type":"function_call"}}]}}`:                       "tool",
		`"status":{"state":4,"message":{"metadata":{"toolName":"send_email"}}}`:                                                 "tool",
		withMetadata(`{"tool":"search"}`):                                                                                       "tool",
		withMetadata(`{"event":{"type":"on_tool_start"}}`):                                                                      "tool",
		withMetadata(`{"tool_calls":[{"id":"1"}]}`):                                                                             "tool",
		withMetadata(`{"functionCall":{"name":"pay"}}`):                                                                         "tool",
		withMetadata(`{"tool_calls":[],"toolCallCount":0}`):                                                                     "",
		withMetadata(`{"author":"toolkit_agent","tools":["a"]}`):                                                                "",
		withMetadata(`{"note":"no tool call was needed"}`):                                                                      "",
	} {
		content, err := wiretest.Content(rest10.response(memory.Lease{}), []byte(`{"id":"t",`+members+`}`))
		var got []string
		for i, shown := range []bool{content.Submitted, content.ShowsToolCall(), content.IsContinued()} {
			if shown {
				got = append(got, []string{"submitted", "tool", "continued"}[i])
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q and %v, want %q", members, got, err, want)
		}
	}
}

func TestASendSaysWhetherItTrimsTheHistory(t *testing.T) {
	for configuration, want := range map[string]bool{`{}`: false, `{"historyLength":null}`: false, `{"historyLength":0}`: true, `{"history_length":5}`: true} {
		if call, _ := detect("POST /", `{"method":"SendMessage","params":{"configuration":`+configuration+`}}`); call.TrimsHistory != want {
			t.Errorf("%s: got %t", configuration, call.TrimsHistory)
		}
	}
}

func TestRecoveryCostsInProportionToTheMessage(t *testing.T) {
	task := `{"status":{"state":4,"message":{"messageId":"f"}},"history":` + list(1<<15, `{"messageId":"f","taskId":"run"}`) + `}`
	send, response := `{"message":{"referenceTaskIds":`+list(len(task)/6, `"run"`)+`}}`, rest10.response(memory.Lease{})
	var renamed *output
	var masked []byte
	var retargeted a2a.OwnRequest
	alloctest.Check(t, len(task), 24, func() { renamed = named(rest10).pass(t, task, 32<<10) })
	alloctest.Check(t, len(task), 12, func() { masked, _ = wiretest.Patch(response, []byte(task), a2a.Patch{State: a2a.Working}) })
	alloctest.Check(t, len(send), 48, func() {
		retargeted, _ = (a2a.Retargeting{TaskIDs: map[string]string{"run": "public"}}).Apply(&stream10.call, a2a.OwnRequest{Body: []byte(send)}, nil)
	})
	if strings.Count(renamed.String(), "public") != 1<<15 || string(masked) != `{"status":{"state":2},"history":[]}` ||
		string(retargeted.Body) != strings.ReplaceAll(send, "run", "public") {
		t.Errorf("got %.80s, %.80s and %.80s", renamed, masked, retargeted.Body)
	}
}

func TestCanceledIsSpeltAsEachBindingDoes(t *testing.T) {
	for _, c := range []rewrite{
		{"0.3", rpc03, `{"result":{"status":{"state":"‹failed›«canceled»"}}}`},
		{"0.3 HTTP+JSON", rest03, `{"status":{"state":"TASK_STATE_‹FAILED›«CANCELLED»"}}`}, // 0.3's protobuf spells it so.
		{"1.0", rest10, `{"status":{"state":"TASK_STATE_‹FAILED›«CANCELED»"}}`},
	} {
		in, want := expand(c.template)
		dialect := c.setting.call.Dialect
		if got, err := wiretest.Patch(c.setting.response(memory.Lease{}), []byte(in), a2a.Patch{State: a2a.Canceled}); string(got) != want {
			t.Errorf("%s: %v\n got %s\nwant %s", c.name, err, got, want)
		}
		event := dialect.EncodeUpdate(&c.setting.call, a2a.Update{Kind: a2a.StatusContent, Task: &a2a.Content{State: a2a.Canceled}})
		if state := want[strings.Index(want, `"status"`) : strings.Index(want, "}")+1]; !strings.Contains(string(event), state) {
			t.Errorf("%s: the event %s lacks %s", c.name, event, state)
		}
	}
}

func TestThePublicContextReplacesContextIDs(t *testing.T) {
	for _, c := range []rewrite{
		{"a task", rpc03, `{"result":{"id":"run","contextId":"#","status":{"state":"working","message":{"contextId":"#"}},"history":[{"context_id":"#"},{"contextId":""}]}}`},
		{"a reply", rpc10, `{"result":{"message":{"taskId":"run","contextId":"#"}}}`},
		{"a list", rest10.with(doing(a2a.List)), `{"tasks":[{"id":"run","contextId":"#","status":{"state":3},"history":[{"contextId":"#"}]}]}`},
		{"events", stream10, strings.Repeat(`data: {"artifactUpdate":{"artifact":{},"taskId":"run","contextId":"#"}}`+"\n\n", 2)},
	} {
		in, want := expandIDs(c.template)
		response := c.setting.response(memory.Lease{})
		response.PublicContext = "public"
		decoder := response.Call.Dialect.ReadResponse(response)
		decoder.Feed([]byte(in))
		decoder.End(frame.Clean, nil)
		var got, agents string
		for event := decoder.Next(); event != nil; event = decoder.Next() {
			got, agents = got+string(event.Bytes), event.ContextID
		}
		if got != want || agents != "run" {
			t.Errorf("%s: the agent's context is %q\n got %s\nwant %s", c.name, agents, got, want)
		}
	}
}
