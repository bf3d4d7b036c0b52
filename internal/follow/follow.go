// Package follow makes a stream from gets of its task. It keeps track of what the caller has been
// sent, and works out which events would bring the caller up to date.
//
// It promises that the caller gets each message and each part of an artifact once, and one final status, or else an error.
// Start with [Follower]. Until a stream is cut, [Stream] must see each of its events.
//
// # Corner cases
//
//   - If the stream had no event, it begins with a task event. Missing messages come from the history, as working statuses.
//   - The gets leave out a2a-rust's renewal-only extension, under which an agent shows only a task's status.
//   - "Not found" counts only from the upstream that took the task, and the gets go on until that upstream answers.
//   - If the agent gives its messages new ids on every get, they are known by their text and their place.
//   - An artifact that differs is replaced, but not from a get that may lag the stream. After an event that was too large to hold, each artifact is replaced.
//   - If an unfinished artifact has no parts left, its lastChunk goes on an empty append. Over 0.3 HTTP+JSON and gRPC, it goes on the whole artifact.
package follow

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/poll"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// maxMisses is how many gets in a row may end in an error that waiting does not mend.
const maxMisses = 3

var pace = poll.Pace{First: 250 * time.Millisecond, Longest: 2 * time.Second, BytesPerSecond: 16 << 10}

// ErrExiting ends the following of a task that awaits a new run, when the process exits.
var ErrExiting = errors.New("the proxy is exiting")

// Fetch gets a task as the caller is to see it. It returns nil if that cannot be told yet, and an error to give up.
// isAwaited says that some other limit bounds how long the task stands still.
type Fetch func(ctx context.Context) (answer *stage.Answer, isAwaited bool, err error)

// Follower finishes one stream.
type Follower struct {
	Request *stage.Request
	Stream  *Stream
	// Response is the proxy's own, from [stage.Request.Respond].
	Response *stage.Response
	Fetch    Fetch
	// IsRepeat says that no stream was cut, so that nothing is logged if all goes well.
	IsRepeat bool

	yield func(*stage.Event) bool
	// isGivenUp says that no further event is wanted.
	isGivenUp bool
	// sawWork says that some get has shown work, or could not show that there was none.
	sawWork bool
	// fingerprint stands for the task as it was last read, and changed is when the fingerprint last changed.
	fingerprint uint64
	changed     time.Time
	misses      int
}

// Events yields the events that the caller lacks, until its stream is finished or given up. It can be used once.
func (f *Follower) Events(callerCtx context.Context) iter.Seq[*stage.Event] {
	return func(yield func(*stage.Event) bool) {
		f.yield = yield
		f.changed = time.Now()
		f.Stream.noteUnreadStatus()
		f.Stream.Progress = min(f.Stream.Progress, a2a.Running) // A failure that was set aside has not ended the stream.
		f.Stream.Attach(f.Response)
		f.emit(f.Response.Opening())

		ctx, cancel := context.WithCancel(callerCtx)
		defer cancel()
		if deadline := f.Request.Exchange.Deadline(); !deadline.IsZero() {
			// A context with a deadline would make Caddy count the agent as unhealthy.
			defer time.AfterFunc(time.Until(deadline), cancel).Stop()
		}
		result, cause := f.follow(callerCtx, ctx)
		if !f.IsRepeat || result != observe.Finished {
			f.Request.Record.Resumed(result, cause)
		}
		if !f.isGivenUp {
			f.emit(f.lastEvent(result))
		}
	}
}

func (f *Follower) emit(event *stage.Event) {
	if f.isGivenUp {
		return
	}
	event.HidesWork = f.sawWork || f.Stream.hasHiddenWork
	f.Stream.Pass(event)
	f.isGivenUp = !f.yield(event)
}

