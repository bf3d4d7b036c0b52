package relay

import (
	"cmp"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// maxUnreadStatus is small enough not to count toward max_memory.
const maxUnreadStatus = 2 << 10

// taskState is what the events so far have said of the call's task.
type taskState struct {
	// id and contextID are the agent's, for the current run.
	id, contextID string
	progress      a2a.Progress
	// stated is the progress of the latest event that had any. progress also allows for what may follow.
	stated a2a.Progress
	// hasEvents says that the current run has had one.
	hasEvents bool
	// ended says that the stream has had the event that ends it.
	ended bool

	// hasSaid says that an event has had an artifact or a message.
	hasSaid bool
	// hasWorked says that the run has done something that another would repeat. Under recover, that is
	// a tool call or output, and otherwise also a message that only reports progress.
	hasWorked bool
	// hasOutput says that the caller has had something which rules a new run out, even under recover.
	hasOutput bool
	// delivered says that the caller has been sent some of the response, and released that the request has been freed for that reason.
	delivered, released bool
	// seen is nil unless the response is a stream that can be resumed.
	seen *resume.Seen
	// output is nil unless the run may hide a failure.
	output *hidden.Output
}

// startNextRun keeps only what the caller has been sent, which under recover may be something.
func (t *taskState) startNextRun() {
	if !t.delivered || t.seen == nil {
		t.forgetSeen()
		*t = taskState{}
		return
	}
	t.seen.NewRun()
	*t = taskState{delivered: true, seen: t.seen}
}

// isEndedBy reports whether a task has come to an end that the stream should have told of.
func (t *taskState) isEndedBy(task *a2a.Content) bool {
	return task.State.IsTerminal() || t.seen != nil && t.seen.IsEndedBy(task)
}

func (t *taskState) forgetSeen() {
	if t.seen != nil {
		t.seen.Release()
	}
}

// note records what an event says of the task.
func (r *run) note(event *a2a.Event) {
	c, t := r.call, &r.call.task
	if event.Problem != nil {
		c.record.PassedThrough(event.Problem)
	}
	t.hasEvents = t.hasEvents || event.Kind != frame.Filler || event.Problem != nil
	t.id, t.contextID = cmp.Or(t.id, event.TaskID), cmp.Or(t.contextID, event.ContextID)
	if c.relay.patience != 0 && event.Kind != frame.Filler && len(event.Bytes) > 0 && event.Error() == nil {
		r.noteContent(event)
	}
	t.stated, t.progress = cmp.Or(event.Progress, t.stated), t.progress.After(event, c.a2a.Bound && c.a2a.Operation.Sends())
	t.hasSaid, t.hasWorked = t.hasSaid || event.Output, t.hasWorked || event.Output && !c.recovers()
	if event.Progress > a2a.Replied {
		t.ended = !event.NotFinal || len(event.Failures) > 0
	}
	for i := range event.Failures {
		failure := &event.Failures[i]
		failure.TaskID = cmp.Or(r.response.PublicID, failure.TaskID, t.id)
		if c.recovery != nil {
			failure.TaskID = cmp.Or(c.recovery.publicID, failure.TaskID)
		}
		r.failed = r.failed || failure.IsError || c.a2a.Operation.Sends()
		r.failures++
	}
}

// noteContent keeps track of what a stream's caller has been sent, and of the work that a send's task has done.
func (r *run) noteContent(event *a2a.Event) {
	c, t := r.call, &r.call.task
	isStream, isFailure := r.response.IsStream(), len(event.Failures) > 0
	switch {
	case !c.recovers() && (!isStream || c.relay.dryRun), !isStream && !c.isNewSend():
		return
	case isStream && event.Kind == frame.Whole && event.Problem == nil && !isFailure && (r.deferStatus(event) || t.seen.NoteChunk(event.Bytes)):
		return
	case isStream && (event.Progress != a2a.Unstated || event.Kind != frame.Whole):
		r.noteDeferredStatus()
	}
	var content a2a.Content
	err := event.Problem
	if event.Kind == frame.Whole && err == nil {
		content, err = c.a2a.Dialect.ReadContent(&r.response, event.Bytes)
	}
	if event.Kind != frame.Whole || err != nil {
		if t.hasWorked, t.hasOutput = true, true; isStream {
			t.seen.Lose()
		}
		return
	}
	if r.response.PublicID == "" {
		t.id = cmp.Or(t.id, content.TaskID)
	}
	if t.contextID = cmp.Or(t.contextID, content.ContextID); c.recovers() && !t.hasOutput {
		t.hasWorked = t.hasWorked || content.ShowsWork(event.Failure(), r.response.Progress)
		isReply := content.Kind == a2a.OtherContent || content.Kind == a2a.MessageContent
		t.hasOutput = isStream && !isFailure && (content.HasArtifacts() || content.State == a2a.Waiting || isReply)
	}
	// A failure may be withheld. If it is not, nothing follows it.
	if isStream && r.continueStream(event, &content) && !isFailure {
		t.seen.Note(&content)
		t.hasOutput = t.hasOutput || t.seen.HasStatusOutput()
	}
}

// deferStatus keeps a status update unread, and reports whether it did. Once some
// status text has been output, only the last before a cut matters.
func (r *run) deferStatus(event *a2a.Event) bool {
	c := r.call
	if !event.StatusOnly || len(event.Bytes) > maxUnreadStatus || !c.task.seen.HasStatusOutput() || c.recovers() || r.own != nil {
		return false
	}
	r.unreadStatus = append(r.unreadStatus[:0], event.Bytes...)
	return true
}

func (r *run) noteDeferredStatus() {
	if len(r.unreadStatus) == 0 {
		return
	}
	c := r.call
	if content, err := c.a2a.Dialect.ReadContent(&r.response, r.unreadStatus); err == nil && content.Kind == a2a.StatusContent {
		c.task.seen.Note(&content)
	} else {
		c.task.seen.Lose() // Any artifacts in it would be noted after the events that followed.
	}
	r.unreadStatus = r.unreadStatus[:0]
}

// continueStream rewrites a later run's opening events, since a caller gets one task event and no step back
// to submitted. It reports whether anything of the event is left.
func (r *run) continueStream(event *a2a.Event, content *a2a.Content) bool {
	c := r.call
	switch {
	case r.response.PublicID == "" || !c.task.delivered:
		return true
	case content.Kind == a2a.TaskContent:
		missing, err := c.task.seen.Missing(content)
		if err != nil {
			return true
		}
		event.Bytes = nil
		for update := range missing {
			if update.Kind != a2a.StatusContent || !content.Submitted {
				event.Bytes = append(event.Bytes, c.a2a.Dialect.EncodeUpdate(&c.a2a, update)...)
			}
		}
	case content.Submitted:
		event.Bytes = nil
	}
	return len(event.Bytes) > 0
}

// newFailures leaves out repeats: only a list has more than one failure, but a stream may report its one twice.
func (r *run) newFailures(event *a2a.Event) []a2a.Failure {
	switch {
	case r.call.a2a.Operation == a2a.List || len(event.Failures) == 0:
		return event.Failures
	case r.failures == len(event.Failures):
		return event.Failures[:1]
	}
	return nil
}

// ownFailure returns the event's failure if the call itself has failed by it. To have read a failed task is a success.
func (r *run) ownFailure(event *a2a.Event) *a2a.Failure {
	if failures := r.newFailures(event); len(failures) > 0 && (failures[0].IsError || !r.call.a2a.Operation.Repeatable()) {
		return &failures[0]
	}
	return nil
}

// recordFailures records the failures that the caller gets.
func (r *run) recordFailures(event *a2a.Event) {
	failures := r.newFailures(event)
	if len(failures) > 0 {
		r.call.recordTask()
	}
	for i := range failures {
		r.call.record.Failure(&failures[i])
	}
	if len(failures) > 0 && !failures[0].IsError && r.call.logsPolledFailures() {
		r.logPolledFailure(event, failures[0].Verdict)
	}
}

// logsPolledFailures reports whether the call may show a task that has failed where plain retry cannot reach it: after its send was answered.
func (c *call) logsPolledFailures() bool {
	return c.relay.supervisor != nil && !c.recovers() && (c.a2a.Operation == a2a.Get || c.a2a.Operation == a2a.Subscribe)
}

func (r *run) logPolledFailure(event *a2a.Event, verdict classify.Verdict) {
	reason := retry.NotTransient
	if verdict.Class.Retryable() {
		reason = retry.Delivered
	}
	run := task.Run{TaskID: a2a.Storable(event.TaskID), Upstream: r.attempt.Upstream()}
	r.call.record.FoundFailed(recovery.FailedRun{Run: run, PublicID: event.TaskID, ContextID: a2a.Storable(event.ContextID), Verdict: verdict}, reason)
}

func (r *run) countRetry() {
	if r.number > 1 {
		r.call.record.RetryEnded(r.failed || r.attempt.Err != nil || r.ending == aborted)
	}
}
