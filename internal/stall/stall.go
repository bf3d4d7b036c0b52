// Package stall gives up a task that has stood still for too long. Nothing runs in the
// background: the callers that read a task keep the time, and one of them has it canceled.
package stall

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

const (
	// Rule names a stalled task's failure.
	Rule = "stalled"
	// cancelLimit is how long other readers wait for the answer to a cancel, and the get after it.
	cancelLimit = 25 * time.Second
	writeLimit  = 2500 * time.Millisecond
	// lookPause is how often they look for it.
	lookPause = 50 * time.Millisecond
)

// Watcher is one directive's stall option.
type Watcher struct {
	Limit time.Duration
	Clock *Clock
	// Ledger is nil in a dry run.
	Ledger *task.Ledger
	// OnStall is told of each task that this process has given up.
	OnStall func(taskID string, isConfirmed bool)
}

// Sight is a task or a status that the agent has just shown a reader.
type Sight struct {
	// Client makes calls as that reader.
	Client *upstream.Client
	Run    upstream.Run
	// ContextID is the agent's.
	ContextID string
	Task      *a2a.Content
	// HasHistory says that the task's history was asked for.
	HasHistory bool
	// IsStatusOnly says that the reader asked for neither history nor artifacts.
	IsStatusOnly bool
}

// runID tells apart the tasks of upstreams that each count their ids.
func runID(run upstream.Run) string {
	if a2a.MayBeReused(run.TaskID) {
		return run.TaskID + " " + run.Upstream
	}
	return run.TaskID
}

// clockKey has the binding, since each encodes a task differently.
func (s *Sight) clockKey() string {
	call := &s.Client.Call
	return fmt.Sprint(call.Dialect, call.Version, " ", s.ContextID, " ", runID(s.Run))
}

// Check returns the failure to show in place of what was seen, or nil. It has the task canceled if that is due.
func (w *Watcher) Check(ctx context.Context, s Sight) *a2a.Failure {
	if s.Task.State == a2a.Completed {
		return nil
	}
	if s.Task.State == a2a.Waiting {
		w.Clock.forget(s.clockKey())
	}
	stall, err := w.Ledger.Stall(ctx, runID(s.Run))
	if stall.Context != task.Digest(s.ContextID) {
		if err != nil || s.Task.State != a2a.Working || s.Task.Kind != a2a.TaskContent || !w.isDue(ctx, s) {
			return nil
		}
		stall = w.cancel(context.WithoutCancel(ctx), s)
	}
	for time.Now().Before(stall.CancelingUntil) {
		if s.Task.State == a2a.Working || ctx.Err() != nil {
			return nil
		}
		// The task has been canceled, and the reader who had that done is about to record it.
		time.Sleep(lookPause)
		if latest, err := w.Ledger.Stall(ctx, runID(s.Run)); err == nil {
			stall = latest
		}
	}
	if stall == (task.Stall{}) {
		return nil
	}
	return new(Failure(s.Run.TaskID, stall.IsConfirmed))
}

// IsRecorded reports whether Check may find a run stalled already.
func (w *Watcher) IsRecorded(ctx context.Context, run upstream.Run) bool {
	stall, _ := w.Ledger.Stall(ctx, runID(run)) // Without it, the agent's answer stands.
	return stall != task.Stall{}
}

// Created forgets an earlier task's stall, since some agents count their ids from the start after a restart.
func (w *Watcher) Created(ctx context.Context, run upstream.Run) {
	_, _ = w.Ledger.UpdateStall(ctx, runID(run), task.QuickLimit, func(task.Stall) task.Stall { return task.Stall{} }) // A healthy answer passes.
}

// Rehearse is Check for a dry run, which makes no calls. It reports true once for each task that would be canceled.
func (w *Watcher) Rehearse(s Sight) bool {
	if s.HasHistory = true; s.Task.State == a2a.Waiting {
		w.Clock.forget(s.clockKey())
	}
	return s.Task.State == a2a.Working && !s.IsStatusOnly && w.Clock.read(s, w.Limit).still >= w.Limit && w.Clock.countOnce(s.clockKey())
}

func (w *Watcher) isDue(ctx context.Context, s Sight) bool {
	read := w.Clock.read(s, w.Limit)
	if read.needsOwnGet {
		answer := s.Client.Peek(ctx, s.Run)
		defer answer.Release()
		if !answer.HasTask() {
			return false
		}
		s.Task = &answer.Task
		s.HasHistory = true
		s.IsStatusOnly = false
		read = w.Clock.read(s, w.Limit)
	}
	return read.still >= w.Limit
}

// cancel records the stall first, so that one reader cancels, and no other shows the task as merely canceled.
func (w *Watcher) cancel(ctx context.Context, s Sight) task.Stall {
	id, claim := runID(s.Run), task.Stall{Context: task.Digest(s.ContextID), CancelingUntil: time.Now().Add(cancelLimit).UTC()}
	var isOwn bool
	stored, err := w.Ledger.UpdateStall(ctx, id, writeLimit, func(stall task.Stall) task.Stall {
		if isOwn = stall.Context != claim.Context; isOwn {
			return claim
		}
		return stall
	})
	if err != nil {
		return task.Stall{}
	}
	if !isOwn {
		return stored
	}
	state := stateIn(s.Client.Cancel(ctx, s.Run))
	if state != a2a.Canceled {
		state = cmp.Or(stateIn(s.Client.Peek(ctx, s.Run)), state)
	}
	result := task.Stall{Context: claim.Context, IsConfirmed: state == a2a.Canceled}
	if state == a2a.Completed || state == a2a.Waiting { // It has moved after all.
		result = task.Stall{}
	} else {
		w.OnStall(s.Run.TaskID, result.IsConfirmed)
	}
	if _, err := w.Ledger.UpdateStall(ctx, id, writeLimit, func(task.Stall) task.Stall { return result }); err != nil {
		result.IsConfirmed = false // as the other readers will find
	}
	return result
}

func stateIn(answer *upstream.Answer) a2a.State {
	if answer.Release(); !answer.HasTask() {
		return a2a.NoState
	}
	return answer.Task.State
}

// Failure returns that of a stalled task.
func Failure(taskID string, isConfirmed bool) a2a.Failure {
	failure := a2a.Failure{
		Verdict: classify.Verdict{Class: classify.BudgetExhausted, Source: classify.SourceProxy, Rule: Rule},
		TaskID:  taskID, Text: "The task made no progress for too long, and was canceled.",
	}
	if !isConfirmed {
		failure.Outcome, failure.Text = classify.Unknown, "The task made no progress for too long. The agent has not confirmed that it has stopped."
	}
	return failure
}
