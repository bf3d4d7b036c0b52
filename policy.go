package a2afailure

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

const policyNamespace, policyName = "http.reverse_proxy.selection_policies.", "a2a"

// SelectionPolicy is a load balancing policy for `reverse_proxy` that sends each A2A call to the upstream
// which has its task or its context. It needs the a2a_failure handler in front of it, which reads the calls.
type SelectionPolicy struct {
	// The policy that chooses an upstream for a new task, and for a request that is not A2A. Default: `random`.
	FallbackRaw json.RawMessage `json:"fallback,omitempty" caddy:"namespace=http.reverse_proxy.selection_policies inline_key=policy"`

	// attachment is nil until the policy has been provisioned.
	attachment      *attachment
	warnOfNoHandler func()
	leases          *leases
}

// CaddyModule implements [caddy.Module].
func (SelectionPolicy) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.reverse_proxy.selection_policies.a2a", New: func() caddy.Module { return new(SelectionPolicy) }}
}

// Provision implements [caddy.Provisioner].
func (p *SelectionPolicy) Provision(ctx caddy.Context) error {
	var fallback reverseproxy.Selector = reverseproxy.RandomSelection{}
	if p.FallbackRaw != nil {
		module, err := ctx.LoadModule(p, "FallbackRaw")
		if err != nil {
			return fmt.Errorf("loading the fallback policy: %w", err)
		}
		if _, isSelf := module.(*SelectionPolicy); isSelf {
			return errOwnFallback
		}
		fallback = module.(reverseproxy.Selector)
	}
	logger := ctx.Logger()
	p.warnOfNoHandler = sync.OnceFunc(func() {
		logger.Warn("lb_policy a2a got a request that no a2a_failure directive had seen, and so used its fallback; put the directive in front of this reverse_proxy")
	})
	p.leases = new(leases)
	p.leases.isBalanced(ctx).Store(true)
	p.attachment = newAttachment(ctx, p, fallback)
	return subscribe(ctx, p.attachment, "started")
}

var errOwnFallback = errors.New("lb_policy a2a cannot be its own fallback")

// Cleanup implements [caddy.CleanerUpper].
func (p *SelectionPolicy) Cleanup() error {
	if p.attachment != nil {
		p.attachment.balancer().Retire()
	}
	return p.leases.release()
}

// Select implements [reverseproxy.Selector].
func (p *SelectionPolicy) Select(pool reverseproxy.UpstreamPool, r *http.Request, w http.ResponseWriter) *reverseproxy.Upstream {
	if affinity.From(r.Context()) == nil && !observe.HasSeen(r.Context()) {
		p.warnOfNoHandler()
	}
	return p.attachment.balancer().Select(pool, r, w)
}

// UnmarshalCaddyfile implements [caddyfile.Unmarshaler]. Syntax:
//
//	lb_policy a2a [<fallback policy> [<its arguments and block>]]
func (p *SelectionPolicy) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next() // the policy's name
	if !d.NextArg() {
		if d.NextBlock(0) {
			return d.Err("the syntax is `lb_policy a2a [<fallback policy>]`; a block belongs to the fallback")
		}
		return nil
	}
	name := d.Val()
	if name == policyName {
		return d.WrapErr(errOwnFallback)
	}
	if _, err := caddy.GetModule(policyNamespace + name); err != nil {
		return d.Errf("lb_policy a2a: its fallback %q is no load balancing policy; try random, round_robin or least_conn", name)
	}
	fallback, err := caddyfile.UnmarshalModule(d, policyNamespace+name)
	if err != nil {
		return err
	}
	p.FallbackRaw = caddyconfig.JSONModuleObject(fallback, "policy", name, nil)
	return nil
}

var (
	_ reverseproxy.Selector = (*SelectionPolicy)(nil)
	_ caddy.Provisioner     = (*SelectionPolicy)(nil)
	_ caddy.CleanerUpper    = (*SelectionPolicy)(nil)
	_ caddyfile.Unmarshaler = (*SelectionPolicy)(nil)
)
