package cardpatch

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/gowebpki/jcs"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// shape lists the members of an object that an SDK's card type has. A nil
// shape keeps every member; a list has the shape of its elements.
type shape map[string]shape

func members(names string, nested shape) shape {
	s := shape{}
	for name := range strings.FieldsSeq(names) {
		s[name] = nil
	}
	maps.Copy(s, nested)
	return s
}

func without(s shape, name string) shape {
	s = maps.Clone(s)
	delete(s, name)
	return s
}

const sharedCardMembers = "name description version documentationUrl iconUrl defaultInputModes defaultOutputModes "

var (
	providerShape  = members("url organization", nil)
	extensionShape = members("uri description required params", nil)

	cardShape10 = members(sharedCardMembers, shape{
		"provider":             providerShape,
		"supportedInterfaces":  members("url protocolBinding tenant protocolVersion", nil),
		"capabilities":         members("streaming pushNotifications extendedAgentCard", shape{"extensions": extensionShape}),
		"securityRequirements": members("schemes", nil),
		"securitySchemes": shape{"*": members(
			"apiKeySecurityScheme httpAuthSecurityScheme oauth2SecurityScheme openIdConnectSecurityScheme mtlsSecurityScheme", nil)},
		"skills": members("id name description tags examples inputModes outputModes", shape{"securityRequirements": members("schemes", nil)}),
	})
	cardShape03 = members(sharedCardMembers+"url preferredTransport protocolVersion security securitySchemes supportsAuthenticatedExtendedCard", shape{
		"provider":             providerShape,
		"additionalInterfaces": members("url transport", nil),
		"capabilities":         members("streaming pushNotifications stateTransitionHistory", shape{"extensions": extensionShape}),
		"skills":               members("id name description tags examples inputModes outputModes security", nil),
	})
)

// form is how one SDK turns a card into the bytes that a signature covers.
type form struct {
	shape shape
	// defaults are the members, as "name":value, that the SDK leaves out.
	defaults []string
	// python says that non-ASCII is escaped, and numbers are written in Python's way; floats, that 3 is written 3.0;
	// falsy, that false and 0 count as empty.
	python, floats, falsy bool
}

var (
	protoDefaults    = []string{`"required":false`, `"pkceRequired":false`}
	python03Defaults = []string{
		`"protocolVersion":"0.3.0"`, `"preferredTransport":"JSONRPC"`,
		`"type":"apiKey"`, `"type":"http"`, `"type":"oauth2"`, `"type":"openIdConnect"`, `"type":"mutualTLS"`,
	}

	formJS = form{shape: cardShape10, defaults: protoDefaults}
	// The JavaScript verifier loses the security schemes of a card that its own resolver has parsed.
	formJSResolved = form{shape: without(cardShape10, "securitySchemes"), defaults: protoDefaults}
	formPython10   = form{shape: cardShape10, defaults: protoDefaults, python: true, floats: true}
	formPython03   = form{shape: cardShape03, defaults: python03Defaults, python: true}
	// This is Python's up to 0.3.23.
	formEarlyPython03 = form{shape: cardShape03, defaults: python03Defaults, python: true, falsy: true}
)

// Canonicalising builds a tree, at some 300 bytes for each value, and each form is a copy of the card.
const (
	maxSignedSize   = 1 << 20
	maxSignedValues = 1 << 15
)

var errTooLargeToSign = errors.New("it has over 1 MiB, or over 32,768 values")

// countValues counts the values in valid JSON, and each empty object or array twice.
func countValues(text []byte) int {
	count := 1
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += jsonscan.TextLength(text[i+1:]) + 1
		case ',', '[', '{':
			count++
		}
	}
	return count
}

