package relay

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/dialects"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/dedupe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

const (
	firstRepeatPause, longestRepeatPause = 20 * time.Millisecond, time.Second
	// repeatMisses is how often a task must not be found, since an agent's store may lag, and a balancer choose by chance. The pauses between add up to over half a second.
	repeatMisses = 6
)

// repeat is a send that may prove to be a copy of an earlier one. It is then answered from gets, and never sent.
type repeat struct {
	call     *call
	identity dedupe.Identity
	// hasWaited says that the call arrived before the first had ended, so that the first's failure is its answer too.
	hasWaited bool
	pause     time.Duration
}

// admit reports false if the call is to go to the agent.
func (r *repeat) admit() (isAnswered bool, err error) {
	c, deduper := r.call, r.call.relay.deduper
	for released := ""; ; {
		claim, held, err := deduper.Claim(c.ctx, r.identity, released)
		switch {
		case claim != nil:
			if r.stopWaiting(); released != "" || r.hasWaited {
				c.record.Repeat(observe.RepeatReleased)
			}
			beginFirstSend(c, claim, r.identity.IsKeyed)
			return false, nil
		case err != nil && !r.identity.IsKeyed && !r.hasWaited:
			r.stopWaiting()
			return false, nil // A broken store fails no call that has not asked for its promise.
		case err != nil:
			return r.fail(observe.RepeatStoreFault, classify.Transient, 0, http.StatusServiceUnavailable, "Whether the message has been sent before could not be checked. Nothing was run.")
		case r.identity.IsOthers(held):
			c.relay.observer.KeyOfOtherCaller()
			return r.fail(observe.RepeatOtherCaller, classify.InvalidRequest, a2a.InvalidParams, http.StatusBadRequest, "The idempotency key has been used with other credentials. Nothing was run.")
		case r.identity.Conflicts(held):
			return r.fail(observe.RepeatConflict, classify.InvalidRequest, a2a.InvalidParams, http.StatusBadRequest, "The idempotency key has been used with another messageId.")
		case held.State == task.Pending:
			if r.hasWaited = true; !r.wait() {
				return true, nil
			}
		case held.State == task.Replied:
			return r.answerWithReplies(deduper.Replies(held, c.client().Credentials()))
		case held.State != task.NamedTask && !c.relay.idempotent:
			return r.failAsUnknown(unknownText)
		case held.State != task.NamedTask, held.HasFailed && !r.hasWaited:
			released = held.Owner
		default:
			if isAnswered, err = r.answerWithTask(held); isAnswered {
				return true, err
			}
			released = held.Owner
		}
	}
}

// wait pauses, with keep-alives for a stream. It reports false if it has ended the call instead.
func (r *repeat) wait() bool {
	c := r.call
	c.request.Lock()
	if !c.keepAlive.isWaiting {
		c.reply.BeginWithout(c.intake.headerWith(nil))
		c.keepAlive.isWaiting = true
		c.keepAlive.start()
	}
	c.request.Unlock()
	r.pause = min(max(2*r.pause, firstRepeatPause), longestRepeatPause)
	select {
	case <-time.After(r.pause):
		if deadline := c.deadline(); deadline.IsZero() || time.Now().Before(deadline) {
			return true
		}
		_, _ = r.fail(observe.RepeatGaveUp, classify.BudgetExhausted, 0, http.StatusGatewayTimeout, faultTexts[classify.TimedOut])
	case <-c.relay.exiting:
		_, _ = r.fail(observe.RepeatGaveUp, classify.Transient, 0, http.StatusServiceUnavailable, "The proxy is shutting down. Nothing more was run.")
	case <-c.ctx.Done():
		c.record.Repeat(observe.RepeatGaveUp)
		c.request.Lock()
		defer c.request.Unlock()
		c.reply.Abandon(attempt.StatusCallerLeft)
	}
	return false
}

func (r *repeat) stopWaiting() {
	c := r.call
	c.request.Lock()
	defer c.request.Unlock()
	c.keepAlive.isWaiting, c.through = false, nil
	c.keepAlive.stop()
}

func (r *repeat) fail(result observe.RepeatResult, class classify.Class, kind a2a.ErrorKind, status int, text string) (bool, error) {
	refuse(r.call, repeatError(r.call, result, class, kind, status, text), nil)
	return true, nil
}

const unknownText = "The message has been sent before, and what came of that is unknown. It was not run again."

func (r *repeat) failAsUnknown(text string) (bool, error) {
	event := repeatError(r.call, observe.RepeatUnknown, classify.Internal, a2a.InternalError, http.StatusConflict, text)
	event.Failures[0].Outcome = classify.Unknown
	refuse(r.call, event, nil)
	return true, nil
}

func (r *repeat) answerWithReplies(messages []string) (bool, error) {
	if messages == nil {
		return r.failAsUnknown("The message has been sent before and answered, and that answer is no longer available. It was not run again.")
	}
	if !r.call.a2a.Operation.Streams() {
		messages = messages[:1]
	}
	r.call.record.Repeat(observe.RepeatMessage)
	r.answer(nil, a2a.MessageContent, messages, nil)
	return true, nil
}

