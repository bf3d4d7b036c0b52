package relay

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
)

// This file is a run as its attempt's sink: it turns what the later handlers write into events.

// Inform implements [attempt.Sink].
func (r *run) Inform(status int, header http.Header) { r.call.reply.Inform(status, header) }

// Begin implements [attempt.Sink].
func (r *run) Begin(status int, header http.Header) {
	c, response := r.call, &r.response
	r.state, *response = holding, c.relay.newResponse(&c.a2a, status, header)
	if c.recovery != nil {
		response.PublicID, response.PublicContext = c.recovery.publicID, c.recovery.publicContext
	}
	if r.own == nil && (c.relay.patience != 0 || c.retrier != nil || c.claim != nil) {
		r.setCookies = header["Set-Cookie"]
	}
	c.intake.closeIfUnfinished(r.attempt.Header)
	c.intake.isAnswered = true
	if c.recognize() {
		response.Format, response.UpstreamStatus = c.a2a.Dialect.FormatOf(status, header), r.attempt.UpstreamStatus(status)
	}
	if header["Trailer"] != nil || (c.mayRepeat() || c.relay.patience != 0) && (response.Format != frame.Document || c.a2a.Operation.Streams()) {
		r.keepHeader()
	}
	if c.relay.patience != 0 && c.task.seen == nil && response.IsStream() {
		c.task.seen = resume.NewSeen(&c.relay.resuming, c.isNewSend())
	}
	response.WatchContext = c.router != nil && r.own == nil && c.router.watchesContext() || c.logsPolledFailures()
	if response.WatchOutput = c.relay.dryRun && c.relay.supervisor != nil; c.retrier != nil {
		c.retrier.prepare(r)
	}
	response.WatchTask = c.claim != nil
	response.Redacts = c.relay.redactor != nil
	if c.relay.reveals() || c.claim != nil || response.Redacts {
		response.Limits.Hold = c.relay.maxBuffer
	}
	if r.own != nil {
		response.Limits.Hold, response.Limits.Max = c.relay.maxBuffer+eventOverhead, c.relay.maxBuffer+eventOverhead // Each event is whole, and counted as part of its task.
		response.Limits.Memory = memory.Lease{}
	}
	if r.decoder = r.newDecoder(); response.Format == frame.Events && c.recovery == nil && c.relay.hidden == nil && !c.relay.dryRun {
		r.chunks, _ = r.decoder.(a2a.ChunkDecoder)
	}
	c.reply.Begin(response)
	// A document's headers wait for its body, which may change them.
	if response.IsStream() || response.Format == frame.Opaque && !c.reply.Committed() {
		r.yield(&a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	}
}

// keepHeader keeps the handlers' trailers out of the response's headers. A dry run has a copy already.
func (r *run) keepHeader() {
	if !r.call.relay.dryRun {
		r.attempt.KeepHeader()
	}
}

func (r *run) newDecoder() a2a.Decoder {
	response := &r.response
	encoding := httpmsg.EncodingOf(response.Header)
	if response.Format != frame.Opaque && encoding == httpmsg.OtherEncoding {
		r.call.record.PassedThrough(a2a.ErrEncoding)
		response.Format = frame.Opaque
	}
	if response.Format == frame.Opaque {
		if response.Redacts && response.IsLines() && encoding == httpmsg.Identity {
			return new(lineDecoder)
		}
		return new(a2a.Unread)
	}
	decoder := r.call.a2a.Dialect.ReadResponse(response)
	if encoding == httpmsg.Gzip {
		return newGzipDecoder(r, decoder)
	}
	return decoder
}

// Write implements [attempt.Sink].
func (r *run) Write(p []byte) error {
	if r.ignoring() {
		return nil
	}
	reply := &r.call.reply
	if r.passChunk(p) {
		return reply.Err()
	}
	if format := r.response.Format; format.CarriesMany() {
		reply.StartBatch(len(p))
	} else if !r.begun && format == frame.Document {
		r.watchPadding(p)
	}
	r.decoder.Feed(p)
	r.yieldDecoded()
	if reply.EndBatch(); !r.ignoring() && r.decoder.Remainder() != frame.None {
		return a2a.ErrEncoding // The rest cannot be decoded, so the attempt ends as a cut.
	}
	return reply.Err()
}

// passChunk sends p straight on if it is one more update of an artifact. The steps of
// [call.serve] have delivered the one before, and would record nothing new and decide the same.
func (r *run) passChunk(p []byte) bool {
	c := r.call
	if r.state != passing || r.chunks == nil || !r.chunks.IsChunk(p) {
		return false
	}
	if c.relay.patience != 0 {
		if c.task.seen == nil || !c.task.seen.NoteChunk(p) {
			return false
		}
		c.keepAlive.noteSent(frame.Piece{Bytes: p})
	}
	c.reply.Continue(p)
	return true
}

// Flush implements [attempt.Sink].
func (r *run) Flush() error {
	if r.state == passing || r.state == discarding || r.state == dropped && r.call.task.delivered {
		r.call.reply.Flush()
	}
	return r.call.reply.Err()
}

// yieldDecoded reports whether there was any event.
func (r *run) yieldDecoded() (yielded bool) {
	for !r.ignoring() {
		event := r.decoder.Next()
		if event == nil {
			break
		}
		yielded = true
		r.yield(event)
	}
	return yielded
}
