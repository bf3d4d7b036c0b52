package task

import (
	"context"
	"encoding/json"
	"time"
)

// Context returns the agent's id for a context that a caller knows, which is the same unless a task in it was run again.
func (l *Ledger) Context(ctx context.Context, publicID string) (string, error) {
	u := l.begin(ctx, QuickLimit)
	defer u.cancel()
	alias, _, err := u.context(Contexts, publicID, publicID)
	return alias.CurrentID, err
}

// SetContext makes a context that a caller knows lead to currentID, for at least half of Keep.
func (l *Ledger) SetContext(ctx context.Context, publicID, currentID string, limit time.Duration) error {
	u := l.begin(ctx, limit)
	defer u.cancel()
	return u.setContext(Contexts, publicID, publicID, currentID)
}

// RenewContext keeps a conversation's alias for at least half of Keep, if it still leads to currentID. It never
// changes where it leads: the turn may be older than the latest run, or be another caller's.
func (l *Ledger) RenewContext(ctx context.Context, publicID, currentID string) error {
	u := l.begin(ctx, QuickLimit)
	defer u.cancel()
	alias, data, err := u.context(Contexts, publicID, publicID)
	if err == nil && alias.CurrentID == currentID && currentID != publicID && !u.isFresh(alias) {
		_, err = u.swapContext(Contexts, publicID, data, currentID) // Any other writer has renewed it too.
	}
	return err
}

// Home returns the upstream that has a context, or "". isFresh says that this need not be renewed yet.
func (l *Ledger) Home(ctx context.Context, contextID string) (upstream string, isFresh bool, err error) {
	u := l.begin(ctx, QuickLimit)
	defer u.cancel()
	home, _, err := u.context(Homes, contextID, "")
	return home.CurrentID, u.isFresh(home), err
}

// SetHome records that for at least half of Keep.
func (l *Ledger) SetHome(ctx context.Context, contextID, upstream string) error {
	u := l.begin(ctx, QuickLimit)
	defer u.cancel()
	return u.setContext(Homes, contextID, "", upstream)
}

func (l *Ledger) isFresh(stored storedContext) bool { return time.Until(stored.Expires) > l.Keep/2 }

// context returns an item that leads to none if there is no other.
func (u use) context(kind Kind, id, none string) (stored storedContext, data []byte, err error) {
	key, absent := KeyOf(u.Name, kind, id), storedContext{PublicID: id, CurrentID: none}
	if data, err = u.get(key); data == nil {
		return absent, nil, err
	}
	if stored, err = decodeContext(data); err != nil {
		return absent, nil, u.unreadable(key, err)
	}
	if time.Now().After(stored.Expires) {
		stored = absent
	}
	return stored, data, nil
}

func (u use) setContext(kind Kind, id, none, target string) error {
	for {
		old, oldData, err := u.context(kind, id, none)
		if err != nil || old.CurrentID == target && (target == none || u.isFresh(old)) {
			return err
		}
		if swapped, err := u.swapContext(kind, id, oldData, target); swapped || err != nil {
			return err
		}
	}
}

func (u use) swapContext(kind Kind, id string, old []byte, target string) (swapped bool, err error) {
	stored := storedContext{formatVersion, id, target, time.Now().Add(u.Keep).UTC()}
	data, err := json.Marshal(stored)
	if err != nil {
		return false, err
	}
	return u.swap(KeyOf(u.Name, kind, id), old, Item{data, stored.Expires})
}
