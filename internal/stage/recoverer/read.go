package recoverer

import (
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// This file has the gets and the subscribes. A failure that either shows may start a new run.

func (n *namedTask) observeRead(ctx context.Context, event *stage.Event) (_ *stage.Event, mustWait bool) {
	n.hasOutput = n.hasOutput || event.StreamsOutput()
	failure := event.Error()
	switch {
	case n.mayBeReplacedEvent(event):
		return event.Response.UnknownRun(classify.Answered), false
	case failure != nil:
		return event, n.isAgentsWholeAnswer(event) && n.mayOutliveError(ctx, failure)
	case len(event.Failures) == 0:
		return n.observeHealthy(ctx, event), false
	case event.IsFinal: // The record has been consulted already.
		return event, false
	case event.Kind == frame.Whole && !event.IsUnheld:
		return event, true
	}
	// The task is too large to hold, so its failure is on its way to the caller.
	facts := n.Supervisor.FactsOf(&event.Failures[0])
	facts.Obstacle = retry.TooLarge
	show, _ := n.task.Failed(ctx, recovery.Location{}, facts, n.agentOf(event.Response.RunOf(n.task.Record().CurrentID)))
	if show != recovery.ShowFailure {
		return event.Response.End(stage.Aborted), false
	}
	return event, false
}

// mayOutliveError reports whether the task may go on, although the agent has answered a read of it with an error.
func (n *namedTask) mayOutliveError(ctx context.Context, failure *a2a.Failure) bool {
	// An agent refuses a subscribe to a task that has ended, as a failed run has. Some say that it is not found.
	isRefusedAsEnded := n.request.Call.Operation == a2a.Subscribe && !failure.Refused && !failure.Class.Retryable()
	if isRefusedAsEnded && (n.task.IsUnread() || n.task.Record().HasReplied || n.task.MayRunAgain(ctx)) {
		return true
	}
	return failure.NotFound && n.mayBeLost(ctx)
}

func (n *namedTask) observeHealthy(ctx context.Context, event *stage.Event) *stage.Event {
	switch {
	case n.isReported:
	case event.Progress.Done():
		n.isReported = true
		n.task.Finished(ctx)
	case n.hasOutput:
		// If that fails, this subscriber at least is not moved on to a new run.
		n.isReported = true
		n.task.Delivered(ctx)
	case n.request.FeedsStream && showsOutput(event):
		// That stream cannot tell one run from the next, so it gets no output that another run may follow.
		isLast := n.task.Delivered(ctx)
		if !isLast {
			return event.Response.UnknownRun(classify.Answered)
		}
	case event.Progress == a2a.Running:
		n.task.Running(false)
		if n.task.NeedsWork() && statusShowsWork(event) {
			n.task.Worked(ctx)
		}
	}
	return event
}

func showsOutput(event *stage.Event) bool {
	content, err := event.Content()
	return err == nil && content.HasOutput(nil, event.Response.Progress)
}

// statusShowsWork looks only at the status of a working task. The artifacts and the history are read once the task has failed.
func statusShowsWork(event *stage.Event) bool {
	if !event.Output {
		return false
	}
	content, err := event.Content()
	return err == nil && (&a2a.Content{State: content.State, Message: content.Message}).ShowsWork(nil, event.Response.Progress)
}

// settleRead ends a get or a subscribe whose failure or error has been set aside.
func (n *namedTask) settleRead(ctx context.Context, kept *stage.Event) {
	switch {
	case kept.Error() == nil:
		n.settleFailure(ctx, kept)
	case n.request.Call.Operation == a2a.Get:
		n.settleLostGet(ctx, kept)
	default:
		n.settleRefusedSubscribe(ctx, kept)
	}
}

func (n *namedTask) settleFailure(ctx context.Context, kept *stage.Event) {
	failure := kept.Failure()
	show := recovery.ShowWorking
	content, err := kept.Content()
	if err == nil {
		show, err = n.reportFailure(ctx, kept.Response.RunOf(""), content, failure)
	}
	switch {
	case err != nil, show == recovery.ShowFailure:
	case n.request.Call.Operation == a2a.Subscribe:
		n.follow(ctx, kept.Response)
		return
	default:
		err = n.show(ctx, kept, show, failure.OutputIsWords() || n.request.FeedsStream && show == recovery.ShowWorking)
	}
	if err != nil {
		kept = kept.Response.UnknownRun(classify.Answered)
	}
	n.deliverLast(kept)
}

// settleRefusedSubscribe follows the task if its run has failed. A caller that may not read the task keeps the agent's answer.
func (n *namedTask) settleRefusedSubscribe(ctx context.Context, kept *stage.Event) {
	run := n.currentRun(ctx)
	answer := n.orLost(ctx, run, n.client.Peek(ctx, run))
	answer.Release()
	switch {
	case n.task.IsUnread() && n.mayBeReplacedAnswer(answer):
		kept = kept.Response.UnknownRun(classify.Answered)
	case n.task.IsUnread() && answer.HasTask() && answer.Task.State.IsTerminal():
	case answer.HasTask(), answer.IsWorthRepeating():
		n.follow(ctx, kept.Response)
		return
	}
	n.deliverLast(kept)
}

// patches has what stands in for a failed run's status.
var patches = map[recovery.Show]a2a.Patch{
	recovery.ShowWorking:  {State: a2a.Working},
	recovery.ShowCanceled: {State: a2a.Canceled},
	recovery.ShowLost: {State: a2a.Failed, Failure: a2a.Failure{
		Verdict: recovery.UnknownOutcome, Text: "The task was sent to the agent again, and what became of that run is unknown.",
	}},
}

var replyGone = a2a.Patch{State: a2a.Failed, Failure: a2a.Failure{
	Verdict: recovery.UnknownOutcome, Text: "The task was sent to the agent again and answered, and that answer is no longer available.",
}}

// patchable is an event or an answer.
type patchable interface{ Patch(a2a.Patch) error }

// show makes a failed run's task what the record says that its callers are to see. dropsWork also takes out what the run has done.
func (n *namedTask) show(ctx context.Context, failed patchable, show recovery.Show, dropsWork bool) error {
	patch := patches[show]
	patch.DropsWork = dropsWork
	if show != recovery.ShowReply {
		return failed.Patch(patch)
	}
	reply, isAvailable, err := n.task.Reply(ctx, n.request.Call)
	switch {
	case err != nil:
		return err
	case !isAvailable:
		return failed.Patch(replyGone)
	}
	return failed.Patch(a2a.Patch{State: a2a.Completed, Reply: reply, DropsWork: true})
}

var errHasOutput = errors.New("the subscriber has had output of a run that is being replaced")

// reportFailure tells the record of a failed run that the agent has just shown this caller.
func (n *namedTask) reportFailure(ctx context.Context, run stage.Run, content *a2a.Content, failure *a2a.Failure) (recovery.Show, error) {
	run.TaskID = n.task.Record().CurrentID
	facts := n.Supervisor.FactsOf(failure)
	facts.At = content.FailedAt
	if failure.Verdict == recovery.TaskLost {
		facts.LostTo = n.lostTo
	}
	if facts.At.IsZero() && n.isDelivered {
		facts.At = time.Now() // The subscriber has been watching.
	}
	where := recovery.Location{TaskID: run.TaskID, ContextID: content.ContextID, Upstream: run.Upstream}
	show, err := n.task.Failed(ctx, where, facts, n.agentOf(run))
	if err == nil && (show == recovery.ShowWorking || show == recovery.ShowReply) && n.hasOutput {
		err = errHasOutput
	}
	return show, err
}
