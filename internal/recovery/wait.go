package recovery

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// gatePause is about how often a run that is due asks the gate again.
	gatePause = 250 * time.Millisecond
	// lookPause is how often a waiting stream looks whether another call has ended its recovery.
	lookPause = 2 * time.Second
	// inspectPause is the wait before a task that could not be read is asked for again.
	inspectPause = 2 * time.Second
)

// waiter is one call of Await.
type waiter struct {
	*Series
	event              Event
	inspect            func(context.Context) Inspection
	giveUp             time.Time
	nextLook, nextMark time.Time
	retryAfter         time.Duration
}

func (w *waiter) read(ctx context.Context) {
	found := w.inspect(ctx)
	w.event.Failure.learn(found)
	w.retryAfter = found.RetryAfter
}

func (w *waiter) run(ctx context.Context) (Output, error) {
	if _, out := w.preview(w.event); out.Do == Inspect {
		w.read(ctx) // This usually saves a write.
	}
	for {
		out, err := w.advance(ctx)
		switch {
		case err != nil && (w.event.Failure.Obstacle != "" || time.Now().After(w.giveUp)):
			return Output{}, err
		case err != nil:
			w.sleep(ctx, w.about(storePause))
		case out.Do == Inspect:
			w.sleep(ctx, min(max(inspectPause, w.retryAfter), time.Until(w.giveUp)+inspectPause))
			w.read(ctx)
		case out.Do == Wait && w.nextMark.IsZero(): // The next advance lists the send, so that it can be stopped at once.
		case out.Do == Wait:
			w.wait(ctx)
		case out.Do == AskGate:
			w.askGate(ctx)
		default:
			return out, nil
		}
	}
}

// advance uses the store only for a change, and now and then to learn of others'.
func (w *waiter) advance(ctx context.Context) (Output, error) {
	limit, failure := patientLimit, &w.event.Failure
	if ctx.Err() != nil {
		failure.Obstacle = retry.CallerLeft
	} else if w.IsExiting() {
		failure.Obstacle = retry.Exiting
	}
	if failure.Obstacle != "" {
		ctx, limit = context.WithoutCancel(ctx), writeLimit
	}
	changes, out := w.preview(w.event)
	if failure.Obstacle == "" && w.record.Phase == task.Waiting && (out.Do == Start || !time.Now().Before(w.nextMark)) {
		due := w.record.Due
		if out.Do == Start {
			due = time.Time{}
		}
		w.nextMark = time.Now().Add(lookPause)
		isStopped := w.mark(ctx, due)
		if isStopped {
			failure.Obstacle = retry.Stopped
			changes, out = w.preview(w.event)
		}
	}
	if !changes && out.Do != Start && time.Now().Before(w.nextLook) {
		return out, nil
	}
	if !changes {
		limit = task.QuickLimit
	}
	w.mayBeStored, w.nextLook = w.record.PublicID != "", time.Now().Add(lookPause)
	stored, err := w.apply(ctx, w.event, limit)
	if err != nil && !changes && out.Do != Start {
		return out, nil
	}
	return stored, err
}

func (w *waiter) isCostly() bool {
	return w.origin.NamesContext && !w.Policy.Idempotent && w.record.Accepted > 0
}

func (w *waiter) wait(ctx context.Context) {
	pause := time.Until(w.record.Due)
	if w.waitsForGate() && !w.isCostly() {
		w.Gate.Expect(w.record.Due)
	}
	if pause <= 0 && w.record.Stopper != "" {
		pause, w.nextLook = gatePause, time.Time{}
	}
	if w.waitsForGate() {
		pause = min(pause, lookPause) // A reload may have lowered the attempts, too.
	}
	w.sleep(ctx, pause)
}

func (w *waiter) askGate(ctx context.Context) {
	e := &w.event
	switch {
	case w.waitsForGate():
		w.ticket = w.Gate.Admit(time.Now(), w.Budget, w.isCostly())
		e.Admitted = w.ticket != nil
	case w.Gate.Spend(time.Now(), w.Budget):
		e.Admitted = true
	default:
		e.Failure.Obstacle = retry.BudgetSpent
		return
	}
	if e.Admitted {
		return
	}
	pause := w.about(gatePause)
	if time.Until(w.giveUp) < pause {
		e.Failure.Obstacle = retry.BudgetSpent
		return
	}
	w.sleep(ctx, pause)
}
