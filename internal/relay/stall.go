package relay

import (
	"cmp"
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stall"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// readsPerStall is how often a silent stream's task is read within the stall limit. The first read starts the clock.
const readsPerStall = 4

// revealStall is the part of [run.reveal] for a task that has stood still.
func (r *run) revealStall(event *a2a.Event) (mustFollow bool) {
	c, watcher := r.call, r.call.relay.stall
	operation := c.a2a.Operation
	if operation != a2a.Get && operation != a2a.Subscribe && !operation.Sends() || event.FaultStatus != 0 {
		return false
	}
	if c.relay.dryRun {
		r.rehearseStall(event)
		return false
	}
	isFirst := c.task.id == ""
	if !isFirst && event.Progress != a2a.Settled || !c.request.Isolated() {
		return false
	}
	target := r.target()
	if target.TaskID = cmp.Or(event.TaskID, target.TaskID); target.TaskID == "" {
		return false
	}
	if isFirst && operation.Sends() && event.Error() == nil {
		watcher.Clock.Moved(target, time.Now())
	}
	switch {
	case isFirst && operation.Sends() && c.a2a.TaskID == "":
		c.unlocked(func() { watcher.Created(c.ctx, target) })
	case event.Kind != frame.Whole:
	case operation == a2a.Subscribe && !c.task.hasEvents:
		// The agent refuses a subscribe to a task that it has canceled, and keeps one open if it has not.
		client := c.client()
		c.unlocked(func() { mustFollow = watcher.IsRecorded(c.ctx, target) && isStalled(client.Get(c.ctx, target)) })
	case event.Error() == nil && (operation == a2a.Get || event.Progress == a2a.Settled):
		sight, ok := r.sightOf(event, target)
		var failure *a2a.Failure
		if ok {
			c.unlocked(func() { failure = watcher.Check(c.ctx, sight) })
		}
		if failure != nil {
			r.patchEvent(event, a2a.Patch{Failure: *failure})
		}
	}
	return mustFollow
}

func isStalled(answer *upstream.Answer) bool {
	answer.Release()
	return answer.Failed != nil && answer.Failed.Rule == stall.Rule
}

func (r *run) sightOf(event *a2a.Event, target upstream.Run) (sight stall.Sight, ok bool) {
	content, err := r.call.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	sight = stall.Sight{Client: r.call.client(), Run: target, ContextID: content.ContextID, Task: &content, IsStatusOnly: r.call.a2a.ReadsStatusOnly}
	if r.response.Renames() {
		sight.ContextID = event.ContextID
	}
	return sight, err == nil && event.Problem == nil && content.State != a2a.NoState
}

func (v revealer) revealStall(ctx context.Context, run upstream.Run, answer *upstream.Answer) {
	run.Upstream = answer.Upstream
	sight := stall.Sight{Client: v.client, Run: run, ContextID: answer.Task.ContextID, Task: &answer.Task, HasHistory: true}
	if failure := v.call.relay.stall.Check(ctx, sight); failure != nil {
		_ = answer.Patch(a2a.Patch{State: a2a.Failed, Failure: *failure}) // It has just been read as a task.
	}
}

// rehearseStall counts a polled task that has not changed, and a stream that has been silent, for the limit.
func (r *run) rehearseStall(event *a2a.Event) {
	c, watcher := r.call, r.call.relay.stall
	taskID := cmp.Or(c.task.id, event.TaskID)
	count := func() { c.record.Failure(new(stall.Failure(taskID, false))) }
	switch {
	case r.response.IsStream() && taskID != "" && c.task.progress.After(event, c.a2a.Bound) == a2a.Running:
		r.startTimer(watcher.Limit, count)
	case r.response.IsStream():
		r.stopTimer()
	case c.a2a.Operation == a2a.Get && event.Kind == frame.Whole && event.Error() == nil:
		if sight, ok := r.sightOf(event, upstream.Run{TaskID: taskID, Upstream: r.attempt.Upstream()}); ok && watcher.Rehearse(sight) {
			count()
		}
	}
}

// silenceLimit is how long a stream may be silent before its task is read.
func (rl *Relay) silenceLimit() time.Duration {
	if rl.stall != nil {
		return min(rl.patience, rl.stall.Limit/readsPerStall)
	}
	return rl.patience
}
