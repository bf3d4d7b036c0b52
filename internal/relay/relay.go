// Package relay reads a request, calls a [stage.Agent], and writes the events that it gets to the caller. It knows no option.
//
// It promises that a request which is not A2A reaches the later handlers as it came, and that the
// caller's response ends as the last event says. Start with [Relay.ServeHTTP], and then call.go.
package relay

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/dialects"
)

// Relay serves the requests of one directive.
type Relay struct {
	// Agent answers each call. The innermost one must be [transport.Agent].
	Agent    stage.Agent
	Settings *transport.Settings
	Cards    *cardpatch.Handler
	Observer *observe.Observer
	// EditOwnError, unless nil, may edit each error that the relay writes itself, which no stage sees.
	EditOwnError func(*stage.Event)
	// CallsForCards makes a fetch of the public card a call like any other read. Otherwise only its card is patched.
	CallsForCards bool
}

// ServeHTTP hands a request to the handler for its kind, or straight to next if it is not A2A.
func (rl *Relay) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if card, isCard := rl.publicCard(r); isCard {
		if rl.CallsForCards {
			return rl.serveCall(w, r, next, card)
		}
		return rl.servePublicCard(w, r, next, card)
	}
	if detected, mayBeCall := dialects.Detect(r); mayBeCall {
		return rl.serveCall(w, r, next, detected)
	}
	observe.NoCall(r.Context())
	return next.ServeHTTP(w, r)
}

// MayBeCall reports whether a request's line and headers leave it possible that the request goes to the Agent.
func (rl *Relay) MayBeCall(r *http.Request) bool {
	_, isCard := rl.publicCard(r)
	_, mayBeCall := dialects.Detect(r)
	return mayBeCall && !isCard
}
