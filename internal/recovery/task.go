package recovery

import (
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// asideWait is longer than a healthy store takes for a write.
	asideWait = 200 * time.Millisecond
	// startWait is how long a stop waits for a new run to name its task.
	startWait = 10 * time.Second
)

// ErrUnknownRun means that an answer may be about a run that has been replaced.
var ErrUnknownRun = errors.New("the task's current run is unknown")

// ErrMissedRun means that a stop has gone to a run that had been replaced.
var ErrMissedRun = errors.New("the task has a newer run")

// Task is the task that one call names. Report nothing of it that the agent has not shown that call's caller.
type Task struct {
	handle
	// lookupErr says that the record could not be read, and so names the first run.
	lookupErr error
	// isStopping says that this call may have been recorded as a stop.
	isStopping bool
}

// Agent is the way to the agent, as the caller of a [Task].
type Agent interface {
	// Inspect reads the current run's whole task.
	Inspect(ctx context.Context) Inspection
	// Load prepares a saved send. It fails unless the new run can be made as the send's own sender.
	Load(saved *task.Send) (Resend, error)
}

// Resend is a saved send that has been loaded.
type Resend interface {
	Origin() Origin
	// Prepare returns the function that makes the run, and that may outlive the caller.
	Prepare(ctx context.Context, deadline time.Time) (func() Launch, error)
}

// Launch is what came of sending a saved send again.
type Launch struct {
	Where Location
	// Failure is nil if the run has named its task. HasWorked then says that the task shows work already.
	Failure   *Failure
	HasWorked bool
	// Reply is set instead if the run has answered with a message.
	Reply *task.Reply
}

// Open looks up the task that a call names.
func (s *Supervisor) Open(ctx context.Context, publicID string, reporter Reporter) *Task {
	t := &Task{handle: handle{Supervisor: s, reporter: reporter, record: task.NewRecord(publicID)}}
	t.Refresh(ctx)
	return t
}

// Refresh reads the record again.
func (t *Task) Refresh(ctx context.Context) {
	var record task.Record
	record, t.lookupErr = t.Ledger.Lookup(ctx, t.record.PublicID)
	if t.lookupErr == nil {
		t.record = record
		t.report(nil, Output{})
	}
}

// Record returns the record as this call last saw it.
func (t *Task) Record() task.Record { return t.record }

// IsUnread reports whether the record could not be read, so that the call goes to the first run.
func (t *Task) IsUnread() bool { return t.lookupErr != nil }

// Upstream returns the one that took the current run, or "". since is when it did, if another process may have sent that run.
func (t *Task) Upstream(ctx context.Context) (upstream string, since time.Time) {
	if r := &t.record; r.Upstream != "" {
		if r.Phase == task.Running && r.Ending == "" && r.Stopper == "" && r.LostTo == "" {
			since = r.Updated
		}
		return r.Upstream, since
	}
	if upstream, isStreamed := t.Group.streams.Load(t.record.PublicID); isStreamed {
		return upstream.(string), since
	}
	if saved, _ := t.Ledger.Saved(ctx, t.record.PublicID); saved != nil { // Without it, any upstream's answer counts.
		return saved.Upstream, saved.Saved
	}
	return "", since
}

// IsStoppable reports whether the record leaves room for a run that has yet to name its task.
func (t *Task) IsStoppable() bool {
	return t.record.Ending == "" || !t.record.Ending.IsFinal() && t.record.Phase == task.Starting
}

// MayRunAgain reports whether the task is being recovered or could be, as far as this process can tell.
func (t *Task) MayRunAgain(ctx context.Context) bool {
	switch r := &t.record; {
	case !t.IsStoppable():
		return false
	case r.Ending != "", r.Attempts > 0, t.hasOpenStream():
		return true
	}
	saved, _ := t.Ledger.Saved(ctx, t.record.PublicID) // Without it, the agent's own answer stands.
	return saved != nil
}

func (t *Task) hasOpenStream() bool {
	_, isStreamed := t.Group.streams.Load(t.record.PublicID)
	return isStreamed
}

// Running says that the current run is alive.
func (t *Task) Running(hasOutput bool) {
	t.Group.alive.Put(t.record.PublicID, time.Now().Unix())
	if t.record.Run > 0 && t.record.Phase == task.Running && t.record.Ending == "" {
		t.Gate.SeenRunning(t.record.PublicID, hasOutput, time.Now())
	}
}

// Finished says that the current run has ended well, or waits for input.
func (t *Task) Finished(ctx context.Context) {
	// If a write fails, the healthy answer passes, and the next read tries again.
	t.Running(true)
	switch {
	case t.record.Attempts > 0 && t.record.Ending == "":
		_, _ = t.apply(ctx, Event{Kind: RunFinished, Run: t.record.Run}, writeLimit)
	case t.mayBeSavedElsewhere(ctx):
		_, _ = t.apply(ctx, Event{Kind: OutputDelivered, Run: t.record.Run}, task.QuickLimit)
	default:
		t.Ledger.Forget(ctx, t.record.PublicID)
	}
}

