package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	policy "github.com/a2a-failure/caddy-a2a-failure/retry"
)

// attempt is one time that the call is sent.
type attempt struct {
	*call
	began time.Time
	seen  stage.Summary
	// response is the response that the latest event belongs to. It is nil before the first event.
	response *stage.Response
	// hasWorked says that the run has done something which another would repeat.
	hasWorked bool
	// hasFailed is for the metric, and isPassing says that the attempt's events are no longer held.
	hasFailed, isPassing bool
	held                 stage.Queue
	// replies are the messages with which a stream's new run has answered. hasLostReply says that one could not be kept.
	replies      stage.Queue
	hasLostReply bool
	// kept is the failure that has been set aside.
	kept *stage.Event
}

// makeAttempt yields the events of one attempt. It returns the attempt if that has set its failure aside.
func (c *call) makeAttempt(ctx context.Context) (failed *attempt) {
	a := &attempt{call: c, began: time.Now()}
	c.latest = a
	c.describe()
	c.prepareRequest()
	defer c.holdAlarm.Stop()
	defer a.replies.Clear()
	for event := range c.Next.Do(ctx, c.request) {
		goesOn := a.take(ctx, event)
		if !goesOn {
			break
		}
	}
	if c.request.Attempt > 1 {
		c.request.Record.RetryEnded(a.hasFailed)
	}
	if a.kept == nil {
		return nil
	}
	return a
}

func (c *call) prepareRequest() {
	request := &c.request
	call := request.Call
	keeping := c.body().Keeping
	isWorthKeeping := keeping == a2a.SoFar || c.mayRetry(false)
	request.MayDrop = true
	request.AvoidsStaleConnections = !call.Operation.Repeatable() && call.Operation != a2a.Other
	request.Reading.Whole = request.Reading.Whole || keeping >= a2a.SoFar
	request.Reading.Work = c.recovers()
	request.Reading.Context = request.Reading.Context || call.Operation == "" || call.Operation.Sends() || c.logsPolledFailures()
	request.Reading.Output = request.Reading.Output || !c.recovers() && isWorthKeeping && (call.Operation == "" || call.IsNewSend())
	if request.Attempt == 1 && !request.IsOwn() && isWorthKeeping {
		c.releaseBody = request.Exchange.KeepBody()
		if call.MayStream() {
			c.holdAlarm = request.NewAlarm()
		}
	}
}

// take decides what becomes of one event, and reports whether the attempt goes on.
func (a *attempt) take(ctx context.Context, event *stage.Event) (goesOn bool) {
	switch event.Signal {
	case stage.Tick:
		return a.tick(event)
	case stage.Pause, stage.Follow:
		return a.yield(event)
	}
	a.note(ctx, event)
	if failure := a.seen.CallsFailure(event); failure != nil && !event.IsFinal {
		return a.judge(ctx, event, failure)
	}
	if a.failed != nil && (a.seen.TaskID != "" || a.seen.Progress != a2a.Unstated) {
		a.forgetFailure()
	}
	if a.mayHold(event) {
		return a.hold(event)
	}
	return a.deliver(event)
}

// note records what an event says of the task, and tells the series how the run is going.
func (a *attempt) note(ctx context.Context, event *stage.Event) {
	call := a.request.Call
	if a.response == nil {
		a.describe()
		if !a.mayRetry(event.Response.IsStream() && !a.recovers()) {
			a.releaseBody()
		}
	}
	a.response = event.Response
	a.seen.Note(event)
	for i := range event.Failures {
		a.hasFailed = a.hasFailed || event.Failures[i].IsError || call.Operation.Sends()
	}
	a.hasFailed = a.hasFailed || event.Signal == stage.End && (event.Err != nil || event.Ending == stage.Aborted)
	a.hasWorked = a.hasWorked || event.HidesWork
	if !a.recovers() {
		a.hasWorked = a.hasWorked || event.Output
		return
	}
	if a.series.NeedsTask() && a.seen.Progress == a2a.Replied && !a.hasFailed {
		a.noteReply(ctx, event)
	}
	if !call.IsNewSend() || event.Kind == frame.Filler {
		return
	}
	if !a.hasOutput {
		a.hasWorked = a.hasWorked || event.ShowsWork()
		a.hasOutput = event.StreamsOutput()
	}
	if a.series.NeedsTask() && a.location().TaskID != "" {
		a.series.Started(ctx, a.location())
	}
	if len(event.Failures) > 0 {
		return
	}
	// For a non-blocking send that had to be retried, to be accepted is all that was in doubt.
	isAccepted := a.request.Attempt > 1 && !event.Response.IsStream() && event.Progress == a2a.Running
	if a.hasOutput || event.Progress.Done() || isAccepted {
		a.series.Healthy()
	}
	if event.Progress > a2a.Replied && a.series.IsStored() {
		a.series.Finish(ctx)
	}
}

