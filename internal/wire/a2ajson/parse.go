package a2ajson

import (
	"bytes"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// This file takes a whole message out of its frame as a tree, and puts it back.

// Parse implements [a2a.Dialect].
func (b Binding) Parse(response *a2a.Response, message []byte) (tree.Node, error) {
	data := string(dataOf(response, message))
	e := &encoding{call: response.Call}
	// The decoder has found an event's end, but a body may be anything.
	if response.Format != frame.Events {
		var err error
		e.index, err = jsonscan.NewIndex(data)
		if err != nil {
			return tree.Node{}, err
		}
	}
	raw := view.String(bare(view.Bytes(data)))
	field := resultField(raw)
	if b == JSONRPC && field == tree.Result {
		field = tree.Envelope
	}
	root := e.member(field, raw)
	mayBeList := response.Call.Operation.MayShowManyTasks() || response.Call.Operation == a2a.ReadPushConfig
	if !root.IsObject() && (root.Shape != tree.List || !mayBeList) {
		return tree.Node{}, a2a.ErrNoContent
	}
	return root, nil
}

// Frame implements [a2a.Dialect].
func (Binding) Frame(response *a2a.Response, message []byte, root tree.Node) []byte {
	if response.Format == frame.Events {
		return frame.WithData(message, string(withValue(frame.EventData(message), root.Raw)))
	}
	return withValue(message, root.Raw)
}

// ParseRequest implements [a2a.Dialect].
func (b Binding) ParseRequest(call *a2a.Call, body []byte, _ http.Header) (tree.Node, error) {
	raw := string(bare(body))
	if raw != "" || b != REST || call.Operation.Sends() {
		if err := jsonscan.Check(body); err != nil {
			return tree.Node{}, err
		}
	}
	e := &encoding{call: call}
	if b == JSONRPC {
		return e.node(tree.Envelope, raw), nil
	}
	return e.node(requestField(call, raw), raw), nil
}

// FrameRequest implements [a2a.Dialect].
func (Binding) FrameRequest(body []byte, root tree.Node) []byte { return withValue(body, root.Raw) }

// MessageJSON implements [a2a.Dialect].
func (b Binding) MessageJSON(_ *a2a.Call, body []byte, _ http.Header, _ *frame.Limits) (string, error) {
	params := jsonscan.Parse(view.String(body), 0)
	if b == JSONRPC {
		params = params.Member("params")
	}
	return params.Member("message", "request").Raw, nil
}

func dataOf(response *a2a.Response, message []byte) []byte {
	if response.Format == frame.Events {
		return frame.EventData(message)
	}
	return message
}

func withData(response *a2a.Response, message []byte, data string) []byte {
	if response.Format == frame.Events {
		return frame.WithData(message, data)
	}
	return []byte(data)
}

// beforeValue is what may precede a document's value. The last is a byte order mark.
const beforeValue = whiteSpace + "\uFEFF"

// bare returns a document's value.
func bare(document []byte) []byte {
	return bytes.TrimRight(bytes.TrimLeft(document, beforeValue), whiteSpace)
}

// withValue returns a document with another value, and all that surrounds the value as it was.
func withValue(document []byte, value string) []byte {
	from := len(document) - len(bytes.TrimLeft(document, beforeValue))
	to := from + len(bare(document))
	if string(document[from:to]) == value {
		return document
	}
	out := make([]byte, 0, len(document)-(to-from)+len(value))
	out = append(out, document[:from]...)
	out = append(out, value...)
	return append(out, document[to:]...)
}
