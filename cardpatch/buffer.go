package cardpatch

import (
	"net/http"
	"sync"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// buffer is an http.ResponseWriter that keeps a response which may be a card,
// and passes any other on.
type buffer struct {
	w       http.ResponseWriter
	call    *a2a.Call
	current func() a2a.Call
	limits  frame.Limits
	// dryRun passes the response on while it is kept.
	dryRun bool

	// mu is needed because reverse_proxy flushes from a timer.
	mu     sync.Mutex
	state  bufferState
	status int
	// body is from [spareBodies] once the response is being kept.
	body    []byte
	problem error
}

// spareBodies saves each fetch from growing a buffer of its own.
var spareBodies = sync.Pool{New: func() any { return new([]byte) }}

type bufferState uint8

const (
	awaitingHeader bufferState = iota
	keeping
	passing
	closed
)

func (b *buffer) Header() http.Header { return b.w.Header() }

// Unwrap lets later handlers set the connection's deadlines.
func (b *buffer) Unwrap() http.ResponseWriter { return b.w }

func (b *buffer) WriteHeader(status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.begin(status)
}

func (b *buffer) begin(status int) {
	if b.state != awaitingHeader {
		return
	}
	if status >= http.StatusOK {
		b.status = status
		b.state = passing
		*b.call = b.current()
		if !b.dryRun && b.call.Operation.ReturnsCard() {
			b.call.EchoActivation(b.Header())
		}
	}
	format := b.call.Dialect.FormatOf(status, b.Header())
	switch {
	case status/100 != 2 || !b.call.Operation.ReturnsCard() || format == frame.Opaque || format == frame.Events:
	case httpmsg.EncodingOf(b.Header()) == httpmsg.OtherEncoding:
		b.problem = frame.ErrEncoding
	default:
		b.state = keeping
		b.body = *spareBodies.Get().(*[]byte)
	}
	if b.state != keeping || b.dryRun {
		b.w.WriteHeader(status)
	}
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.begin(http.StatusOK)
	if b.state == keeping {
		switch size := len(b.body) + len(p); {
		case size > b.limits.Max:
			b.giveUp(frame.ErrTooLarge)
		case !b.limits.Memory.Resize(size + size/4): // as much as append may take
			b.giveUp(memory.ErrSpent)
		default:
			b.body = append(b.body, p...)
		}
	}
	if b.state == keeping && !b.dryRun {
		return len(p), nil
	}
	return b.w.Write(p)
}

func (b *buffer) giveUp(problem error) {
	if !b.dryRun {
		b.w.WriteHeader(b.status)
		_, _ = b.w.Write(b.body) // The next write fails in the same way.
	}
	b.state = passing
	b.problem = problem
	b.body = nil
	b.limits.Memory.Release()
}

// FlushError keeps http.ResponseController from flushing the real writer through Unwrap.
func (b *buffer) FlushError() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.begin(http.StatusOK)
	if b.state == closed || b.state == keeping && !b.dryRun {
		return nil
	}
	return http.NewResponseController(b.w).Flush()
}

// take returns the body, once the handler has returned; ok is false if it was not kept.
func (b *buffer) take() (body []byte, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ok = b.state == keeping
	b.state = closed
	return b.body, ok
}

func (b *buffer) close() {
	body, _ := b.take()
	if cap(body) > 0 && cap(body) <= frame.HoldLimit {
		spareBodies.Put(new(body[:0]))
	}
	b.limits.Memory.Release()
}
