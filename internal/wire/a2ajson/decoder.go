package a2ajson

import (
	"net/http"
	"sync"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// decoder joins a framer, which finds the messages, to the reader that edits them.
type decoder struct {
	framer   frame.Framer
	document frame.DocumentFramer
	events   frame.EventFramer
	reader   reader
	// hasGivenEvent says that the latest call of Next has returned one.
	hasGivenEvent bool
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// ReadResponse implements [a2a.Dialect].
func (Binding) ReadResponse(response *a2a.Response) a2a.Decoder {
	d := decoders.Get().(*decoder)
	d.reader.start(response)
	if response.Format == frame.Events {
		d.events.Reset(&d.reader, &response.Limits)
		d.framer = &d.events
	} else {
		d.document.Reset(&d.reader, &response.Limits)
		d.framer = &d.document
	}
	return d
}

func (d *decoder) Feed(p []byte) { d.framer.Feed(p) }

func (d *decoder) End(how frame.Ending, _ http.Header) { d.framer.End(how) }

func (d *decoder) Next() *a2a.Event {
	event := &d.reader.event
	event.Piece = frame.Piece{}
	event.Failures = nil
	event.IsFailing = false
	if d.hasGivenEvent {
		event.Ended = nil
	}
	piece, ok := d.framer.Next()
	d.hasGivenEvent = ok
	if !ok {
		return nil
	}
	event.Piece = piece
	return event
}

// IsChunk implements [a2a.ChunkDecoder].
func (d *decoder) IsChunk(p []byte) bool {
	return d.reader.artifactStart.size > 0 && d.reader.startsLikeLastArtifact(d.events.SoleEvent(p))
}

func (d *decoder) StopHolding() { d.document.StopHolding() }

func (d *decoder) Remainder() frame.Remainder { return d.framer.Remainder() }

func (d *decoder) Close() {
	d.document = frame.DocumentFramer{}
	d.events = frame.EventFramer{}
	d.reader.close()
	decoders.Put(d)
}
