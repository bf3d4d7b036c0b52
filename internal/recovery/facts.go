package recovery

import (
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// This file describes calls and failures in the terms that a decision on a new run needs.

// Recovers reports whether the option recover applies to the runs that a call starts or reads, even if only in a dry run.
// It does not to a send of a later version, whose task may have its id in places that could not be mapped.
func (s *Supervisor) Recovers(call *a2a.Call) bool {
	return s.HasRecover && (!call.Operation.Sends() || !call.StatedVersion.IsUnknown())
}

// OriginOf describes a call that may be sent again.
func (s *Supervisor) OriginOf(call *a2a.Call) Origin {
	origin := Origin{
		Kind: retry.BoundSend, MessageID: call.MessageID, ContextID: call.ContextID, NamesContext: call.NamesContext,
		IsMetered: call.IsMetered, IsPlain: s.HasRecover && !s.Recovers(call),
	}
	if call.Operation.Repeatable() {
		origin.Kind = retry.Read
	} else if call.IsNewSend() {
		origin.Kind = retry.NewSend
	}
	return origin
}

// FactsOf describes a failure.
func (s *Supervisor) FactsOf(failure *a2a.Failure) Failure {
	isRefusal := failure.Class == classify.InvalidRequest || failure.Refused && failure.Source == classify.SourceCode
	isWordless := failure.Text == "" && failure.Source == classify.SourceDefault
	facts := Failure{Verdict: failure.Verdict, IsRefusal: failure.IsError && isRefusal, IsWordless: isWordless, TaskIsGone: failure.Verdict == TaskLost}
	switch {
	case failure.ForbidsRetry:
		facts.Obstacle = retry.Pushback
	case s.Policy.Unexplained && failure.IsUnexplained():
		facts.RetryReason = retry.Unexplained
	case s.HasRecover && s.Policy.Idempotent && failure.WasCanceled:
		facts.RetryReason = retry.Stalled
	case facts.TaskIsGone && s.Policy.Idempotent:
		facts.RetryReason = retry.TaskLost
	case facts.TaskIsGone:
		facts.Obstacle = retry.TaskLost // The agent has allowed no read, so not even a run that was due may start.
	}
	return facts
}
