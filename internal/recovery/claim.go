package recovery

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/poll"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// StartLimit is how long a new run may take to name its task, and how long that news is then offered to a store that fails.
const StartLimit = 10 * time.Minute

// claim is the right to start one run. It is renewed in the background until the run's fate
// is stored, so that neither a slow agent nor a slow store makes other calls give the run up.
type claim struct {
	fate chan Event
	// done is closed when the fate is stored or given up. record is then as that left it.
	done   chan struct{}
	record task.Record
}

// keepClaim takes over the claim that the handle's record has just been given.
func (h *handle) keepClaim(ctx context.Context) *claim {
	c := &claim{fate: make(chan Event, 1), done: make(chan struct{})}
	own := *h
	h.Group.claims.Add(1)
	go func() {
		defer h.Group.claims.Add(-1)
		defer close(c.done)
		own.holdClaim(context.WithoutCancel(ctx), c.fate)
		c.record = own.record
	}()
	return c
}

func (h *handle) holdClaim(ctx context.Context, fate <-chan Event) {
	run := h.record.Latest
	stopRenewals := lease.Claim.Keep(func() {
		_, _ = h.apply(ctx, Event{Kind: StillStarting, Run: run}, writeLimit) // The next renewal tries again.
	})
	e, hasFate := <-fate
	stopRenewals()
	if hasFate {
		e.Run = run
		h.storeFate(ctx, e)
	}
}

func (h *handle) storeFate(ctx context.Context, e Event) {
	if e.Reply != nil {
		h.Ledger.SaveReply(ctx, h.record.PublicID, e.Reply)
	}
	giveUp := time.Now().Add(StartLimit)
	for pause := range poll.Every(storePause).Looks(ctx) {
		err := h.moveContext(ctx, e)
		if err == nil {
			_, err = h.apply(ctx, e, patientLimit)
		}
		if err == nil || !time.Now().Before(giveUp) {
			return
		}
		pause.Length = h.about(storePause)
	}
}

// moveContext points later turns at the fresh context of a new run.
func (h *handle) moveContext(ctx context.Context, e Event) error {
	public := h.record.PublicContext
	current := a2a.Storable(e.Where.ContextID)
	if e.Kind == RunFailed || e.Origin.NamesContext || public == "" || current == "" {
		return nil
	}
	return h.Ledger.SetContext(ctx, public, current, patientLimit)
}

// await waits for the fate to be stored, and reports whether it has been dealt with.
func (c *claim) await(ctx context.Context, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c.done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}
