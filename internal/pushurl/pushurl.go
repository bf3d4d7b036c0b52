// Package pushurl replaces the start of a URL, for the option map_push_url.
//
// It promises that a URL matches only if it has the same scheme, host and port, and a path that is at or below
// the given one however a server reads it. Start with [Map.Replace].
package pushurl

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// Prefix is a scheme, a host and the start of a path.
type Prefix struct {
	// origin and path are compared, and text replaces another prefix. Neither path nor text ends in a slash.
	origin, path, text string
}

var errPrefix = errors.New("it must be an http or https URL with a host, and no user name, query, fragment or dot segment")

// ParsePrefix reads one side of a mapping.
func ParsePrefix(text string) (Prefix, error) {
	parsed, isPlain := parse(text)
	if !isPlain || strings.ContainsAny(text, "?#{}") {
		return Prefix{}, errPrefix
	}
	path := strings.TrimRight(parsed.EscapedPath(), "/")
	return Prefix{origin: originOf(parsed), path: path, text: parsed.Scheme + "://" + parsed.Host + path}, nil
}

// IsSame reports whether two prefixes match the same URLs.
func (p Prefix) IsSame(other Prefix) bool { return p.origin == other.origin && p.path == other.path }

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parse reports false for a URL that another parser could take to lead somewhere else.
func parse(text string) (parsed *url.URL, isPlain bool) {
	parsed, err := url.Parse(text)
	if err != nil || defaultPorts[parsed.Scheme] == "" || parsed.Hostname() == "" || parsed.User != nil || strings.Contains(parsed.Path, `\`) {
		return nil, false
	}
	for segment := range strings.SplitSeq(parsed.Path, "/") {
		name, _, _ := strings.Cut(segment, ";") // Some servers drop a segment's parameters.
		if name == "." || name == ".." {
			return nil, false
		}
	}
	return parsed, true
}

func originOf(parsed *url.URL) string {
	return parsed.Scheme + " " + strings.ToLower(parsed.Hostname()) + " " + cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])
}

// Origin returns a URL's scheme and host, which hold no secret, or "" if it has none.
func Origin(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

// Mapping is one line of the option.
type Mapping struct{ From, To Prefix }

// Map is all lines of the option.
type Map []Mapping

// Reversed returns the map that undoes this one.
func (m Map) Reversed() (reversed Map) {
	for _, mapping := range m {
		reversed = append(reversed, Mapping{From: mapping.To, To: mapping.From})
	}
	return reversed
}

// Replace maps a URL by the longest prefix that it has. It returns the URL as it is if none matches.
func (m Map) Replace(text string) (replaced string, isMapped bool) {
	parsed, isPlain := parse(text)
	if !isPlain {
		return text, false
	}
	origin := originOf(parsed)
	path := parsed.EscapedPath()
	var best *Mapping
	for i, mapping := range m {
		isBelow := path == mapping.From.path || strings.HasPrefix(path, mapping.From.path+"/")
		if origin == mapping.From.origin && isBelow && (best == nil || len(mapping.From.path) > len(best.From.path)) {
			best = &m[i]
		}
	}
	if best == nil {
		return text, false
	}
	rest := url.URL{RawQuery: parsed.RawQuery, ForceQuery: parsed.ForceQuery, Fragment: parsed.Fragment, RawFragment: parsed.RawFragment}
	return best.To.text + path[len(best.From.path):] + rest.String(), true
}
