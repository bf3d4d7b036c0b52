// Package jsonscan validates streamed JSON, in pieces of any size, and
// reports the values at chosen paths. It does not recurse, and it buffers only
// the values that its visitor asks for.
//
// Start with [Scanner]. [Value] and [Edit] are for JSON that is held whole.
package jsonscan

import (
	"bytes"
	"errors"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting that a Scanner accepts.
const MaxDepth = 512

// The errors for an invalid document.
var (
	ErrSyntax    = errors.New("malformed JSON")
	ErrTruncated = errors.New("truncated JSON")
	ErrTooDeep   = errors.New("JSON nested past 512 levels")
)

// Visitor receives each marked value. Offsets count from the document's
// first byte, and do not depend on how it was cut into pieces.
type Visitor interface {
	// Begin returns the most bytes of the value to buffer for End, or [Ignore].
	Begin(mark Mark, offset int64, first byte) (keep int)
	// End receives the offset just past the value. raw is valid during the call
	// only, and is nil if the value is longer than Begin asked for.
	End(mark Mark, offset int64, raw []byte)
}

// Ignore asks for no report of what is in a value, or of its end.
const Ignore = -1

// ErrStopped follows [Scanner.Stop].
var ErrStopped = errors.New("the rest of the JSON was not read")

// Scanner reads one document. Call Reset before the first use.
type Scanner struct {
	visitor Visitor
	err     error

	state          state
	literal        string // the rest of true, false, null or a byte order mark
	inName         bool
	muted, stopped bool

	depth   int
	objects [MaxDepth / 64]uint64 // bit n: the container at depth n is an object

	next *Schema // the schema of the value about to begin
	open []openValue

	piece  []byte
	offset int64 // of piece; between calls, of the next byte

	nameFrom int    // where in piece the current member name continues
	name     []byte // the part of that name from earlier pieces

	carry     []byte // kept bytes from earlier pieces
	carryFrom int64

	// index, unless nil, is told of each container. The document is then one piece.
	index *Index
}

// openValue is a value on a path of the schema that has begun and not ended.
type openValue struct {
	schema *Schema
	depth  int
	from   int64
	keep   int
}

// maxName bounds a member name that may match: 32 letters, all \u-escaped.
const maxName = 32 * 6

// maxIdleCarry is the largest buffer that is kept between documents.
const maxIdleCarry = 16 << 10

// Reset prepares s for a new document.
func (s *Scanner) Reset(schema *Schema, visitor Visitor) {
	s.visitor = visitor
	s.next = schema
	s.err = nil
	s.state = atStart
	s.depth = 0
	s.offset = 0
	s.open = s.open[:0]
	s.carry = s.carry[:0]
	s.muted = false
	s.stopped = false
	if s.open == nil {
		s.open = make([]openValue, 0, 8) // as deep as the schemas go
	}
	if cap(s.carry) > maxIdleCarry {
		s.carry = nil
	}
}

// Scan reads the next piece. After an error it reads nothing more.
func (s *Scanner) Scan(piece []byte) error {
	if s.err != nil {
		return s.err
	}
	s.piece = piece
	s.nameFrom = 0
	read, err := s.run(piece)
	if err == nil {
		s.carryOver()
	}
	s.piece = nil
	s.err = err
	s.offset += int64(read)
	return err
}

// Finish reports whether the pieces so far are one whole document.
func (s *Scanner) Finish() error {
	if s.err != nil {
		return s.err
	}
	if s.depth == 0 && s.state.endsNumber() {
		s.endValue(0)
		s.state = afterValue
	}
	if !s.Complete() {
		s.err = ErrTruncated
	}
	return s.err
}

// Complete reports whether the root value has ended, with no error so far.
func (s *Scanner) Complete() bool {
	return s.err == nil && s.depth == 0 && s.state == afterValue
}

// InContainer reports whether an object or an array is open.
func (s *Scanner) InContainer() bool { return s.depth > 0 }

// Offset is the number of bytes read, or the offset of the error.
func (s *Scanner) Offset() int64 { return s.offset }

// Forget stops buffering the open values with this mark.
func (s *Scanner) Forget(mark Mark) {
	for i := range s.open {
		if s.open[i].schema.mark == mark {
			s.open[i].keep = 0
		}
	}
}

// Mute ends the reports to the visitor. The rest is still validated.
func (s *Scanner) Mute() {
	s.open = s.open[:0]
	s.next = nil
	s.muted = true
}

// Stop is Mute, and ends the validation too: Scan returns [ErrStopped].
func (s *Scanner) Stop() {
	s.Mute()
	s.stopped = true
}

// ForgetBefore stops buffering the open values that began before offset.
func (s *Scanner) ForgetBefore(offset int64) {
	for i := range s.open {
		if s.open[i].from < offset {
			s.open[i].keep = 0
		}
	}
	unneeded := min(max(0, offset-s.carryFrom), int64(len(s.carry)))
	s.carry = append([]byte(nil), s.carry[unneeded:]...)
	s.carryFrom += unneeded
}

// Held returns the size of the buffer for values that span pieces.
func (s *Scanner) Held() int { return cap(s.carry) }

// Check returns the reason, if any, why doc is not one JSON document.
func Check(doc []byte) error {
	var s Scanner
	s.Reset(nil, nil)
	_ = s.Scan(doc) // Finish repeats the error.
	return s.Finish()
}

func (s *Scanner) beginValue(i int) {
	value := openValue{schema: s.next, depth: s.depth, from: s.offset + int64(i)}
	s.next = nil
	if mark := value.schema.mark; mark != 0 {
		value.keep = s.visitor.Begin(mark, value.from, s.piece[i])
	}
	if !s.muted && value.keep != Ignore {
		s.open = append(s.open, value)
	}
}

// endValue notes that the value at the current depth ends before piece[i].
func (s *Scanner) endValue(i int) {
	if last := len(s.open) - 1; last >= 0 && s.open[last].depth == s.depth {
		s.report(i)
	}
}

func (s *Scanner) report(i int) {
	value := s.open[len(s.open)-1]
	s.open = s.open[:len(s.open)-1]
	if value.schema.mark == 0 {
		return
	}
	end := s.offset + int64(i)
	var raw []byte
	switch {
	case end-value.from > int64(value.keep):
	case value.from >= s.offset:
		raw = s.piece[value.from-s.offset : i]
	default:
		s.carryUpTo(i)
		raw = s.carry[value.from-s.carryFrom:]
	}
	s.visitor.End(value.schema.mark, end, raw)
}

// container returns the schema of the innermost open container, if it has one.
func (s *Scanner) container() *Schema {
	if last := len(s.open) - 1; last >= 0 && s.open[last].depth == s.depth-1 {
		return s.open[last].schema
	}
	return nil
}

// endName chooses the schema for the value of the name that ends at piece[i].
func (s *Scanner) endName(i int, escaped bool) {
	object := s.container()
	if object == nil {
		return
	}
	name := s.piece[s.nameFrom:i]
	if len(s.name)+len(name) > maxName {
		return
	}
	if len(s.name) > 0 {
		name = append(s.name, name...) // Reuses s.name's array, which is no longer needed.
		escaped = true
	}
	if escaped && bytes.IndexByte(name, '\\') >= 0 {
		name = []byte(gjson.Parse(`"` + string(name) + `"`).Str)
	}
	s.next = object.lookup(name)
}

// carryOver saves what the next piece will need of this one.
func (s *Scanner) carryOver() {
	if s.inName && s.state.inString() {
		rest := s.piece[s.nameFrom:]
		s.name = append(s.name, rest[:min(len(rest), maxName+1-len(s.name))]...)
	}
	end := s.offset + int64(len(s.piece))
	for _, value := range s.open {
		if end-value.from > int64(value.keep) {
			continue
		}
		if value.from >= s.offset {
			s.carry = append(s.carry[:0], s.piece[value.from-s.offset:]...)
		} else {
			s.carryUpTo(len(s.piece))
			if unneeded := value.from - s.carryFrom; unneeded > 0 {
				s.carry = append(s.carry[:0], s.carry[unneeded:]...)
			}
		}
		s.carryFrom = value.from
		return
	}
	if cap(s.carry) > maxIdleCarry {
		s.carry = nil
	}
}

func (s *Scanner) carryUpTo(i int) {
	carried := s.carryFrom + int64(len(s.carry)) - s.offset
	s.carry = append(s.carry, s.piece[carried:i]...)
}
