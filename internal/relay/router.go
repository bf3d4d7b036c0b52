package relay

import (
	"cmp"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// router tells lb_policy a2a where a call belongs, and learns from the answer. Its methods need the request's lock.
type router struct {
	call  *call
	route affinity.Route
	// taskID and contextID are the agent's for those that the request names, and placement is that context's.
	taskID, contextID string
	placement         affinity.Placement
	// isSearching says that the route goes on into the next run.
	isSearching bool
	// knowsTask and knowsContext say that the current run has nothing more to teach.
	knowsTask, knowsContext bool
	// latest is the upstream that was last tried.
	latest string
}

// plan makes the route for the next attempt. It may let go of the lock to use the store.
func (r *router) plan() {
	c, finder := r.call, r.call.relay.finder
	if r.isSearching {
		r.isSearching = false
		return
	}
	r.taskID, r.contextID, r.route = c.a2a.TaskID, c.a2a.ContextID, affinity.Route{NamesTask: c.a2a.TaskID != ""}
	if u := c.recovery; u != nil {
		if r.contextID = cmp.Or(u.currentContext, r.contextID); u.named != nil {
			c.unlocked(func() {
				current := u.named.currentRun(c.ctx)
				r.taskID, r.route.Home = current.TaskID, current.Upstream
			})
		}
	}
	if r.route.NamesTask && r.route.Home == "" {
		r.route.Home = finder.Task(r.taskID)
	}
	if r.contextID != "" {
		c.unlocked(func() { r.placement = finder.Context(c.ctx, r.contextID) })
	}
	switch {
	case r.route.NamesTask:
		r.route.Guess = r.placement.Upstream
	case r.placement.Upstream != "":
		r.route.Home = r.placement.Upstream
	case c.a2a.Operation.Sends():
		r.route.Avoid = r.latest
	}
	if r.knowsTask, r.knowsContext = false, false; r.mustLocate() {
		client := c.client()
		known := r.route.Home
		c.unlocked(func() { client.Locate(c.ctx, r.taskID, &r.route) })
		if r.route.Home != known {
			finder.NoteTask(r.taskID, r.route.Home)
		}
	}
}

// mustLocate reports whether the call cannot find its task by itself: it is too large to be sent
// twice, or is about push configs, which agents take and list for tasks that they do not have.
func (r *router) mustLocate() bool {
	c := r.call
	isConfig := c.a2a.Operation == a2a.ReadPushConfig || c.a2a.Operation == a2a.ChangePushConfig
	return r.maySearch() && c.request.Isolated() && (isConfig || c.request.Body.Keeping() != attempt.Whole)
}

// maySearch reports whether the request may have to go to a further upstream.
// In a dry run it goes to one, whose answer the caller gets as it is.
func (r *router) maySearch() bool {
	return r != nil && r.call.a2a.TaskID != "" && !r.call.relay.dryRun
}

// watchesContext reports whether a response that has just begun may place a context.
func (r *router) watchesContext() bool {
	return r.route.IsUsed && (r.call.a2a.Operation.Sends() || r.route.NamesTask && !r.route.IsHome)
}

// observe learns from an event. It reports true if the call must go on to another upstream,
// and replaces a "not found" that cannot be trusted. It may let go of the lock to use the store.
func (r *router) observe(run *run, event *a2a.Event) (askNext bool) {
	c, failure := r.call, event.Error()
	if !r.route.IsUsed || run.own != nil || event.Kind == frame.Filler || r.knowsTask && r.knowsContext && failure == nil {
		return false
	}
	if r.latest = run.attempt.Upstream(); failure == nil {
		r.learn(run)
		return false
	}
	if !r.maySearch() || c.task.delivered || c.task.id != "" {
		return false
	}
	canRepeat := event.Kind == frame.Whole && c.request.Isolated() && c.request.Body.Keeping() == attempt.Whole && !c.a2a.Ambiguous && !c.callerLeft()
	if !failure.NotFound {
		// A send that an upstream has had goes on only after its "not found": any other repeat is for retry to allow.
		isUnanswered := failure.Class.Retryable() && (c.a2a.Operation.Repeatable() || event.FaultStatus != 0 && !run.attempt.Sent())
		r.isSearching = isUnanswered && canRepeat && r.route.CanAskAnother()
		return r.isSearching
	}
	switch verdict := r.route.Denied(); {
	case verdict == affinity.AskNext && canRepeat:
		r.isSearching = true
	case verdict != affinity.NotFound && event.Kind == frame.Whole:
		*event = homeUnreachable(cmp.Or(failure.TaskID, c.a2a.TaskID))
	case r.route.IsHome && c.a2a.Operation == a2a.Get: // Agents also say it of a push config that is not there, or of a subscribe to an idle task.
		c.relay.finder.NoteTask(r.taskID, "")
	}
	return r.isSearching
}

func (r *router) learn(run *run) {
	c, finder := r.call, r.call.relay.finder
	isOtherAPI := c.a2a.Guessed && c.task.stated == a2a.Unstated
	if run.response.Status >= http.StatusMultipleChoices || c.a2a.Operation == a2a.List || isOtherAPI {
		return
	}
	// Only an answer that shows the task proves that this upstream has it.
	if id := c.task.id; id != "" && !r.knowsTask {
		if r.knowsTask = true; !r.route.IsHome || id != r.taskID || c.recovery != nil {
			finder.NoteTask(id, r.latest)
		}
	}
	id, before := c.task.contextID, affinity.Placement{}
	if r.knowsContext = r.knowsContext || !r.watchesContext(); id == "" || r.knowsContext {
		return
	}
	if r.knowsContext = true; id == r.contextID {
		before = r.placement
	}
	if !c.a2a.Operation.Sends() {
		if finder.Recall(id) == "" { // A task that is read may be an old one of a context that has moved.
			finder.Remember(id, r.latest)
		}
		return
	}
	if finder.Remember(id, r.latest); finder.Ledger != nil {
		c.unlocked(func() { finder.Record(c.ctx, id, r.latest, before) })
	}
}

// homeUnreachable stands in for the "not found" of an upstream that may not be the task's.
func homeUnreachable(taskID string) a2a.Event {
	verdict := classify.Unreachable.Verdict(classify.NoEffect)
	failure := a2a.Failure{Verdict: verdict, TaskID: taskID, Text: "The replica of the agent that has the task could not be reached.", IsError: true}
	return a2a.Event{Failures: []a2a.Failure{failure}, FaultStatus: http.StatusServiceUnavailable}
}
