package relay

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// run is one attempt of a call, from its start until it is closed or dropped. sink.go reads its response.
type run struct {
	call    *call
	number  int
	attempt attempt.Attempt
	// sink is the run itself, except in a dry run.
	sink attempt.Sink
	// own, if set, writes the run's response in place of the later handlers.
	own ownWriter
	// ownVerdict, if set, is the failure of the task that own is writing.
	ownVerdict *a2a.Failure
	cancel     context.CancelFunc
	// watchdog is nil until a resumable stream has named its task. returned says that the later handlers have.
	watchdog *watchdog
	returned bool
	// wasSilenced says that the watchdog has cut the stream.
	wasSilenced bool
	// keepsRequest says that the request may be needed for another attempt.
	keepsRequest bool
	setCookies   []string
	// expired says that the deadline ended the attempt.
	expired atomic.Bool

	state    runState
	response a2a.Response
	decoder  a2a.Decoder
	// chunks is the decoder again, for [run.passChunk]. It is nil under gzip, which changes the
	// bytes, under recover and hidden_failures, which look at each event, and in a dry run, which sends nothing.
	chunks a2a.ChunkDecoder
	// yield is the body of the loop over events. It is called under the request's lock.
	yield func(*a2a.Event) bool

	flow     flow
	suspects suspects
	// isUnheld says that redact has put an error in place of an answer that it could not hold.
	isUnheld bool

	held held
	// timer ends a hold, the wait for a document's first byte, or a dropped attempt.
	timer *time.Timer
	// begun says that the body has had more than white space.
	begun bool

	// failures counts those in the events so far. failed says that one was the call's own.
	failures int
	failed   bool

	// fault and cause are those of the run's error, if it is our own.
	fault classify.Fault
	cause error
	// taskIsGone says that the agent no longer has the task of a cut stream.
	taskIsGone bool
	// unreadStatus is the latest status update if taskState.seen has not noted it, and otherwise empty.
	unreadStatus []byte
	// lastEventIsOpen says that the body ended before that event's blank line.
	lastEventIsOpen bool

	ending   ending
	trailers http.Header
	// kept is the event of a run that was dropped. drainTime is the most that its response may delay the next by.
	kept      *a2a.Event
	drainTime time.Duration
	// mustAbort says that the rest of the response must not reach the caller, which has had its start.
	mustAbort bool
}

// ownWriter writes a run a response of the proxy's own, which then ends as one that was cut does.
type ownWriter interface {
	write(ctx context.Context, r *run)
}

type runState uint8

const (
	// awaiting has had no header yet.
	awaiting runState = iota
	// holding has sent the caller nothing, so the attempt can still be dropped.
	holding
	// passing delivers events as they come.
	passing
	// discarding has given the caller an error of our own, and ignores the rest.
	discarding
	// dropped has been set aside or cut, and ignores the rest.
	dropped
)

// newRun returns the call's next attempt.
func (c *call) newRun() *run { return c.newRunOf(c.reply.Attempts + 1) }

// newRunOf returns a run of an attempt, which has several if it goes from one upstream to the next.
func (c *call) newRunOf(number int) *run {
	c.request.Lock()
	defer c.request.Unlock()
	r := &c.first
	if c.reply.Attempts = number; r.call != nil {
		r = new(run)
		c.task.startNextRun()
		c.request.Rewind()
		c.record.Attempt(c.reply.Attempts)
	}
	r.call, r.sink, r.number, r.drainTime, c.keepAlive.silentSince = c, r, c.reply.Attempts, drainLimit, c.started
	r.response.Call = &c.a2a // An attempt may end with no response, and its error is looked at as any event is.
	switch {
	case c.reply.Committed():
		r.attempt.Header = http.Header{} // What has been sent is not this attempt's.
	// Under redact, an error of ours may end a gRPC response before the handlers add the agent's trailers.
	case !c.mayRepeat() && (c.relay.redactor == nil || c.intake.call.Dialect.Expects(&c.a2a) != frame.GRPC):
		r.attempt.Header = c.intake.outerHeader
	default:
		r.attempt.Header = c.intake.outerHeader.Clone() // An attempt that is dropped leaves nothing behind.
	}
	if r != &c.first {
		c.keepAlive.silentSince = time.Now()
	}
	return r
}

// takeOver returns the run in which the proxy itself goes on from this one.
func (r *run) takeOver(own ownWriter) *run {
	next := &run{call: r.call, number: r.number, own: own, setCookies: r.setCookies, attempt: attempt.Attempt{Header: http.Header{}, Aborted: true}}
	next.sink = next
	next.response.Call = &r.call.a2a
	return next
}

