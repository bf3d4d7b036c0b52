package relay

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// retrySettings is a directive's retry block. The rules are all in package retry.
type retrySettings struct {
	policy  retry.Policy
	hold    time.Duration
	budget  *retry.Budget
	percent float64
	floor   int
}

// retries is what a call that may be retried remembers between its attempts.
type retries struct {
	relay  *Relay
	waited time.Duration
	// lastTaskID is the task of the attempt before.
	lastTaskID string
	// nested says that the call went on to another directive.
	nested atomic.Bool
}

// decide says what to do with an event, and spends the budget on a retry.
func (c *call) decide(run *run, event *a2a.Event) retry.Step {
	if c.consultRecovery(run, event) {
		return retry.Step{Action: retry.Recover}
	}
	message, failure := c.messageOf(run, event)
	if message == retry.Cut {
		if step := (retry.Policy{}).Next(retry.Situation{CallerLeft: c.callerLeft()}, message); step.Action == retry.Follow {
			return step
		}
	}
	if event.FaultStatus != 0 && run.fault != "" {
		c.record.Fault(run.fault, run.cause)
	}
	if c.retries == nil || message == retry.Content {
		return retry.Step{Action: retry.Deliver}
	}
	settings, s := c.relay.retries, c.situation(run)
	if failure == nil {
		return settings.policy.Next(s, message)
	}
	s.Verdict, s.Now, s.Jitter = failure.Verdict, time.Now(), rand.Float64() //nolint:gosec // Jitter keeps no secret.
	s.TooLarge = s.TooLarge || event.Kind != frame.Whole
	s.NoMemory = s.NoMemory || (s.TooLarge || s.Delivered) && (run.response.Limits.Memory.Refused() || run.held.memory.Refused())
	// A run that may still be going on is never joined by another under the same id.
	s.Delivered = s.Delivered || c.task.delivered && failure.Outcome == classify.Unknown && !run.taskIsGone
	step := settings.policy.Next(s, message)
	if step.Retry && c.request.Body.Released() { // The upload ended only after the response began.
		s.TooLarge = true
		step = settings.policy.Next(s, message)
	}
	if step.Reason == retry.BeforeOutput && c.a2a.TrimsHistory && c.task.id != "" && run.follower == nil && !run.inspected && !settings.policy.Idempotent {
		return retry.Step{Action: retry.Inspect}
	}
	if step.Retry && c.recovery == nil && !settings.budget.Spend(s.Now, settings.percent, settings.floor) {
		s.BudgetSpent = true
		step = settings.policy.Next(s, message)
	}
	if step.Reason != "" {
		c.record.Decision(step.Decision, failure)
	}
	c.retries.waited, c.retries.lastTaskID = c.retries.waited+step.Wait, cmp.Or(c.task.id, c.retries.lastTaskID)
	return step
}

// inspect decides on a failure whose task may have shown only a part of its history.
func (c *call) inspect(run *run) retry.Step {
	c.request.Lock()
	defer c.request.Unlock()
	c.keepAlive.start()
	client, target, limit := c.client(), c.currentRun(run), cmp.Or(c.relay.patience, c.relay.retries.policy.MaxWait)
	var answer *upstream.Answer
	c.unlocked(func() {
		giveUp := time.Now().Add(limit)
		for answer = client.Get(c.ctx, target); answer.IsWorthRepeating() && c.ctx.Err() == nil; answer = client.Get(c.ctx, target) {
			pause := max(longestPause, answer.RetryAfter())
			if answer.Release(); time.Now().Add(pause).After(giveUp) {
				return
			}
			sleep(c.ctx, pause)
		}
	})
	defer answer.Release()
	isUnknown := !answer.HasTask() || answer.Trimmed
	c.task.work = c.task.work || isUnknown || answer.Task.ShowsToolCall() || answer.Task.HasArtifacts()
	c.task.output = c.task.output || c.task.work || answer.Task.HasAgentMessages()
	run.inspected, run.failures = true, len(run.kept.Failures)
	step := c.decide(run, run.kept)
	run.retryAt = time.Now().Add(step.Wait)
	return step
}

