package transport

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// gzipDecoder reads a response that came in gzip although we asked for identity.
// While nothing has been sent it keeps the original, which passes as it is if it
// needs no change or proves not to be gzip.
type gzipDecoder struct {
	// Decoder gets the decoded bytes, or the original ones after a fall-back.
	a2a.Decoder
	run *run
	// gunzip is nil after a fall-back.
	gunzip   *frame.Gunzip
	encoding []string

	original []byte
	// lost says that original is no longer the whole body so far.
	lost   bool
	memory memory.Lease

	// ending waits for the last decoded bytes.
	ending   *frame.Ending
	trailers http.Header
	// broken says that the body could be neither decoded nor passed.
	broken, ended bool
}

func newGzipDecoder(r *run, inner a2a.Decoder) *gzipDecoder {
	header := r.response.Header
	d := &gzipDecoder{Decoder: inner, run: r, gunzip: frame.NewGunzip(), encoding: header["Content-Encoding"], memory: r.exchange.settings.Memory.Lease(holdAllowance)}
	delete(header, "Content-Encoding")
	return d
}

// hasPassedAny reports whether it is too late to pass the original on instead.
func (d *gzipDecoder) hasPassedAny() bool {
	r := d.run
	return r.summary.HasEvents || r.response.IsStream() && r.exchange.output.Committed()
}

func (d *gzipDecoder) Feed(p []byte) {
	if d.gunzip == nil {
		d.Decoder.Feed(p)
		return
	}
	size := len(d.original) + len(p)
	d.lost = d.lost || d.hasPassedAny() || size > d.run.exchange.settings.MaxBuffer || !d.memory.Resize(size+size/4)
	if d.lost {
		d.original = nil
		d.memory.Release()
	} else {
		d.original = append(d.original, p...)
	}
	d.gunzip.Feed(p)
}

func (d *gzipDecoder) End(how frame.Ending, trailers http.Header) {
	d.ending = &how
	d.trailers = trailers
	if d.gunzip != nil {
		d.gunzip.End()
	}
}

func (d *gzipDecoder) Next() *a2a.Event {
	for {
		if event := d.Decoder.Next(); event != nil {
			return d.chooseEncoding(event)
		}
		if !d.decodeMore() {
			if d.ending == nil {
				return nil
			}
			if d.broken {
				*d.ending = frame.Cut
			}
			d.Decoder.End(*d.ending, d.trailers)
			d.ending = nil
			d.ended = true
		}
	}
}

// decodeMore reports whether it has fed the inner decoder.
func (d *gzipDecoder) decodeMore() bool {
	if d.gunzip == nil || d.broken || d.ended {
		return false
	}
	chunk, err := d.gunzip.Next()
	switch {
	case err == nil:
		d.Decoder.Feed(chunk)
		return chunk != nil
	case d.ending != nil && *d.ending == frame.Cut:
		return false
	}
	r := d.run
	r.request.Record.PassedThrough(err)
	d.broken = d.lost || d.hasPassedAny()
	if d.broken {
		return false
	}
	d.Close()
	d.Decoder = new(a2a.Unread)
	d.gunzip = nil
	r.exchange.Request.Lock() // A keep-alive may be reading the response.
	r.response.Format = frame.Opaque
	r.response.Header["Content-Encoding"] = d.encoding
	r.exchange.Request.Unlock()
	d.Decoder.Feed(d.original)
	return true
}

func (d *gzipDecoder) chooseEncoding(event *a2a.Event) *a2a.Event {
	r := d.run
	switch {
	case d.gunzip == nil:
	case r.response.Format == frame.Document && event.Kind == frame.Whole && !event.Changed && !d.lost &&
		!r.request.Reading.Plain && !r.exchange.output.Committed() && httpmsg.AcceptsGzip(r.exchange.intake.acceptEncoding):
		event.Bytes = d.original
		r.response.Header["Content-Encoding"] = d.encoding
	default:
		event.Changed = true
	}
	return event
}

func (d *gzipDecoder) Remainder() frame.Remainder {
	if remainder := d.Decoder.Remainder(); remainder != frame.None || !d.broken {
		return remainder
	}
	return frame.Dropped
}

func (d *gzipDecoder) Close() {
	d.Decoder.Close()
	if d.gunzip != nil {
		d.gunzip.Close()
	}
	d.memory.Release()
}
