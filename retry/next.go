package retry

import "time"

// Message is what the rules need to know of the next piece of a response.
type Message uint8

const (
	// Content is anything that the caller must get without delay.
	Content Message = iota
	// Filler is a stream's headers, or a comment.
	Filler
	// Opening is an event that says only that the task is submitted or working.
	Opening
	// FailedTask is a task, or a status event, in the failed state.
	FailedTask
	// Error is the agent's error, or the proxy's own.
	Error
	// Cut is an Error that ends a stream whose task is known and can be read.
	Cut
)

// Action is what to do with a piece of a response.
type Action uint8

const (
	// Deliver sends the piece to the caller, after all that is held.
	Deliver Action = iota
	// Hold keeps it back, so that a retry can still replace it.
	Hold
	// RunAgain drops the attempt, and makes another after the Decision's Wait.
	RunAgain
	// Follow finishes the stream from gets of its task.
	Follow
	// Recover sets a failed task aside, until its alias tells whether the caller is shown it.
	Recover
	// Inspect sets a failure aside, until its whole task has been read.
	Inspect
)

// Step is an action. If the piece was the call's failure, Decision says why it is or is not retried.
type Step struct {
	Action Action
	Decision
}

// Next says what to do with the next piece of a response.
func (p Policy) Next(s Situation, m Message) Step {
	switch {
	case m == Cut && !s.CallerLeft: // The task is probably still running, and to read it is safer than to run it again.
		return Step{Action: Follow}
	case m == Error, m == Cut, m == FailedTask && s.Kind != Read: // To have read a failed task is a success.
		decision := p.Decide(s)
		if decision.Retry {
			return Step{RunAgain, decision}
		}
		return Step{Deliver, decision}
	case m == Filler && p.MayRetry(s, true), m == Opening && !s.Output && p.WatchesOutput(s):
		return Step{Action: Hold}
	}
	return Step{Action: Deliver}
}

// MayRetry reports whether some failure of the current attempt could still be retried,
// so that its request is worth keeping. streaming says that a stream has begun to answer it.
func (p Policy) MayRetry(s Situation, streaming bool) bool {
	return s.Attempt < p.Attempts && s.obstacle() == "" && !s.Delivered && (!streaming || s.Kind != BoundSend)
}

// WatchesOutput reports whether Situation.Output can change a decision.
func (p Policy) WatchesOutput(s Situation) bool { return s.Kind == NewSend && p.MayRetry(s, true) }

// MayWaitForBudget reports whether a retry that the budget has not yet paid for may wait
// until next, which brings its call's waits to waited. A zero deadline is none.
func (p Policy) MayWaitForBudget(waited time.Duration, next, deadline time.Time) bool {
	return waited <= p.MaxWait && (deadline.IsZero() || next.Before(deadline))
}
