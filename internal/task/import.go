package task

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"time"
)

// Source yields a name's items of one kind, and then stops or yields an error.
type Source func(ctx context.Context, name string, kind Kind) iter.Seq2[Listed, error]

// Storage is a Caddy storage, as far as it is read.
type Storage interface {
	List(ctx context.Context, path string, recursive bool) ([]string, error)
	Load(ctx context.Context, key string) ([]byte, error)
}

// IsDigest reports whether the name of a file may be that of an item. A storage lists its temporary files too.
func IsDigest(name string) bool { return len(name) == 2*sha256.Size }

// FromStorage returns the source of the items that a Caddy storage has, each under its path.
func FromStorage(storage Storage) Source {
	return func(ctx context.Context, name string, kind Kind) iter.Seq2[Listed, error] {
		return func(yield func(Listed, error) bool) {
			paths, err := storage.List(ctx, Dir(name, kind), false)
			if err != nil && (len(paths) > 0 || !errors.Is(err, fs.ErrNotExist)) {
				yield(Listed{}, err)
				return
			}
			for _, file := range paths {
				key := Key{name, kind, path.Base(file)}
				if IsDigest(key.Digest) && !yield(load(ctx, storage, key)) {
					return
				}
			}
		}
	}
}

func load(ctx context.Context, storage Storage, key Key) (Listed, error) {
	ctx, cancel := context.WithTimeout(ctx, importLimit)
	defer cancel()
	value, err := storage.Load(ctx, key.Path())
	if err != nil {
		// Even "not found" is a fault here, since some modules give that error for every fault.
		return Listed{}, fmt.Errorf("reading %s, which was listed: %w", key.Path(), err)
	}
	return Listed{key.Digest, value}, nil
}

// importPage is how many items are read from a store at once.
const importPage = 100

// FromStore returns the source of a store's items.
func FromStore(store Store) Source {
	return func(ctx context.Context, name string, kind Kind) iter.Seq2[Listed, error] {
		return func(yield func(Listed, error) bool) {
			after := Key{Name: name, Kind: kind}
			for {
				page, err := store.List(ctx, after, importPage)
				if err != nil {
					yield(Listed{}, err)
				}
				if err != nil || len(page) == 0 {
					return
				}
				for _, item := range page {
					if !yield(item, nil) {
						return
					}
					after.Digest = item.Digest
				}
			}
		}
	}
}

// Imported counts what became of the items that were read.
type Imported struct{ Copied, Present, Expired, Unreadable int }

// importLimit bounds the reading of one item, and the writing of one item.
const importLimit = time.Minute

// Import copies a name's items as they are, except where the store has an item that lasts as long. keep is the lifetime of a record that states none.
func Import(ctx context.Context, to Store, name string, keep time.Duration, sources ...Source) (count Imported, err error) {
	ledger := &Ledger{Options: Options{Store: to, Name: name, Keep: keep, OnFault: func(string, error) {}}}
	for _, source := range sources {
		for _, kind := range Kinds() {
			for item, err := range source(ctx, name, kind) {
				if err == nil {
					err = count.copy(ctx, ledger, Key{name, kind, item.Digest}, item.Value)
				}
				if err != nil {
					return count, err
				}
			}
		}
	}
	return count, nil
}

func (count *Imported) copy(ctx context.Context, to *Ledger, key Key, value []byte) error {
	expires, err := key.Kind.Expiry(value, to.Keep)
	switch {
	case err != nil:
		count.Unreadable++
		return nil // The item is counted, and the others are still worth copying.
	case time.Now().After(expires):
		count.Expired++
		return nil
	}
	u := to.begin(ctx, importLimit)
	defer u.cancel()
	var outcome *int
	err = u.compareAndSwap(key, func(old []byte, _ time.Duration) (*Item, error) {
		oldExpires, err := key.Kind.Expiry(old, to.Keep)
		if old != nil && !errors.Is(err, ErrDamaged) && (err != nil || !oldExpires.Before(expires)) {
			outcome = &count.Present
			return nil, nil //nolint:nilerr // The item is counted, and the others are still worth copying.
		}
		outcome = &count.Copied
		return &Item{value, expires}, nil
	})
	if err == nil {
		*outcome++
	}
	return err
}
