package recovery

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// reader is one call of [Task.Failed].
type reader struct {
	effects
	agent Agent
	// resend is nil unless this call has the send.
	resend Resend
	saved  *task.Send
}

func (r *reader) advance(ctx context.Context) (Show, error) {
	e := &r.event
	changes, out := r.preview(*e)
	if out.Do == Yield || out.Do == Inspect || out.Do == AskGate {
		if err := r.load(ctx); err != nil {
			return 0, err
		}
		changes, out = r.preview(*e)
	}
	switch {
	case out.Do == Yield:
		r.perform(ctx, Yield)
		if ctx.Err() != nil || r.IsExiting() {
			return 0, ErrUnknownRun
		}
		changes = true
	case out.Do == Inspect && e.Origin != nil:
		r.perform(ctx, Inspect)
		changes = true
	case out.Do == AskGate && r.resend != nil && !r.IsExiting():
		return r.start(ctx)
	}
	if !changes {
		return out.Show, nil
	}
	began := r.runBegan()
	out, err := r.apply(ctx, *e, writeLimit)
	if out.Decision.Retry {
		r.Gate.SeenFailed(r.record.PublicID, began, cmp.Or(e.Failure.At, time.Now()))
		r.perform(ctx, Wait)
	}
	return out.Show, err
}

func (r *reader) load(ctx context.Context) (err error) {
	r.saved, err = r.Ledger.Saved(ctx, r.record.PublicID)
	if r.saved == nil {
		if errors.Is(err, task.ErrUnreadable) {
			return nil
		}
		return err
	}
	// A reader that may not make the run still judges the failure, and leaves the run to one that may.
	// One that may not even load the send takes it for the kind that is run least often.
	origin := Origin{Kind: retry.NewSend, NamesContext: true}
	r.resend, err = r.agent.Load(r.saved)
	if err == nil {
		origin = r.resend.Origin()
		if !r.Group.isSameDirective(r.saved.Route, r.Route) {
			r.resend = nil
			err = errOtherDirective
		}
	}
	if err != nil {
		r.reporter.NotRunAgain(err)
	}
	origin.Tally = r.saved.Tally
	r.event.Origin = &origin
	r.event.Failure.At = r.failedAt(r.event.Failure.At)
	r.event.Began = r.runBegan()
	return nil
}

// failedAt corrects the time that the agent gives, if any. No run fails before it was last known to be alive, or after it is read.
func (r *reader) failedAt(stated time.Time) time.Time {
	alive := r.runBegan()
	if seen, found := r.Group.alive.Get(r.record.PublicID); found && seen > alive.Unix() {
		alive = time.Unix(seen, 0)
	}
	switch isStated := !stated.IsZero() && !stated.After(time.Now()); {
	case isStated && stated.After(alive):
		return stated
	case isStated, time.Since(alive) > r.Policy.MaxWait:
		return alive
	}
	return time.Time{} // The whole backoff is waited for.
}

// runBegan returns about when the current run did.
func (r *reader) runBegan() time.Time {
	if r.record.Run == 0 && r.saved != nil {
		return r.saved.Saved
	}
	return r.record.Updated
}

var errOtherDirective = errors.New("its send was taken by another directive of the same name")

func (r *reader) start(ctx context.Context) (Show, error) {
	r.perform(ctx, AskGate)
	if !r.event.Admitted {
		return ShowWorking, nil
	}
	send, err := r.resend.Prepare(ctx, r.record.Deadline)
	if err != nil {
		r.reporter.NotRunAgain(err)
		r.returnTicket()
		return ShowWorking, nil
	}
	defer func() { r.token = "" }() // A subscriber's later reads are not the claimant's.
	// A claim that is written half way would be lost with the poller.
	ctx = context.WithoutCancel(ctx)
	out, err := r.apply(ctx, r.event, writeLimit)
	if err != nil {
		out, err = r.apply(ctx, r.event, writeLimit) // If the write has landed after all, the claim is still this call's.
	}
	if out.Do != Start {
		r.returnTicket()
		return out.Show, err
	}
	claim := r.keepClaim(ctx)
	publicID := r.record.PublicID
	origin := r.event.Origin
	r.Gate.Poll(publicID, r.ticket, time.Now())
	r.ticket = nil
	go func() {
		began := time.Now()
		launch := send()
		where := launch.Where
		failure := launch.Failure
		if launch.Reply != nil {
			r.Gate.SeenRunning(publicID, true, time.Now())
			claim.fate <- Event{Kind: RunReplied, Where: where, Origin: origin, Reply: launch.Reply}
			return
		}
		if failure == nil {
			claim.fate <- Event{Kind: RunStarted, Where: where, Origin: origin, HasWorked: launch.HasWorked}
			return
		}
		failure.At = time.Now()
		if failure.Verdict.Class.Retryable() {
			r.Gate.SeenFailed(publicID, failure.At, failure.At)
		}
		claim.fate <- Event{Kind: RunFailed, Where: where, Began: began, Failure: *failure, Origin: origin}
	}()
	return ShowWorking, nil
}
