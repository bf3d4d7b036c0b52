package deduplicate

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

const (
	// storeLimit bounds a use of the store for which a caller is kept waiting.
	storeLimit = 2500 * time.Millisecond
	// A write that has failed is tried again after retryPause, for retryLimit.
	retryPause, retryLimit = 2 * time.Second, 10 * time.Minute
	// maxDetached bounds the sends that go on without their callers.
	maxDetached = 1000
)

// SharedState is the state that outlives a reload. The zero value is ready.
type SharedState struct {
	replies  memory.Cache[string, []string]
	sessions memory.Cache[string, httpmsg.Session]
	detached atomic.Int64
	// watches has a channel for each task that a repeat is polling, which is closed when that repeat stops.
	watches sync.Map
	// rehearsed has when a dry run first saw each send, in Unix nanoseconds.
	rehearsed recent.Table[int64]
}

// Deduper is one directive's deduplicate option.
type Deduper struct {
	Window time.Duration
	// Ledger is nil in a dry run.
	Ledger *task.Ledger
	Memory *memory.Pool
	Shared *SharedState
}

// rehearse reports whether this process has seen the send within the window.
func (d *Deduper) rehearse(identity Identity) (isRepeat bool) {
	first, _ := d.Shared.rehearsed.Get(identity.id + identity.route)
	isRepeat = time.Since(time.Unix(0, first)) < d.Window
	if !isRepeat {
		d.Shared.rehearsed.Put(identity.id+identity.route, time.Now().UnixNano())
	}
	return isRepeat
}

// detach reports whether one more send may go on without its caller. If so, call done when it has stopped.
func (d *Deduper) detach() (done func(), ok bool) {
	if d.Shared.detached.Add(1) > maxDetached {
		d.Shared.detached.Add(-1)
		return nil, false
	}
	return func() { d.Shared.detached.Add(-1) }, true
}

// Claim returns the right to make a send, or else the claim that an earlier copy holds, which is Unknown if that has lapsed.
// It takes the place of the claim whose owner is released. After an error nothing may be sent under a key.
func (d *Deduper) Claim(ctx context.Context, identity Identity, released string) (own *Claim, held task.Claim, err error) {
	held, err = d.formerClaim(ctx, identity, released)
	if err != nil || held.Owner != "" {
		return nil, lapsed(held), err
	}
	if identity.route == "" {
		return d.claimAt(ctx, identity.id, identity, released)
	}
	// Only the agent knows whether a path names a tenant. So the first path to use a key has the claim
	// that the other bindings find, and each further path has one of its own.
	apart := identity.id + identity.route
	for {
		first, err := d.read(ctx, identity.id)
		if err != nil {
			return nil, held, err
		}
		held, err = d.read(ctx, apart)
		if err != nil {
			return nil, held, err
		}
		if held.Owner == "" && !identity.isOtherRoute(first) {
			own, held, err = d.claimAt(ctx, identity.id, identity, released)
			if !identity.isOtherRoute(held) {
				return own, held, err
			}
			continue
		}
		own, held, err = d.claimAt(ctx, apart, identity, released)
		if own == nil {
			return nil, held, err
		}
		// If the first claim has changed meanwhile, another copy may have taken its place.
		latest, err := d.read(ctx, identity.id)
		if err == nil && latest.Owner == first.Owner && latest.Route != identity.route {
			return own, held, nil
		}
		own.release(ctx)
		if err != nil {
			return nil, held, err
		}
	}
}

// formerClaim returns the claim that an earlier copy has left under the send's former id, unless a later copy has taken its place.
func (d *Deduper) formerClaim(ctx context.Context, identity Identity, released string) (task.Claim, error) {
	if identity.formerID == identity.id {
		return task.Claim{}, nil
	}
	former, err := d.find(ctx, identity.formerID, identity)
	if err != nil || former.Owner == "" || former.Owner == released || !identity.hasCredentialsOf(former) {
		return task.Claim{}, err
	}
	current, err := d.find(ctx, identity.id, identity)
	if err != nil || current.Owner != "" {
		return task.Claim{}, err
	}
	return former, nil
}

// find returns the claim under an id that holds for the send's path, if there is one.
func (d *Deduper) find(ctx context.Context, id string, identity Identity) (task.Claim, error) {
	if identity.route != "" {
		if apart, err := d.read(ctx, id+identity.route); err != nil || apart.Owner != "" {
			return apart, err
		}
	}
	first, err := d.read(ctx, id)
	if identity.isOtherRoute(first) {
		return task.Claim{}, nil
	}
	return first, err
}

func (d *Deduper) read(ctx context.Context, id string) (task.Claim, error) {
	return d.Ledger.Claim(ctx, id, storeLimit)
}

func (d *Deduper) claimAt(ctx context.Context, id string, identity Identity, released string) (*Claim, task.Claim, error) {
	ctx = context.WithoutCancel(ctx)
	own := &Claim{deduper: d, id: id, owner: rand.Text()}
	own.want = task.Claim{Owner: own.owner, Message: identity.message, Route: identity.route, Credentials: identity.credentials, State: task.Pending}
	var hasTried bool
	held, err := d.Ledger.UpdateClaim(ctx, id, storeLimit, lease.Claim.Length+d.Window, func(stored task.Claim) task.Claim {
		if stored.Owner != "" && stored.Owner != released {
			return stored
		}
		hasTried = true
		return renewed(own.want)
	})
	switch {
	case err != nil && hasTried:
		own.withdraw(ctx)
		// Many copies at once may have kept this one from the lock.
		if held, readErr := d.read(ctx, id); readErr == nil && held.Owner != "" && held.Owner != own.owner && held.Owner != released {
			return nil, lapsed(held), nil
		}
		return nil, task.Claim{}, err
	case err != nil:
		return nil, task.Claim{}, err
	case held.Owner != own.owner:
		return nil, lapsed(held), nil
	}
	own.keep(ctx)
	return own, task.Claim{}, nil
}

func lapsed(claim task.Claim) task.Claim {
	if claim.State == task.Pending && time.Now().After(claim.Due) {
		claim.State = task.Unknown
	}
	return claim
}