// events runs the later handlers, and yields each event of their response.
func (r *run) events(yield func(*a2a.Event) bool) {
	c := r.call
	r.yield = yield
	defer r.close()
	ctx, deadline := c.ctx, c.deadline()
	if c.mayRepeat() || !deadline.IsZero() || c.relay.patience != 0 && c.request.Isolated() && !c.relay.dryRun {
		// A context with a deadline would make Caddy count the agent as unhealthy.
		// This one ends with the request's, and not before: handle_errors may still use it.
		ctx, r.cancel = context.WithCancel(ctx)
	}
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), r.expire).Stop()
	}
	if c.retrier != nil {
		ctx = context.WithValue(ctx, outerRetrierKey{}, c.retrier)
	}
	if r.own != nil {
		r.own.write(ctx, r)
	} else if c.retrier == nil && c.router == nil || r.prepareRequest() {
		r.runHandlers(ctx)
	}

	c.request.Lock()
	defer c.request.Unlock()
	r.ending = r.end()
}

// prepareRequest is for a call that may be retried or routed. It reports false if the caller has been answered instead.
func (r *run) prepareRequest() bool {
	c := r.call
	c.request.Lock()
	defer c.request.Unlock()
	if r.rewriteRequest() != nil {
		r.state = holding
		c.reply.BeginWithout(r.attempt.Header)
		c.deliver(r, new(unknownRun(classify.NotStarted)))
		return false
	}
	if c.router != nil {
		c.router.plan()
	}
	r.attempt.AvoidStale = c.retrier != nil && !c.a2a.Operation.Repeatable() && c.a2a.Operation != a2a.Other
	r.keepsRequest = c.router.maySearch() || c.retrier != nil && (c.request.Body.Keeping() == attempt.SoFar || c.retrier.mayRetry(false))
	return true
}

func (r *run) runHandlers(ctx context.Context) {
	c := r.call
	if !r.keepsRequest {
		c.request.Body.Release() // It goes as it is sent.
	}
	if own := r.attempt.Own; own != nil && own.IsCallers {
		c.request.Body.Skip()
	}
	if c.router != nil {
		ctx = affinity.With(ctx, &c.router.route)
	}
	r.attempt.EditHeader = r.timeoutEdit()
	func() {
		r.watchSubscribe()
		defer r.stopWatchdog()
		r.attempt.Run(ctx, &c.request, r.sink)
	}()
	c.intake.finishUpload(r)
}

// close frees what the run holds, and stops its timers from yielding.
func (r *run) close() {
	c := r.call
	c.request.Lock()
	defer c.request.Unlock()
	r.stopTimer()
	if r.decoder != nil {
		r.decoder.Close()
	}
	r.decoder, r.chunks, r.yield = nil, nil, nil
	r.response.Limits.Memory.Release()
	r.held.memory.Release()
	r.suspects.take()
}

func (r *run) expire() {
	if call, recognition := r.call.intake.current(); recognition == a2a.Recognised && call.Operation.Sends() {
		r.expired.Store(true)
		r.cancel()
	}
}

// ignoring reports whether the rest of the response is of no use.
func (r *run) ignoring() bool { return r.state >= discarding }

// drainLimit is how long a dropped response may take to end by itself, which
// keeps its connection usable and Caddy's log quiet.
const drainLimit = time.Second

// drop sets an event aside, and gives up the rest of the response.
func (r *run) drop(event *a2a.Event) {
	r.state, r.kept = dropped, new(*event)
	r.kept.Bytes, r.kept.Failures = bytes.Clone(event.Bytes), slices.Clone(event.Failures)
	if r.call.recovery != nil {
		r.call.recovery.keepCookies(r)
	}
	r.startTimer(r.drainTime, r.cancel)
}

// restoreResponse makes an earlier run's the response that the caller gets.
func (r *run) restoreResponse() {
	if r.response.Status == 0 {
		r.call.reply.BeginWithout(r.attempt.Header)
	} else {
		r.call.reply.Begin(&r.response)
	}
}

// startTimer replaces the run's timer. do is called under the request's lock.
func (r *run) startTimer(after time.Duration, do func()) {
	r.stopTimer()
	r.call.afterFunc(&r.timer, after, do)
}

func (r *run) stopTimer() { stopTimer(&r.timer) }
