package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// This file has a JSON-RPC agent and its caller, for tests of recover on synctest's clock.

const (
	stateSubmitted = "TASK_STATE_SUBMITTED"
	stateWorking   = "TASK_STATE_WORKING"
	stateCompleted = "TASK_STATE_COMPLETED"
	stateFailed    = "TASK_STATE_FAILED"
	stateCanceled  = "TASK_STATE_CANCELED"

	methodSend      = "SendMessage"
	methodStream    = "SendStreamingMessage"
	methodGet       = "GetTask"
	methodCancel    = "CancelTask"
	methodSubscribe = "SubscribeToTask"

	codeNotFound      = -32001
	codeNotCancelable = -32002
	codeUnsupported   = -32004

	testPrompt     = "summarise the confidential merger"
	testCredential = "c4ller-t0ken-f0r-tests"
	testSecret     = "a secret of more than thirty-two characters"
)

func isTerminal(state string) bool {
	return state == stateCompleted || state == stateFailed || state == stateCanceled
}

// fakeRun is a task at the agent. It goes on whether or not anybody listens.
type fakeRun struct {
	id   string
	ends time.Time
	// outcome is the state from ends on. A failure is transient.
	outcome  string
	canceled chan struct{}
}

func (r *fakeRun) isLive() bool { return time.Now().Before(r.ends) }

// fakeAgent starts a new task for each send.
type fakeAgent struct {
	// plan is called under mu for each new run, with the earlier runs of the same message.
	plan func(messageID string, earlier []*fakeRun) (takes time.Duration, outcome string)

	mu        sync.Mutex
	byID      map[string]*fakeRun
	byMessage map[string][]*fakeRun
}

// runIDPrefix begins every task id, and nothing else.
const runIDPrefix = "task-at-the-agent-"

func (a *fakeAgent) start(messageID string) *fakeRun {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byID == nil {
		a.byID, a.byMessage = map[string]*fakeRun{}, map[string][]*fakeRun{}
	}
	takes, outcome := a.plan(messageID, a.byMessage[messageID])
	run := &fakeRun{fmt.Sprintf("%s%04d", runIDPrefix, len(a.byID)), time.Now().Add(takes), outcome, make(chan struct{})}
	a.byID[run.id], a.byMessage[messageID] = run, append(a.byMessage[messageID], run)
	return run
}

func (a *fakeAgent) runs(messageID string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.byMessage[messageID])
}

// find returns a copy of a run as it is now. With cancel, it then ends one that is live.
func (a *fakeAgent) find(id string, cancel bool) (before fakeRun, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	run := a.byID[id]
	if run == nil {
		return before, false
	}
	if before = *run; cancel && run.isLive() {
		run.ends, run.outcome = time.Now(), stateCanceled
		close(run.canceled)
	}
	return before, true
}

func statusJSON(id, state string) string {
	if state != stateFailed {
		return fmt.Sprintf(`{"state":%q}`, state)
	}
	return fmt.Sprintf(`{"state":%q,"message":{"messageId":"why","taskId":%q,"role":"ROLE_AGENT","parts":[{"text":"Overloaded."}],`+
		`"metadata":{"a2a-rust.com/failure":"transient"}}}`, state, id)
}

func taskJSON(id, state string) string {
	return fmt.Sprintf(`{"id":%q,"contextId":"context","status":%s}`, id, statusJSON(id, state))
}

