package stall

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/poll"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

const (
	// rule names a stalled task's failure.
	rule = "stalled"
	// cancelLimit is how long other readers wait for the answer to a cancel, and the get after it.
	cancelLimit = 25 * time.Second
	writeLimit  = 2500 * time.Millisecond
)

// lookPace is how often those readers look for the answer.
var lookPace = poll.Every(50 * time.Millisecond)

// Watcher decides when a task has stalled, and has it canceled.
type Watcher struct {
	Limit  time.Duration
	Clock  *Clock
	Ledger *task.Ledger
	// OnStall is told of each task that this process has given up.
	OnStall func(taskID string, isConfirmed bool)
}

// sight is a task or a status that the agent has just shown a reader.
type sight struct {
	// call is the reader's call, and client makes further calls as that reader.
	call   *a2a.Call
	client *stage.Client
	run    stage.Run
	// contextID is the agent's id for the task's context.
	contextID string
	task      *a2a.Content
	// hasHistory says that the task's history and artifacts were asked for.
	hasHistory bool
}

// runID tells apart the tasks of upstreams that each count their ids.
func runID(run stage.Run) string {
	if a2a.MayBeReused(run.TaskID) {
		return run.TaskID + " " + run.Upstream
	}
	return run.TaskID
}

// clockKey has the binding, since each encodes a task differently.
func (s *sight) clockKey() string {
	return fmt.Sprint(s.call.Dialect, s.call.Version, " ", s.contextID, " ", runID(s.run))
}

// check returns the failure to show in place of what was seen, or nil. It has the task canceled if that is due.
func (w *Watcher) check(ctx context.Context, s sight) *a2a.Failure {
	if s.task.State == a2a.Completed {
		return nil
	}
	if s.task.State == a2a.Waiting {
		w.Clock.forget(s.clockKey())
	}
	stall, err := w.Ledger.Stall(ctx, runID(s.run))
	if stall.Context != task.Digest(s.contextID) {
		if !stall.Moved.IsZero() {
			w.Clock.Moved(s.run, stall.Moved)
		}
		if err != nil || s.task.State != a2a.Working || s.task.Kind != a2a.TaskContent || !w.isDue(ctx, s) {
			return nil
		}
		stall = w.cancel(context.WithoutCancel(ctx), s)
	}
	if time.Now().Before(stall.CancelingUntil) {
		if s.task.State == a2a.Working {
			return nil
		}
		stall = w.awaitCancel(ctx, s.run, stall)
	}
	if !stall.IsGivenUp() {
		return nil
	}
	return new(failureOf(s.run.TaskID, stall.IsConfirmed))
}

// awaitCancel is for a task that has been canceled, where the reader who had that done is about to record it.
func (w *Watcher) awaitCancel(ctx context.Context, run stage.Run, stall task.Stall) task.Stall {
	for range lookPace.Looks(ctx) {
		if ctx.Err() != nil {
			return task.Stall{}
		}
		if latest, err := w.Ledger.Stall(ctx, runID(run)); err == nil {
			stall = latest
		}
		if !time.Now().Before(stall.CancelingUntil) {
			break
		}
	}
	return stall
}

// isRecorded reports whether check may find a run stalled already.
func (w *Watcher) isRecorded(ctx context.Context, run stage.Run) bool {
	stall, _ := w.Ledger.Stall(ctx, runID(run)) // Without the record, the agent's answer stands.
	return stall.IsGivenUp()
}

// moved tells this process and the others that a run's stream has had an event.
func (w *Watcher) moved(ctx context.Context, run stage.Run, at time.Time) {
	w.Clock.Moved(run, at)
	// A healthy stream goes on whatever the store does.
	_, _ = w.Ledger.UpdateStall(ctx, runID(run), task.QuickLimit, func(stall task.Stall) task.Stall {
		if at.After(stall.Moved) {
			stall.Moved = at.UTC()
		}
		return stall
	})
}

