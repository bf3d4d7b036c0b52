package httpmsg

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Session is what responses have told a client to send back, by which a platform or a balancer finds
// the machine that has a task. The zero value is empty. A Session never changes.
type Session struct {
	setCookies []string
	// ids has the headers that name a session, such as X-Amzn-Bedrock-AgentCore-Runtime-Session-Id.
	ids http.Header
}

// IsEmpty reports whether there is nothing to send back.
func (s Session) IsEmpty() bool { return len(s.setCookies) == 0 && len(s.ids) == 0 }

// HasID reports whether a header has named the session.
func (s Session) HasID() bool { return len(s.ids) > 0 }

// Size returns about how many bytes the session has.
func (s Session) Size() int { return len(fmt.Sprint(s.setCookies, s.ids)) }

// After returns the session as it is after a response with these headers.
func (s Session) After(header http.Header) Session {
	for name, values := range header {
		switch {
		case len(values) == 0:
		case name == "Set-Cookie":
			s.setCookies = slices.Concat(s.setCookies, values)
		case name == "Session-Id", strings.HasSuffix(name, "-Session-Id"):
			ids := http.Header{}
			maps.Copy(ids, s.ids)
			ids[name] = slices.Clone(values)
			s.ids = ids
		}
	}
	return s
}

// AddTo makes a request a part of the session.
func (s Session) AddTo(header http.Header) {
	maps.Copy(header, s.ids.Clone())
	addCookies(header, s.setCookies)
}

// addCookies changes a request's cookies as a client would that had been sent these Set-Cookie
// lines. Their paths and domains are not compared, since the agent sets them for its own side of the proxy.
func addCookies(header http.Header, setCookies []string) {
	if len(setCookies) == 0 {
		return
	}
	var pairs []string
	for _, line := range header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			pairs = append(pairs, strings.TrimSpace(pair))
		}
	}
	for _, line := range setCookies {
		cookie, err := http.ParseSetCookie(line)
		if err != nil {
			continue
		}
		pairs = slices.DeleteFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, cookie.Name+"=") })
		if cookie.MaxAge > 0 || cookie.MaxAge == 0 && (cookie.Expires.IsZero() || cookie.Expires.After(time.Now())) {
			pair, _, _ := strings.Cut(line, ";")
			pairs = append(pairs, strings.TrimSpace(pair))
		}
	}
	delete(header, "Cookie")
	if len(pairs) > 0 {
		header["Cookie"] = []string{strings.Join(pairs, "; ")}
	}
}
