package recoverer

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Tasks implements [stage.Agent]. read.go has its gets and subscribes, and stop.go the calls that end a recovery.
type Tasks struct {
	Next       stage.Agent
	Supervisor *recovery.Supervisor
	Finder     affinity.Finder
	Following  *follow.Options
	// RerunsStalls says that a task which was canceled for a stall may be run again.
	RerunsStalls bool
}

// Do implements [stage.Agent].
func (s *Tasks) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if !applies(&request) {
		return s.Next.Do(ctx, request)
	}
	return func(yield func(*stage.Event) bool) {
		request.Reading.Plain = true
		isKept := request.IsOwn() || request.Exchange.Body().Keeping == a2a.Whole
		if changes := retargeting(ctx, s.Supervisor.Ledger, request.Call); isKept { // A larger turn goes to the context that it names.
			request.Changes.TaskIDs = changes.TaskIDs
			request.Changes.ContextID = changes.ContextID
		}
		if request.Changes.ContextID != "" {
			request.PublicContext = cmp.Or(request.PublicContext, request.Call.ContextID)
		}
		if !a2a.IsRecoverable(request.Call.TaskID) {
			stage.Forward(s.Next.Do(ctx, request), yield)
			return
		}
		s.open(ctx, &request, yield).serve(ctx)
	}
}

// retargeting looks up the tasks that a call refers to, and the context that it names.
// What cannot be looked up is left as it is, since the agent knows the first run too.
func retargeting(ctx context.Context, ledger *task.Ledger, call *a2a.Call) (changes a2a.Retargeting) {
	if a2a.Storable(call.ContextID) != "" {
		if current, _ := ledger.Context(ctx, call.ContextID); current != call.ContextID {
			changes.ContextID = current
		}
	}
	for _, id := range call.References {
		if !a2a.IsRecoverable(id) {
			continue
		}
		record, err := ledger.Lookup(ctx, id)
		if err != nil && !errors.Is(err, task.ErrUnreadable) {
			break // Each of the others might take as long to fail.
		}
		changes.TaskIDs = withAlias(changes.TaskIDs, record)
	}
	return changes
}

// withAlias leaves ids nil for as long as no id differs.
func withAlias(ids map[string]string, record task.Record) map[string]string {
	if record.CurrentID == record.PublicID {
		return ids
	}
	if ids == nil {
		ids = map[string]string{}
	}
	ids[record.PublicID] = record.CurrentID
	return ids
}

// namedTask is a call about a task that may have a record. It lasts for all attempts of the call.
type namedTask struct {
	*Tasks
	task *recovery.Task
	// isReported says that the call's effect on the recovery has been recorded.
	isReported bool
	access     access
	// isSettled says that a stop has found the task ended or waiting for input, so that no run can follow.
	isSettled bool
	// lostTo is set once the task has been found lost.
	lostTo string
	// session is that of the task's send, once its sender has asked outside it and been told "not found".
	session httpmsg.Session

	// The rest is of the current attempt.
	request *stage.Request
	yield   func(*stage.Event) bool
	client  *stage.Client
	// isDelivered says that the caller has had some of the response, and hasOutput that a stream has had output.
	isDelivered, hasOutput bool
}

// open reads the record of the task that an attempt names.
func (s *Tasks) open(ctx context.Context, request *stage.Request, yield func(*stage.Event) bool) *namedTask {
	n := stage.FindNote[namedTask](request.Notes)
	if n == nil {
		n = &namedTask{Tasks: s, task: s.Supervisor.Open(ctx, request.Call.TaskID, request.Record)}
		stage.AddNote(request.Notes, n)
	} else {
		n.task.Refresh(ctx)
	}
	n.request = request
	n.yield = yield
	n.client = request.Client(s.Next)
	n.isDelivered = false
	return n
}

// serve makes one attempt. If it sets an event aside, the record says what the caller gets in its place.
func (n *namedTask) serve(ctx context.Context) {
	if n.isStop() {
		if err := n.askStop(ctx); err != nil {
			n.yield(n.request.Exchange.NewResponse(n.request.Call).UnknownRun(classify.NotStarted))
			return
		}
	}
	n.pointAtCurrentRun(ctx)
	kept := n.pass(ctx, n.Next.Do(ctx, *n.request))
	switch {
	case kept == nil:
	case kept.Signal == stage.Follow:
		n.follow(ctx, kept.Response)
	case n.isStop():
		n.settleStop(ctx, kept)
	default:
		n.settleRead(ctx, kept)
	}
}

