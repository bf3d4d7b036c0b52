package retry

import (
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file holds back a stream's opening events, which a retry would have to take back.

// isOpening reports whether an event is one of a stream's first, which give the caller nothing that it is waiting for.
// Where the caller can keep its task's id, only the headers and comments are worth holding.
func isOpening(event *stage.Event, hasWorked, recovers bool) bool {
	response := event.Response
	if event.Signal != stage.NoSignal || response.IsOwn || !response.IsStream() {
		return false
	}
	isRunning := event.Kind == frame.Whole && event.Progress == a2a.Running && event.Problem == nil
	return event.Kind == frame.Filler || isRunning && response.Call.IsNewSend() && !hasWorked && !recovers
}

func (a *attempt) mayHold(event *stage.Event) bool {
	return !a.isPassing && a.holdAlarm != nil && isOpening(event, a.hasWorked, a.recovers()) && a.mayRetry(true)
}

// hold keeps an event back for up to the hold time. One that does not fit is delivered.
func (a *attempt) hold(event *stage.Event) (goesOn bool) {
	if len(event.Bytes) > 0 {
		isFirst := a.held.IsEmpty()
		isHeld := a.held.Add(event)
		if !isHeld {
			return a.deliver(event)
		}
		if isFirst {
			a.holdAlarm.Set(a.HoldTime)
		}
	}
	return a.yield(event.Response.Pause(a.Following.KeepAliveUntil(a.began)))
}

func (a *attempt) tick(event *stage.Event) (goesOn bool) {
	if a.holdAlarm.HasGoneOff() {
		defer a.request.Exchange.Flush()
		return a.release(event)
	}
	return a.yield(event)
}

// release ends the holding, and sends what is held. next is the event that follows.
func (a *attempt) release(next *stage.Event) (goesOn bool) {
	if a.isPassing {
		return true
	}
	a.isPassing = true
	a.holdAlarm.Stop()
	if failure := next.Failure(); failure != nil && !a.held.IsEmpty() {
		next.Response.RetryAfter = failure.Wait // The held events take the headers with them.
	}
	return a.held.Release(a.pass)
}
