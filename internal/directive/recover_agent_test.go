package directive

import (
	"cmp"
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
	"github.com/tidwall/gjson"
)

// This file has a JSON-RPC agent and its caller, for tests of recover on synctest's clock.

const (
	stateSubmitted = "TASK_STATE_SUBMITTED"
	stateWorking   = "TASK_STATE_WORKING"
	stateCompleted = "TASK_STATE_COMPLETED"
	stateFailed    = "TASK_STATE_FAILED"
	stateCanceled  = "TASK_STATE_CANCELED"
	// stateOutOfCredit is an outcome that is sent as a failure which will not pass.
	stateOutOfCredit = "out of credit"

	methodSend = "SendMessage"
	// methodBlocking is methodSend for a caller that waits.
	methodBlocking  = "blocking"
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
	id, contextID string
	// request is the body of the send.
	request     string
	began, ends time.Time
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
	count     int
	byID      map[string]*fakeRun
	byMessage map[string][]*fakeRun
}

// These begin every task id and every context id of the agent's, and nothing else.
const runIDPrefix, contextPrefix = "task-at-the-agent-", "context-at-the-agent-"

func (a *fakeAgent) start(request []byte) fakeRun {
	message := gjson.GetBytes(request, "params.message")
	messageID := message.Get("messageId").Str
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byID == nil {
		a.byID, a.byMessage = map[string]*fakeRun{}, map[string][]*fakeRun{}
	}
	takes, outcome := a.plan(messageID, a.byMessage[messageID])
	a.count++
	run := &fakeRun{
		id: fmt.Sprintf("%s%04d", runIDPrefix, a.count), contextID: cmp.Or(message.Get("contextId").Str, fmt.Sprintf("%s%04d", contextPrefix, a.count)),
		request: string(request), began: time.Now(), ends: time.Now().Add(takes), outcome: outcome, canceled: make(chan struct{}),
	}
	a.byID[run.id], a.byMessage[messageID] = run, append(a.byMessage[messageID], run)
	return *run
}

// restart forgets the tasks, and counts their ids from the start.
func (a *fakeAgent) restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count = 0
	clear(a.byID)
}

// run returns a copy of a message's run, counting from 1.
func (a *fakeAgent) run(messageID string, number int) fakeRun {
	a.mu.Lock()
	defer a.mu.Unlock()
	return *a.byMessage[messageID][number-1]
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

func (r *fakeRun) statusJSON(state string) string {
	switch state {
	case stateFailed, stateOutOfCredit:
		class := map[string]string{stateFailed: "transient", stateOutOfCredit: "budget-exhausted"}[state]
		return fmt.Sprintf(`{"state":%q,"timestamp":%q,"message":{"messageId":"why","taskId":%q,"role":"ROLE_AGENT","parts":[{"text":"No."}],`+
			`"metadata":{"a2a-rust.com/failure":%q}}}`, stateFailed, r.ends.Format(time.RFC3339Nano), r.id, class)
	}
	return fmt.Sprintf(`{"state":%q}`, state)
}

func (r *fakeRun) taskJSON(state string) string {
	return fmt.Sprintf(`{"id":%q,"contextId":%q,"status":%s}`, r.id, r.contextID, r.statusJSON(state))
}

// serve answers a request. It calls beforeWrite for each message that it has decided on, and breaks off if that is false.
func (a *fakeAgent) serve(w http.ResponseWriter, r *http.Request, beforeWrite func() bool) error {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct{ ID string }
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
	update := func(run fakeRun, state string) {
		event(fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"contextId":%q,"status":%s}}`, run.id, run.contextID, run.statusJSON(state)))
	}
	awaitEnd := func(id string) fakeRun {
		run, _ := a.find(id, false)
		select {
		case <-time.After(time.Until(run.ends)):
		case <-run.canceled:
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
		run, _ = a.find(id, false)
		return run
	}
	streamEnd := func(id string) {
		run := awaitEnd(id)
		update(run, run.outcome)
	}

	switch run, found := a.find(request.Params.ID, request.Method == methodCancel); {
	case request.Method == methodSend && !gjson.GetBytes(body, "params.configuration.returnImmediately").Bool():
		run = awaitEnd(a.start(body).id)
		answer(`{"task":` + run.taskJSON(run.outcome) + `}`)
	case request.Method == methodSend:
		run = a.start(body)
		answer(`{"task":` + run.taskJSON(stateSubmitted) + `}`)
	case request.Method == methodStream:
		run = a.start(body)
		event(`{"task":` + run.taskJSON(stateSubmitted) + `}`)
		update(run, stateWorking)
		streamEnd(run.id)
	case !found:
		refuse(codeNotFound)
	case request.Method == methodGet && run.isLive():
		answer(run.taskJSON(stateWorking))
	case request.Method == methodGet:
		answer(run.taskJSON(run.outcome))
	case request.Method == methodCancel && run.isLive():
		answer(run.taskJSON(stateCanceled))
	case request.Method == methodCancel:
		refuse(codeNotCancelable)
	case run.isLive():
		event(`{"task":` + run.taskJSON(stateWorking) + `}`)
		streamEnd(run.id)
	default:
		refuse(codeUnsupported)
	}
	return nil
}

// heard is one message of a response. It has a state or an error code, unless it could not be read.
type heard struct {
	taskID, contextID, state string
	errorCode                int
	text                     string
}

func hear(text string) heard {
	type task struct {
		ID, TaskID, ContextID string
		Status                struct{ State string }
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
		h.taskID, h.contextID, h.state = h.taskID+t.ID+t.TaskID, h.contextID+t.ContextID, h.state+t.Status.State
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

// callRPC makes one call. The id is the task's. For a send it is the message's, and after a space may come more of its members.
func callRPC(ctx context.Context, relay *Directive, next caddyhttp.HandlerFunc, method, id string, onMessage func(heard)) {
	params := fmt.Sprintf(`{"id":%q}`, id)
	if method == methodSend || method == methodStream || method == methodBlocking {
		id, members, _ := strings.Cut(id, " ")
		params = fmt.Sprintf(`{"message":{%s"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]},"configuration":{"returnImmediately":%t}}`,
			members, id, testPrompt, method == methodSend)
		method = strings.Replace(method, methodBlocking, methodSend, 1)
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
