package crossing

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	_ "github.com/caddyserver/caddy/v2/modules/filestorage"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	_ "github.com/a2a-failure/caddy-a2a-failure"
	syntax "github.com/a2a-failure/caddy-a2a-failure/caddyfile"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/directive"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// This file puts the directive in front of Caddy's own reverse_proxy, whose transport is the case's agent.

// All cases share these two handlers. The second has two upstreams, and lb_policy a2a.
var plainProxy, balancedProxy *reverseproxy.Handler

// modelProxy is copied for a site that has upstreams of its own. Its context never ends, so that the fake clock runs while it waits between tries.
var modelProxy reverseproxy.Handler

const proxiesConfig = `{
	"storage": {"module": "file_system", "root": %q},
	"logging": {"logs": {"default": {"writer": {"output": "discard"}}}},
	"apps": {"http": {"servers": {"unused": {"automatic_https": {"disable": true}, "routes": [{"handle": [
		{"handler": "reverse_proxy", "upstreams": [{"dial": "one.test:80"}]},
		{"handler": "reverse_proxy", "upstreams": [{"dial": "one.test:80"}, {"dial": "two.test:80"}],
			"load_balancing": {"selection_policy": {"policy": "a2a", "fallback": {"policy": "first"}}}}
	]}]}}}}
}`

func TestMain(m *testing.M) {
	scratch, err := os.MkdirTemp("", "crossing-")
	if err == nil {
		defer func() { _ = os.RemoveAll(scratch) }()
		err = provisionProxies(scratch)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func provisionProxies(storage string) error {
	var config caddy.Config
	if err := json.Unmarshal(fmt.Appendf(nil, proxiesConfig, storage), &config); err != nil {
		return err
	}
	ctx, err := caddy.ProvisionContext(&config)
	if err != nil {
		return err
	}
	app, err := ctx.App("http")
	if err != nil {
		return err
	}
	handlers := app.(*caddyhttp.App).Servers["unused"].Routes[0].Handlers
	plainProxy = handlers[0].(*reverseproxy.Handler)
	balancedProxy = handlers[1].(*reverseproxy.Handler)
	plainProxy.Transport = toAgent{}
	balancedProxy.Transport = toAgent{}
	ctx.Context = context.Background()
	err = modelProxy.Provision(ctx)
	modelProxy.Transport = toAgent{}
	return err
}

type agentKey struct{}

// toAgent sends each request to the agent in its context.
type toAgent struct{}

func (toAgent) RoundTrip(r *http.Request) (*http.Response, error) {
	return r.Context().Value(agentKey{}).(*agent).RoundTrip(r)
}

// site is one Caddy process, with its store in memory, and the agent behind it.
type site struct {
	t       *testing.T
	agent   *agent
	storage *tasktest.Store
	logs    *observer.ObservedLogs
	board   observe.Board
	// relay is nil in a site that has only reverse_proxy.
	relay *directive.Directive
	proxy *reverseproxy.Handler
	// balancer is nil until the site has been given upstreams of its own.
	balancer *affinity.Balancer
}

func newPlainSite(t *testing.T, a *agent) *site { return &site{t: t, agent: a, proxy: plainProxy} }

func newSite(t *testing.T, o options, a *agent) *site { return newSiteOn(t, o, a, new(tasktest.Store)) }

// newSiteOn returns a site whose store others may share.
func newSiteOn(t *testing.T, o options, a *agent, storage *tasktest.Store) *site {
	config, err := syntax.Parse(caddyfile.NewTestDispenser(o.directive()))
	if err != nil {
		t.Fatal(err)
	}
	s := newPlainSite(t, a)
	s.storage = storage
	core, logs := observer.New(zap.InfoLevel)
	s.logs = logs
	isBalanced := new(atomic.Bool)
	if o.hasAny(balanced, drain) {
		isBalanced.Store(true)
		s.proxy = balancedProxy
	}
	deps := directive.Dependencies{
		Observer: observe.New("crossing", zap.New(core)), Shared: new(directive.SharedState), Store: s.storage,
		Group: new(recovery.Group), Route: func() string { return "route" }, IsBalanced: isBalanced, Homes: new(affinity.Homes),
		Jitter: func(string) float64 { return 0.5 },
	}
	deps.Observer.UseBoard(&s.board)
	if o.has(globalStore) {
		deps.GlobalStore = storage
	}
	s.relay, err = directive.New(&config, deps)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.relay.Close)
	return s
}

// reload gives the site's reverse_proxy other upstreams, as a reload does. The first that is up gets all new work.
func (s *site) reload(upstreams ...string) {
	proxy := modelProxy
	for _, dial := range upstreams {
		proxy.Upstreams = append(proxy.Upstreams, &reverseproxy.Upstream{Dial: dial, Host: new(reverseproxy.Host)})
	}
	proxy.LoadBalancing = &reverseproxy.LoadBalancing{SelectionPolicy: reverseproxy.FirstSelection{}}
	if s.proxy == balancedProxy || s.balancer != nil {
		old := cmp.Or(s.balancer, &affinity.Balancer{Roster: &affinity.Roster{Seen: new(affinity.Addresses)}})
		s.balancer = &affinity.Balancer{Fallback: reverseproxy.FirstSelection{}, Roster: old.Roster, Generation: old.Generation + 1}
		s.balancer.Note(proxy.Upstreams)
		old.Retire()
		proxy.LoadBalancing.SelectionPolicy = s.balancer
	}
	s.proxy = &proxy
}

// serve does what Caddy's server does around its handlers. It reports whether they broke the connection.
// Any other panic ends the test.
func (s *site) serve(w http.ResponseWriter, r *http.Request) (isCut bool) {
	defer func() {
		cause := recover()
		isCut = cause == http.ErrAbortHandler //nolint:errorlint // net/http compares it so.
		if cause != nil && !isCut {
			panic(cause)
		}
	}()
	r = r.WithContext(context.WithValue(r.Context(), http.ServerContextKey, new(http.Server)))
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, new(caddyhttp.Server))
	next := caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		return s.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), agentKey{}, s.agent)), nil)
	})
	var err error
	if s.relay == nil {
		err = next(w, r)
	} else {
		err = s.relay.ServeHTTP(w, r, next)
	}
	if err != nil {
		w.WriteHeader(caddyhttp.Error(http.StatusInternalServerError, err).StatusCode)
	}
	return false
}
