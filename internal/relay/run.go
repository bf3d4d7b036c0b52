package relay

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
)

// run is one attempt of a call. It is the attempt's sink, and turns what the
// later handlers write into events.
type run struct {
	call    *call
	number  int
	attempt attempt.Attempt
	// sink is the run itself, except in a dry run.
	sink attempt.Sink
	// follower, if set, writes the run's response in place of the later handlers.
	follower *follower
	cancel   context.CancelFunc
	// watchdog is nil until a resumable stream has named its task. returned says that the later handlers have.
	watchdog   *watchdog
	returned   bool
	setCookies []string
	// inspected says that the run's whole task has been read.
	inspected bool
	// expired says that the deadline ended the attempt.
	expired atomic.Bool

	state    runState
	response a2a.Response
	decoder  a2a.Decoder
	// chunks is the decoder again, for [run.passChunk]. It is nil under gzip, which changes the
	// bytes, under recover, which looks at each event, and in a dry run, which sends nothing.
	chunks a2a.ChunkDecoder
	// yield is the body of the loop over events. It is called under the request's lock.
	yield func(*a2a.Event) bool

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
	retryAt  time.Time
	// kept is the failure of a run that was dropped under recover.
	kept *a2a.Event
	// mustTear says that the rest of the response must not reach the caller, which has had its start.
	mustTear bool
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
	// dropped is to be retried, and ignores the rest.
	dropped
)

// forNextRun keeps what the caller has been sent, which under recover may be something.
func (t *taskState) forNextRun() taskState {
	if t.delivered && t.seen != nil {
		t.seen.NewRun()
		return taskState{delivered: true, seen: t.seen, contextID: t.contextID}
	}
	if t.seen != nil {
		t.seen.Release()
	}
	return taskState{}
}

func (c *call) newRun() *run {
	c.request.Lock()
	defer c.request.Unlock()
	r := &c.first
	if c.reply.Attempts++; c.reply.Attempts > 1 {
		r, c.task = new(run), c.task.forNextRun()
		c.request.Rewind()
		c.record.Attempt(c.reply.Attempts)
	}
	c.keepAlive.silentSince = time.Now()
	r.call, r.sink, r.number, r.attempt.Header = c, r, c.reply.Attempts, c.responseHeader()
	return r
}

// events runs the later handlers, and yields each event of their response.
func (r *run) events(yield func(*a2a.Event) bool) {
	c := r.call
	r.yield = yield
	defer r.close()
	defer r.stopWatchdog()
	ctx, deadline := c.ctx, c.deadline()
	if c.retries != nil || !deadline.IsZero() || c.relay.patience != 0 && c.request.Isolated() && !c.relay.dryRun {
		// A context with a deadline would make Caddy count the agent as unhealthy.
		// This one ends with the request's, and not before: handle_errors may still use it.
		ctx, r.cancel = context.WithCancel(ctx)
	}
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), r.expire).Stop()
	}
	if c.retries != nil {
		ctx = c.retries.offerToInner(ctx)
	}
	if r.follower != nil {
		r.follower.follow(ctx)
	} else {
		if c.recovery != nil {
			c.aim(r)
		}
		c.releaseRequestIfSpent(r)
		if own := r.attempt.Own; own != nil && own.IsCallers {
			c.request.Body.Skip()
		}
		r.attempt.AvoidStale = c.retries != nil && !c.a2a.Operation.Repeatable()
		r.attempt.Run(ctx, &c.request, r.sink)
		c.finishUpload(r)
	}
	r.stopWatchdog()

	c.request.Lock()
	defer c.request.Unlock()
	r.ending = r.end()
}

func (r *run) stopWatchdog() {
	if r.call.relay.patience == 0 {
		return
	}
	r.call.request.Lock()
	watchdog := r.watchdog
	r.watchdog, r.returned = nil, true
	r.call.request.Unlock()
	if watchdog != nil {
		watchdog.stop()
	}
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
	if r.kept == nil {
		r.held.memory.Release()
	}
}

func (r *run) expire() {
	if call, recognition := r.call.intake.current(); recognition == a2a.Recognised && call.Operation.Sends() {
		r.expired.Store(true)
		r.cancel()
	}
}

// ignoring reports whether the rest of the response is of no use.
func (r *run) ignoring() bool { return r.state >= discarding }

// Inform implements [attempt.Sink].
func (r *run) Inform(status int, header http.Header) { r.call.reply.Inform(status, header) }

