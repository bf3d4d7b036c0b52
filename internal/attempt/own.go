package attempt

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// Own is a request that the proxy has built. It goes through the later handlers as the caller's would.
type Own struct {
	Method string
	URL    url.URL
	Body   []byte
	// Host and Header are set for a whole request. Without them, the request is a read that uses the caller's host and headers.
	Host   string
	Header http.Header
	// Session is what earlier answers have asked it to carry.
	Session httpmsg.Session
	// IsCallers says that it is the caller's request with changes, so outer handlers are shown it.
	IsCallers bool
}

// aboutTheCall are the request headers that hold only for the caller's own body or stream.
var aboutTheCall = []string{"Expect", "Idempotency-Key", "Incremental", "Last-Event-Id", "If-None-Match", "If-Modified-Since", "Range"}

func (own *Own) apply(r *http.Request) {
	r.Method = own.Method
	r.URL = new(own.URL)
	r.RequestURI = own.URL.RequestURI()
	r.Body = http.NoBody
	r.ContentLength = int64(len(own.Body))
	r.TransferEncoding = nil
	r.Trailer = nil
	if own.Header != nil {
		r.Host = own.Host
		r.Header = own.Header.Clone()
		httpmsg.BodyEdited(r.Header)
		delete(r.Header, "Last-Event-Id") // It is an event of another run.
	} else {
		httpmsg.BodyReplaced(r.Header)
		httpmsg.Delete(r.Header, aboutTheCall...)
		if r.Header["Accept"] != nil {
			r.Header.Set("Accept", "application/json, application/a2a+json")
		}
		if len(own.Body) == 0 {
			r.Header.Del("Content-Type")
		}
	}
	own.Session.AddTo(r.Header)
	if len(own.Body) > 0 {
		r.Header.Set("Content-Length", strconv.Itoa(len(own.Body)))
		// Unlike a bytes.Reader, this lets go of the bytes once they are read.
		r.Body = io.NopCloser(&net.Buffers{own.Body})
		own.Body = nil
	}
}

// Copy returns an isolated request as it reached us; ok is false if its body was not kept. Its Header must not be changed.
func (rq *Request) Copy() (own Own, ok bool) {
	if !rq.Isolated() {
		return Own{}, false
	}
	o := rq.original
	own = Own{Method: o.request.Method, URL: o.url, Host: o.request.Host, Header: o.request.Header}
	own.Body, ok = rq.Body.bytes()
	return own, ok
}

// URL returns an isolated request's URL, as it reached us.
func (rq *Request) URL() url.URL { return rq.original.url }

// Address returns what tells the agent of an isolated request from others, besides its URL: the host name, and what
// earlier handlers took from the start of the path. It has no port, in which replicas may differ.
func (rq *Request) Address() string {
	o := rq.original
	mount := ""
	if first, ok := o.request.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		mount = first.URL.Path
		for path := o.url.Path; mount != "" && path != "" && mount[len(mount)-1] == path[len(path)-1]; {
			mount = mount[:len(mount)-1]
			path = path[:len(path)-1]
		}
	}
	return strings.ToLower((&url.URL{Host: o.request.Host}).Hostname()) + mount
}

// Header returns an isolated request's headers, as they reached us. They must not be changed.
func (rq *Request) Header() http.Header { return rq.original.request.Header }
