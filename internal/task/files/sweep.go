package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

const (
	// listLimit is long because a listing grows with the items, and no caller waits for it.
	listLimit = time.Minute
	listTries = 3
	itemLimit = 10 * time.Second
	// maxFaultsInARow ends the sweep of a storage that keeps failing.
	maxFaultsInARow = 3
)

func (s *Store) list(ctx context.Context, dir string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	return abandonable(ctx, s.reads, func() (paths []string, err error) {
		// The storage stops short at a file that is deleted while it lists.
		for range listTries {
			paths, err = s.storage.List(ctx, dir, false)
			if len(paths) == 0 || !errors.Is(err, fs.ErrNotExist) {
				break
			}
		}
		// It lists its temporary files too.
		return slices.DeleteFunc(paths, func(name string) bool { return len(path.Base(name)) != 2*sha256.Size }), unlessAbsent(err)
	})
}

// List implements [task.Store].
func (s *Store) List(ctx context.Context, after task.Key, limit int) (items []task.Listed, err error) {
	paths, err := s.list(ctx, task.Dir(after.Name, after.Kind))
	slices.Sort(paths)
	for _, file := range paths {
		key := task.Key{Name: after.Name, Kind: after.Kind, Digest: path.Base(file)}
		if key.Digest <= after.Digest || len(items) == limit {
			continue
		}
		value, err := s.Get(ctx, key)
		if err != nil {
			return items, err
		}
		if value != nil {
			items = append(items, task.Listed{Digest: key.Digest, Value: value})
		}
	}
	return items, err
}

// Sweep implements [task.Store]. A damaged item expires by its time of modification, and one of an unknown version never does.
func (s *Store) Sweep(ctx context.Context, name string, keep time.Duration) (lastFault error) {
	for _, kind := range task.Kinds() {
		paths, err := s.list(ctx, task.Dir(name, kind))
		if err != nil {
			return err
		}
		faults := 0
		for _, file := range paths {
			if err := s.sweepItem(ctx, task.Key{Name: name, Kind: kind, Digest: path.Base(file)}, keep); err == nil {
				faults = 0
			} else {
				lastFault = err
				faults++
			}
			if faults == maxFaultsInARow {
				return lastFault
			}
		}
	}
	return lastFault
}

func (s *Store) sweepItem(ctx context.Context, key task.Key, keep time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, itemLimit)
	defer cancel()
	value, err := s.Get(ctx, key)
	if value == nil {
		return err
	}
	expires, unreadable := key.Kind.Expiry(value, keep)
	if errors.Is(unreadable, task.ErrDamaged) {
		info, err := abandonable(ctx, s.reads, func() (certmagic.KeyInfo, error) { return s.storage.Stat(ctx, key.Path()) })
		if err != nil {
			return unlessAbsent(err)
		}
		expires = info.Modified.Add(key.Kind.Lifetime(keep))
		unreadable = nil
	}
	if unreadable == nil && time.Now().After(expires) {
		_, err = s.Swap(ctx, key, value, task.Item{})
	}
	return err
}
