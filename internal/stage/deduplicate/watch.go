package deduplicate

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file is how a blocking repeat waits for its task, at little cost to the agent.

// watchKey names the repeats that may share a poll. They share only the moment at which it ends, and each then reads the task for itself.
type watchKey struct {
	deduper                    *Deduper
	claim, credentials, taskID string
}

// awaitChange returns when the task may no longer be working, or the call must wait no longer.
func (r *repeat) awaitChange(ctx context.Context, client *stage.Client, run stage.Run) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if deadline := r.request.Exchange.Deadline(); !deadline.IsZero() {
		// A context with a deadline would make Caddy count the agent as unhealthy.
		defer time.AfterFunc(time.Until(deadline), cancel).Stop()
	}
	key := watchKey{r.Deduper, r.identity.id, r.request.Exchange.Caller().Credentials(), run.TaskID}
	done := make(chan struct{})
	others, isShared := r.Shared.watches.LoadOrStore(key, done)
	if isShared {
		select {
		case <-others.(chan struct{}):
		case <-ctx.Done():
		}
		return
	}
	defer close(done)
	defer r.Shared.watches.Delete(key)
	for pause := range r.looks(ctx) {
		if ctx.Err() != nil || r.isExiting() {
			return
		}
		answer := client.Glance(ctx, run)
		answer.Release()
		if !answer.HasTask() || answer.Task.State != a2a.Working {
			return
		}
		pause.AllowFor(len(answer.Body()))
	}
}
