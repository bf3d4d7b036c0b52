package a2agrpc

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// encoding implements [tree.Encoding] for one call.
//
// A node's Raw is its field's content without the tag and the length. An entry's is
// the Struct or the string that its Value has, or else that whole Value. A list's Raw is whole fields.
type encoding struct{ call *a2a.Call }

func (e encoding) node(field tree.Field, shape tree.Shape, raw string) tree.Node {
	return tree.Node{Field: field, Shape: shape, Raw: raw, Encoding: e}
}

func isMap(field tree.Field) bool { return field == tree.Metadata || field == tree.Entry }

func isVarint(field tree.Field) bool { return tree.State <= field && field <= tree.LastChunk }

// shapeOfField returns the shape that a field's values have, other than an entry's.
func shapeOfField(field tree.Field) tree.Shape {
	switch {
	case field == tree.Metadata, tree.Result <= field && field <= tree.PushConfigs:
		return tree.Object
	case field == tree.Unknown, field == tree.Timestamp, field == tree.Data, field == tree.File, isVarint(field):
		return tree.Other
	}
	return tree.String
}

// Next returns a malformed end of a message as one unknown member.
func (e encoding) Next(owner tree.Node, after int) (tree.Member, bool) {
	rest := owner.Raw[after:]
	if rest == "" {
		return tree.Member{}, false
	}
	number, wireType, content, size := protoedit.FirstField(rest)
	member := tree.Member{Start: after, End: after + size}
	if isMap(owner.Field) && number == structFields && wireType == protowire.BytesType {
		entry := protoedit.View(content)
		member.Key = string(entry.Get(mapKey))
		member.Node = e.entry(entry.Get(mapValue))
		return member, true
	}
	field := tree.Unknown
	fields := layoutOf(e.call, owner.Field)
	if int(number) < len(fields) && wireType == wireTypeOf(fields[number]) {
		field = fields[number]
	}
	if field == tree.TaskID && owner.Field == tree.Request && strings.HasPrefix(content, taskname.Prefix) {
		field = tree.ResourceName
	}
	member.Node = e.node(field, shapeOfField(field), content)
	return member, true
}

func wireTypeOf(field tree.Field) protowire.Type {
	if isVarint(field) {
		return protowire.VarintType
	}
	return protowire.BytesType
}

// entry returns the node of a Struct's Value.
func (e encoding) entry(value protoedit.Message) tree.Node {
	kind := valueKind(value)
	switch {
	case kind.Number == valueStruct:
		return e.node(tree.Entry, tree.Object, string(kind.Value))
	case kind.Number == valueString:
		return e.node(tree.Entry, tree.String, string(kind.Value))
	case kind.Number <= valueNull, kind.Number == valueList && len(kind.Value) == 0:
		return e.node(tree.Entry, tree.Null, string(value))
	}
	return e.node(tree.Entry, tree.Other, string(value))
}

// valueOf is the reverse of [encoding.entry].
func valueOf(entry tree.Node) protoedit.Message {
	switch entry.Shape {
	case tree.Object:
		return protoedit.Message(nil).WithString(valueStruct, entry.Raw)
	case tree.String:
		return protoedit.Message(nil).WithString(valueString, entry.Raw)
	}
	return protoedit.View(entry.Raw)
}

func (e encoding) Write(out *strings.Builder, owner tree.Node, member tree.Member, value tree.Node, _ bool) {
	old := owner.Raw[member.Start:member.End]
	if value.Shape == member.Shape && value.Raw == member.Raw {
		out.WriteString(old)
		return
	}
	number, _, _, _ := protoedit.FirstField(old)
	writeField(out, number, member.Key, value)
}

func writeField(out *strings.Builder, number protowire.Number, key string, value tree.Node) {
	content := value.Raw
	if value.Field == tree.Entry {
		content = string(protoedit.Message(nil).WithString(mapKey, key).With(mapValue, valueOf(value)))
	}
	head := make([]byte, 0, 2*binary.MaxVarintLen64)
	if value.Shape != tree.List {
		head = protowire.AppendTag(head, number, wireTypeOf(value.Field))
	}
	if value.Shape != tree.List && !isVarint(value.Field) {
		head = protowire.AppendVarint(head, uint64(len(content)))
	}
	out.Grow(len(head) + len(content))
	out.Write(head)
	out.WriteString(content)
}

