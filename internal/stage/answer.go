package stage

import (
	"errors"
	"iter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

var (
	errStrayed   = errors.New("the balancer did not choose the upstream that has the task")
	errOtherTask = errors.New("the agent answered with another task, or none")
)

// ErrNotSent is wrapped by the problem of an own call that has not left the proxy.
var ErrNotSent = errors.New("the request was not sent")

// CopiesOfATask is how often the task in an own call's answer is in memory at once: as it came, as text, and as an event.
const CopiesOfATask = 3

// Answer is the result of an own call. At most one of Error and Problem is set. Release it after use.
type Answer struct {
	// Task is empty unless [Answer.HasTask]. Failed is its failure, if it has failed.
	Task   *a2a.Content
	Failed *a2a.Failure
	// IsTrimmed says that the task's history was not asked for.
	IsTrimmed bool

	// Error is the agent's error, or the fault on the way to the agent.
	Error *a2a.Failure
	// Problem is why the response could not be read.
	Problem error

	Response *Response
	event    *Event
	memory   memory.Lease
}

// answerOf returns the answer that the events of an own call give.
func answerOf(events iter.Seq[*Event]) *Answer {
	answer := &Answer{Task: new(a2a.Content), Problem: a2a.ErrNoContent}
	for event := range events {
		if answer.event != nil {
			continue
		}
		answer.Response = event.Response
		if event.Signal == NoSignal {
			answer.take(event)
		}
	}
	return answer
}

func (a *Answer) take(event *Event) {
	a.event = event.Clone()
	a.memory = event.Response.Limits.Memory.Transfer()
	a.Error = a.event.Error()
	a.Problem = nil
	if a.Error == nil {
		a.read()
	}
}

func (a *Answer) read() {
	content, err := a.event.Content()
	if err != nil {
		a.reject(err)
		return
	}
	a.Task = content
	a.Failed = a.event.Failure()
}

func (a *Answer) reject(problem error) {
	a.Problem = problem
	a.Error = nil
	a.Failed = nil
}

// HasTask reports whether the agent has shown the task.
func (a *Answer) HasTask() bool { return a.Error == nil && a.Problem == nil }

// IsNotFound reports whether the agent has said that it has no such task.
func (a *Answer) IsNotFound() bool { return a.Error != nil && a.Error.NotFound }

// HasStrayed reports whether the answer is from an upstream that did not take the run, and so knows nothing of it.
func (a *Answer) HasStrayed() bool { return errors.Is(a.Problem, errStrayed) }

// WasAllowed reports whether the agent lets the caller read the task, whether or not we could.
func (a *Answer) WasAllowed() bool {
	return a.HasTask() || errors.Is(a.Problem, a2a.ErrTooLarge) || errors.Is(a.Problem, memory.ErrSpent)
}

// IsWorthRepeating reports whether the same call may well succeed later.
func (a *Answer) IsWorthRepeating() bool {
	return a.HasStrayed() || errors.Is(a.Problem, memory.ErrSpent) || a.Error != nil && a.Error.Class.Retryable()
}

// RetryAfter returns the wait that the agent asks for before the call is repeated.
func (a *Answer) RetryAfter() time.Duration {
	if a.Error == nil {
		return 0
	}
	return a.Error.Wait
}

// Body returns the task as the body of a response to a get.
func (a *Answer) Body() []byte { return a.event.Bytes }

// ShowsWork reports whether the task has something that a new run would repeat, or had before the proxy changed the task.
func (a *Answer) ShowsWork() bool { return a.event.ShowsWork() }

// Patch puts the task in another state.
func (a *Answer) Patch(patch a2a.Patch) error {
	if err := a.event.Patch(patch); err != nil {
		return err
	}
	a.read()
	return a.Problem
}

// Release stops counting the answer toward max_memory.
func (a *Answer) Release() { a.memory.Release() }
