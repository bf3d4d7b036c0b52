// Package affinity sends each call to the upstream that has its task or its context. The handler
// reads the call and makes a [Route] for it, and the load balancing policy follows that.
//
// It promises that a call whose home is known goes there or nowhere, until that home is known to have gone.
// Start with [Balancer.Select]. A [Roster] tells an upstream that has left from one that this process has yet to learn of.
//
// An upstream also counts as not yet learned of if another Caddy has just used it again, as in a rollback, or if dynamic upstreams cannot be looked up. Draining counts
// from the reload, or from the first lookup that lacks the upstream. A dynamic name with a placeholder of the request is never drained, since each request may see other upstreams.
package affinity

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// Route is what is known of where one call belongs, and which upstreams it has been to.
// Upstreams are named as in {http.reverse_proxy.upstream.hostport}.
//
// A call may make several attempts, and under lb_try_duration an attempt may try several upstreams.
type Route struct {
	// Home has the call's task, or if it names none, its context. It is ignored once it has gone.
	Home string
	// HomeSince is when another process may have sent that work to Home. It is zero if that is unknown.
	HomeSince time.Time
	// NamesTask says that without a home, each upstream is asked in turn, Guess first.
	NamesTask bool
	Guess     string
	// Avoid has just failed a call that any upstream could take.
	Avoid string
	// IsUnreachable says that the task has been looked for, and can be only on an upstream that did not answer.
	IsUnreachable bool
	// Drain is how long an upstream that has left still gets the calls about its tasks and contexts.
	Drain time.Duration
	// NeverWaits takes a home that the pool lacks for gone, even if this process may only be late to learn of that home.
	NeverWaits bool

	// IsUsed says that the policy has followed the route, and IsHome that it has found Home.
	IsUsed, IsHome bool
	// isInDoubt says that the call may belong to an upstream which this process cannot reach yet.
	isInDoubt bool
	balancer  *Balancer
	// pool is the latest, since a dynamic one may change during a call. draining has the upstreams that have left and are still used.
	pool, draining reverseproxy.UpstreamPool
	// chosen is the upstream of the try in progress. isConnected is nil unless that upstream may be draining.
	chosen      *reverseproxy.Upstream
	isConnected *atomic.Bool
	// These are dial addresses, which a pool may repeat. tried has those of this attempt, asked those
	// that an earlier attempt has finished with, and denied those that do not have the task.
	tried, asked, denied []string
}

type routeKey struct{}

// With returns a context whose requests follow a route.
func With(ctx context.Context, route *Route) context.Context {
	if route.Drain > 0 && (route.NamesTask || route.Home != "") {
		// reverse_proxy does not tell its policy why a try has failed.
		isConnected := new(atomic.Bool)
		route.isConnected = isConnected
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GetConn: func(string) { isConnected.Store(false) },
			GotConn: func(httptrace.GotConnInfo) { isConnected.Store(true) },
		})
	}
	return context.WithValue(ctx, routeKey{}, route)
}

// From returns a request's route, or nil.
func From(ctx context.Context) *Route {
	route, _ := ctx.Value(routeKey{}).(*Route)
	return route
}

// choose returns nil if the only upstreams that could serve the call are unavailable.
func (r *Route) choose(b *Balancer, pool reverseproxy.UpstreamPool, request *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	r.noteFailedTry()
	r.IsUsed = true
	r.balancer = b
	r.pool = pool
	r.draining = b.Roster.draining(r.Drain)
	home := r.findHome(request)
	r.IsHome = home != nil
	switch {
	case r.IsUnreachable, r.IsHome && !r.isAvailable(home):
	case r.IsHome:
		r.chosen = home
	case r.NamesTask:
		r.chosen = r.search(request, w)
	case !r.isInDoubt:
		r.chosen = r.place(request, w, b.Fallback)
	}
	return r.chosen
}

