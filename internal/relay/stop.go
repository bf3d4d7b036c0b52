package relay

import (
	"context"
	"errors"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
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
	operation := n.call.a2a.Operation
	return operation.Sends() || operation == a2a.Cancel || operation == a2a.ChangePushConfig
}

// askStop checks the caller and records the stop, before it is forwarded.
func (n *namedTask) askStop() error {
	c := n.call
	if !n.task.IsStoppable() {
		return nil
	}
	if n.access == unasked {
		target := n.currentRun(c.ctx)
		answer := n.orLost(c.ctx, target, c.client().Peek(c.ctx, target))
		answer.Release()
		// A failed run refuses the call, and is dealt with then.
		if n.task.IsUnread() && answer.Failed == nil && n.mayBeReplacedAnswer(answer) {
			return recovery.ErrUnknownRun
		}
		if n.noteAccess(answer); c.router != nil && answer.HasTask() && n.lostTo == "" {
			c.relay.finder.NoteTask(answer.Task.TaskID, answer.Upstream)
		}
		// Any task that is running or has failed may have a stream on another replica, of which nothing is stored yet.
		n.isSettled = answer.HasTask() && answer.Failed == nil && answer.Task.State != a2a.Working && !n.task.MayRunAgain(c.ctx)
	}
	if n.access != allowed || n.isSettled {
		return nil
	}
	return n.task.AskStop(c.ctx)
}

func (n *namedTask) noteAccess(answer *upstream.Answer) {
	if answer.WasAllowed() {
		n.access = allowed
	} else if !answer.IsWorthRepeating() {
		n.access = denied
	}
}

func (n *namedTask) observeStop(run *run, event *a2a.Event) (mustWait bool) {
	c, failure := n.call, event.Error()
	isCancel := c.a2a.Operation == a2a.Cancel
	switch {
	case n.isReported, n.task.Record().Ending != "" && n.access == unasked:
	case failure != nil && (failure.Refused || failure.NotFound && n.lostTo == "" || failure.Outcome == classify.NotStarted):
		c.unlocked(func() { n.task.StopRefused(c.ctx) })
	case failure != nil && (failure.Class.Retryable() || failure.Outcome == classify.Unknown): // Unless a retry is answered, the stop takes effect by itself.
	case run.isAgentsWholeAnswer(event) && (failure != nil || isCancel && len(event.Failures) > 0):
		n.isReported = true
		return n.access != denied
	case failure == nil && event.Problem == nil && run.response.Status < http.StatusMultipleChoices && (event.Kind != frame.Part || c.task.id != ""):
		n.isReported = true
		var err error
		c.unlocked(func() { _, err = n.task.StopAnswered(c.ctx, isCancel, recovery.Failure{}) })
		// A healthy answer passes even if it could not be recorded, but "canceled" is untrue while a newer run goes on.
		if errors.Is(err, recovery.ErrMissedRun) && isCancel && run.isAgentsWholeAnswer(event) {
			*event = unknownRun(classify.NotStarted)
		}
	}
	return false
}

// settleStop is for a stop that the agent has turned down because of the state that the run is in, or for no reason that we know.
func (n *namedTask) settleStop(run *run) ownWriter {
	c := n.call
	isCancel, mayRunAgain := c.a2a.Operation == a2a.Cancel, n.task.MayRunAgain(c.ctx)
	target := n.currentRun(c.ctx)
	answer := n.orLost(c.ctx, target, c.client().Get(c.ctx, target))
	defer answer.Release()
	var facts recovery.Failure
	switch n.noteAccess(answer); {
	case n.access == denied, answer.HasTask() && answer.Failed == nil && answer.Task.State.IsTerminal() && !mayRunAgain:
		return nil
	case n.access == unasked, isCancel && answer.IsWorthRepeating():
		if mayRunAgain || isCancel && n.task.IsStoppable() && !n.isSettled {
			*run.kept = unknownRun(classify.NotStarted) // The caller must not take the task for ended.
		}
		return nil
	case answer.Failed != nil && mayRunAgain:
		facts = c.relay.failureOf(answer.Failed)
		facts.LostTo = n.lostTo
	}
	isCanceled, err := n.task.StopAnswered(c.ctx, isCancel, facts)
	var body []byte
	if err == nil && isCanceled && answer.HasTask() {
		if err = answer.Patch(patches[recovery.ShowCanceled]); err == nil {
			body = answer.Body
		}
	}
	if err != nil {
		*run.kept = unknownRun(classify.NotStarted)
	}
	if body == nil {
		return nil
	}
	return ownAnswer{reply.OwnHeader(&run.response), body, nil}
}

// ownAnswer is a whole response of the proxy's own.
type ownAnswer struct {
	header http.Header
	body   []byte
	// failure is that of the task in it, if any.
	failure *a2a.Failure
}

func (a ownAnswer) write(_ context.Context, r *run) {
	r.call.request.Lock()
	defer r.call.request.Unlock()
	r.ownVerdict = a.failure
	r.Begin(http.StatusOK, a.header)
	_ = r.Write(a.body) // The run's end finds that the caller has left.
}
