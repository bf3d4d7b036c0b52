package files

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

var key = task.KeyOf("billing", task.Records, "t")

func TestConformance(t *testing.T) {
	root := t.TempDir()
	tasktest.CheckStore(t, New(&certmagic.FileStorage{Path: root}), New(&certmagic.FileStorage{Path: root}))
}

func swap(t *testing.T, s *Store, limit time.Duration) (bool, error) {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	return s.Swap(ctx, key, nil, task.Item{Value: []byte("value")})
}

// hang blocks an operation, whatever its context says, until release.
func hang(storage *tasktest.Storage, operation string) (calls *atomic.Int64, release func()) {
	calls, released := new(atomic.Int64), make(chan struct{})
	storage.SetHook(func(_ context.Context, current, _ string) error {
		if current == operation {
			calls.Add(1)
			<-released
		}
		return nil
	})
	return calls, func() { close(released); synctest.Wait() }
}

func TestAWriteThatHangsKeepsItsLockAndNotItsCaller(t *testing.T) {
	for operation, lands := range map[string]bool{"lock": false, "load": false, "store": true} {
		synctest.Test(t, func(t *testing.T) {
			storage, start := new(tasktest.Storage), time.Now()
			_, release := hang(storage, operation)
			if _, err := swap(t, New(storage), time.Second); err == nil || errors.Is(err, task.ErrLock) != (operation == "lock") || time.Since(start) != time.Second {
				t.Errorf("%s: got %v after %v", operation, err, time.Since(start))
			}
			if time.Sleep(time.Hour); operation != "lock" && len(storage.Locks()) != 1 {
				t.Errorf("%s: unlocked before the storage returned", operation)
			}
			if release(); len(storage.Locks()) != 0 || (len(storage.Records()) == 1) != lands {
				t.Errorf("%s: left the locks %q and the records %q", operation, storage.Locks(), storage.Records())
			}
		})
	}
}

func TestOneProcessDoesNotContendForTheStoragesLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(tasktest.Storage)
		storage.SetHook(func(_ context.Context, operation, _ string) error {
			if operation == "lock" && len(storage.Locks()) > 0 {
				t.Error("the lock was asked for while it was held")
			}
			time.Sleep(time.Millisecond)
			return nil
		})
		s := New(storage)
		var all sync.WaitGroup
		for range 20 {
			all.Go(func() { _, _ = swap(t, s, time.Second) })
		}
		if all.Wait(); len(s.queue.lines) != 0 {
			t.Errorf("%d queues are left", len(s.queue.lines))
		}
	})
}

func TestAHangingStorageHoldsFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(tasktest.Storage)
		calls, release := hang(storage, "load")
		defer release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s := New(storage)
		var all sync.WaitGroup
		for range 2 * maxReads {
			all.Go(func() { _, _ = s.Get(ctx, key) })
		}
		if all.Wait(); calls.Load() != maxReads {
			t.Errorf("%d calls", calls.Load())
		}
	})
}

func TestASweepOfItemsThatStateNoExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := new(tasktest.Storage)
		path := func(id string) string { return task.KeyOf("billing", task.Records, id).Path() }
		for _, age := range []string{"old", "new"} {
			time.Sleep(25 * time.Hour)
			for kind, value := range map[string]string{
				"format 1": `{"version":1,"current_id":"c","attempts":1,"phase":"running","updated":"` + time.Now().Format(time.RFC3339) + `"}`,
				"damaged":  "{", "later": `{"version":99,"updated":7}`,
			} {
				_ = storage.Store(t.Context(), path(age+" "+kind), []byte(value))
			}
		}
		err := New(storage).Sweep(t.Context(), "billing", 24*time.Hour)
		left, want := storage.Records(), []string{"new format 1", "new damaged", "new later", "old later"}
		if err != nil || len(left) != len(want) || slices.ContainsFunc(want, func(id string) bool { return left[path(id)] == nil }) {
			t.Errorf("left %q, and %v", left, err)
		}
	})
}

func TestASweepSparesAnItemThatIsRenewedMeanwhile(t *testing.T) {
	storage := new(tasktest.Storage)
	_ = storage.Store(t.Context(), key.Path(), []byte(`{"version":1,"current_id":"c","phase":"running","updated":"2000-01-01T00:00:00Z"}`))
	storage.SetHook(func(ctx context.Context, operation, _ string) error {
		if operation == "lock" {
			return storage.Store(ctx, key.Path(), []byte("renewed"))
		}
		return nil
	})
	if err := New(storage).Sweep(t.Context(), "billing", time.Hour); err != nil || len(storage.Records()) != 1 {
		t.Errorf("left %q, and %v", storage.Records(), err)
	}
}
