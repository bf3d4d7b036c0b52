package task

import (
	"context"
	"encoding/json"
	"time"
)

// Context returns the agent's id for a context that a caller knows, which is the same unless a task in that context was run again.
func (l *Ledger) Context(ctx context.Context, publicID string) (string, error) {
	alias, err := l.updateLink(ctx, Contexts, publicID, QuickLimit, keepLink)
	return alias.CurrentID, err
}

// SetContext makes a context that a caller knows lead to currentID, for at least half of Keep.
func (l *Ledger) SetContext(ctx context.Context, publicID, currentID string, limit time.Duration) error {
	_, err := l.updateLink(ctx, Contexts, publicID, limit, func(storedContext) string { return currentID })
	return err
}

// RenewContext keeps a conversation's alias for at least half of Keep, if that still leads to currentID. It never
// changes where the alias leads, because the turn may be older than the latest run, or be another caller's.
func (l *Ledger) RenewContext(ctx context.Context, publicID, currentID string) error {
	_, err := l.updateLink(ctx, Contexts, publicID, QuickLimit, func(alias storedContext) string {
		if alias.CurrentID != currentID {
			return ""
		}
		return currentID
	})
	return err
}

// Home is where a context is. Its Upstream is empty if that is unknown.
type Home struct {
	Upstream string
	// Since is when it was stored, and IsFresh says that it need not be renewed yet.
	Since   time.Time
	IsFresh bool
}

// Home returns a context's home.
func (l *Ledger) Home(ctx context.Context, contextID string) (Home, error) {
	stored, err := l.updateLink(ctx, Homes, contextID, QuickLimit, keepLink)
	return Home{Upstream: stored.CurrentID, Since: stored.Expires.Add(-l.Keep), IsFresh: l.isFresh(stored)}, err
}

// UpdateHome stores what change makes of a context's upstream, for at least half of Keep, and returns the result.
func (l *Ledger) UpdateHome(ctx context.Context, contextID string, change func(upstream string) string) (string, error) {
	home, err := l.updateLink(ctx, Homes, contextID, QuickLimit, func(stored storedContext) string { return change(stored.CurrentID) })
	return home.CurrentID, err
}

func (l *Ledger) isFresh(stored storedContext) bool { return time.Until(stored.Expires) > l.Keep/2 }

func keepLink(storedContext) string { return "" }

// updateLink returns a context's alias or home, after it has been pointed at what target returns, unless that is "".
// An alias that is not stored leads to the context's own id, and a home to "".
func (l *Ledger) updateLink(ctx context.Context, kind Kind, id string, limit time.Duration, target func(storedContext) string) (storedContext, error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	key := KeyOf(l.Name, kind, id)
	absent := storedContext{PublicID: id}
	if kind == Contexts {
		absent.CurrentID = id
	}
	link := absent
	err := u.compareAndSwap(key, func(stored []byte, offset time.Duration) (*Item, error) {
		link = absent
		if stored != nil {
			decoded, err := decodeContext(stored)
			if err != nil {
				return nil, u.unreadable(key, err)
			}
			shift(-offset, &decoded.Expires)
			if time.Now().Before(decoded.Expires) {
				link = decoded
			}
		}
		wanted := target(link)
		if wanted == "" || wanted == link.CurrentID && (wanted == absent.CurrentID || l.isFresh(link)) {
			return nil, nil
		}
		link = storedContext{formatVersion, id, wanted, time.Now().Add(l.Keep).UTC()}
		written := link
		shift(offset, &written.Expires)
		data, err := json.Marshal(written)
		return &Item{data, written.Expires}, err
	})
	return link, err
}