// messageOf describes an event to the rules. An event that says nothing we know might be output.
func (c *call) messageOf(run *run, event *a2a.Event) (retry.Message, *a2a.Failure) {
	switch failures := c.newFailures(run, event); {
	case len(failures) > 0 && event.FaultStatus != 0 && run.fault == classify.ConnectionLost && c.mayResume(run):
		return retry.Cut, &failures[0]
	case len(failures) > 0 && failures[0].IsError:
		return retry.Error, &failures[0]
	case len(failures) > 0:
		return retry.FailedTask, &failures[0]
	case run.state != holding || run.follower != nil || !run.response.IsStream():
	case event.Kind == frame.Filler:
		return retry.Filler, nil
	case event.Kind == frame.Whole && event.Progress == a2a.Running && event.Problem == nil && !c.relay.recovers:
		return retry.Opening, nil
	}
	return retry.Content, nil
}

// situation describes the call to the rules.
func (c *call) situation(run *run) retry.Situation {
	keeping := c.request.Body.Keeping()
	s := retry.Situation{
		Kind: retry.BoundSend, Attempt: run.number, Deadline: c.callerDeadline(),
		Output: c.task.output, Delivered: c.pastRecall(), CallerLeft: c.callerLeft(),
		TooLarge: keeping != attempt.Whole || !c.request.Isolated(), Ambiguous: c.a2a.Ambiguous,
		NoMemory: keeping == attempt.NoMemory || c.a2a.Ambiguous && c.intake.starved(),
	}
	switch {
	case c.a2a.Operation.Repeatable():
		s.Kind = retry.Read
	case c.a2a.Operation.Sends() && !c.a2a.Bound:
		s.Kind = retry.NewSend
	}
	if c.relay.recovers {
		s.Output = c.task.work
	}
	if r := c.retries; r != nil {
		s.Waited, s.Nested = r.waited, r.nested.Load()
		s.SameTask = s.Kind == retry.NewSend && c.task.id != "" && c.task.id == r.lastTaskID
	}
	return s
}

// callerDeadline is when the operator or the caller gives the call up, or zero.
func (c *call) callerDeadline() time.Time {
	deadline := c.deadline()
	if leaves := c.started.Add(c.a2a.Patience); c.a2a.Patience > 0 && (deadline.IsZero() || leaves.Before(deadline)) {
		return leaves
	}
	return deadline
}

// planRetries sets how a response that has just begun is read.
func (c *call) planRetries(run *run) {
	if c.retries == nil {
		run.response.WatchOutput = c.relay.rehearsed != nil
		return
	}
	policy, s, response := c.relay.retries.policy, c.situation(run), &run.response
	run.held.memory, response.WatchOutput = c.relay.memory.Lease(holdAllowance), policy.WatchesOutput(s) && !c.relay.recovers
	if !s.TooLarge {
		response.Limits.Hold = c.relay.maxBuffer
	}
	if !policy.MayRetry(s, response.IsStream() && c.recovery == nil) {
		c.request.Body.Release()
	}
}

// releaseRequestIfSpent lets the body go as it is sent, if this is the last time.
func (c *call) releaseRequestIfSpent(run *run) {
	if c.retries != nil {
		c.request.Lock()
		defer c.request.Unlock()
		if c.request.Body.Keeping() == attempt.SoFar || c.relay.retries.policy.MayRetry(c.situation(run), false) {
			return
		}
	}
	c.request.Body.Release()
}

// awaitRetry reports whether the next attempt is to be made, once it is due.
func (c *call) awaitRetry(run *run) (again bool) {
	if c.recovery == nil {
		again = c.wait(run.retryAt)
	} else if again = c.awaitRecovery(run); c.task.delivered {
		c.setCookies = c.currentRun(run).SetCookies
	}
	if again {
		run.held.memory.Release()
	}
	return again
}

// wait keeps the caller's stream alive, and reports whether the caller is still there at the end.
func (c *call) wait(until time.Time) bool {
	c.request.Lock()
	c.keepAlive.silentSince = until
	c.keepAlive.start()
	c.request.Unlock()
	sleep(c.ctx, time.Until(until))
	c.request.Lock()
	defer c.request.Unlock()
	return !c.callerLeft()
}

// outerRetriesKey holds the retries of the nearest directive further out.
type outerRetriesKey struct{}

func (r *retries) offerToInner(ctx context.Context) context.Context {
	return context.WithValue(ctx, outerRetriesKey{}, r)
}

// takeOverRetries leaves the retries to this directive alone, whether or not it recognises the
// call. Otherwise attempts would multiply, and an agent that was set up without retry would run twice.
func takeOverRetries(ctx context.Context) {
	if outer, ok := ctx.Value(outerRetriesKey{}).(*retries); ok {
		outer.nested.Store(true)
		outer.relay.observer.WarnOnce("a call passed through two a2a_failure directives, and only the inner one's retry applies; " +
			"give the outer one a matcher, or remove it")
	}
}
