package integration

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
)

// listingAgent has completed tasks, and lists them without their artifacts.
type listingAgent struct {
	mu   sync.Mutex
	read []string
}

var listedTasks = []struct{ id, members, artifact, want string }{
	{"an-error-as-the-answer", `"history":[` + agentSays("Error code: 429 - {'error': 'Rate limit reached for "+marker+"'}") + `]`, "", "FAILED transient"},
	{"an-error-and-an-answer", `"history":[` + agentSays("Error code: 429 - {'error': 'Rate limit reached'}") + `]`, "Yes", "COMPLETED "},
	{"a-cause-in-the-metadata", `"metadata":{"error":"` + marker + `"}`, "", "FAILED internal"},
	{"an-answer-in-an-artifact", `"metadata":{"team":"blue"}`, "Yes", "COMPLETED "},
	{"an-answer-in-the-history", `"history":[` + agentSays("Yes") + `]`, "", "COMPLETED "},
}

func agentSays(text string) string {
	return fmt.Sprintf(`{"messageId":"m","role":"ROLE_AGENT","parts":[{"text":%q}]}`, text)
}

// answer returns a task, or the list if there is no id.
func (a *listingAgent) answer(id string) string {
	var listed []string
	for _, task := range listedTasks {
		members := fmt.Sprintf(`"id":%q,"contextId":"c","status":{"state":"TASK_STATE_COMPLETED"},%s`, task.id, task.members)
		if listed = append(listed, "{"+members+"}"); task.id == id {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.read = append(a.read, id)
			return fmt.Sprintf(`{%s,"artifacts":[{"artifactId":"a","parts":[{"text":%q}]}]}`, members, task.artifact)
		}
	}
	return `{"tasks":[` + strings.Join(listed, ",") + `],"nextPageToken":"next"}`
}

func (a *listingAgent) takeRead() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	read := strings.Join(a.read, " ")
	a.read = nil
	return read
}

func (a *listingAgent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch id, isGet := strings.CutPrefix(r.URL.Path, "/agent/tasks/"); {
	case r.URL.Query().Get("key") != "k", isGet && r.URL.Query().Has("pageSize"):
		w.WriteHeader(http.StatusBadRequest)
	case r.Method == http.MethodPost:
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":`+a.answer(gjson.GetBytes(body, "params.id").Str)+`}`)
	default:
		_, _ = io.WriteString(w, a.answer(id))
	}
}

func (a *listingAgent) serveGRPC(_ any, stream grpc.ServerStream) error {
	request, task, list := new(a2apb.GetTaskRequest), new(a2apb.Task), new(a2apb.ListTasksResponse)
	if err := stream.RecvMsg(request); err != nil {
		return err
	}
	answer := []byte(a.answer(request.GetId()))
	if protojson.Unmarshal(answer, list) == nil {
		return stream.SendMsg(list)
	}
	if err := protojson.Unmarshal(answer, task); err != nil {
		return err
	}
	return stream.SendMsg(task)
}

func TestAListShowsAndRedactsTheFalseSuccessesThatItHasWordsOf(t *testing.T) {
	t.Parallel()
	const options = "hidden_failures\nredact"
	agent := new(listingAgent)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(agent.serveGRPC))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	overJSON := startCaddy(t, site(options, startMock(t, agent.ServeHTTP)))
	overGRPC := startCaddy(t, servesH2C+site(options, "h2c://"+listener.Addr().String()))

	got := do(t, http.MethodGet, overJSON.URL+"/agent/tasks/"+listedTasks[0].id+"?key=k", "", modernHeaders...)
	words := gjson.Get(got.body, "status.message.parts.0.text").Str
	contains(t, words, "Reference: ")
	agent.takeRead()
	for binding, list := range map[string]func() string{
		"HTTP+JSON": func() string {
			return do(t, http.MethodGet, overJSON.URL+"/agent/tasks?key=k&pageSize=5", "", modernHeaders...).body
		},
		"JSON-RPC": func() string {
			return gjson.Get(do(t, http.MethodPost, overJSON.URL+"/?key=k", `{"jsonrpc":"2.0","id":1,"method":"ListTasks","params":{}}`, modernHeaders...).body, "result").Raw
		},
		"gRPC": func() string {
			list := new(a2apb.ListTasksResponse)
			must(t, dial(t, overGRPC.Addr, insecure.NewCredentials()).Invoke(modernContext(t), a2apb.A2AService_ListTasks_FullMethodName, new(a2apb.ListTasksRequest), list))
			return protojson.Format(list)
		},
	} {
		shown := list()
		equal(t, binding+" has the secret", strings.Contains(shown, marker), false)
		contains(t, shown, words, `"next"`, `"blue"`, "Rate limit reached'}")
		var want, states []string
		for i, task := range listedTasks {
			status := gjson.Get(shown, fmt.Sprint("tasks.", i, ".status"))
			want = append(want, "TASK_STATE_"+task.want)
			states = append(states, status.Get("state").Str+" "+status.Get("message.metadata."+gjson.Escape(classKey)).Str)
		}
		equal(t, fmt.Sprint(binding, " shows ", states), slices.Equal(states, want), true)
		equal(t, binding+" has read", agent.takeRead(), "an-error-as-the-answer an-error-and-an-answer a-cause-in-the-metadata")
	}
}
