package relay

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
)

// call is one HTTP exchange with a caller.
type call struct {
	relay    *Relay
	exchange transport.Exchange
	output   output
	record   observe.Call
	notes    stage.Notes
	// delivered has the events that the caller has been sent, and taskID is the id by which the caller knows their task.
	delivered stage.Summary
	taskID    string
}

func (rl *Relay) serveCall(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, detected a2a.Call) error {
	c := &call{relay: rl}
	x := &c.exchange
	c.record.Begin(r.Context(), rl.Observer)
	x.Init(rl.Settings, w, r, next, &c.output, &c.record)
	c.output.init(w, x)
	defer c.close()

	if refusal := x.Decode(r, detected); refusal != nil {
		c.deliver(c.own(refusal))
		return nil
	}
	mayBeA2A := x.Open(r, detected)
	if !mayBeA2A {
		return x.Request.PassOn()
	}
	isKnown := x.Recognize()
	if !isKnown || x.Call.Operation.ReturnsCard() {
		x.Request.Next = c.patchingCards(rl.Cards, next)
	}
	request := stage.Request{Call: &x.Call, Exchange: x, Record: &c.record, Notes: &c.notes, Attempt: 1}
	ending, err := c.deliverAll(rl.Agent.Do(task.ForOneCall(r.Context()), request))
	if ending == stage.Aborted {
		c.output.Flush()
		panic(http.ErrAbortHandler) // It is the only way to have net/http break the connection.
	}
	return err
}

// deliverAll writes the events to the caller. It returns how they ended, and the error for Caddy.
func (c *call) deliverAll(events iter.Seq[*stage.Event]) (stage.Ending, error) {
	for event := range events {
		switch event.Signal {
		case stage.Tick, stage.Follow:
		case stage.Pause:
			c.output.pause(event)
		case stage.End:
			return c.end(event)
		default:
			if ending, hasEnded := c.deliver(event); hasEnded {
				return ending, nil
			}
		}
	}
	return stage.Aborted, nil
}

// deliver sends the caller one event, and reports whether the response can have no other.
func (c *call) deliver(event *stage.Event) (ending stage.Ending, hasEnded bool) {
	c.note(event)
	if event.FaultStatus != 0 {
		return c.output.fail(event), true
	}
	err := c.output.write(event)
	switch {
	case errors.Is(err, errNotCarried):
		c.output.fail(c.own(c.substitute(event)))
		return stage.Complete, true
	case err != nil:
		event.Response.Drain = 0 // The caller has left.
		return stage.Aborted, true
	}
	return stage.Complete, false
}

// note records the task and the failures that the caller gets. It comes first, since a deferred header may show them.
func (c *call) note(event *stage.Event) {
	c.delivered.Note(event)
	if c.taskID == "" && c.delivered.TaskID != "" {
		c.taskID = cmp.Or(event.Response.PublicID, c.delivered.TaskID)
		c.record.Task(c.taskID)
	}
	failures := c.delivered.NewFailures(event)
	for i := range failures {
		c.record.Failure(&failures[i])
	}
	if len(failures) > 0 || event.Progress.Done() || len(event.Ended) > 0 {
		c.recordEnds(event)
	}
}

// recordEnds is for an event that may end a task, or a call.
func (c *call) recordEnds(event *stage.Event) {
	response := event.Response
	isReply := c.delivered.Progress == a2a.Replied && !response.IsOwn
	c.record.Ends(&event.Event, observe.Sighting{Call: response.Call, TaskID: c.taskID, Upstream: response.Upstream, IsReply: isReply, IsOwn: response.IsOwn})
}

// own is for an error that the relay has made.
func (c *call) own(event *stage.Event) *stage.Event {
	if c.relay.EditOwnError != nil {
		c.relay.EditOwnError(event)
	}
	return event
}

// substitute returns the error that stands in for an event which the caller's response cannot carry.
func (c *call) substitute(event *stage.Event) *stage.Event {
	if failure := event.Error(); failure != nil {
		return statusError(event.Response, *failure, event.Response.Status)
	}
	substitute := event.Response.Error(a2a.Failure{Verdict: stage.Unreadable, Text: "The agent's answer could not be read."}, http.StatusBadGateway)
	c.note(substitute)
	return substitute
}

// statusError stands in for an error whose own body cannot reach the caller.
func statusError(response *stage.Response, failure a2a.Failure, status int) *stage.Event {
	failure.Text = fmt.Sprintf("The agent's server answered HTTP %d.", status)
	return response.Error(failure, status)
}

func (c *call) end(event *stage.Event) (stage.Ending, error) {
	if event.Ending != stage.NoResponse || !c.output.Committed() {
		c.output.end(event)
		return event.Ending, event.Err
	}
	// A keep-alive has gone out, so Caddy can no longer answer with its error.
	response := event.Response.Response
	response.Status = cmp.Or(event.Response.ErrorStatus, http.StatusInternalServerError)
	failure := response.ClassifyForeign("", "")
	substitute := statusError(event.Response, failure, response.Status)
	c.note(substitute)
	return c.output.fail(c.own(substitute)), nil
}

// close runs after a panic too, so that no timer outlives the response.
func (c *call) close() {
	c.output.close()
	c.exchange.Close()
	c.record.End()
}
