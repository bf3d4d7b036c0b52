// Package stall is the stage that gives up a task which has stood still for too long.
//
// Nothing runs in the background: the callers that read a task keep the time, and one of them has the task canceled. The stall
// is stored before the cancel is sent, so that every reader, on every Caddy, is shown a failed task and not a canceled one.
// Start with [Stage.Do]. [Watcher] decides and cancels, and [Clock] knows since when a task has looked the same.
//
// Each Caddy times a task from its own first read, or from the latest event of the task's stream through any Caddy. A silent stream's
// task is read four times in each duration. A task whose id has under 16 bytes is canceled only if the balancer keeps to its upstream, since another upstream may have that id too.
package stall

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// readsPerStall is how often a silent stream's task is read within the limit. The first read starts the clock.
const readsPerStall = 4

// ReadInterval returns how long a stream may be silent before its task must be read, for a limit.
func ReadInterval(limit time.Duration) time.Duration { return limit / readsPerStall }

// Stage implements [stage.Agent].
type Stage struct {
	Next stage.Agent
	Watcher
	// ReadInterval is how long a stream is silent before a stage further out reads its task.
	ReadInterval time.Duration
}

func mayShowStall(operation a2a.Operation) bool {
	return operation == a2a.Get || operation == a2a.Subscribe || operation.Sends()
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.AsItIs || !request.Exchange.Isolate() {
		return s.Next.Do(ctx, request)
	}
	request.WillEdit()
	return func(yield func(*stage.Event) bool) {
		c := call{Stage: s, request: &request}
		for event := range s.Next.Do(ctx, request) {
			if mayShowStall(request.Call.Operation) && c.look(ctx, event) {
				yield(event.Response.Signal(stage.Follow))
				return
			}
			c.seen.Note(event)
			if !yield(event) {
				return
			}
		}
	}
}

// call is one request whose response may show a task that has stalled.
type call struct {
	*Stage
	request *stage.Request
	seen    stage.Summary
	// lastEvent is when the stream last had an event. The watcher need not be told of any up to reported.
	lastEvent, reported time.Time
}

// look makes an event a failure if its task has stalled. It reports true instead if the stream must be made from gets.
func (c *call) look(ctx context.Context, event *stage.Event) (mustFollow bool) {
	if event.Signal == stage.Tick {
		c.reportActivity(ctx, event.Response)
	}
	if event.Kind == frame.Filler || event.FaultStatus != 0 {
		return false
	}
	c.lastEvent = time.Now()
	if c.lastEvent.Sub(c.reported) >= c.ReadInterval && !event.Progress.Done() {
		c.reportActivity(ctx, event.Response)
	}
	call := c.request.Call
	isFirst := c.seen.TaskID == ""
	if isFirst {
		c.reported = c.lastEvent
	}
	run := event.Response.RunOf(cmp.Or(event.TaskID, c.seen.TaskID))
	if call.Operation == a2a.Subscribe {
		run.TaskID = cmp.Or(run.TaskID, c.request.AgentTaskID())
	}
	if !isFirst && event.Progress != a2a.Settled || run.TaskID == "" || c.isOtherUpstreams(run) {
		return false
	}
	if isFirst && call.Operation.Sends() && event.Error() == nil {
		c.Clock.Moved(run, time.Now())
	}
	switch {
	case isFirst && call.Operation.Sends() && call.TaskID == "":
		c.created(ctx, run)
	case event.Kind != frame.Whole:
	case call.Operation == a2a.Subscribe && !c.seen.HasEvents:
		// The agent refuses a subscribe to a task that it has canceled, and keeps one open if it has not.
		return c.isRecorded(ctx, run) && c.readsAsStalled(ctx, run)
	case event.Error() == nil && (call.Operation == a2a.Get || event.Progress == a2a.Settled):
		c.check(ctx, event, run)
	}
	return false
}

// isOtherUpstreams reports whether an own get has been answered with another upstream's task of the same id.
func (c *call) isOtherUpstreams(run stage.Run) bool {
	return c.request.IsOwn() && a2a.MayBeReused(run.TaskID) && c.request.Home != "" && c.request.Home != run.Upstream
}

// reportActivity tells the watcher of a stream's latest event, since a task store may lag its stream. It is for the first
// event in each read interval, and for the tick at the interval's end. A stream's first event, and a subscribe's first few, are no news.
func (c *call) reportActivity(ctx context.Context, response *stage.Response) {
	isReplay := c.request.Call.Operation == a2a.Subscribe && c.lastEvent.Sub(c.request.Exchange.Started()) <= c.ReadInterval
	if c.seen.TaskID != "" && response.IsStream() && c.lastEvent.After(c.reported) && !isReplay {
		c.reported = c.lastEvent
		c.moved(ctx, response.RunOf(c.seen.TaskID), c.lastEvent)
	}
}

func (c *call) readsAsStalled(ctx context.Context, run stage.Run) bool {
	answer := c.request.Client(c.Stage).Get(ctx, run)
	answer.Release()
	return answer.Failed != nil && answer.Failed.Source == classify.SourceProxy && answer.Failed.Rule == rule
}

func (c *call) check(ctx context.Context, event *stage.Event, run stage.Run) {
	sight, isTask := sightOf(c.request, event, run)
	if !isTask {
		return
	}
	sight.client = c.request.Client(c.Next)
	failure := c.Watcher.check(ctx, sight)
	if failure != nil {
		event.Problem = event.Patch(a2a.Patch{State: a2a.Failed, Failure: *failure})
	}
}

func sightOf(request *stage.Request, event *stage.Event, run stage.Run) (s sight, isTask bool) {
	content, err := event.Content()
	if err != nil || content.State == a2a.NoState {
		return s, false
	}
	s = sight{call: request.Call, run: run, contextID: content.ContextID, task: content, hasHistory: request.Extent != stage.AsAsked}
	if event.Response.Renames() {
		s.contextID = event.ContextID
	}
	return s, true
}
