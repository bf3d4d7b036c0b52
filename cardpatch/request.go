package cardpatch

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

func originalPath(r *http.Request) string {
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		return original.URL.Path
	}
	return r.URL.Path
}

// requestsOf describes how a card was asked for, with its forwarded headers and without. host is the one that the caller named.
func requestsOf(r *http.Request, host string) (forwarded, direct cardRequest) {
	direct = cardRequest{Scheme: "http", Host: host, Path: originalPath(r), UpstreamPath: r.URL.Path}
	if r.TLS != nil {
		direct.Scheme = "https"
	}
	if replacer, ok := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer); ok {
		direct.Upstream, _ = replacer.GetString("http.reverse_proxy.upstream.hostport")
	}
	// A proxy that ends TLS without reading HTTP adds no header, but shows in the port.
	direct.mayBeHTTPS = !isLoopback(host) && !cameToPort(r, cmp.Or((&url.URL{Host: host}).Port(), "80"))
	claims := strings.ToLower(r.Header.Get("X-Forwarded-Proto") + r.Header.Get("Forwarded"))
	forwarded = direct
	forwarded.mayBeHTTPS = direct.mayBeHTTPS || strings.Contains(claims, "https")
	if isFromTrustedProxy(r) {
		applyForwarded(&forwarded, r.Header)
	}
	forwarded.HostIsOurs = hostIsOurs(r, forwarded.Host)
	direct.HostIsOurs = hostIsOurs(r, direct.Host)
	return forwarded, direct
}

func isFromTrustedProxy(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

func applyForwarded(request *cardRequest, header http.Header) {
	// In a list, the first entry is what the caller saw.
	first := func(name string) string {
		value, _, _ := strings.Cut(header.Get(name), ",")
		return strings.TrimSpace(value)
	}
	if scheme := strings.ToLower(first("X-Forwarded-Proto")); scheme == "http" || scheme == "https" {
		request.Scheme = scheme
		request.mayBeHTTPS = false
	}
	if host := first("X-Forwarded-Host"); host != "" {
		if parsed, err := url.Parse("//" + host); err == nil && parsed.Host == host {
			request.Host = host
		}
	}
	if prefix := first("X-Forwarded-Prefix"); strings.HasPrefix(prefix, "/") {
		request.Path = prefix + request.Path
	}
}

// hostIsOurs reports whether a host is loopback, or one that the server has a
// site for, on the port that it was reached at. A wildcard does not count,
// since it leaves a label for the caller to make up.
func hostIsOurs(r *http.Request, hostPort string) bool {
	address := url.URL{Host: hostPort}
	name := address.Hostname()
	if isLoopback(hostPort) {
		return true
	}
	if port := address.Port(); port != "" && !cameToPort(r, port) {
		return false
	}
	server, ok := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	return ok && slices.ContainsFunc(server.Routes, func(route caddyhttp.Route) bool { return namesHost(route, name) })
}

func isLoopback(hostPort string) bool {
	name := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(name)
	return err == nil && ip.IsLoopback() && ip.Zone() == "" || strings.EqualFold(name, "localhost")
}

func cameToPort(r *http.Request, port string) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return local != nil && strings.HasSuffix(local.String(), ":"+port)
}

func namesHost(route caddyhttp.Route, name string) bool {
	for _, set := range route.MatcherSets {
		for _, matcher := range set {
			hosts, ok := matcher.(*caddyhttp.MatchHost)
			if ok && slices.ContainsFunc(*hosts, func(host string) bool { return strings.EqualFold(host, name) }) {
				return true
			}
		}
	}
	return false
}
