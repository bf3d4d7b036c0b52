package recovery

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// Series is the attempts that one call makes itself. Its record is stored only once the caller
// knows the task's id. Without recover that never happens, and no method but Await blocks.
type Series struct {
	handle
	origin Origin
	// publicContext is the context id that the caller was given with the public id.
	publicContext string
	// failure is the event by which the latest attempt has failed.
	failure Event
	// began is when the latest attempt was sent.
	began time.Time
	// isJudged says that the gate has been told how the attempt went.
	isJudged bool
	// claim is set from the start of a stream's new run until its fate is stored. hasFate says that it has been told.
	claim   *claim
	hasFate bool
	// mayBeStored says that a write of the record has been tried.
	mayBeStored bool
	isFinished  bool
	// keptMark is the id of the mark that is renewed until stopMark is called, or "".
	keptMark string
	stopMark func()
}

// Begin starts the series of a call that began at started.
func (s *Series) Begin(supervisor *Supervisor, reporter Reporter, started time.Time) {
	s.Supervisor = supervisor
	s.reporter = reporter
	s.record = task.NewRecord("")
	s.began = started
}

// Describe says what the call is, which may be known only once its first attempt is under way.
func (s *Series) Describe(origin Origin) {
	if s.record.Attempts == 0 && s.record.PublicID == "" {
		s.origin = origin
		s.isRead = origin.Kind == retry.Read
		s.isPlain = s.isRead || origin.IsPlain
		s.origin.Tally.Attempts = 1
	}
}

// Tally is what the call has used of its limits.
func (s *Series) Tally() task.Tally {
	if s.record.Attempts == 0 {
		return s.origin.Tally
	}
	return s.record.Tally
}

// HasAttemptsLeft reports whether the current attempt may not be the last.
func (s *Series) HasAttemptsLeft() bool { return s.Tally().Attempts < s.policy().Attempts }

// PublicID is the task id that the caller knows, or "".
func (s *Series) PublicID() string { return s.record.PublicID }

// PublicContext is the context id that the caller was given with [Series.PublicID].
func (s *Series) PublicContext() string { return s.publicContext }

// IsStored reports whether Fail may use the store.
func (s *Series) IsStored() bool { return s.mayBeStored }

// Publish says that the caller's stream is being given the id of the current run. Nothing is stored yet.
func (s *Series) Publish(where Location) {
	s.origin.Tally = s.Tally()
	s.record = task.NewRecord(where.TaskID)
	s.publicContext = where.ContextID
	if s.Group != nil {
		s.Group.streams.Store(where.TaskID, where.Upstream)
	}
}

// Healthy says that the current attempt has made output, or ended well.
func (s *Series) Healthy() {
	if !s.isJudged && s.waitsForGate() {
		s.isJudged = true
		s.Gate.Healthy(s.ticket, time.Now())
	}
}

// Fail judges the current attempt. Unless the effect is Nothing, call Await once the attempt has ended.
func (s *Series) Fail(ctx context.Context, where Location, failure Failure) Output {
	if s.waitsForGate() && failure.Verdict.Class.Retryable() {
		s.isJudged = true
		s.Gate.Failed(s.ticket, time.Since(s.began))
	}
	failure.At = time.Now()
	if s.IsExiting() {
		failure.Obstacle = retry.Exiting
	}
	s.failure = Event{Kind: RunFailed, Run: s.record.Latest, Where: where, Failure: failure, Began: s.began, Origin: &s.origin, IsFromStream: s.record.PublicID != ""}
	s.endClaim(ctx)
	s.roll = s.jitter()
	_, out := s.preview(s.failure)
	if out.Do == Wait && !s.waitsForGate() {
		// A plain retry is paid for now, so that a caller whose retry cannot be paid for is not kept waiting.
		payment := effects{handle: &s.handle, event: s.failure}
		payment.perform(ctx, AskGate)
		s.failure = payment.event
	}
	e := &s.failure
	if out.Do != Nothing && e.Failure.Obstacle != retry.BudgetSpent {
		return out
	}
	if s.mayBeStored {
		if stored, err := s.apply(context.WithoutCancel(ctx), *e, writeLimit); err == nil {
			return stored
		}
	}
	// With no record, other calls find by themselves that no run follows.
	return s.applyUnstored(e)
}

// Rehearse is Fail for a dry run. It leaves out the gate, and takes a task that would be read for one that did nothing.
func (s *Series) Rehearse(where Location, failure Failure) retry.Decision {
	if failure.Work == retry.UnknownWork {
		failure.Work = retry.NoWork
	}
	_, out := s.preview(Event{Kind: RunFailed, Where: where, Failure: failure, Origin: &s.origin})
	return out.Decision
}

