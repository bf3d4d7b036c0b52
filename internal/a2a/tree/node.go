// Package tree is one view of an A2A message, whether that is in JSON or in protobuf.
//
// A [Node] is a stretch of the encoded message, and nothing is decoded until it is asked for. An edit returns a
// new node in which every other byte is as it was, so members that we do not know survive. Nodes never change.
//
// Start with [Node.Get] and [Node.Rewrite]. Each package under wire implements [Encoding].
package tree

import (
	"iter"
	"strings"
	"time"
)

// Node is a message, or a part of one. Every method but an edit may be called on one that is absent.
type Node struct {
	Field Field
	Shape Shape
	// Raw is the value as it is encoded.
	Raw      string
	Encoding Encoding
}

// Shape is the kind of value that a node has.
type Shape uint8

// The shapes. Other includes numbers, and a value that does not fit its field.
const (
	Absent Shape = iota
	Null
	String
	Object
	// List is all elements of a repeated field. An encoding may give those as members of their owner instead.
	List
	Other
)

// Member is a node and its place in its owner.
type Member struct {
	Node
	// Key is the member's name, if the encoding writes one.
	Key string
	// Start and End are offsets in the owner. The member's name and any separator before it are included.
	Start, End int
}

// Encoding names and encodes the parts of one call's messages.
type Encoding interface {
	// Next returns the member of an object or a list that follows an offset, which is zero or an earlier member's End.
	Next(owner Node, after int) (member Member, exists bool)
	// Write encodes a value in a member's place. isFirst says that no earlier member has been kept.
	Write(out *strings.Builder, owner Node, member Member, value Node, isFirst bool)
	// Append returns an object or a list with one more member. key is needed only for an [Entry].
	Append(owner Node, key string, value Node) Node

	Text(node Node) string
	// Number reads a state, a role or a flag. For one that is absent it returns the encoding's default.
	Number(node Node) uint64
	Time(node Node) time.Time
	// JSON returns a [Metadata], an [Entry], a [Data], a [Status] or a string as JSON.
	JSON(node Node) string
	// Compact returns Raw without its layout, in which an agent's events and its tasks may differ.
	Compact(node Node) string
	// KeepsOrder reports whether an agent writes a map in the same order each time.
	KeepsOrder() bool

	NewObject(field Field) Node
	NewList(owner Node, field Field, elements ...Node) Node
	NewText(field Field, text string) Node
	// FromJSON is the reverse of JSON, for all but a status.
	FromJSON(field Field, json string) Node
	// NewState writes a state in the way that the agent has written another, which may be absent.
	NewState(like Node, state uint64) Node
	// NewPart returns a part for a message or an artifact. content is a [Text] or a [Data].
	NewPart(owner, content Node) Node
	// NewMessage returns a message of the agent's that has one text.
	NewMessage(id, text string) Node
}

// Exists reports whether the node is there, even as null.
func (n Node) Exists() bool { return n.Shape != Absent }

// IsObject reports whether the node has named members.
func (n Node) IsObject() bool { return n.Shape == Object }

// HasContent reports whether it would lose anything to replace the node.
func (n Node) HasContent() bool {
	switch n.Shape {
	case Object, List:
		_, hasMember := n.Encoding.Next(n, 0)
		return hasMember
	case String:
		return n.Text() != ""
	}
	return n.Shape == Other
}

// Members yields the members of an object, or the elements of a list.
func (n Node) Members(yield func(Member) bool) {
	if n.Shape != Object && n.Shape != List {
		return
	}
	for after := 0; ; {
		member, exists := n.Encoding.Next(n, after)
		if !exists || !yield(member) {
			return
		}
		after = member.End
	}
}

// Absent returns a member that the node does not have.
func (n Node) Absent(field Field) Node { return Node{Field: field, Encoding: n.Encoding} }

// Get returns a member. Of several it returns the last, which is the one that most parsers keep.
func (n Node) Get(field Field) Node { return n.last(field, "").Node }

// Entry returns the member of a map that has a key.
func (n Node) Entry(key string) Node { return n.last(Entry, key).Node }

func (n Node) last(field Field, key string) Member {
	found := Member{Node: n.Absent(field)}
	for member := range n.Members {
		if member.Field == field && (field != Entry || member.Key == key) {
			found = member
		}
	}
	return found
}

// Each yields the elements of a repeated field. n is the field's owner, or else its [List].
func (n Node) Each(field Field) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for member := range n.Members {
			switch {
			case member.Field != field:
			case member.Shape == List:
				for element := range member.Members {
					if !yield(element.Node) {
						return
					}
				}
			case !yield(member.Node):
				return
			}
		}
	}
}

// Text returns the text of a string, and "" for any other node.
func (n Node) Text() string {
	if n.Shape != String {
		return ""
	}
	return n.Encoding.Text(n)
}

// Number returns the number of a state or a role, or 1 for a flag that is set.
func (n Node) Number() uint64 { return n.Encoding.Number(n) }

// JSON returns the node as JSON, or "" if it is absent. See [Encoding] for the fields that have such a form.
func (n Node) JSON() string {
	if !n.Exists() {
		return ""
	}
	return n.Encoding.JSON(n)
}

// WithText returns a string for the node's place.
func (n Node) WithText(text string) Node { return n.Encoding.NewText(n.Field, text) }

// WithJSON returns a value for the node's place, or an absent node for "".
func (n Node) WithJSON(json string) Node {
	if json == "" {
		return n.Absent(n.Field)
	}
	return n.Encoding.FromJSON(n.Field, json)
}
