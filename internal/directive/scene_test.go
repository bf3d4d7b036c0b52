package directive

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// This file scripts one send over HTTP+JSON, and sums up what its caller gets.

const sceneTask = "the-task-of-the-scene"

// scene is a send, the agent's answer to each of its runs, and its answers to our gets, of which the last repeats.
type scene struct {
	name       string
	config     config.Config
	path, body string
	runs, gets []execution
	// want is the summary of the response, in which | separates the events.
	want string
}

var (
	resumeOn     = config.Config{Resume: new(config.Resume)}
	retryOn      = config.Config{Retry: new(config.Retry)}
	recoverOn    = config.Config{Retry: &config.Retry{Recover: new(config.Recover)}}
	idempotentOn = config.Config{Retry: &config.Retry{Idempotent: true, Recover: new(config.Recover)}}
)

func newTestRelay(t *testing.T, c config.Config) *Directive {
	return newRelayOn(t, c, new(tasktest.Store), zap.NewNop())
}

// newRelayOn returns the relay of a process of its own.
func newRelayOn(t testing.TB, c config.Config, storage task.Store, logger *zap.Logger) *Directive {
	return newRelayIn(t, c, newDependencies(t, storage, logger))
}

func newDependencies(t testing.TB, storage task.Store, logger *zap.Logger) Dependencies {
	return Dependencies{
		Observer: observe.New(t.Name(), logger), Shared: new(SharedState), Store: storage,
		Group: new(recovery.Group), Route: func() string { return "route" },
	}
}

func newRelayIn(t testing.TB, c config.Config, around Dependencies) *Directive {
	relay, err := New(&c, around)
	if err != nil {
		t.Fatal(err)
	}
	return relay
}

func playScenes(t *testing.T, scenes []scene) {
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := summarize(s.play(t.Context(), t, newTestRelay(t, s.config))); got != s.want {
					t.Errorf("\n got %.2000s\nwant %.2000s", got, s.want)
				}
			})
		})
	}
}

// play returns the response's body. It requires that each run was made, and no other.
func (s scene) play(ctx context.Context, t *testing.T, relay *Directive) (body string) {
	caller := httptest.NewRecorder()
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(s.path, "/message:stream"), strings.NewReader(cmp.Or(s.body, `{"message":{}}`)))
	var mu sync.Mutex
	next := func(isGet bool) (next execution) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case isGet && len(s.gets) > 0:
			if next = s.gets[0]; len(s.gets) > 1 {
				s.gets = s.gets[1:]
			}
		case !isGet && len(s.runs) > 0:
			next, s.runs = s.runs[0], s.runs[1:]
		default:
			t.Errorf("the agent got a call too many; a get: %t", isGet)
			next = responds(http.StatusForbidden, "", "")
		}
		return next
	}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			body = caller.Body.String() + "data: cut\n\n"
		} else if cause != nil {
			panic(cause)
		}
		if len(s.runs) > 0 {
			t.Errorf("%d runs were not made", len(s.runs))
		}
	}()
	err := relay.ServeHTTP(caller, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), caller, new(caddyhttp.Server)),
		caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			return next(r.Method == http.MethodGet)(w, r)
		}))
	if err != nil {
		t.Error(err)
	}
	return caller.Body.String()
}

func summarize(body string) string {
	var events []string
	for line := range strings.Lines(body) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "id:"):
			events = append(events, line)
		case strings.HasPrefix(line, "data: "), strings.HasPrefix(line, "{"):
			events = append(events, summarizeEvent(strings.TrimPrefix(line, "data: ")))
		}
	}
	return strings.Join(events, "|")
}

