package relay

import (
	"bytes"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

const (
	// holdAllowance is how much of a stream's opening events is held without counting toward max_memory.
	holdAllowance = 32 << 10
	// paddingLimit tells white space that keeps a connection alive from white space that is merely first.
	paddingLimit = time.Second
)

// held is a stream's opening events, which a retry would have to take back.
type held struct {
	bytes []byte
	// hasEvents says that there is more than comments.
	hasEvents bool
	memory    memory.Lease
}

// mayHold reports whether the event is one of a stream's first, which give the caller nothing that it is waiting for.
func (r *run) mayHold(event *a2a.Event) bool {
	c := r.call
	if r.state != holding || r.own != nil || !r.response.IsStream() {
		return false
	}
	isOpening := event.Kind == frame.Whole && event.Progress == a2a.Running && event.Problem == nil
	return event.Kind == frame.Filler || isOpening && c.isNewSend() && !c.task.hasWorked && !c.recovers()
}

// hold keeps an event back for up to the hold time. One that does not fit is delivered.
func (r *run) hold(event *a2a.Event) {
	c, h := r.call, &r.held
	size := len(h.bytes) + len(event.Bytes)
	if size > c.relay.maxBuffer || !h.memory.Resize(2*size) { // append may double it
		c.deliver(r, event)
		return
	}
	if len(h.bytes) == 0 && size > 0 {
		r.startTimer(c.relay.holdTime, func() {
			c.deliver(r, &a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
			c.reply.Flush()
		})
	}
	h.bytes, h.hasEvents = append(h.bytes, event.Bytes...), h.hasEvents || event.Kind != frame.Filler
	if c.keepAlive.start(); c.relay.stall != nil {
		r.startWatchdog()
	}
}

// release ends the holding, and sends what is held.
func (r *run) release() {
	c := r.call
	if r.state > holding {
		return
	}
	r.state = passing
	r.stopTimer()
	c.keepAlive.stop()
	if h := &r.held; len(h.bytes) > 0 {
		event := a2a.Event{Piece: frame.Piece{Kind: frame.Filler, Bytes: h.bytes}}
		if h.bytes = nil; h.hasEvents {
			event.Kind = frame.Whole
		}
		c.recordTask()
		c.reply.Write(&event)
		c.noteDelivery(event.Kind)
		h.memory.Release()
	}
}

// watchPadding ends the buffering of a slow document whose agent sends white space
// while it works. The caller would time out if that did not reach it.
func (r *run) watchPadding(p []byte) {
	c := r.call
	if r.begun = len(bytes.TrimLeft(p, " \t\r\n")) > 0; r.begun {
		r.stopTimer()
	} else if r.timer == nil && r.state == holding && !c.reply.Committed() {
		r.keepHeader()
		r.startTimer(time.Until(c.started.Add(paddingLimit)), r.passPadding)
	}
}

func (r *run) passPadding() {
	if reply := &r.call.reply; !reply.Committed() {
		r.decoder.StopHolding()
		r.yieldDecoded()
		reply.Flush()
	}
}
