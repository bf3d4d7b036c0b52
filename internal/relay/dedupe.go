package relay

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/dedupe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

// This file decides which send a call is. firstsend.go goes on with the first copy, and repeat.go with the others.

// claimedKey marks the context of a send that a directive further out has claimed.
type claimedKey struct{}

// deduplicate reports true if it has answered the call, which then has not reached the agent as a send.
func deduplicate(c *call) (isAnswered bool, err error) {
	body, isDryRun := &c.request.Body, c.relay.dryRun
	if c.a2a.Operation != "" && !c.a2a.Operation.Sends() || c.a2a.Version == a2a.V01 || c.ctx.Value(claimedKey{}) != nil {
		return false, nil
	}
	if c.a2a.Operation != "" && !isDryRun && body.Keeping() == attempt.SoFar {
		body.Await()
		c.recognize()
	}
	if body.Keeping() != attempt.Whole && (isDryRun || !c.intake.refuseKey()) {
		return false, nil
	}
	identity, refusal, ok := identify(c)
	switch {
	case isDryRun && ok && c.relay.deduper.Rehearse(identity):
		c.record.Repeat(observe.WouldBeRepeat)
	case isDryRun:
	case ok:
		return (&repeat{call: c, identity: identity}).admit()
	case refusal != nil:
		if body.Drain(); c.recognize() {
			refuse(c, refusal(c), nil)
			return true, nil
		}
		c.intake.isRefused.Store(true)
	}
	return false, nil
}

// identify returns a refusal instead for a send whose key cannot be honoured. One with no key just passes.
func identify(c *call) (identity dedupe.Identity, refusal func(*call) a2a.Event, ok bool) {
	call := &c.a2a
	if known, _ := c.intake.current(); known.HasKey {
		if c.request.Body.Keeping() != attempt.Whole || !c.request.Isolated() || call.Ambiguous && call.Key == "" {
			return identity, notHeld, false
		}
		sender := dedupe.Sender{Identity: c.identity, User: c.request.User(), Credentials: c.client().CredentialsOnAnyBinding()}
		identity, ok = dedupe.Keyed(call, sender)
		if !ok || call.Ambiguous {
			return identity, malformedKey, false
		}
		return identity, nil, true
	}
	if !dedupe.CanIdentify(call) {
		return identity, nil, false
	}
	request, ok := c.request.Copy()
	if !ok {
		return identity, nil, false
	}
	limits := &frame.Limits{Max: c.relay.maxBuffer, Memory: c.relay.memory.Lease(frame.Allowance)}
	defer limits.Memory.Release()
	message, err := call.Dialect.MessageJSON(call, request.Body, request.Header, limits)
	if err == nil {
		client := c.client()
		identity, err = dedupe.Unkeyed(c.request.Address(), client.Credentials(), client.FormerCredentials(), message)
	}
	return identity, nil, err == nil
}

// repeatError is an error of deduplicate's. It says that this call has started nothing.
func repeatError(c *call, result observe.RepeatResult, class classify.Class, kind a2a.ErrorKind, status int, text string) a2a.Event {
	c.record.Repeat(result)
	verdict := classify.Verdict{Class: class, Source: classify.SourceProxy, Rule: "deduplicate", Outcome: classify.NotStarted}
	return a2a.Event{Failures: []a2a.Failure{{Verdict: verdict, Text: text, IsError: true, Answer: kind}}, FaultStatus: status}
}

func malformedKey(c *call) a2a.Event {
	return repeatError(c, observe.RepeatMalformed, classify.InvalidRequest, a2a.InvalidParams, http.StatusBadRequest,
		"An idempotency key is 16 to 255 of the characters A-Z, a-z, 0-9, _, ., : and -, given once in a well-formed request.")
}

func notHeld(c *call) a2a.Event {
	if c.request.Body.Keeping() == attempt.NoMemory || c.intake.starved() {
		return repeatError(c, observe.RepeatNotHeld, classify.Transient, 0, http.StatusServiceUnavailable,
			"The request has an idempotency key, and the proxy's max_memory has no room to hold it now. Nothing was run.")
	}
	return repeatError(c, observe.RepeatNotHeld, classify.InvalidRequest, a2a.InvalidParams, http.StatusRequestEntityTooLarge,
		"A request with an idempotency key must be sent whole, and fit the proxy's max_buffer. Nothing was run.")
}

// refuse ends a call that has had no attempt with an error. header, if any, is that of a get which was made for it.
func refuse(c *call, event a2a.Event, header http.Header) {
	c.request.Lock()
	defer c.request.Unlock()
	failure, header := &event.Failures[0], c.intake.headerWith(header)
	c.intake.closeIfUnfinished(header)
	c.keepAlive.stop()
	c.record.Failure(failure)
	c.reply.BeginWithout(header)
	c.reply.RetryAfter = failure.Wait
	c.reply.Fail(a2a.Fault{Failure: *failure, Status: event.FaultStatus})
}