// Await waits until the effect is Start, or Nothing. inspect reads the failed run's whole task.
// It fails if the store has been out of reach for all of max_wait, so that other calls may yet show the task as working.
func (s *Series) Await(ctx context.Context, inspect func(context.Context) Inspection) (Output, error) {
	w := waiter{series: s, effects: effects{handle: &s.handle, event: s.failure, inspect: inspect}}
	w.giveUp = time.Now().Add(s.policy().MaxWait - s.Tally().Waited)
	if deadline := s.Tally().Deadline; !deadline.IsZero() && deadline.Before(w.giveUp) {
		w.giveUp = deadline
	}
	s.Gate.Forget(s.ticket)
	s.ticket = nil
	if s.record.PublicID == "" && !s.isRead {
		s.Gate.waiting.addUnstored(1)
		defer s.Gate.waiting.addUnstored(-1)
	}
	stopRenewals := s.keepWait(ctx)
	out, err := w.run(ctx)
	stopRenewals()
	if out.Do != Start {
		s.returnTicket()
		return out, err
	}
	s.began = time.Now()
	s.isJudged = false
	if s.ticket != nil {
		s.Gate.Watch(s.ticket, s.began)
	}
	if s.record.IsStored() {
		s.claim = s.keepClaim(ctx)
		s.hasFate = false
		s.keepMark(ctx, s.record.PublicID)
	}
	return out, err
}

// keepWait shows other Caddys that a stream is still there to start its next run, until stop is called.
func (s *Series) keepWait(ctx context.Context) (stop func()) {
	if !s.failure.IsFromStream || s.Ledger == nil {
		return func() {}
	}
	own := s.handle
	renewal := Event{Kind: StillWaiting, Run: s.failure.Run}
	return waitLease.Keep(func() {
		_, _ = own.apply(ctx, renewal, writeLimit) // The next renewal tries again.
	})
}

// Started records the task of a stream's new run. A store that fails holds the stream up for a while, and the write then goes on in the background.
func (s *Series) Started(ctx context.Context, where Location) {
	s.tellFate(ctx, Event{Kind: RunStarted, Where: where})
}

// Replied is Started for a new run that has answered with a message.
func (s *Series) Replied(ctx context.Context, where Location, reply *task.Reply) {
	s.tellFate(ctx, Event{Kind: RunReplied, Where: where, Reply: reply})
}

func (s *Series) tellFate(ctx context.Context, fate Event) {
	if s.NeedsTask() {
		fate.Origin = &s.origin
		s.claim.fate <- fate
		s.hasFate = true
		s.endClaim(ctx)
	}
}

// NeedsTask reports whether Started has yet to be called.
func (s *Series) NeedsTask() bool { return s.claim != nil && !s.hasFate }

func (s *Series) endClaim(ctx context.Context) {
	if s.claim == nil {
		return
	}
	if !s.hasFate {
		close(s.claim.fate)
		s.claim = nil
	} else if s.claim.await(ctx, lease.Claim.Length) {
		s.record = s.claim.record
		s.claim = nil
	}
}

// Finish says that the stream's task has ended well, or waits for input. Once it returns, gets show that too.
func (s *Series) Finish(ctx context.Context) {
	s.isFinished = true
	s.endClaim(ctx)
}

// Close ends the series.
func (s *Series) Close(ctx context.Context) {
	s.releaseMark()
	if s.ticket != nil {
		s.Gate.Forget(s.ticket)
	}
	if s.record.PublicID == "" || s.Group == nil {
		return
	}
	defer s.Group.streams.Delete(s.record.PublicID)
	if s.NeedsTask() {
		s.endClaim(ctx)
	}
	if !s.mayBeStored && s.record.Ending != "" {
		s.storeStory(ctx)
	}
	// While the claim's fate is still to be stored, the run must not be given up.
	if s.mayBeStored && s.record.Ending == "" && s.claim == nil {
		e := Event{Kind: StreamClosed, Run: s.record.Latest}
		if s.isFinished && s.record.Phase == task.Running {
			e.Kind = RunFinished
		}
		_, _ = s.apply(context.WithoutCancel(ctx), e, writeLimit) // Readers give it up when it is overdue.
	}
}

// Inspection is what a failed run's whole task shows.
type Inspection struct {
	Work        retry.Work
	IsContinued bool
	// RetryAfter is the wait that the agent asks for, if it has not shown the task.
	RetryAfter time.Duration
}

// UnknownOutcome is the verdict on a new run whose answer was lost.
var UnknownOutcome = classify.Verdict{Class: classify.Internal, Source: classify.SourceProxy, Rule: "run-lost", Outcome: classify.Unknown}
