// Package retry is the stage that sends a call again when it has failed in a way that may pass.
//
// Whether and when is decided by [policy.Policy.Decide], through the call's [recovery.Series]. This package reports each attempt to that
// series, and keeps a failure for as long as the caller may yet get it. It promises that no attempt follows output which the caller has had.
//
// If a stage further out has published the series, the caller keeps its task's id from one run to the next.
// Start with [Stage.Do] and attempt.go. hold.go keeps a stream's opening events back, so that there is something left to retry.
//
// # Corner cases
//
// The whole task is read before a decision after a cut, for a poll, and if the send set historyLength. If that read fails, the task is assumed
// to have output. Under lb_retries, a call counts as refused only if no upstream took it. No event is held if no retry could follow.
// A wait that is cut short adds a second line to the log.
package retry

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	policy "github.com/a2a-failure/caddy-a2a-failure/retry"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next       stage.Agent
	Supervisor *recovery.Supervisor
	// HoldTime is how long a stream's opening events may be held.
	HoldTime time.Duration
	// Following says how long a silent stream's caller is kept alive.
	Following *follow.Options
	Memory    *memory.Pool
	// Warn is told of a fault in the set-up, each time that a call meets it.
	Warn func(message string)
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.Origin == stage.ForProxy {
		return s.Next.Do(ctx, request)
	}
	return func(yield func(*stage.Event) bool) {
		c := s.newCall(request, yield)
		if c.body().Keeping >= a2a.SoFar && !request.Exchange.Isolate() {
			stage.Forward(s.Next.Do(ctx, request), yield)
			return
		}
		ctx := context.WithValue(ctx, outerCallKey{}, c)
		defer c.close(ctx)
		for {
			failed := c.makeAttempt(ctx)
			if failed == nil || !c.await(ctx, failed) {
				return
			}
		}
	}
}

// call is one request, over all of its attempts.
type call struct {
	*Stage
	// request is what the current attempt sends.
	request stage.Request
	yield   func(*stage.Event) bool
	series  *recovery.Series
	// isCounted says that the call is known to be A2A, and has been counted toward the budget.
	isCounted   bool
	releaseBody func()
	// holdAlarm is nil unless the response may be a stream.
	holdAlarm *stage.Alarm

	// isDelivered says that the caller has had some of a response, and hasOutput that this rules out a new run even under the same task id.
	isDelivered, hasOutput bool
	// latest is the current attempt.
	latest *attempt
	// failed is the latest attempt whose failure was set aside, until another has begun well.
	failed     *attempt
	keptMemory memory.Lease
	// wasRefused says that the agent has turned the latest attempt down, so that the caller gets the failure before it.
	wasRefused bool
	// isNested says that the call has gone on to another directive.
	isNested atomic.Bool
}

func (s *Stage) newCall(request stage.Request, yield func(*stage.Event) bool) *call {
	c := &call{Stage: s, request: request, yield: yield, series: request.Series, releaseBody: func() {}, keptMemory: s.Memory.Lease(stage.QueueAllowance)}
	if c.series == nil {
		c.series = new(recovery.Series)
	}
	c.series.Begin(s.Supervisor, request.Record, request.Exchange.Started())
	return c
}

// body takes an own get for a request that is kept whole, since it can be made again from nothing.
func (c *call) body() stage.Body {
	if c.request.IsOwn() {
		return stage.Body{Keeping: a2a.Whole}
	}
	return c.request.Exchange.Body()
}

// recovers reports whether the caller can keep its task's id over a new run, so that a stream need not be held.
func (c *call) recovers() bool { return c.Supervisor.Recovers(c.request.Call) }

// describe tells the series what the call is, which may be known only once the first attempt is under way.
func (c *call) describe() {
	call := c.request.Call
	if call.Operation == "" {
		return
	}
	if !c.isCounted {
		c.isCounted = true
		c.Supervisor.Gate.CountCall(c.request.Exchange.Started())
	}
	origin := c.Supervisor.OriginOf(call)
	origin.Tally.Deadline = c.request.DeadlineWithin(call.Patience())
	if origin.IsPlain {
		c.Warn("a send at an A2A version above 1.0 gets plain retry and not recover, since its task's ids could not be mapped")
	}
	c.series.Describe(origin)
}

// obstacle returns what rules a retry of the request out, or "".
func (c *call) obstacle() policy.Reason {
	call := c.request.Call
	body := c.body()
	switch {
	case call.Operation == a2a.Other:
		return policy.UnknownMethod
	case body.Keeping == a2a.NoMemory, call.Ambiguous && body.IsStarved:
		return policy.NoMemory
	case body.Keeping != a2a.Whole, !c.request.Exchange.IsIsolated():
		return policy.TooLarge
	case call.Ambiguous:
		return policy.Ambiguous
	case c.isNested.Load():
		return policy.Nested
	case c.series.IsStopped():
		return policy.Stopped
	}
	return ""
}

