package frame

import "bytes"

// EventFramer frames server-sent events. An event is passed on with its last byte.
type EventFramer struct {
	input
	message message
	// due is what to do once the message has taken the latest token.
	due action

	field field
	// name is the start of the current line, while that may still be a field's name.
	name    []byte
	nameBuf [maxName]byte
	afterCR bool
	content content
}

type action uint8

const (
	noAction action = iota
	joinDataLines
	dispatch
)

// field is the kind of line being read.
type field uint8

const (
	undecided field = iota
	dataField
	eventField
	comment
	// jsonLine is no field: the stream is NDJSON under the wrong Content-Type.
	jsonLine
	otherField
)

// content is the most that the current event has had.
type content uint8

const (
	onlyComments content = iota
	// noData is fields, and perhaps blank data.
	noData
	someData
)

// maxName fits "event" after a byte order mark, and "error" among spaces.
const maxName = 12

var newline, blankLine = []byte("\n"), []byte("\n\n")

// Reset prepares f for a body.
func (f *EventFramer) Reset(editor Editor, limits *Limits) {
	*f = EventFramer{message: message{editor: editor, limits: limits}}
}

// Next implements [Framer].
func (f *EventFramer) Next() (Piece, bool) {
	m := &f.message
	for {
		if piece, ok := m.next(); ok {
			return piece, true
		}
		due := f.due
		f.due = noAction
		switch {
		case due == joinDataLines:
			m.scan(newline)
		case due == dispatch:
			return f.dispatch(), true
		case len(f.rest) > 0:
			if piece, ok := f.readSimpleEvent(); ok {
				return piece, true
			}
			f.readToken()
		case f.ending == open:
			return Piece{}, false
		default:
			f.readEnding()
		}
	}
}

// readSimpleEvent takes the usual event in one step. Unless it needs an edit, it is not copied.
func (f *EventFramer) readSimpleEvent() (Piece, bool) {
	from, to, size := f.simpleEvent(f.rest)
	if size == 0 {
		return Piece{}, false
	}
	return f.message.whole(f.take(size), from, to), true
}

// SoleEvent returns the data of p, if feeding p would give one simple event and nothing else. Otherwise it returns nil.
func (f *EventFramer) SoleEvent(p []byte) []byte {
	if from, to, size := f.simpleEvent(p); size > 0 && size == len(p) {
		return p[from:to]
	}
	return nil
}

// simpleEvent finds an event that is all in p[:size], and has a single data line, p[from:to],
// perhaps after an id line that ends in LF. The size is zero if p starts with anything else.
func (f *EventFramer) simpleEvent(p []byte) (from, to, size int) {
	if f.message.buffer != nil || f.afterCR {
		return 0, 0, 0
	}
	if bytes.HasPrefix(p, []byte("id:")) {
		from = lineLength(p, 256)
		if from == len(p) || p[from] != '\n' {
			return 0, 0, 0
		}
		from++
	}
	if !bytes.HasPrefix(p[from:], []byte("data: {")) {
		return 0, 0, 0
	}
	to = from + lineLength(p[from:], 4096)
	for _, ending := range [...]string{"\n\n", "\r\n\r\n"} {
		size = to + len(ending)
		if size <= min(len(p), f.message.limits.Hold) && string(p[to:size]) == ending {
			return from + len("data:"), to, size
		}
	}
	return 0, 0, 0
}

// readToken gives the message the next field name, value or line ending.
func (f *EventFramer) readToken() {
	afterCR := f.afterCR
	f.afterCR = false
	switch c := f.rest[0]; {
	case c == '\n' && afterCR: // the second half of a CRLF that was cut in two
		if f.message.buffer == nil {
			f.due = dispatch
		}
		f.message.add(f.take(1), framing)
	case c == '\n' || c == '\r':
		f.readLineEnding()
	case f.field == undecided:
		f.readName()
	default:
		f.readValue()
	}
}

func (f *EventFramer) readName() {
	line := f.rest[:lineLength(f.rest, maxName)]
	name, _, found := bytes.Cut(line, []byte(":"))
	size := f.remember(name)
	if found && size == len(name) {
		size++
	}
	f.message.add(f.take(size), framing)
	if !found && len(f.name) < maxName {
		return
	}
	switch string(bytes.TrimPrefix(f.name, []byte("\ufeff"))) {
	case "data":
		f.field = dataField
		if f.message.scanned > 0 {
			f.due = joinDataLines
		}
	case "event":
		f.field = eventField
	case "":
		f.field = comment
	default:
		f.field = otherField
		if f.name[0] == '{' && f.content == onlyComments {
			f.field = jsonLine
			f.content = someData
		}
	}
	f.name = nil
	if f.field != comment {
		f.content = max(f.content, noData)
	}
}

func (f *EventFramer) readValue() {
	// The window keeps the search for LF linear in a stream that uses only CR.
	value := f.take(lineLength(f.rest, 4096))
	role := framing
	switch f.field {
	case dataField:
		role = payload
		if len(bytes.TrimLeft(value, " ")) > 0 {
			f.content = someData
		}
	case eventField:
		f.remember(value)
	}
	f.message.add(value, role)
}

// remember adds what fits of p to name, and returns how much that is.
func (f *EventFramer) remember(p []byte) int {
	n := min(len(p), maxName-len(f.name))
	f.name = append(f.nameBuf[:len(f.name)], p[:n]...)
	return n
}

func (f *EventFramer) readLineEnding() {
	if f.field == eventField && string(bytes.TrimSpace(f.name)) == "error" {
		f.message.editor.NamedError()
	}
	if blank := f.field == undecided && len(f.name) == 0; blank || f.content == onlyComments || f.field == jsonLine {
		f.due = dispatch
	}
	f.field = undecided
	f.name = nil
	size := 1
	if bytes.HasPrefix(f.rest, []byte("\r\n")) {
		size = 2
	}
	f.afterCR = len(f.rest) == 1 && f.rest[0] == '\r'
	f.message.add(f.take(size), framing)
}

// lineLength returns the index of the first line ending in p, or of the end of the window.
func lineLength(p []byte, window int) int {
	p = p[:min(len(p), window)]
	if i := bytes.IndexByte(p, '\n'); i >= 0 {
		p = p[:i]
	}
	if i := bytes.IndexByte(p, '\r'); i >= 0 {
		return i
	}
	return len(p)
}

func (f *EventFramer) dispatch() Piece {
	content := f.content
	f.content = onlyComments
	if content == someData {
		return f.message.finish()
	}
	return f.message.end(Filler)
}

func (f *EventFramer) readEnding() {
	how := f.takeEnding()
	syntax := f.message.editor.Syntax()
	switch midEvent := (f.content != onlyComments || len(f.name) > 0) && syntax == Incomplete; {
	case f.message.buffer == nil:
	case how == Clean, how == Closed && !midEvent:
		f.due = dispatch
	case syntax == Complete:
		f.rest = blankLine // Only that was lost. Supplying it lets another event follow.
	case f.message.state != buffering:
		f.remainder = Torn
	default:
		f.remainder = Dropped
	}
}
