package attempt

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// Reader returns the body from its start. One that is not kept can be read only once.
func (b *Replay) Reader() io.ReadCloser {
	if b.length == 0 || b.source == nil {
		return b.source
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.latest = &replayReader{body: b}
	return b.latest
}

type replayReader struct {
	body          *Replay
	chunk, offset int
}

func (r *replayReader) Read(p []byte) (int, error) {
	if n, direct, err := r.readKept(p); !direct {
		return n, err
	}
	b := r.body
	n, _, err := b.readSource(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = err
	return n, err
}

// WriteTo does not use up a whole body. {http.request.body} reads through it, and
// puts its copy only in the request that the replacer has, which may not be the one that is sent.
func (r *replayReader) WriteTo(w io.Writer) (int64, error) {
	if r.body.Keeping() == a2a.Whole {
		r.body.mu.Lock()
		side := *r
		r.body.mu.Unlock()
		r = &side
	}
	return io.Copy(w, struct{ io.Reader }{r})
}

// readKept reads from the chunks. direct says instead that the source may be read without them.
func (r *replayReader) readKept(p []byte) (n int, direct bool, err error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		if r.chunk < b.dropped {
			return 0, false, http.ErrBodyReadAfterClose
		}
		n = r.copyChunks(p)
		switch {
		case n > 0 || len(p) == 0:
			return n, false, nil
		case b.err != nil:
			return 0, false, b.err
		case b.keeping != a2a.SoFar && b.reading == nil && b.deadline.IsZero():
			return 0, true, nil
		case !b.awaitReadUntilDeadline():
			return 0, false, context.Canceled
		}
	}
}

// awaitReadUntilDeadline is needed because a cancelled transport still waits for its read of the body.
func (b *Replay) awaitReadUntilDeadline() bool {
	if b.deadline.IsZero() {
		return b.awaitRead(nil)
	}
	timer := time.NewTimer(time.Until(b.deadline))
	defer timer.Stop()
	return b.awaitRead(timer.C)
}

func (r *replayReader) copyChunks(p []byte) (n int) {
	b := r.body
	for ; r.chunk < len(b.chunks); r.chunk, r.offset = r.chunk+1, 0 {
		chunk := b.chunks[r.chunk]
		copied := copy(p[n:], chunk[r.offset:])
		n += copied
		r.offset += copied
		if r.offset < cap(chunk) && (b.err == nil || r.offset < len(chunk)) {
			break // There is more in this chunk, or will be.
		}
	}
	b.dropSent()
	return n
}

// Close leaves the source to the server, since another attempt may need it.
func (*replayReader) Close() error { return nil }

// bytes returns a copy of a whole body that has not been freed.
func (b *Replay) bytes() (body []byte, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Concat(b.chunks...), b.keeping == a2a.Whole && b.dropped == 0
}

// Skip counts the body as read by the latest reader, when a changed copy is sent in its place.
func (b *Replay) Skip() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.latest != nil {
		b.latest.chunk = len(b.chunks)
		b.dropSent()
	}
}
