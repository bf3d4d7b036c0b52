package affinity

import (
	"net/http"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// Balancer is lb_policy a2a in one reverse_proxy of one configuration.
type Balancer struct {
	// Fallback chooses the upstream for new work.
	Fallback reverseproxy.Selector
	Roster   *Roster
	// Generation is higher in each later configuration, and is never zero.
	Generation uint64
	// Reserve has the static upstreams that reverse_proxy uses when it cannot look up its dynamic ones.
	Reserve reverseproxy.UpstreamPool
	// VariesByRequest says that the pool depends on the request, so that an upstream which one pool lacks has not left.
	VariesByRequest bool

	isRetired atomic.Bool
}

// Select implements [reverseproxy.Selector]. It follows the request's [Route], if there is one.
func (b *Balancer) Select(pool reverseproxy.UpstreamPool, request *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	b.Note(pool)
	if route := From(request.Context()); route != nil {
		return route.choose(b, pool, request, w)
	}
	return b.Fallback.Select(pool, request, w)
}

// Note tells the roster which upstreams there are now.
func (b *Balancer) Note(pool reverseproxy.UpstreamPool) {
	if !b.VariesByRequest && !b.isRetired.Load() {
		b.Roster.update(b.Generation, pool)
	}
}

// Retire says that the configuration has been unloaded. Its open calls go on, with upstreams that may be out of date.
func (b *Balancer) Retire() {
	b.isRetired.Store(true)
	b.Roster.release(b.Generation)
}

// isFailedLookup reports whether a pool may lack upstreams only because they could not be looked up.
func (b *Balancer) isFailedLookup(pool reverseproxy.UpstreamPool) bool {
	return len(pool) == 0 || len(b.Reserve) > 0 && pool[0] == b.Reserve[0]
}
