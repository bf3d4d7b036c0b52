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

// valueIn returns the zero value for an entry that is nil or has expired.
func valueIn[Value entry](data []byte) (value Value, err error) {
	if data == nil {
		return value, nil
	}
	stored, err := decodeEntry(data)
	if err == nil && time.Now().Before(stored.Expires) && json.Unmarshal(stored.Value, &value) != nil {
		err = ErrDamaged
	}
	return value, err
}

// updateEntry is [Ledger.Update] for an entry, which then lasts for lifetime. The zero value is none.
func updateEntry[Value entry](ctx context.Context, l *Ledger, key Key, limit, lifetime time.Duration, change func(Value) Value) (Value, error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	var next, none Value
	err := u.compareAndSwap(key, func(stored []byte) (*Item, error) {
		old, err := valueIn[Value](stored)
		if err != nil {
			return nil, u.unreadable(key, err)
		}
		before := encodeValue(old)
		next = change(old)
		value := encodeValue(next)
		if value == before {
			return nil, nil
		}
		item := &Item{Expires: time.Now().Add(lifetime).UTC()}
		if value != encodeValue(none) {
			item.Value, err = json.Marshal(storedEntry{formatVersion, json.RawMessage(value), item.Expires})
		}
		return item, err
	})
	if err != nil {
		return none, err
	}
	return next, nil
}

func encodeValue[Value entry](value Value) string {
	encoded, _ := json.Marshal(value) // It fails only on a time past the year 9999.
	return string(encoded)
}
