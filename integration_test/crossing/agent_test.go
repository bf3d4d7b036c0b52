package crossing

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"
)

// This file has the agent, which takes the place of reverse_proxy's transport.

// fault is what goes wrong with a call, whatever becomes of its task.
type fault string

const (
	noFault fault = ""
	// isDown refuses the connection.
	isDown fault = "is down"
	// resets takes the call, and drops the connection before it answers.
	resets fault = "resets"
	// cuts drops the connection in a document, or in the event after a stream's first output.
	cuts fault = "cuts"
	// cutsAtEnd drops a stream's connection in the event that ends the turn.
	cutsAtEnd fault = "cuts at the end"
	// throws takes the call, and answers it with an error that quotes a rate limit.
	throws fault = "throws"
	// garbles leaves the end off the message that has the task's last status.
	garbles fault = "garbles"
)

const renewalOnlyURI = "https://a2a-rust.com/extensions/lease/v1/renewal-only"

// agentCall is a call that has reached the agent.
type agentCall struct {
	at        time.Time
	operation operation
	taskID    string
	upstream  string
	query     string
	header    http.Header
	params    gjson.Result
	// answer is all that the agent has written.
	answer bytes.Buffer
}

type agent struct {
	binding
	// scripts has one for each run. The last one repeats.
	scripts         []script
	forgetsStatuses bool
	// editGet, if set, changes the task that a get shows, as JSON.
	editGet func(task string) string
	// header is added to each successful response.
	header http.Header
	// intercept, if set, may answer a call in the agent's place. It returns nil to let the agent answer.
	intercept func(call *agentCall) *response

	mu sync.Mutex
	// fault meets the calls of faultyOperation. An agent that is down takes no call at all.
	fault           fault
	faultyOperation operation
	// stopped has the upstreams that refuse connections.
	stopped []string
	tasks   []*agentTask
	calls   []*agentCall
}

func (a *agent) setFault(f fault, o operation) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fault = f
	a.faultyOperation = o
}

func (a *agent) setStopped(upstreams ...string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped = upstreams
}

func (a *agent) tasksSoFar() []*agentTask {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.tasks)
}

func (a *agent) runs() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.tasks)
}

func (a *agent) callsOf(o operation) []*agentCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(call *agentCall) bool { return call.operation != o })
}

// response is an answer whose body is made as it is read.
type response struct {
	status          int
	header, trailer http.Header
	// next returns more of the body, and then io.EOF or the reason why the connection broke.
	next func() ([]byte, error)
}

func whole(body []byte) func() ([]byte, error) {
	return func() ([]byte, error) { return body, io.EOF }
}

