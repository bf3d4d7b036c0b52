package attempt

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

const (
	// smallBody is the most that a Content-Length alone makes us allocate.
	smallBody          = 16 << 10
	minChunk, maxChunk = 512, 256 << 10
	// replayAllowance is how much of a request is kept without counting toward max_memory.
	replayAllowance = 32 << 10
	// stallLimit is how long we wait for a silent upload, before we go on without the rest.
	stallLimit = time.Second
)

// Tap sees each byte of a body once, in order.
type Tap interface {
	// Scan reports whether the body is still worth keeping.
	Scan(p []byte) (keep bool)
	// Refuses reports whether the bytes last scanned, and the rest, must not be sent.
	Refuses() bool
}

var errRefused = errors.New("the rest of the request was withheld")

// Replay is a request body that can be read ahead, and sent more than once.
type Replay struct {
	source io.ReadCloser
	length int64
	tap    Tap
	limit  int

	// mu is shared with the transport's goroutines.
	mu      sync.Mutex
	keeping a2a.Keeping
	// deadline, if set, ends every wait for the source.
	deadline time.Time
	// released says that the body will not be sent again.
	released bool
	// chunks are never pooled, because a transport may read on after its attempt has ended.
	chunks     [][]byte
	firstChunk [1][]byte
	// dropped counts the leading chunks that are gone, and held the bytes of the others.
	dropped, held int
	received      int64
	lease         memory.Lease
	// reading is closed when the read in progress on another goroutine ends.
	reading chan struct{}
	// err is what ended the source.
	err error
	// latest is the only reader that chunks wait for once the body is not kept.
	latest *replayReader
}

// Open starts on r's body. tap may be nil.
func (b *Replay) Open(r *http.Request, tap Tap, pool *memory.Pool) {
	b.source = r.Body
	b.length = r.ContentLength
	b.tap = tap
	b.lease = pool.Lease(replayAllowance)
	b.chunks = b.firstChunk[:0]
	if r.ContentLength == 0 || r.Body == nil {
		b.keeping = a2a.Whole
		b.err = io.EOF
	}
}

// ReadAhead keeps up to limit bytes. If the upload stalls it returns, and the rest is kept as it is sent.
func (b *Replay) ReadAhead(limit int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.limit = limit
	b.keeping = a2a.SoFar
	for b.keeping == a2a.SoFar && b.makeRoom() {
		// A small body nearly always comes with its headers, and is not worth a goroutine.
		if b.length > 0 && b.length <= smallBody && b.deadline.IsZero() && (b.received == 0 || b.received == b.length) {
			b.noteRead(b.readSource(b.room()))
		} else if !b.readUnlessStalled() {
			return
		}
	}
}

// Await goes on reading ahead after an upload has stalled, until the deadline.
func (b *Replay) Await() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.keeping == a2a.SoFar && b.awaitReadUntilDeadline() { //nolint:revive // Each read is noted.
	}
}

// Drain reads the rest of a body that no handler wanted, unless the upload stalls.
func (b *Replay) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.err == nil {
		if b.keeping != a2a.SoFar && b.reading == nil {
			b.dropBefore(len(b.chunks))
		}
		if !b.readUnlessStalled() {
			return
		}
	}
}

// SetDeadline ends every wait for the caller at t. Zero is no deadline.
func (b *Replay) SetDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deadline = t
}

// pastDeadline reports whether a read has been given up, or would be.
func (b *Replay) pastDeadline() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.deadline.IsZero() && !time.Now().Before(b.deadline)
}

// Released reports whether [Replay.Release] has been called.
func (b *Replay) Released() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.released
}

// Keeping says how much of the body is kept, or was until Release.
func (b *Replay) Keeping() a2a.Keeping {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.keeping
}

// Unfinished reports whether the body has been read ahead, and has not yet ended.
func (b *Replay) Unfinished() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return (b.limit > 0 || b.reading != nil) && b.err == nil
}