// Begin implements [attempt.Sink].
func (r *run) Begin(status int, header http.Header) {
	c, response := r.call, &r.response
	r.state, *response = holding, c.relay.newResponse(&c.a2a, status, header)
	if response.PublicID = c.publicID(); r.follower == nil {
		r.setCookies = header["Set-Cookie"]
	}
	c.closeIfUnfinished(r.attempt.Header)
	if c.recognise() {
		response.Format, response.UpstreamStatus = c.a2a.Dialect.FormatOf(status, header), r.attempt.UpstreamStatus(status)
	}
	if header["Trailer"] != nil || (c.retries != nil || c.relay.patience != 0) && (response.Format != frame.Document || c.a2a.Operation.Streams()) {
		r.keepHeader()
	}
	if c.relay.patience != 0 && c.task.seen == nil && response.IsStream() {
		c.task.seen = resume.NewSeen(&c.relay.resuming, c.a2a.Operation.Sends() && !c.a2a.Bound)
	}
	if c.planRetries(r); r.follower != nil {
		response.Limits.Hold, response.Limits.Max = c.relay.maxBuffer+eventOverhead, c.relay.maxBuffer+eventOverhead // Each event is whole, and counted as part of its task.
		response.Limits.Memory = memory.Lease{}
	}
	if r.decoder = r.newDecoder(); response.Format == frame.Events && c.recovery == nil && !c.relay.dryRun {
		r.chunks, _ = r.decoder.(a2a.ChunkDecoder)
	}
	c.reply.Begin(response)
	// A document's headers wait for its body, which may change them.
	if response.IsStream() || response.Format == frame.Opaque && !c.reply.Committed() {
		r.yield(&a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	}
}

// keepHeader keeps the handlers' trailers out of the response's headers. A dry run has a copy already.
func (r *run) keepHeader() {
	if !r.call.relay.dryRun {
		r.attempt.KeepHeader()
	}
}

func (r *run) newDecoder() a2a.Decoder {
	response := &r.response
	encoding := httpmsg.EncodingOf(response.Header)
	if response.Format != frame.Opaque && encoding == httpmsg.OtherEncoding {
		r.call.record.PassedThrough(a2a.ErrEncoding)
		response.Format = frame.Opaque
	}
	if response.Format == frame.Opaque {
		return new(a2a.Unread)
	}
	decoder := r.call.a2a.Dialect.ReadResponse(response)
	if encoding == httpmsg.Gzip {
		return newGzipDecoder(r, decoder)
	}
	return decoder
}

// Write implements [attempt.Sink].
func (r *run) Write(p []byte) error {
	if r.ignoring() {
		return nil
	}
	reply := &r.call.reply
	if r.passChunk(p) {
		return reply.Err()
	}
	if format := r.response.Format; format.CarriesMany() {
		reply.StartBatch(len(p))
	} else if !r.begun && format == frame.Document {
		r.watchPadding(p)
	}
	r.decoder.Feed(p)
	r.yieldDecoded()
	if reply.EndBatch(); !r.ignoring() && r.decoder.Remainder() != frame.None {
		return a2a.ErrEncoding // The rest cannot be decoded, so the attempt ends as a cut.
	}
	return reply.Err()
}

// passChunk sends p straight on if it is one more update of an artifact. The steps of
// [call.serve] have delivered the one before, and would record nothing new and decide the same.
func (r *run) passChunk(p []byte) bool {
	c := r.call
	if r.state != passing || r.chunks == nil || !r.chunks.IsChunk(p) {
		return false
	}
	if c.relay.patience != 0 {
		if c.task.seen == nil || !c.task.seen.NoteChunk(p) {
			return false
		}
		c.keepAlive.noteSent(frame.Piece{Bytes: p})
	}
	c.reply.Continue(p)
	return true
}

// Flush implements [attempt.Sink].
func (r *run) Flush() error {
	if r.state == passing || r.state == discarding || r.state == dropped && r.call.task.delivered {
		r.call.reply.Flush()
	}
	return r.call.reply.Err()
}

// yieldDecoded reports whether there was any event.
func (r *run) yieldDecoded() (yielded bool) {
	for !r.ignoring() {
		event := r.decoder.Next()
		if event == nil {
			break
		}
		yielded = true
		r.yield(event)
	}
	return yielded
}

// drainLimit is how long a dropped response may take to end by itself, which
// keeps its connection usable and Caddy's log quiet.
const drainLimit = time.Second

// drop gives the attempt up for another, which is due after wait.
func (r *run) drop(failure *a2a.Event, wait time.Duration) {
	if r.call.recovery != nil && r.kept == nil {
		r.keep(failure)
	}
	if r.state, r.retryAt = dropped, time.Now().Add(wait); r.kept == nil {
		r.held.bytes = nil
	}
	r.startTimer(min(wait, drainLimit), r.cancel)
}

// startTimer replaces the run's timer. do is called under the request's lock.
func (r *run) startTimer(after time.Duration, do func()) {
	r.stopTimer()
	r.call.afterFunc(&r.timer, after, do)
}

func (r *run) stopTimer() { stopTimer(&r.timer) }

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
