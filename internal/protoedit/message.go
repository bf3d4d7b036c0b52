// Package protoedit reads and edits encoded protobuf messages without their
// schema, so that fields which we do not know survive.
//
// No method changes the bytes that it is given. Start with [Message.Fields] and [Message.Rewrite].
package protoedit

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// Message is an encoded protobuf message.
type Message []byte

// View returns a string's bytes as a message, without a copy. No method of a Message writes to it, and nothing else may.
func View(encoded string) Message {
	if encoded == "" {
		return Message{}
	}
	return view.Bytes(encoded)
}

// FirstField returns the first field of a message, its content without the tag and the length, and the size of the whole field.
// A malformed field has the number zero, and takes the rest of the message.
func FirstField(encoded string) (number protowire.Number, wireType protowire.Type, content string, size int) {
	message := View(encoded)
	number, wireType, size = protowire.ConsumeField(message)
	if size < 0 {
		return 0, 0, encoded, len(encoded)
	}
	_, headSize := protowire.ConsumeVarint(message)
	if wireType == protowire.BytesType {
		_, lengthSize := protowire.ConsumeVarint(message[headSize:])
		headSize += lengthSize
	}
	return number, wireType, encoded[headSize:size], size
}

// Field is one field of a Message.
type Field struct {
	Number protowire.Number
	// Value is a length-delimited field's content, and nil for any other.
	Value   Message
	Varint  uint64
	Fixed64 uint64
	raw     []byte
}

// Fields yields the fields up to the first malformed one.
func (m Message) Fields(yield func(Field) bool) {
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return
		}
		f := Field{Number: number, raw: m[:size]}
		_, _, tagSize := protowire.ConsumeTag(m)
		switch kind {
		case protowire.BytesType:
			f.Value, _ = protowire.ConsumeBytes(m[tagSize:])
		case protowire.VarintType:
			f.Varint, _ = protowire.ConsumeVarint(m[tagSize:])
		case protowire.Fixed64Type:
			f.Fixed64, _ = protowire.ConsumeFixed64(m[tagSize:])
		}
		m = m[size:]
		if !yield(f) {
			return
		}
	}
}

// Valid reports whether every field is well formed.
func (m Message) Valid() bool {
	size := 0
	for f := range m.Fields {
		size += len(f.raw)
	}
	return size == len(m)
}

// Each yields the contents of a length-delimited field.
func (m Message) Each(number protowire.Number) func(yield func(Message) bool) {
	return func(yield func(Message) bool) {
		for f := range m.Fields {
			if f.Number == number && f.Value != nil && !yield(f.Value) {
				return
			}
		}
	}
}

// Get returns a length-delimited field's last content, or nil.
func (m Message) Get(number protowire.Number) (last Message) {
	for value := range m.Each(number) {
		last = value
	}
	return last
}

// Merged returns a message field's content. Decoders merge its occurrences, as if they were joined.
func (m Message) Merged(number protowire.Number) Message {
	if m.Count(number) <= 1 {
		return m.Get(number)
	}
	joined := make(Message, 0, len(m))
	for value := range m.Each(number) {
		joined = append(joined, value...)
	}
	return joined
}

// Count returns how often a length-delimited field occurs.
func (m Message) Count(number protowire.Number) (n int) {
	for range m.Each(number) {
		n++
	}
	return n
}

// Varint returns the last value of a varint field, or zero.
func (m Message) Varint(number protowire.Number) (last uint64) {
	for f := range m.Fields {
		if f.Number == number {
			last = f.Varint
		}
	}
	return last
}

// maxFieldHead is the most that a tag and a length take.
const maxFieldHead = 2 * binary.MaxVarintLen32

// With returns a copy of m with a length-delimited field added. Since it
// copies, it is not for loops over the input.
func (m Message) With(number protowire.Number, value []byte) Message {
	out := append(make(Message, 0, len(m)+maxFieldHead+len(value)), m...)
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), value)
}

// WithString is With for a string.
func (m Message) WithString(number protowire.Number, value string) Message {
	return m.With(number, []byte(value))
}

// WithVarint returns a copy of m with a varint field added.
func (m Message) WithVarint(number protowire.Number, value uint64) Message {
	return protowire.AppendVarint(protowire.AppendTag(slices.Clip(m), number, protowire.VarintType), value)
}

// Rewrite passes each content of a field to change, which returns nil to keep
// it. The result is nil if all were kept. m must be valid.
func (m Message) Rewrite(number protowire.Number, change func(Message) Message) (out Message) {
	read := 0
	copied := 0
	for f := range m.Fields {
		if f.Number == number && f.Value != nil {
			if changed := change(f.Value); changed != nil {
				// Doubling keeps many changes cheap: append grows a large slice by a quarter.
				if need := len(m) - copied - len(f.raw) + maxFieldHead + len(changed); need > cap(out)-len(out) {
					out = slices.Grow(out, max(need, cap(out)))
				}
				out = protowire.AppendTag(append(out, m[copied:read]...), number, protowire.BytesType)
				out = protowire.AppendBytes(out, changed)
				copied = read + len(f.raw)
			}
		}
		read += len(f.raw)
	}
	if out == nil {
		return nil
	}
	return append(out, m[copied:]...)
}

// RewriteLast is Rewrite for a singular field, whose last occurrence counts.
func (m Message) RewriteLast(number protowire.Number, change func(Message) Message) Message {
	left := m.Count(number)
	return m.Rewrite(number, func(value Message) Message {
		left--
		if left > 0 {
			return nil
		}
		return change(value)
	})
}

// Upsert changes a singular message field, or adds it. A second occurrence
// would do by the specification, but JavaScript's decoders drop the first.
func (m Message) Upsert(number protowire.Number, change func(Message) Message) Message {
	if changed := m.RewriteLast(number, change); changed != nil {
		return changed
	}
	return m.With(number, change(nil))
}

// Without returns a copy of m that lacks a field.
func (m Message) Without(number protowire.Number) Message { return m.WithoutFirst(number, len(m)) }

// WithoutFirst returns a copy of m that lacks the first count occurrences of a field.
func (m Message) WithoutFirst(number protowire.Number, count int) Message {
	out := make(Message, 0, len(m))
	for f := range m.Fields {
		if f.Number == number && count > 0 {
			count--
		} else {
			out = append(out, f.raw...)
		}
	}
	return out
}

// Only returns a copy of m that has none but these fields.
func (m Message) Only(numbers ...protowire.Number) Message {
	out := Message{}
	for f := range m.Fields {
		if slices.Contains(numbers, f.Number) {
			out = append(out, f.raw...)
		}
	}
	return out
}
