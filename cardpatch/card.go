package cardpatch

import (
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

const extensionDescription = "Failed tasks and errors carry a class that says whether to retry."

// maxInterfaces bounds the interfaces that are read from a card.
const maxInterfaces = 1024

// Card is an agent card, whatever its version and encoding.
type Card struct {
	// Interfaces are in order of preference.
	Interfaces []Interface
	// tooManyInterfaces says that the card has more than maxInterfaces, and must not be rewritten.
	tooManyInterfaces bool
	// Declared says that the card lists the extension.
	Declared bool
	// NoPlace says that declaring the extension would delete a value with content.
	NoPlace             bool
	Signed              bool
	declaresIdempotency bool
	// rewrite returns the card with no signatures, these URLs for its
	// Interfaces, and the extension declared if it has a place.
	rewrite func(urls []string, missing []extension) []byte
}

// add appends an interface, and reports whether there was room.
func (c *Card) add(in Interface) bool {
	c.tooManyInterfaces = len(c.Interfaces) == maxInterfaces
	if !c.tooManyInterfaces {
		c.Interfaces = append(c.Interfaces, in)
	}
	return !c.tooManyInterfaces
}

// Interface is an address at which an agent takes calls.
type Interface struct {
	URL string
	// Binding is the name that the card gives it.
	Binding string
	// Version is the A2A version that it speaks.
	Version a2a.Version
	// Tenant is the one that calls to it must name, if any.
	Tenant string
}

// HTTPBinding tells which of the two HTTP bindings the interface has, if either.
func (i Interface) HTTPBinding() (a2ajson.Binding, bool) {
	name := strings.ToUpper(i.Binding)
	if slices.Contains([]string{"HTTP+JSON", "HTTP_JSON", "REST"}, name) {
		return a2ajson.REST, true
	}
	return a2ajson.JSONRPC, slices.Contains([]string{"", "JSONRPC", "JSON-RPC"}, name)
}

// ParseCard reads a card in JSON; ok is false if raw is not one.
func ParseCard(raw []byte) (card Card, ok bool) {
	if jsonscan.Check(raw) != nil {
		return Card{}, false
	}
	text := string(raw)
	root := jsonscan.Parse(text, 0)
	var places []jsonscan.Value
	add := func(url jsonscan.Value, in Interface) {
		in.URL = url.Str
		if url.IsString() && card.add(in) {
			places = append(places, url)
		}
	}
	add(root.Member("url"), Interface{Binding: root.Member("preferredTransport", "preferred_transport").Str, Version: a2a.V03})
	for _, entry := range root.Member("additionalInterfaces", "additional_interfaces").Members {
		add(entry.Member("url"), Interface{Binding: entry.Member("transport").Str, Version: a2a.V03})
	}
	supported := root.Member("supportedInterfaces", "supported_interfaces")
	for _, entry := range supported.Members {
		version := a2a.V10
		if strings.HasPrefix(entry.Member("protocolVersion", "protocol_version").Str, "0.") {
			version = a2a.V03
		}
		binding := entry.Member("protocolBinding", "protocol_binding", "transport").Str
		add(entry.Member("url"), Interface{Binding: binding, Version: version, Tenant: entry.Member("tenant").Str})
	}
	if !root.Member("name").IsString() || len(places) == 0 && !supported.IsArray() {
		return Card{}, false
	}

	capabilities := root.Member("capabilities")
	extensions := capabilities.Member("extensions")
	card.NoPlace = !capabilities.IsObject() && capabilities.HasContent() || !extensions.IsArray() && extensions.HasContent()
	for _, extension := range extensions.Members {
		card.Declared = card.Declared || extensions.IsArray() && extension.Member("uri").Str == classify.URI
		card.declaresIdempotency = card.declaresIdempotency || extension.Member("uri").Str == a2a.IdempotencyURI
	}
	for name, value := range root.Members {
		// Parsers differ on which of several they keep.
		card.Signed = card.Signed || isSignatures(name) && !value.IsNull() && (!value.IsArray() || !value.IsEmpty())
	}
	card.rewrite = func(urls []string, missing []extension) []byte {
		var edits []jsonscan.Edit
		for i, place := range places {
			if urls[i] != place.Str {
				edits = append(edits, place.Replace(jsonscan.Quote(urls[i])))
			}
		}
		if len(missing) > 0 {
			edits = append(edits, declare(root, missing))
		}
		patched := jsonscan.Apply(text, edits)
		if card.Signed {
			patched = withoutSignatures(patched)
		}
		return []byte(patched)
	}
	return card, true
}

func declare(card jsonscan.Value, missing []extension) jsonscan.Edit {
	var entries []string
	for _, e := range missing {
		entries = append(entries, `{"uri":"`+e.uri+`","description":"`+e.description+`"}`)
	}
	entry := strings.Join(entries, ",")
	capabilities := card.Member("capabilities")
	switch extensions := capabilities.Member("extensions"); {
	case !capabilities.IsObject():
		return card.Put("capabilities", capabilities, `{"extensions":[`+entry+`]}`)
	case !extensions.IsArray():
		return capabilities.Put("extensions", extensions, "["+entry+"]")
	default:
		return extensions.Append(entry)
	}
}

func isSignatures(name string) bool { return strings.EqualFold(name, "signatures") }

// withoutSignatures cuts out every signatures member, in one pass.
func withoutSignatures(card string) string {
	root := jsonscan.Parse(card, 0)
	var out strings.Builder
	out.Grow(len(card))
	done := root.Replace("").From + 1
	isFirst := true
	keptAny := false
	out.WriteString(card[:done])
	for name, value := range root.Members {
		end := value.Replace("").To
		if member := card[done:end]; !isSignatures(name) { // It starts with the comma, if it has one.
			if !isFirst && !keptAny {
				_, member, _ = strings.Cut(member, ",")
			}
			out.WriteString(member)
			keptAny = true
		}
		done = end
		isFirst = false
	}
	out.WriteString(card[done:])
	return out.String()
}

// withSignatures returns a JSON card with signatures, a JSON array, as its only ones.
func withSignatures(card, signatures []byte) []byte {
	unsigned := withoutSignatures(string(card))
	edit := jsonscan.Parse(unsigned, 0).Append(`"signatures":` + string(signatures))
	return []byte(jsonscan.Apply(unsigned, []jsonscan.Edit{edit}))
}
