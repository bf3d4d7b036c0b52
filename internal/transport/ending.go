package transport

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// end yields the attempt's last events, once the later handlers have returned.
func (r *run) end(ctx context.Context) {
	if r.isGivenUp {
		return
	}
	r.response.IsSent = r.attempt.Sent()
	r.response.ErrorStatus = r.attempt.Status()
	var last *stage.Event
	if r.response.Status == 0 {
		last = r.endWithoutResponse(ctx.Err() != nil)
	} else {
		last = r.endBody(ctx)
	}
	if last.Signal == stage.End {
		last.Err = r.attempt.Err
	}
	r.emit(last)
}

// ended is [stage.Response.End] without the allocation.
func (r *run) ended(ending stage.Ending) *stage.Event {
	r.event = stage.Event{Response: &r.response, Signal: stage.End, Ending: ending}
	r.event.Kind = frame.Filler
	return &r.event
}

// endWithoutResponse handles an attempt that sent not even a header.
func (r *run) endWithoutResponse(hasCallerLeft bool) *stage.Event {
	x := r.exchange
	r.noteAnswered()
	isCall := x.Call.Operation != ""
	if x.intake.Refuses() && isCall {
		return x.intake.refusedBy.Load().refusal(&r.response)
	}
	cause := r.attempt.Err
	fault, isFault := r.attempt.Fault()
	if r.isPastDeadline() {
		cause = stage.ErrDeadline
		isFault = true
		fault = classify.TimedOut
		if !r.response.IsSent {
			fault = classify.Unreachable
		}
	}
	switch {
	case hasCallerLeft && cause == nil:
		return r.ended(stage.CallerLeft)
	case isFault && !hasCallerLeft && isCall && r.takesOurErrors():
		return r.response.Fault(fault, cmp.Or(cause, stage.ErrCut))
	case r.attempt.Aborted:
		return r.ended(stage.Aborted)
	}
	r.response.UpstreamStatus = r.attempt.UpstreamStatus(cmp.Or(r.response.ErrorStatus, http.StatusInternalServerError))
	return r.ended(stage.NoResponse)
}

// isPastDeadline also looks at the clock, since a stalled upload may end the attempt just before the timer does.
func (r *run) isPastDeadline() bool {
	x := r.exchange
	return r.hasExpired.Load() || x.settings.Deadline != 0 && x.Recognize() && x.Call.Operation.Sends() && !time.Now().Before(x.Deadline())
}

func (r *run) endBody(ctx context.Context) *stage.Event {
	how := frame.Closed
	if r.attempt.Aborted {
		how = frame.Cut
	} else if r.attempt.Framed() && !r.response.IsResumable {
		how = frame.Clean
	}
	r.recallPadding()
	r.response.Trailers = httpmsg.TakeTrailers(r.attempt.Header)
	r.decoder.End(how, r.response.Trailers)
	r.emitAll(how != frame.Cut)
	remainder := r.decoder.Remainder()
	switch {
	case how != frame.Cut && remainder == frame.None:
		return r.ended(stage.Complete)
	case remainder == frame.Torn, ctx.Err() != nil:
		return r.ended(stage.Aborted)
	case r.hasGivenAll():
		return r.ended(stage.CompleteWithoutTrailers)
	case r.summary.Progress == a2a.Interrupted && r.isPastDeadline(): // The turn is over, though the agent has left its stream open.
		return r.ended(stage.CompleteWithoutTrailers)
	case !r.takesOurErrors(), r.hasOnlyUnknownEvents():
		return r.ended(stage.Aborted)
	case r.isPastDeadline():
		return r.response.Fault(classify.TimedOut, stage.ErrDeadline)
	}
	return r.response.Fault(classify.ConnectionLost, stage.ErrCut)
}

// hasGivenAll reports whether the response has had all that its caller was waiting for.
func (r *run) hasGivenAll() bool {
	if r.response.IsStream() {
		return r.summary.IsWholeStream()
	}
	return r.summary.HasEvents
}

// hasOnlyUnknownEvents reports whether nothing in the response was understood, so that it may have been all.
func (r *run) hasOnlyUnknownEvents() bool {
	seen := &r.summary
	return seen.HasEvents && seen.Progress == a2a.Unstated && (r.request.Call.Guessed || seen.TaskID == "" && !seen.HasOutput)
}

// takesOurErrors is false for a browser on a path that may be a page. That is left to Caddy's handle_errors.
func (r *run) takesOurErrors() bool {
	return !r.request.Call.Guessed || !r.exchange.intake.isFromBrowser
}