func (e encoding) numberIn(owner, field tree.Field) protowire.Number {
	if isMap(owner) {
		return structFields
	}
	return protowire.Number(slices.Index(layoutOf(e.call, owner), field)) //nolint:gosec // A layout is short.
}

func (e encoding) Append(owner tree.Node, key string, value tree.Node) tree.Node {
	const roomForHeads = 16
	var out strings.Builder
	out.Grow(len(owner.Raw) + len(key) + len(value.Raw) + roomForHeads)
	out.WriteString(owner.Raw)
	writeField(&out, e.numberIn(owner.Field, value.Field), key, value)
	owner.Raw = out.String()
	return owner
}

func (encoding) Text(node tree.Node) string { return node.Raw }

func (e encoding) Number(node tree.Node) uint64 {
	if node.Field == tree.Final && e.call.Version == a2a.V10 {
		return 1 // 1.0 cannot say that an event is not the last.
	}
	number, _ := protowire.ConsumeVarint(protoedit.View(node.Raw))
	return number
}

func (encoding) Time(node tree.Node) time.Time {
	stamp := protoedit.View(node.Raw)
	return time.Unix(int64(stamp.Varint(timeSeconds)), int64(stamp.Varint(timeNanos))) //nolint:gosec // They are signed on the wire.
}

func (e encoding) JSON(node tree.Node) string {
	encoded := protoedit.View(node.Raw)
	w := newJSONWriter(len(encoded), math.MaxInt)
	switch {
	case node.Field == tree.Status:
		w.status(e.call.Version, encoded)
	case node.Field == tree.Data:
		w.data(e.call.Version, encoded)
	case node.Shape == tree.Object:
		w.object(encoded, 0)
	case node.Shape == tree.String:
		w.quote(encoded)
	default:
		w.value(encoded, 0)
	}
	return w.out.String()
}

func (encoding) Compact(node tree.Node) string { return node.Raw }

func (encoding) KeepsOrder() bool { return false }

func (e encoding) NewObject(field tree.Field) tree.Node { return e.node(field, tree.Object, "") }

func (e encoding) NewList(owner tree.Node, field tree.Field, elements ...tree.Node) tree.Node {
	var out strings.Builder
	for _, element := range elements {
		writeField(&out, e.numberIn(owner.Field, field), "", element)
	}
	return e.node(field, tree.List, out.String())
}

// NewText drops what is not UTF-8, since a client would reject the whole message for it.
func (e encoding) NewText(field tree.Field, text string) tree.Node {
	return e.node(field, tree.String, strings.ToValidUTF8(text, ""))
}

// maxRebuilt is the most JSON that is made a Value again, which takes about 100 bytes for each value in it.
const maxRebuilt = 256 << 10

// FromJSON takes JSON that protobuf cannot hold for an empty object.
func (e encoding) FromJSON(field tree.Field, json string) tree.Node {
	entry := e.NewObject(tree.Entry)
	var value structpb.Value
	if len(json) <= maxRebuilt && protojson.Unmarshal([]byte(json), &value) == nil {
		entry = e.entry(merged(nil, &value))
	}
	switch {
	case field == tree.Entry:
		return entry
	case field == tree.Data && e.call.Version == a2a.V10:
		return e.node(field, tree.Other, string(valueOf(entry)))
	case field == tree.Data && entry.IsObject():
		return e.node(field, tree.Other, string(protoedit.Message(nil).WithString(dataPartStruct, entry.Raw)))
	case entry.Shape == shapeOfField(field):
		return e.node(field, entry.Shape, entry.Raw)
	}
	return e.node(field, shapeOfField(field), "")
}

func (e encoding) NewState(_ tree.Node, state uint64) tree.Node {
	return e.node(tree.State, tree.Other, string(protowire.AppendVarint(nil, state)))
}

func (e encoding) NewPart(_, content tree.Node) tree.Node {
	return e.NewObject(tree.Parts).Set(content)
}

func (e encoding) NewMessage(id, text string) tree.Node {
	part := protoedit.Message(nil).WithString(partText, strings.ToValidUTF8(text, ""))
	message := protoedit.Message(nil).WithString(messageID, id).WithVarint(messageRole, tree.Agent).With(messageParts, part)
	return e.node(tree.Message, tree.Object, string(message))
}
