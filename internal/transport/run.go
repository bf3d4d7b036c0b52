package transport

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// run is one attempt of the caller's request. sink.go reads its response, and ending.go says how that ended.
type run struct {
	exchange *Exchange
	request  stage.Request
	attempt  attempt.Attempt
	response stage.Response

	yield func(*stage.Event) bool
	// event is the one that is being yielded, and summary has those before it.
	event   stage.Event
	summary stage.Summary
	// isGivenUp says that no further event is wanted. drain then ends the attempt if the agent does not.
	isGivenUp bool
	drain     *time.Timer

	// cancel is nil if the attempt runs on the live request and has no deadline.
	cancel context.CancelFunc
	// hasExpired says that the deadline has ended the attempt.
	hasExpired atomic.Bool

	decoder a2a.Decoder
	// chunks is the decoder again, or nil if that cannot tell an artifact's next chunk without decoding it.
	chunks a2a.ChunkDecoder
	// padding is the white space that a document has begun with, until hasBegun says that there has been more.
	padding  []byte
	hasBegun bool
}

func (x *Exchange) newRun(request stage.Request, yield func(*stage.Event) bool) *run {
	r := &x.first
	if r.exchange != nil {
		r = new(run)
		x.Request.Rewind()
	}
	r.exchange = x
	r.request = request
	r.yield = yield
	r.response = x.responseTo(&request)
	if request.MayDrop || x.output.Committed() {
		r.attempt.Header = x.copyOuterHeader()
	} else {
		r.attempt.Header = x.intake.outerHeader
	}
	return r
}

// responseTo returns a request's response as it is before any attempt.
func (x *Exchange) responseTo(request *stage.Request) stage.Response {
	response := stage.Response{Response: x.settings.NewResponse(request.Call), Home: request.Home, Session: request.Session, Attempts: request.Attempt, Drain: drainLimit}
	response.PublicID = request.PublicID
	response.PublicContext = request.PublicContext
	response.WatchTask = request.Reading.Task
	response.WatchContext = request.Reading.Context
	response.WatchOutput = request.Reading.Output
	response.Redacts = request.Reading.Suspicious
	if request.Reading.Whole {
		response.Limits.Hold = response.Limits.Max
	}
	return response
}

// send runs the later handlers, and yields the events of their response.
func (r *run) send(callerCtx context.Context) {
	x := r.exchange
	defer r.close()
	ctx := callerCtx
	deadline := x.Deadline()
	if x.IsIsolated() || !deadline.IsZero() {
		// A context with a deadline would make Caddy count the agent as unhealthy.
		// This context ends with the request's context, and not before, because handle_errors may still use it.
		ctx, r.cancel = context.WithCancel(ctx)
	}
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), r.expire).Stop()
	}
	r.prepareRequest()
	if bell := r.request.Bell(); bell != nil {
		r.runBeside(ctx, bell)
	} else {
		r.attempt.Run(ctx, &x.Request, r)
	}
	x.finishUpload(&r.attempt)
	r.end(callerCtx)
}

// prepareRequest makes the changes that the stages have asked for.
func (r *run) prepareRequest() {
	x := r.exchange
	request := &r.request
	r.attempt.AvoidStale = request.AvoidsStaleConnections
	switch {
	case request.Call.Timeout == 0:
	case request.OutlivesCaller:
		r.attempt.EditHeader = a2a.RemoveTimeout
	case request.Timeout != 0:
		r.attempt.EditHeader = func(header http.Header) { a2a.SetTimeout(header, request.Timeout) }
	}
	if !request.Changes.IsZero() || !request.Session.IsEmpty() {
		r.attempt.Own = r.changedRequest()
	}
	x.releaseUnlessKept()
	if r.attempt.Own != nil {
		x.Request.Body.Skip()
	}
}

// changedRequest returns nil for a request that was not kept or cannot be read. That goes as it is, for the agent to refuse.
func (r *run) changedRequest() *attempt.Own {
	call := r.request.Call
	request, isKept := r.exchange.Request.Copy()
	if !isKept {
		return nil
	}
	changed, err := r.request.Changes.Apply(call, a2a.OwnRequest{Method: request.Method, URL: request.URL, Body: request.Body}, request.Header)
	if err != nil {
		return nil
	}
	request.URL = changed.URL
	request.Body = changed.Body
	request.Session = r.request.Session
	request.IsCallers = true
	return &request
}

// expire is called on a timer's goroutine.
func (r *run) expire() {
	if call, recognition := r.exchange.intake.current(); recognition == a2a.Recognised && call.Operation.Sends() {
		r.hasExpired.Store(true)
		r.cancel()
	}
}

// emit yields an event, unless the response has been given up.
func (r *run) emit(event *stage.Event) {
	if r.isGivenUp {
		return
	}
	r.isGivenUp = true // It stays so if a stage panics.
	r.isGivenUp = !r.yield(event)
	// A stage may have made the event a failure, which ends a stream.
	r.summary.Note(event)
	if r.isGivenUp && r.cancel != nil && !r.exchange.settings.OnlyListens {
		r.drain = time.AfterFunc(r.response.Drain, r.cancel)
	}
}

func (r *run) emitDecoded(decoded *a2a.Event) {
	r.event = stage.Event{Event: *decoded, Response: &r.response}
	r.emit(&r.event)
}

// close frees what the run holds. Its response may be kept for longer.
func (r *run) close() {
	if r.drain != nil {
		r.drain.Stop()
	}
	if r.decoder != nil {
		r.decoder.Close()
	}
	r.decoder = nil
	r.chunks = nil
	r.event = stage.Event{}
	r.response.Limits.Memory.Release()
}
