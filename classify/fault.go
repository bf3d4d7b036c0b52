package classify

import (
	"net/http"
	"regexp"
	"slices"
)

// Fault is a network failure between a proxy and the agent. Its value is
// the rule name in logs.
type Fault string

// The faults that a proxy can tell apart.
const (
	Unreachable    Fault = "unreachable"
	TLSFault       Fault = "tls"
	ConnectionLost Fault = "connection-lost"
	TimedOut       Fault = "timeout"
)

// Verdict classifies the fault for a call with the given effect.
func (f Fault) Verdict(effect Effect) Verdict {
	verdict := Verdict{Class: Transient, Source: SourceProxy, Rule: string(f), Outcome: Unknown}
	switch {
	case f == Unreachable:
		verdict.Outcome = NotStarted
	case f == TLSFault:
		verdict.Class = Internal
		verdict.Outcome = NotStarted
	case f == TimedOut && effect != NoEffect:
		verdict.Class = BudgetExhausted
	case f == ConnectionLost && effect == RunsAgain:
		verdict.Class = Internal
	}
	return verdict
}

// The messages of proxies and gRPC libraries for an upstream connection that broke or timed out.
var (
	resetWords = regexp.MustCompile(`(?i)reset before headers|reset reason|reset by peer|econnreset|hang up|\bEOF\b|broken pipe|` +
		`(connection|stream|upstream)[ _]?(was |has been |prematurely )?(reset|terminat|closed)`)
	timeoutWords = regexp.MustCompile(`(?i)(upstream|gateway|proxy|origin|backend)[a-z ]{0,20}time(d )?out`)
)

// Cloudflare's own 502 and 504.
const statusOriginFault, statusOriginTimeout = 520, 524

// transitFault recognizes an error that reports a failed upstream connection, not
// the agent's response. byGateway is true if a gateway may have written it, in
// which case its text does not show whether the agent ran. A 503 or UNAVAILABLE in Google's
// shape may be a gateway's too, if it mentions a reset or a timeout and has no A2A code or reason.
func transitFault(e *Evidence) (fault Fault, byGateway bool) {
	if saysInvalidResponse(e) {
		return "", false // Its status is 502, but no connection was lost.
	}
	switch e.Status {
	case http.StatusBadGateway, statusOriginFault:
		return ConnectionLost, e.Foreign
	case http.StatusGatewayTimeout, statusOriginTimeout:
		return TimedOut, e.Foreign
	}
	// Gateways write gRPC statuses and Google's JSON errors too, but not A2A's codes and reasons.
	fromAgent := len(e.Codes) > 0 && e.Codes[0] < 0 ||
		slices.ContainsFunc(e.Reasons, func(r Reason) bool { return r.Domain == protocolDomain })
	switch {
	case e.Status < 500 || !e.Foreign && (e.Status != http.StatusServiceUnavailable || fromAgent):
	case resetWords.MatchString(e.Text):
		return ConnectionLost, true
	case timeoutWords.MatchString(e.Text):
		return TimedOut, true
	}
	return "", false
}
