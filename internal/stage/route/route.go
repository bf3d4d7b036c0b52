// Package route is the stage for lb_policy a2a. It tells that policy where a call belongs, and learns from the answer.
//
// It promises that a call about a task goes on from one upstream to the next until one has the task, that a send is
// repeated only after an upstream has refused it as "not found", and that the caller hears "not found" only from all of them.
//
// Start with [Stage.Do].
//
// A push config for an unknown task, or a request that is too large to send twice, goes to the upstream on which a get as that caller finds
// the task. Agents accept push configs for tasks that they lack. A turn whose contextId comes after max_buffer bytes does not move its conversation.
// If a taskId comes that late, a wrong replica's refusal becomes transient.
package route

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next   stage.Agent
	Finder affinity.Finder
	// AsksOnce sends each call to one upstream, whose answer the caller gets as it is.
	AsksOnce bool
	// Drain is how long an upstream that has left still gets the calls about its tasks and contexts.
	Drain time.Duration
	// OnMove is told of each conversation whose upstream has gone.
	OnMove func(contextID, from, to string)
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if !s.Finder.IsInUse() {
		return s.Next.Do(ctx, request)
	}
	c := &call{Stage: s, request: request, taskID: request.AgentTaskID(), contextID: cmp.Or(request.Changes.ContextID, request.Call.ContextID)}
	return func(yield func(*stage.Event) bool) {
		request := &c.request
		c.request.Reading.Context = true
		c.maySearch = request.Call.TaskID != "" && !s.AsksOnce
		releaseBody := func() {}
		c.mayRepeat = c.maySearch || s.Drain > 0 && c.contextID != ""
		c.wasWhole = c.isWhole()
		if c.mayRepeat && !request.IsOwn() {
			c.request.MayDrop = true
			request.Exchange.Isolate()
			releaseBody = request.Exchange.KeepBody()
			defer releaseBody()
		}
		c.plan(ctx)
		for asksNext := true; asksNext; {
			asksNext = c.ask(ctx, releaseBody, yield)
		}
	}
}

// call is one request on its way to the right upstream.
type call struct {
	*Stage
	request stage.Request
	route   affinity.Route
	// taskID and contextID are the agent's ids for the task and the context that the request names. placement says where that context is.
	taskID, contextID string
	placement         affinity.Placement
	// maySearch says that the request may look for its task, and mayRepeat that it may go on to a further upstream for any reason.
	maySearch, mayRepeat bool
	// wasWhole says that all of the request had been read when it was routed.
	wasWhole bool
	// knowsTask and knowsContext say that the response has nothing more to teach.
	knowsTask, knowsContext bool
}

func (c *call) plan(ctx context.Context) {
	c.route = affinity.Route{NamesTask: c.taskID != "", Home: c.request.Home, HomeSince: c.request.HomeSince, Drain: c.Drain, NeverWaits: c.AsksOnce}
	if c.route.NamesTask && c.route.Home == "" {
		c.route.Home = c.Finder.Task(c.taskID)
	}
	if c.contextID != "" {
		c.placement = c.Finder.Context(ctx, c.contextID)
	}
	switch {
	case c.route.NamesTask:
		c.route.Guess = c.placement.Upstream
	case c.placement.Upstream != "":
		c.route.Home = c.placement.Upstream
		c.route.HomeSince = c.placement.Since
	default:
		c.route.Avoid = c.request.Avoid
	}
	if c.mustLocate() {
		c.locate(ctx)
	}
}

// mustLocate reports whether the call cannot find its task by itself: it is too large to be sent
// twice, or is about push configs, which agents take and list for tasks that they do not have.
func (c *call) mustLocate() bool {
	operation := c.request.Call.Operation
	isConfig := operation == a2a.ReadPushConfig || operation == a2a.ChangePushConfig
	return c.maySearch && c.request.Exchange.IsIsolated() && (isConfig || !c.isWhole())
}

func (c *call) isWhole() bool {
	return c.request.IsOwn() || c.request.Exchange.Body().Keeping == a2a.Whole
}

// locate completes the route by a get of the task, which goes through this stage too.
func (c *call) locate(ctx context.Context) {
	client := c.request.Client(c.Stage)
	client.Own.Origin = stage.ForCaller // It may be answered by any upstream.
	answer := client.Peek(ctx, stage.Run{TaskID: c.taskID, Upstream: cmp.Or(c.route.Home, c.route.Guess)})
	defer answer.Release()
	switch {
	case !answer.Response.IsRouted, answer.Response.IsHome && c.route.Home != "":
	case answer.WasAllowed():
		c.route.Home = answer.Response.Upstream
		c.Finder.NoteTask(c.taskID, c.route.Home)
	default:
		c.route.IsUnreachable = answer.IsWorthRepeating()
	}
}

