package stage

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// callLimit bounds one get or cancel, so that a connection that hangs does not use up all the patience.
	callLimit = 10 * time.Second
	// wholeHistory asks for all of a task's history, which some agents leave out unless asked.
	wholeHistory = 1_000_000
	// maxStrays is how many gets in a row may reach the wrong upstream before the answer says so.
	maxStrays = 8
	// strayJitter keeps gets that take turns from meeting the same upstream of a round robin each time.
	strayJitter = 20 * time.Millisecond
)

// Client makes the proxy's own calls as one caller, whose request must be isolated. It may be used on any goroutine.
type Client struct {
	next Agent
	// call is the caller's own call, from which the proxy's calls take their binding and tenant.
	call a2a.Call
	// Own is what each request is made from. A stage may set its Origin, Record, AsItIs, FeedsStream and Earlier.
	Own Request
}

// Client returns the way to make calls through the next stage, as this request's caller.
func (r *Request) Client(next Agent) *Client {
	return &Client{next: next, call: *r.Call, Own: Request{Exchange: r.Exchange, Record: r.Record, Origin: ForProxy, Attempt: 1, Reading: Reading{Work: true}}}
}

// Get reads a run's task with all of its history, or with as little if that is too large.
func (c *Client) Get(ctx context.Context, run Run) *Answer {
	get := c.request(a2a.Get, run, wholeHistory)
	get.Extent = WholeTask
	answer := c.find(ctx, get)
	if !errors.Is(answer.Problem, a2a.ErrTooLarge) {
		return answer
	}
	answer.Release()
	get = c.request(a2a.Get, run, 1)
	get.Extent = AllThatFits
	answer = c.find(ctx, get)
	answer.IsTrimmed = true
	return answer
}

// GetAsAsked reads a run's task with as much history as the caller's send asks for.
func (c *Client) GetAsAsked(ctx context.Context, run Run) *Answer {
	if c.call.TrimsHistory {
		return c.find(ctx, c.request(a2a.Get, run, max(c.call.HistoryLength, 0)))
	}
	return c.Get(ctx, run)
}

// Glance reads a run's task as the caller would see it, with the least history. That is enough to learn its state.
func (c *Client) Glance(ctx context.Context, run Run) *Answer {
	return c.find(ctx, c.request(a2a.Get, run, 1)) // To some agents, zero is no limit.
}

// Peek reads a run's task as the agent has it, without its history.
func (c *Client) Peek(ctx context.Context, run Run) *Answer {
	answer := c.find(ctx, c.peek(run))
	answer.IsTrimmed = true
	return answer
}

func (c *Client) peek(run Run) Request {
	get := c.request(a2a.Get, run, 1) // To some agents, zero is no limit.
	get.AsItIs = true
	return get
}

// Cancel cancels a run's task.
func (c *Client) Cancel(ctx context.Context, run Run) *Answer {
	// Upstreams that count their ids each have a task of this id, so the balancer must be seen to keep to the right one.
	for i := 0; i < maxStrays && a2a.MayBeReused(run.TaskID); i++ {
		answer := c.ask(ctx, c.peek(run))
		answer.Release()
		if answer.Response.Upstream != run.Upstream {
			answer.reject(errStrayed)
			return answer
		}
	}
	cancel := c.request(a2a.Cancel, run, 0)
	cancel.AsItIs = true
	return c.find(ctx, cancel)
}

// Inspect reads a failed run's whole task, to learn what a new run would repeat. With countsProgress, all that the agent has said is work.
func (c *Client) Inspect(ctx context.Context, run Run, countsProgress bool) recovery.Inspection {
	answer := c.Get(ctx, run)
	defer answer.Release()
	switch {
	case answer.IsWorthRepeating():
		return recovery.Inspection{Work: retry.UnknownWork, RetryAfter: answer.RetryAfter()}
	case !answer.HasTask(), answer.IsTrimmed:
		return recovery.Inspection{Work: retry.UnsentWork}
	case answer.ShowsWork(), countsProgress && !answer.Failed.OutputIsWords() && answer.Task.HasAgentMessages():
		return recovery.Inspection{Work: retry.UnsentWork, IsContinued: answer.Task.IsContinued()}
	}
	return recovery.Inspection{Work: retry.NoWork, IsContinued: answer.Task.IsContinued()}
}

// Resend makes a saved send, which must have been loaded as call. changes are those that it was prepared with.
// The new run goes to its context's upstream, or else to home, or else to any upstream but avoid.
func (c *Client) Resend(call *a2a.Call, resend Resend, changes a2a.Retargeting, home, avoid string) *Answer {
	send := c.Own
	send.Changes = changes
	send.Call = call
	send.Notes = new(Notes)
	send.Resend = resend
	send.AsItIs = true
	send.Home = home
	send.Avoid = avoid
	return answerOf(c.next.Do(resend.Context(), send))
}

// StandIn returns an answer to a get that shows a task which has nothing but its ids and this status.
func (c *Client) StandIn(taskID, contextID string, patch a2a.Patch) *Answer {
	get := c.request(a2a.Get, Run{TaskID: taskID}, 0)
	response := get.Respond(nil)
	answer := &Answer{Task: new(a2a.Content), Response: response, event: &Event{Response: response}}
	answer.event.Bytes = get.Call.Dialect.EmptyTask(get.Call, taskID, contextID)
	answer.Problem = answer.Patch(patch)
	return answer
}

func (c *Client) request(operation a2a.Operation, run Run, history int) Request {
	request := c.Own
	request.Call = c.call.Own(operation, run.TaskID, history)
	request.Home = run.Upstream
	request.HomeSince = run.Since
	request.Session = run.Session
	return request
}

// find asks again if the balancer has chosen an upstream that cannot speak for the run.
func (c *Client) find(ctx context.Context, request Request) *Answer {
	for tries := 1; ; tries++ {
		answer := c.ask(ctx, request)
		response := answer.Response
		// Upstreams may share their tasks. If they count their ids, each has its own task of this id.
		isOthers := response.Home != "" && response.Upstream != response.Home && !response.IsHome
		// lb_policy a2a says "not found" only if the home has gone, and every other upstream has been asked.
		isDeniedInVain := answer.IsNotFound() && !response.IsRouted && !response.HasHomeGone
		mayBeAnothers := answer.HasTask() && a2a.MayBeReused(request.Call.TaskID) && (request.Origin != ForCaller || !response.IsRouted)
		if isOthers && (isDeniedInVain || mayBeAnothers) {
			answer.reject(errStrayed)
		}
		if !answer.HasStrayed() || response.IsRouted || tries == maxStrays || ctx.Err() != nil {
			return answer
		}
		answer.Release()
		time.Sleep(rand.N(strayJitter)) //nolint:gosec // Jitter keeps no secret.
	}
}

func (c *Client) ask(ctx context.Context, request Request) *Answer {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A context with a deadline would make Caddy count the agent as unhealthy.
	defer time.AfterFunc(callLimit, cancel).Stop()
	request.Notes = new(Notes)
	answer := answerOf(c.next.Do(ctx, request))
	if answer.HasTask() && (answer.Task.Kind != a2a.TaskContent || answer.Task.TaskID != request.Call.TaskID) {
		answer.reject(errOtherTask)
	}
	return answer
}