// Release says that the body will not be sent again. From now on each chunk is
// freed as soon as the latest reader has passed it.
func (b *Replay) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.released = true
	if b.keeping == a2a.SoFar {
		b.keeping = a2a.NotKept
	}
	b.dropSent()
}

// End stops counting the body. What is unread stays readable, for handle_errors.
func (b *Replay) End() {
	b.Release()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lease.Release()
	b.lease = memory.Lease{}
}

// The methods below need the lock.

func (b *Replay) readUnlessStalled() bool {
	patience := stallLimit
	if !b.deadline.IsZero() {
		patience = min(patience, time.Until(b.deadline))
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	return b.awaitRead(timer.C)
}

// awaitRead reads once on another goroutine, since a read cannot be abandoned. It
// gives up the lock while it waits, and reports false if timeout came first.
func (b *Replay) awaitRead(timeout <-chan time.Time) bool {
	if b.reading == nil {
		if !b.makeRoom() {
			b.addChunk(smallBody)
			b.lease.Charge(b.held)
		}
		room := b.room()
		done := make(chan struct{})
		b.reading = done
		go func() {
			defer close(done)
			n, keep, err := b.readSource(room)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.reading = nil
			b.noteRead(n, keep, err)
		}()
	}
	reading := b.reading
	b.mu.Unlock()
	defer b.mu.Lock()
	select {
	case <-reading:
		return true
	case <-timeout:
		return false
	}
}

func (b *Replay) readSource(p []byte) (n int, keep bool, err error) {
	n, err = b.source.Read(p)
	if b.tap == nil {
		return n, true, err
	}
	keep = b.tap.Scan(p[:n])
	if !b.tap.Refuses() {
		return n, keep, err
	}
	for err == nil { // The caller's error needs the request's id, which may come last.
		n, err = b.source.Read(p)
		b.tap.Scan(p[:n])
	}
	return 0, false, errRefused
}

func (b *Replay) noteRead(n int, keep bool, err error) {
	last := &b.chunks[len(b.chunks)-1]
	*last = (*last)[:len(*last)+n]
	b.received += int64(n)
	b.err = err
	switch {
	case b.keeping != a2a.SoFar:
	case b.received > int64(b.limit):
		b.keeping = a2a.NotKept
	case errors.Is(err, io.EOF):
		b.keeping = a2a.Whole
	case err != nil, !keep:
		b.keeping = a2a.NotKept
	}
}

// room returns the free end of the last chunk.
func (b *Replay) room() []byte {
	if len(b.chunks) == 0 {
		return nil
	}
	last := b.chunks[len(b.chunks)-1]
	return last[len(last):cap(last)]
}

// makeRoom reports whether there is room for more, after adding a chunk if the body is being kept.
func (b *Replay) makeRoom() bool {
	if len(b.room()) > 0 || b.keeping != a2a.SoFar {
		return len(b.room()) > 0
	}
	// Chunks grow with the bytes received. The extra byte is room to see the end.
	size := min(max(b.received, minChunk), maxChunk)
	if left := b.length - b.received; left >= 0 {
		size = min(left+1, max(size, smallBody+1))
	}
	size = min(size, int64(b.limit)+1-b.received)
	if !b.lease.Resize(b.held + int(size)) {
		b.keeping = a2a.NoMemory
		return false
	}
	b.addChunk(int(size))
	return true
}

func (b *Replay) addChunk(size int) {
	b.chunks = append(b.chunks, make([]byte, 0, size))
	b.held += size
}

func (b *Replay) dropSent() {
	if b.latest != nil && (b.released || b.keeping < a2a.SoFar) {
		b.dropBefore(b.latest.chunk)
	}
}

func (b *Replay) dropBefore(end int) {
	for ; b.dropped < end; b.dropped++ {
		b.held -= cap(b.chunks[b.dropped])
		b.chunks[b.dropped] = nil
		b.firstChunk[0] = nil // The slice may have outgrown the array.
	}
	b.lease.Resize(b.held)
}