func summarizeEvent(text string) string {
	event := gjson.Parse(text)
	texts := func(owner gjson.Result) (all string) {
		for _, part := range owner.Get("parts").Array() {
			all += part.Get("text").Str
		}
		return all
	}
	if update := event.Get("artifactUpdate"); update.Exists() {
		operator := map[bool]string{false: "=", true: "+"}[update.Get("append").Bool()]
		return update.Get("artifact.artifactId").Str + operator + texts(update.Get("artifact")) + map[bool]string{true: " last"}[update.Get("lastChunk").Bool()]
	}
	const classKey = `a2a-rust\.com/failure`
	for _, path := range []string{"task.status", "statusUpdate.status", "status"} {
		if status := event.Get(path); status.IsObject() {
			state, metadata := strings.ToLower(strings.TrimPrefix(status.Get("state").Str, "TASK_STATE_")), status.Get("message.metadata")
			if state == "failed" {
				return strings.TrimSpace("failed " + metadata.Get(classKey).Str + " " + metadata.Get("outcome").Str)
			}
			return strings.TrimSuffix(state+":"+texts(status.Get("message")), ":")
		}
	}
	for _, path := range []string{"error.details.0.metadata", "error.data", "data"} {
		if metadata := event.Get(path); metadata.IsObject() {
			return strings.TrimSpace("error " + metadata.Get(classKey).Str + " " + metadata.Get("outcome").Str)
		}
	}
	if message := event.Get("message"); message.IsObject() {
		return "message:" + texts(message)
	}
	return text
}

// said is a message of the agent's, whose id follows from its text.
func said(text string) string {
	return fmt.Sprintf(`{"messageId":"m%x","role":"ROLE_AGENT","parts":[{"text":%q}]}`, text, text)
}

const (
	asked    = `{"messageId":"u1","role":"ROLE_USER","parts":[{"text":"go"}]}`
	answered = `{"messageId":"u2","role":"ROLE_USER","parts":[{"text":"yes"}]}`
	toolCall = `{"messageId":"tool","role":"ROLE_AGENT","parts":[{"data":{"name":"pay"}}]}`
	// overloaded is the message of a transient failure.
	overloaded = `{"messageId":"why","role":"ROLE_AGENT","parts":[{"text":"Overloaded."}],"metadata":{"a2a-rust.com/failure":"transient"}}`
)

func status(state, message string) string {
	if message != "" {
		message = `,"message":` + message
	}
	return `"status":{"state":"TASK_STATE_` + state + `"` + message + `}`
}

func taskOf(id, state, message string, members ...string) string {
	return `{"id":"` + id + `","contextId":"c",` + strings.Join(append(members, status(state, message)), ",") + `}`
}

func history(messages ...string) string { return `"history":[` + strings.Join(messages, ",") + `]` }

func artifacts(all ...string) string { return `"artifacts":[` + strings.Join(all, ",") + `]` }

func artifactOf(id string, texts ...string) string {
	return `{"artifactId":"` + id + `","parts":[{"text":"` + strings.Join(texts, `"},{"text":"`) + `"}]}`
}

func sse(message string) string { return "data: " + message + "\n\n" }

func opens(id string) string { return sse(`{"task":` + taskOf(id, "SUBMITTED", "") + `}`) }

func update(state, message string) string {
	return sse(`{"statusUpdate":{"taskId":"` + sceneTask + `","contextId":"c",` + status(state, message) + `}}`)
}

func says(text string) string { return update("WORKING", said(text)) }

func writes(artifact, flags string) string {
	return sse(`{"artifactUpdate":{"taskId":"` + sceneTask + `","artifact":` + artifact + flags + `}}`)
}

// opened is a stream of the scene's task that has these events after its first.
func opened(events ...string) execution {
	return streams(append([]string{opens(sceneTask)}, events...)...)
}

func thenCut(first execution) execution {
	return func(w http.ResponseWriter, r *http.Request) error {
		_ = first(w, r)
		panic(http.ErrAbortHandler)
	}
}

// shows answers a get.
func shows(state, message string, members ...string) execution {
	return responds(http.StatusOK, "", taskOf(sceneTask, state, message, members...))
}

// showsHistory answers a get with no more of the history than it asks for.
func showsHistory(state, message string, messages ...string) execution {
	return func(w http.ResponseWriter, r *http.Request) error {
		length := int(gjson.Parse(r.URL.Query().Get("historyLength")).Int())
		_, err := io.WriteString(w, taskOf(sceneTask, state, message, history(messages[max(0, len(messages)-length):]...)))
		return err
	}
}

func list(executions ...execution) []execution { return executions }
