package relay

import (
	"cmp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// revealHidden is the part of [run.reveal] for a failure that is reported as an answer.
func (r *run) revealHidden(event *a2a.Event) {
	c, t := r.call, &r.call.task
	operation := c.a2a.Operation
	isDocument := !r.response.IsStream()
	if operation != a2a.Get && operation != a2a.Subscribe && !operation.Sends() || len(event.Failures) > 0 || r.failures > 0 || len(event.Bytes) == 0 {
		return
	}
	if isDocument && !event.Progress.Done() {
		r.withholdSuspectOutput(event)
		return
	}
	if t.output == nil {
		t.output = c.relay.hidden.NewOutput(&r.response)
		t.output.WasSent = c.intake.wasSent
		t.output.WatchesErrors = c.relay.redactor != nil && !isDocument
	}
	if event.Kind == frame.Whole && t.output.Skips(event.Bytes) {
		return
	}
	var content a2a.Content
	err := event.Problem
	if event.Kind == frame.Whole && err == nil {
		content, err = c.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	}
	if event.Kind != frame.Whole || err != nil || content.Kind == a2a.OtherContent {
		t.output.AddUnread()
		return
	}
	switch t.output.Add(&content); {
	case content.Kind == a2a.MessageContent && !t.hasEvents && operation.Sends():
		if failure := t.output.Error(); failure != nil {
			*event = *errorInPlaceOfReply(failure)
		}
	case event.NotFinal && t.output.IsEmpty(): // The answer may follow.
	// The path of a guessed call may be another API's, whose jobs complete too.
	case content.State == a2a.Completed && (!c.a2a.Guessed || content.ContextID != ""):
		if failure := r.judgeCompleted(event, &content); failure != nil {
			failure.TaskID = cmp.Or(event.TaskID, t.id)
			r.patchEvent(event, a2a.Patch{Failure: *failure, KeepsMessage: true})
			event.Output = failure.HasOtherOutput || content.ShowsToolCall()
		}
	}
}

// judgeCompleted reads the whole task if the response may not have shown all that matters.
func (r *run) judgeCompleted(event *a2a.Event, content *a2a.Content) *a2a.Failure {
	c, seen := r.call, r.call.task.output
	failure, isStream := seen.Failure(), r.response.IsStream()
	sawAll := c.a2a.Operation.Sends() && c.a2a.TaskID == "" && (isStream || !c.a2a.TrimsHistory)
	switch {
	case c.relay.dryRun && (sawAll || c.a2a.Operation == a2a.Get && !c.a2a.ReadsStatusOnly):
		return failure
	case c.relay.dryRun, !c.request.Isolated():
		return nil
	case failure != nil && (sawAll && !isStream && hasHistory(content) || hidden.IsSure(failure)):
		return failure
	case failure == nil && (!isStream || content.Message.Exists() || !seen.MayLackReason() && (sawAll || !seen.IsShort())):
		return nil
	}
	answer := r.getUnrevealed(event.TaskID)
	defer answer.Release()
	if !answer.HasTask() || answer.Trimmed {
		if !sawAll {
			return nil
		}
		return failure
	}
	whole := c.relay.hidden.OutputOf(answer.Response, &answer.Task)
	if answer.Task.State == a2a.Completed {
		return seen.FailureWith(whole)
	}
	if failure == nil || !sawAll || whole.Outweighs(failure) { // The agent's store lags.
		return nil
	}
	return failure
}

// revealListed is revealHidden for a list. That may leave out a task's answer, so a
// task with no output passes, and one that shows a cause is judged from a get.
func (r *run) revealListed(event *a2a.Event) {
	c, judge := r.call, r.call.relay.hidden
	if event.Kind != frame.Whole || event.Problem != nil || event.Error() != nil || len(event.Bytes) == 0 || !c.request.Isolated() || c.relay.dryRun {
		return
	}
	var found []a2a.Failure
	var isAgentDown bool
	patched, err := c.a2a.Dialect.PatchList(&r.response, event.Bytes, func(task *a2a.Content) *a2a.Patch {
		if c.relay.hasSuspectOutput(&r.response, task) {
			return &withoutOutput
		}
		if task.State != a2a.Completed || isAgentDown || !judge.OutputOf(&r.response, task).ShowsCause() || task.TaskID == "" || c.a2a.Guessed && task.ContextID == "" {
			return nil
		}
		answer := r.getUnrevealed(task.TaskID)
		defer answer.Release()
		if isAgentDown = answer.IsWorthRepeating() || c.ctx.Err() != nil; !answer.HasTask() || answer.Trimmed || answer.Task.State != a2a.Completed {
			return nil
		}
		failure := judge.OutputOf(answer.Response, &answer.Task).Failure()
		if failure == nil {
			return nil
		}
		failure.TaskID = task.TaskID
		found = append(found, *failure)
		return &a2a.Patch{State: a2a.Failed, Failure: *failure, KeepsMessage: true}
	})
	if err == nil && patched != nil {
		event.Bytes, event.Changed, event.Failures = patched, true, append(event.Failures, found...)
	}
}

// getUnrevealed reads a task as the agent has it: the run's own, if taskID is empty. It lets go of the request's lock.
func (r *run) getUnrevealed(taskID string) (answer *upstream.Answer) {
	c := r.call
	client, target := c.client(), r.target()
	client.Reveal, target.TaskID = nil, cmp.Or(taskID, target.TaskID)
	c.unlocked(func() { answer = client.Get(c.ctx, target) })
	return answer
}

func hasHistory(task *a2a.Content) bool {
	for range task.History {
		return true
	}
	return false
}

func (v revealer) revealHidden(answer *upstream.Answer) {
	c := v.call
	if c.relay.hasSuspectOutput(answer.Response, &answer.Task) {
		_ = answer.Patch(withoutOutput) // It has just been read as a task.
	}
	if answer.Task.State != a2a.Completed || answer.Trimmed {
		return
	}
	whole := c.relay.hidden.OutputOf(answer.Response, &answer.Task)
	c.request.Lock()
	defer c.request.Unlock()
	if failure := cmp.Or(c.task.output, whole).FailureWith(whole); failure != nil {
		failure.TaskID = answer.Task.TaskID
		_ = answer.Patch(a2a.Patch{State: a2a.Failed, Failure: *failure, KeepsMessage: true}) // It has just been read as a task.
	}
}
