package relay

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

const (
	firstPause, longestPause = 250 * time.Millisecond, 2 * time.Second
	// maxMisses is how many gets in a row may end in an error that waiting does not mend.
	maxMisses = 3
	// eventOverhead is the most that an event of ours adds to what it takes from a task: ids and an envelope.
	eventOverhead = 32 << 10
	// maxUnreadStatus is small enough not to count toward max_memory.
	maxUnreadStatus = 2 << 10
)

// noteContent keeps track of what a stream's caller has been sent, and of the work that its task has done.
func (c *call) noteContent(run *run, event *a2a.Event) {
	isStream, isFailure := run.response.IsStream(), len(event.Failures) > 0
	switch {
	case c.relay.patience == 0, event.Kind == frame.Filler, len(event.Bytes) == 0, event.Error() != nil:
		return
	case !c.relay.recovers && (!isStream || c.relay.dryRun), !isStream && (!isFailure || !c.a2a.Operation.Sends()):
		return
	case event.Kind == frame.Whole && event.Problem == nil && !isFailure && isStream && (c.deferStatus(run, event) || c.task.seen.NoteChunk(event.Bytes)):
		return
	}
	if isStream && event.Progress != a2a.Unstated {
		c.noteLastStatus(run)
	}
	var content a2a.Content
	err := event.Problem
	if event.Kind == frame.Whole && err == nil {
		content, err = c.a2a.Dialect.ReadContent(&run.response, event.Bytes)
	}
	if event.Kind != frame.Whole || err != nil {
		if isStream {
			c.noteLastStatus(run)
			c.task.seen.Lose()
		}
		c.task.work, c.task.final = true, true
		return
	}
	if run.response.PublicID == "" {
		c.task.id = cmp.Or(c.task.id, content.TaskID)
	}
	// A failure may be withheld. If it is not, nothing follows it.
	if c.noteWork(&content, isFailure); isStream && c.continueStream(run, event, &content) && !isFailure {
		c.task.seen.Note(&content)
		c.task.final = c.task.final || c.relay.recovers && c.task.seen.HasStatusOutput()
	}
}

// deferStatus keeps a status update unread, and reports whether it did. Once some
// status text has been output, only the last before a cut matters.
func (c *call) deferStatus(run *run, event *a2a.Event) bool {
	if !event.StatusOnly || len(event.Bytes) > maxUnreadStatus || !c.task.seen.HasStatusOutput() || c.relay.recovers || run.follower != nil {
		return false
	}
	run.unreadStatus = append(run.unreadStatus[:0], event.Bytes...)
	return true
}

// noteLastStatus reads what deferStatus kept.
func (c *call) noteLastStatus(run *run) {
	if len(run.unreadStatus) == 0 {
		return
	}
	if content, err := c.a2a.Dialect.ReadContent(&run.response, run.unreadStatus); err == nil && content.Kind == a2a.StatusContent {
		c.task.seen.Note(&content)
	} else {
		c.task.seen.Lose() // Any artifacts in it would be noted after the events that followed.
	}
	run.unreadStatus = run.unreadStatus[:0]
}

// mayResume reports whether the run is a stream that could be finished from gets.
func (c *call) mayResume(run *run) bool {
	return c.relay.patience != 0 && (c.request.Isolated() || c.relay.dryRun) && c.a2a.Version != a2a.V01 &&
		c.a2a.Operation.Streams() && run.response.IsStream() && run.follower == nil && c.followedID() != ""
}

// followedID is the task that a stream is about. The one that a send names does not
// count, since until an event comes the agent may not have had the message.
func (c *call) followedID() string {
	if c.a2a.Operation == a2a.Subscribe {
		return cmp.Or(c.task.id, c.a2a.TaskID)
	}
	return c.task.id
}

// follower finishes a cut stream. It stands in for the later handlers, and writes a run the events that the caller lacks.
type follower struct {
	run    *run
	target upstream.Run
	// header is that of the response which it takes over from.
	header http.Header

	fingerprint uint64
	changed     time.Time
	misses      int
	// retryAfter is the wait that the agent asked for in its last answer.
	retryAfter time.Duration
}

