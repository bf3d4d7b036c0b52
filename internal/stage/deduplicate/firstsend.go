package deduplicate

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// DefaultDetachedLimit is how long a send goes on without its caller, where there is no deadline.
const DefaultDetachedLimit = 10 * time.Minute

// statusCallerLeft is the status that Caddy gives a call whose caller has disconnected.
const statusCallerLeft = 499

// firstSend tells a claim what came of its send, which goes on until then even if its caller leaves.
type firstSend struct {
	*Stage
	request *stage.Request
	claim   *Claim
	// isKeyed says that the claim holds even if the task fails.
	isKeyed bool
	seen    stage.Summary
	// settled is closed once the claim has been told. taskID is set if that was of a task.
	settled   chan struct{}
	isSettled bool
	taskID    string
	// replies are the messages so far, unless they have not all been kept.
	hasReplied bool
	replies    []string
	replySize  int
}

// sendFirst makes the send whose claim this call holds.
func (s *Stage) sendFirst(callerCtx context.Context, request stage.Request, claim *Claim, isKeyed bool, yield func(*stage.Event) bool) {
	f := &firstSend{Stage: s, request: &request, claim: claim, isKeyed: isKeyed, settled: make(chan struct{})}
	ctx := f.outlive(callerCtx)
	defer func() {
		if !f.isSettled {
			f.settle(ctx, false)
		}
	}()
	request.OutlivesCaller = true
	request.Reading.Whole = true
	request.Reading.Task = true
	hasCaller := true
	for event := range s.Next.Do(ctx, request) {
		switch event.Signal {
		case stage.NoSignal:
			f.seen.Note(event)
			f.observe(ctx, event)
		case stage.End:
			f.finish(ctx, event)
		}
		drain := event.Response.Drain
		hasCaller = hasCaller && yield(event)
		if !hasCaller && (f.isSettled || event.FaultStatus != 0) {
			return
		}
		event.Response.Drain = drain
	}
}

// outlive returns a context that lasts after the caller's has ended, until the claim is settled or the limit has passed.
func (f *firstSend) outlive(callerCtx context.Context) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(context.WithoutCancel(callerCtx), claimedKey{}, f))
	context.AfterFunc(callerCtx, func() {
		defer cancel()
		done, mayGoOn := f.detach()
		if !mayGoOn {
			return
		}
		defer done()
		select {
		case <-f.settled:
		case <-time.After(cmp.Or(f.DetachedLimit, DefaultDetachedLimit)):
		}
	})
	return ctx
}

// observe is for each event that the caller is about to get.
func (f *firstSend) observe(ctx context.Context, event *stage.Event) {
	seen := &f.seen
	failure := event.Error()
	hasFailed := !f.isKeyed && len(event.Failures) > 0 && event.FaultStatus == 0 && event.Failures[0].Outcome != classify.Unknown
	taskID := cmp.Or(f.taskID, event.Response.PublicID, seen.TaskID)
	isReply := seen.Progress == a2a.Replied
	switch {
	case f.taskID != "" && hasFailed:
		f.name(ctx, event.Response, taskID, true)
	case f.isSettled:
	case failure != nil && (seen.TaskID == "" || isReply || seen.Stated == a2a.Interrupted):
		f.settle(ctx, failure.Outcome != classify.Unknown)
	case isReply:
		f.keepReply(event)
		if !event.Response.IsStream() && event.Kind != frame.Part {
			f.finishReply(ctx)
		}
	case seen.TaskID == "", f.mayBeEarlierState(event):
	case a2a.Storable(taskID) != "":
		f.name(ctx, event.Response, taskID, hasFailed)
	}
}

// mayBeEarlierState reports whether a stream has only shown a continued task as it was before this send. An update is news.
func (f *firstSend) mayBeEarlierState(event *stage.Event) bool {
	if f.seen.Stated != a2a.Interrupted || f.seen.Progress.Done() || !event.Response.IsStream() {
		return false
	}
	if event.Progress != a2a.Interrupted {
		return true
	}
	content, err := event.Content()
	return err != nil || content.Kind != a2a.StatusContent
}

func (f *firstSend) name(ctx context.Context, response *stage.Response, taskID string, hasFailed bool) {
	f.taskID = taskID
	if !response.Session.IsEmpty() {
		caller := f.request.Exchange.Caller()
		f.keepSession(f.claim.owner, caller.Credentials(), response.Session)
		if f.isKeyed {
			// A client with a cookie jar sends them with its repeat.
			f.claim.allowWithCookies(caller.InSession(response.Session).CredentialsOnAnyBinding())
		}
	}
	f.claim.namedTask(ctx, taskID, response, hasFailed)
	f.markSettled()
}

func (f *firstSend) keepReply(event *stage.Event) {
	if event.Kind == frame.Filler || len(event.Bytes) == 0 && event.Kind == frame.Whole {
		return
	}
	limit := event.Response.Limits.Max
	f.hasReplied = true
	f.replySize += len(event.Bytes)
	if f.replySize <= limit {
		if content, err := event.Content(); err == nil && content.Kind == a2a.MessageContent {
			f.replies = append(f.replies, strings.Clone(content.Message.Encoded))
			return
		}
	}
	f.replies = nil
	f.replySize = limit + 1
}

func (f *firstSend) finishReply(ctx context.Context) {
	f.claim.replied(ctx, f.request.Exchange.Caller().Credentials(), f.replies)
	f.markSettled()
}

// finish is for the end of the response, if no event has settled the claim.
func (f *firstSend) finish(ctx context.Context, end *stage.Event) {
	response := end.Response
	taskID := a2a.Storable(cmp.Or(response.PublicID, f.seen.TaskID))
	switch {
	case f.isSettled:
	case f.hasReplied && end.Ending == stage.Complete:
		f.finishReply(ctx)
	case taskID != "" && end.Ending == stage.Complete:
		f.name(ctx, response, taskID, false)
	default:
		// A later handler may have refused the send, as authentication does.
		status := cmp.Or(response.Status, response.ErrorStatus)
		isRefused := status >= http.StatusMultipleChoices && status < statusCallerLeft
		isUnsent := response.Status == 0 && !response.IsSent
		f.settle(ctx, isRefused || isUnsent)
	}
}

// settle is for a send that has named no task. One that did not run, or was answered with an error, may be made again.
func (f *firstSend) settle(ctx context.Context, isKnown bool) {
	if isKnown || f.Idempotent {
		f.claim.release(ctx)
	} else {
		f.claim.lost(ctx)
	}
	f.markSettled()
}

func (f *firstSend) markSettled() {
	if !f.isSettled {
		f.isSettled = true
		close(f.settled)
	}
}
