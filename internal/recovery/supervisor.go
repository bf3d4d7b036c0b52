package recovery

import (
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// writeLimit bounds a change to a record for which a caller is kept waiting.
	writeLimit = 2500 * time.Millisecond
	// patientLimit bounds one try of a change that is tried until it is stored. It is well inside a claim's lease.
	patientLimit = 10 * time.Second
	// storePause is about how long such a change waits between its tries.
	storePause = 500 * time.Millisecond
)

// Supervisor performs the effects of [Step] for one directive.
type Supervisor struct {
	// Policy is for sends, and ReadPolicy for other calls and for sends that get only plain retry.
	Policy, ReadPolicy retry.Policy
	Budget             Budget
	Gate               *Gate
	// HasRecover says that the directive has recover, even if only for a dry run.
	HasRecover bool
	// Ledger and Group are nil without recover, and in a dry run.
	Ledger *task.Ledger
	Group  *Group
	// Route identifies the directive among those of its name. It must not be called before the configuration has loaded.
	Route func() string
	// Exiting is closed when the process begins to exit.
	Exiting <-chan struct{}
	// Jitter returns a number in [0, 1) for a task, or for a call that has none yet. Nil is math/rand.
	Jitter func(publicID string) float64

	hasLeft atomic.Bool
}

// Reporter is told what is decided for one call. It must be safe for concurrent use.
type Reporter interface {
	// Decided reports whether a run that has failed is followed by another.
	Decided(run FailedRun, decision retry.Decision)
	// FoundFailed reports a first run that only a read has shown as failed. Its send may have reported it too.
	FoundFailed(run FailedRun, reason retry.Reason)
	// Retried reports the ids that a send's caller has been given at last, with the runs that failed before there were any.
	Retried(messageID string, where Location, failed []task.Run)
	Recovered(record *task.Record, result Result)
	CurrentTask(id string)
	NotRunAgain(cause error)
}

// FailedRun is a run, or an attempt at a read, with every id by which it may be looked for.
type FailedRun struct {
	task.Run
	// PublicID is empty if the caller has none yet.
	PublicID, MessageID, ContextID string
	Verdict                        classify.Verdict
	IsRead                         bool
}

// IsExiting reports whether the process has begun to exit.
func (s *Supervisor) IsExiting() bool {
	select {
	case <-s.Exiting:
		return true
	default:
		return false
	}
}

// sleep returns early if ctx ends, or the process begins to exit.
func (s *Supervisor) sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-s.Exiting:
	}
}

// handle is one call's hold on a record. It is for one goroutine at a time.
type handle struct {
	*Supervisor
	reporter Reporter
	isRead   bool
	// isPlain says that the call has the limits of plain retry, as a read does.
	isPlain bool
	// record is as this call last saw it. One with no PublicID is never stored.
	record task.Record
	// token is empty until the call has an event to report.
	token string
	// ticket is the gate's for the latest run. A first run has none.
	ticket *Ticket
	// roll is the jitter of the latest failure's wait.
	roll float64
	// sent is the task's saved send, if a failure has been read that did not need it.
	sent *task.Send
	// early has the runs of a send whose caller has no task id yet. It is nil in other calls, and until one has failed.
	early *earlyRetries
}

// waitsForGate is false where a retry that the budget cannot pay for at once is not made.
func (h *handle) waitsForGate() bool { return h.Ledger != nil && !h.isPlain }

// policy follows a reload that has lowered the attempts, or taken recover away.
func (h *handle) policy() retry.Policy {
	if h.isPlain {
		return h.ReadPolicy
	}
	policy := h.Policy
	if h.hasLeft.Load() {
		policy.Attempts = min(policy.Attempts, h.Group.attemptsAfter(h.Supervisor))
	}
	return policy
}

func (h *handle) jitter() float64 {
	if h.Jitter != nil {
		return h.Jitter(h.record.PublicID)
	}
	return mathrand.Float64() //nolint:gosec // Jitter keeps no secret.
}

// about spreads a pause out, so that calls which began together do not stay in step.
func (h *handle) about(pause time.Duration) time.Duration {
	return pause/2 + time.Duration(h.jitter()*float64(pause))
}

func (h *handle) step(record task.Record, e *Event) (task.Record, Output) {
	if h.token == "" {
		h.token = rand.Text()
	}
	e.By = h.token
	return Step(record, *e, h.policy(), time.Now(), h.roll)
}

// preview returns what an event would do to the record as this call last saw it.
func (h *handle) preview(e Event) (changes bool, out Output) {
	next, out := h.step(h.record, &e)
	return next != h.record, out
}

// apply feeds an event to the stored record, or to the call's own if none is stored.
func (h *handle) apply(ctx context.Context, e Event, limit time.Duration) (out Output, err error) {
	if h.record.PublicID == "" || h.Ledger == nil {
		return h.applyUnstored(&e), nil
	}
	var before task.Record
	after, err := h.Ledger.Update(ctx, h.record.PublicID, limit, func(stored task.Record) (next task.Record) {
		before = stored
		next, out = h.step(stored, &e)
		return next
	})
	if err != nil {
		return Output{}, err
	}
	h.record = after
	h.report(&e, out)
	if after.Ending != "" && before.Ending == "" {
		h.Ledger.Forget(ctx, after.PublicID)
	}
	h.updateStory(ctx, before, &e, out)
	return out, nil
}

func (h *handle) applyUnstored(e *Event) (out Output) {
	h.record, out = h.step(h.record, e)
	h.report(e, out)
	if h.early != nil || out.Decision.Retry && h.record.PublicID == "" && !h.isRead {
		h.noteEarlyRetry(e, out)
	}
	return out
}

func (h *handle) report(e *Event, out Output) {
	if r := &h.record; r.PublicID != "" && r.CurrentID != r.PublicID {
		h.reporter.CurrentTask(r.CurrentID)
	}
	if r := &h.record; r.IsStored() {
		h.Gate.waiting.notePolled(r, h.Policy.MaxWait)
	}
	switch reason := reasonFor(e, out); {
	case reason == "" || e.Kind == OperatorStopped:
	case out.IsJudged && e.Origin == nil && h.sent == nil && h.record.Run == 0:
		h.reporter.FoundFailed(h.failedRun(e), reason)
	default:
		out.Decision.Reason = reason
		h.reporter.Decided(h.failedRun(e), out.Decision)
	}
	if out.Result != "" {
		h.reporter.Recovered(&h.record, out.Result)
	}
}
