package task

import (
	"context"
	"encoding/json"
	"time"
)

// storedEntry is an item that is a small value and its expiry.
type storedEntry struct {
	Version int             `json:"version"`
	Value   json.RawMessage `json:"value"`
	Expires time.Time       `json:"expires"`
}

func decodeEntry(data []byte) (storedEntry, error) {
	stored, err := decode[storedEntry](data)
	if err == nil && (stored.Value == nil || stored.Expires.IsZero()) {
		err = ErrDamaged
	}
	return stored, err
}

func readEntry[Value Stall | Claim](u use, key Key) (value Value, data []byte, err error) {
	if data, err = u.get(key); data == nil {
		return value, nil, err
	}
	stored, err := decodeEntry(data)
	if err == nil && time.Now().Before(stored.Expires) && json.Unmarshal(stored.Value, &value) != nil {
		err = ErrDamaged
	}
	if err != nil {
		return *new(Value), nil, u.unreadable(key, err)
	}
	return value, data, nil
}

// updateEntry is [Ledger.Update] for an entry, which then lasts for lifetime. The zero value is none.
func updateEntry[Value Stall | Claim](ctx context.Context, l *Ledger, key Key, limit, lifetime time.Duration, change func(Value) Value) (none Value, err error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	for {
		old, oldData, err := readEntry[Value](u, key)
		if err != nil {
			return none, err
		}
		next, item := change(old), Item{Expires: time.Now().Add(lifetime).UTC()}
		if next == old {
			return old, nil
		}
		if next != none {
			value, _ := json.Marshal(next) // It fails only on a time past the year 9999.
			item.Value, _ = json.Marshal(storedEntry{formatVersion, value, item.Expires})
		}
		if swapped, err := u.swap(key, oldData, item); swapped || err != nil {
			return next, err
		}
	}
}
