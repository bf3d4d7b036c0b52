package affinity

import (
	"slices"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
)

// LateLimit is how long this process may be behind others in learning of an upstream.
const LateLimit = 2 * time.Minute

// maxDeparted bounds the upstreams that a roster remembers after they have left. An older one counts as never seen.
const maxDeparted = 1024

// Addresses has the upstreams that any roster of a process has had. The zero value is ready.
type Addresses struct{ recent.Table[struct{}] }

// Roster has the upstreams of one reverse_proxy, and those that it had. It lasts over reloads, and is safe for concurrent use.
type Roster struct {
	// Seen must be set before the first use.
	Seen *Addresses

	mu sync.Mutex
	// generation is that of the balancer which gave current, or zero if that balancer has been unloaded.
	generation uint64
	current    reverseproxy.UpstreamPool
	// departed is in the order of leaving.
	departed []departure
	// strangers has when each upstream that was never here was first asked for.
	strangers recent.Table[time.Time]
}

type departure struct {
	upstream *reverseproxy.Upstream
	address  string
	left     time.Time
	// hasRefused says that the upstream has stopped taking connections, which ends its draining.
	hasRefused bool
}

// update takes a balancer's pool for the current one, unless a later configuration has given its own.
func (r *Roster) update(generation uint64, pool reverseproxy.UpstreamPool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isSame := func(a, b *reverseproxy.Upstream) bool { return a.Dial == b.Dial }
	if generation < r.generation || generation == r.generation && slices.EqualFunc(pool, r.current, isSame) {
		return
	}
	isCurrent := make(map[string]bool, len(pool))
	for _, upstream := range pool {
		isCurrent[upstream.Dial] = true
		r.Seen.Put(hostPort(upstream.Dial), struct{}{})
	}
	r.departed = slices.DeleteFunc(r.departed, func(earlier departure) bool { return isCurrent[earlier.upstream.Dial] })
	for _, upstream := range r.current {
		if !isCurrent[upstream.Dial] {
			r.departed = append(r.departed, departure{upstream: upstream, address: hostPort(upstream.Dial), left: time.Now()})
		}
	}
	r.departed = slices.Delete(r.departed, 0, max(len(r.departed)-maxDeparted, 0))
	r.generation = generation
	r.current = slices.Clone(pool)
}

// release lets an earlier configuration give the pool again, as it must after a reload that has failed.
func (r *Roster) release(generation uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.generation == generation {
		r.generation = 0
	}
}

// draining returns the upstreams that have left within a time, and have not refused a connection since.
func (r *Roster) draining(within time.Duration) (pool reverseproxy.UpstreamPool) {
	if within == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, gone := range slices.Backward(r.departed) {
		if time.Since(gone.left) >= within {
			break
		}
		if !gone.hasRefused {
			pool = append(pool, gone.upstream)
		}
	}
	return pool
}

func (r *Roster) noteRefusal(upstream *reverseproxy.Upstream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.departed {
		if r.departed[i].upstream.Dial == upstream.Dial {
			r.departed[i].hasRefused = true
		}
	}
}

// standing is what is known of an upstream that a call's own pool does not have.
type standing struct {
	// joined is set if a later configuration than the call's has the upstream.
	joined *reverseproxy.Upstream
	// left is set if the roster had the upstream.
	left time.Time
	// mayBeLate says that this process may yet learn of the upstream.
	mayBeLate bool
}

// standingOf takes the time at which the upstream was given the call's task or context, if that is known.
func (r *Roster) standingOf(address string, givenAt time.Time) standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, gone := range slices.Backward(r.departed) {
		if gone.address == address {
			// An upstream that has taken work since it left may be back, as in a rollback.
			return standing{left: gone.left, mayBeLate: givenAt.After(gone.left) && time.Since(givenAt) < LateLimit}
		}
	}
	for _, upstream := range r.current {
		if hostPort(upstream.Dial) == address {
			return standing{joined: upstream}
		}
	}
	if _, isAnothers := r.Seen.Get(address); isAnothers {
		return standing{}
	}
	firstAsked, wasAsked := r.strangers.Get(address)
	if !wasAsked {
		firstAsked = time.Now()
		r.strangers.Put(address, firstAsked)
	}
	return standing{mayBeLate: time.Since(firstAsked) < LateLimit}
}
