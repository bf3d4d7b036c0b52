package relay

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stall"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// retrier reports a call's own failures to its [recovery.Series], and keeps the last for as long as the caller may yet get it.
type retrier struct {
	call   *call
	series recovery.Series
	// failed is the latest run whose failure was set aside, until another has begun well.
	failed *run
	// failedTask has that run's ids.
	failedTask recovery.Location
	keptMemory memory.Lease
	// wasRefused says that the agent has turned the current attempt down, so that failed is what the caller gets.
	wasRefused bool
	// upstream answered the latest attempt that was a retry.
	upstream string
	// nested says that the call went on to another directive.
	nested atomic.Bool
}

func newRetrier(c *call) *retrier {
	r := &retrier{call: c, keptMemory: c.relay.memory.Lease(holdAllowance)}
	r.series.Begin(c.relay.supervisor, &c.record, c.started)
	return r
}

func (r *retrier) describe() {
	origin := originOf(&r.call.a2a)
	origin.Tally.Deadline = r.call.deadlineWithin(r.call.a2a.Patience())
	if r.call.relay.recovers && !r.call.recovers() {
		origin.IsPlain = true
		r.call.relay.observer.WarnOnce("a send at an A2A version above 1.0 gets plain retry and not recover, since its task's ids could not be mapped")
	}
	r.series.Describe(origin)
}

func originOf(call *a2a.Call) recovery.Origin {
	origin := recovery.Origin{Kind: retry.BoundSend, MessageID: call.MessageID, ContextID: call.ContextID, NamesContext: call.NamesContext, IsMetered: call.IsMetered}
	if call.Operation.Repeatable() {
		origin.Kind = retry.Read
	} else if call.Operation.Sends() && !call.Bound {
		origin.Kind = retry.NewSend
	}
	return origin
}

// reportAnswer links the runs that were retried to the ids that the caller gets. It must be called without the request's lock.
func (r *retrier) reportAnswer(where recovery.Location, end recovery.End) {
	failed := r.series.Answered(r.call.ctx, where, end)
	if hasIDs := where.TaskID != "" || where.ContextID != ""; failed != nil && hasIDs && end != recovery.EndAbandoned {
		r.call.record.Retried(&r.call.a2a, where, failed)
	}
}

func (r *retrier) currentTask() recovery.Location {
	t := &r.call.task
	return recovery.Location{TaskID: a2a.Storable(t.id), ContextID: t.contextID, Upstream: r.upstream}
}

func (r *retrier) close() {
	switch c := r.call; {
	case c.callerLeft() && !c.task.delivered:
		r.reportAnswer(r.currentTask(), recovery.EndAbandoned)
	case r.wasRefused:
		r.reportAnswer(r.failedTask, recovery.EndAnswered)
	default:
		r.reportAnswer(r.currentTask(), recovery.EndAnswered)
	}
	r.series.Close(r.call.ctx)
	r.keptMemory.Release()
}

// obstacle returns what rules a retry of the request out, or "".
func (r *retrier) obstacle() retry.Reason {
	c := r.call
	switch keeping := c.request.Body.Keeping(); {
	case c.a2a.Operation == a2a.Other:
		return retry.UnknownMethod
	case keeping == attempt.NoMemory, c.a2a.Ambiguous && c.intake.starved():
		return retry.NoMemory
	case keeping != attempt.Whole, !c.request.Isolated():
		return retry.TooLarge
	case c.a2a.Ambiguous:
		return retry.Ambiguous
	case r.nested.Load():
		return retry.Nested
	case r.series.IsStopped():
		return retry.Stopped
	}
	return ""
}

// mayRetry reports whether some failure of the current attempt could still be retried,
// so that its request is worth keeping. isStreaming says that a stream has begun to answer it.
func (r *retrier) mayRetry(isStreaming bool) bool {
	c := r.call
	return r.series.HasAttemptsLeft() && !c.responseCommitted() && r.obstacle() == "" && (!isStreaming || c.isNewSend() && !c.a2a.IsMetered || c.a2a.Operation.Repeatable())
}