// created forgets an earlier task's stall, since some agents count their ids from the start after a restart.
func (w *Watcher) created(ctx context.Context, run stage.Run) {
	_, _ = w.Ledger.UpdateStall(ctx, runID(run), task.QuickLimit, func(task.Stall) task.Stall { return task.Stall{} }) // A healthy answer passes.
}

func (w *Watcher) isDue(ctx context.Context, s sight) bool {
	read := w.Clock.read(s, w.Limit)
	if read.needsOwnGet {
		read = w.readAgain(ctx, s)
	}
	if read.still < w.Limit {
		return false
	}
	for i, id := range read.ids {
		changed := time.Unix(0, id.since)
		if time.Since(changed) < w.Limit && !w.isNewOnEachGet(ctx, s, read, i) {
			w.Clock.Moved(s.run, changed) // The agent has said the same again.
			return false
		}
	}
	return true
}

// isNewOnEachGet reports whether one of a reading's ids differs in each of two further gets, while nothing else does.
func (w *Watcher) isNewOnEachGet(ctx context.Context, s sight, before reading, id int) bool {
	for range 2 {
		read := w.readAgain(ctx, s)
		if read.still < w.Limit || read.ids[id].hash == before.ids[id].hash {
			return false
		}
		before = read
	}
	return true
}

// readAgain shows the clock a get of its own. A task that cannot be read counts as one that has just moved.
func (w *Watcher) readAgain(ctx context.Context, s sight) reading {
	answer := s.client.Peek(ctx, s.run)
	defer answer.Release()
	if !answer.HasTask() {
		return reading{}
	}
	s.task = answer.Task
	s.hasHistory = true
	return w.Clock.read(s, w.Limit)
}

// cancel records the stall first, so that one reader cancels, and no other shows the task as merely canceled.
func (w *Watcher) cancel(ctx context.Context, s sight) task.Stall {
	id := runID(s.run)
	claim := task.Stall{Context: task.Digest(s.contextID), CancelingUntil: time.Now().Add(cancelLimit).UTC()}
	var isOwn bool
	stored, err := w.Ledger.UpdateStall(ctx, id, writeLimit, func(stall task.Stall) task.Stall {
		isOwn = stall.Context != claim.Context && time.Since(stall.Moved) >= w.Limit
		if isOwn {
			return claim
		}
		return stall
	})
	if err != nil || stored.Context != claim.Context {
		return task.Stall{}
	}
	if !isOwn {
		return stored
	}

	state := stateIn(s.client.Cancel(ctx, s.run))
	if state != a2a.Canceled {
		state = cmp.Or(stateIn(s.client.Peek(ctx, s.run)), state)
	}
	result := task.Stall{Context: claim.Context, IsConfirmed: state == a2a.Canceled}
	if state == a2a.Completed || state == a2a.Waiting { // The task has moved after all.
		result = task.Stall{}
	} else {
		w.OnStall(s.run.TaskID, result.IsConfirmed)
	}
	_, err = w.Ledger.UpdateStall(ctx, id, writeLimit, func(task.Stall) task.Stall { return result })
	if err != nil {
		result.IsConfirmed = false // That is what the other readers will find.
	}
	return result
}

func stateIn(answer *stage.Answer) a2a.State {
	answer.Release()
	if !answer.HasTask() {
		return a2a.NoState
	}
	return answer.Task.State
}

// failureOf returns the failure of a stalled task.
func failureOf(taskID string, isConfirmed bool) a2a.Failure {
	failure := a2a.Failure{
		Verdict: classify.Verdict{Class: classify.BudgetExhausted, Source: classify.SourceProxy, Rule: rule},
		TaskID:  taskID, Text: "The task made no progress for too long, and was canceled.", WasCanceled: isConfirmed,
	}
	if !isConfirmed {
		failure.Outcome = classify.Unknown
		failure.Text = "The task made no progress for too long. The agent has not confirmed that it has stopped."
	}
	return failure
}
