// Package webhook classifies a push notification on its way to its receiver. The body is read as the receiver takes it.
//
// A push that is no failure passes as it came. Start with [Handler.ServeHTTP].
package webhook

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/dialects"
)

var errUnredacted = errors.New("a push notification may hold a failure that could not be redacted")

// Filter may edit each event of one push. It reports false for an event that must not go on.
type Filter = func(*stage.Event) bool

// Handler stands in front of a receiver.
type Handler struct {
	Settings *transport.Settings
	Observer *observe.Observer
	// NewFilter may be nil. If it is not, a push that cannot be read is refused.
	NewFilter func() Filter
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if r.Method != http.MethodPost || r.ContentLength == 0 {
		observe.NoCall(r.Context())
		return next.ServeHTTP(w, r)
	}
	call := dialects.Push()
	body := &pushedBody{ReadCloser: r.Body, onlyListens: h.Settings.OnlyListens, response: stage.Response{Response: h.Settings.NewResponse(&call)}}
	if h.NewFilter != nil {
		body.filter = h.NewFilter()
	}
	body.record.Begin(r.Context(), h.Observer)
	body.record.Recognised(&call)
	defer body.end()
	if httpmsg.EncodingOf(r.Header) != httpmsg.Identity {
		body.record.PassedThrough(a2a.ErrEncoding)
		if body.filter != nil {
			return caddyhttp.Error(http.StatusUnsupportedMediaType, errUnredacted)
		}
		return next.ServeHTTP(w, r)
	}

	// A push is buffered for as long as may be, since simple receivers need its Content-Length.
	body.response.Limits.Hold = h.Settings.MaxBuffer
	body.response.Status = http.StatusOK
	body.response.Format = frame.Document
	body.response.Redacts = body.filter != nil
	body.decoder = call.Dialect.ReadResponse(&body.response.Response)
	r.Body = body
	if body.onlyListens {
		return next.ServeHTTP(w, r)
	}
	first := body.fill()
	delete(r.Header, "Expect") // Reading has answered it.
	if errors.Is(body.err, errUnredacted) {
		return caddyhttp.Error(http.StatusUnprocessableEntity, errUnredacted)
	}
	if !first.Changed {
		return next.ServeHTTP(w, r)
	}
	httpmsg.BodyEdited(r.Header)
	if first.Kind == frame.Whole {
		r.ContentLength = int64(len(first.Bytes))
		r.TransferEncoding = nil
		r.Header.Set("Content-Length", strconv.Itoa(len(first.Bytes)))
	} else {
		r.ContentLength = -1
		r.Header.Del("Content-Length")
	}
	return next.ServeHTTP(w, r)
}

// pushedBody is a request body that is classified as it is read.
type pushedBody struct {
	io.ReadCloser
	// onlyListens says that the receiver gets the body as it came.
	onlyListens bool
	record      observe.Call
	// filter may be nil.
	filter Filter

	// mu guards the memory lease, since the transport may read on after the handler has returned.
	mu       sync.Mutex
	response stage.Response
	// decoder is never closed, for the same reason.
	decoder a2a.Decoder

	chunk []byte
	// ready is the rest of the latest event.
	ready []byte
	// err is what ended the agent's body; drained says that the last event has been taken.
	err     error
	drained bool
}

func (b *pushedBody) Read(p []byte) (int, error) {
	if b.onlyListens {
		n, err := b.readSource(p)
		for b.nextEvent() != nil { //nolint:revive // Each is recorded.
		}
		return n, err
	}
	for len(b.ready) == 0 && !b.drained {
		b.fill()
	}
	if len(b.ready) == 0 {
		return 0, b.err
	}
	n := copy(p, b.ready)
	b.ready = b.ready[n:]
	return n, nil
}

// fill reads up to the next event, and returns its piece.
func (b *pushedBody) fill() frame.Piece {
	if b.chunk == nil {
		b.chunk = make([]byte, 16<<10)
	}
	for {
		if event := b.nextEvent(); event != nil {
			b.ready = event.Bytes
			return event.Piece
		}
		b.drained = b.err != nil
		if b.drained {
			return frame.Piece{}
		}
		_, _ = b.readSource(b.chunk) // The decoder has the bytes, and b the error.
	}
}

func (b *pushedBody) readSource(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.ReadCloser.Read(p)
	b.decoder.Feed(p[:n])
	if b.err != nil {
		// Even after a cut the receiver gets what came, and then the same error.
		b.decoder.End(frame.Clean, nil)
	}
	return n, b.err
}

func (b *pushedBody) nextEvent() *stage.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	decoded := b.decoder.Next()
	if decoded == nil || errors.Is(b.err, errUnredacted) {
		return nil
	}
	event := &stage.Event{Event: *decoded, Response: &b.response}
	if event.Problem != nil {
		b.record.PassedThrough(event.Problem)
	}
	if event.TaskID != "" {
		b.record.Task(event.TaskID)
	}
	for i := range event.Failures {
		b.record.Failure(&event.Failures[i])
	}
	b.record.Ends(&event.Event, observe.Sighting{Call: b.response.Call, TaskID: event.TaskID})
	if b.filter != nil && !b.filter(event) {
		b.err = errUnredacted
		return nil
	}
	return event
}

// end records the push, and stops counting what it holds.
func (b *pushedBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.response.Limits.Memory.Release()
	b.response.Limits.Memory = memory.Lease{}
	b.record.End()
}
