package attempt

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// routeGroupsKey holds the handle groups that a request has entered. It is not
// public API, so a test pins it.
const routeGroupsKey = caddy.CtxKey("route_group")

const (
	methodPlaceholder   = "http.request.method"
	hostPlaceholder     = "http.request.hostport"
	proxyPlaceholders   = "http.reverse_proxy."
	upstreamPlaceholder = proxyPlaceholders + "upstream.hostport"
)

// original is the request as it reached us. Later handlers change all of this in
// place: on a second run they would strip prefixes twice and skip every handle block.
type original struct {
	request http.Request
	url     url.URL
	groups  map[string]struct{}
	vars    map[string]any
	server  *caddyhttp.Server

	// outer is the live request's replacer, and outerProviders that without the link to published.
	outer, outerProviders *caddy.Replacer
	// published has the placeholders of the latest attempt that has stopped changing them.
	published atomic.Pointer[caddy.Replacer]

	// mu guards placeholders, the outer ones that the caller's attempts have read.
	mu           sync.Mutex
	placeholders map[string]value
}

// Isolate makes every attempt run on a copy of the request as it is now, with a
// replacer of its own. Outer handlers see a copy's changes once its response
// begins. It reports false if Caddy keeps its state in a way that we do not know.
func (rq *Request) Isolate() bool {
	r := rq.live
	ctx := r.Context()
	groups, hasGroups := ctx.Value(routeGroupsKey).(map[string]struct{})
	vars, hasVars := ctx.Value(caddyhttp.VarsCtxKey).(map[string]any)
	server, hasServer := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	outer := rq.replacer
	if !hasGroups || !hasVars || !hasServer || outer == nil {
		return false
	}
	o := &original{
		request: *r, url: *r.URL, groups: groups, vars: maps.Clone(vars), server: server,
		outer: outer, outerProviders: outer.WithoutFile(),
	}
	o.request.Header = maps.Clone(r.Header)
	outer.Map(func(key string) (any, bool) {
		if published := o.published.Load(); published != nil {
			return published.Get(key)
		}
		return nil, false
	})
	rq.original = o
	return true
}

// requestCopy is the request of one isolated attempt.
type requestCopy struct {
	context.Context
	owner   *Request
	request *http.Request
	url     url.URL
	groups  map[string]struct{}
	vars    map[string]any
	// statics has only what handlers have set in replacer, and is safe on any goroutine.
	replacer, statics *caddy.Replacer
	// published says that the handlers have begun their response, or returned.
	published atomic.Bool
	// isOwn says that the proxy has made the request, which is then of no concern to outer handlers.
	isOwn bool
	// logFields keeps what later handlers log about such a request out of the caller's access log.
	logFields *caddyhttp.ExtraLogFields
}

// Value implements [context.Context].
func (c *requestCopy) Value(key any) any {
	switch key {
	case caddy.ReplacerCtxKey:
		return c.replacer
	case caddyhttp.VarsCtxKey:
		return c.vars
	case routeGroupsKey:
		return c.groups
	case caddyhttp.ExtraLogFieldsCtxKey:
		if c.isOwn {
			return c.logFields
		}
	}
	return c.Context.Value(key)
}

func (rq *Request) newCopy(ctx context.Context, w http.ResponseWriter, own *Own) *requestCopy {
	o := rq.original
	c := &requestCopy{Context: ctx, owner: rq, url: o.url, groups: maps.Clone(o.groups), vars: maps.Clone(o.vars), replacer: caddy.NewReplacer()}
	c.statics = c.replacer.WithoutFile()
	// PrepareRequest is the only way to bind a replacer to a request. It makes a shallow copy, whose context is not wanted.
	bound := caddyhttp.PrepareRequest(&o.request, c.replacer, w, o.server)
	*bound = *bound.WithContext(c)
	bound.URL = &c.url
	if own == nil {
		bound.Body = rq.nextBody
	}
	if own == nil || own.Header == nil {
		bound.Header = o.request.Header.Clone()
	}
	if own != nil {
		c.isOwn = !own.IsCallers
		own.apply(bound)
	}
	if c.isOwn {
		c.logFields = new(caddyhttp.ExtraLogFields)
	}
	c.replacer.Map(c.askOuter)
	c.request = bound
	if rq.detached && !c.isOwn {
		// Placeholders must not see more of the handlers' changes than they would without us.
		c.request = bound.WithContext(c)
		bound.Method = placeholder[string](o.outer, methodPlaceholder)
		bound.Host = placeholder[string](o.outer, hostPlaceholder)
	}
	return c
}

// askOuter looks up a placeholder of an outer handler's. One such as map's is computed
// from the live request and other placeholders, so the copy is published for that long.
func (c *requestCopy) askOuter(key string) (any, bool) {
	o := c.owner.original
	if !c.published.Load() {
		c.owner.Lock()
		defer c.owner.Unlock()
		if c.isOwn {
			defer c.owner.saveLive()()
		}
		c.updateLive()
		defer c.published.Store(c.published.Swap(true))
		defer o.published.Store(o.published.Swap(c.replacer.WithoutFile()))
	}
	answer, known := o.outerProviders.Get(key)
	if !c.isOwn {
		o.notePlaceholder(key, answer, known)
	}
	return answer, known
}

// saveLive returns a function that undoes [requestCopy.updateLive].
func (rq *Request) saveLive() (restore func()) {
	before := *rq.live
	target := *rq.live.URL
	vars := maps.Clone(rq.liveVars())
	before.Header = maps.Clone(before.Header)
	before.URL = &target
	return func() {
		rq.setLive(&before)
		clear(rq.liveVars())
		maps.Copy(rq.liveVars(), vars)
	}
}

// publish shows outer handlers and the access log what the handlers made of the request. It needs the lock.
func (c *requestCopy) publish() {
	if c.published.Swap(true) || c.isOwn {
		return
	}
	c.updateLive()
	o := c.owner.original
	if _, proxied := c.statics.Get(upstreamPlaceholder); proxied {
		o.outer.DeleteByPrefix(proxyPlaceholders) // An outer forward_auth's would hide the agent's.
	}
	o.published.Store(c.replacer.WithoutFile())
}

func (c *requestCopy) updateLive() {
	c.owner.setLive(c.request)
	maps.Copy(c.owner.liveVars(), c.vars)
}

func (rq *Request) setLive(r *http.Request) {
	live := rq.live
	live.Method = r.Method
	live.Host = r.Host
	live.RequestURI = r.RequestURI
	live.RemoteAddr = r.RemoteAddr
	live.Body = r.Body
	live.ContentLength = r.ContentLength
	*live.URL = *r.URL
	if !maps.EqualFunc(live.Header, r.Header, slices.Equal) {
		httpmsg.Replace(live.Header, r.Header.Clone())
	}
}

func (rq *Request) liveVars() map[string]any {
	vars, _ := rq.original.request.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	return vars
}
