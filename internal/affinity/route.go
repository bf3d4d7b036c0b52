// Package affinity sends each call to the upstream that has its task or its context. The handler
// reads the call and makes a [Route] for it, and the load balancing policy follows that.
//
// It promises that a call whose home is known goes there or nowhere. Start with [Route.Select].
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
	// IsUnreachable says that the task has been looked for, and can be only on an upstream that did not answer.
	IsUnreachable bool

	// IsUsed says that the policy has followed the route, and IsHome that it found Home in its pool.
	IsUsed, IsHome bool
	// pool is the latest, since a dynamic one may change during a call.
	pool reverseproxy.UpstreamPool
	// asked and denied are dial addresses, which a pool may repeat. Those in denied do not have the task.
	asked, denied []string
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
func (r *Route) Select(pool reverseproxy.UpstreamPool, request *http.Request, w http.ResponseWriter, fallback reverseproxy.Selector) (chosen *reverseproxy.Upstream) {
	r.IsUsed = true
	r.pool = pool
	home := find(pool, r.Home, request)
	if home == nil && !r.NamesTask {
		home = findOnHost(pool, r.Home, request)
	}
	r.IsHome = home != nil
	switch {
	case r.IsUnreachable, r.IsHome && !home.Available():
		return nil
	case r.IsHome:
		return home
	case r.NamesTask:
		chosen = r.search(request, w, fallback)
	default:
		chosen = r.place(request, w, fallback)
	}
	if chosen != nil {
		r.asked = append(r.asked, chosen.Dial)
	}
	return chosen
}

// place chooses an upstream for new work.
func (r *Route) place(request *http.Request, w http.ResponseWriter, fallback reverseproxy.Selector) *reverseproxy.Upstream {
	avoided := find(r.pool, r.Avoid, request)
	if avoided == nil {
		return fallback.Select(r.pool, request, w)
	}
	// Weights go by position, so in a smaller pool they would fall to other upstreams, even to one that is being drained.
	weighted, isWeighted := fallback.(*reverseproxy.WeightedRoundRobinSelection)
	var others reverseproxy.UpstreamPool
	for i, u := range r.pool {
		if u.Dial != avoided.Dial && u.Available() && (!isWeighted || i < len(weighted.Weights) && weighted.Weights[i] > 0) {
			others = append(others, u)
		}
	}
	switch {
	case len(others) == 0:
		return fallback.Select(r.pool, request, w)
	case isWeighted:
		return reverseproxy.RandomSelection{}.Select(others, request, w)
	}
	return fallback.Select(others, request, w)
}

// search chooses the next upstream to ask for a task.
func (r *Route) search(request *http.Request, w http.ResponseWriter, fallback reverseproxy.Selector) *reverseproxy.Upstream {
	candidates := slices.DeleteFunc(slices.Clone(r.pool), func(u *reverseproxy.Upstream) bool { return !r.mayAsk(u) })
	if len(candidates) == 0 {
		return nil
	}
	next := cmp.Or(findOnHost(candidates, r.Home, request), find(candidates, r.Guess, request))
	if next == nil && len(r.asked) == 0 {
		next = fallback.Select(r.pool, request, w) // A cookie or a hash may know.
	}
	return cmp.Or(next, candidates[0])
}

func (r *Route) mayAsk(u *reverseproxy.Upstream) bool {
	return u.Available() && !slices.Contains(r.asked, u.Dial)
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
	if r.IsHome || len(r.asked) == 0 {
		return NotFound
	}
	r.denied = append(r.denied, r.asked[len(r.asked)-1])
	switch {
	case r.CanAskAnother():
		return AskNext
	case slices.ContainsFunc(r.pool, func(u *reverseproxy.Upstream) bool { return !slices.Contains(r.denied, u.Dial) }):
		return Unsure
	}
	return NotFound
}

// CanAskAnother reports whether the call could go on from an upstream that has not answered.
func (r *Route) CanAskAnother() bool {
	return r.NamesTask && !r.IsHome && len(r.asked) > 0 && slices.ContainsFunc(r.pool, r.mayAsk)
}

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