func (n *namedTask) pointAtCurrentRun(ctx context.Context) {
	request := n.request
	record := n.task.Record()
	request.Changes.TaskIDs = withAlias(request.Changes.TaskIDs, record)
	request.PublicID, request.PublicContext = publicIDs(record, request.PublicContext)
	if record.CurrentContext != "" && request.Call.ContextID == record.PublicContext {
		request.Changes.ContextID = record.CurrentContext
	}
	if !n.session.IsEmpty() {
		request.Session = n.session
	}
	request.Home = cmp.Or(record.Upstream, request.Home)
	if n.Finder.IsInUse() {
		run := n.currentRun(ctx)
		request.Home = run.Upstream
		request.HomeSince = run.Since
	}
	request.FollowsCuts = request.Call.Operation == a2a.Subscribe
	request.Reading.Output = request.Reading.Output || !n.isStop() && n.task.NeedsWork()
}

// publicIDs returns the ids that a response must show in place of the agent's. Each is empty if the two are the same.
func publicIDs(record task.Record, namedContext string) (taskID, contextID string) {
	if record.CurrentID != record.PublicID {
		taskID = record.PublicID
	}
	if record.CurrentContext != "" {
		return taskID, record.PublicContext
	}
	return taskID, namedContext
}

// pass reports each event to the record, and yields it. It stops at an event that must wait for the record, and returns that event.
func (n *namedTask) pass(ctx context.Context, events iter.Seq[*stage.Event]) (kept *stage.Event) {
	for event := range events {
		if event.Signal == stage.Follow {
			return event.Clone()
		}
		if event.Kind != frame.Filler {
			var mustWait bool
			event, mustWait = n.observe(ctx, event)
			if mustWait {
				return event.Clone()
			}
		}
		goesOn := n.deliver(event)
		if !goesOn || event.Signal == stage.End {
			break
		}
	}
	return nil
}

// observe returns the event for the caller, which may be another. mustWait says that the record must be consulted first.
func (n *namedTask) observe(ctx context.Context, event *stage.Event) (_ *stage.Event, mustWait bool) {
	switch {
	case n.request.Call.Operation == a2a.ReadPushConfig:
		return event, false
	case n.isStop():
		return n.observeStop(ctx, event)
	}
	return n.observeRead(ctx, event)
}

func (n *namedTask) deliver(event *stage.Event) (goesOn bool) {
	if event.Kind != frame.Filler {
		n.isDelivered = true
		if event.Error() == nil && event.Response.Status < http.StatusMultipleChoices {
			event.Response.Runs = n.task.Record().Attempts // Only a caller that is shown the task is told.
		}
	}
	return n.yield(event)
}

// deliverLast ends the response with an event that has been set aside. No retry may follow, since the record has judged the event.
func (n *namedTask) deliverLast(event *stage.Event) {
	event.IsFinal = true
	stage.Deliver(event, n.deliver)
}

// deliverAnswer ends the response with the task of an own get, in place of the response that was set aside.
func (n *namedTask) deliverAnswer(setAside *stage.Response, answer *stage.Answer) {
	for event := range n.request.Respond(setAside).Decode(answer.Body(), answer.Failed) {
		n.deliverLast(event)
		return
	}
}

// isAgentsWholeAnswer reports whether the event is the agent's, and all that the caller would get.
func (n *namedTask) isAgentsWholeAnswer(event *stage.Event) bool {
	return event.IsAgentsWholeMessage() && !n.isDelivered
}

// currentRun says where to find the task's current run, when no response has told.
func (n *namedTask) currentRun(ctx context.Context) stage.Run {
	record := n.task.Record()
	run := stage.Run{TaskID: record.CurrentID, Session: n.session}
	if record.Upstream == "" && n.Finder.IsInUse() {
		run.Upstream = n.Finder.Task(run.TaskID)
	}
	if run.Upstream == "" {
		run.Upstream, run.Since = n.task.Upstream(ctx)
	}
	return run
}
