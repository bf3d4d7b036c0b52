// Package report is the stage that logs and counts what goes wrong in each attempt, whether or not the caller gets to see it.
// It also gives each failure the id by which the caller knows its task. Every directive has this stage.
//
// It changes no message. Start with [Stage.Do], which is the shortest example of a stage.
package report

import (
	"cmp"
	"context"
	"iter"

	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next stage.Agent
	// LeavesFaults says that Caddy logs the faults on the way to the agent, because they go back to it.
	LeavesFaults bool
}

// Do implements [stage.Agent].
func (s Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.Origin == stage.ForProxy {
		return s.Next.Do(ctx, request)
	}
	events := s.Next.Do(ctx, request)
	record := request.Record
	isOwn := request.IsOwn()
	return func(yield func(*stage.Event) bool) {
		var taskID string
		for event := range events {
			taskID = cmp.Or(taskID, event.TaskID)
			if event.Problem != nil && !isOwn {
				record.PassedThrough(event.Problem)
			}
			if event.Cause != nil && !s.LeavesFaults {
				record.Fault(event.Fault, event.Cause)
			}
			for i := range event.Failures {
				failure := &event.Failures[i]
				failure.TaskID = cmp.Or(event.Response.PublicID, failure.TaskID, taskID)
			}
			if !yield(event) {
				return
			}
		}
	}
}
