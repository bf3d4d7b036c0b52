package relay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// eventOverhead is the most that an event of ours adds to what it takes from a task: ids and an envelope.
const eventOverhead = 32 << 10

// mayResume reports whether the run is a stream that could be finished from gets.
func (r *run) mayResume() bool {
	c := r.call
	return c.relay.patience != 0 && (c.request.Isolated() || c.relay.dryRun) && c.a2a.Version != a2a.V01 &&
		c.a2a.Operation.Streams() && (r.response.IsStream() || r.isUnansweredSubscribe()) && r.own == nil && r.taskID() != ""
}

func (r *run) isUnansweredSubscribe() bool {
	return r.state == awaiting && r.call.a2a.Operation == a2a.Subscribe
}

func (r *run) isResumableCut(event *a2a.Event) bool {
	return r.state != awaiting && event.FaultStatus != 0 && r.fault == classify.ConnectionLost && len(r.newFailures(event)) > 0 && r.mayResume()
}

// taskID is the task that a run is about. The one that a send names does not
// count, since until an event comes the agent may not have had the message.
func (r *run) taskID() string {
	c := r.call
	switch {
	case c.a2a.Operation != a2a.Subscribe:
		return c.task.id
	case c.recovery != nil:
		return cmp.Or(c.task.id, c.recovery.currentID, c.a2a.TaskID)
	}
	return cmp.Or(c.task.id, c.a2a.TaskID)
}

// target says where to find that task.
func (r *run) target() upstream.Run {
	if f, ok := r.own.(*follower); ok {
		return f.target
	}
	target := upstream.Run{TaskID: r.taskID(), Upstream: r.attempt.Upstream(), SetCookies: r.setCookies}
	if under := r.call.recovery; under != nil {
		target.SetCookies = slices.Concat(under.setCookies, r.setCookies)
	}
	return target
}

// location is the run for its record.
func (r *run) location() recovery.Location {
	where := recovery.Location{TaskID: a2a.Storable(r.call.task.id), ContextID: r.call.task.contextID, Upstream: r.attempt.Upstream()}
	if f, ok := r.own.(*follower); ok {
		where.Upstream = f.target.Upstream
	}
	return where
}

// handOver ends a run whose stream was cut, and leaves the caller ready for more events.
func (r *run) handOver() {
	c := r.call
	c.deliver(r, &a2a.Event{Piece: frame.Piece{Kind: frame.Filler}})
	r.noteDeferredStatus()
	if c.recordTask(); r.lastEventIsOpen {
		c.reply.EndEvent()
	}
	r.state = dropped
}

// follower implements [resume.Stream]. It stands in for the later handlers, and writes its run the events that the caller lacks.
type follower struct {
	run    *run
	target upstream.Run
	header http.Header
	// isRepeat says that no stream was cut.
	isRepeat bool
}

func newFollower(cut *run) *follower {
	return &follower{target: cut.target(), header: reply.OwnHeader(&cut.response)}
}

func (f *follower) write(ctx context.Context, r *run) {
	c := r.call
	c.request.Lock()
	f.run, c.task.progress = r, min(c.task.progress, a2a.Running) // A failure that was set aside has not ended the stream.
	r.Begin(http.StatusOK, f.header)
	c.request.Unlock()
	result, cause := resume.Follow(ctx, f, c.relay.patience)
	if r.taskIsGone = result == observe.NotFound; !f.isRepeat || result != observe.Finished {
		c.record.Resumed(result, cause)
	}
}

func (f *follower) CallerLeft() bool {
	c := f.run.call
	c.request.Lock()
	defer c.request.Unlock()
	return c.callerLeft()
}

func (f *follower) Fetch(ctx context.Context) (answer *upstream.Answer, isAwaited bool, err error) {
	c := f.run.call
	if c.recovery != nil && c.recovery.named != nil && c.a2a.Operation == a2a.Subscribe {
		answer, isAwaited, err = f.fetchCurrentRun(ctx, c.recovery.named)
	} else if answer = c.client().Get(ctx, f.target); answer.HasTask() && (answer.Trimmed || answer.ShowsWork()) {
		c.task.hasWorked = true
	}
	if f.run.ownVerdict = nil; answer == nil || !answer.HasTask() {
		return answer, isAwaited, err
	}
	if f.run.response.Fetched = answer.Failed; answer.IsPatched {
		f.run.ownVerdict = answer.Failed
	}
	if f.isRepeat && answer.Task.State == a2a.Working {
		select {
		case <-c.relay.exiting:
			return answer, false, resume.ErrExiting // It may await a new run, which this process will not start.
		default:
		}
	}
	return answer, isAwaited || c.relay.outwaitsSilence && answer.Task.State == a2a.Working, err
}

// fetchCurrentRun is Fetch for a subscriber, which goes on from one run of its task to the next.
func (f *follower) fetchCurrentRun(ctx context.Context, named *namedTask) (answer *upstream.Answer, isAwaited bool, err error) {
	c := f.run.call
	named.task.Refresh(ctx)
	if err := f.join(named.currentRun(ctx), named); err != nil {
		return nil, false, err
	}
	answer = named.orLost(ctx, f.target, c.client().Get(ctx, f.target))
	if named.mayBeReplacedAnswer(answer) {
		answer.Release()
		return nil, false, nil // The store is waited for, within the patience.
	}
	if answer.Failed == nil {
		return answer, false, nil
	}
	show, err := named.reportFailure(ctx, f.target, &answer.Task, answer.Failed)
	isAwaited = show == recovery.ShowWorking
	switch {
	case errors.Is(err, errHasOutput):
		return answer, false, err
	case isAwaited && c.relay.supervisor.IsExiting():
		return answer, false, resume.ErrExiting
	case err != nil:
		answer.Release()
		return nil, false, nil //nolint:nilerr // The store is waited for, within the patience.
	case show == recovery.ShowFailure:
		return answer, false, nil
	}
	patch := patches[show]
	patch.DropsWork = isAwaited // The next run will replace it.
	return answer, isAwaited, answer.Patch(patch)
}

func (f *follower) join(current upstream.Run, named *namedTask) error {
	c := f.run.call
	c.request.Lock()
	defer c.request.Unlock()
	if current.TaskID == f.target.TaskID {
		f.target.Upstream = cmp.Or(current.Upstream, f.target.Upstream)
		return nil
	}
	if c.task.hasOutput {
		return errHasOutput
	}
	f.target.TaskID, f.target.Upstream = current.TaskID, current.Upstream
	c.task.seen.NewRun()
	c.recovery.showAs(named.task.Record())
	f.run.response.PublicID, f.run.response.PublicContext = c.recovery.publicID, c.recovery.publicContext
	return nil
}

func (f *follower) Send(task *a2a.Content) (ended bool, err error) {
	c := f.run.call
	c.request.Lock()
	defer c.request.Unlock()
	missing, err := c.task.seen.Missing(task)
	if err != nil {
		return false, err
	}
	for update := range missing {
		if f.run.Write(c.a2a.Dialect.EncodeUpdate(&c.a2a, update)) != nil {
			break
		}
	}
	_ = f.run.Flush() // The next poll finds that the caller has left.
	return f.run.deliveredAll(), nil
}
