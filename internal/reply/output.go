package reply

import (
	"bufio"
	"cmp"
	"errors"
	"maps"
	"net/http"
	"sync"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// Inform passes on a 1xx response.
func (r *Reply) Inform(status int, header http.Header) {
	if r.state == uncommitted {
		outer := maps.Clone(r.w.Header())
		httpmsg.Replace(r.w.Header(), header)
		r.w.WriteHeader(status)
		httpmsg.Replace(r.w.Header(), outer)
	}
}

func (r *Reply) commit(status int, header http.Header, format frame.Format) {
	r.state = headersSent
	r.sent = format
	r.exposeToBrowsers(header)
	httpmsg.Replace(r.w.Header(), header)
	r.w.WriteHeader(status)
}

func (r *Reply) send(p []byte) {
	if r.err != nil || len(p) == 0 {
		return
	}
	r.state = delivering
	r.lastByte = p[len(p)-1]
	if r.batch == nil && len(p) < r.batchSize {
		r.batch = batches.Get().(*bufio.Writer)
		r.batch.Reset(r.w)
	}
	if r.batch != nil {
		_, r.err = r.batch.Write(p)
	} else {
		_, r.err = r.w.Write(p)
	}
}

// pass sends an event's bytes as they are.
func (r *Reply) pass(event *a2a.Event) {
	if r.state == uncommitted {
		r.commit(r.response.Status, r.passedHeader(event), r.response.Format)
	}
	r.begun = r.begun || len(event.Bytes) > 0
	r.send(event.Bytes)
}

func (r *Reply) sendTrailers(trailers http.Header) {
	if len(trailers) > 0 {
		r.EndBatch()
		httpmsg.SendTrailers(r.w, trailers)
	}
}

var batches = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// StartBatch joins the writes until EndBatch, so that events which came in one
// read leave in one write, as they would without us. size is that of the read.
func (r *Reply) StartBatch(size int) { r.batchSize = size }

// EndBatch writes what has been joined.
func (r *Reply) EndBatch() {
	r.batchSize = 0
	if r.batch != nil {
		r.err = cmp.Or(r.err, r.batch.Flush())
		r.batch.Reset(nil)
		batches.Put(r.batch)
		r.batch = nil
	}
}

// Flush sends what has been written. It never commits the headers.
func (r *Reply) Flush() {
	if r.batch != nil {
		r.err = cmp.Or(r.err, r.batch.Flush())
	}
	if r.err == nil && r.state != uncommitted {
		if err := http.NewResponseController(r.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
			r.err = err
		}
	}
}