// isCommitted reports whether the caller has had something that no new run could follow.
func (c *call) isCommitted() bool { return c.isDelivered && (c.hasOutput || c.series.PublicID() == "") }

// mayRetry reports whether some failure of the current attempt could still be retried,
// so that the request is worth keeping. isStreaming says that a stream has begun to answer the attempt.
func (c *call) mayRetry(isStreaming bool) bool {
	call := c.request.Call
	mayFollowStream := call.IsNewSend() && !call.IsMetered || call.Operation.Repeatable()
	return c.series.HasAttemptsLeft() && !c.isCommitted() && (!isStreaming || mayFollowStream) && c.obstacle() == ""
}

// await waits for the next attempt, and reports whether there is one. If not, it ends the response.
func (c *call) await(ctx context.Context, latest *attempt) bool {
	if c.wasRefused {
		c.failed.kept.Response.Attempts = c.request.Attempt
		c.giveUp(ctx, c.failed)
		return false
	}
	c.forgetFailure()
	c.failed = latest
	c.keptMemory.Charge(len(latest.kept.Bytes))
	response := latest.kept.Response
	if !c.yield(response.Pause(stage.Forever)) {
		return false
	}
	client := c.request.Client(c.Next)
	client.Own.Earlier = response
	out, err := c.series.Await(ctx, func(ctx context.Context) recovery.Inspection {
		return client.Inspect(ctx, response.RunOf(latest.seen.TaskID), !c.recovers())
	})
	switch {
	case out.Do == recovery.Start:
		c.prepareNextAttempt(response)
		return c.yield(response.Pause(c.Following.KeepAliveUntil(time.Now())))
	case out.Show == recovery.ShowCanceled:
		c.endCanceled()
		return false
	case err != nil && latest.kept.Error() == nil:
		latest.kept = response.UnknownRun(classify.Answered) // A later get might show the task as working.
	}
	c.giveUp(ctx, latest)
	return false
}

// prepareNextAttempt gives the request only the time that is left, and what ties it to the stream that the caller has.
func (c *call) prepareNextAttempt(failed *stage.Response) {
	request := &c.request
	request.Attempt++
	request.Record.Attempt(request.Attempt)
	failed.Attempts = request.Attempt
	request.Avoid = failed.Upstream
	started := request.Exchange.Started()
	if remaining := request.Call.Remaining; remaining != 0 {
		request.Changes.Remaining = a2a.TimeLeft(started.Add(remaining))
	}
	if timeout := request.Call.Timeout; timeout != 0 {
		request.Timeout = a2a.TimeLeft(started.Add(timeout))
	}
	if !c.isDelivered {
		return
	}
	request.Session = failed.Session
	request.PublicID = c.series.PublicID()
	request.PublicContext = c.series.PublicContext()
	if follow.StreamOf(failed) != nil {
		request.Earlier = failed
	}
}

// giveUp ends the response with the failure that an attempt has set aside.
func (c *call) giveUp(ctx context.Context, failed *attempt) {
	if ctx.Err() != nil {
		c.yield(failed.kept.Response.End(stage.CallerLeft))
	} else if failed.release(failed.kept) {
		stage.Deliver(failed.kept, c.yield)
	}
}

// endCanceled ends a stream whose task was canceled while it awaited a new run.
func (c *call) endCanceled() {
	call := c.request.Call
	canceled := &a2a.Content{TaskID: c.series.PublicID(), ContextID: c.series.PublicContext(), State: a2a.Canceled}
	for event := range c.request.Respond(nil).Decode(call.Dialect.EncodeUpdate(call, a2a.Update{Kind: a2a.StatusContent, Task: canceled}), nil) {
		stage.Deliver(event, c.yield)
	}
}

func (c *call) forgetFailure() {
	if c.failed != nil {
		c.failed.held.Clear()
		c.failed = nil
		c.keptMemory.Release()
	}
}

func (c *call) close(ctx context.Context) {
	c.releaseBody()
	switch {
	case ctx.Err() != nil && !c.isDelivered:
		c.series.Answered(ctx, c.latest.location(), recovery.EndAbandoned)
	case c.wasRefused:
		c.series.Answered(ctx, c.failed.location(), recovery.EndAnswered)
	default:
		c.series.Answered(ctx, c.latest.location(), recovery.EndAnswered)
	}
	c.series.Close(ctx)
	c.latest.held.Clear()
	c.forgetFailure()
}

// outerCallKey holds the call of the nearest directive further out that retries.
type outerCallKey struct{}

// TakeOver leaves a request's retries to the directive that it has just reached, whether or not that has this stage, or
// recognizes the call. Otherwise attempts would multiply, and an agent that was set up without retry would run twice.
func TakeOver(ctx context.Context) {
	if outer, isNested := ctx.Value(outerCallKey{}).(*call); isNested {
		outer.isNested.Store(true)
		outer.Warn("a call passed through two a2a_failure directives, and only the inner one's retry applies; " +
			"give the outer one a matcher, or remove it")
	}
}