// ask sends the request to one upstream. It reports true if the request must go on to another.
func (c *call) ask(ctx context.Context, releaseBody func(), yield func(*stage.Event) bool) (asksNext bool) {
	var seen stage.Summary
	for event := range c.Next.Do(affinity.With(ctx, &c.route), c.request) {
		// Until there is a response, the policy may be changing the route on another goroutine.
		if event.Signal == stage.NoSignal && c.route.IsUsed {
			isFirst := !seen.HasEvents
			seen.Note(event)
			event.Response.IsRouted = true
			event.Response.IsHome = c.route.IsHome
			switch {
			case event.Kind == frame.Filler:
			case event.Error() == nil:
				c.learn(ctx, event.Response, &seen)
			case !c.AsksOnce && isFirst && seen.TaskID == "":
				event = c.judge(ctx, event)
				if event == nil {
					return true
				}
			}
		}
		if event.Kind != frame.Filler {
			releaseBody()
		}
		if !yield(event) {
			return false
		}
	}
	return false
}

// judge takes an upstream's error. It returns nil if another upstream must be asked, and otherwise the error for the caller.
func (c *call) judge(ctx context.Context, event *stage.Event) *stage.Event {
	failure := event.Error()
	call := c.request.Call
	canRepeat := c.mayRepeat && event.Kind == frame.Whole && c.request.Exchange.IsIsolated() && c.isWhole() && !call.Ambiguous && ctx.Err() == nil
	if !failure.NotFound || call.TaskID == "" { // A large request may have named its task late.
		// A send that an upstream has had goes on only after its "not found". Any other repeat is for retry to allow.
		isUnanswered := failure.Class.Retryable() && (call.Operation.Repeatable() || event.FaultStatus != 0 && !event.Response.IsSent)
		if !isUnanswered || ctx.Err() != nil {
			return event
		}
		canAskAnother := c.route.Unanswered()
		if canAskAnother && canRepeat {
			return nil
		}
		return event
	}
	verdict := c.route.Denied()
	switch {
	case verdict == affinity.AskNext && canRepeat:
		return nil
	case verdict != affinity.NotFound && event.Kind == frame.Whole:
		return homeUnreachable(event.Response, call.TaskID)
	case c.route.IsHome && call.Operation == a2a.Get && c.request.Origin != stage.ForProxy:
		// Agents also say "not found" of a push config that is not there, and to a subscriber of an idle task.
		c.Finder.NoteTask(c.taskID, "")
	}
	return event
}

// homeUnreachable stands in for the "not found" of an upstream that may not be the task's.
func homeUnreachable(response *stage.Response, taskID string) *stage.Event {
	verdict := classify.Unreachable.Verdict(classify.NoEffect)
	failure := a2a.Failure{Verdict: verdict, TaskID: taskID, Text: "The replica of the agent that has the task could not be reached."}
	return response.Error(failure, http.StatusServiceUnavailable)
}

// learn remembers which upstream has the task and the context that a response has shown.
func (c *call) learn(ctx context.Context, response *stage.Response, seen *stage.Summary) {
	call := c.request.Call
	isOtherAPI := call.Guessed && seen.Stated == a2a.Unstated
	if response.Status >= http.StatusMultipleChoices || call.Operation == a2a.List || isOtherAPI {
		return
	}
	// Only an answer that shows the task proves that this upstream has the task.
	if seen.TaskID != "" && !c.knowsTask {
		c.knowsTask = true
		if !c.route.IsHome || seen.TaskID != c.taskID || c.request.Home != "" {
			c.Finder.NoteTask(seen.TaskID, response.Upstream)
		}
	}
	if seen.ContextID == "" || c.knowsContext {
		return
	}
	c.knowsContext = true
	switch {
	case call.Operation.Sends():
		c.settle(ctx, seen.ContextID, response.Upstream)
	case c.route.NamesTask && !c.route.IsHome:
		// A task that is read may be an old one of a context that has moved, so it only fills a gap.
		c.Finder.Remember(seen.ContextID, response.Upstream)
	}
}

// settle is for a send that an upstream has answered in a context.
func (c *call) settle(ctx context.Context, contextID, upstream string) {
	call := c.request.Call
	turn := affinity.Turn{ContextID: contextID, Upstream: upstream, IsFirst: c.wasWhole && !call.NamesContext && call.TaskID == ""}
	if contextID == c.contextID {
		turn.Found = c.placement
		if !c.route.NamesTask {
			turn.RoutedBy = c.route.Home
		}
	}
	c.Finder.Settle(ctx, turn)
	if turn.RoutedBy != "" && !c.route.IsHome {
		c.OnMove(cmp.Or(call.ContextID, contextID), turn.RoutedBy, upstream)
	}
}
