package deduplicate

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// This file hashes a message. Stored claims are named by the digest, so its value must never change.

var errMalformed = errors.New("the message is not JSON")

// value is a scalar, or the digest of an array or an object. It is hashed as its kind followed by its text.
type value struct{ kind, text string }

const stringKind = "string "

// container is an array or an object that is being hashed.
type container struct {
	isObject bool
	// start is the index of its first item in [digester.members] or [digester.elements].
	start int
	// name is that of the member whose value comes next. Its kind is empty while a name comes next.
	name value
}

// digester keeps the items of all open containers in two stacks, so that a message of many values takes few allocations.
type digester struct {
	open     []container
	elements []byte
	members  [][sha256.Size]byte
	hash     hash.Hash
	scratch  []byte
	// closed has the text of the container that was closed last.
	closed []byte
}

// canonicalDigest ignores layout, escapes, the order of members, and the time that a caller says is left.
// Unlike a canonical form, it takes linear time however deep the JSON is.
func canonicalDigest(text string) ([]byte, error) {
	d := digester{open: []container{{}}, hash: sha256.New()}
	for token := range jsonscan.Tokens(text) {
		switch token {
		case "[":
			d.open = append(d.open, container{start: len(d.elements)})
		case "{":
			d.open = append(d.open, container{isObject: true, start: len(d.members)})
		case "]", "}":
			if len(d.open) == 1 {
				return nil, errMalformed
			}
			d.add(d.closeContainer())
		default:
			scalar, err := scalarOf(token)
			if err != nil {
				return nil, err
			}
			d.add(scalar)
		}
	}
	sum := sha256.Sum256(d.elements)
	return sum[:], nil
}

func scalarOf(token string) (value, error) {
	switch {
	case token == "null":
		return value{"<nil> ", "<nil>"}, nil
	case token == "true", token == "false":
		return value{"bool ", token}, nil
	case token[0] != '"':
		return value{"json.Number ", token}, nil
	case len(token) >= len(`""`) && !strings.Contains(token, `\`) && utf8.ValidString(token):
		return value{stringKind, token[1 : len(token)-1]}, nil
	}
	var text string
	err := json.Unmarshal(view.Bytes(token), &text)
	return value{stringKind, text}, err
}

func (d *digester) add(v value) {
	c := &d.open[len(d.open)-1]
	switch {
	case !c.isObject:
		d.elements = v.appendWithLength(d.elements)
	case c.name.kind == "":
		c.name = v
	case c.name == value{stringKind, a2a.BudgetKey}:
		c.name = value{}
	default:
		d.scratch = append(c.name.appendWithLength(d.scratch[:0]), v.kind...)
		d.hash.Reset()
		d.hash.Write(d.scratch)
		d.hash.Write(view.Bytes(v.text))
		d.members = append(d.members, [sha256.Size]byte(d.hash.Sum(d.scratch[:0])))
		c.name = value{}
	}
}

func (v value) appendWithLength(out []byte) []byte {
	out = strconv.AppendInt(out, int64(len(v.kind)+len(v.text)), 10)
	out = append(out, ' ')
	out = append(out, v.kind...)
	return append(out, v.text...)
}

// closeContainer returns a value that is valid until the next container is closed.
func (d *digester) closeContainer() value {
	c := d.open[len(d.open)-1]
	d.open = d.open[:len(d.open)-1]
	if !c.isObject {
		sum := sha256.Sum256(d.elements[c.start:])
		d.elements = d.elements[:c.start]
		d.closed = append(d.closed[:0], sum[:]...)
		return value{"array ", view.String(d.closed)}
	}
	members := d.members[c.start:]
	slices.SortFunc(members, func(a, b [sha256.Size]byte) int { return bytes.Compare(a[:], b[:]) })
	d.scratch = d.scratch[:0]
	for _, member := range members {
		d.scratch = append(d.scratch, member[:]...)
	}
	d.members = d.members[:c.start]
	sum := sha256.Sum256(d.scratch)
	d.closed = hex.AppendEncode(d.closed[:0], sum[:])
	return value{"object ", view.String(d.closed)}
}
