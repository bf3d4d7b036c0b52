// Package a2ajson is A2A's JSON bindings, from 0.1 to 1.0.
//
// It frames, names and encodes, and it knows no option. Bytes that no edit is about pass as they came.
// Start with reader.go, which adds the class while a message passes, and then encoding.go, which gives a whole message its tree.
//
// # Corner cases
//
// At a send's route, the body decides the binding. Agno takes JSON-RPC at message:send and message:stream, so the proxy's errors there have
// that envelope, and its gets go to tasks:get. A post to message/send or message/stream is a call only if its body is one, since other APIs have those paths.
// A post to tasks/send without an envelope is not read, and neither is a JSON-RPC event without one.
//
// What follows a healthy status in a body, or the start of an artifact in an event, is not read, so a fault there is not counted. In a body that
// flows, a syntax error stops further edits, and cannot undo earlier ones. If one place for an addition has other content, such as
// a message's metadata, its extensions or an error's data, the other places still get theirs.
package a2ajson

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Binding is one of the JSON bindings. It implements [a2a.Dialect].
type Binding uint8

// The bindings. REST is HTTP+JSON, and Push is the body of a push notification.
const (
	JSONRPC Binding = iota
	REST
	Push
)

var _ a2a.Dialect = JSONRPC

// Prepare implements [a2a.Dialect].
func (Binding) Prepare(header http.Header) {
	// Without the header, the transport would ask for gzip on its own.
	header["Accept-Encoding"] = []string{"identity"}
}

// Expects implements [a2a.Dialect].
func (Binding) Expects(call *a2a.Call) frame.Format {
	if call.Operation.Streams() {
		return frame.Events
	}
	return frame.Document
}

// FormatOf implements [a2a.Dialect]. A Content-Type is trusted to name a
// stream, but not to name JSON, which some SDKs call text/plain.
func (Binding) FormatOf(status int, header http.Header) frame.Format {
	const eventStream = "text/event-stream"
	switch contentType := httpmsg.ContentType(header); {
	case status >= http.StatusBadRequest:
		return frame.Document
	case status/100 != 2 || status == http.StatusNoContent || status == http.StatusPartialContent:
		return frame.Opaque
	case len(contentType) >= len(eventStream) && strings.EqualFold(contentType[:len(eventStream)], eventStream):
		return frame.Events
	case isJSONLines(contentType):
		return frame.Opaque
	}
	return frame.Document
}

// isJSONLines recognises a stream of JSON texts, which must not wait to be read as one.
func isJSONLines(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return mediaType != "application/json" && slices.ContainsFunc([]string{"ndjson", "jsonl", "json-seq", "stream+json"}, func(name string) bool {
		return strings.Contains(strings.ToLower(mediaType), name)
	})
}

// parseResult checks a whole response. It returns the text that edits apply to, and the result without its envelope.
func (b Binding) parseResult(data []byte) (text string, result jsonscan.Value, err error) {
	if err := jsonscan.Check(data); err != nil {
		return "", result, err
	}
	text = string(data)
	result = jsonscan.Parse(text, 0)
	if b == JSONRPC {
		result = result.Member("result")
	}
	return text, result, nil
}

// withEnvelope returns the response that has this result.
func (b Binding) withEnvelope(call *a2a.Call, result string) string {
	if b != JSONRPC {
		return result
	}
	return `{"jsonrpc":"2.0","id":` + cmp.Or(call.RequestID, "null") + `,"result":` + result + `}`
}

// EditCard implements [a2a.Dialect].
func (b Binding) EditCard(_ *a2a.Call, body []byte, _ http.Header, _ *frame.Limits, editor a2a.CardEditor) ([]byte, error) {
	text, card, err := b.parseResult(body)
	if err != nil {
		return nil, err
	}
	edited := editor.EditJSON([]byte(card.Raw))
	if edited == nil {
		return nil, nil
	}
	return []byte(jsonscan.Apply(text, []jsonscan.Edit{card.Replace(string(edited))})), nil
}

// ErrorEvent implements [a2a.Dialect].
func (b Binding) ErrorEvent() string {
	if b == REST {
		return "error"
	}
	return ""
}

// ReportsCuts implements [a2a.Dialect]. Python's 0.3 client has an exception for a cut, and
// fails to parse an error event. A caller that has activated the extension is ready for one.
func (b Binding) ReportsCuts(call *a2a.Call) bool {
	return b != REST || call.Version == a2a.V10 || call.Activated()
}

var ownCodes = map[a2a.ErrorKind]int{a2a.InvalidParams: -32602, a2a.TaskNotFound: -32001}

// Error implements [a2a.Dialect].
func (b Binding) Error(call *a2a.Call, f a2a.Fault) a2a.EncodedError {
	data := "{}"
	for _, pair := range f.Metadata(call) {
		data, _ = sjson.SetRaw(data, gjson.Escape(pair[0]), jsonscan.Quote(pair[1])) // It fails only on an empty path.
	}
	code := cmp.Or(ownCodes[f.Answer], codeInternalError)
	if call.Version == a2a.V10 {
		data = "[" + errorInfo(reasons[code], data) + "]"
	}
	message := jsonscan.Quote(f.Text)
	encoded := a2a.EncodedError{Status: f.Status}
	switch {
	case b == JSONRPC:
		encoded.Body = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s,"data":%s}}`,
			cmp.Or(call.RequestID, "null"), code, message, data)
		// Go and Python read a JSON-RPC error only under 200, but a caller that
		// knows nothing of the extension may be counting on the status.
		if call.Activated() || f.Answer != 0 {
			encoded.Status = http.StatusOK
		}
	case call.Version == a2a.V10:
		encoded.Body = fmt.Appendf(nil, `{"error":{"code":%d,"status":"%s","message":%s,"details":%s}}`,
			f.Status, rpcstatus.Name(f.Status), message, data)
	default:
		encoded.Body = fmt.Appendf(nil, `{"code":%d,"message":%s,"data":%s}`, code, message, data)
	}
	return encoded
}
