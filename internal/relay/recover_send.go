package relay

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// budgetPoll is about how often a retry asks again for a budget that is spent.
	budgetPoll = 250 * time.Millisecond
	// endPoll is how often a waiting stream looks whether another call has ended its recovery.
	endPoll = 2 * time.Second
)

// noteWork records what a new send's task has done that a second run would repeat.
func (c *call) noteWork(content *a2a.Content, isFailure bool) {
	if !c.relay.recovers || c.task.final {
		return
	}
	c.task.contextID = cmp.Or(c.task.contextID, content.ContextID)
	c.task.work = c.task.work || content.ShowsToolCall()
	switch {
	case content.HasArtifacts() && isFailure:
		c.task.work = true
	case content.HasArtifacts(), content.State == a2a.Waiting, (content.Kind == a2a.OtherContent || content.Kind == a2a.MessageContent) && !isFailure:
		c.task.final = true
	}
}

// noteNewSend records a new run's id, and saves a send whose caller will poll.
func (c *call) noteNewSend(run *run, event *a2a.Event) {
	rec := c.recovery
	if rec.ownsAlias && rec.alias.Phase == task.Starting && c.task.id != "" && (!rec.recorded || event.Progress.Done()) {
		rec.recorded = true
		rec.upstream = run.attempt.Upstream()
		c.recordStart(c.task.id, rec.upstream)
	}
	if run.response.IsStream() || event.Kind != frame.Whole || event.Progress != a2a.Running ||
		!a2a.IsRecoverable(c.task.id) || c.task.delivered || !c.relay.retries.policy.MayRetry(c.situation(run), false) {
		return
	}
	send, err := c.client().Save(c.currentRun(run))
	if err != nil {
		c.relay.observer.WarnOnce("a send cannot be saved for a new run: " + err.Error())
		c.record.SavedSend("")
		return
	}
	send.Attempts = run.number
	c.record.SavedSend(c.relay.tasks.Save(c.ctx, c.task.id, send))
}

// recordStart joins a new run to the alias. If that fails, other callers give the run up after startLimit.
func (c *call) recordStart(taskID, upstream string) {
	attempts := c.recovery.alias.Attempts
	_, _ = c.update(func(alias *task.Alias) bool { // The store has logged and counted the fault.
		if alias.Phase != task.Starting || alias.Attempts != attempts || alias.Ending == task.Failed {
			return false
		}
		alias.CurrentID, alias.Upstream, alias.Phase = taskID, upstream, task.Running
		return true
	})
	c.record.CurrentTask(taskID)
}

// claimRun records the intent to start the next run, and reports whether this call may.
func (c *call) claimRun() bool {
	attempts := c.recovery.alias.Attempts
	claimed, _ := c.update(func(alias *task.Alias) bool { // In doubt, nothing is run.
		if alias.Phase != task.Waiting || alias.Attempts != attempts || alias.Ending != "" {
			return false
		}
		alias.Phase, alias.Attempts, alias.Due = task.Starting, attempts+1, time.Now().Add(startLimit)
		return true
	})
	return claimed
}

// showTask notes the id that a new send's stream is giving its caller, which makes it the public one.
func (c *call) showTask(run *run) {
	rec := c.recovery
	if rec == nil || !c.a2a.Operation.Sends() || c.a2a.Bound {
		return
	}
	if !run.response.IsStream() || rec.alias.PublicID == "" && !a2a.IsRecoverable(c.task.id) {
		c.task.final = true
	} else if rec.alias.PublicID == "" {
		rec.alias = task.Alias{PublicID: c.task.id, CurrentID: c.task.id, Phase: task.Running}
		c.relay.streams.Store(c.task.id, run.attempt.Upstream())
	}
}

// pastRecall reports whether the caller has had something that no new run could follow.
func (c *call) pastRecall() bool {
	return c.task.delivered && (c.recovery == nil || c.task.final || !c.a2a.Operation.Sends() || c.a2a.Bound)
}