// NeedsWork reports whether it would change anything to call [Task.Worked].
func (t *Task) NeedsWork() bool {
	return !t.Policy.Idempotent && t.lookupErr == nil && !t.record.HasWorked && t.record.Ending == ""
}

// Worked says that the current run's status shows work. Some agents keep no history of their statuses, so the record must.
func (t *Task) Worked(ctx context.Context) {
	_, _ = t.apply(ctx, Event{Kind: WorkSeen, Run: t.record.Run}, task.QuickLimit) // A healthy answer passes, and the next read tries again.
}

// Delivered says that a stream is about to send output of the current run. It reports false
// unless that run is now sure to be the last.
func (t *Task) Delivered(ctx context.Context) (isLast bool) {
	t.Running(true)
	if !t.IsStoppable() {
		return true
	}
	// Even a task that this process cannot run again may be saved in the memory of another.
	out, err := t.apply(ctx, Event{Kind: OutputDelivered, Run: t.record.Run}, writeLimit)
	return err == nil && !out.IsStale && t.record.Phase != task.Starting
}

// Failed says that the current run has failed, takes the task as far as it can go now, and returns what to show.
// A new run that it starts goes on in the background.
func (t *Task) Failed(ctx context.Context, where Location, failure Failure, agent Agent) (Show, error) {
	if t.lookupErr != nil {
		return lastResort(&failure, t.record, t.lookupErr)
	}
	failure.Work = retry.UnknownWork
	t.roll = t.jitter()
	event := Event{Kind: RunFailed, Run: t.record.Run, Where: where, Failure: failure, StreamIsOpen: t.hasOpenStream()}
	r := reader{agent: agent, effects: effects{handle: &t.handle, event: event, inspect: agent.Inspect}}
	before := t.record
	if failure.IsPermanent() && before.Attempts == 0 && before.Ending == "" {
		t.recordAside(ctx, event)
		return ShowFailure, nil
	}
	show, err := r.advance(ctx)
	if err != nil {
		return lastResort(&failure, before, err)
	}
	return show, nil
}

// recordAside waits only a moment for a write on which the answer does not depend.
func (t *Task) recordAside(ctx context.Context, e Event) {
	own := t.handle
	done := make(chan struct{})
	go func() {
		defer close(done)
		ctx := context.WithoutCancel(ctx)
		own.sent, _ = own.Ledger.Saved(ctx, own.record.PublicID) // It is only for the log.
		_, _ = own.apply(ctx, e, writeLimit)                     // The next read tries again.
	}()
	select {
	case <-done:
		t.record = own.record
	case <-time.After(asideWait):
	}
}

// lastResort shows a failure that the store could not record, if no run can have replaced it.
func lastResort(failure *Failure, record task.Record, cause error) (Show, error) {
	if failure.IsPermanent() && record.Phase == task.Running {
		return ShowFailure, nil
	}
	return ShowWorking, errors.Join(ErrUnknownRun, cause)
}

// AskStop records a cancel or the like before it goes to the agent, so that no run starts meanwhile.
// If one is starting, it waits for that, and fails if the call would still miss it.
func (t *Task) AskStop(ctx context.Context) error {
	t.isStopping = true
	for giveUp := time.Now().Add(startWait); ; {
		out, err := t.apply(ctx, Event{Kind: StopAsked, Run: t.record.Run}, writeLimit)
		switch {
		case err != nil:
			return nil //nolint:nilerr // The call goes on, and its answer is a second chance to record it.
		case !out.IsStale && out.Do == Nothing:
			t.lookupErr = nil
			return nil
		case ctx.Err() != nil || time.Now().After(giveUp):
			t.StopRefused(ctx)
			return ErrUnknownRun
		case !out.IsStale:
			time.Sleep(gatePause)
		}
	}
}

// StopRefused lets the recovery go on, since the agent has not taken the call.
func (t *Task) StopRefused(ctx context.Context) {
	if t.isStopping {
		t.isStopping = false
		_, _ = t.apply(context.WithoutCancel(ctx), Event{Kind: StopRefused, Run: t.record.Run}, writeLimit) // Otherwise the stop stands, which is safe.
	}
}

// StopAnswered ends the recovery, and reports whether the task is now to be shown as canceled.
// failure is set if the current run has failed and that failure would be hidden. StopAnswered fails if the call may have missed a run.
func (t *Task) StopAnswered(ctx context.Context, isCancel bool, failure Failure) (isCanceled bool, err error) {
	out, err := t.apply(context.WithoutCancel(ctx), Event{Kind: StopAnswered, Run: t.record.Run, IsCancel: isCancel, Failure: failure}, writeLimit)
	switch {
	case err != nil:
		return false, errors.Join(ErrUnknownRun, err)
	case out.Show == ShowWorking:
		return false, ErrMissedRun
	}
	return out.Show == ShowCanceled, nil
}