// serve answers a request. It calls beforeWrite for each message that it has decided on, and breaks off if that is false.
func (a *fakeAgent) serve(w http.ResponseWriter, r *http.Request, beforeWrite func() bool) error {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct {
			ID      string
			Message struct{ MessageID string }
		}
	}
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &request)
	}
	if err != nil {
		return caddyhttp.Error(http.StatusBadRequest, err)
	}
	begun := false
	write := func(contentType, format, member string) {
		if !beforeWrite() {
			panic(http.ErrAbortHandler) // as reverse_proxy does
		}
		if !begun {
			begun = true
			w.Header().Set("Content-Type", contentType)
			w.WriteHeader(http.StatusOK)
		}
		_, _ = fmt.Fprintf(w, format, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, request.ID, member))
	}
	answer := func(result string) { write("application/json", "%s", `"result":`+result) }
	refuse := func(code int) {
		write("application/json", "%s", fmt.Sprintf(`"error":{"code":%d,"message":"No."}`, code))
	}
	event := func(result string) {
		write("text/event-stream", "data: %s\n\n", `"result":`+result)
		_ = http.NewResponseController(w).Flush()
	}
	update := func(id, state string) {
		event(fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"contextId":"context","status":%s}}`, id, statusJSON(id, state)))
	}
	streamEnd := func(id string) {
		run, _ := a.find(id, false)
		select {
		case <-time.After(time.Until(run.ends)):
		case <-run.canceled:
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
		run, _ = a.find(id, false)
		update(id, run.outcome)
	}

	switch run, found := a.find(request.Params.ID, request.Method == methodCancel); {
	case request.Method == methodSend:
		answer(`{"task":` + taskJSON(a.start(request.Params.Message.MessageID).id, stateSubmitted) + `}`)
	case request.Method == methodStream:
		id := a.start(request.Params.Message.MessageID).id
		event(`{"task":` + taskJSON(id, stateSubmitted) + `}`)
		update(id, stateWorking)
		streamEnd(id)
	case !found:
		refuse(codeNotFound)
	case request.Method == methodGet && run.isLive():
		answer(taskJSON(run.id, stateWorking))
	case request.Method == methodGet:
		answer(taskJSON(run.id, run.outcome))
	case request.Method == methodCancel && run.isLive():
		answer(taskJSON(run.id, stateCanceled))
	case request.Method == methodCancel:
		refuse(codeNotCancelable)
	case run.isLive():
		event(`{"task":` + taskJSON(run.id, stateWorking) + `}`)
		streamEnd(run.id)
	default:
		refuse(codeUnsupported)
	}
	return nil
}

// heard is one message of a response. It has a state or an error code, unless it could not be read.
type heard struct {
	taskID, state string
	errorCode     int
	text          string
}

func hear(text string) heard {
	type task struct {
		ID, TaskID string
		Status     struct{ State string }
	}
	var message struct {
		Result struct {
			task
			Task, StatusUpdate task
		}
		Error struct{ Code int }
	}
	if json.Unmarshal([]byte(text), &message) != nil {
		return heard{text: text}
	}
	h := heard{errorCode: message.Error.Code, text: text}
	for _, t := range []task{message.Result.task, message.Result.Task, message.Result.StatusUpdate} {
		h.taskID, h.state = h.taskID+t.ID+t.TaskID, h.state+t.Status.State
	}
	return h
}

// listener is a caller that hears each event as soon as it is written.
type listener struct {
	*httptest.ResponseRecorder
	onMessage func(heard)
}

func (l *listener) Write(p []byte) (int, error) {
	n, err := l.ResponseRecorder.Write(p)
	for strings.Contains(l.Body.String(), "\n\n") {
		for line := range strings.Lines(string(l.Body.Next(strings.Index(l.Body.String(), "\n\n") + 2))) {
			if data, isData := strings.CutPrefix(line, "data: "); isData {
				l.onMessage(hear(data))
			}
		}
	}
	return n, err
}

func (l *listener) WriteString(s string) (int, error) { return l.Write([]byte(s)) }

// callRPC makes one call. The id is the message's for a send, and otherwise the task's.
func callRPC(ctx context.Context, relay *Relay, next caddyhttp.HandlerFunc, method, id string, onMessage func(heard)) {
	params := fmt.Sprintf(`{"id":%q}`, id)
	if method == methodSend || method == methodStream {
		params = fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]},"configuration":{"returnImmediately":%t}}`,
			id, testPrompt, method == methodSend)
	}
	caller := &listener{httptest.NewRecorder(), onMessage}
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("A2A-Version", "1.0")
	r.Header.Set("Authorization", "Bearer "+testCredential)
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			panic(cause)
		}
	}()
	if relay.ServeHTTP(caller, caddyhttp.PrepareRequest(r, caddy.NewReplacer(), caller, new(caddyhttp.Server)), next) == nil && caller.Body.Len() > 0 && caller.Body.Bytes()[0] != ':' {
		onMessage(hear(caller.Body.String()))
	}
}
