package tree

import (
	"slices"
	"strings"
)

// Dropped is what a change returns to take a member out.
var Dropped Node

// roomToGrow saves most edits a second allocation.
const roomToGrow = 192

// Rewrite passes each member to change, which returns that member's Node to keep it, another node, or [Dropped].
// A repeated field's elements are passed one by one, and the list itself is not.
func (n Node) Rewrite(change func(Member) Node) Node {
	return n.replace(func(member Member) Node {
		if member.Shape == List {
			return member.replace(change)
		}
		return change(member)
	})
}

// replace is Rewrite, but passes a list whole.
func (n Node) replace(change func(Member) Node) Node {
	// out is nil until something has changed.
	var out *strings.Builder
	var end int
	isFirst := true
	for member := range n.Members {
		value := change(member)
		if out == nil && (value.Shape != member.Shape || value.Raw != member.Raw) {
			out = new(strings.Builder)
			out.Grow(len(n.Raw) + min(roomToGrow, len(value.Raw)) + len(value.Raw) - len(member.Raw))
			out.WriteString(n.Raw[:member.Start])
		}
		if out != nil && value.Exists() {
			n.Encoding.Write(out, n, member, value, isFirst)
		}
		isFirst = isFirst && !value.Exists()
		end = member.End
	}
	if out != nil {
		out.WriteString(n.Raw[end:])
		n.Raw = out.String()
	}
	return n
}

// Filter keeps the members for which keep is true. A repeated field may be passed as one [List].
func (n Node) Filter(keep func(Member) bool) Node {
	return n.replace(func(member Member) Node {
		if keep(member) {
			return member.Node
		}
		return Dropped
	})
}

// Only keeps none but these fields.
func (n Node) Only(fields ...Field) Node {
	return n.Filter(func(member Member) bool { return slices.Contains(fields, member.Field) })
}

// Set gives an object a member, in place of the one that [Node.Get] returns.
func (n Node) Set(value Node) Node { return n.set("", value) }

// SetEntry gives a map a member.
func (n Node) SetEntry(key string, value Node) Node { return n.set(key, value) }

func (n Node) set(key string, value Node) Node {
	old := n.last(value.Field, key)
	if !old.Exists() {
		return n.Encoding.Append(n, key, value)
	}
	return n.replace(func(member Member) Node {
		if member.End == old.End {
			return value
		}
		return member.Node
	})
}

// SetAll replaces all elements of a repeated field.
func (n Node) SetAll(field Field, elements ...Node) Node {
	list := n.Encoding.NewList(n, field, elements...)
	var isPlaced bool
	edited := n.replace(func(member Member) Node {
		switch {
		case member.Field != field:
			return member.Node
		case isPlaced:
			return Dropped
		}
		isPlaced = true
		return list
	})
	if !isPlaced {
		return n.Encoding.Append(n, "", list)
	}
	return edited
}

// Add gives a repeated field one more element. It reports false if a value that is no list is in the way.
func (n Node) Add(element Node) (edited Node, isAdded bool) {
	old := n.Get(element.Field)
	switch old.Shape {
	case List:
		return n.Set(n.Encoding.Append(old, "", element)), true
	case Null:
		return n.SetAll(element.Field, element), true
	case Other:
		return n, false
	}
	return n.Encoding.Append(n, "", n.Encoding.NewList(n, element.Field, element)), true
}

// Places is a set of paths through a message. A field that leads to nil is the end of a path.
type Places map[Field]Places

// EditAt passes the node at the end of each path to change, as [Node.Rewrite] would.
func (n Node) EditAt(places Places, change func(Node) Node) Node {
	return n.Rewrite(func(member Member) Node {
		further, isOnPath := places[member.Field]
		switch {
		case !isOnPath:
			return member.Node
		case further == nil:
			return change(member.Node)
		}
		return member.EditAt(further, change)
	})
}