// noteReply gathers the messages of a new run that has no task, so that gets can show them once the run has ended.
func (a *attempt) noteReply(ctx context.Context, event *stage.Event) {
	if event.HasMessage() {
		isKept := event.Kind == frame.Whole && a.replies.Add(event)
		a.hasLostReply = a.hasLostReply || !isKept
	}
	if event.Signal != stage.End || event.Ending != stage.Complete || a.hasLostReply {
		return
	}
	var messages []tree.Node
	areAllRead := a.replies.Release(func(kept *stage.Event) bool {
		content, err := kept.Content()
		if err != nil || content.Kind != a2a.MessageContent {
			return false
		}
		messages = append(messages, content.Node)
		return true
	})
	if areAllRead && len(messages) > 0 {
		a.series.Replied(ctx, a.location(), recovery.ReplyOf(a.request.Call, messages...))
	}
}

// location is the run for its record.
func (a *attempt) location() recovery.Location {
	where := recovery.Location{TaskID: a2a.Storable(a.seen.TaskID), ContextID: a.seen.ContextID}
	if a.response != nil {
		where.Upstream = a.response.Upstream
	}
	return where
}

// deliver sends an event to the caller, after any that are held.
func (a *attempt) deliver(event *stage.Event) (goesOn bool) {
	if len(event.Failures) > 0 && event.Error() == nil && a.logsPolledFailures() && len(a.seen.NewFailures(event)) > 0 {
		logPolledFailure(&a.request, event)
	}
	event.MayRunAgain = !a.isDelivered && a.recovers() && a.mayRetry(false)
	return a.release(event) && a.pass(event)
}

// pass yields an event, and frees the request once the caller has had something that no new run could follow.
func (a *attempt) pass(event *stage.Event) (goesOn bool) {
	isFiller := event.Kind == frame.Filler
	goesOn = a.yield(event)
	a.isDelivered = a.isDelivered || !isFiller
	if a.isCommitted() {
		a.releaseBody()
	}
	return goesOn
}

// judge sets a failure aside if a new attempt may follow, and otherwise delivers the failure.
func (a *attempt) judge(ctx context.Context, event *stage.Event, failure *a2a.Failure) (goesOn bool) {
	out := a.series.Fail(ctx, a.location(), a.factsOf(ctx, event, failure))
	if out.Do == recovery.Wait {
		event.Response.Drain = min(event.Response.Drain, out.Decision.Wait)
	}
	a.wasRefused = out.Show == recovery.ShowEarlierFailure && a.failed != nil
	switch {
	case out.Do != recovery.Nothing, a.wasRefused:
		a.kept = event.Clone()
		return false
	case out.Show == recovery.ShowCanceled:
		a.endCanceled()
		return false
	}
	return a.deliver(event)
}

func (a *attempt) factsOf(ctx context.Context, event *stage.Event, failure *a2a.Failure) recovery.Failure {
	response := event.Response
	facts := a.Supervisor.FactsOf(failure)
	facts.Work = workOf(a.request.Call, a.isCommitted(), a.hasWorked, a.seen.TaskID != "" && !response.IsOwn)
	facts.Obstacle = cmp.Or(a.obstacle(), facts.Obstacle)
	facts.TaskIsGone = event.TaskIsGone
	isStarved := response.Limits.Memory.Refused() || a.held.IsStarved()
	isFlowing := event.Kind != frame.Whole || event.IsUnheld
	switch {
	case ctx.Err() != nil:
		facts.Obstacle = policy.CallerLeft
	case isStarved && (isFlowing || facts.Work == policy.DeliveredWork):
		facts.Obstacle = policy.NoMemory
	case facts.Obstacle != "":
	case isFlowing, a.body().IsReleased && a.mayRetry(response.IsStream()): // The upload ended only after the response began.
		facts.Obstacle = policy.TooLarge
	}
	return facts
}

// workOf returns what a run has done that another would repeat. isAgentsTask says that the task is known only from the agent's own response.
func workOf(call *a2a.Call, isCommitted, hasWorked, isAgentsTask bool) policy.Work {
	switch {
	case isCommitted:
		return policy.DeliveredWork
	case hasWorked:
		return policy.UnsentWork
	case call.TrimsHistory && isAgentsTask:
		return policy.UnknownWork
	}
	return policy.NoWork
}

// logsPolledFailures reports whether the call may show a task that has failed where plain retry cannot reach it: after its send was answered.
func (c *call) logsPolledFailures() bool { return showsPolledFailures(c.Supervisor, c.request.Call) }

func showsPolledFailures(supervisor *recovery.Supervisor, call *a2a.Call) bool {
	return !supervisor.Recovers(call) && (call.Operation == a2a.Get || call.Operation == a2a.Subscribe)
}

func logPolledFailure(request *stage.Request, event *stage.Event) {
	verdict := event.Failures[0].Verdict
	reason := policy.NotTransient
	if verdict.Class.Retryable() {
		reason = policy.Delivered
	}
	run := task.Run{TaskID: a2a.Storable(event.TaskID), Upstream: event.Response.Upstream}
	request.Record.FoundFailed(recovery.FailedRun{Run: run, PublicID: event.TaskID, ContextID: a2a.Storable(event.ContextID), Verdict: verdict}, reason)
}
