package httpmsg

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// AddCookies changes a request's cookies as a client would that had been sent these Set-Cookie
// lines. Their paths and domains are not compared, since the agent sets them for its own side of the proxy.
func AddCookies(header http.Header, setCookies []string) {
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