// prepare sets how a response that has just begun is read.
func (r *retrier) prepare(run *run) {
	c, response := r.call, &run.response
	run.held.memory = c.relay.memory.Lease(holdAllowance)
	response.WatchOutput = !c.recovers() && c.isNewSend() && r.mayRetry(true) || c.recovery.watchesStatus()
	response.WatchContext = response.WatchContext || c.a2a.Operation.Sends()
	if run.number > 1 && run.own == nil {
		r.upstream = run.attempt.Upstream()
	}
	if c.request.Body.Keeping() == attempt.Whole && c.request.Isolated() {
		response.Limits.Hold = c.relay.maxBuffer
	}
	if !r.mayRetry(response.IsStream() && (c.recovery == nil || !c.recovers())) && !c.router.maySearch() {
		c.request.Body.Release()
	}
}

func (r *retrier) decide(run *run, event *a2a.Event) action {
	c, failure := r.call, run.ownFailure(event)
	if failure == nil {
		if r.failed != nil && (c.task.id != "" || c.task.progress != a2a.Unstated) {
			r.forgetFailure()
		}
		if run.mayHold(event) && r.mayRetry(true) {
			return hold
		}
		return deliver
	}
	var out recovery.Output
	where, facts := run.location(), r.factsOf(run, event, failure)
	if judge := func() { out = r.series.Fail(c.ctx, where, facts) }; r.series.IsStored() {
		c.unlocked(judge)
	} else {
		judge()
	}
	if out.Do == recovery.Wait {
		run.drainTime = min(out.Decision.Wait, drainLimit)
	}
	switch r.wasRefused = out.Show == recovery.ShowEarlierFailure && r.failed != nil; {
	case out.Do != recovery.Nothing, r.wasRefused:
		return retryLater
	case out.Show == recovery.ShowCanceled:
		c.recovery.endCanceled(run)
	}
	return deliver
}

func (r *retrier) factsOf(run *run, event *a2a.Event, failure *a2a.Failure) recovery.Failure {
	c := r.call
	facts := c.relay.failureOf(failure)
	facts.Work = run.work(c.responseCommitted())
	facts.Obstacle = cmp.Or(r.obstacle(), facts.Obstacle)
	facts.TaskIsGone = run.taskIsGone
	isStarved := run.response.Limits.Memory.Refused() || run.held.memory.Refused()
	switch isFlowing := event.Kind != frame.Whole || run.isUnheld; {
	case c.callerLeft():
		facts.Obstacle = retry.CallerLeft
	case isStarved && (isFlowing || facts.Work == retry.DeliveredWork):
		facts.Obstacle = retry.NoMemory
	case facts.Obstacle != "":
	case isFlowing, c.request.Body.Released() && r.mayRetry(run.response.IsStream()): // The upload ended only after the response began.
		facts.Obstacle = retry.TooLarge
	}
	return facts
}

// failureOf describes a failure for a decision on a new run.
func (rl *Relay) failureOf(failure *a2a.Failure) recovery.Failure {
	isRefusal := failure.Class == classify.InvalidRequest || failure.Refused && failure.Source == classify.SourceCode
	isWordless := failure.Text == "" && failure.Source == classify.SourceDefault
	facts := recovery.Failure{Verdict: failure.Verdict, IsRefusal: failure.IsError && isRefusal, IsWordless: isWordless}
	switch {
	case failure.ForbidsRetry:
		facts.Obstacle = retry.Pushback
	case rl.supervisor.Policy.Unexplained && failure.IsUnexplained():
		facts.Excuse = retry.Unexplained
	case rl.recovers && rl.idempotent && failure.Rule == stall.Rule && failure.Outcome == classify.Answered:
		facts.Excuse = retry.Stalled
	case failure.Verdict == recovery.TaskLost && rl.idempotent:
		facts.Excuse, facts.TaskIsGone = retry.TaskLost, true
	case failure.Verdict == recovery.TaskLost:
		// The agent has allowed no read, so not even a run that was due may start.
		facts.Obstacle, facts.TaskIsGone = retry.TaskLost, true
	}
	return facts
}

