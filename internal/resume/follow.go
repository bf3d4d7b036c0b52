package resume

import (
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 2 * time.Second
	// maxMisses is how many gets in a row may end in an error that waiting does not mend.
	maxMisses = 3
)

// Stream is a stream that has been cut, and the way to its task.
type Stream interface {
	// Fetch gets the task as the caller is to see it. It returns nil if that cannot be told yet,
	// and an error to give up. isAwaited says that some other limit bounds how long the task stands still.
	Fetch(ctx context.Context) (answer *upstream.Answer, isAwaited bool, err error)
	// Send gives the caller what it lacks of the task, and reports whether that has ended the stream.
	Send(task *a2a.Content) (ended bool, err error)
	CallerLeft() bool
}

// ErrExiting ends the following of a task that awaits a new run, when the process exits.
var ErrExiting = errors.New("the proxy is exiting")

// Follow gets the task until the stream is finished or given up. The error, if any, says more of why.
func Follow(ctx context.Context, stream Stream, patience time.Duration) (observe.ResumeResult, error) {
	f := follower{stream: stream, changed: time.Now()}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		result, cause := f.poll(ctx)
		left := time.Until(f.changed.Add(patience))
		switch {
		case result != "":
			return result, cause
		case left <= 0, f.retryAfter > left:
			return observe.OutOfPatience, cause
		}
		select {
		case <-time.After(min(max(pause, f.retryAfter), left)):
		case <-ctx.Done():
		}
	}
}

type follower struct {
	stream Stream
	// fingerprint is the task's, and changed when that last did.
	fingerprint uint64
	changed     time.Time
	misses      int
	// retryAfter is the wait that the agent asked for in its last answer.
	retryAfter time.Duration
}

// poll gets the task once, and sends what is new. The result is empty if the following goes on.
func (f *follower) poll(ctx context.Context) (observe.ResumeResult, error) {
	var answer *upstream.Answer
	var isAwaited bool
	var err error
	if f.retryAfter = 0; ctx.Err() == nil {
		if answer, isAwaited, err = f.stream.Fetch(ctx); answer != nil {
			defer answer.Release()
			f.retryAfter = answer.RetryAfter()
		}
	}
	switch {
	case f.stream.CallerLeft():
		return observe.CallerLeft, nil
	case ctx.Err() != nil:
		return observe.PastDeadline, nil
	case err != nil:
		return observe.Incomplete, err
	case answer == nil:
		return "", nil
	case answer.IsWorthRepeating():
		return "", answer.Problem
	case answer.Problem != nil:
		return observe.Unreadable, answer.Problem
	case answer.Error != nil:
		return f.miss(answer.Error), nil
	}
	if f.misses = 0; isAwaited {
		f.changed = time.Now()
	}
	current := fingerprint(&answer.Task)
	if current == f.fingerprint {
		return "", nil
	}
	f.fingerprint, f.changed = current, time.Now()
	switch ended, err := f.stream.Send(&answer.Task); {
	case err != nil:
		return observe.Incomplete, err
	case ended:
		return observe.Finished, nil
	}
	return "", nil
}

func (f *follower) miss(failure *a2a.Failure) observe.ResumeResult {
	switch f.misses++; {
	case failure.Refused:
		return observe.Refused
	case f.misses < maxMisses:
		return ""
	case failure.NotFound:
		return observe.NotFound
	}
	return observe.AgentError
}

// fingerprint returns a number that changes when a task's status, history or artifacts do.
func fingerprint(task *a2a.Content) uint64 {
	sum := hash(task.StatusKey)
	for entry := range task.History {
		sum = combine(sum, keyOf(entry))
	}
	for current := range task.Artifacts {
		sum = combine(sum, hash(current.ID))
		for part := range current.Parts {
			sum = combine(sum, hash(part))
		}
	}
	return sum
}
