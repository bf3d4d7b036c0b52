package frame

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"iter"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// Gunzip decodes a gzip body that arrives in writes. compress/gzip pulls its
// input, so it runs as a coroutine. Close must be called.
type Gunzip struct {
	input []byte
	ended bool
	err   error

	next func() ([]byte, bool)
	stop func()
	// yield hands Next a decoded chunk, or nil when the input is used up.
	yield func([]byte) bool
}

// NewGunzip returns a decoder with no input yet.
func NewGunzip() *Gunzip {
	g := new(Gunzip)
	g.next, g.stop = iter.Pull(func(yield func([]byte) bool) {
		g.yield = yield
		g.err = g.decode()
	})
	return g
}

// Feed lends p to the decoder until Next returns nil.
func (g *Gunzip) Feed(p []byte) { g.input = p }

// End says that no more input will come.
func (g *Gunzip) End() { g.ended = true }

// Next returns the next decoded bytes, or nil if it needs more input. The error is [ErrEncoding].
func (g *Gunzip) Next() ([]byte, error) {
	if chunk, ok := g.next(); ok {
		return chunk, nil
	}
	return nil, g.err
}

// Close ends the coroutine.
func (g *Gunzip) Close() { g.stop() }

// Read feeds compress/gzip, and waits for the next Feed when the last is used up.
func (g *Gunzip) Read(p []byte) (int, error) {
	for len(g.input) == 0 {
		if g.ended || !g.yield(nil) {
			return 0, io.EOF
		}
	}
	n := copy(p, g.input)
	g.input = g.input[n:]
	return n, nil
}

func (g *Gunzip) decode() error {
	source := bufio.NewReader(g)
	chunk := make([]byte, step)
	var member gzip.Reader
	for {
		if err := member.Reset(source); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return ErrEncoding
		}
		// Otherwise a member's last bytes would wait for the next member's header.
		member.Multistream(false)
		for err := error(nil); !errors.Is(err, io.EOF); {
			var n int
			n, err = member.Read(chunk)
			if err != nil && !errors.Is(err, io.EOF) {
				return ErrEncoding
			}
			if n > 0 && !g.yield(chunk[:n]) {
				return nil
			}
		}
	}
}

// Gunzipped decodes a whole gzip body of up to limits.Max. limits.Memory grows to cover both forms.
func Gunzipped(zipped []byte, limits *Limits) ([]byte, error) {
	limit := limits.Max
	lease := &limits.Memory
	unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, ErrEncoding
	}
	var message []byte
	for len(message) <= limit {
		if len(message) == cap(message) {
			size := min(max(4*len(message), 4*len(zipped)), limit+1)
			if !lease.Resize(len(zipped) + size) {
				return nil, memory.ErrSpent
			}
			message = append(make([]byte, 0, size), message...)
		}
		n, err := unzipped.Read(message[len(message):cap(message)])
		message = message[:len(message)+n]
		if errors.Is(err, io.EOF) && len(message) <= limit {
			return message, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, ErrEncoding
		}
	}
	return nil, ErrTooLarge
}
