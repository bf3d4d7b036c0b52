package recovery

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// yieldPause is how long a stream's replica has to record its wait, once another replica has read the failure.
	yieldPause = time.Second
	// gatePause is about how often a run that is due asks the gate again.
	gatePause = 250 * time.Millisecond
	// lookPause is how often a waiting stream looks whether another call has ended its recovery.
	lookPause = 2 * time.Second
	// inspectPause is the wait before a task that could not be read is asked for again.
	inspectPause = 2 * time.Second
)

// effects performs what [Step] asks for after a run has failed. A call that makes its own runs does that in a
// loop, in wait.go. A call that only reads the task does it once, in reader.go, and leaves the waiting to its caller.
type effects struct {
	*handle
	// event is the failure. Each effect adds what it has learned, and the event is then fed again.
	event   Event
	inspect func(context.Context) Inspection
	// giveUp is when a call that makes its own runs stops waiting. It is zero for a call that does not wait.
	giveUp time.Time
	// nextInspection is when the task may be read again.
	nextInspection time.Time
}

// perform does nothing for Start, since only the call can send a run.
func (f *effects) perform(ctx context.Context, effect Effect) {
	switch effect {
	case Inspect:
		f.pause(ctx, min(time.Until(f.nextInspection), time.Until(f.giveUp)+inspectPause))
		found := f.inspect(ctx)
		f.event.Failure.Work = found.Work
		f.event.Failure.IsContinued = found.IsContinued
		f.nextInspection = time.Now().Add(max(inspectPause, found.RetryAfter))
	case Yield:
		f.sleep(ctx, yieldPause)
		f.event.Yielded = true
	case Wait:
		f.wait(ctx)
	case AskGate:
		f.askGate(ctx)
	}
}

// pause is sleep, but only for a call that waits.
func (f *effects) pause(ctx context.Context, length time.Duration) {
	if !f.giveUp.IsZero() && length > 0 {
		f.sleep(ctx, length)
	}
}

// isCostly reports whether the new run is the last that its conversation may be given, and so must not be spent on a probe.
func (f *effects) isCostly() bool {
	return f.event.Origin.NamesContext && !f.Policy.Idempotent && f.record.Accepted > 0
}

func (f *effects) wait(ctx context.Context) {
	length := time.Until(f.record.Due)
	if length <= 0 && f.record.Stopper != "" {
		length = gatePause
	}
	if f.waitsForGate() {
		length = min(length, lookPause) // A reload may have lowered the attempts, too.
		if !f.isCostly() {
			f.Gate.Expect(f.record.Due)
		}
	}
	f.pause(ctx, length)
}

func (f *effects) askGate(ctx context.Context) {
	e := &f.event
	if f.waitsForGate() {
		f.ticket = f.Gate.Admit(time.Now(), f.Budget, f.isCostly())
		e.Admitted = f.ticket != nil
	} else {
		e.Admitted = f.Gate.Spend(time.Now(), f.Budget)
	}
	switch {
	case e.Admitted:
	case !f.waitsForGate():
		e.Failure.Obstacle = retry.BudgetSpent
	case !f.giveUp.IsZero():
		length := f.about(gatePause)
		if time.Until(f.giveUp) < length {
			e.Failure.Obstacle = retry.BudgetSpent
			return
		}
		f.pause(ctx, length)
	}
}

// returnTicket is for a run that the gate has admitted, and that will not be sent.
func (h *handle) returnTicket() {
	if h.ticket != nil {
		h.Gate.Return(h.ticket)
		h.ticket = nil
	}
}
