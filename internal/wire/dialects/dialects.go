// Package dialects lists the bindings that the module speaks.
//
// Start with [Detect]. The tests that run across the bindings are here too.
package dialects

import (
	"net/http"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2agrpc"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

// all is in the order of detection. JSON-RPC is last, since any POST may be one.
var all = []a2a.Dialect{a2agrpc.Dialect{}, a2ajson.REST, a2ajson.JSONRPC}

// Detect reads a request's line and headers; ok is false if they rule out A2A.
func Detect(r *http.Request) (call a2a.Call, ok bool) {
	if isOtherProtocol(r.Header) {
		return a2a.Call{}, false
	}
	for _, dialect := range all {
		call, ok = dialect.Detect(r)
		if ok {
			call.StatedVersion = a2a.VersionOf(r)
			call.ReadActivation(r.Header)
			break
		}
	}
	return call, ok
}

// PublicCard returns the call for a request to a card's path.
func PublicCard(r *http.Request) (call a2a.Call, ok bool) {
	call = a2a.Call{Dialect: a2ajson.REST, Operation: a2a.PublicCard}
	call.ReadActivation(r.Header)
	return call, !isOtherProtocol(r.Header)
}

// Push returns the call for a push notification. A receiver takes other posts too.
func Push() a2a.Call {
	return a2a.Call{Dialect: a2ajson.Push, Version: a2a.V10, Operation: a2a.Notification, Guessed: true}
}

// isOtherProtocol recognises WebSockets and MCP.
func isOtherProtocol(header http.Header) bool {
	return header["Upgrade"] != nil && !strings.EqualFold(header.Get("Upgrade"), "h2c") || header["Mcp-Protocol-Version"] != nil
}
