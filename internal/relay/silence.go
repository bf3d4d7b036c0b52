package relay

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

const (
	// keepAliveInterval is well inside the 5 s after which Python's client gives up.
	keepAliveInterval = 2 * time.Second
	// Keep-alives stop after this many times the patience, so that the caller's own timeout can end a stream that is stuck.
	keepAlivePatiences = 10
	// plainPatience stands in for resume's where there is none.
	plainPatience = time.Minute
)

// keepAlive sends comments to a stream's caller who is kept waiting. Its methods need the request's lock.
type keepAlive struct {
	call  *call
	timer *time.Timer
	// lastSent is when the caller last got something. midEvent says that it was only a part.
	lastSent time.Time
	midEvent bool
	// silentSince is when the agent's latest run began or last sent an event.
	silentSince time.Time
	// isWaiting says that the silence is ours, and so has an end.
	isWaiting bool
}

// start sends keep-alives until stop.
func (k *keepAlive) start() {
	if c := k.call; k.timer == nil && c.reply.TakesKeepAlives() {
		c.afterFunc(&k.timer, time.Until(cmp.Or(k.lastSent, c.started).Add(keepAliveInterval)), k.send)
	}
}

// during starts the keep-alives for a wait between two attempts.
func (k *keepAlive) during(wait func()) {
	k.isWaiting = true
	k.start()
	wait()
	k.isWaiting = false
}

func (k *keepAlive) stop() { stopTimer(&k.timer) }

// noteSent records what a resumable stream's caller has just been sent.
func (k *keepAlive) noteSent(piece frame.Piece) {
	now := time.Now()
	if k.midEvent = piece.Kind == frame.Part; len(piece.Bytes) > 0 || k.lastSent.IsZero() {
		k.lastSent = now
	}
	if piece.Kind != frame.Filler {
		k.silentSince = now
	}
}

func (k *keepAlive) send() {
	c := k.call
	// The timer is not moved for each event, which would cost more than this check.
	wait := time.Until(k.lastSent.Add(keepAliveInterval))
	if wait <= 0 {
		isStuck := !k.isWaiting && !c.relay.outwaitsSilence && time.Since(k.silentSince) > keepAlivePatiences*cmp.Or(c.relay.patience, plainPatience)
		if wait, k.lastSent = keepAliveInterval, time.Now(); !k.midEvent && !isStuck {
			c.reply.KeepAlive()
		}
	}
	if c.reply.Err() == nil {
		c.afterFunc(&k.timer, wait, k.send)
	}
}

// watchdog gets the task of a stream that has been silent for long. If the task has ended
// or stalled, it cuts the stream, which is then finished as any other that was cut.
type watchdog struct {
	run   *run
	timer *time.Timer
	// stopGet ends the get in progress, and getting waits for that.
	stopGet context.CancelFunc
	getting sync.WaitGroup
}

// arm needs the request's lock, as check does.
func (w *watchdog) arm(after time.Duration) { w.run.call.afterFunc(&w.timer, after, w.check) }

func (w *watchdog) check() {
	c := w.run.call
	silentSince, target := c.keepAlive.silentSince, upstream.Run{TaskID: w.run.taskID()}
	if w.run.state != awaiting { // Until then the handlers may be choosing the upstream.
		target = w.run.target()
	}
	// A task store may lag its stream. A subscribe's first events are no news.
	if c.relay.stall != nil && silentSince.Sub(c.started) > c.relay.silenceLimit() {
		c.relay.stall.Clock.Moved(target, silentSince)
	}
	if left := time.Until(silentSince.Add(c.relay.silenceLimit())); left > 0 {
		w.arm(left)
		return
	}
	var ctx context.Context
	ctx, w.stopGet = context.WithCancel(c.ctx)
	client, stopGet := c.client(), w.stopGet
	w.getting.Go(func() {
		defer stopGet()
		answer := client.Get(ctx, target)
		defer answer.Release()
		c.request.Lock()
		defer c.request.Unlock()
		switch {
		case ctx.Err() != nil:
		case answer.HasTask() && c.task.isEndedBy(&answer.Task) && c.keepAlive.silentSince.Equal(silentSince) && !c.keepAlive.midEvent:
			w.run.wasSilenced = true
			w.run.cancel()
		default:
			w.arm(max(c.relay.silenceLimit(), answer.RetryAfter()))
		}
	})
}

// stop must be called without the lock, once the later handlers have returned.
func (w *watchdog) stop() {
	request := &w.run.call.request
	request.Lock()
	if stopTimer(&w.timer); w.stopGet != nil {
		w.stopGet()
	}
	request.Unlock()
	w.getting.Wait()
}

// watchSilence keeps a resumable stream alive, and its task in view, for as long as it is open.
func (r *run) watchSilence(event *a2a.Event) {
	c := r.call
	if c.relay.patience == 0 || !r.response.IsStream() {
		return
	}
	c.keepAlive.noteSent(event.Piece)
	c.keepAlive.start()
	r.startWatchdog()
}

// watchSubscribe starts the watchdog before the agent has answered, which some never do for a task that has stalled.
func (r *run) watchSubscribe() {
	if c := r.call; c.relay.stall != nil && !c.relay.dryRun {
		c.request.Lock()
		defer c.request.Unlock()
		if c.recognize() && c.a2a.Operation == a2a.Subscribe {
			r.startWatchdog()
		}
	}
}

func (r *run) startWatchdog() {
	if r.watchdog == nil && r.cancel != nil && !r.returned && r.mayResume() {
		r.watchdog = &watchdog{run: r}
		r.watchdog.arm(r.call.relay.silenceLimit())
	}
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