// signingForms returns each distinct canonical form that the specification and the official
// SDKs verify a JSON card's signature against. They disagree, so each needs its own.
func signingForms(card []byte) ([][]byte, error) {
	if len(card) > maxSignedSize || countValues(card) > maxSignedValues {
		return nil, errTooLargeToSign
	}
	// RFC 8785 over the card as served is a2a-go's form, and sorts the members for the others.
	unsigned := []byte(jsonscan.Parse(withoutSignatures(string(card)), 0).Raw)
	canonical, err := jcs.Transform(unsigned)
	if err != nil {
		return nil, fmt.Errorf("the card has no canonical form: %w", err)
	}
	// RFC 8785 writes 1.0 as 1, and Python does not.
	sorted := canonical
	numbers := []string(nil)
	if indexed, spellings := indexNumbers(unsigned); len(spellings) > 0 {
		sorted, err = jcs.Transform(indexed)
		if err != nil {
			return nil, err
		}
		numbers = spellings
	}
	forms := [][]byte{canonical}
	add := func(written []byte) {
		if !slices.ContainsFunc(forms, func(known []byte) bool { return bytes.Equal(known, written) }) {
			forms = append(forms, written)
		}
	}
	// A signature over a form without the addresses would vouch for any address.
	root := jsonscan.Parse(string(canonical), 0)
	source := string(sorted)
	if root.Key("supportedInterfaces").Exists() {
		add(formJS.write(source, numbers))
		add(formJSResolved.write(source, numbers))
		add(formPython10.write(source, numbers))
		add(specCard.appendForm(make([]byte, 0, len(canonical)), root))
	}
	if root.Key("url").Exists() {
		add(formPython03.write(source, numbers))
		add(formEarlyPython03.write(source, numbers))
	}
	return forms, nil
}

// write returns the form of a card in canonical JSON, whose numbers are indexes into numbers.
func (f form) write(card string, numbers []string) []byte {
	w := formWriter{form: f, rest: card, numbers: numbers}
	w.out.Grow(len(card))
	w.value(f.shape, false)
	return w.out.Bytes()
}

// formWriter turns canonical JSON, which has no white space, into a form. It
// reads each byte once, however deep the nesting.
type formWriter struct {
	form
	rest    string
	numbers []string
	out     bytes.Buffer
}

// value consumes a value and writes it. kept is false if it is empty, and the
// caller is to take it back. free says that it is inside an extension's params,
// which have no defaults.
func (w *formWriter) value(s shape, free bool) (kept bool) {
	if w.rest[0] == '{' || w.rest[0] == '[' {
		return w.container(s, free)
	}
	v := gjson.Parse(w.rest)
	if v.Type == gjson.Number {
		number := w.numbers[v.Int()]
		w.rest = w.rest[len(v.Raw):]
		w.out.WriteString(w.spell(number))
		return !w.falsy || gjson.Parse(number).Num != 0
	}
	w.copy(len(v.Raw))
	return v.Type != gjson.Null && v.Raw != `""` && (!w.falsy || v.Type != gjson.False)
}

func (w *formWriter) container(s shape, free bool) (kept bool) {
	isObject := w.rest[0] == '{'
	for w.copy(1); w.rest[0] != '}' && w.rest[0] != ']'; w.rest = strings.TrimPrefix(w.rest, ",") {
		start := w.out.Len()
		if kept {
			w.out.WriteByte(',')
		}
		if isObject && w.member(s, free) || !isObject && w.value(s, free) {
			kept = true
		} else {
			w.out.Truncate(start)
		}
	}
	w.copy(1)
	return kept
}

func (w *formWriter) member(s shape, free bool) (kept bool) {
	from := w.rest
	name := gjson.Parse(w.rest)
	w.copy(len(name.Raw) + len(":"))
	inner, known := s[name.Str]
	if !known {
		inner, known = s["*"]
	}
	kept = w.value(inner, free || name.Str == "params")
	isDefault := !free && slices.Contains(w.defaults, from[:len(from)-len(w.rest)])
	return kept && (known || s == nil) && !isDefault
}

// copy consumes n bytes and writes them, escaped if the form asks for that.
func (w *formWriter) copy(n int) {
	const hex = "0123456789abcdef"
	raw := w.rest[:n]
	w.rest = w.rest[n:]
	if !w.python {
		w.out.WriteString(raw)
		return
	}
	var units [2]uint16
	for _, r := range raw {
		if r < 0x7f {
			w.out.WriteRune(r)
			continue
		}
		for _, u := range utf16.AppendRune(units[:0], r) {
			w.out.Write([]byte{'\\', 'u', hex[u>>12], hex[u>>8&15], hex[u>>4&15], hex[u&15]})
		}
	}
}