// newFollowingRun returns the run that takes over from one whose stream was cut.
func (c *call) newFollowingRun(cut *run) *run {
	r := &run{call: c, number: cut.number, attempt: attempt.Attempt{Header: http.Header{}}}
	r.sink, r.follower = r, &follower{run: r, target: c.currentRun(cut), header: reply.StreamHeader(&cut.response), changed: time.Now()}
	c.task.progress = min(c.task.progress, a2a.Running) // A failure that was set aside has not ended the stream.
	return r
}

// follow polls until the stream is finished or given up. Either way the run then ends as a cut one does.
func (f *follower) follow(ctx context.Context) {
	r, c := f.run, f.run.call
	c.request.Lock()
	r.attempt.Aborted = true
	r.Begin(http.StatusOK, f.header)
	c.request.Unlock()

	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		result, cause := f.poll(ctx)
		left := time.Until(f.changed.Add(c.relay.patience))
		if result == "" && (left <= 0 || f.retryAfter > left) {
			result = observe.OutOfPatience
		}
		if result != "" {
			c.record.Resumed(result, cause)
			return
		}
		sleep(ctx, min(max(pause, f.retryAfter), left))
	}
}

// poll gets the task once, and sends what is new. The result is empty if the following goes on.
func (f *follower) poll(ctx context.Context) (observe.ResumeResult, error) {
	c := f.run.call
	var got *upstream.Answer
	if ctx.Err() == nil {
		joinsRuns := c.recovery != nil && c.a2a.Operation == a2a.Subscribe && c.recovery.alias.PublicID != ""
		if joinsRuns {
			f.joinCurrentRun()
		}
		got = c.client().Get(ctx, f.target)
		defer got.Release()
		if f.retryAfter = got.RetryAfter(); joinsRuns && !f.settle(got) {
			return "", nil
		}
	}
	c.request.Lock()
	defer c.request.Unlock()
	switch {
	case c.callerLeft():
		return observe.CallerLeft, nil
	case ctx.Err() != nil:
		return observe.PastDeadline, nil
	case got.IsWorthRepeating():
		return "", got.Problem
	case got.Problem != nil:
		return observe.Unreadable, got.Problem
	case got.Error != nil:
		return f.miss(got.Error), nil
	}
	f.misses, c.task.work = 0, c.task.work || got.Trimmed || got.Task.ShowsToolCall()
	if fingerprint := resume.Fingerprint(&got.Task); fingerprint != f.fingerprint {
		f.fingerprint, f.changed = fingerprint, time.Now()
		if err := f.send(&got.Task); err != nil {
			return observe.Incomplete, err
		}
	}
	if f.run.deliveredAll() {
		return observe.Finished, nil
	}
	return "", nil
}

// joinCurrentRun moves a subscriber on to the run that has replaced the one it was following.
func (f *follower) joinCurrentRun() {
	c := f.run.call
	c.lookUp()
	named := c.namedRun()
	c.request.Lock()
	defer c.request.Unlock()
	if f.run.response.PublicID = c.publicID(); named.TaskID != f.target.TaskID {
		c.task.seen.NewRun()
	} else {
		named.Upstream = cmp.Or(named.Upstream, f.target.Upstream)
	}
	f.target.TaskID, f.target.Upstream = named.TaskID, named.Upstream
}

func (f *follower) miss(failure *a2a.Failure) observe.ResumeResult {
	if failure.Refused {
		return observe.Refused
	}
	if f.misses++; f.misses < maxMisses {
		return ""
	}
	if f.run.taskIsGone = failure.NotFound; failure.NotFound {
		return observe.NotFound
	}
	return observe.AgentError
}

func (f *follower) send(task *a2a.Content) error {
	c := f.run.call
	missing, err := c.task.seen.Missing(task)
	if err != nil {
		return err
	}
	for update := range missing {
		if f.run.Write(c.a2a.Dialect.EncodeUpdate(&c.a2a, update)) != nil {
			break
		}
	}
	_ = f.run.Flush() // The next poll finds that the caller has left.
	return nil
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
