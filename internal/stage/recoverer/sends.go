// Package recoverer has the stages for the option recover, under which a caller keeps its task's id when the task is run again.
//
// [Sends] stands outside the stage that retries. It lets a stream's series outlive its first run, and saves a send whose caller will poll.
// [Tasks] stands inside that stage. It points each attempt at the current run of the task that it names, and tells the record what the agent shows.
//
// Neither decides anything: [recovery.Step] does, on the stored record. They promise that the record hears
// only of what the agent has shown this caller, and that no end is shown which a later run may have replaced.
//
// Start with [Tasks.Do], and then read.go.
//
// # Corner cases
//
// Before a cancel, a push config or a continuing turn is forwarded, the task is read as that caller. If the agent shows it, no run starts until
// the call is answered. If the agent refuses the get or the call, or supports no push notifications, the recovery goes on.
// The caller gets unknown-run if such a call may have missed a run that was starting, or if its right to read the task could not be checked.
//
// If a new run is slow to name its task, gets show a working task for up to 10 minutes, and a cancel waits up to 10 s. The run is lost 30 s after
// its Caddy has died. A message with which a new run has answered is available over another binding only if it is plain text.
//
// A subscriber who began before a new run follows that run with gets. A list's contextId filter is mapped. A task is not shown as lost once an end has been
// shown. Without lb_policy a2a, its upstream has left once the proxy's gets have missed it for two minutes, and no other call has reached it.
//
// If a task is streamed through one Caddy and polled through another, and the poll sees a transient failure first, the poll waits
// a second for the stream to claim a new run. After that, both callers get the failure.
//
// A new run has its sender's headers, address and TLS state, and the cookies and session headers that the agent's first answer set. It also has Caddy's vars, and
// the placeholders that the later handlers used the first time. The send's own stream does not get a new run's task event, its return to submitted, or its SSE id lines.
// A polled task is lost once the upstream that took the task has said "not found" three times in a row.
package recoverer

import (
	"cmp"
	"context"
	"iter"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Sends implements [stage.Agent].
type Sends struct {
	Next       stage.Agent
	Supervisor *recovery.Supervisor
}

// applies reports whether the ids in a call can be mapped. If they can, it isolates the request.
func applies(request *stage.Request) bool {
	call := request.Call
	return request.Origin != stage.ForProxy && call.Operation != "" && call.Version != a2a.V01 && request.Exchange.Isolate()
}

// Do implements [stage.Agent].
func (s *Sends) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if !request.Call.Operation.Sends() || request.Call.TaskID != "" || !applies(&request) {
		return s.Next.Do(ctx, request)
	}
	request.Series = new(recovery.Series)
	return func(yield func(*stage.Event) bool) {
		var seen stage.Summary
		for event := range s.Next.Do(ctx, request) {
			if seen.TaskID == "" && seen.ContextID == "" && event.Kind != frame.Filler {
				isFirst := !seen.HasEvents
				seen.Note(event)
				if seen.TaskID != "" || seen.ContextID != "" {
					s.announce(ctx, &request, event, isFirst)
				}
			}
			if !yield(event) {
				return
			}
		}
	}
}

// announce is for the event that tells a send's caller of its new task. isFirst says that the caller has had no other event.
func (s *Sends) announce(ctx context.Context, request *stage.Request, event *stage.Event, isFirst bool) {
	call := request.Call
	response := event.Response
	where := recovery.Location{TaskID: a2a.Storable(event.TaskID), ContextID: event.ContextID, Upstream: response.Upstream}
	s.Supervisor.Created(ctx, recovery.NewTask{Where: where, Origin: s.Supervisor.OriginOf(call), PublicContext: response.PublicContext}, request.Record)

	told := where
	told.ContextID = cmp.Or(response.PublicContext, where.ContextID)
	end := recovery.EndAccepted
	if event.Progress.Done() {
		end = recovery.EndAnswered
	}
	request.Series.Answered(ctx, told, end)

	switch {
	case !call.IsNewSend() || !s.Supervisor.Recovers(call) || !a2a.IsRecoverable(where.TaskID) || !isFirst || len(event.Failures) > 0:
	case response.IsStream():
		request.Series.Publish(told)
	case event.Kind == frame.Whole && event.Progress == a2a.Running && event.MayRunAgain && !request.Series.IsStopped():
		request.Record.SavedSend(s.save(ctx, request, response, where))
		if !s.Supervisor.Policy.Idempotent && event.ShowsWork() {
			s.Supervisor.Open(ctx, where.TaskID, request.Record).Worked(ctx)
		}
	}
}

// save keeps a send whose caller will poll.
func (s *Sends) save(ctx context.Context, request *stage.Request, response *stage.Response, where recovery.Location) task.Place {
	send, err := request.Exchange.Save(response.Session)
	if err != nil {
		request.Record.NotRunAgain(err)
		return task.Nowhere
	}
	send.Route = s.Supervisor.Route()
	send.Upstream = where.Upstream
	send.ContextID = a2a.Storable(where.ContextID)
	send.Tally = request.Series.Tally()
	send.Tally.Deadline = request.DeadlineWithin(request.Call.Remaining) // A gRPC timeout was for this call alone.
	return s.Supervisor.Ledger.Save(ctx, where.TaskID, send)
}
