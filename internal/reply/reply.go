// Package reply writes the caller's response. It commits the headers once, keeps
// them true of the body, and has one writer for each shape that a body can take.
//
// Start with [Reply.Write].
package reply

import (
	"bufio"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// Reply is the response to one call. It is not safe for concurrent use.
type Reply struct {
	// Attempts is the number of attempts so far.
	Attempts int
	// Runs is how often a recovered task has been run, if that is more.
	Runs int
	// RetryAfter is a wait to pass on to the caller.
	RetryAfter time.Duration

	w     http.ResponseWriter
	call  *a2a.Call
	state state
	// sent is the format that the committed headers announced.
	sent frame.Format
	// err is the first failure to write.
	err error
	// batch joins writes that are shorter than batchSize.
	batch     *bufio.Writer
	batchSize int

	// header is from the latest attempt that has stopped changing its headers. response is that attempt's response, if it has had one.
	header   http.Header
	response *a2a.Response
	// withCORS is the header of the latest earlier attempt that allowed an origin.
	withCORS http.Header
	// begun says that some of the response's body has been written, and edited that the body may differ from what the agent sent.
	begun, edited bool
	// late says that the headers had gone before response began.
	late bool
	// lastByte is the last that was sent.
	lastByte byte
	ids      idRemover
}

type state uint8

const (
	uncommitted state = iota
	headersSent
	// delivering has sent some of a body.
	delivering
	closed
)

// shape is a way of writing a body.
type shape interface {
	// carries reports whether the event's bytes can be sent in this shape.
	carries(r *Reply, event *a2a.Event) bool
	write(r *Reply, event *a2a.Event)
	fail(r *Reply, fault a2a.Fault, encoded a2a.EncodedError)
}

// Init must come before any other use.
func (r *Reply) Init(w http.ResponseWriter, call *a2a.Call) {
	r.w = w
	r.call = call
}

// Begin starts on an attempt's response. Nothing is sent yet.
func (r *Reply) Begin(response *a2a.Response) {
	r.BeginWithout(response.Header)
	r.response = response
}

// BeginWithout is Begin for an attempt that ended with no response, and left these headers.
func (r *Reply) BeginWithout(header http.Header) {
	if r.header[allowOriginHeader] != nil {
		r.withCORS = r.header
	}
	r.header = header
	r.response = nil
	r.begun = false
	r.edited = false
	r.late = r.state != uncommitted
	r.ids = idRemover{}
}

func (r *Reply) shape() shape {
	switch {
	case r.call.Operation != "" && r.call.Dialect.Expects(r.call) == frame.GRPC:
		return grpc{}
	case r.sent == frame.Events, r.state == uncommitted && r.format() == frame.Events:
		return events{}
	}
	return document{}
}

func (r *Reply) format() frame.Format {
	if r.response == nil {
		return frame.Opaque
	}
	return r.response.Format
}

// Carries reports whether the caller can take the event as it is. If not, use Fail.
func (r *Reply) Carries(event *a2a.Event) bool { return r.begun || r.shape().carries(r, event) }

// Write sends an event, after the headers if they have not gone.
func (r *Reply) Write(event *a2a.Event) {
	if r.state != closed {
		r.shape().write(r, event)
	}
}

// Fail ends the response with an error of our own, in whatever shape the caller can still take.
func (r *Reply) Fail(fault a2a.Fault) {
	encoded := r.call.Dialect.Error(r.call, fault)
	shape := r.shape()
	if encoded.Status == http.StatusOK && r.call.Dialect.Expects(r.call) == frame.Events {
		shape = events{} // Some clients take plain JSON under 200 for an empty stream.
	}
	shape.fail(r, fault, encoded)
	r.state = closed
}

// Close ends a response that has been delivered whole.
func (r *Reply) Close(trailers http.Header) {
	if r.state == closed {
		return
	}
	if r.state == uncommitted {
		r.Write(&a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	}
	if r.late && r.sent == frame.GRPC && r.header[frame.GRPCStatus] != nil {
		trailers = lateStatus(r.header)
	}
	if r.edited {
		httpmsg.BodyEdited(trailers)
	}
	r.sendTrailers(trailers)
	r.state = closed
}

// CloseAfterCut is Close for a response that was cut after its last message, and so has no trailers.
func (r *Reply) CloseAfterCut() {
	if r.format() == frame.GRPC {
		r.Close(okTrailers())
	} else {
		r.Close(nil)
	}
}

// LeaveToCaddy gives the attempt's headers to an uncommitted response, which an outer handler will write.
func (r *Reply) LeaveToCaddy() { httpmsg.Replace(r.w.Header(), r.header) }

// Abandon gives the access log a status for a caller that has disconnected.
func (r *Reply) Abandon(status int) {
	if r.state == uncommitted {
		r.w.WriteHeader(status)
	}
	r.state = closed
}

// Committed reports whether the headers have been sent.
func (r *Reply) Committed() bool { return r.state != uncommitted }

// Err returns the first failure to write, which means that the caller has disconnected.
func (r *Reply) Err() error { return r.err }
