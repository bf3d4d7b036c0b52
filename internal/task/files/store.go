// Package files is the [task.Store] on Caddy's file storage, which has a lock but no compare-and-swap and no expiry.
package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

const (
	// These bound the goroutines that a hanging disk can hold. Writes have their own, so that a burst of them delays no read.
	maxReads, maxWrites = 256, 64
	// lockPoll is how long one try for a lock may wait. The storage itself would sleep for a second.
	lockPoll = 10 * time.Millisecond
	// emptyLockLimit outlasts the two seconds after which the storage takes an empty lock for stale.
	emptyLockLimit = 4 * time.Second
)

// Store implements [task.Store].
type Store struct {
	storage certmagic.Storage
	// reads and writes have an element for each goroutine that is calling the storage.
	reads, writes chan struct{}
	queue         keyQueue
}

// New does not touch the storage.
func New(storage certmagic.Storage) *Store {
	return &Store{storage: storage, reads: make(chan struct{}, maxReads), writes: make(chan struct{}, maxWrites)}
}

// IsSame reports whether another store has the same directory.
func (s *Store) IsSame(other task.Store) bool {
	theirs, isFiles := other.(*Store)
	return isFiles && s.directory() != "" && s.directory() == theirs.directory()
}

func (s *Store) directory() string {
	if storage, ok := s.storage.(*certmagic.FileStorage); ok {
		return storage.Filename("")
	}
	return ""
}

// abandonable runs call on a goroutine of its own, since a file system may hang whatever a context says.
func abandonable[T any](ctx context.Context, slots chan struct{}, call func() (T, error)) (none T, err error) {
	type result struct {
		value T
		err   error
	}
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		<-slots
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Get implements [task.Store].
func (s *Store) Get(ctx context.Context, key task.Key) ([]byte, error) {
	return abandonable(ctx, s.reads, func() ([]byte, error) { return s.load(ctx, key.Path()) })
}

func (s *Store) load(ctx context.Context, path string) ([]byte, error) {
	value, err := s.storage.Load(ctx, path)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	if value == nil {
		value = []byte{} // An empty file is a damaged item, and not none.
	}
	return value, nil
}

// Swap implements [task.Store].
func (s *Store) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	return s.ifUnchanged(ctx, key.Path(), old, func(ctx context.Context) error {
		if item.Value == nil {
			return unlessAbsent(s.storage.Delete(ctx, key.Path()))
		}
		return s.storage.Store(ctx, key.Path(), item.Value)
	})
}

// ifUnchanged calls write under the path's lock, if its value is still old. The lock is held until write has really returned.
func (s *Store) ifUnchanged(ctx context.Context, path string, old []byte, write func(context.Context) error) (bool, error) {
	var locked atomic.Bool
	wrote, err := abandonable(ctx, s.writes, func() (bool, error) {
		unlock, err := s.lock(ctx, path)
		if err != nil {
			return false, err
		}
		defer unlock()
		locked.Store(true)
		current, err := s.load(ctx, path)
		if err != nil || !bytes.Equal(current, old) || (current == nil) != (old == nil) || ctx.Err() != nil {
			return false, errors.Join(err, ctx.Err())
		}
		err = write(context.WithoutCancel(ctx))
		return err == nil, err
	})
	if err != nil && !locked.Load() {
		err = fmt.Errorf("%w: %w", task.ErrLock, err)
	}
	return wrote, err
}

func (s *Store) lock(ctx context.Context, path string) (unlock func(), err error) {
	turn := s.queue.join(path)
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		s.queue.leave(path)
		return nil, ctx.Err()
	}
	leave := func() {
		<-turn
		s.queue.leave(path)
	}
	// The storage drops case and punctuation from a lock's name.
	name := task.Root + "_" + task.Digest(path)
	if err := s.lockPromptly(ctx, name); err != nil {
		leave()
		return nil, err
	}
	return func() {
		_ = s.storage.Unlock(context.WithoutCancel(ctx), name) // The write is done. A lock that stays is the next writer's fault.
		leave()
	}, nil
}

func (s *Store) lockPromptly(ctx context.Context, name string) error {
	// A full disk can leave an empty lock file, which only one long try clears.
	for start, limit := time.Now(), lockPoll; ; {
		if time.Since(start) >= task.QuickLimit {
			start = time.Now()
			limit = emptyLockLimit
		}
		try, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
		err := s.storage.Lock(try, name)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

// Delete implements [task.Store].
func (s *Store) Delete(ctx context.Context, key task.Key) (bool, error) {
	return abandonable(ctx, s.reads, func() (bool, error) {
		if _, err := s.storage.Stat(ctx, key.Path()); err != nil {
			return false, unlessAbsent(err)
		}
		return true, unlessAbsent(s.storage.Delete(ctx, key.Path()))
	})
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
