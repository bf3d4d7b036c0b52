package relay

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	sendLimit = 10 * time.Second
	// streamGrace is how long a stream's replica has to record its wait, once another has read the failure.
	streamGrace = time.Second
)

// view is what a caller is shown of a run that has failed.
type view uint8

const (
	// showFailure is final: the task is never run again.
	showFailure view = iota
	showWorking
	// showError is for a failure that may have been replaced, when the storage cannot tell.
	showError
)

// noteRead reports whether an event of a get or a subscribe must wait for [call.recoverRead].
func (c *call) noteRead(run *run, event *a2a.Event) bool {
	rec, failure := c.recovery, event.Error()
	switch {
	case failure != nil:
		// An agent refuses a subscribe to a task that has ended, as a failed run has. Some say that it is not found.
		return c.a2a.Operation == a2a.Subscribe && event.Kind == frame.Whole && event.FaultStatus == 0 && !c.task.delivered &&
			!failure.Refused && !failure.Class.Retryable() && c.mayStillRun()
	case len(event.Failures) == 0:
		if event.Progress.Done() && !rec.recorded {
			rec.recorded = true
			c.noteHealthyEnd()
		}
		if c.task.final && !rec.recorded && c.mayStillRun() { // A subscriber has had output, which no new run could follow.
			_, err := c.end(task.Stopped, observe.RecoveryStopped, always)
			rec.recorded = err == nil
		}
	case run.follower != nil: // It has settled the failure already.
	case event.Kind == frame.Whole:
		return true
	default:
		// The task is too large to hold, so its failure is on its way to the caller.
		if rec.lookupErr != nil || c.tell() != showFailure {
			run.state, run.mustTear = discarding, true
		}
	}
	return false
}

// mayStillRun reports whether the task that the request names is being recovered, or could be.
func (c *call) mayStillRun() bool {
	alias := &c.recovery.alias
	if alias.Attempts > 0 {
		return alias.Ending == "" || isStarting(alias)
	}
	_, isStreamed := c.relay.streams.Load(alias.PublicID)
	saved, _ := c.relay.tasks.Saved(c.ctx, alias.PublicID) // Without it, the agent's own answer stands.
	return isStreamed || saved != nil
}

// noteHealthyEnd forgets the send of a task that has ended or waits for input.
func (c *call) noteHealthyEnd() {
	alias := c.recovery.alias
	if alias.Attempts == 0 || alias.Ending != "" {
		c.relay.tasks.Forget(c.ctx, alias.PublicID)
		return
	}
	isCurrent := func(stored *task.Alias) bool {
		return stored.CurrentID == alias.CurrentID && stored.Phase != task.Starting
	}
	_, isStreamed := c.relay.streams.Load(alias.PublicID) // Then its own call does the refund.
	if held, _ := c.end(task.Stopped, observe.RecoverySucceeded, isCurrent); held && alias.Attempts > 1 && !isStreamed {
		c.relay.retries.budget.Refund(alias.Updated)
	}
}

// recoverRead settles the failure that a run has kept, and reports whether the caller's stream is to be followed instead.
func (c *call) recoverRead(run *run) (follow bool) {
	kept := run.kept
	if kept.Error() != nil {
		// A caller that may not read the task keeps the agent's answer.
		got := c.client().Peek(c.ctx, c.namedRun())
		got.Release()
		return got.HasTask() || got.IsWorthRepeating()
	}
	content, err := c.a2a.Dialect.ReadContent(&run.response, kept.Bytes)
	shown := showError
	if err == nil {
		shown = c.advance(c.currentRun(run), content.ContextID, &kept.Failures[0])
	}
	if shown == showWorking {
		if c.a2a.Operation == a2a.Subscribe {
			return true
		}
		if kept.Bytes, err = c.a2a.Dialect.Patch(&run.response, kept.Bytes, a2a.Patch{State: a2a.Working}); err == nil {
			kept.Failures, kept.Changed = nil, true
		}
	}
	if shown == showError || err != nil {
		*kept = unknownRun(classify.Answered)
	}
	return false
}

// advance takes the next step for a task whose current run the agent has just shown this caller as failed.
func (c *call) advance(failed upstream.Run, contextID string, failure *a2a.Failure) view {
	rec, now := c.recovery, time.Now()
	alias, policy := rec.alias, c.relay.retries.policy
	switch {
	case rec.lookupErr != nil:
		return showError
	case alias.Ending == task.Failed:
		return showFailure
	case isStarting(&alias), alias.Ending == "" && alias.Phase == task.Waiting && now.Before(alias.Due):
		return showWorking
	case alias.Ending != "", alias.Phase == task.Starting:
		return c.tell()
	}
	if _, isStreamed := c.relay.streams.Load(alias.PublicID); isStreamed {
		return showWorking // The send's own call is about to see the failure too.
	}
	saved, err := c.relay.tasks.Saved(c.ctx, alias.PublicID)
	overdue := !policy.MayWaitForBudget(alias.Waited+now.Sub(alias.Due), now, time.Time{})
	switch {
	case err != nil && !errors.Is(err, task.ErrUnreadable):
		return showError
	case alias.Phase == task.Running && saved != nil:
		return c.beginWait(failed, saved, failure)
	case alias.Phase == task.Running && failure.Class.Retryable():
		return c.tellAfterGrace()
	case alias.Phase == task.Running:
		return c.tell()
	case saved != nil && c.startRun(saved, contextID):
		return showWorking
	case overdue: // The budget never paid, or the process that has the send is gone.
		return c.tell()
	}
	return showWorking
}

