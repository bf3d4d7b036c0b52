package reply

import (
	"bytes"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// events writes server-sent events. Once their headers have gone, a later
// attempt's plain JSON response becomes an event too.
type events struct{}

const (
	eventsContentType = "text/event-stream"
	eventEnd          = "\n\n"
	// keepAliveComment has no blank line. Once any event has had an id, Python's client takes one for an empty event.
	keepAliveComment = ": keep-alive\n"
)

var byteOrderMark = []byte("\ufeff")

// carries is false for a plain body that is no A2A message.
func (events) carries(r *Reply, event *a2a.Event) bool {
	switch {
	case r.format() == frame.Events:
		return true
	case len(event.Failures) > 0 && event.Failures[0].Foreign:
		return false
	}
	return r.format() == frame.Document && event.Problem == nil && (event.Kind != frame.Whole || len(event.Bytes) > 0)
}

func (e events) write(r *Reply, event *a2a.Event) {
	if !r.begun && r.state == delivering {
		event.Bytes = bytes.TrimPrefix(event.Bytes, byteOrderMark) // It is allowed only at the start.
	}
	if r.format() == frame.Events {
		if r.response.PublicID != "" {
			event.Bytes = r.ids.remove(event.Bytes)
		}
		r.pass(event)
		return
	}
	if !r.begun {
		r.begun = true
		e.startEvent(r, len(event.Failures) > 0 && event.Failures[0].IsError)
	}
	line := []byte(frame.OneLine(string(event.Bytes)))
	if event.Kind != frame.Part {
		line = append(line, eventEnd...)
	}
	r.send(line)
}

func (e events) fail(r *Reply, _ a2a.Fault, encoded a2a.EncodedError) {
	e.open(r)
	e.startEvent(r, true)
	r.send(append(encoded.Body, eventEnd...))
}

func (events) startEvent(r *Reply, isError bool) {
	if name := r.call.Dialect.ErrorEvent(); isError && name != "" {
		r.send([]byte("event: " + name + "\n"))
	}
	r.send([]byte("data: "))
}

// open commits a stream's headers, whatever the attempt's were.
func (events) open(r *Reply) {
	if r.state != uncommitted {
		return
	}
	header := r.ownHeader(eventsContentType)
	if r.format() == frame.Events {
		header["Content-Type"] = r.header["Content-Type"]
	} else {
		httpmsg.Delete(header, "Retry-After", a2a.ClassHeader)
		header.Set("Cache-Control", "no-cache")
	}
	r.commit(http.StatusOK, header, frame.Events)
}

// TakesKeepAlives reports whether the caller gets, or expects, server-sent events.
func (r *Reply) TakesKeepAlives() bool {
	return r.format() == frame.Events || r.call.Dialect.Expects(r.call) == frame.Events
}

// IsEventStream reports whether the caller is getting server-sent events, or is about to.
func (r *Reply) IsEventStream() bool { return r.shape() == events{} }

// OpenEventStream makes the response a stream if it is uncommitted.
func (r *Reply) OpenEventStream() { events{}.open(r) }

// KeepAlive sends a comment, and opens the stream if need be.
func (r *Reply) KeepAlive() {
	r.OpenEventStream()
	r.send([]byte(keepAliveComment))
	r.Flush()
}

// EndEvent supplies the blank line that a stream's last event came without, so that another can follow.
func (r *Reply) EndEvent() {
	switch {
	case r.sent != frame.Events:
	case r.lastByte == '\n':
		r.send([]byte("\n"))
	default:
		r.send([]byte(eventEnd))
	}
}
