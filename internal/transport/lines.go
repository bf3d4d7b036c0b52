package transport

import (
	"bytes"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// maxLine is how much of a line is judged at once.
const maxLine = 64 << 10

// lineDecoder passes a body that is not read on by lines, so that what a stage makes of one does not depend on how its bytes arrive.
type lineDecoder struct {
	a2a.Unread
	// rest is lent by Feed.
	rest, line []byte
	event      a2a.Event
	hasEnded   bool
}

func (d *lineDecoder) Next() *a2a.Event {
	for len(d.line) < maxLine && !bytes.HasSuffix(d.line, []byte("\n")) && !d.hasEnded {
		if len(d.rest) == 0 {
			event := d.Unread.Next()
			if event == nil {
				return nil
			}
			d.rest = event.Bytes
			d.hasEnded = event.Kind == frame.LastPart
		}
		taken := d.rest[:min(len(d.rest), maxLine-len(d.line))]
		if end := bytes.IndexByte(taken, '\n'); end >= 0 {
			taken = taken[:end+1]
		}
		d.line = append(d.line, taken...)
		d.rest = d.rest[len(taken):]
	}
	d.event = a2a.Event{Piece: frame.Piece{Kind: frame.Part, Bytes: d.line}}
	if len(d.line) == 0 {
		d.event.Kind = frame.LastPart
		d.hasEnded = false
	}
	d.line = d.line[:0]
	return &d.event
}
