// Package dryrun gives the caller the later handlers' own response, and a handler of ours only a copy to read.
// Whatever that handler writes is discarded, so it can run as it would in earnest, and change nothing.
//
// Start with [Serve].
package dryrun

import (
	"maps"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// Serve runs rehearsed in front of next. rehearsed must call its own next at most once.
func Serve(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, rehearsed caddyhttp.MiddlewareHandler) (err error) {
	var isAborted bool
	teed := caddyhttp.HandlerFunc(func(copied http.ResponseWriter, r *http.Request) error {
		isAborted = true
		err = next.ServeHTTP(&tee{caller: w, copied: copied}, r)
		isAborted = false
		maps.Copy(copied.Header(), w.Header()) // It has the trailers now.
		return err
	})
	defer func() {
		// Only the later handlers may break the caller's connection.
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			panic(cause)
		}
		if isAborted {
			panic(http.ErrAbortHandler)
		}
	}()
	_ = rehearsed.ServeHTTP(&discard{caller: w, header: http.Header{}}, r, teed) // The error is the later handlers' own.
	return err
}

// tee sends the caller all that it gets, after it has given the rehearsal a copy.
type tee struct {
	caller, copied http.ResponseWriter
	hasBegun       bool
}

func (t *tee) Header() http.Header { return t.caller.Header() }

func (t *tee) WriteHeader(status int) {
	if status >= http.StatusOK && !t.hasBegun {
		t.hasBegun = true
		header := t.copied.Header()
		maps.Copy(header, t.caller.Header())
		t.copied.WriteHeader(status)
		// The rehearsal may be waiting for the rest of an upload, which net/http must not do too.
		if closes := header["Connection"]; closes != nil {
			t.caller.Header()["Connection"] = closes
		}
	}
	t.caller.WriteHeader(status)
}

func (t *tee) Write(p []byte) (int, error) {
	if !t.hasBegun {
		t.WriteHeader(http.StatusOK)
	}
	_, _ = t.copied.Write(p) // What the rehearsal cannot read is no reason to stop.
	return t.caller.Write(p)
}

// Unwrap lets the later handlers flush, and set the connection's deadlines.
func (t *tee) Unwrap() http.ResponseWriter { return t.caller }

// Flush serves handlers that ask for an http.Flusher.
func (t *tee) Flush() {
	_ = http.NewResponseController(t.caller).Flush() // The next write finds that the caller has left.
}

// discard is the response that the rehearsal writes.
type discard struct {
	caller http.ResponseWriter
	header http.Header
}

func (d *discard) Header() http.Header         { return d.header }
func (*discard) WriteHeader(int)               {}
func (*discard) Write(p []byte) (int, error)   { return len(p), nil }
func (*discard) FlushError() error             { return nil }
func (d *discard) Unwrap() http.ResponseWriter { return d.caller }
