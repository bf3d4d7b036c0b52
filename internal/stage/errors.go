package stage

import (
	"errors"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// This file has the errors of the proxy's own that more than one stage gives.

// Error returns an error of the proxy's own, which ends this response. status is the HTTP status that stands for it.
func (r *Response) Error(failure a2a.Failure, status int) *Event {
	failure.IsError = true
	if r.Header[frame.GRPCStatus] != nil {
		httpmsg.Delete(r.Header, frame.GRPCStatusHeaders...) // They have the error that this one replaces.
	}
	return &Event{Event: a2a.Event{Failures: []a2a.Failure{failure}, FaultStatus: status}, Response: r}
}

// FaultTexts are the words for each fault. They name no upstream.
var FaultTexts = map[classify.Fault]string{
	classify.Unreachable:    "The agent could not be reached.",
	classify.TLSFault:       "A secure connection to the agent could not be made.",
	classify.ConnectionLost: "The connection to the agent was lost.",
	classify.TimedOut:       "The agent did not answer in time.",
}

// The causes of faults that the proxy finds by itself.
var (
	ErrDeadline = errors.New("the deadline passed")
	ErrCut      = errors.New("the answer was cut short")
)

// Fault returns the error for something that went wrong on the way to the agent.
func (r *Response) Fault(fault classify.Fault, cause error) *Event {
	status := http.StatusBadGateway
	switch {
	case fault == classify.TimedOut:
		status = http.StatusGatewayTimeout
	case fault == classify.Unreachable && r.ErrorStatus == http.StatusServiceUnavailable:
		status = http.StatusServiceUnavailable
	}
	event := r.Error(a2a.Failure{Verdict: fault.Verdict(r.Call.Effect(r.Idempotent)), Text: FaultTexts[fault]}, status)
	event.Fault = fault
	event.Cause = cause
	return event
}

// UnknownRun returns the error that stands in for an answer which may be about a run that has been replaced.
func (r *Response) UnknownRun(outcome classify.Outcome) *Event {
	verdict := classify.Verdict{Class: classify.Transient, Source: classify.SourceProxy, Rule: "unknown-run", Outcome: outcome}
	event := r.Error(a2a.Failure{Verdict: verdict, Text: "The task's current state could not be determined."}, http.StatusServiceUnavailable)
	event.IsFinal = true
	return event
}

// Unreadable is the verdict on an answer that could not be read.
var Unreadable = classify.Verdict{Class: classify.Internal, Source: classify.SourceProxy, Rule: "unreadable", Outcome: classify.Unknown}

// Deliver yields an event that has been set aside, and then the end of its response.
func Deliver(event *Event, yield func(*Event) bool) {
	if !yield(event) || event.FaultStatus != 0 {
		return
	}
	if event.Error() != nil {
		yield(event.Response.End(Complete))
	} else {
		yield(event.Response.End(CompleteWithoutTrailers))
	}
}
