package a2afailure

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
)

var (
	// seenUpstreams has the upstreams of every lb_policy a2a that this process has had.
	seenUpstreams affinity.Addresses
	// generations numbers the policies in the order of their provisioning.
	generations atomic.Uint64
)

// rosterKey identifies a reverse_proxy before and after a reload.
type rosterKey string

// attachment ties a policy to the roster of its reverse_proxy. That can be done only once the server's routes are complete.
type attachment struct {
	balancer func() *affinity.Balancer
	// static has the upstreams of a reverse_proxy that has no dynamic ones. balancer sets it.
	static reverseproxy.UpstreamPool
}

func newAttachment(ctx context.Context, p *SelectionPolicy, fallback reverseproxy.Selector) *attachment {
	a := new(attachment)
	b := &affinity.Balancer{Fallback: fallback, Roster: &affinity.Roster{Seen: &seenUpstreams}, Generation: generations.Add(1)}
	a.balancer = sync.OnceValue(func() *affinity.Balancer {
		handler, route := locate(ctx, func(handler caddyhttp.MiddlewareHandler) bool {
			proxy, isProxy := handler.(*reverseproxy.Handler)
			return isProxy && proxy.LoadBalancing != nil && proxy.LoadBalancing.SelectionPolicy == p
		})
		proxy, isFound := handler.(*reverseproxy.Handler)
		if !isFound {
			return b // Its roster ends with this configuration.
		}
		roster, _ := pool.LoadOrStore(rosterKey(route), b.Roster)
		lease(p.leases, rosterKey(route))
		b.Roster = roster.(*affinity.Roster)
		if proxy.DynamicUpstreams == nil {
			a.static = proxy.Upstreams
			return b
		}
		source, _ := json.Marshal(proxy.DynamicUpstreams) // One that cannot be encoded is taken to have no placeholder.
		b.VariesByRequest = bytes.Contains(source, []byte("{http."))
		b.Reserve = proxy.Upstreams
		return b
	})
	return a
}

// Handle implements [caddyevents.Handler]. When the configuration has started, the upstreams that it lacks have left, whether or not a call comes.
func (a *attachment) Handle(context.Context, caddy.Event) error {
	balancer := a.balancer()
	if len(a.static) > 0 {
		balancer.Note(a.static)
	}
	return nil
}

// willBeBalanced reports whether the server being provisioned under ctx has lb_policy a2a in a route that has yet to be provisioned.
func willBeBalanced(ctx context.Context) bool {
	server, isServer := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	if !isServer {
		return true // A Go program is provisioning the handler by itself.
	}
	routes, _ := json.Marshal(server) // It has been decoded from JSON.
	return bytes.Contains(routes, []byte(`"policy":"`+policyName+`"`))
}
