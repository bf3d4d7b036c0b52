package retry

import (
	"context"
	"iter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	policy "github.com/a2a-failure/caddy-a2a-failure/retry"
)

// Rehearsal is the stage for a dry run. It makes one attempt, and only counts what would have been decided.
type Rehearsal struct {
	Next       stage.Agent
	Supervisor *recovery.Supervisor
	HoldTime   time.Duration
}

// Do implements [stage.Agent].
func (s *Rehearsal) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	request.Reading.Output = true
	request.Reading.Context = true
	return func(yield func(*stage.Event) bool) {
		r := rehearsal{Rehearsal: s, request: &request}
		for event := range s.Next.Do(ctx, request) {
			if event.Signal == stage.NoSignal {
				r.take(event)
			}
			if !yield(event) {
				return
			}
		}
	}
}

// rehearsal is what would have become of one call so far.
type rehearsal struct {
	*Rehearsal
	request *stage.Request
	seen    stage.Summary
	// hasWorked and hasOutput are as in a real attempt.
	hasWorked, hasOutput bool
	// holdEnds is when the opening events would have gone out.
	holdEnds time.Time
	// isCommitted says that the caller would have had some of the response.
	isCommitted bool
}

func (r *rehearsal) take(event *stage.Event) {
	call := r.request.Call
	recovers := r.Supervisor.Recovers(call)
	r.seen.Note(event)
	if !recovers {
		r.hasWorked = r.hasWorked || event.Output
	} else if call.IsNewSend() && !r.hasOutput {
		r.hasWorked = r.hasWorked || event.ShowsWork()
		r.hasOutput = event.StreamsOutput()
	}
	failure := r.seen.CallsFailure(event)
	switch {
	case event.IsFinal, event.Kind == frame.Filler:
	case failure != nil:
		r.request.Record.WouldDecide(r.decide(event.Response, failure))
	case len(r.seen.NewFailures(event)) > 0 && showsPolledFailures(r.Supervisor, call):
		logPolledFailure(r.request, event)
	case !isOpening(event, r.hasWorked, recovers) || r.isCommitted:
		r.isCommitted = event.Response.IsStream() || event.Kind == frame.Whole
	case r.holdEnds.IsZero():
		r.holdEnds = time.Now().Add(r.HoldTime)
	}
}

func (r *rehearsal) decide(response *stage.Response, failure *a2a.Failure) policy.Decision {
	call := r.request.Call
	isCommitted := r.isCommitted || !r.holdEnds.IsZero() && time.Now().After(r.holdEnds)
	if r.Supervisor.Recovers(call) && call.IsNewSend() && response.IsStream() && a2a.IsRecoverable(r.seen.TaskID) {
		isCommitted = r.hasOutput
	}
	facts := r.Supervisor.FactsOf(failure)
	facts.Work = workOf(call, isCommitted, r.hasWorked, r.seen.TaskID != "")
	switch {
	case call.Operation == a2a.Other:
		facts.Obstacle = policy.UnknownMethod
	case r.request.Exchange.Body().Length > int64(response.Limits.Max):
		facts.Obstacle = policy.TooLarge
	case call.Ambiguous:
		facts.Obstacle = policy.Ambiguous
	}
	origin := r.Supervisor.OriginOf(call)
	origin.Tally.Deadline = r.request.DeadlineWithin(call.Patience())
	var series recovery.Series
	series.Begin(r.Supervisor, r.request.Record, r.request.Exchange.Started())
	series.Describe(origin)
	return series.Rehearse(recovery.Location{TaskID: a2a.Storable(r.seen.TaskID), ContextID: r.seen.ContextID}, facts)
}
