package agent

import (
	"context"
	"errors"
	"iter"
	"time"
)

// vocabulary spells the events of one task in an SDK's event type.
type vocabulary[Event any] interface {
	submitted() Event
	// working has no status message if text is empty.
	working(text string) Event
	chunk(chunk) Event
	artifact(text string) Event
	completed() Event
	inputRequired() Event
	// isContinued reports whether the message names a task that exists.
	isContinued() bool
	// failed has no status message if text is empty.
	failed(text string, metadata map[string]any) Event
	invalidParams() error
}

// play yields the events of a plan, or the error that takes their place.
func play[Event any](ctx context.Context, p plan, released <-chan struct{}, say vocabulary[Event]) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		var none Event
		switch p.outcome {
		case throws:
			yield(none, errors.New(p.text))
			return
		case rejectsParams:
			yield(none, say.invalidParams())
			return
		}

		if !say.isContinued() && !yield(say.submitted(), nil) || !yield(say.working(p.progress), nil) {
			return
		}
		if p.held {
			select {
			case <-released:
			case <-ctx.Done():
				return
			}
		}
		if p.artifact != "" && !yield(say.artifact(p.artifact), nil) {
			return
		}
		for _, c := range p.chunks {
			time.Sleep(chunkPause)
			if !yield(say.chunk(c), nil) {
				return
			}
		}

		switch p.outcome {
		case completes:
			yield(say.completed(), nil)
		case fails:
			yield(say.failed(p.text, p.metadata()), nil)
		case asks:
			yield(say.inputRequired(), nil)
		case hangs:
			// The SDKs detach ctx from the caller: only canceling the task ends it.
			<-ctx.Done()
		}
	}
}
