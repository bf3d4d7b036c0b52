package stage

import (
	"cmp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// Summary is what the events so far have said of a call's task. The zero value is ready.
type Summary struct {
	// TaskID and ContextID are the agent's ids, from the first event that had each.
	TaskID, ContextID string
	// Stated is the progress of the latest event that had any. Progress also allows for what may follow.
	Stated, Progress a2a.Progress
	// HasEvents says that there has been more than filler, and HasOutput that some event had an artifact or a message.
	HasEvents, HasOutput bool
	// hasEnded says that a stream has had the event that ends it.
	hasEnded bool

	// failures counts those in the latest response.
	response *Response
	failures int
}

// Note takes the next event.
func (s *Summary) Note(event *Event) {
	if event.Response != s.response {
		s.response = event.Response
		s.failures = 0
	}
	call := event.Response.Call
	s.TaskID = cmp.Or(s.TaskID, event.TaskID)
	s.ContextID = cmp.Or(s.ContextID, event.ContextID)
	s.Stated = cmp.Or(event.Progress, s.Stated)
	s.Progress = s.Progress.After(&event.Event, call.Bound && call.Operation.Sends())
	s.HasEvents = s.HasEvents || event.Kind != frame.Filler || event.Problem != nil
	s.HasOutput = s.HasOutput || event.Output
	s.failures += len(event.Failures)
	if event.Progress > a2a.Replied {
		s.hasEnded = !event.NotFinal || len(event.Failures) > 0
	}
}

// HasFailed reports whether the latest response has had a failure.
func (s *Summary) HasFailed() bool { return s.failures > 0 }

// IsWholeStream reports whether a stream has had all that its caller is waiting for.
func (s *Summary) IsWholeStream() bool { return s.hasEnded && s.Progress > a2a.Replied }

// NewFailures returns the failures of the event that has just been noted, without repeats.
// Only a list has more than one failure, but a stream may report its one failure twice.
func (s *Summary) NewFailures(event *Event) []a2a.Failure {
	switch {
	case event.Response.Call.Operation == a2a.List, len(event.Failures) == 0:
		return event.Failures
	case s.failures == len(event.Failures):
		return event.Failures[:1]
	}
	return nil
}

// CallsFailure returns the new failure of that event if the call itself has failed by it. To have read a failed task is a success.
func (s *Summary) CallsFailure(event *Event) *a2a.Failure {
	failures := s.NewFailures(event)
	if len(failures) > 0 && (failures[0].IsError || !event.Response.Call.Operation.Repeatable()) {
		return &failures[0]
	}
	return nil
}
