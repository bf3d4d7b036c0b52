// Package transport is the innermost [stage.Agent]. It sends a call through Caddy's later handlers, reads their response as
// it arrives, and yields its messages as events, with a class on each failure. It knows no option.
//
// It promises that every byte of a body comes out in some event, that a message which is too large to hold flows
// in parts, and that the last event says how the response ended. Events are yielded one at a time, and never by a timer.
//
// Start with [Exchange], which is the caller's request, and then run.go, which is one attempt of that request.
//
// # Slow requests and responses
//
// An upload that pauses for a second, or outlasts the deadline, goes on to the agent as far as it has come, except for a send under
// deduplicate. If it is answered before it ends, an HTTP/1 connection is then closed. Nothing interrupts the wait for the first
// byte of a body of up to 16 KiB, unless there is a deadline. A request is freed as soon as it cannot be sent again.
//
// A stream that is cut before any event could be read ends in a cut, and not in an error event.
//
// A body that is not an event stream is held however slowly it comes, unless it has only white space after a second, which is a keep-alive.
package transport

import (
	"context"
	"iter"
	"net/http"
	"regexp"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Settings say how one directive's calls are read and sent.
type Settings struct {
	Classifier *classify.Classifier
	// Progress and Idempotent are for [a2a.Response].
	Progress   []*regexp.Regexp
	Idempotent bool

	MaxBuffer int
	Memory    *memory.Pool
	// Deadline bounds a send over all of its attempts. Zero is no limit.
	Deadline time.Duration

	// KeepsLargeRequests reports whether a request is kept up to MaxBuffer, because some stage may send it again.
	KeepsLargeRequests func() bool
	// SeeksToEnd looks for an idempotency key and a push config even in a request that is too large to read.
	SeeksToEnd bool
	// RemembersWords is needed for [stage.Exchange.WasSent].
	RemembersWords bool
	// DecodesRequests makes a compressed call a plain one, and refuses it if that cannot be done.
	DecodesRequests bool
	// OnlyListens leaves a request's headers alone, ends no response early, and never makes a caller send or wait for more than the later handlers would.
	OnlyListens bool
	// CallerPlaceholder names the placeholder whose value is a caller's identity. It is empty if no stage asks for that.
	CallerPlaceholder string

	// Warn is told of a fault in the set-up, each time that a call meets it.
	Warn func(message string)
}

// NewResponse returns the settings that a response to a call is read with.
func (s *Settings) NewResponse(call *a2a.Call) a2a.Response {
	return a2a.Response{
		Call: call, Classifier: s.Classifier, Progress: s.Progress, Idempotent: s.Idempotent,
		Limits: frame.Limits{Hold: min(frame.HoldLimit, s.MaxBuffer), Max: s.MaxBuffer, Memory: s.Memory.Lease(frame.Allowance)},
	}
}

// Output is the caller's response, as far as the later handlers reach it without an event. It is safe for concurrent use.
type Output interface {
	// Inform passes on a 1xx response.
	Inform(status int, header http.Header)
	// StartBatch joins the writes until EndBatch, so that events which came in one read of this size leave in one write.
	StartBatch(size int)
	EndBatch()
	// Flush sends what has been written. It never commits the headers.
	Flush()
	// Committed reports whether the headers have been sent.
	Committed() bool
	// RecallPadding takes back the padding of the latest [stage.Pause], and reports whether that has been sent already.
	RecallPadding() (wasSent bool)
}

// Agent implements [stage.Agent] for requests whose Exchange is an [Exchange].
type Agent struct{}

// Do implements [stage.Agent].
func (Agent) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	return func(yield func(*stage.Event) bool) {
		exchange := request.Exchange.(*Exchange)
		if request.IsOwn() {
			exchange.makeOwnCall(ctx, &request, yield)
		} else {
			exchange.newRun(request, yield).send(ctx)
		}
	}
}
