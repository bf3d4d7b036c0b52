package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// state says what the grammar allows next.
type state uint8

const (
	// Between tokens, where white space is allowed.
	beforeValue state = iota
	beforeFirstElement
	beforeFirstName
	beforeName
	beforeColon
	afterValue

	inString
	inEscape
	// The digits that a \u escape still needs.
	beforeHex4
	beforeHex3
	beforeHex2
	beforeHex1

	atStart
	inByteOrderMark
	inLiteral

	afterMinus
	afterZero
	inInteger
	afterPoint
	inFraction
	afterE
	afterExponentSign
	inExponent
	invalid
)

const byteOrderMark = "\xef\xbb\xbf"

func (st state) inString() bool { return st >= inString && st <= beforeHex1 }

func (st state) endsNumber() bool {
	return st == afterZero || st == inInteger || st == inFraction || st == inExponent
}

// run advances the grammar over p, and returns how many bytes it accepted. It
// is one loop because every byte of every response passes through it.
func (s *Scanner) run(p []byte) (int, error) {
	st := s.state
	escaped := false
	for i := 0; i < len(p); i++ {
		c := p[i]
		if c <= ' ' && st <= afterValue && (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
			continue
		}
		switch st {
		case inString:
			// Two-byte escapes such as \n are common in text, so they are handled in this inner loop.
			for i = plainText(p, i); i+1 < len(p) && p[i] == '\\' && escape(inEscape, p[i+1]) == inString; {
				i = plainText(p, i+2)
				escaped = true
			}
			if i == len(p) {
				break
			}
			switch {
			case p[i] == '\\':
				st = inEscape
				escaped = true
			case p[i] != '"':
				st = invalid
			case s.inName:
				s.endName(i, escaped)
				st = beforeColon
				if i+1 < len(p) && p[i+1] == ':' {
					st = beforeValue
					i++
				}
			default:
				s.endValue(i + 1)
				st = afterValue
			}

		case beforeFirstName, beforeName:
			switch {
			case c == '"':
				st = inString
				escaped = false
				s.inName = true
				s.nameFrom = i + 1
				s.name = s.name[:0]
			case c == '}' && st == beforeFirstName:
				st = s.closeContainer(i)
			default:
				st = invalid
			}

		case beforeColon:
			st = beforeValue
			if c != ':' {
				st = invalid
			}

		case beforeValue, beforeFirstElement:
			if c == ']' && st == beforeFirstElement {
				st = s.closeContainer(i)
				break
			}
			if (c == '{' || c == '[') && s.depth == MaxDepth {
				return i, ErrTooDeep
			}
			if s.next != nil {
				s.beginValue(i)
			}
			if s.stopped {
				return i, ErrStopped
			}
			if c == '"' {
				st = inString
				s.inName = false
			} else {
				st = s.openValue(c, i)
			}

		case afterValue:
			st = s.separator(c, i)

		case atStart:
			if c == byteOrderMark[0] {
				st = inByteOrderMark
				s.literal = byteOrderMark[1:]
			} else {
				st = beforeValue
				i--
			}

		case inEscape, beforeHex4, beforeHex3, beforeHex2, beforeHex1:
			st = escape(st, c)

		case inLiteral, inByteOrderMark:
			st = s.matchLiteral(st, c, i)

		default:
			st = number(st, c)
			if st == afterValue {
				s.endValue(i)
				i-- // c belongs to what follows the number.
			}
		}
		if st == invalid {
			return i, ErrSyntax
		}
	}
	s.state = st
	return len(p), nil
}

// openValue returns the state after c, the first byte of a value that is not a string.
func (s *Scanner) openValue(c byte, i int) state {
	switch c {
	case '{':
		s.objects[s.depth/64] |= 1 << (s.depth % 64)
		s.index.open(s.depth, i)
		s.depth++
		return beforeFirstName
	case '[':
		s.objects[s.depth/64] &^= 1 << (s.depth % 64)
		s.index.open(s.depth, i)
		s.depth++
		s.expectElement()
		return beforeFirstElement
	case 't':
		s.literal = "true"[1:]
	case 'f':
		s.literal = "false"[1:]
	case 'n':
		s.literal = "null"[1:]
	case '-':
		return afterMinus
	default:
		return number(afterMinus, c)
	}
	return inLiteral
}

