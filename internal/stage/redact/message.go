package redact

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// This file has what is done to one message, whether it is in a response or a push.

// redactWhole takes the words out of an event's failures, and reports false if it could not. runID is the agent's id for the task, if that is known.
func (r *Redactor) redactWhole(response *a2a.Response, event *a2a.Event, runID string) bool {
	if event.Kind != frame.Whole || len(event.Failures) == 0 || event.Problem != nil && event.Trailers == nil {
		return false
	}
	redactions := make(a2a.Redactions, len(event.Failures))
	for i := range event.Failures {
		failure := &event.Failures[i]
		redactions[failure.TaskID] = r.redactionOf(response.Call, cmp.Or(runID, failure.TaskID), failure)
	}
	return response.Call.Dialect.Redact(response, event, redactions) == nil
}

// dropEarlyCause is redactWhole for an event that has no failure. The result is Changed only if it has lost something.
func dropEarlyCause(response *a2a.Response, event a2a.Event) a2a.Event {
	event.Changed = false
	if event.Kind == frame.Whole && event.Problem == nil && len(event.Bytes) > 0 {
		_ = response.Call.Dialect.Redact(response, &event, nil) // Only a failure can make it fail.
	}
	return event
}

// signs is what the earlier parts of a message have shown: a problem, and since then a healthy state.
type signs struct{ isUnread, isHealthy bool }

// mayLeak notes an event, and reports whether it has, or may have, a failure's words.
func (s *signs) mayLeak(response *a2a.Response, event *a2a.Event) bool {
	var mayHide bool
	s.isUnread = s.isUnread || event.Problem != nil
	if s.isUnread || response.IsLines() {
		// An unknown method may fetch a file, in which the word "error" means nothing.
		s.isHealthy = s.isHealthy || response.Call.Operation == a2a.Other && response.Status == http.StatusOK
		mayHide, s.isHealthy = response.Call.Dialect.MayHideFailure(event.Bytes, s.isHealthy)
	}
	if response.IsLines() && bytes.HasSuffix(event.Bytes, []byte("\n")) {
		s.isHealthy = false
	}
	return len(event.Failures) > 0 || event.IsFailing || mayHide
}

// PushFilter returns the function that redacts the events of one push notification. That reports false for an event which must not go on.
func (r *Redactor) PushFilter() func(*a2a.Response, *a2a.Event) bool {
	var seen signs
	return func(response *a2a.Response, event *a2a.Event) bool {
		if seen.mayLeak(response, event) {
			return r.redactWhole(response, event, "")
		}
		if edited := dropEarlyCause(response, *event); edited.Changed {
			*event = edited
		}
		return true
	}
}
