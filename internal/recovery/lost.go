package recovery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// TaskLost is the verdict on a polled task that its own upstream no longer has.
var TaskLost = classify.Verdict{Class: classify.Internal, Source: classify.SourceProxy, Rule: "task-lost", Outcome: classify.Unknown}

// storeLag is how long after its start a task may not be in its agent's store yet.
const storeLag = time.Second

// Loss is what a caller may be told of a task that the agent does not find.
type Loss struct {
	// LostTo goes into the [Failure], and ContextID is the agent's id for the task's context.
	LostTo, ContextID string
	// Session has the session ids of the task's send, without which a platform may not find the task.
	Session httpmsg.Session
	// IsRecorded says that an earlier read has made sure of it. Otherwise that can be done from SureAfter.
	IsRecorded bool
	SureAfter  time.Time
}

// LossFor takes the digests that stand for a caller, the current form first. It reports false unless that caller has sent the task, and no end of it has been shown.
// The agent cannot say who may read a task that it has lost, so no one else learns that there was one.
func (t *Task) LossFor(ctx context.Context, credentials []string) (loss Loss, ok bool) {
	r := &t.record
	digestOf := func(credentials string) string { return task.Digest(r.PublicID + " " + credentials) }
	loss = Loss{LostTo: digestOf(credentials[0]), ContextID: cmp.Or(r.CurrentContext, r.PublicContext)}
	loss.IsRecorded = slices.ContainsFunc(credentials, func(one string) bool { return r.LostTo == digestOf(one) })
	if loss.IsRecorded || t.lookupErr != nil || r.Ending != "" {
		return loss, loss.IsRecorded
	}
	saved, _ := t.Ledger.Saved(ctx, r.PublicID) // Without it, the agent's own answer stands.
	isSenders := func(one string) bool { return slices.Contains(saved.Credentials[:], one) }
	if saved == nil || !slices.ContainsFunc(credentials, isSenders) || !t.Group.isSameDirective(saved.Route, t.Route) {
		return loss, false
	}
	loss.ContextID = cmp.Or(loss.ContextID, saved.ContextID)
	loss.Session = loss.Session.After(saved.Header)
	loss.SureAfter = saved.Saved.Add(storeLag)
	if r.Run > 0 {
		loss.SureAfter = r.Updated.Add(storeLag)
	}
	return loss, true
}

// mayBeSavedElsewhere reports whether another replica may have the task's send in its memory, and would run it again if the agent lost the task.
func (t *Task) mayBeSavedElsewhere(ctx context.Context) bool {
	if !t.Policy.Idempotent || t.Ledger.Secret != "" || t.record.Ending != "" {
		return false
	}
	saved, _ := t.Ledger.Saved(ctx, t.record.PublicID) // Memory does not fail.
	return saved == nil
}
