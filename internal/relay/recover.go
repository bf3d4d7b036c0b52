package relay

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// This file has what every call needs under recover. A send's part is in
// recover_send.go, and a get's or a subscribe's in recover_read.go.

const (
	// startLimit is how long a new run may take to name its task, before other callers give it up.
	startLimit = 30 * time.Second
)

// recovery is what a call knows of its task's runs.
type recovery struct {
	// alias has no PublicID unless the call names a task that may be recovered, or its stream has shown one.
	alias task.Alias
	// lookupErr says that alias could not be read, and so names the first run.
	lookupErr error
	// recorded says that the call's effect on the recovery has been stored.
	recorded bool
	// allowed says that the agent has shown this caller the task, and inDoubt that it could not be asked.
	allowed, inDoubt bool

	// ownsAlias says that this call's stream is what runs the task again.
	ownsAlias bool
	upstream  string
	// spentAt is when the budget paid for the current attempt.
	spentAt time.Time
	// nextLook is when a waiting stream next reads its alias.
	nextLook time.Time
}

// aim points an attempt at the current run of each task that its request names. Call it without the lock.
func (c *call) aim(run *run) {
	rec, ids := c.recovery, c.currentIDs(c.a2a.References)
	if a2a.IsRecoverable(c.a2a.TaskID) {
		c.lookUp()
		c.stopBeforeForwarding()
		ids = withAlias(ids, rec.alias)
	}
	if ids == nil && !rec.ownsAlias {
		return
	}
	request, ok := c.request.Copy()
	if !ok {
		return
	}
	aimed, err := c.a2a.Dialect.Retarget(&c.a2a, a2a.OwnRequest{Method: request.Method, URL: request.URL, Body: request.Body}, request.Header, a2a.Retargeting{TaskIDs: ids})
	if err == nil {
		request.URL, request.Body, request.IsCallers, request.SetCookies = aimed.URL, aimed.Body, true, c.setCookies
		run.attempt.Own = &request
	}
}

// currentIDs maps those of the tasks that have been run again to their current runs.
func (c *call) currentIDs(publicIDs []string) (ids map[string]string) {
	for _, id := range publicIDs {
		if !a2a.IsRecoverable(id) {
			continue
		}
		// If it cannot be looked up, the first run is still a task that the agent knows.
		if alias, err := c.relay.tasks.Lookup(c.ctx, id); err == nil {
			ids = withAlias(ids, alias)
		}
	}
	return ids
}

// withAlias leaves ids nil for as long as no id differs.
func withAlias(ids map[string]string, alias task.Alias) map[string]string {
	if alias.CurrentID == alias.PublicID {
		return ids
	}
	if ids == nil {
		ids = map[string]string{}
	}
	ids[alias.PublicID] = alias.CurrentID
	return ids
}

// lookUp reads the alias of the task that the request names.
func (c *call) lookUp() {
	rec, id := c.recovery, c.a2a.TaskID
	alias, err := c.relay.tasks.Lookup(c.ctx, id)
	if err != nil {
		alias = task.Alias{PublicID: id, CurrentID: id, Phase: task.Running}
	}
	c.request.Lock()
	defer c.request.Unlock()
	if rec.alias, rec.lookupErr = alias, err; alias.CurrentID != id {
		c.record.CurrentTask(alias.CurrentID)
	}
}

// publicID returns the id that a response must show in place of the agent's, or "".
func (c *call) publicID() string {
	if rec := c.recovery; rec != nil && (rec.ownsAlias || rec.alias.CurrentID != rec.alias.PublicID) {
		return rec.alias.PublicID
	}
	return ""
}

// update changes the task's alias. It outlasts the caller, whose leaving must be recorded too.
func (c *call) update(change func(*task.Alias) bool) (changed bool, err error) {
	alias, err := c.relay.tasks.Update(context.WithoutCancel(c.ctx), c.recovery.alias.PublicID, func(alias *task.Alias) bool {
		changed = change(alias)
		return changed
	})
	if err != nil {
		return false, err
	}
	if changed {
		c.recovery.alias = alias
	}
	return changed, nil
}

// end rules out any further run. It changes nothing if stillHolds is false of the alias as it is stored.
func (c *call) end(ending task.Ending, result observe.RecoveryResult, stillHolds func(*task.Alias) bool) (held bool, err error) {
	var wasRecovering bool
	_, err = c.update(func(alias *task.Alias) bool {
		if held = stillHolds(alias); !held || alias.Ending == task.Failed || alias.Ending == ending {
			return false
		}
		wasRecovering, alias.Ending = alias.Ending == "" && (alias.Attempts > 1 || alias.Phase != task.Running), ending
		return true
	})
	if err != nil {
		return false, err
	}
	if wasRecovering {
		c.record.Recovered(result)
	}
	if held {
		c.relay.tasks.Forget(context.WithoutCancel(c.ctx), c.recovery.alias.PublicID)
	}
	return held, nil
}

func always(*task.Alias) bool { return true }

