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

// routeOf returns a function that gives a directive's identity, as [locate] does.
func routeOf(ctx context.Context, h *Handler) func() string {
	return sync.OnceValue(func() string {
		_, route := locate(ctx, func(handler caddyhttp.MiddlewareHandler) bool { return handler == h })
		return route
	})
}

// locate finds a handler in the server that was provisioned under ctx. It identifies the handler by the server's addresses and the
// matchers that lead to the handler. Unlike a position, those stay the same when a reload adds a route. The routes are complete only after provisioning.
func locate(ctx context.Context, isWanted func(caddyhttp.MiddlewareHandler) bool) (found caddyhttp.MiddlewareHandler, identity string) {
	server, isServer := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !isServer {
		return nil, ""
	}
	found, matchers := findIn(server.Routes, isWanted)
	for name, route := range server.NamedRoutes {
		if named, inner := findIn(caddyhttp.RouteList{*route}, isWanted); named != nil {
			found = named
			matchers = name + inner
		}
	}
	return found, task.Digest(strings.Join(server.Listen, " ") + matchers)
}

func findIn(routes caddyhttp.RouteList, isWanted func(caddyhttp.MiddlewareHandler) bool) (found caddyhttp.MiddlewareHandler, matchers string) {
	for _, route := range routes {
		for _, handler := range route.Handlers {
			if subroute, ok := handler.(*caddyhttp.Subroute); ok {
				found, matchers = findIn(subroute.Routes, isWanted)
			} else if isWanted(handler) {
				found = handler
			}
			if found != nil {
				return found, describeMatchers(route.MatcherSets) + matchers
			}
		}
	}
	return nil, ""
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
