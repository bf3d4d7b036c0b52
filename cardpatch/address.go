package cardpatch

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Mapping replaces the start of an address, up to a boundary: host:50 is not the start of host:5000.
type Mapping struct{ From, To string }

func (m Mapping) apply(address string) (string, bool) {
	rest, ok := strings.CutPrefix(address, m.From)
	if !ok || rest != "" && !strings.HasSuffix(m.From, "/") && !strings.ContainsAny(rest[:1], "/?#") {
		return "", false
	}
	if strings.HasSuffix(m.From, "/") && rest != "" {
		rest = "/" + rest
	}
	if strings.HasPrefix(rest, "/") {
		return strings.TrimSuffix(m.To, "/") + rest, true
	}
	return m.To + rest, true
}

const (
	// maxGrowth bounds what the new addresses add to a card. A caller chooses the host, which each of them repeats.
	maxGrowth = 256 << 10
	// maxStrays bounds the interfaces that get a warning of their own, and maxQuoted the address in it.
	maxStrays = 8
	maxQuoted = 2 << 10
)

// addresses returns the address to publish for each interface; ok is false if they are past the bounds.
func (p *Patcher) addresses(card Card, request cardRequest) (urls, warnings []string, ok bool) {
	if card.tooManyInterfaces {
		return nil, []string{warnOverfull}, false
	}
	route := p.route(request)
	var first origin
	var strays []string
	growth := 0
	for _, in := range card.Interfaces {
		address := httpURL(in)
		if address != nil && first == (origin{}) {
			first = originOf(address)
		}
		published, mapped := p.mapped(in.URL)
		switch relative := relativeURL(in); {
		case mapped, p.KeepURLs, address != nil && route.serves(address):
		case relative != nil && in.URL == "" && p.PublicURL == nil:
			strays = append(strays, `""`)
		case relative != nil:
			published = cmp.Or(route.publishRelative(relative, p.PublicURL != nil), published)
		case address != nil && first.equal(originOf(address)) && (p.PublicURL != nil || route.mayRedirect(address)):
			published = route.publish(address)
		case address != nil || !route.hasHost(in.URL):
			strays = append(strays, in.URL)
		}
		growth += len(published) - len(in.URL)
		if growth > maxGrowth {
			return nil, []string{warnGrowth}, false
		}
		urls = append(urls, published)
	}
	return urls, strayWarnings(slices.Compact(strays)), true
}

// strayWarnings warns of addresses that do not lead through the proxy.
func strayWarnings(addresses []string) (warnings []string) {
	for _, address := range addresses[:min(len(addresses), maxStrays)] {
		if len(address) > maxQuoted {
			address = "with a very long address" // Cut short, a credential in it would not be recognised.
		}
		warnings = append(warnings, fmt.Sprintf("the agent card's interface %s does not lead through the proxy, so its callers get no classes; "+
			"in card { }, public_url or map_url points it here, and keep_urls says that it is meant to stay", withoutSecrets(address)))
	}
	if more := len(addresses) - maxStrays; more > 0 {
		warnings = append(warnings, fmt.Sprintf("%d more of the agent card's interfaces do not lead through the proxy", more))
	}
	return slices.Compact(warnings)
}

// withoutSecrets drops the parts of an address that may hold a credential.
func withoutSecrets(address string) string { return secretParts.ReplaceAllString(address, "$1") }

var secretParts = regexp.MustCompile(`(?s)(^|//)[^/?#]*@|[?#].*`)

func (p *Patcher) mapped(address string) (string, bool) {
	for _, m := range p.Mappings {
		if to, ok := m.apply(address); ok {
			return to, true
		}
	}
	return address, false
}

func startsWithHostAndPort(address string) bool {
	first, _, _ := strings.Cut(address, "/")
	host, port, _ := strings.Cut(first, ":")
	return host != "" && port != "" && strings.Trim(port, "0123456789") == ""
}

// httpURL returns the absolute address of an interface with an HTTP binding, or nil. One that lacks only its scheme is taken for HTTP.
func httpURL(in Interface) *url.URL {
	text := in.URL
	if rest, ok := strings.CutPrefix(text, "//"); ok || startsWithHostAndPort(text) {
		text = "http://" + rest
	}
	address, err := url.Parse(text)
	if _, isHTTP := in.HTTPBinding(); !isHTTP || err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil
	}
	return address
}

// relativeURL returns the address of an interface with an HTTP binding, if that is empty or only a path.
// Cards mean any such path from the agent's root.
func relativeURL(in Interface) *url.URL {
	address, err := url.Parse(in.URL)
	if _, isHTTP := in.HTTPBinding(); !isHTTP || err != nil || address.Scheme != "" || address.Host != "" {
		return nil
	}
	// A first segment with a dot in it may be a host.
	if first, _, _ := strings.Cut(address.Path, "/"); first != "." && strings.Contains(first, ".") {
		return nil
	}
	if address.Path == "" {
		return address
	}
	return (&url.URL{Path: "/"}).ResolveReference(address)
}

// route maps the agent's paths to public ones: upstreamPrefix is
// replaced by base. It is worked out once for all interfaces.
type route struct {
	origin   origin
	basePath string
	// root is base without its path. All three are escaped.
	root, base, upstreamPrefix string
	upstreamHost               string
	// cardDirectory is where the agent itself keeps its card, if that is a well-known place below its root.
	cardDirectory string
	// mayBeHTTPS says that the caller may have used TLS, whatever origin says.
	mayBeHTTPS bool
}

