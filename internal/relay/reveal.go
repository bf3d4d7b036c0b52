package relay

import (
	"context"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// This file turns the failures that an agent does not report into ones that it has. It comes before
// every other step, so that retry, recover and the caller treat them as they do any other.

// reveal reports true if the event must be dropped, and the stream made from gets. It needs the request's lock, and may let go of it.
func (r *run) reveal(event *a2a.Event) (mustFollow bool) {
	switch rl := r.call.relay; {
	case event.Kind == frame.Filler && event.Error() == nil:
	case r.own != nil:
		if r.ownVerdict != nil && len(event.Failures) == 1 && event.Error() == nil {
			event.Failures[0] = *r.ownVerdict // On the wire it looks like the agent's own.
		}
	case rl.stall != nil && r.revealStall(event):
		return true
	case rl.hidden != nil && r.call.a2a.Operation == a2a.List:
		r.revealListed(event)
	case rl.hidden != nil:
		r.revealHidden(event)
	}
	return false
}

// revealer does the same for the gets of one client. Its methods must be called without the request's lock.
type revealer struct {
	call   *call
	client *upstream.Client
}

func (v revealer) revealInAnswer(ctx context.Context, run upstream.Run, answer *upstream.Answer) {
	if v.call.relay.stall != nil {
		v.revealStall(ctx, run, answer)
	}
	if v.call.relay.hidden != nil {
		v.revealHidden(answer)
	}
	switch redactor := v.call.relay.redactor; {
	case redactor == nil:
	case answer.Task.State != a2a.Failed:
		answer.DropEarlyCause()
	default:
		if answer.Failed == nil { // Its status has a shape that could not be classified.
			answer.Failed = new(answer.Response.Classify(classify.Evidence{}))
		}
		answer.Redact(redactor.For(&v.client.Call, run.TaskID, answer.Failed))
	}
}

// patchEvent makes a task or a status event a failed one, unless it cannot be edited.
func (r *run) patchEvent(event *a2a.Event, patch a2a.Patch) {
	patch.State = a2a.Failed
	patched, err := r.call.a2a.Dialect.Patch(&r.response, event.Bytes, patch)
	if err != nil {
		event.Problem = err
		return
	}
	event.Bytes, event.Changed, event.Failures = patched, true, []a2a.Failure{patch.Failure}
	event.Progress, event.StatusOnly = a2a.Settled, false
}
