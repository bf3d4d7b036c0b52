package classify

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
)

// The JSON-RPC codes that mean the request was at fault.
var callerCodes = []int{-32700, -32600, -32601, -32602, -32001, -32002, -32003, -32004, -32005, -32007, -32008, -32009}

// The same errors by their ErrorInfo reasons.
var callerReasons = []string{
	"PARSE_ERROR", "JSON_PARSE", "INVALID_REQUEST", "METHOD_NOT_FOUND", "INVALID_PARAMS",
	"TASK_NOT_FOUND", "TASK_NOT_CANCELABLE", "PUSH_NOTIFICATION_NOT_SUPPORTED", "UNSUPPORTED_OPERATION",
	"CONTENT_TYPE_NOT_SUPPORTED", "EXTENDED_AGENT_CARD_NOT_CONFIGURED", "EXTENSION_SUPPORT_REQUIRED",
	"VERSION_NOT_SUPPORTED",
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
	callerFault := Verdict{Class: InvalidRequest, Source: SourceCode, Rule: "protocol-code"}
	for _, code := range e.Codes {
		if slices.Contains(callerCodes, code) && (code != codeTaskNotFound || !e.NamesNoTask) {
			callerFault.Matched = strconv.Itoa(code)
			return callerFault, true
		}
	}
	for _, reason := range e.Reasons {
		if e.NamesNoTask && reason.Name == "TASK_NOT_FOUND" {
			continue
		}
		// Another domain's reason is about the agent's own call to some service.
		if (reason.Domain == protocolDomain || reason.Domain == "") && slices.Contains(callerReasons, reason.Name) {
			callerFault.Matched = reason.Name
			return callerFault, true
		}
	}
	switch callerFault.Rule, callerFault.Matched = "status", strconv.Itoa(e.Status); {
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
		verdict.Class, verdict.Outcome = Transient, NotStarted
	case status == http.StatusRequestTimeout, status == statusOverloaded:
		verdict.Class = Transient
	case e.RetryInfo:
		verdict.Class, verdict.Rule, verdict.Matched = Transient, "retry-info", "RetryInfo"
	case status == http.StatusForbidden:
		verdict.Class = PolicyRefusal
	case status == http.StatusPaymentRequired:
		verdict.Class = BudgetExhausted
	case status >= 500:
		verdict.Class = Internal
	case status >= 400:
		verdict.Class = InvalidRequest
	case slices.Contains(e.Codes, codeInternalError), slices.Contains(e.Codes, codeInvalidAgentResponse):
		verdict.Class, verdict.Rule, verdict.Matched = Internal, "protocol-code", strconv.Itoa(e.Codes[0])
	default:
		return Verdict{}, false
	}
	return verdict, true
}
