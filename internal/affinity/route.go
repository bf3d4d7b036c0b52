// Package affinity sends each call to the upstream that has its task or its context. The handler
// reads the call and makes a [Route] for it, and the load balancing policy follows that.
package affinity

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// Route is what is known of where one call belongs, and which upstreams it has been to.
// Upstreams are named as in {http.reverse_proxy.upstream.hostport}.
type Route struct {
	// Home has the call's task, or if it names none, its context. It is ignored if it has left the pool.
	Home string
	// NamesTask says that without a home, each upstream is asked in turn, Guess first.
	NamesTask bool
	Guess     string
	// Avoid has just failed to do new work.
	Avoid string

	// IsUsed says that the policy has followed the route, and IsHome that it found Home in its pool.
	IsUsed, IsHome bool
	asked          []string
	// Of the pool's size upstreams, denials do not have the task, and left are available and have not been asked.
	size, denials, left int
}

type routeKey struct{}

// With returns a context whose requests follow a route.
func With(ctx context.Context, route *Route) context.Context {
	return context.WithValue(ctx, routeKey{}, route)
}

// From returns a request's route, or nil.
func From(ctx context.Context) *Route {
	route, _ := ctx.Value(routeKey{}).(*Route)
	return route
}

// Select returns nil if the only upstreams that could serve the call are unavailable.
func (r *Route) Select(pool reverseproxy.UpstreamPool, request *http.Request, w http.ResponseWriter, fallback reverseproxy.Selector) *reverseproxy.Upstream {
	r.IsUsed, r.size = true, len(pool)
	home := find(pool, r.Home, request)
	if home == nil && !r.NamesTask {
		home = findOnHost(pool, r.Home, request)
	}
	switch r.IsHome = home != nil; {
	case r.IsHome && !home.Available():
		return nil
	case r.IsHome:
		return home
	case r.NamesTask:
		return r.search(pool, request, w, fallback)
	}
	if avoided := find(pool, r.Avoid, request); avoided != nil {
		others := slices.DeleteFunc(slices.Clone(pool), func(u *reverseproxy.Upstream) bool { return u == avoided })
		if slices.ContainsFunc(others, (*reverseproxy.Upstream).Available) {
			pool = others
		}
	}
	return fallback.Select(pool, request, w)
}

func (r *Route) search(pool reverseproxy.UpstreamPool, request *http.Request, w http.ResponseWriter, fallback reverseproxy.Selector) *reverseproxy.Upstream {
	candidates := slices.DeleteFunc(slices.Clone(pool), func(u *reverseproxy.Upstream) bool { return !u.Available() || slices.Contains(r.asked, u.Dial) })
	if r.left = max(len(candidates)-1, 0); len(candidates) == 0 {
		return nil
	}
	next := cmp.Or(findOnHost(candidates, r.Home, request), find(candidates, r.Guess, request))
	if next == nil && len(r.asked) == 0 {
		next = fallback.Select(pool, request, w) // A cookie or a hash may know.
	}
	next = cmp.Or(next, candidates[0])
	r.asked = append(r.asked, next.Dial)
	return next
}

// Verdict is what an upstream's "not found" is worth.
type Verdict uint8

const (
	// NotFound means that no upstream has the task.
	NotFound Verdict = iota
	// AskNext means that another upstream may have it.
	AskNext
	// Unsure means that it may be on one that cannot be asked.
	Unsure
)

// Denied records that the latest upstream does not have the task.
func (r *Route) Denied() Verdict {
	switch r.denials++; {
	case !r.IsUsed, r.IsHome, r.denials >= r.size:
		return NotFound
	case r.left > 0:
		return AskNext
	}
	return Unsure
}

// CanAskAnother reports whether the call could go on from an upstream that has not answered.
func (r *Route) CanAskAnother() bool { return r.IsUsed && !r.IsHome && r.left > 0 }

func find(pool reverseproxy.UpstreamPool, address string, request *http.Request) *reverseproxy.Upstream {
	if address == "" {
		return nil
	}
	i := slices.IndexFunc(pool, func(u *reverseproxy.Upstream) bool { return u.Dial == address })
	if i < 0 {
		i = slices.IndexFunc(pool, func(u *reverseproxy.Upstream) bool { return addressOf(u, request) == address })
	}
	if i < 0 {
		return nil
	}
	return pool[i]
}

// findOnHost returns the one upstream on the same host as address. An agent often has gRPC on a second port, and so in a second pool.
func findOnHost(pool reverseproxy.UpstreamPool, address string, request *http.Request) (found *reverseproxy.Upstream) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil
	}
	for _, u := range pool {
		if other, _, _ := net.SplitHostPort(addressOf(u, request)); other == host { // One with no port is no match.
			if found != nil {
				return nil
			}
			found = u
		}
	}
	return found
}

// addressOf resolves a dial address that has placeholders or a network, as reverse_proxy does.
func addressOf(u *reverseproxy.Upstream, request *http.Request) string {
	dial := u.Dial
	if replacer, ok := request.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		dial = replacer.ReplaceAll(dial, "")
	}
	address, err := caddy.ParseNetworkAddress(dial)
	if err != nil {
		return dial
	}
	return address.JoinHostPort(0)
}
