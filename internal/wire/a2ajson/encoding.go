package a2ajson

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// encoding implements [tree.Encoding] for one message of a call.
type encoding struct {
	call *a2a.Call
	// index is that of the message which was parsed, or nil.
	index *jsonscan.Index
}

func (e *encoding) node(field tree.Field, raw string) tree.Node {
	return tree.Node{Field: field, Shape: shapeOf(raw), Raw: raw, Encoding: e}
}

// member is node for a member of an object.
func (e *encoding) member(field tree.Field, raw string) tree.Node {
	return tree.Node{Field: field, Shape: shapeOfMember(field, raw), Raw: raw, Encoding: e}
}

// shapeOfMember is shapeOf for a member of an object, which is a list if its field is repeated.
func shapeOfMember(field tree.Field, raw string) tree.Shape {
	switch {
	case !field.IsList():
		return shapeOf(raw)
	case raw[0] == '[':
		return tree.List
	case jsonscan.Parse(raw, 0).HasContent():
		return tree.Other
	}
	return tree.Null
}

func shapeOf(raw string) tree.Shape {
	switch {
	case raw == "":
		return tree.Absent
	case raw[0] == '"':
		return tree.String
	case raw[0] == '{':
		return tree.Object
	case raw == "null", raw[0] == '[' && jsonscan.Parse(raw, 0).IsEmpty():
		return tree.Null
	}
	return tree.Other
}

func (e *encoding) Next(owner tree.Node, after int) (tree.Member, bool) {
	cursor := e.index.CursorAfter(owner.Raw, after)
	exists := cursor.Next()
	if !exists {
		return tree.Member{}, false
	}
	raw := cursor.Raw()
	var key string
	var shape tree.Shape
	field := owner.Field
	if owner.Shape == tree.List {
		shape = shapeOf(raw)
	} else {
		key = cursor.Name()
		field = fieldOf(e.call, owner.Field, key, raw)
		shape = shapeOfMember(field, raw)
	}
	// A single literal is written straight into the result, where a node that was built first would be copied.
	return tree.Member{Node: tree.Node{Field: field, Shape: shape, Raw: raw, Encoding: e}, Key: key, Start: max(after, len("{")), End: cursor.End()}, true
}

const whiteSpace = " \t\r\n"

func (*encoding) Write(out *strings.Builder, owner tree.Node, member tree.Member, value tree.Node, isFirst bool) {
	lead := owner.Raw[member.Start : member.End-len(member.Raw)]
	if isFirst && strings.HasPrefix(strings.TrimLeft(lead, whiteSpace), ",") {
		lead = strings.Replace(lead, ",", "", 1)
	}
	out.WriteString(lead)
	out.WriteString(value.Raw)
}

func (e *encoding) Append(owner tree.Node, key string, value tree.Node) tree.Node {
	var comma, name string
	members := strings.TrimRight(owner.Raw[:len(owner.Raw)-1], whiteSpace)
	if len(members) > len("{") {
		comma = ","
	}
	switch {
	case owner.Shape == tree.List:
	case value.Field == tree.Entry:
		name = jsonscan.Quote(key) + ":"
	case value.Field == tree.Parts && callsPartsContent(e.call) && owner.Field != tree.Artifacts:
		name = `"content":`
	default:
		name = `"` + spellings[value.Field][0] + `":`
	}
	owner.Raw = members + comma + name + value.Raw + owner.Raw[len(members):]
	return owner
}

func callsPartsContent(call *a2a.Call) bool { return call.Dialect == REST && call.Version == a2a.V03 }

func (*encoding) Text(node tree.Node) string { return jsonscan.Unquote(node.Raw) }

func (e *encoding) Number(node tree.Node) uint64 {
	var isSet bool
	switch node.Field {
	case tree.State:
		number, _ := readState([]byte(node.Raw))
		return number
	case tree.Role:
		return readRole([]byte(node.Raw))
	case tree.Final:
		var first byte
		if node.Exists() {
			first = node.Raw[0]
		}
		isSet = !saysNotFinal(e.call, first)
	default:
		isSet = node.Raw == "true"
	}
	if isSet {
		return 1
	}
	return 0
}

func (*encoding) Time(node tree.Node) time.Time {
	stated, _ := time.Parse(time.RFC3339, node.Text()) // A time without a zone says nothing.
	return stated
}

func (*encoding) JSON(node tree.Node) string { return node.Raw }

func (*encoding) Compact(node tree.Node) string { return compact(node.Raw) }

func compact(raw string) string {
	if !strings.Contains(raw, `": `) && !strings.Contains(raw, "\n") {
		return raw
	}
	var out bytes.Buffer
	if json.Compact(&out, []byte(raw)) != nil {
		return raw
	}
	return out.String()
}

func (*encoding) KeepsOrder() bool { return true }

func (e *encoding) NewObject(field tree.Field) tree.Node { return e.node(field, "{}") }

func (e *encoding) NewList(_ tree.Node, field tree.Field, elements ...tree.Node) tree.Node {
	encoded := make([]string, len(elements))
	for i, element := range elements {
		encoded[i] = element.Raw
	}
	return e.member(field, "["+strings.Join(encoded, ",")+"]")
}

func (e *encoding) NewText(field tree.Field, text string) tree.Node {
	return e.node(field, jsonscan.Quote(text))
}

func (e *encoding) FromJSON(field tree.Field, json string) tree.Node { return e.node(field, json) }

func (e *encoding) NewState(like tree.Node, state uint64) tree.Node {
	return e.node(tree.State, stateLike(e.call, jsonscan.Parse(like.Raw, 0), state))
}

// NewPart gives the part a kind or a type if the owner's first part has one, since strict clients reject either where it does not belong.
func (e *encoding) NewPart(owner, content tree.Node) tree.Node {
	object := jsonscan.Parse(owner.Raw, 0)
	parts := object.Member("parts", "content").Cursor()
	parts.Next()
	name := spellings[content.Field][0]
	var tag string
	switch {
	case parts.Value().Member("type").Exists():
		tag = `"type":"` + name + `",`
	case parts.Value().Member("kind").Exists(), object.Member("kind").Exists():
		tag = `"kind":"` + name + `",`
	}
	return e.node(tree.Parts, `{`+tag+`"`+name+`":`+content.Raw+`}`)
}

func (e *encoding) NewMessage(id, text string) tree.Node {
	return e.newMessageFor(&parent{hasContext: true}, id, text)
}

// newMessageFor writes a message in exactly the shape of a task or a status event.
// Strict clients reject a field from another version, and lax ones lose the text.
func (e *encoding) newMessageFor(p *parent, id, words string) tree.Node {
	call := e.call
	text := `"text":` + jsonscan.Quote(words)
	var body string
	isPlainJSON := call.Dialect == JSONRPC && call.Version != a2a.V10 || call.Dialect == Push && !p.protoNamed || p.hasKind
	switch {
	case isPlainJSON && (call.Version == a2a.V01 || !call.Operation.Sends() && !p.hasKind && !p.hasContext):
		// 0.1 shares tasks/get with its successors, which always give a kind or a context.
		body = `"role":"agent","parts":[{"type":"text",` + text + `}]`
	case isPlainJSON:
		body = `"kind":"message","role":"agent","parts":[{"kind":"text",` + text + `}]`
	case callsPartsContent(call):
		body = `"role":"ROLE_AGENT","content":[{` + text + `}]`
	default:
		body = `"role":"ROLE_AGENT","parts":[{` + text + `}]`
	}
	return e.node(tree.Message, `{"messageId":`+jsonscan.Quote(id)+`,`+body+`}`)
}
