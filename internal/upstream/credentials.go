package upstream

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// credentials are all that may tell one caller from another.
type credentials struct {
	// user is Caddy's authenticated user, and certificate the TLS client's.
	user        string
	certificate []byte
	call        a2a.Call
	target      url.URL
	header      http.Header
}

func (c *Client) credentials() credentials {
	return credentials{c.Request.User(), c.Request.ClientCertificate(), c.Call, c.Request.URL(), c.Request.Header()}
}

// Credentials returns a digest of all that may tell the caller from another.
func (c *Client) Credentials() string { return c.credentials().digest() }

// anonymousHeaders are about transport, tracing or negotiation. Any other header may identify a caller.
var anonymousHeaders = []string{
	"Connection", "Content-Digest", "Content-Encoding", "Content-Length", "Expect", "Forwarded", "Grpc-Encoding", "Grpc-Timeout",
	"Idempotency-Key", "Incremental", "Keep-Alive", "Priority", "Te", "Trailer", "Transfer-Encoding", "Via",
	"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto", "X-Real-Ip",

	"B3", "Baggage", "Cf-Ray", "Grpc-Trace-Bin", "Sentry-Trace", "Traceparent", "Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id",
	"X-B3-Flags", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Spanid", "X-B3-Traceid", "X-Cloud-Trace-Context", "X-Correlation-Id", "X-Request-Id",

	"A2a-Extensions", "A2a-Version", "Accept", "Accept-Encoding", "Accept-Language", "Cache-Control", "Content-Type", "Grpc-Accept-Encoding",
	"If-Modified-Since", "If-None-Match", "Last-Event-Id", "Pragma", "Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "User-Agent", "X-A2a-Extensions",
}

func (c credentials) headerNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.header)), func(name string) bool { return slices.Contains(anonymousHeaders, name) })
}

func (c credentials) hasHeaders() bool { return len(c.headerNames()) > 0 }

// digest is the same for all of one caller's calls over one binding.
func (c credentials) digest() string {
	// A get has the mount, the tenant and the query in one form, whatever the call was.
	c.call.RequestID = ""
	get := c.call.Dialect.Get(&c.call, c.target, "task", 0)
	var all strings.Builder
	fmt.Fprintf(&all, "%q %q %q %q", c.user, c.certificate, get.URL.RequestURI(), get.Body)
	for _, name := range c.headerNames() {
		fmt.Fprintf(&all, " %q %q", name, c.header[name])
	}
	return task.Digest(all.String())
}
