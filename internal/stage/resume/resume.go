// Package resume is the stage that finishes a stream which is cut, from gets of its task. It also keeps a silent stream's caller alive.
//
// It never runs the agent again, and it passes a stream that is not cut as it is, but for keep-alives.
// Start with [Stage.Do]. Package follow makes the events, and watchdog.go finds a task that has ended behind a silent stream.
package resume

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next    stage.Agent
	Options *follow.Options
	// ReadInterval is how long a stream may be silent before its task is read.
	ReadInterval time.Duration
	// WatchesUnanswered starts that time before a subscribe has been answered, which some agents never do for a task that has stalled.
	WatchesUnanswered bool
	// Rehearses is for a dry run, which only counts the streams that would be followed.
	Rehearses bool
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.IsOwn() {
		return s.Next.Do(ctx, request)
	}
	return func(yield func(*stage.Event) bool) {
		c := call{Stage: s, request: &request}
		c.mayFollow = request.Call.MayStream() && (s.Rehearses || request.Exchange.Isolate())
		if c.mayFollow && !s.Rehearses {
			c.watchdog.alarm = request.NewAlarm()
		}
		defer c.close()
		if cut := c.pass(ctx, yield); cut != nil {
			c.finish(ctx, cut, yield)
		}
	}
}

// call is one attempt whose response may be a stream.
type call struct {
	*Stage
	request   *stage.Request
	mayFollow bool
	// stream is nil until it is needed.
	stream   *follow.Stream
	watchdog watchdog
}

func (c *call) close() {
	c.watchdog.stop()
	if c.stream != nil {
		c.stream.Release()
	}
}

// openStream goes on from the stream of an earlier run, if the caller has had a part of that stream.
func (c *call) openStream() {
	if c.stream != nil {
		return
	}
	c.stream = follow.StreamOf(c.request.Earlier)
	if c.stream == nil {
		c.stream = follow.NewStream(c.Options, c.request.Call)
		c.stream.SilentSince = c.request.Exchange.Started()
	}
	if c.request.Attempt > 1 {
		c.stream.NewRun()
	}
}

// pass yields the agent's events. It returns the response if that has been cut, and must be finished from gets.
func (c *call) pass(ctx context.Context, yield func(*stage.Event) bool) (cut *stage.Response) {
	if c.WatchesUnanswered && c.request.Call.Operation == a2a.Subscribe && c.isResumable() {
		c.openStream()
		c.watchdog.start(c.ReadInterval)
	}
	defer c.watchdog.stop()
	for event := range c.Next.Do(ctx, *c.request) {
		response := event.Response
		switch {
		case event.Signal == stage.Follow:
			return response
		case event.Signal == stage.Tick:
			if c.hasEndedInSilence(ctx, response) {
				response.Drain = 0
				return response
			}
		case event.Signal == stage.Pause, !response.IsStream():
		default:
			c.openStream()
			c.stream.Attach(response)
			hadFailed := c.stream.HasFailed()
			c.stream.Pass(event)
			response.IsResumable = c.isResumable()
			if response.IsResumable && !hadFailed && c.isCut(event) && ctx.Err() == nil {
				return response // The task is probably still running, and to read it is safer than to run it again.
			}
			if response.IsResumable {
				c.watchdog.start(c.ReadInterval)
			}
			if c.endsEmptyStream(event) {
				event = response.Fault(classify.ConnectionLost, stage.ErrCut)
			}
		}
		if !yield(event) {
			break
		}
	}
	return nil
}

// taskID returns the task that the stream is about. The one that a send names does not
// count, since until an event comes the agent may not have had the message.
func (c *call) taskID() (id string) {
	if c.stream != nil {
		id = c.stream.TaskID
	}
	if c.request.Call.Operation == a2a.Subscribe {
		return cmp.Or(id, c.request.AgentTaskID())
	}
	return id
}

func (c *call) isResumable() bool {
	call := c.request.Call
	return c.mayFollow && call.Operation.Streams() && call.Version != a2a.V01 && c.taskID() != ""
}

// isCut reports whether a stream has broken, or has closed while its task is at work.
func (c *call) isCut(event *stage.Event) bool {
	return event.Fault == classify.ConnectionLost || isComplete(event) && c.stream.Stated == a2a.Running
}

// endsEmptyStream reports whether a send's stream is ending with no event. Its caller would take that for an answer.
func (c *call) endsEmptyStream(event *stage.Event) bool {
	call := c.request.Call
	return isComplete(event) && !c.stream.HasEvents && !c.Rehearses && call.Operation.Sends() && !call.Guessed && event.Response.Status == http.StatusOK
}

func isComplete(event *stage.Event) bool {
	return event.Signal == stage.End && event.Ending == stage.Complete
}

// finish yields the rest of a stream that has been cut.
func (c *call) finish(ctx context.Context, cut *stage.Response, yield func(*stage.Event) bool) {
	c.openStream()
	c.stream.Attach(cut)
	switch {
	case c.Rehearses:
		c.request.Record.Resumed(observe.WouldResume, nil)
		fault := cut.Fault(classify.ConnectionLost, nil)
		fault.IsFinal = true
		yield(fault)
	case c.request.FollowsCuts:
		yield(cut.Signal(stage.Follow))
	default:
		run := cut.RunOf(c.taskID())
		client := c.request.Client(c.Next)
		client.Own.Earlier = cut
		follower := follow.Follower{Request: c.request, Stream: c.stream, Response: c.request.Respond(cut)}
		follower.Fetch = func(ctx context.Context) (*stage.Answer, bool, error) { return client.Get(ctx, run), false, nil }
		stage.Forward(follower.Events(ctx), yield)
	}
}
