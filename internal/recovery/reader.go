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
	*Task
	agent Agent
	event Event
	// resend is nil unless this call has the send.
	resend Resend
	saved  *task.Send
}

func (p *reader) advance(ctx context.Context) (Show, error) {
	e := &p.event
	changes, out := p.preview(*e)
	if out.Do == Yield || out.Do == Inspect || out.Do == AskGate {
		if err := p.load(ctx); err != nil {
			return 0, err
		}
		changes, out = p.preview(*e)
	}
	switch {
	case out.Do == Yield:
		if p.sleep(ctx, yieldPause); ctx.Err() != nil || p.IsExiting() {
			return 0, ErrUnknownRun
		}
		e.Yielded, changes = true, true
	case out.Do == Inspect && e.Origin != nil:
		e.Failure.learn(p.agent.Inspect(ctx))
		changes = true
	case out.Do == AskGate && p.resend != nil && !p.IsExiting():
		return p.start(ctx)
	}
	if !changes {
		return out.Show, nil
	}
	began := p.runBegan()
	out, err := p.apply(ctx, *e, writeLimit)
	if out.Decision.Retry {
		p.noteWait(began)
	}
	return out.Show, err
}

func (p *reader) load(ctx context.Context) (err error) {
	if p.saved, err = p.Ledger.Saved(ctx, p.record.PublicID); p.saved == nil {
		if errors.Is(err, task.ErrUnreadable) {
			return nil
		}
		return err
	}
	// A reader that may not make the run still judges the failure, and leaves the run to one that may.
	// One that may not even load the send takes it for the kind that is run least often.
	origin := Origin{Kind: retry.NewSend, NamesContext: true}
	if p.resend, err = p.agent.Load(p.saved); err == nil {
		if origin = p.resend.Origin(); !p.Group.isSameDirective(p.saved.Route, p.Route) {
			p.resend, err = nil, errOtherDirective
		}
	}
	if err != nil {
		p.reporter.NotRunAgain(err)
	}
	origin.Tally, p.event.Origin = p.saved.Tally, &origin
	p.event.Failure.At, p.event.Began = p.failedAt(p.event.Failure.At), p.runBegan()
	return nil
}

// failedAt corrects the time that the agent gives, if any. No run fails before it was last known to be alive, or after it is read.
func (p *reader) failedAt(stated time.Time) time.Time {
	alive := p.runBegan()
	if seen, found := p.Group.alive.Get(p.record.PublicID); found && seen > alive.Unix() {
		alive = time.Unix(seen, 0)
	}
	switch isStated := !stated.IsZero() && !stated.After(time.Now()); {
	case isStated && stated.After(alive):
		return stated
	case isStated, time.Since(alive) > p.Policy.MaxWait:
		return alive
	}
	return time.Time{} // The whole backoff is waited for.
}

// runBegan returns about when the current run did.
func (p *reader) runBegan() time.Time {
	if p.record.Run == 0 && p.saved != nil {
		return p.saved.Saved
	}
	return p.record.Updated
}

var errOtherDirective = errors.New("its send was taken by another directive of the same name")

func (p *reader) isCostly() bool { return p.event.Origin.NamesContext && !p.Policy.Idempotent }

func (p *reader) noteWait(began time.Time) {
	p.Gate.SeenFailed(p.record.PublicID, began, cmp.Or(p.event.Failure.At, time.Now()))
	if !p.isCostly() {
		p.Gate.Expect(p.record.Due)
	}
}

func (p *reader) start(ctx context.Context) (Show, error) {
	ticket := p.Gate.Admit(time.Now(), p.Budget, p.isCostly())
	if ticket == nil {
		return ShowWorking, nil
	}
	send, err := p.resend.Prepare(ctx, p.record.Deadline)
	if err != nil {
		p.reporter.NotRunAgain(err)
		p.Gate.Return(ticket)
		return ShowWorking, nil
	}
	defer func() { p.token = "" }() // A subscriber's later reads are not the claimant's.
	// A claim that is written half way would be lost with the poller.
	ctx, p.event.Admitted = context.WithoutCancel(ctx), true
	out, err := p.apply(ctx, p.event, writeLimit)
	if err != nil {
		out, err = p.apply(ctx, p.event, writeLimit) // If the write has landed after all, the claim is still this call's.
	}
	if out.Do != Start {
		p.Gate.Return(ticket)
		return out.Show, err
	}
	claim, publicID, origin := p.keepClaim(ctx), p.record.PublicID, p.event.Origin
	p.Gate.Poll(publicID, ticket, time.Now())
	go func() {
		began := time.Now()
		launch := send()
		where, failure := launch.Where, launch.Failure
		if failure == nil {
			claim.fate <- Event{Kind: RunStarted, Where: where, Origin: origin, HasWorked: launch.HasWorked}
			return
		}
		if failure.At = time.Now(); failure.Verdict.Class.Retryable() {
			p.Gate.SeenFailed(publicID, failure.At, failure.At)
		}
		claim.fate <- Event{Kind: RunFailed, Where: where, Began: began, Failure: *failure, Origin: origin}
	}()
	return ShowWorking, nil
}
