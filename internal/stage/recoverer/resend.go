package recoverer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// agent implements [recovery.Agent] for the reader of a failed run. A new run may outlive that reader.
type agent struct {
	supervisor *recovery.Supervisor
	client     stage.Client
	failed     stage.Run
}

func (n *namedTask) agentOf(failed stage.Run) recovery.Agent {
	if failed.Session.IsEmpty() {
		failed.Session = n.session
	}
	return agent{supervisor: n.Supervisor, client: *n.client, failed: failed}
}

func (a agent) Inspect(ctx context.Context) recovery.Inspection {
	return a.client.Inspect(ctx, a.failed, false)
}

func (a agent) Load(send *task.Send) (recovery.Resend, error) {
	loaded, err := a.client.Own.Exchange.Load(send)
	if err != nil {
		return nil, err
	}
	return resend{agent: a, loaded: loaded, saved: send.Saved}, nil
}

// resend implements [recovery.Resend].
type resend struct {
	agent
	loaded stage.SavedSend
	saved  time.Time
}

func (r resend) Origin() recovery.Origin { return r.supervisor.OriginOf(r.loaded.Call()) }

func (r resend) Prepare(ctx context.Context, deadline time.Time) (func() recovery.Launch, error) {
	call := r.loaded.Call()
	changes := retargeting(ctx, r.supervisor.Ledger, call)
	if call.Remaining != 0 {
		// A send of format 1 has no deadline.
		changes.Remaining = a2a.TimeLeft(cmp.Or(deadline, r.saved.Add(call.Remaining)))
	}
	prepared, err := r.loaded.Prepare(changes)
	if err != nil {
		return nil, err
	}
	var home, avoid string
	if call.NamesContext {
		home = r.failed.Upstream
	} else {
		avoid = r.failed.Upstream
	}
	return func() recovery.Launch {
		defer prepared.Close()
		defer time.AfterFunc(recovery.StartLimit, prepared.Close).Stop()
		return r.launchOf(r.client.Resend(call, prepared, changes, home, avoid))
	}, nil
}

func (r resend) launchOf(answer *stage.Answer) recovery.Launch {
	defer answer.Release()
	upstream := answer.Response.Upstream
	id := a2a.Storable(answer.Task.TaskID)
	switch {
	case errors.Is(answer.Problem, stage.ErrNotSent):
		r.client.Own.Record.NotRunAgain(answer.Problem)
		return recovery.Launch{Failure: &recovery.Failure{Verdict: classify.Verdict{Class: classify.Internal, Outcome: classify.NotStarted}}}
	case answer.Error != nil:
		return recovery.Launch{Where: recovery.Location{Upstream: upstream}, Failure: new(r.supervisor.FactsOf(answer.Error))}
	case answer.HasTask() && answer.Task.Kind == a2a.TaskContent && id != "":
		where := recovery.Location{TaskID: id, ContextID: answer.Task.ContextID, Upstream: upstream}
		return recovery.Launch{Where: where, HasWorked: answer.Task.State == a2a.Working && answer.ShowsWork()}
	case answer.HasTask() && answer.Task.Kind == a2a.MessageContent:
		where := recovery.Location{ContextID: answer.Task.ContextID, Upstream: upstream}
		return recovery.Launch{Where: where, Reply: recovery.ReplyOf(r.loaded.Call(), answer.Task.Node)}
	}
	return recovery.Launch{Failure: &recovery.Failure{Verdict: recovery.UnknownOutcome}}
}
