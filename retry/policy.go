// Package retry decides whether and when a failed call is sent again: [Policy.Decide]
// is the whole table. It knows nothing of HTTP, and reads no clock: time and chance are passed in.
//
// Start with [Policy.Decide].
package retry

import (
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// Policy is an operator's settings.
type Policy struct {
	// Attempts counts the first attempt too.
	Attempts int
	// FirstBackoff doubles with each retry, up to MaxBackoff.
	FirstBackoff, MaxBackoff time.Duration
	// MaxWait bounds all of a call's waits together.
	MaxWait time.Duration
	// Idempotent says that running the agent twice is harmless.
	Idempotent bool
	// Unexplained says that a new send whose failure has no words is run once more.
	Unexplained bool
}

// CanWait reports whether the shortest first wait fits in MaxWait.
func (p Policy) CanWait() bool { return p.backoff(1, 0) <= p.MaxWait }

// Kind is what a call does at the agent.
type Kind uint8

const (
	// BoundSend names a task or has a push config, so it cannot start afresh.
	// It is the zero Kind because it is the most careful.
	BoundSend Kind = iota
	// NewSend starts a task of its own.
	NewSend
	// Read changes nothing, or, like a cancel, nothing more the second time.
	Read
)

// Work is what a failed run has done that another would repeat.
type Work uint8

const (
	// NoWork is a run that has shown nothing, or only progress.
	NoWork Work = iota
	// UnknownWork is a run whose task has been seen only in part.
	UnknownWork
	// UnsentWork is a tool call, or output that no stream has sent to a caller.
	UnsentWork
	// DeliveredWork is output that a caller has, and that a new run's could not follow.
	DeliveredWork
)

// Situation is a call whose latest attempt has failed.
type Situation struct {
	Verdict classify.Verdict
	Kind    Kind
	Work    Work
	// Obstacle, unless empty, is a reason that rules a retry out whatever the failure.
	Obstacle Reason
	// RetryReason, unless empty, is why a failure that is not transient is treated as if it were.
	RetryReason Reason
	// WasUnexplained and WasStalled say that the task has had the one new run which each of those reasons allows.
	WasUnexplained, WasStalled bool
	// MayBeLive says that the run may still be going on under an id that the caller knows.
	MayBeLive bool
	// SameTask says that the attempt before returned this task too.
	SameTask bool
	// NamesContext says that each run adds the message to the caller's conversation.
	NamesContext bool

	// IsMetered says that the message grants its task a budget, which each run would get in full.
	IsMetered bool

	// Attempt counts the attempts so far, and Accepted those that may have started the agent.
	Attempt, Accepted int
	// Waited is the sum of the waits so far.
	Waited time.Duration
	// Now and Deadline say how long the caller will wait. A zero Deadline is none.
	Now, Deadline time.Time
	// Jitter is a random number in [0, 1).
	Jitter float64
}

// Reason names why a call is or is not retried. Its value is a metric label.
type Reason string

// The reasons to retry.
const (
	NotStarted   Reason = "not_started"
	SafeRead     Reason = "read"
	BeforeOutput Reason = "before_output"
	Idempotent   Reason = "idempotent"
)

// The reasons to retry a failure that is not transient. An operator opts in to each.
const (
	Unexplained Reason = "unexplained"
	Stalled     Reason = "stalled"
	TaskLost    Reason = "task_lost"
)

// The reasons not to.
const (
	NotTransient   Reason = "not_transient"
	CallerLeft     Reason = "caller_left"
	TooLarge       Reason = "too_large"
	NoMemory       Reason = "memory"
	Ambiguous      Reason = "ambiguous_request"
	UnknownMethod  Reason = "unknown_method"
	Nested         Reason = "inner_directive"
	Bound          Reason = "bound_send"
	Delivered      Reason = "already_delivered"
	OutcomeUnknown Reason = "outcome_unknown"
	AfterOutput    Reason = "after_output"
	SameTask       Reason = "same_task"
	NoAttemptsLeft Reason = "attempts_exhausted"
	PastMaxWait    Reason = "max_wait"
	PastDeadline   Reason = "deadline"
	BudgetSpent    Reason = "budget"
	InConversation Reason = "conversation"
	Metered        Reason = "metered"
	Pushback       Reason = "pushback"
	Refused        Reason = "refused"
	Stopped        Reason = "stopped"
	Exiting        Reason = "exiting"
	NoSend         Reason = "no_saved_send"
	// Unread is no final answer: the task must be read whole first.
	Unread Reason = "unread"
)

// Decision says whether to retry, why, and after what wait.
type Decision struct {
	Retry  bool
	Reason Reason
	Wait   time.Duration
}

// maxAcceptedInContext is how often a conversation may be given one message.
const maxAcceptedInContext = 2

// Decide says whether a failed call is sent again. The first case that holds decides. Only the class transient is
// retryable, unless a new send has a [Situation.RetryReason] that it has not used up.
// A cancel, a spent budget, an exit and a request that was not kept each come in as [Situation.Obstacle],
// and one that arises during the wait still rules the retry out.
func (p Policy) Decide(s Situation) Decision {
	notStarted := s.Verdict.Outcome == classify.NotStarted
	unknown := s.Verdict.Outcome == classify.Unknown
	wait := max(p.backoff(s.Attempt, s.Jitter), s.Verdict.Wait)
	no := func(why Reason) Decision { return Decision{Reason: why} }
	yes := func(why Reason) Decision { return Decision{Retry: true, Reason: why, Wait: wait} }
	mayRepeatWork := s.Kind != Read && !notStarted && !p.Idempotent
	isUsedUp := s.RetryReason == Unexplained && s.WasUnexplained || s.RetryReason == Stalled && s.WasStalled
	if isUsedUp || s.Kind != NewSend {
		s.RetryReason = ""
	}
	switch {
	case !s.Verdict.Class.Retryable() && s.RetryReason == "":
		return no(NotTransient)
	case s.Attempt >= p.Attempts:
		return no(NoAttemptsLeft)
	case s.Obstacle != "":
		return no(s.Obstacle)

	// Could another run do harm?
	case s.Kind == BoundSend && (!notStarted || s.Work == DeliveredWork):
		return no(Bound)
	case s.Work == DeliveredWork:
		return no(Delivered)
	case s.MayBeLive, mayRepeatWork && unknown:
		return no(OutcomeUnknown)
	case mayRepeatWork && s.Work == UnsentWork:
		return no(AfterOutput)
	case s.NamesContext && s.Accepted >= maxAcceptedInContext && !p.Idempotent:
		return no(InConversation)
	case s.IsMetered && s.Accepted > 0:
		return no(Metered)

	// Could it be of use?
	case s.SameTask:
		return no(SameTask)
	case wait > p.MaxWait-s.Waited:
		return no(PastMaxWait)
	case !s.Deadline.IsZero() && wait >= s.Deadline.Sub(s.Now):
		return no(PastDeadline)

	case s.Work == UnknownWork:
		return no(Unread)
	case s.RetryReason != "":
		return yes(s.RetryReason)
	case notStarted:
		return yes(NotStarted)
	case s.Kind == Read:
		return yes(SafeRead)
	case unknown, s.Work == UnsentWork:
		return yes(Idempotent)
	}
	return yes(BeforeOutput)
}

// backoff is between half and all of the doubled wait, so that callers who
// failed together do not return together.
func (p Policy) backoff(attempt int, jitter float64) time.Duration {
	full := p.FirstBackoff
	for ; attempt > 1 && full < p.MaxBackoff; attempt-- {
		full += min(full, p.MaxBackoff-full)
	}
	return full/2 + time.Duration(jitter*float64(full/2))
}
