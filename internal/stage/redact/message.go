package redact

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file has what is done to one message, whether it is in a response or a push.

// redactWhole takes the words out of an event's failures, and reports false if it could not. runID is the agent's id for the task, if that is known.
func (r *Redactor) redactWhole(event *stage.Event, runID string) bool {
	if event.Kind != frame.Whole || len(event.Failures) == 0 || event.Problem != nil && event.Trailers == nil {
		return false
	}
	call := event.Response.Call
	byTask := make(redactions, len(event.Failures))
	for i := range event.Failures {
		failure := &event.Failures[i]
		byTask[failure.TaskID] = r.redactionOf(call, cmp.Or(runID, failure.TaskID), failure)
	}
	if failure := event.Error(); failure != nil {
		redaction := byTask.of(failure.TaskID)
		detail := func(name string, value jsonscan.Value) string { return scrubMember(name, value, redaction) }
		return event.EditError(a2a.ErrorEdit{Text: redaction.words, Detail: detail})
	}
	root, err := event.Tree()
	if err != nil {
		return false
	}
	var found int
	event.SetTree(byTask.redactAll(withoutEarlyCause(root, 0), maxWrappers, &found))
	// The decoder reads a message in another way. If it has found a failure that the tree does not show, that failure still has its words.
	if call.Operation == a2a.List {
		return found >= len(event.Failures)
	}
	return found > 0
}

// dropEarlyCause is redactWhole for an event that has no failure.
func dropEarlyCause(event *stage.Event) {
	if !event.MayContain(earlyCausePrefix) {
		return
	}
	root, err := event.Tree()
	if err == nil {
		event.SetTree(withoutEarlyCause(root, 0))
	}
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
func (r *Redactor) PushFilter() func(*stage.Event) bool {
	var seen signs
	return func(event *stage.Event) bool {
		mayLeak := seen.mayLeak(&event.Response.Response, &event.Event)
		if mayLeak {
			return r.redactWhole(event, "")
		}
		dropEarlyCause(event)
		return true
	}
}
