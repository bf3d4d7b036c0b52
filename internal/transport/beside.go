package transport

import (
	"context"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file runs the later handlers on a goroutine of their own, so that a stage can act while they wait for the agent.
// Each of their writes is handed over, and they wait until its events have been taken. So the two goroutines take turns.

// handover implements [attempt.Sink] for the handlers' goroutine.
type handover struct {
	*run
	writes  chan write
	results chan error
}

// write is the start of a response if it has a status, and otherwise more of the body.
type write struct {
	status int
	header http.Header
	body   []byte
}

// Begin implements [attempt.Sink].
func (h handover) Begin(status int, header http.Header) {
	h.writes <- write{status: status, header: header}
	<-h.results //nolint:errcheck // Only a write of the body can fail.
}

// Write implements [attempt.Sink].
func (h handover) Write(p []byte) error {
	h.writes <- write{body: p}
	return <-h.results
}

// runBeside is [attempt.Attempt.Run], with a [stage.Tick] whenever the bell rings.
func (r *run) runBeside(ctx context.Context, bell <-chan struct{}) {
	h := handover{run: r, writes: make(chan write), results: make(chan error)}
	var handlersPanic any
	go func() {
		defer close(h.writes)
		// Only the request's own goroutine may panic without ending the process, so the panic goes on there.
		defer func() { handlersPanic = recover() }()
		r.attempt.Run(ctx, &r.exchange.Request, h)
	}()
	var owesResult bool
	defer func() { h.dismiss(owesResult) }()
	for {
		select {
		case <-bell:
			r.emit(r.response.Signal(stage.Tick))
		case next, isOpen := <-h.writes:
			if !isOpen {
				if handlersPanic != nil {
					panic(handlersPanic)
				}
				return
			}
			owesResult = true
			h.results <- r.take(next)
			owesResult = false
		}
	}
}

func (r *run) take(next write) error {
	if next.status == 0 {
		return r.Write(next.body)
	}
	r.Begin(next.status, next.header)
	return nil
}

// dismiss waits for the handlers to return. If a stage has panicked, they are still at work, and their writes fail.
func (h handover) dismiss(owesResult bool) {
	select {
	case _, isOpen := <-h.writes:
		if !isOpen {
			return
		}
		owesResult = true
	default:
	}
	if h.cancel != nil {
		h.cancel()
	}
	if owesResult {
		h.results <- errGivenUp
	}
	for range h.writes {
		h.results <- errGivenUp
	}
}
