package recovery

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// This file keeps the stories that operators read. A write that fails loses a line of a story, or a task's place in the list.

// End is how a story ends: as a [task.Ending], or as one of these.
type End string

const (
	// EndAnswered is a wait for input, or any end of the task but a failure.
	EndAnswered End = "answered"
	// EndAccepted is a send that has been given a task which is under way.
	EndAccepted End = "accepted"
	// EndAbandoned is a send whose caller left while a run was under way.
	EndAbandoned End = "abandoned"
)

// failedRun describes the run that an event is about, once the event has been applied.
func (h *handle) failedRun(e *Event) FailedRun {
	r := &h.record
	if h.hasLostClaim(e) { // The event describes the run before.
		e = &Event{Failure: Failure{Verdict: UnknownOutcome}}
	}
	verdict := e.Failure.Verdict
	run := FailedRun{
		Run: task.Run{
			Number: r.Attempts, TaskID: e.Where.TaskID, Upstream: e.Where.Upstream, Began: e.Began, Ended: cmp.Or(e.Failure.At, time.Now()),
			Class: verdict.Class, Rule: cmp.Or(verdict.Rule, string(verdict.Source)),
		},
		PublicID: r.PublicID, MessageID: r.MessageID, ContextID: cmp.Or(r.PublicContext, a2a.Storable(e.Where.ContextID)), Verdict: verdict, IsRead: h.isRead,
	}
	if e.Origin != nil && (r.PublicID == "" || run.ContextID == "") {
		run.ContextID = a2a.Storable(cmp.Or(e.Origin.ContextID, e.Where.ContextID))
	}
	if sent := h.sent; sent != nil && r.Attempts == 0 {
		run.Number = sent.Tally.Attempts
		run.MessageID = sent.MessageID
		run.Began = sent.Saved
	}
	return run
}

// hasLostClaim reports whether the event has given up a run that another call was starting.
func (h *handle) hasLostClaim(e *Event) bool {
	return h.record.Ending == task.Lost && e.By != h.record.Claimant
}

// reasonFor returns a step's reason, or else why a reader that has no send has let a failure stand.
func reasonFor(e *Event, out Output) retry.Reason {
	switch {
	case out.Decision.Reason != "" || !out.IsJudged:
		return out.Decision.Reason
	case e.Failure.IsRetryable():
		return retry.NoSend
	}
	return retry.NotTransient
}

func addFailure(story *task.Story, failed FailedRun) {
	story.MessageID = cmp.Or(story.MessageID, failed.MessageID)
	story.ContextID = cmp.Or(story.ContextID, failed.ContextID)
	run := story.Run(cmp.Or(failed.Number, max(len(story.Runs), 1)))
	failed.Number = run.Number
	failed.Began = cmp.Or(run.Began, failed.Began).UTC()
	failed.Ended = failed.Ended.UTC()
	failed.TaskID = cmp.Or(failed.TaskID, run.TaskID)
	failed.Upstream = cmp.Or(failed.Upstream, run.Upstream)
	*run = failed.Run
}

func endStory(story *task.Story, end End, why retry.Reason) {
	story.End = string(end)
	story.Reason = string(why)
	story.Ended = time.Now().UTC()
	if last := len(story.Runs) - 1; end == EndAnswered && last >= 0 && story.Runs[last].Ended.IsZero() {
		story.Runs[last].Ended = story.Ended
	}
}

