package a2afailure

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// routeOf returns a function that identifies a handler by its server's addresses and the matchers that lead
// to it. Unlike its position, they stay the same when a reload adds a route. The routes are complete only after provisioning.
func routeOf(ctx context.Context, h *Handler) func() string {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	return sync.OnceValue(func() string {
		if server == nil {
			return ""
		}
		matchers, _ := matchersOf(h, server.Routes)
		for name, route := range server.NamedRoutes {
			if inner, found := matchersOf(h, caddyhttp.RouteList{*route}); found {
				matchers = name + inner
			}
		}
		return task.Digest(strings.Join(server.Listen, " ") + matchers)
	})
}

func matchersOf(h *Handler, routes caddyhttp.RouteList) (matchers string, found bool) {
	for _, route := range routes {
		for _, handler := range route.Handlers {
			if subroute, ok := handler.(*caddyhttp.Subroute); ok {
				matchers, found = matchersOf(h, subroute.Routes)
			} else if other, ok := handler.(*Handler); ok {
				matchers = ""
				found = other == h
			}
			if found {
				return describeMatchers(route.MatcherSets) + matchers, true
			}
		}
	}
	return "", false
}

// describeMatchers sorts each set, which Caddy fills from a map.
func describeMatchers(sets caddyhttp.MatcherSets) (description string) {
	for _, set := range sets {
		var all []string
		for _, matcher := range set {
			encoded, _ := json.Marshal(matcher) // One that cannot be encoded is told by its type alone.
			all = append(all, fmt.Sprintf("%T%s", matcher, encoded))
		}
		slices.Sort(all)
		description += fmt.Sprint(all)
	}
	return description
}
