package a2agrpc

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

const encodingHeader = "Grpc-Encoding"

// decoder returns an event for each message, and a last one for the status.
type decoder struct {
	frame.GRPCFramer
	response *a2a.Response
	event    a2a.Event
	artifact evidence.SoleArtifact
	// status is the headers or trailers with the status, from the end of the body until they are read.
	status http.Header
	// trailersOnly says that the status came in the headers, with no body.
	trailersOnly bool
	// start gathers the first bytes of a frame that flows, until hasPeeked.
	start        []byte
	startProblem error
	hasPeeked    bool
}

// ReadResponse implements [a2a.Dialect].
func (Dialect) ReadResponse(response *a2a.Response) a2a.Decoder {
	if response.Format != frame.GRPC {
		return a2ajson.REST.ReadResponse(response) // a gateway's HTTP error
	}
	return &decoder{GRPCFramer: frame.GRPCFramer{Limits: &response.Limits}, response: response}
}

func (d *decoder) End(how frame.Ending, trailers http.Header) {
	d.GRPCFramer.End(how)
	switch {
	case how == frame.Cut:
	case trailers[frame.GRPCStatus] != nil:
		d.status = trailers
	case d.response.Header[frame.GRPCStatus] != nil:
		d.status = d.response.Header
		d.trailersOnly = true
	}
}

func (d *decoder) Next() *a2a.Event {
	piece, ok := d.GRPCFramer.Next()
	for ; ok && piece.Kind != frame.Whole && (d.response.Redacts || d.response.WatchTask); piece, ok = d.GRPCFramer.Next() {
		if d.peek(piece) {
			return &d.event
		}
	}
	switch {
	case ok && piece.Kind == frame.Whole:
		d.readFrame(piece.Bytes)
		if d.event.Problem != nil && (d.response.Redacts || d.response.WatchTask) {
			d.readStart(piece.Bytes)
		}
	case ok:
		d.event = a2a.Event{Piece: piece}
	case d.status != nil:
		d.event = readStatus(d.response, d.status, d.trailersOnly)
		d.status = nil
	default:
		d.event = a2a.Event{}
		return nil
	}
	return &d.event
}

func (d *decoder) readFrame(raw []byte) {
	limits := &d.response.Limits
	message, err := frame.GRPCMessage(raw, d.response.Header.Get(encodingHeader), limits)
	if err != nil {
		d.event = a2a.Event{Piece: frame.Piece{Bytes: raw, Problem: err}}
		return
	}
	var edited []byte
	edited, d.event = readMessage(d.response, message, d.streamed())
	if edited == nil {
		d.event.Bytes = raw
		return
	}
	d.event.Bytes = frame.GRPCFrame(edited)
	d.event.Changed = true
	limits.Memory.Charge(len(raw) + len(edited))
}

func (*decoder) StopHolding() {}

func (*decoder) Close() {}
