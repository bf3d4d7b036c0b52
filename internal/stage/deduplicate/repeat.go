package deduplicate

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/poll"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// repeatMisses is how often a task must not be found, since an agent's store may lag, and a balancer choose by chance.
// The pauses between the gets add up to over half a second.
const repeatMisses = 6

const unknownText = "The message has been sent before, and what came of that is unknown. It was not run again."

// repeat is a send that may prove to be a copy of an earlier one. It is then answered from gets, and never sent.
type repeat struct {
	*Stage
	request  stage.Request
	identity Identity
	yield    func(*stage.Event) bool
	// hasWaited says that the call arrived before the first had ended, so that the first's failure is its answer too.
	hasWaited bool
	// waiting is the response under whose headers the caller is being kept alive, or nil.
	waiting *stage.Response
}

func (r *repeat) looks(ctx context.Context) iter.Seq[*poll.Pause] {
	return poll.Pace{First: 20 * time.Millisecond, Longest: time.Second, BytesPerSecond: 4 << 10, Interrupt: r.Exiting}.Looks(ctx)
}

// admit sends the call if it gets the claim, and otherwise answers it from the claim that an earlier copy holds.
func (r *repeat) admit(ctx context.Context) {
	var released string
	for pause := range r.looks(ctx) {
		if r.hasWaitEnded(ctx) {
			return
		}
		claim, held, err := r.Claim(ctx, r.identity, released)
		switch {
		case claim != nil:
			if released != "" || r.hasWaited {
				r.request.Record.Repeat(observe.RepeatReleased)
			}
			r.stopWaiting()
			r.sendFirst(ctx, r.request, claim, r.identity.isKeyed, r.yield)
		case err != nil && !r.identity.isKeyed && !r.hasWaited:
			r.stopWaiting()
			stage.Forward(r.Next.Do(ctx, r.request), r.yield) // A broken store fails no call that has not asked for its promise.
		case err != nil:
			r.fail(unavailable(observe.RepeatStoreFault, "Whether the message has been sent before could not be checked. Nothing was run."))
		case r.identity.isOthers(held):
			r.OnOtherCaller()
			r.fail(invalidKey(observe.RepeatOtherCaller, "The idempotency key has been used with other credentials. Nothing was run."))
		case r.identity.conflicts(held):
			r.fail(invalidKey(observe.RepeatConflict, "The idempotency key has been used with another messageId."))
		case held.State == task.Pending:
			r.hasWaited = true
			r.keepAlive()
			continue
		default:
			isAnswered := r.answerFrom(ctx, held)
			if !isAnswered {
				released = held.Owner
				pause.Length = 0
				continue
			}
		}
		return
	}
}

// answerFrom answers the call from a claim that has been settled. It reports false if the claim is to be released instead.
func (r *repeat) answerFrom(ctx context.Context, held task.Claim) (isAnswered bool) {
	switch {
	case held.State == task.Replied:
		r.answerWithReplies(r.replies(held, r.request.Exchange.Caller().Credentials()))
	case held.State != task.NamedTask && !r.Idempotent:
		r.fail(unknownOutcome(unknownText))
	case held.State != task.NamedTask, held.HasFailed && !r.hasWaited:
		return false
	default:
		return r.answerWithTask(ctx, held)
	}
	return true
}

// keepAlive comes before each pause. The first one starts a stream's keep-alives.
func (r *repeat) keepAlive() {
	if r.waiting == nil {
		r.waiting = r.request.Exchange.NewResponse(r.request.Call)
		r.yield(r.waiting.Pause(stage.Forever))
	}
}

func (r *repeat) stopWaiting() {
	if r.waiting != nil {
		r.yield(r.waiting.Pause(time.Time{}))
		r.waiting = nil
	}
}

