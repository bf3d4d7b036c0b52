// Package tasktest has the test that every store must pass, and a store in memory for tests on a fake clock.
//
// Start with [CheckStore] and [Store].
package tasktest

import (
	"bytes"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Hook runs before each operation: load, store, delete or list. An error fails the operation. A hook
// that blocks makes the operation hang, and the operation then takes effect even if its caller has given up.
type Hook func(ctx context.Context, operation, path string) error

// Store is a [task.Store] in memory. The zero value is ready.
type Store struct {
	// Offset is how far the store's clock is ahead.
	Offset time.Duration

	mu    sync.Mutex
	hook  Hook
	items map[string]task.Item
}

// SetHook replaces the hook. Nil removes it.
func (s *Store) SetHook(hook Hook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Records returns a copy of all that is stored, by path, without calling the hook.
func (s *Store) Records() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	records := map[string][]byte{}
	for path, item := range s.items {
		records[path] = bytes.Clone(item.Value)
	}
	return records
}

// Plant stores any bytes under a path, without calling the hook. They are never swept.
func (s *Store) Plant(path string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(path, task.Item{Value: append([]byte{}, value...), Expires: time.Now().AddDate(100, 0, 0)})
}

func (s *Store) put(path string, item task.Item) {
	if s.items == nil {
		s.items = map[string]task.Item{}
	}
	s.items[path] = item
}

// run calls the hook, and then action under the mutex.
func run[Result any](ctx context.Context, s *Store, operation, path string, action func() Result) (none Result, err error) {
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	s.mu.Lock()
	hook := s.hook
	if hook == nil {
		defer s.mu.Unlock()
		return action(), nil
	}
	s.mu.Unlock()
	results := make(chan Result, 1)
	faults := make(chan error, 1)
	go func() {
		if err := hook(ctx, operation, path); err != nil {
			faults <- err
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		results <- action()
	}()
	select {
	case result := <-results:
		return result, nil
	case err := <-faults:
		return none, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Get implements [task.Store].
func (s *Store) Get(ctx context.Context, key task.Key) ([]byte, error) {
	return run(ctx, s, "load", key.Path(), func() []byte { return bytes.Clone(s.items[key.Path()].Value) })
}

// Swap implements [task.Store].
func (s *Store) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	return run(ctx, s, "store", key.Path(), func() bool {
		stored, exists := s.items[key.Path()]
		switch {
		case exists != (old != nil) || !bytes.Equal(stored.Value, old):
			return false
		case item.Value == nil:
			delete(s.items, key.Path())
		default:
			s.put(key.Path(), item)
		}
		return true
	})
}

// Delete implements [task.Store].
func (s *Store) Delete(ctx context.Context, key task.Key) (bool, error) {
	return run(ctx, s, "delete", key.Path(), func() bool {
		_, existed := s.items[key.Path()]
		delete(s.items, key.Path())
		return existed
	})
}

// List implements [task.Store].
func (s *Store) List(ctx context.Context, after task.Key, limit int) ([]task.Listed, error) {
	folder := task.Dir(after.Name, after.Kind) + "/"
	return run(ctx, s, "list", folder, func() (items []task.Listed) {
		for _, key := range slices.Sorted(maps.Keys(s.items)) {
			if strings.HasPrefix(key, folder) && key > after.Path() && len(items) < limit {
				items = append(items, task.Listed{Digest: path.Base(key), Value: bytes.Clone(s.items[key].Value)})
			}
		}
		return items
	})
}

// Sweep implements [task.Store].
func (s *Store) Sweep(context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.items, func(_ string, item task.Item) bool { return time.Now().Add(s.Offset).After(item.Expires) })
	return nil
}

// ClockOffset implements [task.Store].
func (s *Store) ClockOffset() time.Duration { return s.Offset }