func (s *Scanner) expectElement() {
	if array := s.container(); array != nil {
		s.next = array.element
	}
}

// separator returns the state after c, which follows a value.
func (s *Scanner) separator(c byte, i int) state {
	if s.depth == 0 {
		return invalid
	}
	inner := uint(s.depth - 1)
	inObject := s.objects[inner/64]>>(inner%64)&1 == 1
	switch {
	case c == ',' && inObject:
		return beforeName
	case c == ',':
		s.expectElement()
		return beforeValue
	case c == '}' && inObject, c == ']' && !inObject:
		return s.closeContainer(i)
	}
	return invalid
}

func (s *Scanner) closeContainer(i int) state {
	s.depth--
	s.index.close(s.depth, i+1)
	s.next = nil
	s.endValue(i + 1)
	return afterValue
}

func escape(st state, c byte) state {
	if st == inEscape {
		switch c {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			return inString
		case 'u':
			return beforeHex4
		}
		return invalid
	}
	if letter := c | 0x20; !isDigit(c) && (letter < 'a' || letter > 'f') {
		return invalid
	}
	if st != beforeHex1 {
		return st + 1
	}
	return inString
}

// matchLiteral checks c against the next byte of true, false, null or the byte order mark.
func (s *Scanner) matchLiteral(st state, c byte, i int) state {
	if c != s.literal[0] {
		return invalid
	}
	s.literal = s.literal[1:]
	switch {
	case s.literal != "":
		return st
	case st == inByteOrderMark:
		return beforeValue
	}
	s.endValue(i + 1)
	return afterValue
}

// number returns the state after c, or afterValue if the number ended before c.
func number(st state, c byte) state {
	switch digit := isDigit(c); {
	case st == afterMinus && c == '0':
		return afterZero
	case digit && (st == afterMinus || st == inInteger):
		return inInteger
	case digit && (st == afterPoint || st == inFraction):
		return inFraction
	case digit && st >= afterE:
		return inExponent
	case c == '.' && (st == afterZero || st == inInteger):
		return afterPoint
	case c|0x20 == 'e' && (st == afterZero || st == inInteger || st == inFraction):
		return afterE
	case (c == '+' || c == '-') && st == afterE:
		return afterExponentSign
	case st.endsNumber():
		return afterValue
	}
	return invalid
}

func isDigit(c byte) bool { return c-'0' < 10 }

// TextLength returns how much of the start of p is valid inside a string.
func TextLength(p []byte) int {
	for i := plainText(p, 0); ; i = plainText(p, i) {
		if i == len(p) || p[i] != '\\' {
			return i
		}
		end := i + 1
		for st := inEscape; st != inString; end++ {
			if end == len(p) {
				return i
			}
			st = escape(st, p[end])
			if st == invalid {
				return i
			}
		}
		i = end
	}
}

// plainText returns the index of the first quote, backslash or control
// character from p[i] on, or len(p).
func plainText(p []byte, i int) int {
	for ; i+16 <= len(p); i += 16 {
		block := p[i : i+16]
		low := specialBytes(block[:8])
		high := specialBytes(block[8:])
		if low != 0 {
			return i + bits.TrailingZeros64(low)/8
		} else if high != 0 {
			return i + 8 + bits.TrailingZeros64(high)/8
		}
	}
	for i < len(p) && p[i] != '"' && p[i] != '\\' && p[i] >= ' ' {
		i++
	}
	return i
}

// specialBytes tests eight bytes at once. Its lowest set bit is in the first of them that is not plain text.
func specialBytes(p []byte) uint64 {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	word := binary.LittleEndian.Uint64(p)
	// A subtraction sets a byte's high bit if the byte was below the subtrahend.
	// XOR 2 moves the quote next to the control characters.
	return (((word ^ 0x02*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & highBits
}