// findHome returns nil if the call has no home that can be reached, and then sets isInDoubt.
func (r *Route) findHome(request *http.Request) *reverseproxy.Upstream {
	r.isInDoubt = false
	address := cmp.Or(r.Home, r.Guess)
	if address == "" {
		return nil
	}
	found := find(r.known(), address, request)
	if found == nil {
		standing := r.balancer.Roster.standingOf(address, r.HomeSince)
		mayBeBack := time.Since(standing.left) < LateLimit && r.balancer.isFailedLookup(r.pool)
		r.isInDoubt = !r.NeverWaits && (standing.mayBeLate || mayBeBack)
		found = standing.joined
		if found == nil && standing.left.IsZero() && !r.isInDoubt && !r.NamesTask {
			found = findOnHost(r.known(), address, request)
		}
	}
	if r.Home == "" {
		return nil // A guess only says where to ask first.
	}
	return found
}

// known returns the upstreams that may have a task. Those that are draining come first, so that a search learns early which of them have gone.
func (r *Route) known() reverseproxy.UpstreamPool {
	if len(r.draining) == 0 {
		return r.pool
	}
	return slices.Concat(r.draining, r.pool)
}

// isAvailable ignores the health of an upstream that is draining, since that is no longer checked.
func (r *Route) isAvailable(u *reverseproxy.Upstream) bool {
	return u.Available() || slices.Contains(r.draining, u) && !u.Full()
}

// noteFailedTry is for a try that has had no answer. It reports whether that has ended an upstream's draining.
func (r *Route) noteFailedTry() (hasGone bool) {
	failed := r.chosen
	r.chosen = nil
	if failed == nil {
		return false
	}
	r.tried = append(r.tried, failed.Dial)
	i := slices.Index(r.draining, failed)
	if i < 0 || r.isConnected == nil || r.isConnected.Load() {
		return false
	}
	r.balancer.Roster.noteRefusal(failed)
	r.draining = slices.Delete(r.draining, i, i+1)
	return true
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

// search chooses the next upstream to ask for a task. Once an attempt has tried them all in vain, it starts again with the first.
func (r *Route) search(request *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	candidates := slices.DeleteFunc(slices.Clone(r.known()), func(u *reverseproxy.Upstream) bool { return !r.mayAsk(u) })
	if len(candidates) == 0 {
		return nil
	}
	if len(r.tried) > 0 {
		byLatestTry := func(a, b *reverseproxy.Upstream) int {
			return slices.Index(r.tried, a.Dial) - slices.Index(r.tried, b.Dial)
		}
		next := slices.MinFunc(candidates, byLatestTry)
		r.tried = slices.DeleteFunc(r.tried, func(dial string) bool { return dial == next.Dial })
		return next
	}
	next := cmp.Or(findOnHost(candidates, r.Home, request), find(candidates, r.Guess, request))
	if next == nil && len(r.asked) == 0 && len(r.draining) == 0 {
		next = r.balancer.Fallback.Select(r.pool, request, w) // A cookie or a hash may know.
	}
	return cmp.Or(next, candidates[0])
}

func (r *Route) mayAsk(u *reverseproxy.Upstream) bool {
	return r.isAvailable(u) && !slices.Contains(r.asked, u.Dial)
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

// Denied ends an attempt whose upstream does not have the task. Any upstream that the attempt could not reach may be tried again.
func (r *Route) Denied() Verdict {
	denier := r.chosen
	r.chosen = nil
	r.tried = nil
	if r.IsHome || denier == nil {
		return NotFound
	}
	r.asked = append(r.asked, denier.Dial)
	r.denied = append(r.denied, denier.Dial)
	switch {
	case r.NamesTask && slices.ContainsFunc(r.known(), r.mayAsk):
		return AskNext
	case r.isInDoubt, slices.ContainsFunc(r.known(), func(u *reverseproxy.Upstream) bool { return !slices.Contains(r.denied, u.Dial) }):
		return Unsure
	}
	return NotFound
}

// Unanswered ends an attempt that has said nothing of the task. It reports whether the call could go on to another upstream.
func (r *Route) Unanswered() (canAskAnother bool) {
	hasGone := r.noteFailedTry()
	hasTried := len(r.tried) > 0
	r.asked = append(r.asked, r.tried...)
	r.tried = nil
	return (r.NamesTask && !r.IsHome && hasTried || hasGone) && slices.ContainsFunc(r.known(), r.mayAsk)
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
	return hostPort(dial)
}

func hostPort(dial string) string {
	address, err := caddy.ParseNetworkAddress(dial)
	if err != nil {
		return dial
	}
	return address.JoinHostPort(0)
}