// hasWaitEnded comes after each pause. It ends the response if the call must wait no longer.
func (r *repeat) hasWaitEnded(ctx context.Context) bool {
	if r.waiting == nil {
		return false
	}
	deadline := r.request.Exchange.Deadline()
	switch {
	case ctx.Err() != nil:
		r.request.Record.Repeat(observe.RepeatGaveUp)
		r.yield(r.waiting.End(stage.CallerLeft))
	case r.isExiting():
		r.fail(unavailable(observe.RepeatGaveUp, "The proxy is shutting down. Nothing more was run."))
	case !deadline.IsZero() && !time.Now().Before(deadline):
		r.fail(problem{observe.RepeatGaveUp, classify.BudgetExhausted, 0, http.StatusGatewayTimeout, stage.FaultTexts[classify.TimedOut]})
	default:
		return false
	}
	return true
}

func (s *Stage) isExiting() bool {
	select {
	case <-s.Exiting:
		return true
	default:
		return false
	}
}

func (r *repeat) fail(p problem) {
	r.yield(p.event(&r.request, r.request.Exchange.NewResponse(r.request.Call)))
}

func (r *repeat) answerWithReplies(messages []string) {
	if messages == nil {
		r.fail(unknownOutcome("The message has been sent before and answered, and that answer is no longer available. It was not run again."))
		return
	}
	if !r.request.Call.Operation.Streams() {
		messages = messages[:1]
	}
	r.request.Record.Repeat(observe.RepeatMessage)
	response := r.request.Respond(nil)
	for _, message := range messages {
		if !r.yield(r.eventOf(response, a2a.MessageContent, message)) {
			return
		}
	}
	r.yield(response.End(stage.CompleteWithoutTrailers))
}

// eventOf returns a task or a message, which has its class already, as the answer to the repeat.
func (r *repeat) eventOf(response *stage.Response, kind a2a.ContentKind, encoded string) *stage.Event {
	event := &stage.Event{Response: response}
	event.SetBytes(r.request.Call.Dialect.EncodeAnswer(r.request.Call, kind, encoded))
	return event
}

// answerWithTask reports false if the claim is to be released instead.
func (r *repeat) answerWithTask(ctx context.Context, held task.Claim) (isAnswered bool) {
	call := r.request.Call
	run := stage.Run{TaskID: held.TaskID, Upstream: held.Upstream, Session: r.session(held, r.request.Exchange.Caller().Credentials())}
	client := r.request.Client(r.Next)
	client.Own.Origin = stage.ForCaller
	client.Own.Record = r.request.Record.ForOwnGet(held.TaskID)
	client.Own.FeedsStream = call.Operation.Streams()
	misses := 0
	for range r.looks(ctx) {
		if r.hasWaitEnded(ctx) {
			break
		}
		answer := client.GetAsAsked(ctx, run)
		answer.Release()
		isMissing := answer.IsNotFound() || answer.HasTask() && r.isAnothers(answer.Task)
		switch {
		case (isMissing || answer.HasStrayed()) && misses+1 < repeatMisses:
			misses++
		case isMissing && held.HasSession && !run.Session.HasID(): // The task may well be running in its session.
			r.fail(unknownOutcome(unknownText))
			return true
		case isMissing:
			return r.answerWithMissingTask()
		case !answer.HasTask() && ctx.Err() == nil:
			r.failAsTheGet(answer, held.TaskID)
			return true
		case !answer.HasTask():
		case r.releases(answer):
			return false
		case call.Operation.Streams():
			r.follow(ctx, client, run, answer.Response)
			return true
		case call.ReturnsAtOnce || answer.Task.State != a2a.Working:
			r.deliverTask(answer)
			return true
		default:
			r.hasWaited = true
			misses = 0
			r.keepAlive()
			r.awaitChange(ctx, client, run)
		}
		r.keepAlive()
	}
	return true
}