// follow gets the task until the stream is finished or given up. The error, if any, says more of why.
func (f *Follower) follow(callerCtx, ctx context.Context) (result observe.ResumeResult, cause error) {
	for pause := range pace.Looks(ctx) {
		var retryAfter time.Duration
		if ctx.Err() == nil && !f.isGivenUp {
			result, retryAfter, cause = f.look(ctx, pause)
		}
		left := time.Until(f.changed.Add(f.Stream.options.Patience))
		switch {
		case result == observe.Finished:
			return result, nil
		case callerCtx.Err() != nil, f.isGivenUp:
			return observe.CallerLeft, nil
		case ctx.Err() != nil:
			return observe.PastDeadline, nil
		case result != "":
			return result, cause
		case left <= 0, retryAfter > left:
			return observe.OutOfPatience, cause
		}
		pause.Length = min(max(pause.Length, retryAfter), left)
	}
	return result, cause
}

// look gets the task once, and sends what is new. The result is empty if the following goes on.
func (f *Follower) look(ctx context.Context, pause *poll.Pause) (result observe.ResumeResult, retryAfter time.Duration, cause error) {
	answer, isAwaited, err := f.Fetch(ctx)
	if answer != nil {
		defer answer.Release()
	}
	switch {
	case err != nil:
		return observe.Incomplete, 0, err
	case answer == nil, ctx.Err() != nil:
		return "", 0, nil
	case answer.IsWorthRepeating():
		return "", answer.RetryAfter(), answer.Problem
	case answer.Problem != nil:
		return observe.Unreadable, 0, answer.Problem
	case answer.Error != nil:
		return f.miss(answer.Error), 0, nil
	}
	f.misses = 0
	if !isAwaited {
		pause.AllowFor(len(answer.Body()))
	}
	f.sawWork = f.sawWork || answer.IsTrimmed || answer.ShowsWork()
	current := fingerprint(answer.Task)
	if isAwaited || f.Stream.options.OutwaitsSilence && answer.Task.State == a2a.Working || current != f.fingerprint {
		f.changed = time.Now()
	}
	if current == f.fingerprint {
		return "", 0, nil
	}
	f.fingerprint = current
	result, cause = f.send(answer)
	return result, 0, cause
}

// send gives the caller what it lacks of the task.
func (f *Follower) send(answer *stage.Answer) (observe.ResumeResult, error) {
	missing, err := f.Stream.seen.missing(answer.Task)
	if err != nil {
		return observe.Incomplete, err
	}
	call := f.Request.Call
	for update := range missing {
		for event := range f.Response.Decode(call.Dialect.EncodeUpdate(call, update), answer.Failed) {
			f.emit(event)
		}
	}
	f.Request.Exchange.Flush()
	if f.Stream.IsWholeStream() {
		return observe.Finished, nil
	}
	return "", nil
}

func (f *Follower) miss(failure *a2a.Failure) observe.ResumeResult {
	f.misses++
	switch {
	case failure.Refused:
		return observe.Refused
	case f.misses < maxMisses:
		return ""
	case failure.NotFound:
		return observe.NotFound
	}
	return observe.AgentError
}

func (f *Follower) lastEvent(result observe.ResumeResult) *stage.Event {
	var event *stage.Event
	switch result {
	case observe.Finished:
		return f.Response.End(stage.CompleteWithoutTrailers)
	case observe.CallerLeft:
		return f.Response.End(stage.Aborted)
	case observe.PastDeadline:
		event = f.Response.Fault(classify.TimedOut, stage.ErrDeadline)
	default:
		event = f.Response.Fault(classify.ConnectionLost, stage.ErrCut)
	}
	event.TaskIsGone = result == observe.NotFound
	event.Failure().TaskID = cmp.Or(f.Response.PublicID, f.Stream.TaskID)
	f.Request.Record.Fault(event.Fault, event.Cause)
	event.Cause = nil
	return event
}

// fingerprint returns a number that changes when a task's status, history or artifacts do. It leaves out the history's ids, which may be new on every get.
func fingerprint(task *a2a.Content) uint64 {
	sum := statusKey(task)
	for entry := range task.History {
		sum = combine(sum, hash(entry.Text))
	}
	for current := range task.Artifacts {
		sum = combine(sum, hash(current.ID))
		for part := range current.Parts {
			sum = combine(sum, hash(part))
		}
	}
	return sum
}