// answerWithTask reports false if the claim is to be released instead.
func (r *repeat) answerWithTask(held task.Claim) (isAnswered bool, err error) {
	c, rl := r.call, r.call.relay
	c.through = rl.asOwnCall(c.request.Next, c.a2a.Operation.Streams())
	client, misses := c.client(), 0
	for r.pause = 0; ; {
		target := r.target(held)
		answer := client.GetAsAsked(c.ctx, target)
		answer.Release()
		switch isMissing := answer.IsNotFound() || answer.HasTask() && r.isAnothers(&answer.Task); {
		case (isMissing || answer.Strayed) && misses+1 < repeatMisses:
			misses++
		case isMissing && r.identity.IsKeyed:
			return r.fail(observe.RepeatUnread, classify.InvalidRequest, a2a.TaskNotFound, http.StatusNotFound, "Task not found: the message has been sent before, and was not run again.")
		case isMissing && rl.idempotent:
			return false, nil
		case isMissing:
			return r.failAsUnknown(unknownText)
		case !answer.HasTask() && c.ctx.Err() == nil:
			r.failAsTheGet(answer)
			return true, nil
		case !answer.HasTask():
		case r.releases(answer):
			return false, nil
		case c.a2a.Operation.Streams():
			return true, r.follow(target, answer)
		case c.a2a.ReturnsAtOnce || answer.Task.State != a2a.Working:
			c.record.Repeat(observe.RepeatTask)
			c.record.Task(held.TaskID)
			r.answer(answer.Header, a2a.TaskContent, []string{answer.Task.Encoded}, answer.Failed)
			return true, nil
		default:
			r.hasWaited, misses = true, 0
		}
		if !r.wait() {
			return true, nil
		}
	}
}

// asOwnCall returns a way to next on which a get is treated as a caller's would be: recovered, routed and revealed.
func (rl *Relay) asOwnCall(next caddyhttp.Handler, feedsStream bool) caddyhttp.Handler {
	return caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		detected, ok := dialects.Detect(r)
		if !ok {
			return next.ServeHTTP(w, r)
		}
		c := newCall(rl, w, r, next)
		c.record.IsOwn = true
		c.feedsStream = feedsStream
		return c.handle(w, r, detected)
	})
}

// target says whose "not found" counts. Under lb_policy a2a, any does.
func (r *repeat) target(held task.Claim) upstream.Run {
	rl, run := r.call.relay, upstream.Run{TaskID: held.TaskID, Upstream: held.Upstream}
	if rl.routes() {
		run.Upstream = ""
	} else if rl.storesTasks() {
		record, _ := rl.ledger.Lookup(r.call.ctx, held.TaskID) // Without it, the get goes to the first run too.
		run.Upstream = cmp.Or(record.Upstream, run.Upstream)
	}
	return run
}

// isAnothers reports whether an agent that counts its ids has since given this one to another message's task.
func (r *repeat) isAnothers(found *a2a.Content) (isAnothers bool) {
	if call := &r.call.a2a; !a2a.MayBeReused(found.TaskID) || call.TrimsHistory {
		return false
	}
	for entry := range found.History {
		if entry.ID == r.call.a2a.MessageID {
			return false
		}
		isAnothers = isAnothers || entry.FromUser
	}
	return isAnothers
}

// releases reports whether the call is a retry of a task that had ended badly before it came.
func (r *repeat) releases(answer *upstream.Answer) bool {
	mayBeLive := slices.ContainsFunc(answer.Task.Message.Metadata, func(metadata string) bool {
		return gjson.Get(metadata, a2a.OutcomeKey).Str == a2a.OutcomeUnknown
	})
	hasEnded := answer.Task.State == a2a.Canceled || answer.Task.State == a2a.Failed && (!mayBeLive || r.call.relay.idempotent)
	return hasEnded && !r.identity.IsKeyed && !r.hasWaited
}

// failAsTheGet passes on why the task could not be read. It does not name the task, which the caller may have no right to.
func (r *repeat) failAsTheGet(answer *upstream.Answer) {
	class, status := classify.Internal, http.StatusBadGateway
	switch {
	case answer.IsWorthRepeating():
		class, status = classify.Transient, http.StatusServiceUnavailable
	case answer.Error != nil && answer.Status == http.StatusUnauthorized:
		class, status = answer.Error.Class, answer.Status
	case answer.Error != nil && answer.Error.Refused:
		class, status = answer.Error.Class, http.StatusForbidden
	}
	event := repeatError(r.call, observe.RepeatUnread, class, 0, status, "The message has been sent before, and its task could not be read. It was not run again.")
	event.Failures[0].Wait = answer.RetryAfter()
	refuse(r.call, event, answer.Header)
}

func (r *repeat) header(own http.Header) http.Header {
	return reply.OwnHeader(&a2a.Response{Call: &r.call.a2a, Header: r.call.intake.headerWith(own)})
}

// answer ends the call with a task or with messages, which have their class already.
func (r *repeat) answer(header http.Header, kind a2a.ContentKind, encoded []string, failure *a2a.Failure) {
	c := r.call
	r.stopWaiting()
	c.request.Lock()
	defer c.request.Unlock()
	c.reply.Begin(&a2a.Response{Call: &c.a2a, Status: http.StatusOK, Header: r.header(header), Format: c.a2a.Dialect.Expects(&c.a2a)})
	for _, content := range encoded {
		var event a2a.Event
		if event.Bytes, event.Changed = c.a2a.Dialect.EncodeAnswer(&c.a2a, kind, content), true; failure != nil {
			event.Failures = []a2a.Failure{*failure}
			c.record.Failure(failure)
		}
		c.reply.Write(&event)
	}
	c.reply.CloseAfterCut()
}

// follow makes the caller's stream from gets, as if it had been cut before its first event.
func (r *repeat) follow(target upstream.Run, answer *upstream.Answer) error {
	c := r.call
	c.record.Repeat(observe.RepeatTask)
	c.request.Lock()
	c.request.Body.Release()
	c.keepAlive.isWaiting, c.a2a.Bound = false, false
	c.relay, c.retrier, c.recovery, c.router = c.relay.forRepeats, nil, nil, nil
	header := r.header(answer.Header)
	c.request.Unlock()
	return c.serve((&run{call: c, number: 1}).takeOver(&follower{target: target, header: header, isRepeat: true}))
}
