package a2ajson

import (
	"bytes"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// chunks has hashes of the JSON before and after the text of an event's one part. If
// another event has the same around a valid text, then only its text is different.
type chunks struct {
	before, after stretch
	// The part starts at partFrom, and ends afterPart bytes before the end.
	partFrom, afterPart int
	// spaced says that the part has white space outside its text.
	spaced bool
}

// ChunksLike implements [a2a.ChunkEncoding].
func (*encoding) ChunksLike(root, updated tree.Node) a2a.ChunkReader {
	offset := strings.Index(root.Raw, updated.Raw)
	if offset != strings.LastIndex(root.Raw, updated.Raw) {
		return nil
	}
	data := []byte(root.Raw)
	artifact := jsonscan.Parse(updated.Raw, int64(offset))
	parts := artifact.Key("parts").Cursor()
	if !parts.Next() {
		return nil
	}
	part := parts.Value()
	text := part.Key("text")
	if parts.Next() || !text.IsString() {
		return nil
	}
	from := int(text.Offset()) + 1
	to := int(text.Offset()) + len(text.Raw) - 1
	if from > to || data[to] != '"' || jsonscan.TextLength(data[from:to]) != to-from {
		return nil
	}
	partFrom := int(part.Offset())
	partTo := int(part.Offset()) + len(part.Raw)
	const spaces = " \t\n"
	return &chunks{
		before: stretchOf(data[:from]), after: stretchOf(data[to:]), partFrom: partFrom, afterPart: len(data) - partTo,
		spaced: bytes.ContainsAny(data[partFrom:from], spaces) || bytes.ContainsAny(data[to:partTo], spaces),
	}
}

// ReadChunk implements [a2a.ChunkReader].
func (c *chunks) ReadChunk(message []byte) []byte {
	data := bare(frame.EventData(message))
	from := c.before.size
	to := len(data) - c.after.size
	if from > to || !c.before.starts(data) || !c.after.ends(data) || jsonscan.TextLength(data[from:to]) != to-from {
		return nil
	}
	part := data[c.partFrom : len(data)-c.afterPart]
	if c.spaced {
		return []byte(compact(string(part)))
	}
	return part
}

// Text implements [a2a.ChunkReader].
func (c *chunks) Text(message []byte) string {
	data := bare(frame.EventData(message))
	return jsonscan.Unquote(view.String(data[c.before.size-len(`"`) : len(data)-c.after.size+len(`"`)]))
}