// updateStory brings a task's story and mark in line with a change to its stored record.
func (h *handle) updateStory(ctx context.Context, before task.Record, e *Event, out Output) {
	r := h.record
	hasEnded := h.record.Ending != before.Ending
	isRecovery := r.Latest > 0 || r.Phase != task.Running
	isReplaced := e.Kind == TaskCreated && before.IsStored() && r != before
	hasStarted := e.Kind == RunStarted && r.Run != before.Run
	if !out.IsJudged && !hasStarted && !isReplaced && (!hasEnded || !isRecovery) {
		return
	}
	ctx = context.WithoutCancel(ctx)
	if out.IsJudged && r.Ending == "" || hasEnded && isRecovery {
		_, _ = h.Ledger.UpdateActive(ctx, r.PublicID, h.Policy.MaxWait, func(task.Active) (mark task.Active) {
			if r.Ending == "" {
				mark = task.Active{ID: r.PublicID, Due: r.Due.UTC()}
			}
			return mark
		})
	}
	_, _ = h.Ledger.UpdateStory(ctx, r.PublicID, func(story task.Story) task.Story {
		story.ID = r.PublicID
		switch {
		case isReplaced:
			return task.Story{}
		case story.End == string(task.Failed) && r.Attempts == 0 && h.sent == nil:
			return story // The send's own call has told it, and knew more than this reader does.
		case out.IsJudged, h.hasLostClaim(e):
			addFailure(&story, h.failedRun(e))
		case hasStarted:
			run := story.Run(r.Attempts)
			run.TaskID = r.CurrentID
			run.Upstream = r.Upstream
			run.Began = before.Updated
		}
		switch {
		case r.Ending == "":
			story.End = ""
			story.Ended = time.Time{}
		case out.Result == ResultSuccess:
			endStory(&story, EndAnswered, "")
		case hasEnded && story.End == string(task.Stopped) && reasonFor(e, out) == retry.NoSend: // The stop is why there is none.
			endStory(&story, End(r.Ending), retry.Stopped)
		case hasEnded:
			endStory(&story, End(r.Ending), reasonFor(e, out))
		}
		return story
	})
}

// earlyRetries is the story of a send that has been retried before its caller has a task id, and so has no record.
type earlyRetries struct {
	story task.Story
	// isMarked says that the store may have a mark under the story's id, and isAnswered that [Series.Answered] has been called.
	isMarked, isAnswered bool
	// isStopped says that an operator stopped it while the run that named its task was being sent.
	isStopped bool
}

func (h *handle) noteEarlyRetry(e *Event, out Output) {
	if h.early == nil {
		h.early = &earlyRetries{story: task.Story{ID: "send-" + rand.Text()}}
	}
	if out.IsJudged {
		addFailure(&h.early.story, h.failedRun(e))
	}
	if ending := h.record.Ending; ending != "" {
		endStory(&h.early.story, End(ending), out.Decision.Reason)
	}
}

// Answered says that the caller is being told of a task, or that its call has ended without one. Only the first call counts.
func (s *Series) Answered(ctx context.Context, where Location, end End) {
	early := s.early
	if early == nil || early.isAnswered {
		return
	}
	early.isAnswered = true
	if (where.TaskID != "" || where.ContextID != "") && end != EndAbandoned {
		s.reporter.Retried(s.origin.MessageID, where, slices.Clone(early.story.Runs))
	}
	if s.Ledger == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	if early.isMarked {
		s.releaseMark()
		_, _ = s.Ledger.UpdateActive(ctx, early.story.ID, 0, func(mark task.Active) task.Active {
			early.isStopped = early.isStopped || mark.IsStopped
			return task.Active{}
		})
	}
	if early.isStopped && end == EndAccepted {
		end = End(task.Stopped)
	}
	story := &early.story
	if story.End == "" {
		run := story.Run(s.Tally().Attempts)
		run.TaskID = where.TaskID
		run.Upstream = where.Upstream
		run.Began = s.began.UTC()
		endStory(story, end, "")
	}
	if end == EndAbandoned {
		where = Location{} // The caller has none of the agent's ids.
	}
	story.ID = cmp.Or(where.TaskID, story.MessageID)
	story.ContextID = cmp.Or(a2a.Storable(where.ContextID), story.ContextID)
	s.storeStory(ctx)
}

// IsStopped reports whether an operator has ruled out a new run of the task that the caller has been told of.
func (s *Series) IsStopped() bool { return s.early != nil && s.early.isStopped }

// storeStory is for a send that has been retried and has no record.
func (s *Series) storeStory(ctx context.Context) {
	if early := s.early; early != nil && early.story.ID != "" {
		_, _ = s.Ledger.UpdateStory(context.WithoutCancel(ctx), early.story.ID, func(old task.Story) task.Story {
			if early.story.ID == early.story.MessageID && old.ID != old.MessageID {
				return old // A caller chooses its message's id, which may be some task's.
			}
			return early.story
		})
	}
}
