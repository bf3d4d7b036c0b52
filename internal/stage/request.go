package stage

import (
	"cmp"
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/caller"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Request is a call on its way to the agent. Each stage passes on a copy, with what it wants of the stages further in.
type Request struct {
	// Call is what the request says. If the method is named in a body that has not been read yet,
	// the Call has no Operation at first, and is completed before the first event.
	Call *a2a.Call
	// Exchange is the caller's HTTP exchange, for which an own call is made too.
	Exchange Exchange
	// Record takes what is logged and counted.
	Record *observe.Call
	// Notes last for all attempts of the call.
	Notes *Notes

	Origin Origin
	// Extent says how much of its task an own get asks for.
	Extent Extent
	// AsItIs asks for the task as the agent has it, because no caller will see the answer.
	AsItIs bool
	// FeedsStream says that the answer to an own get goes into a caller's stream.
	FeedsStream bool
	// Resend, unless nil, is an earlier caller's send, which is made in place of this call.
	Resend Resend

	// Attempt counts the times that the call has been sent, from 1.
	Attempt int
	// Series has the call's attempts. A stage sets it to share it with the stage that makes them.
	Series *recovery.Series
	// Earlier is a response about the same task, of which the caller has had a part.
	Earlier *Response
	// MayDrop says that the response may not be the one that the caller gets, and so must leave none of its headers behind.
	MayDrop bool
	// AvoidsStaleConnections keeps the request off connections that the agent may be closing.
	AvoidsStaleConnections bool

	// Home is the upstream that has the call's task or context, and Avoid is one that has just failed the call. Each may be empty.
	Home, Avoid string
	// HomeSince is when Home took the task, if another process may have sent it there.
	HomeSince time.Time
	// Changes are made to the request's body and path.
	Changes a2a.Retargeting
	// Session is what earlier responses have asked the request to carry.
	Session httpmsg.Session
	// Timeout, unless zero, replaces the timeout that the caller has stated. OutlivesCaller removes that timeout.
	Timeout        time.Duration
	OutlivesCaller bool

	// PublicID and PublicContext, unless empty, replace the agent's ids in the response.
	PublicID, PublicContext string
	Reading                 Reading
	// FollowsCuts says that a stage further out finishes a stream which is cut, and so wants a [Follow] for it.
	FollowsCuts bool

	// bell is nil until a stage has made an [Alarm].
	bell chan struct{}
}

// Origin says whose call a request is.
type Origin uint8

const (
	// FromCaller is the caller's own request.
	FromCaller Origin = iota
	// ForCaller is a get that the proxy makes in place of the caller, and that is retried and recovered as the caller's would be.
	ForCaller
	// ForProxy is a call about one run, which the proxy makes for its own ends.
	ForProxy
)

// IsOwn reports whether the proxy has made the request. Its answer is then one whole event.
func (r *Request) IsOwn() bool { return r.Origin != FromCaller }

// Extent is how much of a task a get asks for.
type Extent uint8

const (
	// AsAsked may leave out any of the history.
	AsAsked Extent = iota
	// WholeTask has all of the history.
	WholeTask
	// AllThatFits has the latest message alone, because the whole task is too large.
	AllThatFits
)

// Reading is what the stages need of the way in which a response is read. Each need has a cost, and a stage only ever adds one.
type Reading struct {
	// Whole holds each message up to max_buffer before it starts to flow.
	Whole bool
	// Plain never passes a body on in gzip, because a stage may read or edit its bytes.
	Plain bool
	// Suspicious holds even a malformed message, and asks for [a2a.Event.IsFailing].
	Suspicious bool
	// Task, Context and Output ask for those members of an [a2a.Event], which are otherwise set only where that is cheap.
	Task, Context, Output bool
	// Work asks a stage that edits an event to set [Event.HidesWork].
	Work bool
}

// WillEdit must be called by a stage that edits events. Otherwise a large message may come in parts, and a compressed body may pass as it came.
func (r *Request) WillEdit() {
	r.Reading.Whole = true
	r.Reading.Plain = true
}

// AgentTaskID returns the agent's id for the task that the request names.
func (r *Request) AgentTaskID() string {
	return cmp.Or(r.Changes.TaskIDs[r.Call.TaskID], r.Call.TaskID)
}

// DeadlineWithin returns the operator's deadline or the end of a limit that the caller has set, whichever is earlier. Zero is none.
func (r *Request) DeadlineWithin(limit time.Duration) time.Time {
	deadline := r.Exchange.Deadline()
	ends := r.Exchange.Started().Add(limit)
	if limit > 0 && (deadline.IsZero() || ends.Before(deadline)) {
		return ends
	}
	return deadline
}

// Exchange is one caller's HTTP request and response, as a stage may use them.
type Exchange interface {
	// Started is when the request arrived. Deadline is when the operator wants a send given up, or zero.
	Started() time.Time
	Deadline() time.Time

	// Isolate lets the request be sent more than once, and lets the proxy make calls as this caller. It must come
	// before the first attempt. It reports false if this version of Caddy does not allow a request to be isolated.
	Isolate() bool
	IsIsolated() bool

	// Body says what is known of the request's body now.
	Body() Body
	// KeepBody keeps the body for a further attempt, until release is called. Otherwise the body is freed as it is sent.
	KeepBody() (release func())
	// AwaitBody waits for the rest of an upload that has paused, until the deadline.
	AwaitBody()
	// DrainBody reads the rest of a body that will not be sent, because the JSON-RPC id may come last.
	DrainBody()
	// WithholdIf keeps the end of the body from the agent once the body has shown a call that is to be refused. The answer
	// is then the refusal. isRefused may be called on any goroutine.
	WithholdIf(isRefused func(*a2a.Call) bool, refusal func(*Response) *Event)
	// WasSent reports whether the request had a text.
	WasSent(text string) bool

	// Caller returns all that may tell the caller of an isolated request from another.
	Caller() caller.Caller
	// Tree parses the body of an isolated request. It fails unless that body has been kept whole.
	Tree() (tree.Node, error)
	// MessageJSON returns the message of an isolated send, in a form that is only for telling whether two are the same.
	MessageJSON() (string, error)
	// Save returns an isolated send with all that is needed to make it again, in this session, as the same caller.
	Save(session httpmsg.Session) (task.Send, error)
	// Load fails unless the saved send can be made as its own sender.
	Load(saved *task.Send) (SavedSend, error)

	// NewResponse returns a response that has no status yet, and only the headers that outer handlers have set.
	NewResponse(call *a2a.Call) *Response
	// Flush sends the caller what has been delivered so far. It is needed after events that no read of the agent's has led to.
	Flush()
}

// Body is what is known of a request's body.
type Body struct {
	Keeping a2a.Keeping
	// Length is the Content-Length, or -1.
	Length int64
	// IsReleased says that it cannot be sent again, and IsStarved that max_memory kept it from being decoded.
	IsReleased, IsStarved bool
	// HasKey says that it has an idempotency key, even if its method is still unknown.
	HasKey bool
}

// SavedSend is an earlier caller's send.
type SavedSend interface {
	// Call describes the saved send, which may have come over another binding than the request that has loaded it.
	Call() *a2a.Call
	// Prepare returns the send with these changes. An error means that it cannot be made.
	Prepare(changes a2a.Retargeting) (Resend, error)
}

// Resend is a saved send that is ready for [Request.Resend]. It may outlive the request that has loaded it.
type Resend interface {
	// Context is the one to make the send under. It ends with Close.
	Context() context.Context
	Close()
}
