package relay

import (
	"cmp"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file keeps a caller from timing out while no event comes: with comments in a stream, and with a document's own white space.

const (
	// keepAliveInterval is well inside the 5 s after which Python's client gives up.
	keepAliveInterval = 2 * time.Second
	// paddingLimit tells white space that keeps a connection alive from white space that is merely first.
	paddingLimit = time.Second
)

// silence is guarded by its output's lock.
type silence struct {
	started time.Time
	// timer is nil unless a keep-alive or the padding is due.
	timer *time.Timer

	// keepAliveUntil is copied from the latest event.
	keepAliveUntil time.Time
	// lastSent is when the caller last got something. isMidEvent says that it was only a part.
	lastSent   time.Time
	isMidEvent bool

	// padding is the white space of the latest pause, until it is sent or recalled.
	padding       []byte
	isPaddingSent bool
}

func (s *silence) stop() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// schedule has do called at a time, under the lock, unless the silence has been stopped by then. It needs the lock.
func (o *output) schedule(at time.Time, do func()) {
	s := &o.silence
	s.stop()
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(at), func() {
		o.lock.Lock()
		defer o.lock.Unlock()
		if s.timer == timer {
			s.timer = nil
			do()
		}
	})
	s.timer = timer
}

func (o *output) pause(event *stage.Event) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.show(event.Response)
	if event.Padding == nil {
		o.keepAliveUntil(event.KeepAliveUntil)
		return
	}
	o.silence.padding = event.Padding
	o.schedule(o.silence.started.Add(paddingLimit), o.sendPadding)
}

// noteSent needs the lock.
func (o *output) noteSent(event *stage.Event) {
	s := &o.silence
	if !event.KeepAliveUntil.IsZero() {
		s.isMidEvent = event.Kind == frame.Part
		if len(event.Bytes) > 0 || s.lastSent.IsZero() {
			s.lastSent = time.Now()
		}
	}
	o.keepAliveUntil(event.KeepAliveUntil)
}

// keepAliveUntil starts the keep-alives, or stops them for the zero time. It needs the lock.
func (o *output) keepAliveUntil(until time.Time) {
	s := &o.silence
	s.keepAliveUntil = until
	switch {
	case until.IsZero():
		s.stop()
	case s.timer == nil && o.reply.TakesKeepAlives():
		o.schedule(cmp.Or(s.lastSent, s.started).Add(keepAliveInterval), o.sendKeepAlive)
	}
}

func (o *output) sendKeepAlive() {
	s := &o.silence
	now := time.Now()
	// The timer is not moved for each event, which would cost more than this check.
	if !now.Before(s.lastSent.Add(keepAliveInterval)) {
		s.lastSent = now
		if !s.isMidEvent && !now.After(s.keepAliveUntil) {
			o.closeEvent()
			o.reply.KeepAlive()
		}
	}
	if o.reply.Err() == nil {
		o.schedule(s.lastSent.Add(keepAliveInterval), o.sendKeepAlive)
	}
}

func (o *output) sendPadding() {
	s := &o.silence
	if o.reply.Committed() {
		return
	}
	// The rest of the document may yet be edited, so its length is unknown.
	o.reply.Write(&a2a.Event{Piece: frame.Piece{Kind: frame.Part, Bytes: s.padding, Changed: true}})
	o.reply.Flush()
	s.isPaddingSent = true
}

// RecallPadding implements [transport.Output].
func (o *output) RecallPadding() (wasSent bool) {
	o.lock.Lock()
	defer o.lock.Unlock()
	s := &o.silence
	if s.padding != nil {
		s.padding = nil
		s.stop()
	}
	return s.isPaddingSent
}
