package attempt

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// staleAfter is below the idle timeouts of agents' servers, of which gunicorn's 2 s is the shortest.
const staleAfter = time.Second

var errNotRepeatable = errors.New("the request may have reached the agent, and so is not sent again")

// An agent may be closing an idle HTTP/1 connection just as a send is written to it, and nobody can then tell
// whether the send ran. So a connection that has been idle for long is closed before the first byte
// leaves. The transport then takes another by itself, if the request's GetBody gives it the body.

// avoidStale has the transport keep r off connections that the agent may be closing.
func (t *trips) avoidStale(r *http.Request) {
	t.body = &watchedBody{ReadCloser: r.Body}
	r.Body = t.body
	r.GetBody = func() (io.ReadCloser, error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		// The transport also asks after a request with an Idempotency-Key has been sent.
		if t.latest.wrote || t.body.read.Load() {
			return nil, errNotRepeatable
		}
		return io.NopCloser(r.Body), nil // A later handler may have wrapped or replaced it.
	}
}

func staleConn(info httptrace.GotConnInfo) net.Conn {
	if info.WasIdle && info.IdleTime > staleAfter {
		return info.Conn
	}
	return nil
}

// closeIfStale needs the lock. It is called with a header field that is still in the transport's buffer.
// Only HTTP/1 has Host, and writes it first. An HTTP/2 connection is shared, and must stay open.
func (t *trips) closeIfStale(field string) (closed bool) {
	if field != "Host" || t.latest.stale == nil || t.body == nil || t.body.read.Load() {
		return false
	}
	_ = t.latest.stale.Close() // If it is closed already, the write fails all the same.
	return true
}

// watchedBody is a request's body that knows whether it has been read.
type watchedBody struct {
	io.ReadCloser
	read atomic.Bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.read.Store(true)
	return b.ReadCloser.Read(p)
}

// WriteTo keeps the way in which a [Replay] lends its body to a placeholder.
func (b *watchedBody) WriteTo(w io.Writer) (int64, error) {
	b.read.Store(true)
	return io.Copy(w, b.ReadCloser)
}
