package transport

import (
	"context"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file runs the later handlers on a goroutine of their own, so that the request's goroutine can yield a tick while they wait for the agent.
//
// The two take turns, and a turn lasts until the stages have dealt with the event. The handlers yield the events of their
// writes themselves. To hand each write over would wake a second thread, which costs a stream a third more CPU.

// turns implements [attempt.Sink] for the handlers' goroutine.
type turns struct {
	*run
	// taken has a value while either goroutine has its turn.
	taken chan struct{}
}

func (t turns) take() { t.taken <- struct{}{} }

func (t turns) end() { <-t.taken }

// Begin implements [attempt.Sink].
func (t turns) Begin(status int, header http.Header) {
	t.take()
	defer t.end()
	t.run.Begin(status, header)
}

// Write implements [attempt.Sink].
func (t turns) Write(p []byte) error {
	t.take()
	defer t.end()
	return t.run.Write(p)
}

func (t turns) tick() {
	t.take()
	defer t.end()
	t.emit(t.response.Signal(stage.Tick))
}

// runBeside is [attempt.Attempt.Run], with a [stage.Tick] whenever the bell rings.
func (r *run) runBeside(ctx context.Context, bell <-chan struct{}) {
	t := turns{run: r, taken: make(chan struct{}, 1)}
	returned := make(chan struct{})
	var handlersPanic any
	go func() {
		defer close(returned)
		// Only the request's own goroutine may panic without ending the process, so the panic goes on there.
		defer func() { handlersPanic = recover() }()
		r.attempt.Run(ctx, &r.exchange.Request, t)
	}()
	hasReturned := false
	defer func() {
		if !hasReturned && r.cancel != nil { // A stage has panicked at a tick.
			r.cancel()
		}
		<-returned
	}()
	for !hasReturned {
		select {
		case <-bell:
			t.tick()
		case <-returned:
			hasReturned = true
		}
	}
	if handlersPanic != nil {
		panic(handlersPanic)
	}
}
