package recoverer

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file is about a polled task that its upstream has lost, as in a restart.

// lossChecks is how many gets in a row must fail to find a task, in case one address has several replicas behind it.
const lossChecks = 3

var lostTask = a2a.Patch{State: a2a.Failed, Failure: a2a.Failure{Verdict: recovery.TaskLost, Text: "The agent no longer has the task, and what became of it is unknown."}}

// loss reports false unless this caller may be told that the task is lost.
func (n *namedTask) loss(ctx context.Context) (recovery.Loss, bool) {
	caller := n.request.Exchange.Caller()
	return n.task.LossFor(ctx, []string{caller.Credentials(), caller.FormerCredentials()})
}

// mayBeLost reports whether the agent's "not found" need not be this caller's answer.
func (n *namedTask) mayBeLost(ctx context.Context) bool {
	_, mayBeTold := n.loss(ctx)
	return mayBeTold
}

// orLost returns a get's answer, or a failed task in its place if the run's own upstream has lost the task.
func (n *namedTask) orLost(ctx context.Context, run stage.Run, answer *stage.Answer) *stage.Answer {
	if !answer.IsNotFound() {
		return answer
	}
	loss, mayBeTold := n.loss(ctx)
	if !mayBeTold {
		return answer
	}
	if !loss.IsRecorded {
		time.Sleep(time.Until(loss.SureAfter))
		if run.Session.IsEmpty() {
			n.session = loss.Session
			run.Session = loss.Session
		}
		for i := 1; i < lossChecks && answer.IsNotFound(); i++ {
			answer.Release()
			answer = n.client.Get(ctx, run)
		}
		// Another replica may have shown an end since this call read the record.
		n.task.Refresh(ctx)
		if !answer.IsNotFound() || n.task.Record().CurrentID != run.TaskID {
			return answer
		}
		loss, mayBeTold = n.loss(ctx)
		if !mayBeTold {
			return answer
		}
	}
	answer.Release()
	n.lostTo = loss.LostTo
	return n.client.StandIn(run.TaskID, loss.ContextID, lostTask)
}

// settleLostGet ends a get whose task the agent did not find.
func (n *namedTask) settleLostGet(ctx context.Context, kept *stage.Event) {
	run := n.currentRun(ctx)
	answer := n.orLost(ctx, run, n.client.Get(ctx, run))
	defer answer.Release()
	var err error
	switch {
	case answer.IsWorthRepeating(), n.task.Record().CurrentID != run.TaskID:
		err = recovery.ErrUnknownRun
	case !answer.HasTask():
		n.deliverLast(kept)
		return
	case answer.Failed != nil:
		var show recovery.Show
		show, err = n.reportFailure(ctx, run, answer.Task, answer.Failed)
		if err == nil && show != recovery.ShowFailure {
			err = n.show(ctx, answer, show, false)
		}
	case answer.Task.State != a2a.Working:
		n.task.Finished(ctx)
	}
	if err != nil {
		n.deliverLast(kept.Response.UnknownRun(classify.Answered))
		return
	}
	n.deliverAnswer(kept.Response, answer)
}
