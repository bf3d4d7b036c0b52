package dialects

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

func detect(line, body string, headers ...string) (a2a.Call, bool) {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body)) //nolint:noctx // It is never sent.
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	call, ok := Detect(r)
	if !ok || body == "" {
		return call, ok
	}
	reader := call.Dialect.ReadRequest(call, r.Header, &frame.Limits{Max: 1 << 20})
	for piece := range slices.Chunk([]byte(body), 3) {
		reader.Scan(piece)
	}
	call, recognition := reader.Call()
	return call, recognition == a2a.Recognised
}

func TestDetect(t *testing.T) {
	grpc := []string{"Content-Type", "application/grpc"}
	for _, c := range []struct {
		line, body string
		headers    []string
		want       string
	}{
		{"POST /", `{"method":"tasks/sendSubscribe","params":{"id":"t"}}`, nil, "stream 0.1 t bound"},
		{"POST /x", "\ufeff" + `{"params":{"id":"x","message":{"taskId":""}},"method":"message\/send"}`, nil, "send 0.3"},
		{"POST /", `{"method":"message/send","params":{"configuration":{"pushNotificationConfig":null}}}`, nil, "send 0.3"},
		{"POST /", `{"method":"message/send","params":{"configuration":{"push_notification_config":{}}}}`, nil, "send 0.3 bound"},
		{"POST /", `{"method":"SendMessage","params":{"message":{"taskId":7}}}`, nil, "send 1.0 bound"},
		{"POST /", `{"method":"GetTask","method":"SendMessage"}`, nil, "send 1.0 ambiguous"},
		{"POST /", `{"method":"SendMessage","params":{`, nil, "send 1.0 ambiguous"},
		{"POST /", `{"method":"tasks/pushNotificationConfig/set"}`, nil, "change_push_config 0.3"},
		{"POST /", `{"method":"ListTaskPushNotificationConfig","params":{"taskId":"t"}}`, nil, "read_push_config 1.0 t bound"},
		{"POST /", `{"method":"tasks/cancel","params":{"taskId":"t"}}`, nil, ""},
		{"POST /", `{"method":"tasks/result"}`, nil, ""},
		{"PUT /", `{"method":"GetTask"}`, nil, ""},

		{"POST /a/v1/message:send", `{"request":{"task_id":"t"}}`, nil, "send 0.3 t bound"},
		{"POST /v1/message:stream?A2A-Version=1.0", "", nil, "stream 1.0"},
		{"POST /v1/tenant/message%3Asend", "", nil, "send 1.0"},
		{"GET /tasks/t", "", []string{"A2A-Version", "0.3"}, "get 0.3 t"},
		{"GET /v1/tasks/", "", nil, "list 0.3 guessed"},
		{"POST /tasks/t:cancel", "", nil, "cancel 1.0 t guessed"},
		{"GET /v1/tasks/t:subscribe", "", nil, "subscribe 0.3 t guessed"},
		{"DELETE /v1/tasks/t/pushNotificationConfigs/c", "", nil, "change_push_config 0.3 t"},
		{"GET /v1/card", "", nil, "extended_card 0.3 guessed"},
		{"GET /a/agent/authenticatedExtendedCard", "", nil, "extended_card 0.3"},
		{"GET /tasks/a%2Fb", "", nil, "get 1.0 a/b guessed"},
		{"POST /v1/tasks/a%2Fb%25%3Acancel", "", nil, "cancel 0.3 a/b% guessed"},
		{"GET /tasks/a%2Fb/pushNotificationConfigs/c%2Fd", "", nil, "read_push_config 1.0 a/b"},
		{"GET /files/a%2Ftasks%2Fb", "", nil, ""},
		{"GET /card", "", nil, ""},
		{"DELETE /tasks/t", "", nil, ""},
		{"GET /tasks/t/comments", "", nil, ""},
		{"GET /tasks/t", "", []string{"Upgrade", "websocket"}, ""},

		{"POST /a2a.v1.A2AService/TaskSubscription", "", grpc, "subscribe 0.3"},
		{"POST /lf.a2a.v1.A2AService/ListTasks", "", grpc, "list 1.0"},
		{"POST /lf.a2a.v1.A2AService/ListTasks", "", []string{"Content-Type", "application/grpc-web"}, ""},
		{"POST /other.A2AService/GetTask", "", grpc, ""},
	} {
		got := ""
		if call, ok := detect(c.line, c.body, c.headers...); ok {
			got = strings.Join(strings.Fields(fmt.Sprintln(call.Operation, map[a2a.Version]string{a2a.V01: "0.1", a2a.V03: "0.3", a2a.V10: "1.0"}[call.Version], call.TaskID,
				map[bool]string{true: "bound"}[call.Bound], map[bool]string{true: "ambiguous"}[call.Ambiguous], map[bool]string{true: "guessed"}[call.Guessed])), " ")
		}
		if got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.line, c.body, got, c.want)
		}
	}
}

