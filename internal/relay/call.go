package relay

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// call is one HTTP exchange with a caller, over all its attempts.
type call struct {
	relay   *Relay
	ctx     context.Context
	started time.Time
	// a2a has no Operation until the request has proved to be A2A.
	a2a    a2a.Call
	record observe.Call
	// identity says who the caller is. It is empty if that is unknown, or if no option asks.
	identity string

	// request's lock is shared with the timers. It guards all that follows, and the current run.
	request   attempt.Request
	intake    intake
	reply     reply.Reply
	keepAlive keepAlive
	task      taskState
	// retrier is nil if the call is never to be retried.
	retrier *retrier
	// recovery is nil unless the call is under recover.
	recovery *underRecovery
	// router is nil unless lb_policy a2a may follow.
	router *router
	// claim is nil unless the call is the first copy of a send under deduplicate, and through unless it is a later one.
	claim   *firstSend
	through caddyhttp.Handler
	// feedsStream says that the call is a get of the proxy's own, whose answer goes into the stream of a repeat.
	feedsStream bool
	// first saves most calls an allocation.
	first run
}

func newCall(rl *Relay, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) *call {
	c := &call{relay: rl, ctx: r.Context(), started: time.Now()}
	c.keepAlive.call, c.intake.request = c, &c.request
	c.request.Init(w, r, next)
	c.reply.Init(w, &c.a2a)
	if rl.ledger != nil || rl.finder.Ledger != nil {
		c.ctx = task.ForOneCall(c.ctx)
	}
	c.record.Begin(c.ctx, rl.observer)
	return c
}

// action is what becomes of an event.
type action uint8

const (
	// deliver sends it to the caller, after all that is held.
	deliver action = iota
	// hold keeps it back, so that a retry can still replace it.
	hold
	// follow finishes the stream from gets of its task.
	follow
	// retryLater sets a failure aside. The caller gets it only if no new attempt follows.
	retryLater
	// consultRecord sets an answer aside, until its task's record tells what the caller is shown.
	consultRecord
	// askNextUpstream drops the answer of an upstream that does not have the task.
	askNextUpstream
	// followInstead drops a subscribe's answer, and makes the whole stream from gets.
	followInstead
)

// serve is a call from start to end, once [Relay.ServeHTTP] has detected it.
func (c *call) serve(run *run) error {
	for {
		var next action
		// events runs the later handlers. It reads their response into events, with a
		// class on each failure, and ends with an error of our own if they break off.
		for event := range run.events {
			if run.reveal(event) {
				next = followInstead
				run.drop(event)
				continue
			}
			released, passes := run.screen(event)
			for _, earlier := range released {
				c.pass(run, earlier, &next)
			}
			if passes {
				c.pass(run, event, &next)
			}
		}
		if next != follow && next != askNextUpstream {
			run.countRetry()
		}
		switch next {
		case follow, followInstead:
			run = run.takeOver(newFollower(run))
		case retryLater:
			if failed := c.retrier.await(run); failed != nil {
				return c.finishWithKept(failed)
			}
			run = c.newRun()
		case askNextUpstream:
			run = c.newRunOf(run.number)
		case consultRecord:
			own := c.recovery.named.consultRecord(run)
			if own == nil {
				return c.finishWithKept(run)
			}
			run = run.takeOver(own)
		default:
			return c.finish(run)
		}
	}
}

// pass takes an event from its redaction to the caller, or wherever else it goes. It sets next unless redact drops the event.
func (c *call) pass(run *run, event *a2a.Event, next *action) {
	if !run.redact(event) {
		return
	}
	run.note(event)
	*next = c.decide(run, event)
	switch *next {
	case hold:
		run.hold(event)
	case deliver:
		c.deliver(run, event)
	case follow:
		run.handOver()
	case retryLater, consultRecord, askNextUpstream, followInstead:
		run.drop(event)
	}
}

func (c *call) decide(run *run, event *a2a.Event) action {
	if c.router != nil && c.router.observe(run, event) {
		return askNextUpstream
	}
	if c.recovery != nil && event.Kind != frame.Filler && c.recovery.observe(run, event) {
		return consultRecord
	}
	if run.isResumableCut(event) && !c.callerLeft() {
		return follow // The task is probably still running, and to read it is safer than to run it again.
	}
	if event.FaultStatus != 0 && run.fault != "" {
		c.record.Fault(run.fault, run.cause)
	}
	if c.retrier == nil {
		return deliver
	}
	return c.retrier.decide(run, event)
}

// deliver sends an event to the caller, after any that are held.
func (c *call) deliver(run *run, event *a2a.Event) {
	if run.mustAbort {
		return
	}
	if c.recovery != nil && event.Kind != frame.Filler {
		c.recovery.beforeDelivery(run, event)
	}
	if c.claim != nil {
		c.claim.observe(run, event)
	}
	if len(event.Failures) == 1 && (c.a2a.Operation != a2a.List || event.Failures[0].IsError) {
		c.reply.RetryAfter = event.Failures[0].Wait
	}
	run.release()
	run.recordFailures(event)
	switch {
	case event.FaultStatus != 0 && run.fault == classify.ConnectionLost && c.reply.IsEventStream() && !c.a2a.Dialect.ReportsCuts(&c.a2a):
		c.reply.OpenEventStream()
		run.state, run.mustAbort = discarding, true
	case event.FaultStatus != 0:
		c.reply.Fail(a2a.Fault{Failure: event.Failures[0], Status: event.FaultStatus})
		run.state = discarding
	case !c.reply.Carries(event):
		c.reply.Fail(run.substitute(event))
		run.state = discarding
	default:
		c.noteDelivery(event.Kind)
		c.reply.Write(event)
		run.watchSilence(event)
	}
}

