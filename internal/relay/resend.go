package relay

import (
	"cmp"
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// agent implements [recovery.Agent] for the reader of a failed run.
type agent struct {
	client   *upstream.Client
	failed   upstream.Run
	relay    *Relay
	reporter recovery.Reporter
}

func (a agent) Inspect(ctx context.Context) recovery.Inspection {
	return inspect(ctx, a.client, a.failed, false)
}

func (a agent) Load(saved *task.Send) (recovery.Resend, error) {
	loaded, err := a.client.Load(saved)
	if err != nil {
		return nil, err
	}
	return resend{a, loaded, saved.Saved}, nil
}

// resend implements [recovery.Resend].
type resend struct {
	agent
	loaded *upstream.Resend
	saved  time.Time
}

func (r resend) Origin() recovery.Origin { return originOf(&r.loaded.Call) }

func (r resend) Prepare(ctx context.Context, deadline time.Time) (func() recovery.Launch, error) {
	call := &r.loaded.Call
	changes := retargeting(ctx, r.relay.supervisor.Ledger, call)
	if call.Remaining != 0 {
		// A send of format 1 has no deadline.
		changes.Remaining = remainingUntil(cmp.Or(deadline, r.saved.Add(call.Remaining)))
	}
	route, finder := &affinity.Route{Avoid: r.failed.Upstream}, r.relay.finder
	if call.NamesContext {
		route = &affinity.Route{Home: r.failed.Upstream}
	}
	send, err := r.loaded.Prepare(changes, route, recovery.StartLimit)
	return func() recovery.Launch {
		launch := r.launchOf(send())
		if where := launch.Where; route.IsUsed && launch.Failure == nil && where.ContextID != "" {
			finder.Remember(where.ContextID, where.Upstream)
			finder.Record(context.WithoutCancel(ctx), where.ContextID, where.Upstream, affinity.Placement{})
		}
		return launch
	}, err
}

func (r resend) launchOf(answer *upstream.Answer, err error) recovery.Launch {
	if err != nil {
		r.reporter.NotRunAgain(err)
		return recovery.Launch{Failure: &recovery.Failure{Verdict: classify.Verdict{Class: classify.Internal, Outcome: classify.NotStarted}}}
	}
	defer answer.Release()
	switch id := a2a.Storable(answer.Task.TaskID); {
	case answer.Error != nil:
		return recovery.Launch{Where: recovery.Location{Upstream: answer.Upstream}, Failure: new(r.relay.failureOf(answer.Error))}
	case answer.HasTask() && answer.Task.Kind == a2a.TaskContent && id != "":
		where := recovery.Location{TaskID: id, ContextID: answer.Task.ContextID, Upstream: answer.Upstream}
		return recovery.Launch{Where: where, HasWorked: answer.Task.State == a2a.Working && answer.ShowsWork()}
	}
	return recovery.Launch{Failure: &recovery.Failure{Verdict: recovery.UnknownOutcome}}
}
