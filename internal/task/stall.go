package task

import (
	"context"
	"encoding/json"
	"time"
)

// Stall says that a run has been given up for standing still. The zero value is none.
type Stall struct {
	// Context is the digest of the run's context id, which tells it from a later task with its id.
	Context string `json:"context"`
	// CancelingUntil, unless zero, says that the cancel is on its way, and when to stop waiting for its answer.
	CancelingUntil time.Time `json:"canceling_until,omitzero"`
	// IsConfirmed says that the agent has canceled the run.
	IsConfirmed bool `json:"confirmed,omitempty"`
}

type storedStall struct {
	Version int `json:"version"`
	Stall
	Expires time.Time `json:"expires"`
}

func decodeStall(data []byte) (storedStall, error) {
	stored, err := decode[storedStall](data)
	if err == nil && (stored.Context == "" || stored.Expires.IsZero()) {
		err = ErrDamaged
	}
	return stored, err
}

// Stall returns a run's.
func (l *Ledger) Stall(ctx context.Context, runID string) (Stall, error) {
	return l.UpdateStall(ctx, runID, QuickLimit, func(stall Stall) Stall { return stall })
}

// UpdateStall is [Ledger.Update] for a stall. To change one to none deletes it.
func (l *Ledger) UpdateStall(ctx context.Context, runID string, limit time.Duration, change func(Stall) Stall) (Stall, error) {
	u, key := l.begin(ctx, limit), KeyOf(l.Name, Stalls, runID)
	defer u.cancel()
	for {
		var old storedStall
		oldData, err := u.get(key)
		if err != nil {
			return Stall{}, err
		}
		if oldData != nil {
			if old, err = decodeStall(oldData); err != nil {
				return Stall{}, u.unreadable(key, err)
			}
		}
		if time.Now().After(old.Expires) {
			old.Stall = Stall{}
		}
		next := storedStall{formatVersion, change(old.Stall), time.Now().Add(l.Keep).UTC()}
		switch next.Stall {
		case old.Stall:
			return next.Stall, nil
		case Stall{}:
			_, err := u.delete(key)
			return next.Stall, err
		}
		data, err := json.Marshal(next)
		if err != nil {
			return Stall{}, err
		}
		if swapped, err := u.swap(key, oldData, Item{data, next.Expires}); swapped || err != nil {
			return next.Stall, err
		}
	}
}
