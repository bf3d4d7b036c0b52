// Package redact is the stage that takes the agent's words out of its failures.
//
// It fails closed: a failure that cannot be held or read is replaced by an error of the proxy's own, and one that has begun to
// flow is cut. Start with [Stage.Do]. [Redactor] decides what the caller is told in place of the words.
//
// A message that cannot be parsed, or a line of NDJSON, counts as a failure if it has a word such as "error" and no healthy state. Such a line is held up to 64 KiB.
package redact

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next     stage.Agent
	Redactor *Redactor
	Unheld   *Unheld
}

// Unheld remembers the failed tasks whose gets have been cut, because their status came only after more than max_buffer.
// A later get of one is withheld from its start. The zero value is ready.
type Unheld struct{ recent.Table[struct{}] }

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.AsItIs {
		return s.Next.Do(ctx, request)
	}
	request.WillEdit()
	request.Reading.Suspicious = true
	request.Reading.Context = request.Reading.Context || request.Call.Operation == a2a.Get
	// An error of ours may end a gRPC response before the handlers add the agent's trailers.
	request.MayDrop = request.MayDrop || request.Call.Dialect != nil && request.Call.Dialect.Expects(request.Call) == frame.GRPC
	return func(yield func(*stage.Event) bool) {
		c := call{Redactor: s.Redactor, unheld: s.Unheld, request: &request}
		for event := range s.Next.Do(ctx, request) {
			if !request.Call.Operation.MayShowManyTasks() {
				c.runID = cmp.Or(c.runID, event.TaskID)
				c.contextID = cmp.Or(c.contextID, event.ContextID)
			}
			event = c.redact(event)
			if event == nil {
				continue
			}
			if event.IsUnheld {
				stage.Deliver(event, yield)
				return
			}
			if !yield(event) || event.Signal == stage.End {
				return
			}
		}
	}
}

// call is one request whose response may have a failure.
type call struct {
	*Redactor
	unheld  *Unheld
	request *stage.Request
	// runID and contextID are the agent's ids for the task and its context, if those are known.
	runID, contextID string
	flow             flow
}

// flow is what is known of the message that is passing in parts.
type flow struct {
	// hasBegun says that some has been let through, and isWithheld that the rest is being dropped.
	hasBegun, isWithheld bool
	signs
}

// redact returns the event for the caller, which may be another, or nil if there is none.
func (c *call) redact(event *stage.Event) *stage.Event {
	response := event.Response
	switch {
	case event.Signal != stage.NoSignal, event.Kind == frame.Filler && !isSealed(response):
		return event
	case event.FaultStatus != 0:
		// An error of the proxy's own has no bytes, and only one that hidden_failures has made has the agent's words.
		if failure := event.Failure(); failure.IsHidden {
			failure.Text = c.redactionOf(response.Call, c.runID, failure).words(failure.Text)
		}
		return event
	case c.request.IsOwn():
		return c.redactOwnAnswer(event)
	}
	before := c.flow
	mayLeak := c.flow.mayLeak(&response.Response, &event.Event) || event.Kind == frame.Part && !before.hasBegun && c.isKnownAsFailed()
	if event.Kind != frame.Part {
		c.flow = flow{}
	}
	switch {
	case !before.isWithheld && !isSealed(response) && !mayLeak:
		c.flow.hasBegun = event.Kind == frame.Part
		dropEarlyCause(event)
		return event
	case before.hasBegun:
		if id := c.uniqueIDOfGet(); id != "" && !c.flow.isUnread && event.Error() == nil {
			c.unheld.Put(id, struct{}{})
		}
		return response.End(stage.Aborted)
	case !before.isWithheld && c.redactWhole(event):
		return event
	}
	c.flow.isWithheld = event.Kind == frame.Part && len(event.Failures) == 0 && response.Format != frame.Opaque
	if c.flow.isWithheld {
		return nil // The class may yet come.
	}
	return c.inPlaceOf(event)
}

// uniqueIDOfGet returns "" unless the call is a get, and no other task can have the id that it names.
func (c *call) uniqueIDOfGet() string {
	id := c.request.AgentTaskID()
	if c.request.Call.Operation != a2a.Get || a2a.MayBeReused(id) {
		return ""
	}
	return id
}

func (c *call) isKnownAsFailed() bool {
	_, isKnown := c.unheld.Get(c.uniqueIDOfGet())
	return isKnown
}

// isSealed reports whether a response is in an encoding that cannot be read at all.
func isSealed(response *stage.Response) bool {
	return response.Format == frame.Opaque && response.Call.Operation != "" && httpmsg.EncodingOf(response.Header) != httpmsg.Identity
}

// redactOwnAnswer is for the answer to an own get. Only a task in it can reach a caller.
func (c *call) redactOwnAnswer(event *stage.Event) *stage.Event {
	if event.Error() != nil {
		return event
	}
	task, err := event.Content()
	switch {
	case err != nil:
	case task.State != a2a.Failed:
		dropEarlyCause(event)
	default:
		if len(event.Failures) == 0 { // Its status has a shape that could not be classified.
			event.Failures = []a2a.Failure{event.Response.Classify(classify.Evidence{})}
		}
		if !c.redactWhole(event) {
			event.Problem = a2a.ErrNoContent
		}
	}
	return event
}

// redactWhole takes the words out of an event's failures, and reports false if it could not.
func (c *call) redactWhole(event *stage.Event) bool {
	if c.request.Reading.Work {
		// The evidence may be in the failure's own metadata, or in a message that quotes the failure.
		event.HidesWork = event.ShowsWork()
	}
	return c.Redactor.redactWhole(event, c.runID)
}

// inPlaceOf returns what stands for a message that could not be redacted: a bare failed task in a get, and otherwise an error.
func (c *call) inPlaceOf(event *stage.Event) *stage.Event {
	response := event.Response
	failure := a2a.Failure{Verdict: stage.Unreadable}
	if len(event.Failures) > 0 && response.Call.Operation != a2a.List {
		failure = event.Failures[0]
	}
	failure.Text = c.redactionOf(response.Call, cmp.Or(c.runID, failure.TaskID), &failure).Sentence
	failure.Foreign = false
	failure.NoPlace = false
	status := http.StatusBadGateway
	if response.Status >= http.StatusBadRequest {
		status = response.Status
	}
	var replacement *stage.Event
	if response.Call.Operation == a2a.Get && len(event.Failures) > 0 && !failure.IsError {
		replacement = c.bareTask(response, failure)
	} else {
		replacement = response.Error(failure, status)
	}
	replacement.Problem = cmp.Or(event.Problem, a2a.ErrTooLarge)
	replacement.TaskID = event.TaskID
	replacement.IsUnheld = true
	replacement.HidesWork = true // What the task has done is unknown, so it is not run again.
	return replacement
}

// bareTask returns a failed task that has only its ids, and a status with the failure's text.
func (c *call) bareTask(from *stage.Response, failure a2a.Failure) *stage.Event {
	call := from.Call
	event := &stage.Event{Response: c.request.Respond(from)}
	event.ContextID = c.contextID
	event.SetBytes(call.Dialect.EmptyTask(call, call.TaskID, cmp.Or(from.PublicContext, c.contextID)))
	_ = event.Patch(a2a.Patch{State: a2a.Failed, Failure: failure}) // An empty task has a status.
	return event
}
