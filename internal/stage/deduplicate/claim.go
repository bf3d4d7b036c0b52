package deduplicate

import (
	"context"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Claim is the right to make a send. It is renewed in the background until it is
// settled, and what the store has failed to take is then offered again, also in the background.
type Claim struct {
	deduper   *Deduper
	id, owner string
	// stopRenewals is nil once the claim has been settled.
	stopRenewals func()

	// mu guards want, which is what the store is to have.
	mu   sync.Mutex
	want task.Claim
}

func renewed(claim task.Claim) task.Claim {
	claim.Due = time.Now().Add(lease.Claim.Length).UTC()
	return claim
}

// keep starts the renewals of a claim that has just been stored.
func (c *Claim) keep(ctx context.Context) {
	c.stopRenewals = lease.Claim.Keep(func() {
		_ = c.write(ctx, lease.Claim.Length+c.deduper.Window) // The next renewal tries again.
	})
}

// namedTask records the send's task.
func (c *Claim) namedTask(ctx context.Context, taskID string, response *stage.Response, hasFailed bool) {
	c.settle(ctx, func(want *task.Claim) {
		want.State = task.NamedTask
		want.TaskID = taskID
		want.Upstream = response.Upstream
		want.HasSession = response.Session.HasID()
		want.HasFailed = want.HasFailed || hasFailed
	})
}

// allowWithCookies takes the digest of the sender's credentials with the cookies that its answer has set. Call it before the claim is settled.
func (c *Claim) allowWithCookies(credentials string) {
	c.change(func(want *task.Claim) {
		if want.Credentials != "" {
			want.WithCookies = credentials
		}
	})
}

// replied keeps the messages that answered the send, for repeats with these credentials.
func (c *Claim) replied(ctx context.Context, credentials string, messages []string) {
	c.deduper.keepReplies(c.owner, credentials, messages)
	c.settle(ctx, func(want *task.Claim) { want.State = task.Replied })
}

// lost records that the send may have run.
func (c *Claim) lost(ctx context.Context) {
	c.settle(ctx, func(want *task.Claim) { want.State = task.Unknown })
}

// release lets the next copy be sent, and leaves no record.
func (c *Claim) release(ctx context.Context) {
	c.settle(ctx, func(want *task.Claim) { *want = task.Claim{} })
}

// withdraw is release for a claim whose write has failed. That write may still take effect, so the claim is looked for throughout its lease.
func (c *Claim) withdraw(ctx context.Context) {
	c.change(func(want *task.Claim) { *want = task.Claim{} })
	go c.insist(ctx, time.Now().Add(lease.Claim.Length), time.Now().Add(2*lease.Claim.Length))
}

func (c *Claim) settle(ctx context.Context, change func(*task.Claim)) {
	if c.stopRenewals != nil {
		c.stopRenewals()
		c.stopRenewals = nil
	}
	c.change(change)
	c.insist(context.WithoutCancel(ctx), time.Time{}, time.Now().Add(retryLimit))
}

// insist writes the settled claim. It does so again in the background until watchUntil, and after a write that has failed until giveUp.
func (c *Claim) insist(ctx context.Context, watchUntil, giveUp time.Time) {
	err := c.write(ctx, c.deduper.Window)
	if time.Now().Before(watchUntil) || err != nil && time.Now().Before(giveUp) {
		time.AfterFunc(retryPause, func() { c.insist(ctx, watchUntil, giveUp) })
	}
}

func (c *Claim) change(change func(*task.Claim)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.want)
}

// write leaves a claim that another copy has since taken.
func (c *Claim) write(ctx context.Context, lifetime time.Duration) error {
	_, err := c.deduper.Ledger.UpdateClaim(ctx, c.id, storeLimit, lifetime, func(stored task.Claim) task.Claim {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case stored.Owner != c.owner:
			return stored
		case c.want.State == task.Pending:
			return renewed(c.want)
		}
		return c.want
	})
	return err
}
