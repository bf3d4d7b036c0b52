package task

import (
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

const (
	// QuickLimit bounds a use of the store for which a caller is kept waiting.
	QuickLimit = time.Second
	// sampleSize is how many records [HasLiveRecords] looks at.
	sampleSize = 1000
)

// Options configures a [Ledger].
type Options struct {
	Store Store
	// Name separates the items of directives that share a store. Secret seals
	// saved sends; without one they stay in Memory.
	Name, Secret string
	// Keep is how long a record lasts after its last change.
	Keep time.Duration
	// Memory is shared by the directives of this name. Pool is this one's max_memory.
	Memory *SendIndex
	Pool   *memory.Pool
	// OnFault is told of each error once, unless the caller's context has ended.
	// The operation is load, store, lock, delete, list or decode.
	OnFault func(operation string, err error)
	// OnEviction is told of a send that was given up to make room for another.
	OnEviction func(where Place)
}

// Ledger is one directive's view of a store. It is safe for concurrent use.
type Ledger struct {
	Options
	// sealer is nil without a secret.
	sealer cipher.AEAD
}

// NewLedger does not touch the store.
func NewLedger(options Options) (ledger *Ledger, err error) {
	ledger = &Ledger{Options: options}
	if options.Secret != "" {
		ledger.sealer, err = newSealer(options.Secret)
	}
	return ledger, err
}

// use is a series of calls to the store under one time limit.
type use struct {
	*Ledger
	caller, ctx context.Context
	cancel      context.CancelFunc
	// isSkipped says that the store is not waited for at all.
	isSkipped bool
}

// hangKey leads to the Unix time in nanoseconds at which a call last waited in vain for the store.
type hangKey struct{}

// ForOneCall returns a context under which a wait for a store that hangs is not followed at once by another quick one.
func ForOneCall(ctx context.Context) context.Context {
	return context.WithValue(ctx, hangKey{}, new(atomic.Int64))
}

func (l *Ledger) begin(caller context.Context, limit time.Duration) use {
	if hung, ok := caller.Value(hangKey{}).(*atomic.Int64); ok && limit == QuickLimit && time.Since(time.Unix(0, hung.Load())) < QuickLimit {
		limit = 0
	}
	ctx, cancel := context.WithTimeout(caller, limit)
	return use{l, caller, ctx, cancel, limit == 0}
}

// fault reports err, if there is one, and returns it.
func (u use) fault(operation string, err error) error {
	if errors.Is(err, ErrLock) {
		operation = "lock"
	}
	if err == nil || u.caller.Err() != nil || u.isSkipped {
		return err
	}
	if hung, ok := u.caller.Value(hangKey{}).(*atomic.Int64); ok && u.ctx.Err() != nil {
		hung.Store(time.Now().UnixNano())
	}
	u.OnFault(operation, err)
	return err
}

func (u use) get(key Key) ([]byte, error) {
	data, err := u.Store.Get(u.ctx, key)
	return data, u.fault("load", err)
}

func (u use) swap(key Key, old []byte, item Item) (bool, error) {
	swapped, err := u.Store.Swap(u.ctx, key, old, item)
	return swapped, u.fault("store", err)
}

func (u use) delete(key Key) (bool, error) {
	existed, err := u.Store.Delete(u.ctx, key)
	return existed, u.fault("delete", err)
}

func (u use) unreadable(key Key, err error) error {
	return u.fault("decode", fmt.Errorf("%s: %w", key.Path(), err))
}

// compareAndSwap is the one loop by which an item changes. change is given the stored value, or nil, and the store's
// clock offset. It is called again whenever another writer was first, and returns nil to leave the item as it is.
func (u use) compareAndSwap(key Key, change func(stored []byte, offset time.Duration) (*Item, error)) error {
	for {
		stored, err := u.get(key)
		if err != nil {
			return err
		}
		item, err := change(stored, u.Store.ClockOffset())
		if item == nil || err != nil {
			return err
		}
		isSwapped, err := u.swap(key, stored, *item)
		if isSwapped || err != nil {
			return err
		}
	}
}

// Lookup returns a task's record, or [NewRecord] if the task has none or its record has expired.
func (l *Ledger) Lookup(ctx context.Context, publicID string) (Record, error) {
	return l.Update(ctx, publicID, QuickLimit, func(stored Record) Record { return stored })
}

// Update stores what change makes of a task's record, if that differs, and returns the result. change is called
// again whenever another writer was first. After an error the result may be stored or not.
func (l *Ledger) Update(ctx context.Context, publicID string, limit time.Duration, change func(Record) Record) (Record, error) {
	u := l.begin(ctx, limit)
	defer u.cancel()
	key := KeyOf(l.Name, Records, publicID)
	next := NewRecord(publicID)
	err := u.compareAndSwap(key, func(stored []byte, offset time.Duration) (*Item, error) {
		old, err := u.recordIn(key, stored, offset, publicID)
		if err != nil {
			return nil, err
		}
		next = change(old)
		if next == old {
			return nil, nil
		}
		next.Updated = time.Now().UTC()
		next.Expires = next.Updated.Add(l.Keep)
		data, err := encodeRecord(next.shifted(offset))
		return &Item{data, next.Expires.Add(offset)}, u.fault("store", err)
	})
	return next, err
}

func (u use) recordIn(key Key, stored []byte, offset time.Duration, publicID string) (Record, error) {
	if stored == nil {
		return NewRecord(publicID), nil
	}
	record, err := decodeRecord(stored, u.Keep)
	record = record.shifted(-offset)
	if err == nil && record.PublicID != publicID {
		err = errOtherTask
	}
	switch {
	case err != nil:
		return Record{}, u.unreadable(key, err)
	case time.Now().After(record.Expires):
		return NewRecord(publicID), nil
	}
	return record, nil
}

// HasLiveRecords reports whether some task of a name would be shown wrongly without its record.
func HasLiveRecords(ctx context.Context, store Store, name string, keep time.Duration) bool {
	items, _ := store.List(ctx, Key{Name: name, Kind: Records}, sampleSize) // It is only for a warning.
	for _, item := range items {
		record, err := decodeRecord(item.Value, keep)
		if err == nil && time.Now().Add(store.ClockOffset()).Before(record.Expires) && (record.CurrentID != record.PublicID || record.Phase != Running && record.Ending == "") {
			return true
		}
	}
	return false
}
