package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// underRecovery is a call's part in recover. It maps ids both ways, and reports a new send's task.
// Its methods need the request's lock, and let go of it to use the store.
type underRecovery struct {
	call *call
	// named is nil unless the request names a task that may have a record.
	named *namedTask
	// publicID and publicContext are the ids that the response must show in place of the agent's, if any.
	publicID, publicContext string
	// currentID and currentContext are the agent's ids for those that the request names. The second is empty unless it differs.
	currentID, currentContext string
	// firstContext is the one that a new send's caller was given.
	firstContext string
	// setCookies are the Set-Cookie lines of the earlier runs that the caller has seen.
	setCookies []string
	// isAnnounced says that a new send's caller is being told its task's id.
	isAnnounced bool
}

// retarget returns the changes that point an attempt at the current run of each task and context that its request names.
// It fails if the request must not be sent.
func (u *underRecovery) retarget() (changes a2a.Retargeting, err error) {
	c := u.call
	c.unlocked(func() {
		if changes = retargeting(c.ctx, c.relay.supervisor.Ledger, &c.a2a); a2a.IsRecoverable(c.a2a.TaskID) {
			err = u.openNamed()
		}
	})
	if changes.ContextID != "" {
		u.publicContext = c.a2a.ContextID
	}
	if u.named != nil {
		record := u.named.task.Record()
		u.currentID, changes.TaskIDs = record.CurrentID, withAlias(changes.TaskIDs, record)
		if u.showAs(record); record.CurrentContext != "" && c.a2a.ContextID == record.PublicContext {
			changes.ContextID = record.CurrentContext
		}
	}
	u.currentContext = changes.ContextID
	if id := c.retrier.series.PublicID(); id != "" {
		u.publicID, u.publicContext = id, u.firstContext
	}
	return changes, err
}

func (u *underRecovery) openNamed() error {
	c := u.call
	if u.named == nil {
		u.named = &namedTask{call: c, task: c.relay.supervisor.Open(c.ctx, c.a2a.TaskID, &c.record)}
	} else {
		u.named.task.Refresh(c.ctx)
	}
	if u.named.isStop() {
		return u.named.askStop()
	}
	return nil
}

// showAs takes the public ids from a record.
func (u *underRecovery) showAs(record task.Record) {
	if record.CurrentID != record.PublicID {
		u.publicID = record.PublicID
	}
	if record.CurrentContext != "" {
		u.publicContext = record.PublicContext
	}
}

// retargeting looks up the tasks that a call refers to, and the context that it names.
// What cannot be looked up is left as it is, since the agent knows the first run too.
func retargeting(ctx context.Context, ledger *task.Ledger, call *a2a.Call) (changes a2a.Retargeting) {
	if a2a.Storable(call.ContextID) != "" {
		if current, _ := ledger.Context(ctx, call.ContextID); current != call.ContextID {
			changes.ContextID = current
		}
	}
	for _, id := range call.References {
		if !a2a.IsRecoverable(id) {
			continue
		}
		record, err := ledger.Lookup(ctx, id)
		if err != nil && !errors.Is(err, task.ErrUnreadable) {
			break // Each of the others might take as long to fail.
		}
		changes.TaskIDs = withAlias(changes.TaskIDs, record)
	}
	return changes
}

// withAlias leaves ids nil for as long as no id differs.
func withAlias(ids map[string]string, record task.Record) map[string]string {
	if record.CurrentID == record.PublicID {
		return ids
	}
	if ids == nil {
		ids = map[string]string{}
	}
	ids[record.PublicID] = record.CurrentID
	return ids
}

// watchesStatus reports whether the call reads a task whose record has yet to learn of any work. u may be nil.
func (u *underRecovery) watchesStatus() bool {
	return u != nil && u.named != nil && !u.named.isStop() && u.named.task.NeedsWork()
}

