// Package upstream makes the proxy's own calls to an agent. They go through the later
// handlers as a caller's would, and each is made as the caller that it is for.
package upstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
)

const (
	// getLimit bounds one get or cancel, so that a connection that hangs does not use up all the patience.
	getLimit = 10 * time.Second
	// wholeHistory asks for all of a task's history, which some agents leave out unless asked.
	wholeHistory = 1_000_000
	// maxStrays is how many gets in a row may reach the wrong upstream before there is a pause.
	maxStrays = 8
	// strayJitter keeps gets that take turns from meeting the same upstream of a round robin each time.
	strayJitter = 20 * time.Millisecond
)

var errOtherTask = errors.New("the agent answered with another task, or none")

// Client makes calls as one caller. Do not use it under its request's lock.
type Client struct {
	// Request is the caller's, and isolated. Call is what it asks for.
	Request *attempt.Request
	Call    a2a.Call
	// Identity says who the caller is, or is empty if only its credentials can tell.
	Identity string
	// NewResponse returns the settings that an answer is read with.
	NewResponse func(call *a2a.Call) a2a.Response
	// MaxMemory is the most that an answer could ever be granted.
	MaxMemory int64
	// IsBalanced says that lb_policy a2a may follow, and is to be told where each call belongs.
	IsBalanced bool
	OnGet      func()
	// Through, if set, is for [attempt.Attempt].
	Through caddyhttp.Handler
	// Reveal, unless nil, makes a failed task of an answer to Get that hides its failure.
	Reveal func(ctx context.Context, run Run, answer *Answer)
}

// Run says where to find one run of a task.
type Run struct {
	TaskID string
	// Upstream is the one that took it, if that is known.
	Upstream string
	// SetCookies are the Set-Cookie lines of the caller's answers, by which a balancer may find that upstream.
	SetCookies []string
}

// Get reads a run's task with all its history, or with as little if that is too large.
func (c *Client) Get(ctx context.Context, run Run) *Answer {
	answer := c.find(ctx, run, wholeHistory)
	if errors.Is(answer.Problem, a2a.ErrTooLarge) {
		answer.Release()
		answer = c.Peek(ctx, run)
	}
	if c.Reveal != nil && answer.HasTask() {
		c.Reveal(ctx, run, answer)
	}
	return answer
}

// GetAsAsked reads a run's task with as much history as the caller's send asks for.
func (c *Client) GetAsAsked(ctx context.Context, run Run) *Answer {
	if c.Call.TrimsHistory {
		return c.find(ctx, run, max(c.Call.HistoryLength, 0))
	}
	return c.Get(ctx, run)
}

// Peek reads a run's task without its history.
func (c *Client) Peek(ctx context.Context, run Run) *Answer {
	answer := c.find(ctx, run, 1) // To some agents, zero is no limit.
	answer.Trimmed = true
	return answer
}

// StandIn returns an answer to a get that shows a task which has nothing but its ids and this status.
func (c *Client) StandIn(taskID, contextID string, patch a2a.Patch) *Answer {
	call := c.Call
	call.Operation, call.Guessed = a2a.Get, false
	response := c.NewResponse(&call)
	response.Format = call.Dialect.Expects(&call)
	answer := &Answer{Body: call.Dialect.EmptyTask(&call, taskID, contextID), Response: &response, memory: &response.Limits.Memory}
	answer.Problem = answer.Patch(patch)
	return answer
}

// Locate completes the route of a call about a task, by a get of that task.
func (c *Client) Locate(ctx context.Context, taskID string, route *affinity.Route) {
	own := *route
	answer := c.follow(ctx, Run{TaskID: taskID}, c.getOf(taskID, 1), &own)
	defer answer.Release()
	switch {
	case !own.IsUsed, own.IsHome:
	case answer.WasAllowed():
		route.Home = answer.Upstream
	default:
		route.IsUnreachable = answer.IsWorthRepeating()
	}
}

// Cancel cancels a run's task.
func (c *Client) Cancel(ctx context.Context, run Run) *Answer {
	route := &affinity.Route{Home: run.Upstream, NamesTask: true}
	// Upstreams that count their ids each have a task of this one, so the balancer must be seen to keep to the right one.
	for i := 0; i < maxStrays && a2a.MayBeReused(run.TaskID); i++ {
		answer := c.ask(affinity.With(ctx, new(*route)), run, c.getOf(run.TaskID, 1))
		if answer.Release(); answer.Upstream != run.Upstream {
			return &Answer{Strayed: true, Problem: errStrayed, memory: answer.memory}
		}
	}
	return c.follow(ctx, run, ownCall{a2a.Cancel, c.Call.Dialect.Cancel(&c.Call, c.Request.URL(), run.TaskID)}, route)
}

// ownCall is a get or a cancel.
type ownCall struct {
	operation a2a.Operation
	request   a2a.OwnRequest
}

func (c *Client) getOf(taskID string, history int) ownCall {
	return ownCall{a2a.Get, c.Call.Dialect.Get(&c.Call, c.Request.URL(), taskID, history)}
}

func (c *Client) find(ctx context.Context, run Run, history int) *Answer {
	return c.follow(ctx, run, c.getOf(run.TaskID, history), &affinity.Route{Home: run.Upstream, NamesTask: true})
}

// follow asks again if the balancer has chosen an upstream that cannot speak for the run.
func (c *Client) follow(ctx context.Context, run Run, own ownCall, route *affinity.Route) *Answer {
	if c.IsBalanced {
		ctx = affinity.With(ctx, route)
	}
	for tries := 1; ; tries++ {
		answer, verdict := c.ask(ctx, run, own), affinity.NotFound
		isMiss := answer.IsNotFound()
		if isMiss {
			verdict = route.Denied()
		}
		// Upstreams may share their tasks. If they count their ids, each has its own task of this one.
		isOthers := run.Upstream != "" && answer.Upstream != run.Upstream && !route.IsHome
		if verdict != affinity.NotFound || isOthers && (isMiss || answer.HasTask() && a2a.MayBeReused(run.TaskID)) {
			answer.Strayed, answer.Error, answer.Failed, answer.Problem = true, nil, nil, errStrayed
		}
		switch {
		case ctx.Err() != nil:
			return answer
		case answer.IsWorthRepeating() && route.CanAskAnother():
		case answer.Strayed && !route.IsUsed && tries < maxStrays:
			time.Sleep(rand.N(strayJitter)) //nolint:gosec // Jitter keeps no secret.
		default:
			return answer
		}
		answer.Release()
	}
}

func (c *Client) ask(ctx context.Context, run Run, own ownCall) *Answer {
	if own.operation == a2a.Get {
		c.OnGet()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A context with a deadline would make Caddy count the agent as unhealthy.
	defer time.AfterFunc(getLimit, cancel).Stop()

	request, call := own.request, c.Call
	call.Operation, call.Guessed = own.operation, false
	sink := c.newCollector(&call)
	try := &attempt.Attempt{Header: http.Header{}, Through: c.Through, Own: &attempt.Own{Method: request.Method, URL: request.URL, Body: request.Body, SetCookies: run.SetCookies}}
	try.EditHeader = func(header http.Header) {
		a2a.AskForWholeTask(header)
		a2a.RemoveTimeout(header) // It was for the caller's own call.
	}
	try.Run(ctx, c.Request, sink)

	answer := sink.answer(ctx, try)
	if answer.HasTask() && (answer.Task.Kind != a2a.TaskContent || answer.Task.TaskID != run.TaskID) {
		answer.Failed, answer.Problem = nil, errOtherTask
	}
	return answer
}