func (r *repeat) answerWithMissingTask() (isAnswered bool) {
	switch {
	case r.identity.isKeyed:
		r.fail(problem{observe.RepeatUnread, classify.InvalidRequest, a2a.TaskNotFound, http.StatusNotFound, "Task not found: the message has been sent before, and was not run again."})
	case r.Idempotent:
		return false
	default:
		r.fail(unknownOutcome(unknownText))
	}
	return true
}

func (r *repeat) deliverTask(answer *stage.Answer) {
	r.request.Record.Repeat(observe.RepeatTask)
	event := r.eventOf(r.request.Respond(answer.Response), a2a.TaskContent, answer.Task.Node.Raw)
	event.TaskID = answer.Task.TaskID
	event.State = answer.Task.State
	if answer.Failed != nil {
		event.Failures = []a2a.Failure{*answer.Failed}
	}
	stage.Deliver(event, r.yield)
}

// isAnothers reports whether an agent that counts its ids has since given this one to another message's task.
func (r *repeat) isAnothers(found *a2a.Content) (isAnothers bool) {
	call := r.request.Call
	if !a2a.MayBeReused(found.TaskID) || call.TrimsHistory {
		return false
	}
	for entry := range found.History {
		if entry.ID == call.MessageID {
			return false
		}
		isAnothers = isAnothers || entry.FromUser
	}
	return isAnothers
}

// releases reports whether the call is a retry of a task that had ended badly before the call came.
func (r *repeat) releases(answer *stage.Answer) bool {
	mayBeLive := slices.ContainsFunc(answer.Task.Message.Metadata, func(metadata string) bool {
		return gjson.Get(metadata, a2a.OutcomeKey).Str == a2a.OutcomeUnknown
	})
	hasEnded := answer.Task.State == a2a.Canceled || answer.Task.State == a2a.Failed && (!mayBeLive || r.Idempotent)
	return hasEnded && !r.identity.isKeyed && !r.hasWaited
}

// failAsTheGet passes on why the task could not be read. It names the task only if the agent has let the caller read it.
func (r *repeat) failAsTheGet(answer *stage.Answer, taskID string) {
	unread := problem{observe.RepeatUnread, classify.Internal, 0, http.StatusBadGateway, "The message has been sent before, and its task could not be read. It was not run again."}
	switch {
	case answer.IsWorthRepeating():
		unread = unavailable(unread.result, unread.text)
	case answer.Error != nil && answer.Response.Status == http.StatusUnauthorized:
		unread.class = answer.Error.Class
		unread.status = http.StatusUnauthorized
	case answer.Error != nil && answer.Error.Refused:
		unread.class = answer.Error.Class
		unread.status = http.StatusForbidden
	}
	response := r.request.Respond(answer.Response)
	response.Status = 0 // Only the get's headers are passed on, such as its challenge to authenticate.
	event := unread.event(&r.request, response)
	event.Failure().Wait = answer.RetryAfter()
	if answer.WasAllowed() {
		event.Failure().TaskID = taskID
	}
	r.yield(event)
}

// follow makes the caller's stream from gets, as if it had been cut before its first event.
func (r *repeat) follow(ctx context.Context, client *stage.Client, run stage.Run, first *stage.Response) {
	r.request.Record.Repeat(observe.RepeatTask)
	r.request.Exchange.KeepBody()() // It will not be sent.
	// The task's state is that after this send, even if the send continued the task.
	request := r.request
	request.Call = new(*r.request.Call)
	request.Call.Bound = false
	stream := follow.NewStream(r.Following, request.Call)
	defer stream.Release()
	follower := follow.Follower{Request: &request, Stream: stream, Response: request.Respond(first), IsRepeat: true}
	follower.Fetch = func(ctx context.Context) (*stage.Answer, bool, error) {
		answer := client.Get(ctx, run)
		if answer.HasTask() && answer.Task.State == a2a.Working && r.isExiting() {
			return answer, false, follow.ErrExiting // It may await a new run, which this process will not start.
		}
		return answer, false, nil
	}
	stage.Forward(follower.Events(ctx), r.yield)
}
