package task

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"
)

// Source is a Caddy storage, as far as it is read.
type Source interface {
	List(ctx context.Context, path string, recursive bool) ([]string, error)
	Load(ctx context.Context, key string) ([]byte, error)
}

// Imported counts what became of a source's items.
type Imported struct{ Copied, Present, Expired, Unreadable int }

// importLimit bounds the copying of one item.
const importLimit = time.Minute

// Import copies a name's items as they are, unless the store has one that lasts as long. keep is the lifetime of a record that states none.
func Import(ctx context.Context, from Source, to Store, name string, keep time.Duration) (count Imported, err error) {
	for _, kind := range Kinds() {
		paths, err := from.List(ctx, Dir(name, kind), false)
		if err != nil && (len(paths) > 0 || !errors.Is(err, fs.ErrNotExist)) {
			return count, err
		}
		for _, file := range paths {
			if key := (Key{name, kind, path.Base(file)}); len(key.Digest) == 2*sha256.Size {
				if err := count.copy(ctx, from, to, key, keep); err != nil {
					return count, err
				}
			}
		}
	}
	return count, nil
}

func (count *Imported) copy(ctx context.Context, from Source, to Store, key Key, keep time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, importLimit)
	defer cancel()
	value, err := from.Load(ctx, key.Path())
	if err != nil {
		// Even "not found" is a fault here, since some modules report every error so.
		return fmt.Errorf("reading %s, which was listed: %w", key.Path(), err)
	}
	expires, err := key.Kind.Expiry(value, keep)
	switch {
	case err != nil:
		count.Unreadable++
		return nil // It is counted, and the others are still worth copying.
	case time.Now().After(expires):
		count.Expired++
		return nil
	}
	for {
		old, err := to.Get(ctx, key)
		if err != nil {
			return err
		}
		if oldExpires, err := key.Kind.Expiry(old, keep); old != nil && !errors.Is(err, ErrDamaged) && (err != nil || !oldExpires.Before(expires)) {
			count.Present++
			return nil
		}
		if swapped, err := to.Swap(ctx, key, old, Item{value, expires}); swapped || err != nil {
			if swapped {
				count.Copied++
			}
			return err
		}
	}
}
