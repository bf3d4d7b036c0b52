// Package tasktest has a storage for tests, which works under testing/synctest.
package tasktest

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
)

// Hook runs before each operation: load, store, delete, list, stat, exists, lock
// or unlock. An error fails the operation, and a hook that blocks makes it hang.
type Hook func(ctx context.Context, operation, key string) error

// Storage is a [certmagic.Storage] in memory. The zero value is ready.
type Storage struct {
	mu      sync.Mutex
	hook    Hook
	records map[string]record
	// A lock's channel is closed when it is released.
	locks map[string]chan struct{}
}

type record struct {
	value    []byte
	modified time.Time
}

var _ certmagic.Storage = (*Storage)(nil)

// SetHook replaces the hook. Nil removes it.
func (s *Storage) SetHook(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Records returns a copy of all that is stored, without calling the hook.
func (s *Storage) Records() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := map[string][]byte{}
	for key, r := range s.records {
		records[key] = bytes.Clone(r.value)
	}
	return records
}

// Locks returns the names of the locks that are held.
func (s *Storage) Locks() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.locks))
}

// run calls the hook, and then action under the mutex.
func (s *Storage) run(ctx context.Context, operation, key string, action func() error) error {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook != nil {
		if err := hook(ctx, operation, key); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = map[string]record{}
		s.locks = map[string]chan struct{}{}
	}
	return action()
}

func (s *Storage) read(ctx context.Context, operation, key string) (r record, err error) {
	err = s.run(ctx, operation, key, func() error {
		var found bool
		r, found = s.records[key]
		if !found {
			return fs.ErrNotExist
		}
		return nil
	})
	return r, err
}

// Store implements [certmagic.Storage].
func (s *Storage) Store(ctx context.Context, key string, value []byte) error {
	return s.run(ctx, "store", key, func() error {
		s.records[key] = record{bytes.Clone(value), time.Now()}
		return nil
	})
}

// Load implements [certmagic.Storage].
func (s *Storage) Load(ctx context.Context, key string) ([]byte, error) {
	r, err := s.read(ctx, "load", key)
	return bytes.Clone(r.value), err
}

// Exists implements [certmagic.Storage], for keys that are not directories.
func (s *Storage) Exists(ctx context.Context, key string) bool {
	_, err := s.read(ctx, "exists", key)
	return err == nil
}

// Stat implements [certmagic.Storage], for keys that are not directories.
func (s *Storage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	r, err := s.read(ctx, "stat", key)
	return certmagic.KeyInfo{Key: key, Modified: r.modified, Size: int64(len(r.value)), IsTerminal: true}, err
}

// Delete implements [certmagic.Storage], for keys that are not directories.
func (s *Storage) Delete(ctx context.Context, key string) error {
	return s.run(ctx, "delete", key, func() error {
		delete(s.records, key)
		return nil
	})
}

// List implements [certmagic.Storage].
func (s *Storage) List(ctx context.Context, dir string, recursive bool) ([]string, error) {
	var keys []string
	prefix := strings.TrimSuffix(dir, "/") + "/"
	err := s.run(ctx, "list", dir, func() error {
		for key := range s.records {
			if rest, found := strings.CutPrefix(key, prefix); found {
				if !recursive {
					rest, _, _ = strings.Cut(rest, "/")
				}
				keys = append(keys, prefix+rest)
			}
		}
		if keys == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// Lock implements [certmagic.Locker]. A lock never goes stale.
func (s *Storage) Lock(ctx context.Context, name string) error {
	var released chan struct{}
	try := func() error {
		released = s.locks[name]
		if released == nil {
			s.locks[name] = make(chan struct{})
		}
		return nil
	}
	if err := s.run(ctx, "lock", name, try); err != nil {
		return err
	}
	for released != nil {
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.mu.Lock()
		_ = try()
		s.mu.Unlock()
	}
	return nil
}

// Unlock implements [certmagic.Locker].
func (s *Storage) Unlock(ctx context.Context, name string) error {
	return s.run(ctx, "unlock", name, func() error {
		if s.locks[name] == nil {
			return fmt.Errorf("%s is not locked", name)
		}
		close(s.locks[name])
		delete(s.locks, name)
		return nil
	})
}
