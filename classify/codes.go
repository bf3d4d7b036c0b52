package classify

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
)

// protocolError is an error of JSON-RPC's or A2A's whose code decides its class.
type protocolError struct {
	code int
	// reason is its name in an ErrorInfo.
	reason string
	class  Class
}

// The classes are those of the extension's own table, to which a feature that the agent lacks is not the caller's fault.
var protocolErrors = []protocolError{
	{-32700, "PARSE_ERROR", InvalidRequest},
	{-32700, "JSON_PARSE", InvalidRequest},
	{-32600, "INVALID_REQUEST", InvalidRequest},
	{-32601, "METHOD_NOT_FOUND", InvalidRequest},
	{-32602, "INVALID_PARAMS", InvalidRequest},
	{codeTaskNotFound, "TASK_NOT_FOUND", InvalidRequest},
	{-32002, "TASK_NOT_CANCELABLE", InvalidRequest},
	{-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", Internal},
	{-32004, "UNSUPPORTED_OPERATION", InvalidRequest},
	{-32005, "CONTENT_TYPE_NOT_SUPPORTED", InvalidRequest},
	{-32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", Internal},
	{-32008, "EXTENSION_SUPPORT_REQUIRED", InvalidRequest},
	{-32009, "VERSION_NOT_SUPPORTED", InvalidRequest},
	{-32010, "TASK_GENERATION_MISMATCH", InvalidRequest},
}

// protocolClass returns the class of the protocol error that matches, unless the evidence rules that error out.
func protocolClass(e *Evidence, matches func(protocolError) bool) (class Class, ok bool) {
	i := slices.IndexFunc(protocolErrors, matches)
	if i < 0 || protocolErrors[i].code == codeTaskNotFound && e.NamesNoTask {
		return "", false
	}
	return protocolErrors[i].class, true
}

// halted comes with status 503, but is not transient: the agent was stopped on purpose.
var halted = Reason{Domain: "a2a-rust.com", Name: "HALTED"}

const (
	protocolDomain = "a2a-protocol.org"

	codeTaskNotFound         = -32001
	codeInternalError        = -32603
	codeInvalidAgentResponse = -32006
	statusOverloaded         = 529
)

// byCode classifies by a protocol code or reason that determines the class.
func byCode(e *Evidence) (Verdict, bool) {
	if slices.Contains(e.Reasons, halted) {
		return Verdict{Class: PolicyRefusal, Source: SourceCode, Rule: "halted", Matched: halted.Name}, true
	}
	for _, code := range e.Codes {
		if class, ok := protocolClass(e, func(known protocolError) bool { return known.code == code }); ok {
			return Verdict{Class: class, Source: SourceCode, Rule: "protocol-code", Matched: strconv.Itoa(code)}, true
		}
	}
	for _, reason := range e.Reasons {
		// Another domain's reason is about the agent's own call to some service.
		if reason.Domain != protocolDomain && reason.Domain != "" {
			continue
		}
		if class, ok := protocolClass(e, func(known protocolError) bool { return known.reason == reason.Name }); ok {
			return Verdict{Class: class, Source: SourceCode, Rule: "protocol-code", Matched: reason.Name}, true
		}
	}
	callerFault := Verdict{Class: InvalidRequest, Source: SourceCode, Rule: "status", Matched: strconv.Itoa(e.Status)}
	switch {
	case e.Foreign:
	case e.Status == http.StatusNotImplemented:
		return callerFault, true
	case e.Status == http.StatusTooManyRequests && messageSizeWords.MatchString(e.Text):
		callerFault.Rule = "message-size"
		return callerFault, true
	}
	return Verdict{}, false
}

// gRPC's libraries report a message over their size limit as RESOURCE_EXHAUSTED, which is also the code for a rate limit.
var messageSizeWords = regexp.MustCompile(`(?i)message (after decompression )?(larger than max|exceeds (the )?max(imum)? ([a-z]+ ){0,2}size)`)

// saysInvalidResponse reports whether the server itself says that its agent gave an invalid response.
func saysInvalidResponse(e *Evidence) bool {
	return slices.Contains(e.Codes, codeInvalidAgentResponse) || slices.ContainsFunc(e.Reasons, func(r Reason) bool {
		return r.Name == "INVALID_AGENT_RESPONSE" && (r.Domain == protocolDomain || r.Domain == "")
	})
}

// byStatus classifies an error by its HTTP status, which is the weakest evidence.
func byStatus(e *Evidence) (Verdict, bool) {
	if !e.IsError {
		return Verdict{}, false
	}
	verdict := Verdict{Source: SourceCode, Rule: "status", Matched: strconv.Itoa(e.Status)}
	switch status := e.Status; {
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		verdict.Class = Transient
		verdict.Outcome = NotStarted
	case status == http.StatusRequestTimeout, status == statusOverloaded:
		verdict.Class = Transient
	case e.RetryInfo:
		verdict.Class = Transient
		verdict.Rule = "retry-info"
		verdict.Matched = "RetryInfo"
	case status == http.StatusForbidden:
		verdict.Class = PolicyRefusal
	case status == http.StatusPaymentRequired:
		verdict.Class = BudgetExhausted
	case status >= 500:
		verdict.Class = Internal
	case status >= 400:
		verdict.Class = InvalidRequest
	case slices.Contains(e.Codes, codeInternalError), slices.Contains(e.Codes, codeInvalidAgentResponse):
		verdict.Class = Internal
		verdict.Rule = "protocol-code"
		verdict.Matched = strconv.Itoa(e.Codes[0])
	default:
		return Verdict{}, false
	}
	return verdict, true
}