// observe reports an event to the task's record. It reports true if the event must wait for [namedTask.consultRecord].
func (u *underRecovery) observe(run *run, event *a2a.Event) bool {
	c := u.call
	if u.named != nil {
		return u.named.observe(run, event)
	}
	if !c.isNewSend() {
		return false
	}
	series, isHealthy := &c.retrier.series, len(event.Failures) == 0
	if where := run.location(); series.NeedsTask() && where.TaskID != "" {
		c.unlocked(func() { series.Started(c.ctx, where) })
	}
	// For a non-blocking send that had to be retried, to be accepted is all that was in doubt.
	isAccepted := run.number > 1 && !run.response.IsStream() && event.Progress == a2a.Running
	if isHealthy && (c.task.hasOutput || event.Progress.Done() || isAccepted) {
		series.Healthy()
	}
	if isHealthy && event.Progress > a2a.Replied && series.IsStored() {
		c.unlocked(func() { series.Finish(c.ctx) })
	}
	return false
}

// beforeDelivery does what must be done before the caller has an event.
func (u *underRecovery) beforeDelivery(run *run, event *a2a.Event) {
	c := u.call
	switch {
	case u.named != nil && event.Error() == nil && run.response.Status < http.StatusMultipleChoices:
		c.reply.Runs = u.named.task.Record().Attempts // Only a caller that is shown the task is told.
	case u.isAnnounced || !c.a2a.Operation.Sends() || c.a2a.TaskID != "":
	case c.task.id != "" || c.task.contextID != "":
		u.announce(run, event)
	}
}

// announce is for the event that tells a send's caller of its new task.
func (u *underRecovery) announce(run *run, event *a2a.Event) {
	c, series := u.call, &u.call.retrier.series
	u.isAnnounced, u.firstContext = true, cmp.Or(u.publicContext, c.task.contextID)
	created := recovery.NewTask{Where: run.location(), Origin: originOf(&c.a2a), PublicContext: u.publicContext}
	told, end := created.Where, recovery.EndAccepted
	told.ContextID = u.firstContext
	if event.Progress.Done() {
		end = recovery.EndAnswered
	}
	c.unlocked(func() {
		c.relay.supervisor.Created(c.ctx, created, &c.record)
		c.retrier.reportAnswer(told, end)
	})
	switch {
	case !c.isNewSend() || !c.recovers() || !a2a.IsRecoverable(c.task.id) || c.task.delivered || len(event.Failures) > 0:
	case run.response.IsStream():
		series.Publish(created.Where)
	case event.Kind == frame.Whole && event.Progress == a2a.Running && c.retrier.mayRetry(false):
		client, target := c.client(), run.target()
		hasWorked := c.task.hasWorked && !c.relay.idempotent
		c.unlocked(func() {
			c.record.SavedSend(u.save(client, target, created.Where.ContextID))
			if hasWorked {
				c.relay.supervisor.Open(c.ctx, target.TaskID, &c.record).Worked(c.ctx)
			}
		})
	}
}

// save keeps a send whose caller will poll.
func (u *underRecovery) save(client *upstream.Client, target upstream.Run, contextID string) task.Place {
	c := u.call
	send, err := client.Save(target)
	if err != nil {
		c.record.NotRunAgain(err)
		return task.Nowhere
	}
	send.Route, send.Tally, send.ContextID = c.relay.supervisor.Route(), c.retrier.series.Tally(), a2a.Storable(contextID)
	send.Tally.Deadline = c.deadlineWithin(c.a2a.Remaining) // A gRPC timeout was for this call alone.
	return c.relay.supervisor.Ledger.Save(c.ctx, target.TaskID, send)
}

// keepCookies has later runs carry those of a run that the caller has seen.
func (u *underRecovery) keepCookies(run *run) {
	if u.call.task.delivered {
		u.setCookies = slices.Concat(u.setCookies, run.setCookies)
	}
}

// endCanceled ends a stream whose task was canceled while it awaited a new run.
func (u *underRecovery) endCanceled(run *run) {
	c := u.call
	canceled := &a2a.Content{TaskID: c.retrier.series.PublicID(), ContextID: u.firstContext, State: a2a.Canceled}
	c.reply.CloseWith(c.a2a.Dialect.EncodeUpdate(&c.a2a, a2a.Update{Kind: a2a.StatusContent, Task: canceled}))
	run.state = discarding
}
