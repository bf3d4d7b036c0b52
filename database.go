package a2afailure

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

// database is a store with its upkeep. It lasts for as long as some configuration uses the store, so reloads do not put a sweep off.
type database struct {
	store maintainedStore
	// start begins the upkeep. It is not called for a configuration that is only being validated.
	start func()
	stop  context.CancelFunc
	// longestKeep is the most that a directive of this store has for keep.
	longestKeep atomic.Int64
}

type maintainedStore interface {
	task.Store
	Prepare(ctx context.Context) error
	CloseIdle()
}

// postgresKey is a database's URL, and sqliteKey the root of a file storage.
type (
	postgresKey string
	sqliteKey   string
)

func storeLogger() *zap.Logger { return caddy.Log().Named(config.HandlerName) }

func newDatabase() *database {
	ctx, cancel := context.WithCancel(context.Background())
	d := &database{stop: cancel}
	d.start = sync.OnceFunc(func() { go d.maintain(ctx) })
	return d
}

func (l *leases) postgres(url string) (*database, error) {
	value, _, err := pool.LoadOrNew(postgresKey(url), func() (caddy.Destructor, error) {
		store, err := postgres.Open(url, storeLogger)
		if err != nil {
			return nil, err
		}
		d := newDatabase()
		d.store = store
		return d, nil
	})
	if err != nil {
		return nil, err
	}
	lease(l, postgresKey(url))
	return value.(*database), nil
}

func (l *leases) sqlite(root string, keep time.Duration) *database {
	value, _, _ := pool.LoadOrNew(sqliteKey(root), func() (caddy.Destructor, error) { // It fails only if this function does.
		d := newDatabase()
		// A record of format 1 does not say which directive wrote it, and that directive may be another Caddy's.
		keepOfFiles := func() time.Duration { return max(config.DefaultKeep, time.Duration(d.longestKeep.Load())) }
		d.store = sqlite.Open(sqlite.Options{Root: root, KeepOfFiles: keepOfFiles, Logger: storeLogger})
		return d, nil
	})
	lease(l, sqliteKey(root))
	d := value.(*database)
	d.longestKeep.Store(max(d.longestKeep.Load(), int64(keep)))
	return d
}

// Destruct implements [caddy.Destructor]. Calls that are still open can go on using the store.
func (d *database) Destruct() error {
	d.stop()
	d.store.CloseIdle()
	return nil
}

// maintain readies the store before a call needs it, and then sweeps the store until ctx ends.
func (d *database) maintain(ctx context.Context) {
	for err := d.store.Prepare(ctx); ctx.Err() == nil; err = d.store.Sweep(ctx) {
		if err != nil {
			storeLogger().Error("the database cannot be used; each call will try it again", zap.Error(err))
		}
		select {
		case <-time.After(5*time.Minute + rand.N(5*time.Minute)): //nolint:gosec // It only keeps replicas from sweeping together.
		case <-ctx.Done():
		}
	}
}
