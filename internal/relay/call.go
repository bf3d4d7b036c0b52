package relay

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// call is one caller's call, over all its attempts.
type call struct {
	relay   *Relay
	ctx     context.Context
	started time.Time
	// a2a has no Operation until the request has proved to be A2A.
	a2a    a2a.Call
	record observe.Call

	// request's lock is shared with the timers. It guards all that follows, and the current run.
	request attempt.Request
	intake  intake
	reply   reply.Reply
	task    taskState
	// retries is nil if the call is never to be retried.
	retries *retries
	// recovery is nil without recover.
	recovery  *recovery
	keepAlive keepAlive
	// setCookies are the Set-Cookie lines of the answers that the caller has had, or will have.
	setCookies []string
	// keptMemory counts the latest failure that a run has set aside.
	keptMemory memory.Lease
	// first saves most calls an allocation.
	first run
}

// taskState is what is known of the call's task.
type taskState struct {
	// id is the agent's, for the current run.
	id       string
	progress a2a.Progress
	// stated is the progress of the latest event that had any. progress also allows for what may follow.
	stated a2a.Progress
	// output says that the agent has produced an artifact or a message.
	output bool
	// delivered says that the caller has been sent some of the response.
	delivered bool
	// released says that the request has been freed for that reason.
	released bool
	// ended says that the stream has had the event that ends it.
	ended bool
	// seen is nil unless streams are resumed.
	seen *resume.Seen

	// Under recover: contextID is the first run's, work says that a run has used a tool or made an
	// artifact, and final that the caller has had something which rules a new run out.
	contextID   string
	work, final bool
}

// serve is a call from start to end, once [Relay.ServeHTTP] has detected it.
func (c *call) serve() error {
	for run := c.newRun(); ; {
		var step retry.Step
		// events runs the later handlers. It reads their response into events, with a
		// class on each failure, and ends with an error of our own if they break off.
		for event := range run.events {
			c.note(run, event)
			switch step = c.decide(run, event); step.Action {
			case retry.Hold:
				c.hold(run, event)
			case retry.Deliver:
				c.deliver(run, event)
			case retry.RunAgain:
				run.drop(event, step.Wait)
			case retry.Recover, retry.Inspect:
				run.keep(event)
				run.drop(event, drainLimit)
			case retry.Follow:
				c.handOver(run)
			}
		}
		if step.Action == retry.Inspect {
			if step = c.inspect(run); step.Action != retry.RunAgain {
				c.recordRetry(run)
				return c.finishWithKept(run)
			}
		}
		switch step.Action {
		case retry.Follow:
			run = c.newFollowingRun(run)
		case retry.RunAgain:
			if c.recordRetry(run); !c.awaitRetry(run) {
				return c.finishWithKept(run)
			}
			run = c.newRun()
		case retry.Recover:
			if c.recordRetry(run); !c.recoverRead(run) {
				return c.finishWithKept(run)
			}
			run = c.newFollowingRun(run)
		default:
			c.recordRetry(run)
			return c.finish(run)
		}
	}
}

// note records what an event says of the task.
func (c *call) note(run *run, event *a2a.Event) {
	if event.Problem != nil {
		c.record.PassedThrough(event.Problem)
	}
	c.task.id = cmp.Or(c.task.id, event.TaskID)
	c.noteContent(run, event)
	c.task.stated = cmp.Or(event.Progress, c.task.stated)
	c.task.output = c.task.output || event.Output
	c.task.progress = c.task.progress.After(event, c.a2a.Bound && c.a2a.Operation.Sends())
	if event.Progress > a2a.Replied {
		c.task.ended = !event.NotFinal || len(event.Failures) > 0
	}
	if c.recovery != nil && event.Kind != frame.Filler && event.Error() == nil && run.response.Status < http.StatusMultipleChoices {
		c.reply.Runs = c.recovery.alias.Attempts // Only a caller that is shown the task is told.
	}
	for i := range event.Failures {
		failure := &event.Failures[i]
		failure.TaskID = cmp.Or(run.response.PublicID, c.publicID(), failure.TaskID, c.task.id)
		run.failed = run.failed || failure.IsError || c.a2a.Operation.Sends()
		run.failures++
	}
}

