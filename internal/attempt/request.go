package attempt

import (
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Request is a caller's request and the handlers that follow ours.
//
// By default its one attempt runs on the live request, as it would without us.
// After [Request.Isolate], each attempt runs on a copy.
type Request struct {
	// Mutex guards the live request and the caller's response. Outer handlers read the one
	// when the other is committed, so a timer that holds the lock may commit.
	sync.Mutex
	Body Replay
	Next caddyhttp.Handler

	w        http.ResponseWriter
	live     *http.Request
	replacer *caddy.Replacer
	length   int64
	detached bool
	// nextBody is the body for the next attempt.
	nextBody io.ReadCloser

	// original is nil unless the request is isolated.
	original *original
}

// Init must come before any other use.
func (rq *Request) Init(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) {
	rq.w = w
	rq.live = r
	rq.Next = next
	rq.length = r.ContentLength
	rq.replacer, _ = r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
	rq.detached = rq.replacer != nil && isDetached(r, rq.replacer)
}

// Length returns the body's Content-Length, or -1.
func (rq *Request) Length() int64 { return rq.length }

// Rewind starts the body afresh for the next attempt.
func (rq *Request) Rewind() {
	rq.nextBody = rq.Body.Reader()
	if !rq.Isolated() {
		rq.live.Body = rq.nextBody
	}
}

// Isolated reports whether the request can be run more than once.
func (rq *Request) Isolated() bool { return rq.original != nil }

// PassOn runs the later handlers straight into the caller's response.
func (rq *Request) PassOn() error {
	rq.Body.Release()
	if !rq.Isolated() {
		return rq.Next.ServeHTTP(rq.w, rq.live)
	}
	w := &publishingWriter{ResponseWriterWrapper: caddyhttp.ResponseWriterWrapper{ResponseWriter: rq.w}}
	w.copy = rq.newCopy(rq.live.Context(), w, nil)
	defer w.publish()
	return rq.Next.ServeHTTP(w, w.copy.request)
}

// publishingWriter publishes a copy before outer handlers see its response.
type publishingWriter struct {
	caddyhttp.ResponseWriterWrapper
	copy *requestCopy
}

func (w *publishingWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.publish()
	}
	w.ResponseWriterWrapper.WriteHeader(status)
}

func (w *publishingWriter) publish() {
	w.copy.owner.Lock()
	defer w.copy.owner.Unlock()
	w.copy.publish()
}

// Linger has net/http wait a moment before it closes the caller's HTTP/1 connection. Closing
// at once, with an upload unread, would reset the connection and the response with it.
func (rq *Request) Linger() {
	w := rq.w
	for wrapper, ok := w.(unwrapper); ok; wrapper, ok = w.(unwrapper) {
		w = wrapper.Unwrap()
	}
	// The only way to ask for that is to overrun a MaxBytesReader on the server's own writer.
	_, _ = http.MaxBytesReader(w, io.NopCloser(strings.NewReader("x")), 0).Read(make([]byte, 1))
}

type unwrapper interface{ Unwrap() http.ResponseWriter }

// Detached reports whether placeholders read another request than the live one.
// tracing and forward_auth both pass on a copy.
func (rq *Request) Detached() bool { return rq.detached }

func isDetached(r *http.Request, replacer *caddy.Replacer) bool {
	const marker = "?"
	method := r.Method
	r.Method = marker
	seen := placeholder[string](replacer, methodPlaceholder)
	r.Method = method
	return seen != marker
}
