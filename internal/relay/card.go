package relay

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/dialects"
)

func (rl *Relay) publicCard(r *http.Request) (call a2a.Call, isCard bool) {
	if !rl.Cards.Matches(r) {
		return call, false
	}
	return dialects.PublicCard(r)
}

// servePublicCard is no call to the agent: it is never classified, retried or answered by us.
func (rl *Relay) servePublicCard(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, call a2a.Call) error {
	record := new(observe.Call)
	record.Begin(r.Context(), rl.Observer)
	record.Recognised(&call)
	defer record.End()
	problem, err := rl.Cards.Serve(w, r, next, func() a2a.Call { return call })
	if problem != nil {
		record.PassedThrough(problem)
	}
	return err
}

// patchingCards returns next, with the card in its response patched. An extended card is otherwise a call like any other.
func (c *call) patchingCards(cards *cardpatch.Handler, next caddyhttp.Handler) caddyhttp.Handler {
	return caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		problem, err := cards.Serve(w, r, next, c.exchange.CallSoFar)
		// The call's own decoder meets any other problem too.
		if errors.Is(problem, a2a.ErrTooLarge) || errors.Is(problem, memory.ErrSpent) {
			c.record.PassedThrough(problem)
		}
		return err
	})
}
