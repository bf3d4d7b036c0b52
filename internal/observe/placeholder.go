package observe

import (
	"context"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

const placeholderPrefix = "http." + namespace + "."

// NoCall makes the placeholders empty for a request that is not A2A. Caddy
// would otherwise leave them unexpanded in a header.
func NoCall(ctx context.Context) {
	addPlaceholders(ctx, func(key string) (any, bool) { return "", strings.HasPrefix(key, placeholderPrefix) })
}

// HasSeen reports whether a request has passed through the handler, as a call or not.
func HasSeen(ctx context.Context) (seen bool) {
	if replacer, ok := ctx.Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		_, seen = replacer.Get(placeholderPrefix + "operation")
	}
	return seen
}

func addPlaceholders(ctx context.Context, provider caddy.ReplacerFunc) {
	if replacer, ok := ctx.Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		replacer.Map(provider)
	}
}

func (c *Call) placeholder(key string) (any, bool) {
	wanted, hasPrefix := strings.CutPrefix(key, placeholderPrefix)
	if !hasPrefix {
		return nil, false
	}
	s := c.snapshot()
	if s.operation == "" {
		return "", true // The request is not A2A, or not yet known to be.
	}
	for name, value := range s.stringFields {
		if name == wanted {
			return value, true
		}
	}
	return s.attempts, wanted == "attempts"
}
