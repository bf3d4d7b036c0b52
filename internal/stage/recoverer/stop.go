package recoverer

import (
	"context"
	"errors"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// A stop is a cancel, a change to a push config or a send that continues the task. No new run may follow one.
// It changes the record only if the agent shows its caller the task, or accepts the call.

// access is what the agent has said of a caller's right to read the task.
type access uint8

const (
	unasked access = iota
	allowed
	denied
)

func (n *namedTask) isStop() bool {
	operation := n.request.Call.Operation
	return operation.Sends() || operation == a2a.Cancel || operation == a2a.ChangePushConfig
}

// askStop checks the caller and records the stop, before the call is forwarded. It fails if the call must not be sent.
func (n *namedTask) askStop(ctx context.Context) error {
	if !n.task.IsStoppable() {
		return nil
	}
	if n.access == unasked {
		run := n.currentRun(ctx)
		answer := n.orLost(ctx, run, n.client.Peek(ctx, run))
		answer.Release()
		// A failed run refuses the call, and is dealt with then.
		if n.task.IsUnread() && answer.Failed == nil && n.mayBeReplacedAnswer(answer) {
			return recovery.ErrUnknownRun
		}
		n.noteAccess(answer)
		// Any task that is running or has failed may have a stream on another replica, of which nothing is stored yet.
		n.isSettled = answer.HasTask() && answer.Failed == nil && answer.Task.State != a2a.Working && !n.task.MayRunAgain(ctx)
	}
	if n.access != allowed || n.isSettled {
		return nil
	}
	return n.task.AskStop(ctx)
}

func (n *namedTask) noteAccess(answer *stage.Answer) {
	if answer.WasAllowed() {
		n.access = allowed
	} else if !answer.IsWorthRepeating() {
		n.access = denied
	}
}

func (n *namedTask) observeStop(ctx context.Context, event *stage.Event) (_ *stage.Event, mustWait bool) {
	failure := event.Error()
	isCancel := n.request.Call.Operation == a2a.Cancel
	switch {
	case n.isReported, n.task.Record().Ending != "" && n.access == unasked:
	case failure != nil && (failure.Refused || failure.LacksPush || failure.NotFound && n.lostTo == "" || failure.Outcome == classify.NotStarted):
		n.task.StopRefused(ctx)
	case failure != nil && (failure.Class.Retryable() || failure.Outcome == classify.Unknown): // Unless a retry is answered, the stop takes effect by itself.
	case n.isAgentsWholeAnswer(event) && (failure != nil || isCancel && len(event.Failures) > 0):
		n.isReported = true
		return event, n.access != denied
	case failure == nil && event.Problem == nil && event.Response.Status < http.StatusMultipleChoices && (event.Kind != frame.Part || event.TaskID != ""):
		n.isReported = true
		_, err := n.task.StopAnswered(ctx, isCancel, recovery.Failure{})
		// A healthy answer passes even if it could not be recorded, but "canceled" is untrue while a newer run goes on.
		if errors.Is(err, recovery.ErrMissedRun) && isCancel && n.isAgentsWholeAnswer(event) {
			return event.Response.UnknownRun(classify.NotStarted), false
		}
	}
	return event, false
}

// settleStop is for a stop that the agent has turned down because of the state that the run is in, or for no reason that we know.
func (n *namedTask) settleStop(ctx context.Context, kept *stage.Event) {
	isCancel := n.request.Call.Operation == a2a.Cancel
	mayRunAgain := n.task.MayRunAgain(ctx)
	run := n.currentRun(ctx)
	answer := n.orLost(ctx, run, n.client.Get(ctx, run))
	defer answer.Release()
	n.noteAccess(answer)
	var facts recovery.Failure
	switch {
	case n.access == denied, answer.HasTask() && answer.Failed == nil && answer.Task.State.IsTerminal() && !mayRunAgain:
		n.deliverLast(kept)
		return
	case n.access == unasked, isCancel && answer.IsWorthRepeating():
		if mayRunAgain || isCancel && n.task.IsStoppable() && !n.isSettled {
			kept = kept.Response.UnknownRun(classify.NotStarted) // The caller must not take the task for ended.
		}
		n.deliverLast(kept)
		return
	case answer.Failed != nil && mayRunAgain:
		facts = n.Supervisor.FactsOf(answer.Failed)
		facts.LostTo = n.lostTo
	}
	isCanceled, err := n.task.StopAnswered(ctx, isCancel, facts)
	showsCanceled := err == nil && isCanceled && answer.HasTask()
	if showsCanceled {
		err = answer.Patch(patches[recovery.ShowCanceled])
	}
	switch {
	case err != nil:
		n.deliverLast(kept.Response.UnknownRun(classify.NotStarted))
	case showsCanceled:
		n.deliverAnswer(kept.Response, answer)
	default:
		n.deliverLast(kept)
	}
}
