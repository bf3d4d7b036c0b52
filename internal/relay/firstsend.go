package relay

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/dedupe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// detachedLimit is how long a send goes on without its caller, where there is no deadline.
const detachedLimit = 10 * time.Minute

// firstSend tells a claim what came of its send, which goes on until then even if its caller leaves.
// Its methods need the request's lock, and let go of it to use the store.
type firstSend struct {
	call  *call
	claim *dedupe.Claim
	// settled is closed once the claim has been told. taskID is set if that was of a task.
	settled chan struct{}
	taskID  string
	// isKeyed says that the claim holds even if the task fails.
	isKeyed bool

	// replies are the messages so far, unless they have not all been kept.
	hasReplied bool
	replies    []string
	replySize  int
}

func beginFirstSend(c *call, claim *dedupe.Claim, isKeyed bool) {
	f := &firstSend{call: c, claim: claim, isKeyed: isKeyed, settled: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(c.ctx), claimedKey{}, f))
	deduper, limit := c.relay.deduper, cmp.Or(c.relay.deadline, detachedLimit)
	context.AfterFunc(c.ctx, func() {
		defer cancel()
		if done, ok := deduper.Detach(); ok {
			defer done()
			select {
			case <-f.settled:
			case <-time.After(limit):
			}
		}
	})
	c.request.Lock()
	defer c.request.Unlock()
	c.claim, c.ctx, c.reply.Detached = f, ctx, true
}

// observe is for each event that the caller is about to get.
func (f *firstSend) observe(run *run, event *a2a.Event) {
	c, t, failure := f.call, &f.call.task, event.Error()
	hasFailed := !f.isKeyed && len(event.Failures) > 0 && event.FaultStatus == 0 && event.Failures[0].Outcome != classify.Unknown
	taskID := cmp.Or(f.taskID, c.publicTaskID(), event.TaskID)
	isReply := t.progress == a2a.Replied
	switch {
	case f.taskID != "" && hasFailed:
		f.name(run, event, taskID, true)
	case f.isSettled():
	case failure != nil && (t.id == "" || isReply || t.stated == a2a.Interrupted):
		f.settle(failure.Outcome != classify.Unknown)
	case isReply:
		if f.keepReply(run, event); !run.response.IsStream() && event.Kind != frame.Part {
			f.finishReply()
		}
	case t.id == "" && event.TaskID == "", f.mayBeEarlierState(run, event):
	case a2a.Storable(taskID) != "":
		f.name(run, event, taskID, hasFailed)
	}
}

// mayBeEarlierState reports whether a stream has only shown a continued task as it was before this send. An update is news.
func (f *firstSend) mayBeEarlierState(run *run, event *a2a.Event) bool {
	c := f.call
	if c.task.stated != a2a.Interrupted || c.task.progress.Done() || !run.response.IsStream() {
		return false
	}
	if event.Kind != frame.Whole || event.Progress != a2a.Interrupted {
		return true
	}
	content, err := c.a2a.Dialect.ReadContent(&run.response, event.Bytes)
	return err != nil || content.Kind != a2a.StatusContent
}

func (f *firstSend) name(run *run, event *a2a.Event, taskID string, hasFailed bool) {
	c, upstream := f.call, run.location().Upstream
	record := func() { f.claim.NamedTask(c.ctx, taskID, upstream, hasFailed) }
	f.taskID = taskID
	if f.isKeyed && len(run.setCookies) > 0 {
		f.claim.AllowWithCookies(c.client().CredentialsOnAnyBinding(run.setCookies...)) // A client with a cookie jar sends them with its repeat.
	}
	if event.Kind == frame.Filler && len(event.Failures) == 0 {
		f.markSettled()
		go record() // This may be a timer's call, which must not let go of the lock.
		return
	}
	f.tell(record)
}

func (f *firstSend) keepReply(run *run, event *a2a.Event) {
	c := f.call
	if event.Kind == frame.Filler || len(event.Bytes) == 0 && event.Kind == frame.Whole {
		return
	}
	f.hasReplied, f.replySize = true, f.replySize+len(event.Bytes)
	if event.Kind == frame.Whole && f.replySize <= c.relay.maxBuffer {
		if content, err := c.a2a.Dialect.ReadContent(&run.response, event.Bytes); err == nil && content.Kind == a2a.MessageContent {
			f.replies = append(f.replies, strings.Clone(content.Message.Encoded))
			return
		}
	}
	f.replies, f.replySize = nil, c.relay.maxBuffer+1
}

func (f *firstSend) finishReply() {
	credentials := f.call.client().Credentials()
	f.tell(func() { f.claim.Replied(f.call.ctx, credentials, f.replies) })
}

// finish is for the last attempt, if no event has settled the claim.
func (f *firstSend) finish(run *run) {
	status, taskID := cmp.Or(run.response.Status, run.attempt.Status()), a2a.Storable(f.call.publicTaskID())
	switch {
	case f.isSettled():
	case f.hasReplied && run.ending == complete:
		f.finishReply()
	case taskID != "" && run.ending == complete:
		upstream := run.location().Upstream
		f.tell(func() { f.claim.NamedTask(f.call.ctx, taskID, upstream, false) })
	default:
		// A later handler may have refused it, as authentication does.
		isRefused := status >= http.StatusMultipleChoices && status < attempt.StatusCallerLeft
		f.settle(isRefused || run.own == nil && !run.attempt.Sent())
	}
}

// settle is for a send that has named no task. One that did not run, or was answered with an error, may be made again.
func (f *firstSend) settle(isKnown bool) {
	if c := f.call; isKnown || c.relay.idempotent {
		f.tell(func() { f.claim.Release(c.ctx) })
	} else {
		f.tell(func() { f.claim.Lost(c.ctx) })
	}
}

func (f *firstSend) tell(record func()) {
	f.call.unlocked(record)
	f.markSettled()
}

func (f *firstSend) markSettled() {
	if !f.isSettled() {
		f.call.reply.Detached = false
		close(f.settled)
	}
}

func (f *firstSend) isSettled() bool { return !f.call.reply.Detached }

func (f *firstSend) close() {
	if !f.isSettled() {
		f.settle(false)
	}
}
