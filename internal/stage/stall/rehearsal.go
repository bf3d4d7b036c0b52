package stall

import (
	"context"
	"iter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Rehearsal is the stage for a dry run. It counts a polled task that has not changed, and a stream that has been silent, for the limit.
type Rehearsal struct {
	Next  stage.Agent
	Limit time.Duration
	Clock *Clock
}

// Do implements [stage.Agent].
func (s *Rehearsal) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	request.Reading.Whole = true
	request.Reading.Context = true
	return func(yield func(*stage.Event) bool) {
		var silence *stage.Alarm
		if request.Call.MayStream() {
			silence = request.NewAlarm()
			defer silence.Stop()
		}
		var seen stage.Summary
		for event := range s.Next.Do(ctx, request) {
			seen.Note(event)
			if event.Signal == stage.Tick && silence.HasGoneOff() || s.showsStall(&request, event, seen.TaskID) {
				request.Record.Failure(new(failureOf(seen.TaskID, false)))
			}
			switch {
			case silence == nil, event.Kind == frame.Filler, !event.Response.IsStream(), !mayShowStall(request.Call.Operation):
			case seen.TaskID != "" && seen.Progress == a2a.Running:
				silence.Set(s.Limit)
			default:
				silence.Stop()
			}
			if !yield(event) {
				return
			}
		}
	}
}

// showsStall reports true once for each polled task that would be canceled.
func (s *Rehearsal) showsStall(request *stage.Request, event *stage.Event, taskID string) bool {
	if request.Call.Operation != a2a.Get || request.Call.ReadsStatusOnly || !event.HasMessage() {
		return false
	}
	seen, isTask := sightOf(request, event, event.Response.RunOf(taskID))
	if !isTask {
		return false
	}
	seen.hasHistory = true
	if seen.task.State == a2a.Waiting {
		s.Clock.forget(seen.clockKey())
	}
	return seen.task.State == a2a.Working && s.Clock.read(seen, s.Limit).still >= s.Limit && s.Clock.countOnce(seen.clockKey())
}
