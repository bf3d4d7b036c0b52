package recovery

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// waiter is one call of [Series.Await].
type waiter struct {
	effects
	series *Series
	// nextLook is when the stored record is read again, and nextMark when the mark is.
	nextLook, nextMark time.Time
}

func (w *waiter) run(ctx context.Context) (Output, error) {
	if _, out := w.preview(w.event); out.Do == Inspect {
		w.perform(ctx, Inspect) // This usually saves a write.
	}
	for {
		out, err := w.advance(ctx)
		switch {
		case err != nil && (w.event.Failure.Obstacle != "" || time.Now().After(w.giveUp)):
			return Output{}, err
		case err != nil:
			w.sleep(ctx, w.about(storePause))
		case out.Do == Nothing, out.Do == Start:
			return out, nil
		case out.Do == Wait && w.nextMark.IsZero():
			// The next advance lists the send, so that it can be stopped at once.
		default:
			if w.record.Stopper != "" && !time.Now().Before(w.record.Due) {
				w.nextLook = time.Time{} // The run is due, and only the store can tell whether the stop still holds it up.
			}
			w.perform(ctx, out.Do)
		}
	}
}

// advance uses the store only for a change, and now and then to learn of other calls' changes.
func (w *waiter) advance(ctx context.Context) (Output, error) {
	limit := patientLimit
	failure := &w.event.Failure
	if ctx.Err() != nil {
		failure.Obstacle = retry.CallerLeft
	} else if w.IsExiting() {
		failure.Obstacle = retry.Exiting
	}
	if failure.Obstacle != "" {
		ctx = context.WithoutCancel(ctx)
		limit = writeLimit
	}
	changes, out := w.preview(w.event)
	if failure.Obstacle == "" && w.record.Phase == task.Waiting && (out.Do == Start || !time.Now().Before(w.nextMark)) {
		due := w.record.Due
		if out.Do == Start {
			due = time.Time{}
		}
		w.nextMark = time.Now().Add(lookPause)
		isStopped := w.series.mark(ctx, due)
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
	w.series.mayBeStored = w.record.PublicID != ""
	w.nextLook = time.Now().Add(lookPause)
	stored, err := w.apply(ctx, w.event, limit)
	if err != nil && !changes && out.Do != Start {
		return out, nil
	}
	return stored, err
}
