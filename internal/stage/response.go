package stage

import (
	"iter"
	"maps"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// Response is what the events of one attempt have in common. Its Status is zero if the attempt has had no response.
type Response struct {
	a2a.Response
	// IsOwn says that the proxy has written it, and not the agent.
	IsOwn bool

	// Upstream took the request. Home is the one that the request was meant for, if any.
	Upstream, Home string
	// IsRouted says that lb_policy a2a chose the upstream, and IsHome that it knew which one has the task.
	IsRouted, IsHome bool
	// HasHomeGone says that no call has reached Home for so long that another upstream's "not found" stands.
	HasHomeGone bool
	// Session is the one that its request carried, with what this response has added.
	Session httpmsg.Session
	// IsSent says that the request may have reached an agent. It is set only by the time of the last event, as are the next two.
	IsSent bool
	// ErrorStatus is the status of the later handlers' error, or zero.
	ErrorStatus int
	Trailers    http.Header

	// Attempts, Runs and RetryAfter go into the caller's headers, if those are still to be sent.
	Attempts, Runs int
	RetryAfter     time.Duration

	// IsResumable says that the stream can be finished from gets, so that half an event is dropped however the stream ends.
	IsResumable bool
	// Drain is how long the agent may take to end a response that has been given up. That keeps its connection usable, and Caddy's log quiet.
	Drain time.Duration
	// Notes are for a later request that has this response as [Request.Earlier].
	Notes Notes
}

// Run says where to find one run of a task.
type Run struct {
	TaskID string
	// Upstream is the one that took the run, if that is known. Since is for [Request.HomeSince].
	Upstream string
	Since    time.Time
	// Session is that of the caller's responses.
	Session httpmsg.Session
}

// RunOf returns the way to a task that this response has shown.
func (r *Response) RunOf(taskID string) Run {
	return Run{TaskID: taskID, Upstream: r.Upstream, Session: r.Session}
}

// eventOverhead is the most that an event of ours adds to what it takes from a task: ids and an envelope.
const eventOverhead = 32 << 10

var contentTypes = map[frame.Format]string{frame.Document: "application/json", frame.Events: "text/event-stream", frame.GRPC: "application/grpc"}

// Respond returns a successful response of the proxy's own. It takes over from another, of which it
// keeps the upstream, the public ids and every header that is not about the body. from may be nil.
func (r *Request) Respond(from *Response) *Response {
	own := r.Exchange.NewResponse(r.Call)
	own.IsOwn = true
	own.Status = http.StatusOK
	own.Format = r.Call.Dialect.Expects(r.Call)
	own.Attempts = r.Attempt
	own.PublicID = r.PublicID
	own.PublicContext = r.PublicContext
	if from != nil {
		own.Upstream = from.Upstream
		own.Session = from.Session
		own.Runs = from.Runs
		maps.Copy(own.Header, from.Header)
	}
	httpmsg.BodyReplaced(own.Header)
	httpmsg.Delete(own.Header, frame.GRPCStatusHeaders...)
	own.Header.Del(a2a.ClassHeader)
	own.Header.Set("Content-Type", contentTypes[own.Format])
	// Each message is whole, and has been counted as a part of its task.
	own.Limits.Max += eventOverhead
	own.Limits.Hold = own.Limits.Max
	own.Limits.Memory = memory.Lease{}
	return own
}

// Decode returns the events of whole messages that the proxy has written, with the response's public ids in them.
// failure is nil unless the task that the messages were written from has failed. It replaces what their bytes alone would tell.
func (r *Response) Decode(messages []byte, failure *a2a.Failure) iter.Seq[*Event] {
	return func(yield func(*Event) bool) {
		decoder := r.Call.Dialect.ReadResponse(&r.Response)
		defer decoder.Close()
		decoder.Feed(messages)
		decoder.End(frame.Clean, nil)
		for decoded := decoder.Next(); decoded != nil; decoded = decoder.Next() {
			event := &Event{Event: *decoded, Response: r}
			if failure != nil && len(event.Failures) == 1 && event.Error() == nil {
				event.Failures[0] = *failure
			}
			if !yield(event) {
				return
			}
		}
	}
}
