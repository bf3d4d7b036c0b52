package a2agrpc

import (
	"net/http"
	"net/url"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// This file takes a whole message out of its frame as a tree, and puts it back without compression.

// Parse implements [a2a.Dialect].
func (Dialect) Parse(response *a2a.Response, framed []byte) (tree.Node, error) {
	limits := response.Limits
	limits.Memory = memory.Lease{} // The decoder has counted this same message.
	message, err := frame.GRPCMessage(framed, response.Header.Get(encodingHeader), &limits)
	if err != nil {
		return tree.Node{}, err
	}
	if !protoedit.Message(message).Valid() {
		return tree.Node{}, a2a.ErrNoContent
	}
	return rootOf(response.Call, message), nil
}

func rootOf(call *a2a.Call, message protoedit.Message) tree.Node {
	return encoding{call}.node(rootField(call, message), tree.Object, string(message))
}

// Frame implements [a2a.Dialect].
func (Dialect) Frame(_ *a2a.Response, _ []byte, root tree.Node) []byte {
	return frame.GRPCFrame(protoedit.View(root.Raw))
}

// maxParsedRequest bounds the decompression of a request.
const maxParsedRequest = 64 << 20

// ParseRequest implements [a2a.Dialect].
func (Dialect) ParseRequest(call *a2a.Call, body []byte, header http.Header) (tree.Node, error) {
	message, err := frame.GRPCMessage(body, header.Get(encodingHeader), &frame.Limits{Max: maxParsedRequest})
	if err != nil {
		return tree.Node{}, err
	}
	if !protoedit.Message(message).Valid() {
		return tree.Node{}, a2a.ErrProtobuf
	}
	return encoding{call}.node(tree.Request, tree.Object, string(message)), nil
}

// FrameRequest implements [a2a.Dialect].
func (Dialect) FrameRequest(_ []byte, root tree.Node) []byte {
	return frame.GRPCFrame(protoedit.View(root.Raw))
}

// RetargetURL implements [a2a.Dialect]. A gRPC path has no ids.
func (Dialect) RetargetURL(_ *a2a.Call, target url.URL, _ a2a.Retargeting) url.URL { return target }
