package jsonscan

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Edit replaces a document's bytes from From up to To with Text.
type Edit struct {
	From, To int64
	Text     string
}

// SortEdits puts edits in document order. Insertions at the same offset keep their order.
func SortEdits(edits []Edit) {
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.From, b.From) })
}

// Apply returns doc with edits, which must not overlap, made to it.
func Apply(doc string, edits []Edit) string {
	SortEdits(edits)
	var out strings.Builder
	var done int64
	for _, edit := range edits {
		out.WriteString(doc[done:edit.From])
		out.WriteString(edit.Text)
		done = edit.To
	}
	out.WriteString(doc[done:])
	return out.String()
}

// Value is a valid JSON value with its offset in a document. The zero
// Value represents an absent value.
type Value struct {
	gjson.Result
	from int64
}

// Parse returns the value in raw, which a Scanner has accepted at offset.
func Parse(raw string, offset int64) Value {
	trimmed := strings.TrimPrefix(raw, byteOrderMark)
	for trimmed != "" && trimmed[0] <= ' ' {
		trimmed = trimmed[1:]
	}
	offset += int64(len(raw) - len(trimmed))
	for trimmed != "" && trimmed[len(trimmed)-1] <= ' ' {
		trimmed = trimmed[:len(trimmed)-1]
	}
	return Value{decode(trimmed), offset}
}

// decode is gjson.Parse for exactly one value, whose end it need not look for.
func decode(raw string) gjson.Result {
	switch {
	case len(raw) < len(`""`):
	case raw[0] == '{', raw[0] == '[':
		return gjson.Result{Type: gjson.JSON, Raw: raw}
	case raw[0] == '"' && strings.IndexByte(raw, '\\') < 0:
		return gjson.Result{Type: gjson.String, Raw: raw, Str: raw[1 : len(raw)-1]}
	}
	return gjson.Parse(raw)
}

// Members yields the members of an object, or the elements of an array with empty names.
func (v Value) Members(yield func(name string, value Value) bool) {
	for c := v.Cursor(); c.Next(); {
		if !yield(c.Name(), c.Value()) {
			return
		}
	}
}

// Member returns the member with one of the names, in any letter case. Of
// duplicates it returns the last, which is the one that most parsers keep.
func (v Value) Member(names ...string) Value {
	return v.last(names, func(name, want string) bool { return len(name) == len(want) && strings.EqualFold(name, want) })
}

// Key returns the last member with exactly this name, as a map would.
func (v Value) Key(key string) Value {
	return v.last([]string{key}, func(name, want string) bool { return name == want })
}

// last returns the object's last member whose name is the same as one of names.
func (v Value) last(names []string, same func(name, want string) bool) Value {
	if !v.IsObject() {
		return Value{}
	}
	var found Cursor
	for c := v.Cursor(); c.Next(); {
		for _, want := range names {
			// An escape encodes one byte in at most six.
			if size := len(c.name) - len(`""`); size >= len(want) && size <= 6*len(want) && same(c.Name(), want) {
				found = c
			}
		}
	}
	return found.Value()
}

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return v.Type == gjson.Null }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.Type == gjson.String }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return v.Type == gjson.Number }

// Replace returns the edit that puts raw in v's place.
func (v Value) Replace(raw string) Edit {
	return Edit{v.from, v.from + int64(len(v.Raw)), raw}
}

// Append returns the edit that adds raw, a member or an element, to the end of
// the object or array v.
func (v Value) Append(raw string) Edit {
	content := strings.TrimRight(v.Raw[:len(v.Raw)-1], " \t\r\n")
	if len(content) > 1 {
		raw = "," + raw
	}
	at := v.from + int64(len(content))
	return Edit{at, at, raw}
}

// Put returns the edit that makes raw the value of the object's member: it
// replaces old, the member's present value, or appends the member if it has none.
func (v Value) Put(name string, old Value, raw string) Edit {
	if old.Exists() {
		return old.Replace(raw)
	}
	return v.Append(`"` + name + `":` + raw)
}

// Remove returns the edits that take the members or elements which drop chooses out of v.
func (v Value) Remove(drop func(name string, value Value) bool) (edits []Edit) {
	from := v.from + 1
	kept := false
	for name, value := range v.Members {
		to := value.from + int64(len(value.Raw))
		switch {
		case drop(name, value):
			edits = append(edits, Edit{From: from, To: to}) // with the comma before it
		case !kept && len(edits) > 0:
			// It has become the first, and loses its comma.
			comma := from + int64(strings.IndexByte(v.Raw[from-v.from:], ','))
			edits = append(edits, Edit{From: comma, To: comma + 1})
			kept = true
		default:
			kept = true
		}
		from = to
	}
	return edits
}

// Named yields every member with one of the names, in any letter case.
func (v Value) Named(names ...string) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for name, value := range v.Members {
			if slices.ContainsFunc(names, func(want string) bool { return strings.EqualFold(name, want) }) && !yield(value) {
				return
			}
		}
	}
}

// Quote returns s as a JSON string.
func Quote(s string) string {
	return string(gjson.AppendJSONString(nil, s))
}

// IsEmpty reports whether the object or array v has no members.
func (v Value) IsEmpty() bool {
	return len(v.Raw) < len("{}") || strings.TrimSpace(v.Raw[1:len(v.Raw)-1]) == ""
}

// HasContent reports whether replacing v would lose anything: it is not absent,
// null, or an empty string, array or object.
func (v Value) HasContent() bool {
	if v.Type == gjson.JSON {
		return !v.IsEmpty()
	}
	return !v.IsNull() && v.Raw != `""`
}

// Offset returns where v starts in its document.
func (v Value) Offset() int64 { return v.from }
