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

// hold keeps an event back for up to the hold time. One that does not fit is delivered.
func (c *call) hold(run *run, event *a2a.Event) {
	h := &run.held
	size := len(h.bytes) + len(event.Bytes)
	if size > c.relay.maxBuffer || !h.memory.Resize(2*size) { // append may double it
		c.deliver(run, event)
		return
	}
	if len(h.bytes) == 0 && size > 0 {
		run.startTimer(c.relay.retries.hold, func() {
			c.deliver(run, &a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
			c.reply.Flush()
		})
	}
	h.bytes, h.hasEvents = append(h.bytes, event.Bytes...), h.hasEvents || event.Kind != frame.Filler
	c.keepAlive.start()
}

// release ends the holding, and sends what is held.
func (c *call) release(run *run) {
	if run.state > holding {
		return
	}
	run.state = passing
	run.stopTimer()
	c.keepAlive.stop()
	if h := &run.held; len(h.bytes) > 0 {
		event := a2a.Event{Piece: frame.Piece{Kind: frame.Filler, Bytes: h.bytes}}
		if h.bytes = nil; h.hasEvents {
			event.Kind = frame.Whole
		}
		c.recordTask()
		c.reply.Write(&event)
		c.noteDelivery(run, event.Kind)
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