// noteDelivery frees the request once the caller has had something that no new run could follow.
func (c *call) noteDelivery(kind frame.Kind) {
	if kind == frame.Filler || c.task.released {
		return
	}
	c.task.delivered = true
	if c.recordTask(); c.responseCommitted() {
		c.task.released = true
		c.request.Body.Release()
	}
}

// responseCommitted reports whether the caller has had something that no new run could follow.
func (c *call) responseCommitted() bool {
	return c.task.delivered && (c.task.hasOutput || c.retrier == nil || c.retrier.series.PublicID() == "")
}

// finish ends the response after the last attempt. The error is for Caddy.
func (c *call) finish(run *run) error {
	c.request.Lock()
	defer c.request.Unlock()
	if c.recordTask(); c.claim != nil {
		c.claim.finish(run)
	}
	switch run.ending {
	case complete:
		run.release()
		c.reply.Close(run.trailers)
	case completeThenCut:
		c.reply.CloseAfterCut()
	case ownError:
		return nil
	case callerLeft:
		c.reply.Abandon(attempt.StatusCallerLeft)
	case noResponse:
		c.reply.LeaveToCaddy()
	case aborted:
		c.abortConnection()
	}
	return run.attempt.Err
}

// finishWithKept ends the response with the event that a run set aside.
func (c *call) finishWithKept(run *run) error {
	c.request.Lock()
	defer c.request.Unlock()
	defer c.keepAlive.stop()
	switch {
	case c.reply.Closed():
		return nil
	case c.callerLeft():
		c.reply.Abandon(attempt.StatusCallerLeft)
		return nil
	}
	run.state = holding
	switch c.deliver(run, run.kept); {
	case run.mustAbort:
		c.abortConnection()
	case run.kept.Error() != nil:
		c.reply.Close(run.trailers)
	default:
		c.reply.CloseAfterCut()
	}
	return nil
}

// abortConnection breaks the caller's connection, after what has been written. It does not return.
func (c *call) abortConnection() {
	c.reply.Flush()
	panic(http.ErrAbortHandler) // the only way to have net/http do so
}

// close runs after a panic too, so that no timer outlives the response.
func (c *call) close() {
	c.request.Lock()
	c.keepAlive.stop()
	if c.intake.lingerIfUnfinished(); c.claim != nil {
		c.claim.close()
	}
	c.request.Unlock()
	if c.retrier != nil {
		c.retrier.close()
	}
	c.task.forgetSeen()
	c.request.Body.End()
	c.intake.close()
	c.record.End()
}

// deadline is when the operator wants a send given up, or zero.
func (c *call) deadline() time.Time {
	// A request whose method is still to come may prove to be a send.
	if c.relay.deadline == 0 || c.a2a.Operation != "" && !c.a2a.Operation.Sends() {
		return time.Time{}
	}
	return c.started.Add(c.relay.deadline)
}

// deadlineWithin is the earlier of the operator's deadline and the end of a caller's own limit, of which zero is none.
func (c *call) deadlineWithin(limit time.Duration) time.Time {
	deadline := c.deadline()
	if ends := c.started.Add(limit); limit > 0 && (deadline.IsZero() || ends.Before(deadline)) {
		return ends
	}
	return deadline
}

func (c *call) callerLeft() bool { return c.reply.Err() != nil || c.ctx.Err() != nil }

// mayRepeat reports whether an attempt may be dropped for another.
func (c *call) mayRepeat() bool { return c.retrier != nil || c.router.maySearch() }

// recovers reports whether recover applies to the runs that the call starts or reads, even if only in a dry run.
func (c *call) recovers() bool { return c.relay.recovers && !isSendOfLaterVersion(&c.a2a) }

// isSendOfLaterVersion reports whether a send's task may have its id in places that we do not know, and so could not map.
func isSendOfLaterVersion(call *a2a.Call) bool {
	return call.Operation.Sends() && call.StatedVersion.IsUnknown()
}

func (c *call) isNewSend() bool { return c.a2a.Operation.Sends() && !c.a2a.Bound }

// publicTaskID returns the id that the caller knows its task by, or "".
func (c *call) publicTaskID() string {
	if c.recovery != nil {
		return cmp.Or(c.recovery.publicID, c.task.id)
	}
	return c.task.id
}

func (c *call) recordTask() {
	if id := c.publicTaskID(); id != "" {
		c.record.Task(id)
	}
}

// client makes the proxy's own calls as this caller.
func (c *call) client() *upstream.Client {
	rl := c.relay
	client := &upstream.Client{
		Request: &c.request, Call: c.a2a, Identity: c.identity, MaxMemory: rl.memory.Limit, IsBalanced: c.router != nil, OnGet: c.record.OwnGet,
		NewResponse: func(call *a2a.Call) a2a.Response { return rl.newResponse(call, 0, nil) },
	}
	if c.through != nil {
		client.Through, client.IsBalanced = c.through, false
	} else if rl.reveals() || rl.redactor != nil {
		client.Reveal = revealer{c, client}.revealInAnswer
	}
	return client
}

// unlocked lets go of the request's lock for a call to the store or the agent, so that keep-alives go on meanwhile.
func (c *call) unlocked(do func()) {
	c.request.Unlock()
	defer c.request.Lock()
	do()
}

// afterFunc puts a timer in slot, which calls do under the request's lock unless it
// has been stopped by then. It needs that lock.
func (c *call) afterFunc(slot **time.Timer, after time.Duration, do func()) {
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		c.request.Lock()
		defer c.request.Unlock()
		if *slot == timer {
			*slot = nil
			do()
		}
	})
	*slot = timer
}

func stopTimer(slot **time.Timer) {
	if *slot != nil {
		(*slot).Stop()
		*slot = nil
	}
}
