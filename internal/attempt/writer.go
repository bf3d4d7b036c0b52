package attempt

import (
	"context"
	"net/http"
)

// writer is the http.ResponseWriter of one attempt. It does not embed Caddy's
// wrapper, whose ReadFrom would bypass Write. The request's lock guards its state, since
// reverse_proxy flushes from a timer and sends 1xx from its transport.
type writer struct {
	attempt *Attempt
	ctx     context.Context
	request *Request
	sink    Sink
	// copy is nil if the attempt runs on the live request.
	copy  *requestCopy
	state writerState
}

type writerState uint8

const (
	beforeHeader writerState = iota
	inBody
	closed
)

func (w *writer) close() {
	w.request.Lock()
	defer w.request.Unlock()
	w.enter(closed)
}

func (w *writer) enter(state writerState) {
	w.state = state
	if w.copy != nil {
		w.copy.publish()
	}
}

func (w *writer) Header() http.Header { return w.attempt.Header }

func (w *writer) WriteHeader(status int) { w.begin(status) }

// begin starts the response unless it has started, and reports whether the response is open.
func (w *writer) begin(status int) (isOpen bool) {
	before, after := w.advance(status)
	switch {
	case before != beforeHeader:
	case after == beforeHeader:
		w.sink.Inform(status, w.Header())
	case after == inBody:
		w.sink.Begin(status, w.Header())
	}
	return after != closed
}

// advance returns the writer's state before and after a status.
func (w *writer) advance(status int) (before, after writerState) {
	w.request.Lock()
	defer w.request.Unlock()
	before = w.state
	switch {
	case before != beforeHeader, status < http.StatusOK:
	case status == StatusCallerLeft && (w.ctx.Err() != nil || w.request.Body.pastDeadline()):
		w.enter(closed) // This is how reverse_proxy reports a cancel. No agent sent it.
	default:
		w.enter(inBody)
	}
	return before, w.state
}

func (w *writer) Write(p []byte) (int, error) {
	isOpen := w.begin(http.StatusOK)
	if !isOpen {
		return 0, http.ErrAbortHandler
	}
	if err := w.sink.Write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// FlushError keeps http.ResponseController from flushing the real writer through Unwrap.
func (w *writer) FlushError() error {
	isOpen := w.begin(http.StatusOK)
	if !isOpen {
		return nil
	}
	return w.sink.Flush()
}

// Flush serves handlers that ask for an http.Flusher.
func (w *writer) Flush() { _ = w.FlushError() }

// Unwrap lets later handlers set the connection's deadlines.
func (w *writer) Unwrap() http.ResponseWriter { return w.request.w }