// RoundTrip reports its progress to the request's trace, as net/http's transport does.
func (a *agent) RoundTrip(r *http.Request) (*http.Response, error) {
	trace := httptrace.ContextClientTrace(r.Context())
	if trace == nil || trace.GetConn == nil {
		trace = &httptrace.ClientTrace{
			GetConn: func(string) {}, GotConn: func(httptrace.GotConnInfo) {}, WroteHeaderField: func(string, []string) {},
			GotFirstResponseByte: func() {}, PutIdleConn: func(error) {},
		}
	}
	trace.GetConn(r.URL.Host)
	a.mu.Lock()
	isRefused := a.fault == isDown || slices.Contains(a.stopped, r.URL.Host)
	a.mu.Unlock()
	if isRefused {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	trace.GotConn(httptrace.GotConnInfo{})
	call := &agentCall{at: time.Now(), upstream: r.URL.Host, query: r.URL.RawQuery, header: r.Header.Clone()}
	var body []byte
	if r.Body != nil {
		trace.WroteHeaderField("Content-Length", nil)
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	call.operation, call.taskID, call.params = a.readRequest(r, body)
	answer, err := a.answer(r.Context(), call)
	if err != nil {
		return nil, err
	}
	trace.GotFirstResponseByte()
	result := &http.Response{StatusCode: answer.status, Header: answer.header, Trailer: http.Header{}, ContentLength: -1, ProtoMajor: 1, ProtoMinor: 1, Request: r}
	result.Body = io.NopCloser(&pulledBody{next: answer.next, copy: &call.answer, onEnd: func() {
		maps.Copy(result.Trailer, answer.trailer)
		if a.protocol != gRPC { // An HTTP/2 connection is never handed back.
			trace.PutIdleConn(nil)
		}
	}})
	return result, nil
}

type pulledBody struct {
	next  func() ([]byte, error)
	copy  *bytes.Buffer
	onEnd func()
	rest  []byte
	err   error
}

func (b *pulledBody) Read(p []byte) (int, error) {
	if b.copy.Len() == 0 {
		// reverse_proxy flushes the headers on a timer, under a mutex that would stop the fake clock while a write waits.
		time.Sleep(time.Microsecond)
	}
	for len(b.rest) == 0 && b.err == nil {
		b.rest, b.err = b.next()
		b.copy.Write(b.rest)
	}
	if len(b.rest) == 0 {
		if b.err == io.EOF { //nolint:errorlint // A reader's end is compared so.
			b.onEnd()
		}
		return 0, b.err
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

func (a *agent) answer(ctx context.Context, call *agentCall) (*response, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, call)
	if a.intercept != nil {
		if answer := a.intercept(call); answer != nil {
			return answer, nil
		}
	}
	o, task := call.operation, a.taskOf(call)
	fault := noFault
	if o == a.faultyOperation {
		fault = a.fault
	}
	var result string
	switch {
	case fault == resets:
		return nil, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	case fault == throws:
		return a.refusal(internalError, rateLimit), nil
	case o == list:
		result = a.listed(call.upstream)
	case task == nil:
		return a.refusal(taskNotFound, "Task not found"), nil
	case o == stream:
		return a.events(ctx, o, task, 0, fault), nil
	case o != send && o != get && task.state() != working:
		return a.refusal(unsupported, "The task has ended."), nil
	case o == subscribe:
		return a.events(ctx, o, task, len(task.past()), fault), nil
	case o == send:
		for a.blocks(call.params) && task.state() == working {
			if err := a.awaitStep(ctx, task, len(task.past())); err != nil {
				return nil, err
			}
		}
		result = a.wrap("task", task.now())
	case o == cancel:
		task.cancel()
		result = task.now()
	default:
		result = task.snapshot(len(task.past()), !strings.Contains(strings.Join(call.header.Values("A2A-Extensions"), ","), renewalOnlyURI))
		if a.editGet != nil {
			result = a.editGet(result)
		}
	}
	body := a.encode(o, result)
	switch {
	case fault == cuts:
		return a.success(o, func() ([]byte, error) { return body[:len(body)/2], io.ErrUnexpectedEOF }), nil
	case fault == garbles && (o == cancel || strings.Contains(result, a.state(failed))):
		body = a.garbled(o, body)
	}
	return a.success(o, whole(body)), nil
}

// taskOf starts a task for a send. For another call it returns the one that the call names, if its upstream has that.
func (a *agent) taskOf(call *agentCall) *agentTask {
	if !call.operation.sends() {
		for _, task := range a.tasks {
			if task.id == call.taskID && task.upstream == call.upstream {
				return task
			}
		}
		return nil
	}
	number := len(a.tasks) + 1
	task := &agentTask{
		binding: a.binding, id: runID(number), contextID: fmt.Sprintf("the-context-of-run-%d", number), upstream: call.upstream, began: time.Now(),
		steps: append(script{{state: working}}, a.scripts[min(number, len(a.scripts))-1]...), changed: make(chan struct{}), forgetsStatuses: a.forgetsStatuses,
	}
	task.contextID = cmp.Or(call.params.Get("message.contextId").Str, task.contextID)
	a.tasks = append(a.tasks, task)
	return task
}

func runID(number int) string { return fmt.Sprintf("the-task-of-run-%d", number) }

func (a *agent) listed(upstream string) string {
	var tasks []string
	for _, task := range a.tasks {
		if task.upstream == upstream {
			tasks = append(tasks, task.now())
		}
	}
	return `{"tasks":[` + strings.Join(tasks, ",") + `]}`
}

// awaitStep waits until a task has taken the step with this index. It needs the lock, and lets go of it meanwhile.
func (a *agent) awaitStep(ctx context.Context, task *agentTask, index int) error {
	for len(task.past()) <= index && ctx.Err() == nil {
		var due <-chan time.Time
		if index < len(task.steps) {
			due = time.After(time.Until(task.began.Add(task.steps[index].at)))
		}
		a.mu.Unlock()
		select {
		case <-due:
		case <-task.changed:
		case <-ctx.Done():
		}
		a.mu.Lock()
	}
	return ctx.Err()
}

// events streams a task as it was after some steps, and then each further step.
func (a *agent) events(ctx context.Context, o operation, task *agentTask, taken int, fault fault) *response {
	first := a.encode(o, a.wrap("task", task.snapshot(taken, true)))
	var hasOutput bool
	return a.success(o, func() (event []byte, err error) {
		if first != nil {
			event, first = first, nil
			return event, nil
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if err := a.awaitStep(ctx, task, taken); err != nil {
			return nil, err
		}
		current := task.steps[taken]
		event = a.encode(o, task.event(taken))
		taken++
		switch {
		case fault == cuts && hasOutput, fault == cutsAtEnd && current.endsTurn():
			return event[:len(event)/2], io.ErrUnexpectedEOF
		case fault == garbles && current.endsTurn():
			return a.garbled(o, event), io.EOF
		case current.endsTurn():
			return event, io.EOF
		}
		hasOutput = hasOutput || current.state == ""
		return event, nil
	})
}

// garbled shortens a message inside framing that is sound.
func (a *agent) garbled(o operation, framed []byte) []byte {
	const lost = 4
	switch {
	case a.protocol == gRPC:
		return grpcFrame(framed[grpcHeaderSize : len(framed)-lost])
	case o.streams():
		return slices.Concat(framed[:len(framed)-lost-len("\n\n")], []byte("\n\n"))
	}
	return framed[:len(framed)-lost]
}

func (a *agent) success(o operation, next func() ([]byte, error)) *response {
	answer := &response{status: http.StatusOK, header: http.Header{"Content-Type": {a.contentType(o)}}, next: next}
	maps.Copy(answer.header, a.header)
	if a.protocol == gRPC {
		answer.trailer = http.Header{"Grpc-Status": {"0"}}
	}
	return answer
}

// protocolError is one of A2A's errors, as each binding numbers it.
type protocolError struct {
	jsonRPC, http int
	grpc          codes.Code
	grpcName      string
}

var (
	internalError = protocolError{-32603, http.StatusInternalServerError, codes.Internal, "INTERNAL"}
	taskNotFound  = protocolError{-32001, http.StatusNotFound, codes.NotFound, "NOT_FOUND"}
	noPush        = protocolError{-32003, http.StatusBadRequest, codes.Unimplemented, "UNIMPLEMENTED"}
	unsupported   = protocolError{-32004, http.StatusBadRequest, codes.FailedPrecondition, "FAILED_PRECONDITION"}
)

func (a *agent) refusal(e protocolError, text string) *response {
	answer := &response{status: e.http, header: http.Header{"Content-Type": {"application/json"}}}
	var body string
	switch {
	case a.protocol == gRPC:
		answer.status = http.StatusOK
		answer.header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Status": {strconv.Itoa(int(e.grpc))}, "Grpc-Message": {text}}
	case a.protocol == jsonRPC:
		answer.status = http.StatusOK
		body = fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":%q}}`, e.jsonRPC, text)
	case a.isOld():
		body = fmt.Sprintf(`{"code":%d,"message":%q}`, e.jsonRPC, text)
	default:
		body = fmt.Sprintf(`{"error":{"code":%d,"status":%q,"message":%q}}`, e.http, e.grpcName, text)
	}
	answer.next = whole([]byte(body))
	return answer
}