// tell makes the failure final, unless another call has moved the task on since the alias was read.
func (c *call) tell() view {
	read := c.recovery.alias
	held, err := c.end(task.Failed, observe.RecoveryFailed, func(alias *task.Alias) bool {
		return alias.CurrentID == read.CurrentID && !isStarting(alias) &&
			(alias.Ending != "" || alias.Phase == read.Phase && alias.Attempts == read.Attempts)
	})
	switch {
	case err != nil:
		return showError
	case held:
		return showFailure
	}
	return showWorking
}

// tellAfterGrace is for a failure that a stream on another replica may be about to recover.
func (c *call) tellAfterGrace() view {
	if sleep(c.ctx, streamGrace); c.ctx.Err() != nil {
		return showError
	}
	return c.tell()
}

// beginWait decides on a failure that no call has seen before.
func (c *call) beginWait(failed upstream.Run, saved *task.Send, failure *a2a.Failure) view {
	read := c.recovery.alias
	s := retry.Situation{Kind: retry.NewSend, Attempt: max(read.Attempts, saved.Attempts), Waited: read.Waited}
	if failure.Class.Retryable() {
		failed.TaskID = read.CurrentID
		got := c.client().Get(c.ctx, failed)
		defer got.Release()
		switch {
		case got.IsWorthRepeating():
			return showWorking // The next read asks again.
		case got.Error != nil:
			return c.tell() // What the run has done cannot be known.
		}
		if s.TooLarge = got.Problem != nil || got.Trimmed; !s.TooLarge {
			if s.Output = got.Task.ShowsToolCall() || got.Task.HasArtifacts(); got.Task.IsContinued() {
				s.Kind = retry.BoundSend
			}
		}
	}
	decision := c.decideForPoll(s, failure)
	if !decision.Retry {
		return c.tell()
	}
	_, err := c.update(func(alias *task.Alias) bool {
		if alias.Phase != task.Running || alias.CurrentID != read.CurrentID || alias.Ending != "" {
			return false
		}
		alias.Upstream = failed.Upstream
		alias.Phase, alias.Attempts, alias.Due, alias.Waited = task.Waiting, s.Attempt, time.Now().Add(decision.Wait), alias.Waited+decision.Wait
		return true
	})
	if err != nil {
		return showError
	}
	return showWorking
}

func (c *call) decideForPoll(s retry.Situation, failure *a2a.Failure) retry.Decision {
	s.Verdict, s.Now, s.Jitter = failure.Verdict, time.Now(), rand.Float64() //nolint:gosec // Jitter keeps no secret.
	decision := c.relay.retries.policy.Decide(s)
	c.record.Decision(decision, failure)
	return decision
}

// startRun sends a saved send again, if the budget pays for it and no other call is first.
func (c *call) startRun(saved *task.Send, contextID string) (started bool) {
	settings, now := c.relay.retries, time.Now()
	send, err := c.client().Load(saved)
	if err != nil || !settings.budget.Spend(now, settings.percent, settings.floor) {
		return false
	}
	if !c.claimRun() {
		settings.budget.Refund(now)
		return false
	}
	got, err := send.Send(c.currentIDs(send.Call.References), contextID, sendLimit)
	claimed := c.recovery.alias
	var decision retry.Decision
	if err != nil {
		c.relay.observer.WarnOnce("a task was not run again: " + err.Error())
	} else {
		defer got.Release()
		if id := got.Task.TaskID; id != "" && id != claimed.CurrentID && got.Task.Kind == a2a.TaskContent {
			if c.recordStart(id, got.Upstream); c.recovery.alias.Phase == task.Starting {
				c.recordStart(id, got.Upstream) // One more try is cheaper than a lost run.
			}
			return true
		}
		if got.Error != nil && got.Error.Outcome != classify.Unknown {
			decision = c.decideForPoll(retry.Situation{Kind: retry.NewSend, Attempt: claimed.Attempts, Waited: claimed.Waited}, got.Error)
		}
	}
	// If this is not stored, the run is given up after startLimit.
	_, _ = c.update(func(alias *task.Alias) bool {
		if alias.Phase != task.Starting || alias.Attempts != claimed.Attempts {
			return false
		}
		if alias.Due, alias.Waited = time.Now().Add(decision.Wait), alias.Waited+decision.Wait; decision.Retry {
			alias.Phase = task.Waiting
		}
		return true
	})
	return true
}

// settle does for a followed subscribe what [call.recoverRead] does for a get. It reports false if the task cannot be shown yet.
func (f *follower) settle(got *upstream.Answer) bool {
	c := f.run.call
	if got.Failed == nil {
		return true
	}
	switch c.advance(f.target, got.Task.ContextID, got.Failed) {
	case showFailure:
		return true
	case showError:
		return false
	}
	f.changed = time.Now() // A wait is not held against the patience.
	masked, err := c.a2a.Dialect.Patch(got.Response, got.Body, a2a.Patch{State: a2a.Working})
	if err == nil {
		got.Task, err = c.a2a.Dialect.ReadContent(got.Response, masked)
	}
	// The caller is not sent what the next run will replace.
	got.Task.ReadHistory, got.Task.Artifacts = nil, func(func(a2a.Artifact) bool) {}
	return err == nil
}