// consultRecovery does recovery's part for an event, and reports whether the event is one for [call.recoverRead].
func (c *call) consultRecovery(run *run, event *a2a.Event) bool {
	switch operation := c.a2a.Operation; {
	case c.recovery == nil, event.Kind == frame.Filler:
	case operation.Sends() && !c.a2a.Bound:
		c.noteNewSend(run, event)
	case c.recovery.alias.PublicID == "", operation == a2a.ReadPushConfig:
	case operation == a2a.Get, operation == a2a.Subscribe:
		return c.noteRead(run, event)
	default:
		c.stopRecovery(event)
	}
	return false
}

// stopBeforeForwarding records a call that ends a task's recovery, if the agent lets its caller read the task.
func (c *call) stopBeforeForwarding() {
	operation := c.a2a.Operation
	if stops := operation.Sends() || operation == a2a.Cancel || operation == a2a.ChangePushConfig; stops && c.mayStillRun() && c.mayRead() {
		_, _ = c.end(task.Stopped, observe.RecoveryStopped, always) // The answer is a second chance.
	}
}

// mayRead reports whether the agent shows this caller the task that its request names.
func (c *call) mayRead() bool {
	if rec := c.recovery; !rec.allowed {
		answer := c.client().Peek(c.ctx, c.namedRun())
		defer answer.Release()
		rec.allowed, rec.inDoubt = answer.WasAllowed(), answer.IsWorthRepeating()
	}
	return c.recovery.allowed
}

// namedRun says where to find the current run of the task that the request names.
func (c *call) namedRun() upstream.Run {
	alias := &c.recovery.alias
	run := upstream.Run{TaskID: alias.CurrentID, Upstream: alias.Upstream}
	if streamed, ok := c.relay.streams.Load(alias.PublicID); ok && run.Upstream == "" {
		run.Upstream, _ = streamed.(string)
	}
	if run.Upstream == "" {
		if saved, _ := c.relay.tasks.Saved(c.ctx, alias.PublicID); saved != nil { // Without it, any upstream's answer counts.
			run.Upstream = saved.Upstream
		}
	}
	return run
}

// stopRecovery records a cancel, a push config or a send that continues the task, before its answer goes out.
func (c *call) stopRecovery(event *a2a.Event) {
	rec, failure := c.recovery, event.Error()
	if rec.recorded || rec.alias.Ending == task.Failed ||
		failure != nil && (failure.Refused || failure.NotFound || failure.Outcome == classify.NotStarted) {
		return
	}
	allowed := failure == nil && event.Problem == nil
	if !allowed {
		c.unlocked(func() { allowed = c.mayRead() })
	}
	if !allowed {
		if rec.inDoubt && event.Kind == frame.Whole && !c.task.delivered && c.mayStillRun() {
			*event = unknownRun(classify.NotStarted) // The caller must not take the task for ended.
		}
		return
	}
	// Whether the call could safely be made again, had it reached a run that has been replaced.
	refusedByOldRun := failure != nil && failure.Class == classify.InvalidRequest
	mayRepeat := event.Kind == frame.Whole && !c.task.delivered && (c.a2a.Operation == a2a.Cancel || refusedByOldRun)
	reached := rec.alias.CurrentID
	held, err := c.end(task.Stopped, observe.RecoveryStopped, func(alias *task.Alias) bool {
		return !mayRepeat || alias.CurrentID == reached && !isStarting(alias)
	})
	// A healthy answer passes even if it could not be recorded.
	if !held && mayRepeat && (err == nil || failure != nil || rec.alias.Phase != task.Running) {
		*event = unknownRun(classify.NotStarted)
		return
	}
	rec.recorded = true
}

// isStarting reports whether a new run is on its way to the agent.
func isStarting(alias *task.Alias) bool {
	return alias.Phase == task.Starting && alias.Ending != task.Failed && time.Now().Before(alias.Due)
}

// unknownRun is the error that stands in for an answer which may be about a run that has been replaced.
func unknownRun(outcome classify.Outcome) a2a.Event {
	verdict := classify.Verdict{Class: classify.Transient, Source: classify.SourceProxy, Rule: "unknown-run", Outcome: outcome}
	failure := a2a.Failure{Verdict: verdict, Text: "The task's current state could not be determined.", IsError: true}
	return a2a.Event{Failures: []a2a.Failure{failure}, FaultStatus: http.StatusServiceUnavailable}
}

// keep sets a failure aside, since the caller still gets it if no new run follows.
func (r *run) keep(event *a2a.Event) {
	r.kept = new(*event)
	r.kept.Bytes, r.kept.Failures = bytes.Clone(event.Bytes), slices.Clone(event.Failures)
	r.call.keptMemory.Charge(len(event.Bytes))
}

// finishWithKept ends the response of a dropped run after all.
func (c *call) finishWithKept(run *run) error {
	c.request.Lock()
	defer c.request.Unlock()
	defer run.held.memory.Release()
	if run.kept == nil || c.callerLeft() {
		c.keepAlive.stop()
		c.reply.Abandon(attempt.StatusCallerLeft)
		return nil
	}
	run.state = holding
	c.deliver(run, run.kept)
	switch c.keepAlive.stop(); {
	case run.mustTear:
		c.tear()
	case run.kept.Error() != nil:
		c.reply.Close(run.trailers)
	default:
		c.reply.CloseAfterCut()
	}
	return nil
}
