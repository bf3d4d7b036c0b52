package jsonscan

import (
	"iter"
	"strings"

	"github.com/tidwall/gjson"
)

// Cursor steps through the members of an object, or the elements of an array. Unlike gjson's
// ForEach, it decodes only what is asked for. In invalid JSON it finds nonsense, but ends.
type Cursor struct {
	container string
	offset    int64
	index     *Index
	// name is the current member's name, as it is written. The member's value is container[from:to].
	name     string
	from, to int
}

// Cursor returns a cursor that stands before v's first member.
func (v Value) Cursor() Cursor {
	if v.Type != gjson.JSON {
		return Cursor{}
	}
	return Cursor{container: v.Raw, offset: v.from, to: 1}
}

// CursorAfter returns a cursor in an object or an array, after the member that ends at an index. Zero is before the first member.
func (x *Index) CursorAfter(container string, end int) Cursor {
	return Cursor{container: container, index: x, to: max(end, 1)}
}

// End returns the index in the container after the member's value.
func (c *Cursor) End() int { return c.to }

// Next moves to the next member, and reports whether there is one.
func (c *Cursor) Next() bool {
	raw := c.container
	at := skipSeparators(raw, c.to)
	if at < len(raw) && raw[0] == '{' {
		if raw[at] != '"' {
			return false
		}
		end := stringEnd(raw, at)
		c.name = raw[at:end]
		at = skipSeparators(raw, end)
	}
	c.from = at
	c.to = at + c.index.sizeOf(raw[at:])
	if c.to == at {
		c.to = valueEnd(raw, at)
	}
	return c.from < c.to
}

// Name returns the member's name, which is empty in an array.
func (c *Cursor) Name() string { return Unquote(c.name) }

// Unquote returns the text of a JSON string, and "" for any other value.
func Unquote(raw string) string {
	if len(raw) >= len(`""`) && raw[0] == '"' && strings.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	return decode(raw).Str
}

// RawName returns the name as it is written.
func (c *Cursor) RawName() string { return c.name }

// Raw returns the member's value as it is written.
func (c *Cursor) Raw() string { return c.container[c.from:c.to] }

// Value returns the member's value.
func (c *Cursor) Value() Value { return Value{decode(c.Raw()), c.offset + int64(c.from)} }

// Tokens yields each bracket, name and scalar of a document as it is written. In invalid JSON it finds nonsense, but ends.
func Tokens(document string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := skipSeparators(document, 0); at < len(document); {
			end := at + 1
			switch document[at] {
			case '{', '}', '[', ']':
			case '"':
				end = stringEnd(document, at)
			default:
				end = valueEnd(document, at)
			}
			if !yield(document[at:end]) {
				return
			}
			at = skipSeparators(document, end)
		}
	}
}

func skipSeparators(raw string, at int) int {
	for at < len(raw) && (raw[at] <= ' ' || raw[at] == ',' || raw[at] == ':') {
		at++
	}
	return at
}

// stringEnd returns the index after the string that starts at raw[at].
func stringEnd(raw string, at int) int {
	for {
		quote := strings.IndexByte(raw[at+1:], '"')
		if quote < 0 {
			return len(raw)
		}
		at += 1 + quote
		backslashes := 0
		for raw[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

// valueEnd returns the index after the value that starts at raw[at].
func valueEnd(raw string, at int) int {
	for depth := 0; at < len(raw); at++ {
		switch c := raw[at]; {
		case c == '"':
			at = stringEnd(raw, at) - 1
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return at
		case c == '}' || c == ']':
			depth--
		}
	}
	return at
}
