package relay

import (
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// namedTask is a call about a task that may have a record. This file has the gets and subscribes, and stop.go the rest.
type namedTask struct {
	call *call
	task *recovery.Task
	// isReported says that the call's effect on the recovery has been recorded.
	isReported bool
	access     access
	// isSettled says that a stop has found the task ended or waiting for input, so that no run can follow.
	isSettled bool
	// mayBeReplaced says that the event which has been set aside may be about a run that is not the last.
	mayBeReplaced bool
	// lostTo is set once the task has been found lost.
	lostTo string
}

// observe reports whether an event must wait for consultRecord. It needs the request's lock, and may let go of it.
func (n *namedTask) observe(run *run, event *a2a.Event) (mustWait bool) {
	c, failure := n.call, event.Error()
	switch {
	case c.a2a.Operation == a2a.ReadPushConfig:
	case n.isStop():
		return n.observeStop(run, event)
	case n.mayBeReplacedEvent(run, event):
		n.mayBeReplaced = true
		return true
	case failure != nil:
		// An agent refuses a subscribe to a task that has ended, as a failed run has. Some say that it is not found.
		if c.a2a.Operation == a2a.Subscribe && run.isAgentsWholeAnswer(event) && !failure.Refused && !failure.Class.Retryable() {
			c.unlocked(func() { mustWait = n.task.IsUnread() || n.task.MayRunAgain(c.ctx) })
		}
		mustWait = mustWait || failure.NotFound && run.isAgentsWholeAnswer(event) && n.mayBeLost()
	case len(event.Failures) == 0:
		n.observeHealthy(run, event)
	case run.own != nil: // The follower has consulted the record already.
	case event.Kind == frame.Whole:
		return true
	default: // The task is too large to hold, so its failure is on its way to the caller.
		facts, target := c.relay.failureOf(&event.Failures[0]), run.target()
		facts.Obstacle = retry.TooLarge
		var show recovery.Show
		c.unlocked(func() { show, _ = n.task.Failed(c.ctx, recovery.Location{}, facts, n.agent(target)) })
		if show != recovery.ShowFailure {
			run.state, run.mustAbort = discarding, true
		}
	}
	return mustWait
}

// isAgentsWholeAnswer reports whether the event is the agent's, and all that the caller would get.
func (r *run) isAgentsWholeAnswer(event *a2a.Event) bool {
	return event.Kind == frame.Whole && event.FaultStatus == 0 && !r.call.task.delivered && r.own == nil
}

func (n *namedTask) observeHealthy(run *run, event *a2a.Event) {
	switch c := n.call; {
	case n.isReported:
	case event.Progress.Done():
		n.isReported = true
		c.unlocked(func() { n.task.Finished(c.ctx) })
	case c.task.hasOutput:
		// If that fails, this subscriber at least is not moved on to a new run.
		n.isReported = true
		c.unlocked(func() { n.task.Delivered(c.ctx) })
	case c.feedsStream && run.showsOutput(event):
		// The repeat cannot tell one run from the next, so it gets no output that another run may follow.
		var isLast bool
		c.unlocked(func() { isLast = n.task.Delivered(c.ctx) })
		if !isLast {
			*event = unknownRun(classify.Answered)
		}
	case event.Progress == a2a.Running:
		n.task.Running(false)
		if n.task.NeedsWork() && run.statusShowsWork(event) {
			c.unlocked(func() { n.task.Worked(c.ctx) })
		}
	}
}

func (r *run) showsOutput(event *a2a.Event) bool {
	if event.Kind != frame.Whole || len(event.Bytes) == 0 {
		return false
	}
	content, err := r.call.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	return err == nil && content.HasOutput(nil, r.response.Progress)
}

// statusShowsWork looks only at the status of a working task. The artifacts and the history are read once the task has failed.
func (r *run) statusShowsWork(event *a2a.Event) bool {
	if !event.Output || event.Kind != frame.Whole || len(event.Bytes) == 0 {
		return false
	}
	content, err := r.call.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	status := a2a.Content{State: content.State, Message: content.Message}
	return err == nil && status.ShowsWork(nil, r.response.Progress)
}

// consultRecord deals with the event that a run has set aside, and may change it.
// It returns a writer instead if the caller is to get a response of the proxy's own.
func (n *namedTask) consultRecord(run *run) ownWriter {
	c, kept := n.call, run.kept
	if n.isStop() {
		return n.settleStop(run)
	}
	if n.mayBeReplaced {
		*kept = unknownRun(classify.Answered)
		return nil
	}
	if kept.Error() != nil && c.a2a.Operation == a2a.Get {
		return n.settleLostGet(run)
	}
	if kept.Error() != nil {
		// A caller that may not read the task keeps the agent's answer.
		target := n.currentRun(c.ctx)
		answer := n.orLost(c.ctx, target, c.client().Peek(c.ctx, target))
		answer.Release()
		switch {
		case n.task.IsUnread() && n.mayBeReplacedAnswer(answer):
			*kept = unknownRun(classify.Answered)
		case n.task.IsUnread() && answer.HasTask() && answer.Task.State.IsTerminal():
		case answer.HasTask(), answer.IsWorthRepeating():
			return newFollower(run)
		}
		return nil
	}
	content, err := c.a2a.Dialect.ReadContent(&run.response, kept.Bytes)
	show := recovery.ShowWorking
	if err == nil {
		show, err = n.reportFailure(c.ctx, run.target(), &content, &kept.Failures[0])
	}
	switch {
	case err != nil, show == recovery.ShowFailure:
	case c.a2a.Operation == a2a.Subscribe:
		return newFollower(run)
	default:
		patch := patches[show]
		patch.DropsWork = kept.Failures[0].OutputIsWords() || c.feedsStream && show == recovery.ShowWorking
		kept.Bytes, err = c.a2a.Dialect.Patch(&run.response, kept.Bytes, patch)
		if kept.Failures, kept.Changed = kept.Failures[:0], true; show == recovery.ShowLost {
			kept.Failures = append(kept.Failures, patches[show].Failure)
		}
	}
	if err != nil {
		*kept = unknownRun(classify.Answered)
	}
	return nil
}

// patches has what stands in for a failed run's status.
var patches = map[recovery.Show]a2a.Patch{
	recovery.ShowWorking:  {State: a2a.Working},
	recovery.ShowCanceled: {State: a2a.Canceled},
	recovery.ShowLost: {State: a2a.Failed, Failure: a2a.Failure{
		Verdict: recovery.UnknownOutcome, Text: "The task was sent to the agent again, and what became of that run is unknown.",
	}},
}

var errHasOutput = errors.New("the subscriber has had output of a run that is being replaced")

// reportFailure tells the record of a failed run that the agent has just shown this caller.
func (n *namedTask) reportFailure(ctx context.Context, target upstream.Run, content *a2a.Content, failure *a2a.Failure) (recovery.Show, error) {
	facts := n.call.relay.failureOf(failure)
	facts.At, target.TaskID = content.FailedAt, n.task.Record().CurrentID
	if failure.Verdict == recovery.TaskLost {
		facts.LostTo = n.lostTo
	}
	if facts.At.IsZero() && n.call.task.delivered {
		facts.At = time.Now() // The subscriber has been watching.
	}
	where := recovery.Location{TaskID: target.TaskID, ContextID: content.ContextID, Upstream: target.Upstream}
	show, err := n.task.Failed(ctx, where, facts, n.agent(target))
	if err == nil && show == recovery.ShowWorking && n.call.task.hasOutput {
		err = errHasOutput
	}
	return show, err
}

// currentRun says where to find the task's current run, when no answer has told.
func (n *namedTask) currentRun(ctx context.Context) upstream.Run {
	record := n.task.Record()
	run := upstream.Run{TaskID: record.CurrentID, Upstream: record.Upstream}
	if run.Upstream == "" && n.call.router != nil {
		run.Upstream = n.call.relay.finder.Task(run.TaskID)
	}
	if run.Upstream == "" {
		run.Upstream = n.task.Upstream(ctx)
	}
	return run
}

func (n *namedTask) agent(target upstream.Run) recovery.Agent {
	return agent{n.call.client(), target, n.call.relay, &n.call.record}
}
