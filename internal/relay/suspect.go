package relay

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// This file is for hidden_failures together with redact. Output that is by itself a machine's error may prove to be a
// failure's words, which could not be recalled. So a stream holds such output back, and a working task is shown without it.

// suspects are the events that a stream holds back: one whose text is an error, and those after it that have settled nothing.
type suspects struct {
	events []*a2a.Event
	size   int
	memory memory.Lease
	// areCleared says that the stream has ended with an answer, of which they are a part.
	areCleared bool
}

func (s *suspects) take() (events []*a2a.Event) {
	events = s.events
	s.events = nil
	s.size = 0
	s.memory.Release()
	return events
}

// screen takes an event that has been revealed. It reports false if it has held the event back.
// Otherwise released has the earlier events that the caller must get first.
func (r *run) screen(event *a2a.Event) (released []*a2a.Event, passes bool) {
	c, output, isHolding := r.call, r.call.task.output, len(r.suspects.events) > 0
	switch failure := event.Failure(); {
	case c.relay.redactor == nil, output == nil, r.own != nil, !r.response.IsStream():
	case failure != nil && isHolding:
		// An artifact is work, unless it is the failure that hidden_failures has found.
		c.task.hasWorked = c.task.hasWorked || !failure.IsHidden
		r.suspects.take()
	case r.suspects.areCleared:
		return r.suspects.take(), true
	case failure != nil, event.Kind == frame.Filler, len(event.Bytes) == 0:
	case event.Kind != frame.Whole, event.Progress > a2a.Replied, !output.AddedError() && (!isHolding || output.AddedAnswer()):
		return r.suspects.take(), true
	default:
		r.holdSuspect(event)
		return nil, false
	}
	return nil, true
}

// holdSuspect fails closed: a stream is cut if it has more to hold than there is room for.
func (r *run) holdSuspect(event *a2a.Event) {
	c, s := r.call, &r.suspects
	if s.size == 0 {
		s.memory = c.relay.memory.Lease(holdAllowance)
	}
	s.size += len(event.Bytes)
	if s.size > c.relay.maxBuffer || !s.memory.Resize(s.size) {
		r.state = discarding
		r.mustAbort = true
		return
	}
	held := *event
	held.Bytes = bytes.Clone(event.Bytes)
	s.events = append(s.events, &held)
	c.task.id = cmp.Or(c.task.id, event.TaskID) // A cut can then be followed.
}

// settleSuspects is for a stream that has closed, and has not said what its suspects were.
func (r *run) settleSuspects() {
	if len(r.suspects.events) == 0 {
		return
	}
	if failure := r.call.task.output.Error(); failure != nil {
		r.yield(errorInPlaceOfReply(failure))
		return
	}
	r.suspects.areCleared = true
	r.yield(&a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
}

func errorInPlaceOfReply(failure *a2a.Failure) *a2a.Event {
	return &a2a.Event{Failures: []a2a.Failure{*failure}, Progress: a2a.Settled, FaultStatus: http.StatusInternalServerError}
}

// withoutOutput is the patch for a working task whose only output so far is a machine's error.
var withoutOutput = a2a.Patch{State: a2a.Working, DropsWork: true}

func (rl *Relay) hasSuspectOutput(response *a2a.Response, task *a2a.Content) bool {
	return rl.redactor != nil && task.State == a2a.Working && rl.hidden.OutputOf(response, task).Error() != nil
}

// withholdSuspectOutput is for a working task that is a whole response.
func (r *run) withholdSuspectOutput(event *a2a.Event) {
	c := r.call
	// A gRPC message may be compressed, so its bytes do not tell.
	if c.relay.redactor == nil || event.Kind != frame.Whole || r.response.Format != frame.GRPC && !hidden.MayBeError(string(event.Bytes)) {
		return
	}
	task, err := c.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	if err != nil || !c.relay.hasSuspectOutput(&r.response, &task) {
		return
	}
	if patched, err := c.a2a.Dialect.Patch(&r.response, event.Bytes, withoutOutput); err == nil {
		event.Bytes = patched
		event.Changed = true
	}
}
