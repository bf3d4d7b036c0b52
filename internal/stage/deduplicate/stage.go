// Package deduplicate is the stage that lets one of the copies of a send go to the agent. That copy holds
// a claim in the store, from which the other copies learn its task. They are answered from gets, and never sent.
//
// It promises that a send with an idempotency key is not made unless its claim has been stored, and that a broken store fails no other send.
// Start with [Stage.Do], which decides which send a call is. firstsend.go goes on with the first copy, and repeat.go with the others.
//
// Over HTTP+JSON 1.0 the tenant is in the path, so two paths do not share a key. If a request with a key is past max_buffer, the agent never gets its last byte.
package deduplicate

import (
	"context"
	"iter"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next stage.Agent
	*Deduper
	Following *follow.Options
	// Idempotent says that a send whose outcome is unknown may be made again.
	Idempotent bool
	// DetachedLimit is how long a send goes on without its caller. Zero is the default.
	DetachedLimit time.Duration
	// Exiting is closed when the process begins to exit.
	Exiting <-chan struct{}
	// OnOtherCaller is told of each key that has come again with other credentials.
	OnOtherCaller func()
}

// claimedKey marks the context of a send that a directive further out has claimed.
type claimedKey struct{}

func mayBeRepeat(ctx context.Context, call *a2a.Call) bool {
	return (call.Operation == "" || call.Operation.Sends()) && call.Version != a2a.V01 && ctx.Value(claimedKey{}) == nil
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if !mayBeRepeat(ctx, request.Call) {
		return s.Next.Do(ctx, request)
	}
	return func(yield func(*stage.Event) bool) {
		exchange := request.Exchange
		if request.Call.Operation != "" {
			exchange.Isolate()
			request.Reading.Plain = true
			if exchange.Body().Keeping == a2a.SoFar {
				exchange.AwaitBody()
			}
		}
		identity, refuse := identify(&request)
		if identity != nil {
			r := repeat{Stage: s, request: request, identity: *identity, yield: yield}
			r.admit(ctx)
			return
		}
		if refuse != nil {
			exchange.DrainBody()
			if request.Call.Operation != "" {
				yield(refuse(&request, exchange.NewResponse(request.Call)))
				return
			}
		}
		if exchange.Body().Keeping != a2a.Whole {
			hasKey := func(call *a2a.Call) bool { return call.HasKey }
			exchange.WithholdIf(hasKey, func(response *stage.Response) *stage.Event { return notHeld(&request, response) })
		}
		stage.Forward(s.Next.Do(ctx, request), yield)
	}
}

// refusal returns the error for a send whose key cannot be honoured.
type refusal func(*stage.Request, *stage.Response) *stage.Event

// identify returns what a send shares with its copies, or else a refusal if it has a key. It returns neither for a send that just passes.
func identify(request *stage.Request) (*Identity, refusal) {
	call := request.Call
	exchange := request.Exchange
	body := exchange.Body()
	isHeld := body.Keeping == a2a.Whole && exchange.IsIsolated() && call.Operation != ""
	switch {
	case body.HasKey && (!isHeld || call.Ambiguous && call.Key == ""):
		return nil, notHeld
	case body.HasKey:
		identity, isWellFormed := keyed(exchange.Caller())
		if !isWellFormed || call.Ambiguous {
			return nil, malformedKey
		}
		return &identity, nil
	case !isHeld || !canIdentify(call):
		return nil, nil
	}
	message, err := exchange.MessageJSON()
	if err != nil {
		return nil, nil
	}
	identity, err := unkeyed(exchange.Caller(), message)
	if err != nil {
		return nil, nil
	}
	return &identity, nil
}

// problem is an error that this stage gives. Unless its outcome is set, it says that this call has started nothing.
type problem struct {
	result observe.RepeatResult
	class  classify.Class
	// kind is zero for an error that the proxy gives as a gateway, and not in the agent's place.
	kind   a2a.ErrorKind
	status int
	text   string
}

func (p problem) event(request *stage.Request, response *stage.Response) *stage.Event {
	request.Record.Repeat(p.result)
	verdict := classify.Verdict{Class: p.class, Source: classify.SourceProxy, Rule: "deduplicate", Outcome: classify.NotStarted}
	if p.result == observe.RepeatUnknown {
		verdict.Outcome = classify.Unknown
	}
	return response.Error(a2a.Failure{Verdict: verdict, Text: p.text, Answer: p.kind}, p.status)
}

func invalidKey(result observe.RepeatResult, text string) problem {
	return problem{result, classify.InvalidRequest, a2a.InvalidParams, http.StatusBadRequest, text}
}

func unavailable(result observe.RepeatResult, text string) problem {
	return problem{result, classify.Transient, 0, http.StatusServiceUnavailable, text}
}

func unknownOutcome(text string) problem {
	return problem{observe.RepeatUnknown, classify.Internal, a2a.InternalError, http.StatusConflict, text}
}

func malformedKey(request *stage.Request, response *stage.Response) *stage.Event {
	const text = "An idempotency key is 16 to 255 of the characters A-Z, a-z, 0-9, _, ., : and -, given once in a well-formed request."
	return invalidKey(observe.RepeatMalformed, text).event(request, response)
}

func notHeld(request *stage.Request, response *stage.Response) *stage.Event {
	if body := request.Exchange.Body(); body.Keeping == a2a.NoMemory || body.IsStarved {
		const text = "The request has an idempotency key, and the proxy's max_memory has no room to hold it now. Nothing was run."
		return unavailable(observe.RepeatNotHeld, text).event(request, response)
	}
	tooLarge := invalidKey(observe.RepeatNotHeld, "A request with an idempotency key must be sent whole, and fit the proxy's max_buffer. Nothing was run.")
	tooLarge.status = http.StatusRequestEntityTooLarge
	return tooLarge.event(request, response)
}

// Rehearsal is the stage for a dry run. It counts the sends that this process has seen before, and stores nothing.
type Rehearsal struct {
	Next stage.Agent
	*Deduper
}

// Do implements [stage.Agent].
func (s *Rehearsal) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if mayBeRepeat(ctx, request.Call) && request.Call.Operation != "" && request.Exchange.Isolate() {
		if identity, _ := identify(&request); identity != nil && s.rehearse(*identity) {
			request.Record.Repeat(observe.WouldBeRepeat)
		}
	}
	return s.Next.Do(ctx, request)
}
