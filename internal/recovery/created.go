package recovery

import (
	"context"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// NewTask is a task that the agent has just made for a send.
type NewTask struct {
	Where  Location
	Origin Origin
	// PublicContext is the context that the caller named, if the agent knows that by another id.
	PublicContext string
}

// Created clears what an earlier task has left under the new one's ids, since some agents count them from the
// start after a restart. It waits for the store no longer than a healthy call can, and ignores its faults.
func (s *Supervisor) Created(ctx context.Context, created NewTask, reporter Reporter) {
	where := created.Where
	if a2a.IsRecoverable(where.TaskID) {
		h := handle{Supervisor: s, reporter: reporter, record: task.NewRecord(where.TaskID)}
		e := Event{Kind: TaskCreated, Where: where, Origin: &created.Origin, PublicContext: created.PublicContext}
		if _, err := h.apply(ctx, e, task.QuickLimit); err != nil {
			return
		}
		if h.record.Attempts > 0 || h.record.Ending != "" {
			return // The agent has answered a repeated message with its task.
		}
		s.Ledger.Forget(ctx, where.TaskID)
	}
	switch {
	case a2a.Storable(where.ContextID) == "":
	case created.PublicContext != "":
		_ = s.Ledger.RenewContext(ctx, created.PublicContext, where.ContextID)
	case !created.Origin.NamesContext:
		_ = s.Ledger.SetContext(ctx, where.ContextID, where.ContextID, task.QuickLimit)
	}
}
