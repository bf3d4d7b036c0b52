package task

import (
	"context"
	"encoding/json"
	"time"
)

type entry[Value any] interface {
	Stall | Claim | Story | Active
	shifted(by time.Duration) Value
}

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
func valueIn[Value entry[Value]](data []byte, offset time.Duration) (value Value, err error) {
	if data == nil {
		return value, nil
	}
	stored, err := decodeEntry(data)
	if err == nil && time.Now().Add(offset).Before(stored.Expires) && json.Unmarshal(stored.Value, &value) != nil {
		err = ErrDamaged
	}
	return value.shifted(-offset), err
}

// readEntry returns an entry's value, which is zero if there is none.
func readEntry[Value entry[Value]](ctx context.Context, l *Ledger, key Key, limit time.Duration) (Value, error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	var none Value
	stored, err := u.get(key)
	if err != nil {
		return none, err
	}
	value, err := valueIn[Value](stored, u.Store.ClockOffset())
	if err != nil {
		return none, u.unreadable(key, err)
	}
	return value, nil
}

// updateEntry is [Ledger.Update] for an entry, which then lasts for lifetime. The zero value is none.
func updateEntry[Value entry[Value]](ctx context.Context, l *Ledger, key Key, limit, lifetime time.Duration, change func(Value) Value) (Value, error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	var next, none Value
	err := u.compareAndSwap(key, func(stored []byte, offset time.Duration) (*Item, error) {
		old, err := valueIn[Value](stored, offset)
		if err != nil {
			return nil, u.unreadable(key, err)
		}
		before := encodeValue(old.shifted(offset))
		next = change(old)
		value := encodeValue(next.shifted(offset))
		if value == before {
			return nil, nil
		}
		item := &Item{Expires: time.Now().Add(offset + lifetime).UTC()}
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

func encodeValue[Value entry[Value]](value Value) string {
	encoded, _ := json.Marshal(value) // It fails only on a time past the year 9999.
	return string(encoded)
}
