package transport

import (
	"bytes"
	"errors"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file is a run as its attempt's sink: it turns what the later handlers write into events.

var errGivenUp = errors.New("the rest of the response is not wanted")

// Inform implements [attempt.Sink].
func (r *run) Inform(status int, header http.Header) { r.exchange.output.Inform(status, header) }

// Flush implements [attempt.Sink].
func (r *run) Flush() error {
	r.exchange.output.Flush()
	return nil
}

// Begin implements [attempt.Sink].
func (r *run) Begin(status int, header http.Header) {
	x := r.exchange
	response := &r.response
	if r.isGivenUp {
		return
	}
	response.Status = status
	r.noteAnswered()
	if x.IsIsolated() { // Otherwise no further request can follow.
		response.Session = response.Session.After(header)
	}
	if x.Call.Operation != "" {
		response.Format = x.Call.Dialect.FormatOf(status, header)
		response.UpstreamStatus = r.attempt.UpstreamStatus(status)
	}
	// A keep-alive may read these headers on a timer, while the handlers add their trailers.
	if header["Trailer"] != nil || x.IsIsolated() && (response.Format != frame.Document || x.Call.Operation.Streams()) {
		r.attempt.KeepHeader()
	}
	r.decoder = r.newDecoder()
	if response.Format == frame.Events {
		r.chunks, _ = r.decoder.(a2a.ChunkDecoder)
	}
	// A document's headers wait for its body, which may change them.
	if response.IsStream() || response.Format == frame.Opaque && !x.output.Committed() {
		r.emitDecoded(&a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	}
}

// noteAnswered is for an attempt that has its headers, or has ended without a response.
func (r *run) noteAnswered() {
	x := r.exchange
	r.response.Header = r.attempt.Header
	r.response.Upstream = r.attempt.Upstream()
	x.closeIfUnfinished(r.attempt.Header)
	x.intake.isAnswered = true
	x.Recognize()
}

func (r *run) newDecoder() a2a.Decoder {
	response := &r.response.Response
	encoding := httpmsg.EncodingOf(response.Header)
	if response.Format != frame.Opaque && encoding == httpmsg.OtherEncoding {
		r.request.Record.PassedThrough(a2a.ErrEncoding)
		response.Format = frame.Opaque
	}
	if response.Format == frame.Opaque {
		if response.Redacts && response.IsLines() && encoding == httpmsg.Identity {
			return new(lineDecoder)
		}
		return new(a2a.Unread)
	}
	decoder := response.Call.Dialect.ReadResponse(response)
	if encoding == httpmsg.Gzip {
		return newGzipDecoder(r, decoder)
	}
	return decoder
}

// Write implements [attempt.Sink].
func (r *run) Write(p []byte) error {
	switch {
	case r.isGivenUp:
	case r.chunks != nil && r.chunks.IsChunk(p):
		r.emitDecoded(&a2a.Event{Piece: frame.Piece{Bytes: p}, TaskID: r.summary.TaskID, Output: true})
	default:
		r.decode(p)
		if !r.isGivenUp && r.decoder.Remainder() != frame.None {
			return a2a.ErrEncoding // The rest cannot be decoded, so the attempt ends as a cut.
		}
	}
	if r.isGivenUp && r.response.Drain == 0 {
		return errGivenUp
	}
	return nil
}

func (r *run) decode(p []byte) {
	if r.response.Format.CarriesMany() {
		r.exchange.output.StartBatch(len(p))
		defer r.exchange.output.EndBatch()
	}
	r.recallPadding()
	r.decoder.Feed(p)
	r.emitAll(false)
	if !r.hasBegun && r.response.Format == frame.Document {
		r.offerPadding(p)
	}
}

// emitAll yields what the decoder has. isLast says that the body has closed, so that an event which is left lacks its blank line.
func (r *run) emitAll(isLast bool) {
	for !r.isGivenUp {
		decoded := r.decoder.Next()
		if decoded == nil {
			return
		}
		r.event = stage.Event{Event: *decoded, Response: &r.response, IsOpen: isLast}
		r.emit(&r.event)
	}
}

// offerPadding is for a slow document whose agent sends white space while it works. The caller would time out if that did not reach it.
func (r *run) offerPadding(p []byte) {
	r.hasBegun = len(bytes.TrimLeft(p, " \t\r\n")) > 0 || r.summary.HasEvents || r.response.Status >= http.StatusBadRequest
	if r.hasBegun || r.exchange.output.Committed() {
		r.padding = nil
		return
	}
	if r.padding == nil {
		r.attempt.KeepHeader()
	}
	r.padding = append(r.padding, p...)
	pause := r.response.Pause(time.Time{})
	pause.Padding = r.padding
	r.emit(pause)
}

// recallPadding makes the document flow if its caller has been sent its start.
func (r *run) recallPadding() {
	if r.padding == nil || !r.exchange.output.RecallPadding() {
		return
	}
	r.padding = nil
	r.decoder.StopHolding()
	for decoded := r.decoder.Next(); decoded != nil; decoded = r.decoder.Next() {
		decoded.Bytes = nil
		r.emitDecoded(decoded)
	}
}
