package relay

import (
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// This file has the ways in which an attempt's request differs from the caller's.

// rewriteRequest gives an attempt the agent's ids, and only the time that is left. It fails if the request must not be sent.
// It needs the request's lock, and may let go of it.
func (r *run) rewriteRequest() error {
	c, under := r.call, r.call.recovery
	var changes a2a.Retargeting
	var setCookies []string
	if under != nil {
		var err error
		if changes, err = under.retarget(); err != nil {
			return err
		}
		setCookies = under.setCookies
	}
	if c.a2a.Remaining != 0 && r.number > 1 {
		changes.Remaining = remainingUntil(c.started.Add(c.a2a.Remaining))
	}
	if changes.IsZero() && len(setCookies) == 0 {
		return nil
	}
	request, isKept := c.request.Copy()
	if !isKept {
		if under != nil && under.named == nil { // The turn goes to the context that it names.
			under.publicContext = ""
			under.currentContext = ""
		}
		return nil
	}
	rewritten, err := c.a2a.Dialect.Retarget(&c.a2a, a2a.OwnRequest{Method: request.Method, URL: request.URL, Body: request.Body}, request.Header, changes)
	if err != nil {
		return nil //nolint:nilerr // A request that cannot be read goes as it is, for the agent to refuse.
	}
	request.URL = rewritten.URL
	request.Body = rewritten.Body
	request.SetCookies = setCookies
	request.IsCallers = true
	r.attempt.Own = &request
	return nil
}

// timeoutEdit returns the change to the timeout in an attempt's headers, or nil if the caller's own figure holds.
func (r *run) timeoutEdit() func(http.Header) {
	switch c := r.call; {
	case c.a2a.Timeout == 0:
	case c.claim != nil:
		return a2a.RemoveTimeout // The first copy of a send goes on without its caller.
	case r.number > 1:
		left := remainingUntil(c.started.Add(c.a2a.Timeout))
		return func(header http.Header) { a2a.SetTimeout(header, left) }
	}
	return nil
}

// remainingUntil is never zero, which would leave the caller's own figure in place.
func remainingUntil(deadline time.Time) time.Duration {
	return max(time.Until(deadline), time.Millisecond)
}
