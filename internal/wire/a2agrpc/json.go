package a2agrpc

import (
	"bytes"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// maxStructDepth is far deeper than evidence is looked for.
const maxStructDepth = 64

// jsonWriter writes ProtoJSON straight from the wire, so that every binding's
// evidence is read by the same code and the same rules. Decoding into structpb
// would cost about 100 bytes for each value. What is malformed, or nested past
// maxStructDepth, is written as null.
type jsonWriter struct {
	out bytes.Buffer
	// limit is the length past which the writer stops, and its text is of no use.
	limit int
}

// newJSONWriter returns a writer with room for the usual JSON of so many bytes of protobuf.
func newJSONWriter(encodedSize, limit int) *jsonWriter {
	const envelope = 96
	w := &jsonWriter{limit: limit}
	w.out.Grow(min(encodedSize+encodedSize/4, limit) + envelope)
	return w
}

func (w *jsonWriter) full() bool { return w.out.Len() > w.limit }

func (w *jsonWriter) raw(text string) { w.out.WriteString(text) }

// separate writes a comma, unless an object or an array has just been opened.
func (w *jsonWriter) separate() {
	if last := w.out.Bytes()[w.out.Len()-1]; last != '{' && last != '[' {
		w.raw(",")
	}
}

// status writes as much of a failed or a completed status as can be evidence.
func (w *jsonWriter) status(version a2a.Version, status protoedit.Message) {
	state := "FAILED"
	if status.Varint(statusState) == tree.Completed {
		state = "COMPLETED"
	}
	message := status.Get(statusMessageField)
	w.raw(`{"state":"TASK_STATE_` + state + `","message":{"parts":[`)
	for part := range message.Each(messageParts) {
		if w.full() {
			break
		}
		w.separate()
		if text := part.Get(partText); text != nil {
			w.raw(`{"text":`)
			w.quote(text)
		} else {
			w.raw(`{"data":`)
			w.data(version, part.Get(numbersOf(version).partData))
		}
		w.raw("}")
	}
	w.raw(`],"metadata":`)
	w.object(message.Merged(messageMetadata), 0)
	w.raw(`}}`)
}

// data writes that of a data part.
func (w *jsonWriter) data(version a2a.Version, data protoedit.Message) {
	if version == a2a.V10 {
		w.value(data, 0)
	} else {
		w.object(data.Get(dataPartStruct), 0)
	}
}

// value writes a google.protobuf.Value.
func (w *jsonWriter) value(value protoedit.Message, depth int) {
	switch kind := valueKind(value); {
	case kind.Number == valueString:
		w.quote(kind.Value)
	case kind.Number == valueNumber:
		w.number(math.Float64frombits(kind.Fixed64))
	case kind.Number == valueBool:
		w.raw(strconv.FormatBool(kind.Varint != 0))
	case kind.Number == valueStruct:
		w.object(kind.Value, depth)
	case kind.Number == valueList && depth < maxStructDepth && kind.Value.Valid():
		w.raw("[")
		for element := range kind.Value.Each(listValues) {
			if w.full() {
				return
			}
			w.separate()
			w.value(element, depth+1)
		}
		w.raw("]")
	default:
		w.raw("null")
	}
}

// object writes a google.protobuf.Struct.
func (w *jsonWriter) object(object protoedit.Message, depth int) {
	if object == nil || depth == maxStructDepth || !object.Valid() {
		w.raw("null")
		return
	}
	w.entries(object, structFields, func(value protoedit.Message) { w.value(value, depth+1) })
}

// entries writes a map field whose keys are strings.
func (w *jsonWriter) entries(message protoedit.Message, number protowire.Number, writeValue func(protoedit.Message)) {
	w.raw("{")
	for entry := range message.Each(number) {
		if w.full() {
			return
		}
		w.separate()
		w.quote(entry.Get(mapKey))
		w.raw(":")
		writeValue(entry.Get(mapValue))
	}
	w.raw("}")
}

func (w *jsonWriter) number(n float64) {
	format := byte('f')
	switch size := math.Abs(n); {
	case math.IsNaN(n), math.IsInf(n, 0):
		w.raw("null")
		return
	case size >= 1e21, size < 1e-6 && size != 0:
		format = 'e'
	}
	w.out.Write(strconv.AppendFloat(w.out.AvailableBuffer(), n, format, -1, 64))
}

func (w *jsonWriter) quote(text protoedit.Message) {
	const hex = "0123456789abcdef"
	w.raw(`"`)
	for len(text) > 0 && !w.full() {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		switch {
		case r == '"', r == '\\':
			w.raw(`\`)
			w.out.WriteRune(r)
		case r == '\n':
			w.raw(`\n`)
		case r < ' ':
			w.out.Write([]byte{'\\', 'u', '0', '0', hex[r>>4], hex[r&15]})
		default:
			w.out.WriteRune(r)
		}
	}
	w.raw(`"`)
}
