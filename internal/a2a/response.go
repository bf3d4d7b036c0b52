package a2a

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// Response is an upstream's response to a call, and the settings that it is read with.
type Response struct {
	Call   *Call
	Status int
	// UpstreamStatus is the upstream's own status if Caddy has replaced it, and otherwise zero.
	UpstreamStatus int
	Header         http.Header
	Format         frame.Format

	Limits     frame.Limits
	Classifier *classify.Classifier
	// Progress matches the status texts that the operator has declared to be no output.
	Progress []*regexp.Regexp
	// Idempotent says that running the agent twice is harmless.
	Idempotent bool
	// WatchOutput asks for Event.Output, which costs a look at the history.
	WatchOutput bool
	// Redacts asks for Event.IsFailing even where that costs more, and for a malformed document to be held too.
	Redacts bool
	// WatchTask asks for Event.TaskID even of a gRPC message that is too large to read.
	WatchTask bool
	// WatchContext asks for Event.ContextID.
	WatchContext bool
	// PublicID, unless empty, replaces every task id in the response, except in a list of tasks.
	// Events and failures still report the agent's id. It may be changed between two messages.
	PublicID string
	// PublicContext, unless empty, replaces every context id, in a list too.
	PublicContext string
}

// IsLines reports whether the body may have failures, and is not read but line by line.
func (r *Response) IsLines() bool {
	// An unknown method may be a download, of which this is a range.
	return r.Format == frame.Opaque && r.Call.Operation != "" && (r.Call.Operation != Other || r.Status == http.StatusOK)
}

// Renames reports whether any id is replaced.
func (r *Response) Renames() bool { return r.PublicID != "" || r.PublicContext != "" }

// IsStream reports whether the body is a series of events.
func (r *Response) IsStream() bool {
	mayStream := r.Call.Operation.Streams() || r.Call.Operation == Other
	return r.Format == frame.Events || r.Format == frame.GRPC && mayStream && r.Header[frame.GRPCStatus] == nil
}

// Classify returns the failure that the evidence describes.
func (r *Response) Classify(e classify.Evidence) Failure {
	e.Effect = r.Call.Effect(r.Idempotent)
	e.RetryAfter = max(e.RetryAfter, RetryAfter(r.Header))
	namesTask := r.Call.TaskID != "" || !r.Call.Operation.Sends()
	e.NamesNoTask = !namesTask && !r.Call.Bound && len(r.Call.References) == 0
	if e.IsError && !e.Foreign && namesTask && taskNotFound.MatchString(e.Text[:min(len(e.Text), maxNotFound)]) {
		e.Codes = append(slices.Clip(e.Codes), codeTaskNotFound) // ADK gives every error the code -32603.
	}
	verdict := r.Classifier.Classify(e)
	switch {
	case r.UpstreamStatus != 0 && e.IsError && verdict.Class.Retryable():
		verdict = r.classifyRewritten(e)
	case verdict.Outcome == classify.NotStarted && r.Status != e.Status:
		// Only the HTTP status, not a code in the body, proves that the agent did not start.
		verdict.Outcome = classify.Answered
	}
	text := e.Text + e.Details
	if e.Text != "" && e.Details != "" {
		text = e.Text + "\n" + e.Details
	}
	failure := Failure{Verdict: verdict, Text: text, IsError: e.IsError}
	failure.isBare = r.isBare(&e, verdict)
	if e.IsError {
		failure.NotFound = saysNotFound(&e)
		failure.LacksPush = saysNoPush(&e, r.Call)
		failure.Refused = e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || verdict.Class == classify.PolicyRefusal
	}
	return failure
}

const (
	codeTaskNotFound   = -32001
	codeNoPush         = -32003
	codeMethodNotFound = -32601
)

// saysNoPush goes by the words too, since some servers send neither the code nor the reason over gRPC and HTTP+JSON.
func saysNoPush(e *classify.Evidence, call *Call) bool {
	if call.Operation != ChangePushConfig && !call.Bound {
		return false
	}
	isNoPush := func(reason classify.Reason) bool { return reason.Name == "PUSH_NOTIFICATION_NOT_SUPPORTED" }
	lacksMethod := e.Status == http.StatusNotImplemented || slices.Contains(e.Codes, codeMethodNotFound)
	return slices.Contains(e.Codes, codeNoPush) || slices.ContainsFunc(e.Reasons, isNoPush) ||
		call.Operation == ChangePushConfig && (lacksMethod || noPush.MatchString(e.Text[:min(len(e.Text), maxNotFound)]))
}

var noPush = regexp.MustCompile(`(?i)push notifications? (is |are )?(not |un)supported`)

// maxNotFound is as far into a text as taskNotFound looks.
const maxNotFound = 256

var taskNotFound = regexp.MustCompile(`(?i)^(error: )?task (\S+ )?not found`)

// saysNotFound also goes by the words, since some servers give every error the code -32603.
func saysNotFound(e *classify.Evidence) bool {
	return !e.Foreign && (e.Status == http.StatusNotFound || slices.Contains(e.Codes, codeTaskNotFound) ||
		strings.Contains(strings.ToLower(e.Text[:min(len(e.Text), 64)]), "task not found"))
}

// ClassifyForeign classifies a body that came with an error status and is no A2A
// error. json is the same body if it is JSON.
func (r *Response) ClassifyForeign(text, json string) Failure {
	failure := r.Classify(classify.Evidence{IsError: true, Foreign: true, Status: r.Status, Text: text, JSON: json})
	failure.Foreign = true
	return failure
}

// classifyRewritten classifies an error by the upstream's status, in place of
// the one that Caddy put on it. The body may be Caddy's too, so its words count
// only in an A2A error from an upstream that finished the call.
func (r *Response) classifyRewritten(e classify.Evidence) classify.Verdict {
	bare := classify.Evidence{IsError: true, Foreign: true, Status: r.UpstreamStatus, Effect: e.Effect, RetryAfter: e.RetryAfter}
	if e.Foreign && bare.Status < http.StatusBadRequest {
		bare.Status = http.StatusBadGateway // The agent did the work, and its response was lost.
	}
	verdict := r.Classifier.Classify(bare)
	if e.Foreign || verdict.Outcome == classify.Unknown {
		return verdict
	}
	e.Status = r.UpstreamStatus
	return r.Classifier.Classify(e)
}
