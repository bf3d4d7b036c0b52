package relay

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// This file is about a polled task that its upstream has lost, as in a restart.

// lossChecks is how many gets in a row must fail to find a task, in case one address has several replicas behind it.
const lossChecks = 3

var lostTask = a2a.Patch{State: a2a.Failed, Failure: a2a.Failure{Verdict: recovery.TaskLost, Text: "The agent no longer has the task, and what became of it is unknown."}}

func digestsOf(client *upstream.Client) []string {
	return []string{client.Credentials(), client.FormerCredentials()}
}

// mayBeLost reports whether the agent's "not found" need not be this caller's answer. It needs the request's lock, and lets go of it.
func (n *namedTask) mayBeLost() (ok bool) {
	c := n.call
	credentials := digestsOf(c.client())
	c.unlocked(func() { _, ok = n.task.LossFor(c.ctx, credentials) })
	return ok
}

// orLost returns a get's answer, or a failed task in its place if the run's own upstream has lost the task.
func (n *namedTask) orLost(ctx context.Context, run upstream.Run, answer *upstream.Answer) *upstream.Answer {
	if !answer.IsNotFound() {
		return answer
	}
	client := n.call.client()
	loss, ok := n.task.LossFor(ctx, digestsOf(client))
	if !ok {
		return answer
	}
	if !loss.IsRecorded {
		time.Sleep(time.Until(loss.SureAfter))
		for i := 1; i < lossChecks && answer.IsNotFound(); i++ {
			answer.Release()
			answer = client.Get(ctx, run)
		}
		// Another replica may have shown an end since this call read the record.
		if n.task.Refresh(ctx); !answer.IsNotFound() || n.task.Record().CurrentID != run.TaskID {
			return answer
		}
		if loss, ok = n.task.LossFor(ctx, digestsOf(client)); !ok {
			return answer
		}
	}
	answer.Release()
	n.lostTo = loss.LostTo
	return client.StandIn(run.TaskID, loss.ContextID, lostTask)
}

// settleLostGet is consultRecord for a get whose task the agent did not find.
func (n *namedTask) settleLostGet(run *run) ownWriter {
	c, target := n.call, n.currentRun(n.call.ctx)
	answer := n.orLost(c.ctx, target, c.client().Get(c.ctx, target))
	defer answer.Release()
	var err error
	switch {
	case answer.IsWorthRepeating(), n.task.Record().CurrentID != target.TaskID:
		err = recovery.ErrUnknownRun
	case !answer.HasTask():
		return nil
	case answer.Failed != nil:
		var show recovery.Show
		if show, err = n.reportFailure(c.ctx, target, &answer.Task, answer.Failed); err == nil && show != recovery.ShowFailure {
			err = answer.Patch(patches[show])
		}
	}
	if err != nil {
		*run.kept = unknownRun(classify.Answered)
		return nil
	}
	return ownAnswer{reply.OwnHeader(&run.response), answer.Body, answer.Failed}
}
