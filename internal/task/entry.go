package task

import (
	"context"
	"encoding/json"
	"time"
)

type entry interface{ Stall | Claim | Story | Active }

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

func readEntry[Value entry](u use, key Key) (value Value, data []byte, err error) {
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
func updateEntry[Value entry](ctx context.Context, l *Ledger, key Key, limit, lifetime time.Duration, change func(Value) Value) (none Value, err error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	for {
		old, oldData, err := readEntry[Value](u, key)
		if err != nil {
			return none, err
		}
		before, next, item := encodeValue(old), change(old), Item{Expires: time.Now().Add(lifetime).UTC()}
		switch value := encodeValue(next); value {
		case before:
			return next, nil
		case encodeValue(none):
		default:
			item.Value, _ = json.Marshal(storedEntry{formatVersion, json.RawMessage(value), item.Expires}) // The value is valid.
		}
		if swapped, err := u.swap(key, oldData, item); swapped || err != nil {
			return next, err
		}
	}
}

func encodeValue[Value entry](value Value) string {
	encoded, _ := json.Marshal(value) // It fails only on a time past the year 9999.
	return string(encoded)
}