// deliver sends an event to the caller, after any that are held.
func (c *call) deliver(run *run, event *a2a.Event) {
	if run.mustTear {
		return
	}
	if len(event.Failures) > 0 && c.endOwnRecovery(true) != nil && event.Error() == nil {
		*event = unknownRun(classify.Answered) // A later get might show the task as working.
	}
	if len(event.Failures) == 1 && (c.a2a.Operation != a2a.List || event.Failures[0].IsError) {
		c.reply.RetryAfter = event.Failures[0].Wait
	}
	c.release(run)
	c.recordFailures(run, event)
	switch {
	case event.FaultStatus != 0 && run.fault == classify.ConnectionLost && c.reply.IsEventStream() && !c.a2a.Dialect.ReportsCuts(&c.a2a):
		c.reply.OpenEventStream()
		run.state, run.mustTear = discarding, true
	case event.FaultStatus != 0:
		c.reply.Fail(a2a.Fault{Failure: event.Failures[0], Status: event.FaultStatus})
		run.state = discarding
	case !c.reply.Carries(event):
		c.reply.Fail(c.substitute(run, event))
		run.state = discarding
	default:
		c.noteDelivery(run, event.Kind)
		c.reply.Write(event)
		run.watchSilence(event)
	}
}

// handOver ends a run whose stream was cut, and leaves the caller ready for more events.
func (c *call) handOver(run *run) {
	c.deliver(run, &a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	c.noteLastStatus(run)
	run.stopTimer()
	if c.recordTask(); run.lastEventIsOpen {
		c.reply.EndEvent()
	}
	run.state = dropped
}

// noteDelivery frees the request once the caller has had something that no new run could follow.
func (c *call) noteDelivery(run *run, kind frame.Kind) {
	if kind == frame.Filler || c.task.released {
		return
	}
	c.task.delivered = true
	c.showTask(run)
	if c.recordTask(); c.pastRecall() {
		c.task.released = true
		c.request.Body.Release()
	}
}

// finish ends the response after the last attempt. The error is for Caddy.
func (c *call) finish(run *run) error {
	c.request.Lock()
	defer c.request.Unlock()
	c.recordTask()
	switch run.ending {
	case complete:
		c.release(run)
		c.reply.Close(run.trailers)
	case completeThenCut:
		c.reply.CloseAfterCut()
	case ownError:
		return nil
	case callerLeft:
		c.reply.Abandon(attempt.StatusCallerLeft)
	case noResponse:
		c.reply.LeaveToCaddy()
	case torn:
		c.tear()
	}
	return run.attempt.Err
}

// tear breaks the caller's connection, after what has been written. It does not return.
func (c *call) tear() {
	c.reply.Flush()
	panic(http.ErrAbortHandler) // the only way to have net/http do so
}

// deadline is when the operator wants a send given up, or zero.
func (c *call) deadline() time.Time {
	// A request whose method is still to come may prove to be a send.
	if c.relay.deadline == 0 || c.a2a.Operation != "" && !c.a2a.Operation.Sends() {
		return time.Time{}
	}
	return c.started.Add(c.relay.deadline)
}

func (c *call) callerLeft() bool { return c.reply.Err() != nil || c.ctx.Err() != nil }

func (c *call) recordTask() {
	if id := cmp.Or(c.publicID(), c.task.id); id != "" {
		c.record.Task(id)
	}
}

// recordFailures records the failures that the caller gets.
func (c *call) recordFailures(run *run, event *a2a.Event) {
	failures := c.newFailures(run, event)
	if len(failures) > 0 {
		c.recordTask()
	}
	for i := range failures {
		c.record.Failure(&failures[i])
	}
}

// newFailures leaves out repeats: only a list has more than one failure, but a stream may report its one twice.
func (c *call) newFailures(run *run, event *a2a.Event) []a2a.Failure {
	switch {
	case c.a2a.Operation == a2a.List || len(event.Failures) == 0:
		return event.Failures
	case run.failures == len(event.Failures):
		return event.Failures[:1]
	}
	return nil
}

func (c *call) recordRetry(run *run) {
	if run.number > 1 {
		failed := run.failed || run.attempt.Err != nil || run.ending == torn
		if c.record.RetryEnded(failed); !failed && c.recovery != nil {
			c.relay.retries.budget.Refund(c.recovery.spentAt)
		}
	}
}

// client makes the proxy's own calls as this caller.
func (c *call) client() *upstream.Client {
	return &upstream.Client{
		Request: &c.request, Call: c.a2a, MaxMemory: c.relay.memory.Limit, OnGet: c.record.OwnGet,
		NewResponse: func(call *a2a.Call) a2a.Response { return c.relay.newResponse(call, 0, nil) },
	}
}

// currentRun says where to find the task that a run is about.
func (c *call) currentRun(run *run) upstream.Run {
	if run.follower != nil {
		return run.follower.target
	}
	return upstream.Run{TaskID: c.followedID(), Upstream: run.attempt.Upstream(), SetCookies: slices.Concat(c.setCookies, run.setCookies)}
}

// unlocked lets go of the request's lock for a call to the agent.
func (c *call) unlocked(do func()) {
	c.request.Unlock()
	defer c.request.Lock()
	do()
}