func TestPatience(t *testing.T) {
	for remaining, want := range map[string]time.Duration{`1500`: 1500 * time.Millisecond, `"20"`: 20 * time.Millisecond, `0`: 1, `-5`: 1, `"soon"`: 0} {
		call, _ := detect("POST /message:send", `{"message":{"metadata":{"a2a-rust.com/budget":{"remainingMs":`+remaining+`}}}}`)
		if call.Patience() != want {
			t.Errorf("remainingMs %s: got %v, want %v", remaining, call.Patience(), want)
		}
	}
	for timeout, want := range map[string]time.Duration{"5S": 5 * time.Second, "20m": 20 * time.Millisecond, "99999999H": 0, "S": 0, "5x": 0} {
		call, _ := detect("POST /a2a.v1.A2AService/GetTask", "", "Content-Type", "application/grpc", "Grpc-Timeout", timeout)
		if call.Patience() != want {
			t.Errorf("grpc-timeout %s: got %v, want %v", timeout, call.Patience(), want)
		}
	}
}

// Requests are read on the transport's goroutine, where a panic would end Caddy.
func FuzzRequest(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":"\u00e9","method":"SendMessage","params":{"message":{"taskId":"t","metadata":{"a2a-rust.com/budget":{"remainingMs":1e400}}}}}`)
	f.Add(`{"method":"tasks/send","id":[1],"params":{"id":"\\"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		fault := a2a.Fault{Failure: a2a.Failure{Text: "x"}, Status: 502}
		for _, line := range []string{"POST /", "POST /message:send"} {
			if call, _ := detect(line, body); body != "" && (!json.Valid(call.Dialect.Error(&call, fault).Body) || call.Patience() < 0) {
				t.Fatalf("%+v has the error %s", call, call.Dialect.Error(&call, fault).Body)
			}
		}
		call, _ := detect("POST /a2a.v1.A2AService/SendMessage", grpcFrame(0, []byte(body)), "Content-Type", "application/grpc")
		if trailers := call.Dialect.Error(&call, fault).Trailers; trailers[frame.GRPCStatus] == nil {
			t.Fatalf("%+v has the trailers %v", call, trailers)
		}
	})
}

func TestTheBodyDecidesTheBindingOfASendsRoute(t *testing.T) {
	const message = `"message":{"role":"user","parts":[{"text":"a"}]}`
	for _, c := range []struct{ line, body, want string }{
		{"POST /a/v1/message:send", `{"params":{` + message + `},"method":"message/send","id":7,"jsonrpc":"2.0"}`, "JSON-RPC send 7, gets by POST /a/v1/tasks:get"},
		{"POST /a/v1/message:stream", `{"id":"x","params":{` + message + `}}`, `JSON-RPC stream "x", gets by POST /a/v1/tasks:get`},
		{"POST /a/v1/message:stream", `{"jsonrpc":"2.0","id":1,"method":"message/send"}`, "JSON-RPC send 1, gets by POST /a/v1/tasks:get"},
		{"POST /a/v1/message:stream", `{"jsonrpc":"2.0","id":1,"method":"tasks/get"}`, "JSON-RPC get 1, gets by POST /a/v1/tasks:get"},
		{"POST /a/v1/message:send", `{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{` + message + `}}`, "JSON-RPC send 1, ambiguous"},
		{"POST /a/message/send", `{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{` + message + `}}`, "JSON-RPC send 1, ambiguous"},
		{"POST /a/message:send", `{"params":{},` + message + `}`, "HTTP+JSON send , gets by GET /a/tasks/t"},
		{"POST /a/message:send", `{"params":null,"message":{}}`, "HTTP+JSON send , gets by GET /a/tasks/t"},
		{"POST /a/message:send", `{"method":"tasks/get",` + message + `}`, "HTTP+JSON send , gets by GET /a/tasks/t"},
		{"POST /a/message:send", `[]`, "HTTP+JSON send , gets by GET /a/tasks/t"},

		{"POST /a/message/send", `{` + message + `}`, "HTTP+JSON send , gets by GET /a/tasks/t"},
		{"POST /a/v1/message/stream", `{"request":{"content":[],"message_id":"m"}}`, "HTTP+JSON stream , gets by GET /a/v1/tasks/t"},
		{"POST /a/message/send", `{"jsonrpc":"2.0","id":1,"method":"message/send"}`, "JSON-RPC send 1, gets by POST /a/message/send"},
		{"POST /sms/message/send", `{"to":"1","message":{"role":"admin","content":"hello"}}`, ""},
		{"POST /chat/message/send", `{"message":{"role":"user","content":[{"type":"text","text":"hi"}]}}`, ""},
		{"POST /sms/message/send", `{"message":"hello"}`, ""},
		{"POST /sms/message/send", `{"jsonrpc":"2.0","method":"send","params":{}}`, ""},
	} {
		got := ""
		if call, ok := detect(c.line, c.body); ok {
			binding := map[a2a.Dialect]string{a2ajson.JSONRPC: "JSON-RPC", a2ajson.REST: "HTTP+JSON"}[call.Dialect]
			get := call.Dialect.Get(&call, url.URL{Path: strings.TrimPrefix(c.line, "POST ")}, "t", 1)
			if got = fmt.Sprintf("%s %s %s, ", binding, call.Operation, call.RequestID); call.Ambiguous {
				got += "ambiguous"
			} else {
				got += "gets by " + get.Method + " " + get.URL.Path
			}
		}
		if got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.line, c.body, got, c.want)
		}
	}
}
