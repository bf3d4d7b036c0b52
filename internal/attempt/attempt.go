// Package attempt runs the later handlers for a request, once or more, into a
// sink of ours rather than to the caller. All that is peculiar to Caddy about
// doing so is here.
//
// It promises that each attempt finds the request as it reached the directive. Start with [Attempt.Run], and then [Request.Isolate].
//
// With retry, and behind tracing or forward_auth, later handlers work on a copy of the request. Handlers outside the directive see its changes only once the agent's
// response begins, which is too late for headers that a keep-alive has sent. A placeholder that both sides set, such as {re.1}, keeps the outer value for the outer handlers.
package attempt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// StatusCallerLeft is the status that Caddy logs for a caller that disconnected.
const StatusCallerLeft = 499

// Sink receives an attempt's response. It is never called under the lock of the [Request].
// Inform and Flush may come on other goroutines, where a panic would end the process.
type Sink interface {
	// Inform passes on a 1xx response.
	Inform(status int, header http.Header)
	// Begin comes once, before any Write.
	Begin(status int, header http.Header)
	Write(p []byte) error
	Flush() error
}

// Attempt is one run of the later handlers.
type Attempt struct {
	// Header is the map that the handlers put their headers and trailers in.
	Header http.Header
	// Own, if set, is sent in place of the caller's request, which must be isolated.
	Own *Own
	// EditHeader, if set, changes the headers of the request before the handlers get it. The request must be isolated.
	EditHeader func(http.Header)
	// AvoidStale keeps the request off connections that the agent may be closing.
	AvoidStale bool
	// Err is the handlers' error.
	Err error
	// Aborted says that they gave up in the middle of their response.
	Aborted bool

	isRestored bool
	writer     writer
	trips      trips
}

// Run runs the later handlers under ctx, which must descend from the request's own.
func (a *Attempt) Run(ctx context.Context, request *Request, sink Sink) {
	a.writer = writer{attempt: a, ctx: ctx, request: request, sink: sink}
	r := request.live
	hasBody := request.length != 0
	if a.Own != nil {
		hasBody = len(a.Own.Body) > 0
	}
	if traced := a.trips.follow(ctx, hasBody); request.original != nil {
		a.writer.copy = request.newCopy(traced, &a.writer, a.Own)
		r = a.writer.copy.request
		a.trips.replacer = a.writer.copy.statics
		if a.EditHeader != nil {
			a.EditHeader(r.Header)
		}
	} else {
		// Placeholders read this very request, so a copy would hide later handlers' changes from them.
		outer := r.Context()
		*r = *r.WithContext(traced)
		// An outer intercept may go on to use the request. It is not always put back,
		// since a transport that was not cancelled may still be reading it.
		defer func() {
			if ctx.Err() != nil && outer.Err() == nil {
				request.Lock()
				defer request.Unlock()
				*r = *r.WithContext(outer)
			}
		}()
		a.trips.readReplacer(request.replacer)
	}
	if a.AvoidStale && r.ContentLength != 0 {
		a.trips.avoidStale(r)
	}
	defer func() {
		a.writer.close()
		// This is how reverse_proxy reports any failure to copy a body.
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			a.Aborted = true
		} else if cause != nil && (a.isRestored || a.Own != nil && !a.Own.IsCallers) {
			// The proxy's own calls may run outside net/http, where a panic would end the process.
			caddy.Log().Named("http.handlers.a2a_failure").Error("a later handler has panicked", zap.Any("cause", cause), zap.Stack("stack"))
			a.Aborted = true
		} else if cause != nil {
			panic(cause)
		}
	}()
	a.Err = request.Next.ServeHTTP(&a.writer, r)
}

// KeepHeader leaves the current header map to the sink, and gives the handlers a
// copy for their trailers. Call it from Begin or Write, before a timer may read the map.
func (a *Attempt) KeepHeader() { a.Header = maps.Clone(a.Header) }

// Framed reports whether the response is known to have ended on purpose. One that
// ends by closing its connection looks the same as one that was cut.
func (a *Attempt) Framed() bool { return a.trips.framed() }

// Sent reports whether the request may have reached an agent. A DialError
// cannot tell: with lb_retries, an earlier upstream may have had it.
func (a *Attempt) Sent() bool {
	d := a.trips.delivery()
	// Without a trace, only reverse_proxy's "no upstreams available" shows that nothing left.
	return d.sent || !d.traced && a.Status() != http.StatusServiceUnavailable
}

// UpstreamStatus returns the status that the upstream gave, if Caddy has made
// shown of it, and otherwise zero. A call that was sent and not answered counts as 502.
func (a *Attempt) UpstreamStatus(shown int) int {
	d := a.trips.delivery()
	if status := cmp.Or(d.status, http.StatusBadGateway); d.sent && status != shown {
		return status
	}
	return 0
}

// Upstream returns the address of the upstream that reverse_proxy chose last, or "".
func (a *Attempt) Upstream() string {
	return placeholder[string](a.trips.replacer, upstreamPlaceholder)
}

// Status returns the status that Caddy would answer the handler's error with, or zero.
func (a *Attempt) Status() int {
	if a.Err == nil {
		return 0
	}
	if handlerErr, ok := errors.AsType[caddyhttp.HandlerError](a.Err); ok && handlerErr.StatusCode != 0 {
		return handlerErr.StatusCode
	}
	return http.StatusInternalServerError
}

// Fault says what went wrong on the way to the agent, in an attempt that gave
// no response. ok is false if the handler ended for some other reason.
func (a *Attempt) Fault() (fault classify.Fault, ok bool) {
	status := a.Status()
	switch {
	case a.Aborted:
		// If nothing was sent, it is the abort directive, which must still abort.
		return classify.ConnectionLost, a.trips.delivery().sent
	case status < http.StatusBadGateway || status > http.StatusGatewayTimeout:
		return "", false
	case isTLSFault(a.Err):
		return classify.TLSFault, true
	case !a.Sent():
		return classify.Unreachable, true
	case status == http.StatusGatewayTimeout:
		return classify.TimedOut, true
	}
	return classify.ConnectionLost, true
}

// isTLSFault tells a refused handshake from one that the network broke off.
func isTLSFault(err error) bool {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	_, alert := errors.AsType[tls.AlertError](err)
	// crypto/tls has no exported type for an alert from the peer.
	operation, isOperation := errors.AsType[*net.OpError](err)
	return unverified || notTLS || alert || isOperation && operation.Op == "remote error"
}