func (p *Patcher) route(request cardRequest) route {
	mount, upstreamPrefix := prefixes(request.Path, request.UpstreamPath)
	base := url.URL{Scheme: request.Scheme, Host: request.Host, Path: mount}
	if p.PublicURL != nil {
		base = url.URL{Scheme: p.PublicURL.Scheme, Host: p.PublicURL.Host, Path: strings.TrimSuffix(p.PublicURL.Path, "/")}
		if mount == "" && upstreamPrefix == "" && isUnder(request.UpstreamPath, base.Path) {
			upstreamPrefix = base.Path // The agent itself serves under the public path.
		}
	}
	r := route{
		origin: originOf(&base), basePath: base.Path, base: base.String(), mayBeHTTPS: request.mayBeHTTPS,
		root:           (&url.URL{Scheme: base.Scheme, Host: base.Host}).String(),
		upstreamPrefix: (&url.URL{Path: upstreamPrefix}).EscapedPath(),
		upstreamHost:   (&url.URL{Host: request.Upstream}).Hostname(),
	}
	if directory := Directory(request.UpstreamPath); directory != request.UpstreamPath {
		r.cardDirectory = directory
	}
	return r
}

// prefixes compares the path that a card was asked for with the one that the
// agent saw, and returns what the proxy took from the front and what it put there.
func prefixes(public, upstream string) (removed, added string) {
	public = path.Clean("/" + public)
	upstream = path.Clean("/" + upstream)
	publicDir := standardDirectory(public)
	upstreamDir := standardDirectory(upstream)
	if publicDir != public && upstreamDir == upstream {
		return publicDir, "" // The card is kept at some other path, which says nothing of the rest.
	}
	if publicDir == public && upstreamDir != upstream {
		publicDir = path.Dir(public) // The caller used another name for the well-known file.
	}
	removed = strings.TrimSuffix(publicDir, "/")
	added = strings.TrimSuffix(upstreamDir, "/")
	shared := upstreamDir != upstream
	for removed != "" && added != "" && path.Base(removed) == path.Base(added) {
		// path.Dir would clean the whole path again for each segment.
		removed = removed[:strings.LastIndexByte(removed, '/')]
		added = added[:strings.LastIndexByte(added, '/')]
		shared = true
	}
	if !shared && added != "" {
		return strings.TrimSuffix(path.Dir(public), "/"), "" // The card was renamed, so only its directory tells.
	}
	return removed, added
}

func (r route) serves(address *url.URL) bool {
	return r.origin.equal(originOf(address)) && isUnder(address.Path, r.basePath)
}

// hasHost reports whether an address such as gRPC's is relative, or has the public host and port.
func (r route) hasHost(address string) bool {
	_, hostPort, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		hostPort = address
	}
	hostPort, _, _ = strings.Cut(hostPort, "/")
	return hostPort == "" || r.origin.equal(originOf(&url.URL{Scheme: r.origin.scheme, Host: hostPort}))
}

func (r route) publish(address *url.URL) string {
	rest := address.EscapedPath()
	if isUnder(rest, r.upstreamPrefix) {
		rest = rest[len(r.upstreamPrefix):]
	}
	if rest == "" && r.basePath != "" {
		rest = "/" // A mount such as /billing/* does not match /billing.
	}
	tail := url.URL{RawQuery: address.RawQuery, Fragment: address.Fragment}
	return r.base + rest + tail.String()
}

// publishRelative returns "" for an address that is right already, unless the base is the operator's own.
func (r route) publishRelative(address *url.URL, isConfigured bool) string {
	isRight := isUnder(address.Path, r.basePath) && (r.upstreamPrefix == "" || !isUnder(address.EscapedPath(), r.upstreamPrefix))
	switch {
	case !isRight && !isConfigured && (r.origin.host == "" || r.mayBeHTTPS && r.origin.scheme != "https"):
		return strings.TrimPrefix(r.publish(address), r.root) // As a path, it is right under either scheme.
	case !isRight:
		return r.publish(address)
	case isConfigured:
		return r.root + address.String()
	}
	return ""
}

// mayRedirect reports whether address surely means the agent behind us, so
// that pointing it at the base cannot break a card that works.
func (r route) mayRedirect(address *url.URL) bool {
	target := originOf(address)
	if target.scheme == "https" && r.origin.scheme != "https" {
		// Some servers take any proxy for one with TLS. One port does not speak both, and this one has just spoken HTTP.
		target.scheme = r.origin.scheme
		return !r.mayBeHTTPS && target.port != "443" && r.origin.equal(target)
	}
	host := strings.ToLower(target.host)
	switch {
	case r.origin.host == "":
		return false
	case isInternal(host), strings.EqualFold(host, r.upstreamHost):
		return true
	case r.origin.equal(target):
		// The agent has taken its address from the Host header, and does not know its mount.
		return r.cardDirectory != "" && isUnder(address.Path, r.cardDirectory)
	}
	return strings.EqualFold(host, r.origin.host) && target.port != r.origin.port
}

// sharedSpace is for carrier-grade NAT, and is what Tailscale and some clusters use.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

func isInternal(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		return ip.IsLoopback() || ip.IsPrivate() || ip.IsUnspecified() || ip.IsLinkLocalUnicast() || sharedSpace.Contains(ip)
	}
	host = strings.TrimSuffix(host, ".")
	return !strings.Contains(host, ".") || slices.Contains([]string{".local", ".internal", ".svc", ".localhost"}, path.Ext(host))
}

type origin struct{ scheme, host, port string }

func originOf(address *url.URL) origin {
	port := "80"
	if address.Scheme == "https" {
		port = "443"
	}
	return origin{address.Scheme, address.Hostname(), cmp.Or(address.Port(), port)}
}

func (o origin) equal(other origin) bool {
	return o.scheme == other.scheme && strings.EqualFold(o.host, other.host) && o.port == other.port
}

func isUnder(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}