// awaitRecovery is [call.wait] under recover: it also waits for the budget, and tells other callers of a task that they know.
func (c *call) awaitRecovery(run *run) bool {
	rec, settings := c.recovery, c.relay.retries
	if c.task.delivered && !c.recordWait(run) || !c.waitUnlessEnded(run.retryAt) {
		return false
	}
	for rec.spentAt = time.Now(); !settings.budget.Spend(rec.spentAt, settings.percent, settings.floor); rec.spentAt = time.Now() {
		pause := budgetPoll/2 + rand.N(budgetPoll) //nolint:gosec // Jitter keeps no secret.
		c.retries.waited += pause
		if !settings.policy.MayWaitForBudget(c.retries.waited, rec.spentAt.Add(pause), c.callerDeadline()) {
			c.record.Decision(retry.Decision{Reason: retry.BudgetSpent}, &run.kept.Failures[0])
			return false
		}
		if !c.waitUnlessEnded(rec.spentAt.Add(pause)) {
			return false
		}
	}
	if rec.ownsAlias {
		if rec.recorded = false; !c.claimRun() {
			settings.budget.Refund(rec.spentAt)
			return false
		}
	}
	return true
}

// waitUnlessEnded is [call.wait], cut short by a cancel or the like on any replica.
func (c *call) waitUnlessEnded(until time.Time) bool {
	for rec := c.recovery; rec.ownsAlias && rec.nextLook.Before(until); rec.nextLook = time.Now().Add(endPoll) {
		if !c.wait(rec.nextLook) {
			return false
		}
		if alias, err := c.relay.tasks.Lookup(c.ctx, rec.alias.PublicID); err == nil && alias.Ending != "" {
			return false
		}
	}
	return c.wait(until)
}

// recordWait reports false if the task has been ended meanwhile, or if that cannot be told.
func (c *call) recordWait(run *run) bool {
	rec := c.recovery
	attempts := rec.alias.Attempts
	recorded, err := c.update(func(alias *task.Alias) bool { // In doubt, nothing is run.
		if alias.Attempts != attempts || alias.Ending != "" {
			return false
		}
		if c.task.id != "" {
			alias.CurrentID, alias.Upstream = c.task.id, c.currentRun(run).Upstream
		}
		alias.Phase, alias.Attempts, alias.Due, alias.Waited = task.Waiting, run.number, run.retryAt, c.retries.waited
		return true
	})
	rec.ownsAlias = rec.ownsAlias || recorded || err != nil // A write that failed may have landed.
	rec.nextLook = time.Now().Add(endPoll)
	return recorded
}

// endOwnRecovery records that this call's stream will not run its task again.
func (c *call) endOwnRecovery(failed bool) error {
	rec := c.recovery
	if rec == nil || rec.alias.PublicID == "" || c.a2a.TaskID != "" {
		return nil
	}
	if c.relay.streams.Delete(rec.alias.PublicID); !rec.ownsAlias || rec.alias.Ending != "" {
		return nil
	}
	if rec.alias.Phase == task.Starting && rec.recorded {
		c.recordStart(c.task.id, rec.upstream) // It failed before.
	}
	ending, result := task.Stopped, observe.RecoveryStopped
	switch {
	case failed:
		ending, result = task.Failed, observe.RecoveryFailed
	case rec.alias.Phase != task.Running:
		ending = task.Failed // Nobody will learn of a newer run than the alias has.
	case c.task.progress.Done():
		result = observe.RecoverySucceeded
	}
	_, err := c.end(ending, result, always) // Other callers give the task up when its next run is overdue.
	if err == nil {
		rec.alias.Ending = ending
	}
	return err
}

// continueStream rewrites a later run's opening events, since a caller gets one task event and no step back
// to submitted. It reports whether anything of the event is left.
func (c *call) continueStream(run *run, event *a2a.Event, content *a2a.Content) bool {
	switch {
	case run.response.PublicID == "" || !c.task.delivered:
		return true
	case content.Kind == a2a.TaskContent:
		var events []byte
		missing, err := c.task.seen.Missing(content)
		if err != nil {
			return true
		}
		for update := range missing {
			if update.Kind != a2a.StatusContent || !content.Submitted {
				events = append(events, c.a2a.Dialect.EncodeUpdate(&c.a2a, update)...)
			}
		}
		event.Bytes = events
	case content.Submitted:
		event.Bytes = nil
	}
	return len(event.Bytes) > 0
}
