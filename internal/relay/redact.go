package relay

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/redact"
)

// redactWhole takes the words out of an event's failures, and reports false if it could not. runID is the agent's id for the task, if that is known.
func redactWhole(redactor *redact.Redactor, response *a2a.Response, event *a2a.Event, runID string) bool {
	if event.Kind != frame.Whole || len(event.Failures) == 0 || event.Problem != nil && event.Trailers == nil {
		return false
	}
	redactions := make(a2a.Redactions, len(event.Failures))
	for i := range event.Failures {
		failure := &event.Failures[i]
		redactions[failure.TaskID] = redactor.For(response.Call, cmp.Or(runID, failure.TaskID), failure)
	}
	return response.Call.Dialect.Redact(response, event, redactions) == nil
}

// dropEarlyCause is redactWhole for an event that has no failure.
func dropEarlyCause(response *a2a.Response, event *a2a.Event) {
	if event.Kind == frame.Whole && event.Problem == nil && len(event.Bytes) > 0 {
		_ = response.Call.Dialect.Redact(response, event, nil) // Only a failure can make it fail.
	}
}

// signs is what the earlier parts of a message have shown: a problem, and since then a healthy state.
type signs struct{ isUnread, isHealthy bool }

// mayLeak notes an event, and reports whether it has, or may have, a failure's words.
func (s *signs) mayLeak(response *a2a.Response, event *a2a.Event) (mayHide bool) {
	isLines := response.IsLines()
	if s.isUnread = s.isUnread || event.Problem != nil; s.isUnread || isLines {
		// An unknown method may fetch a file, in which the word "error" means nothing.
		s.isHealthy = s.isHealthy || response.Call.Operation == a2a.Other && response.Status == http.StatusOK
		mayHide, s.isHealthy = response.Call.Dialect.MayHideFailure(event.Bytes, s.isHealthy)
	}
	if isLines && bytes.HasSuffix(event.Bytes, []byte("\n")) {
		s.isHealthy = false
	}
	return len(event.Failures) > 0 || event.IsFailing || mayHide
}

// flow is what redact knows of the message that is passing in parts.
type flow struct {
	// hasBegun says that some has been let through, and isWithheld that the rest is being dropped.
	hasBegun, isWithheld bool
	signs
}

// redact fails closed: what it cannot take the words out of is replaced, or else cut. It reports false if the event is to be dropped.
func (r *run) redact(event *a2a.Event) (isKept bool) {
	c, redactor, before := r.call, r.call.relay.redactor, r.flow
	if redactor == nil || r.own != nil || event.Kind == frame.Filler && !r.isSealed() {
		return true // What the proxy writes itself comes from gets that have been redacted.
	}
	runID := c.task.id
	if c.a2a.Operation == a2a.List {
		runID = ""
	}
	// An error of the proxy's own has no bytes, and its attempt may have had no response at all.
	if event.FaultStatus != 0 {
		if failure := &event.Failures[0]; failure.IsHidden {
			failure.Text = redactor.For(&c.a2a, runID, failure).Words(failure.Text)
		}
		return true
	}
	mayLeak := r.flow.mayLeak(&r.response, event)
	if event.Kind != frame.Part {
		r.flow = flow{}
	}
	switch {
	case !before.isWithheld && !r.isSealed() && !mayLeak:
		r.flow.hasBegun = event.Kind == frame.Part
		dropEarlyCause(&r.response, event)
		return true
	case before.hasBegun:
		r.state, r.mustAbort = discarding, true
		return false
	}
	r.noteWorkBeforeRedaction(event)
	if !before.isWithheld && redactWhole(redactor, &r.response, event, runID) {
		return true
	}
	if r.flow.isWithheld = event.Kind == frame.Part && len(event.Failures) == 0 && r.response.Format != frame.Opaque; r.flow.isWithheld {
		return false // The class may yet come.
	}
	r.replaceByOwnError(event, runID)
	return true
}

// isSealed reports whether the response is in an encoding that cannot be read at all.
func (r *run) isSealed() bool {
	return r.response.Format == frame.Opaque && r.call.a2a.Operation != "" && httpmsg.EncodingOf(r.response.Header) != httpmsg.Identity
}

// noteWorkBeforeRedaction is needed because the evidence may be in the failure's own metadata, or in a message that quotes the failure.
func (r *run) noteWorkBeforeRedaction(event *a2a.Event) {
	if c := r.call; c.recovers() && event.Kind == frame.Whole && event.Error() == nil {
		content, err := c.a2a.Dialect.ReadContent(&r.response, event.Bytes)
		c.task.hasWorked = c.task.hasWorked || err == nil && content.ShowsWork(event.Failure(), r.response.Progress)
	}
}

func (r *run) replaceByOwnError(event *a2a.Event, runID string) {
	c := r.call
	failure := a2a.Failure{Verdict: classify.Verdict{Class: classify.Internal, Source: classify.SourceProxy, Rule: "unreadable", Outcome: classify.Unknown}}
	if len(event.Failures) > 0 && c.a2a.Operation != a2a.List {
		failure = event.Failures[0]
	}
	failure.Text = c.relay.redactor.For(&c.a2a, cmp.Or(runID, failure.TaskID), &failure).Sentence
	failure.IsError, failure.Foreign, failure.NoPlace = true, false, false
	status := http.StatusBadGateway
	if r.response.Status >= http.StatusBadRequest {
		status = r.response.Status
	}
	httpmsg.Delete(r.response.Header, frame.GRPCStatusHeaders...)
	// What the task has done is unknown, so it is not run again.
	c.task.hasWorked, r.isUnheld = true, true
	*event = a2a.Event{Piece: frame.Piece{Problem: cmp.Or(event.Problem, a2a.ErrTooLarge)}, TaskID: event.TaskID, Failures: []a2a.Failure{failure}, FaultStatus: status}
}