// work is what the run has done that another would repeat.
func (r *run) work(isCommitted bool) retry.Work {
	switch c := r.call; {
	case isCommitted:
		return retry.DeliveredWork
	case c.task.hasWorked:
		return retry.UnsentWork
	case c.a2a.TrimsHistory && c.task.id != "" && r.own == nil:
		return retry.UnknownWork
	}
	return retry.NoWork
}

// await waits for the next attempt. If there is to be none, it returns the run whose failure the caller gets.
func (r *retrier) await(latest *run) (failed *run) {
	c := r.call
	c.request.Lock()
	defer c.request.Unlock()
	if r.wasRefused {
		r.failed.restoreResponse()
		return r.failed
	}
	r.forgetFailure()
	r.failed, r.failedTask = latest, r.currentTask()
	r.keptMemory.Charge(len(latest.kept.Bytes) + len(latest.held.bytes))

	var out recovery.Output
	var err error
	client, target := c.client(), latest.target()
	c.keepAlive.during(func() {
		c.unlocked(func() {
			out, err = r.series.Await(c.ctx, func(ctx context.Context) recovery.Inspection {
				return inspect(ctx, client, target, !c.recovers())
			})
		})
	})
	switch {
	case out.Do == recovery.Start:
		return nil
	case out.Show == recovery.ShowCanceled:
		c.recovery.endCanceled(latest)
	case err != nil && latest.kept.Error() == nil:
		*latest.kept = unknownRun(classify.Answered) // A later get might show the task as working.
	}
	return latest
}

func (r *retrier) forgetFailure() {
	if r.failed != nil {
		r.failed.kept, r.failed.held.bytes, r.failed = nil, nil, nil
		r.keptMemory.Release()
	}
}

// inspect reads a failed run's whole task. With anyMessage, all that the agent has said counts as work.
func inspect(ctx context.Context, client *upstream.Client, target upstream.Run, anyMessage bool) recovery.Inspection {
	answer := client.Get(ctx, target)
	defer answer.Release()
	switch task := &answer.Task; {
	case answer.IsWorthRepeating():
		return recovery.Inspection{Work: retry.UnknownWork, RetryAfter: answer.RetryAfter()}
	case !answer.HasTask(), answer.Trimmed:
		return recovery.Inspection{Work: retry.UnsentWork}
	case answer.ShowsWork(), anyMessage && !answer.Failed.OutputIsWords() && task.HasAgentMessages():
		return recovery.Inspection{Work: retry.UnsentWork, IsContinued: task.IsContinued()}
	default:
		return recovery.Inspection{Work: retry.NoWork, IsContinued: task.IsContinued()}
	}
}

// unknownRun is the error that stands in for an answer which may be about a run that has been replaced.
func unknownRun(outcome classify.Outcome) a2a.Event {
	verdict := classify.Verdict{Class: classify.Transient, Source: classify.SourceProxy, Rule: "unknown-run", Outcome: outcome}
	failure := a2a.Failure{Verdict: verdict, Text: "The task's current state could not be determined.", IsError: true}
	return a2a.Event{Failures: []a2a.Failure{failure}, FaultStatus: http.StatusServiceUnavailable}
}

// outerRetrierKey holds the retrier of the nearest directive further out.
type outerRetrierKey struct{}

// takeOverRetries leaves the retries to this directive alone, whether or not it recognizes the
// call. Otherwise attempts would multiply, and an agent that was set up without retry would run twice.
func takeOverRetries(ctx context.Context) {
	if outer, ok := ctx.Value(outerRetrierKey{}).(*retrier); ok {
		outer.nested.Store(true)
		outer.call.relay.observer.WarnOnce("a call passed through two a2a_failure directives, and only the inner one's retry applies; " +
			"give the outer one a matcher, or remove it")
	}
}
