package a2afailure

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"go.uber.org/zap"

	directive "github.com/a2a-failure/caddy-a2a-failure/caddyfile"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/postgres"
)

// App holds what all a2a_failure handlers share. In a Caddyfile it is a global option:
//
//	{
//		a2a_failure {
//			store postgres <url>
//		}
//	}
type App struct {
	config.App

	database *database
	leases   *leases
}

// CaddyModule implements [caddy.Module].
func (App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: config.HandlerName, New: func() caddy.Module { return new(App) }}
}

// databaseKey is a database's URL.
type databaseKey string

// Provision implements [caddy.Provisioner]. It does not connect.
func (a *App) Provision(caddy.Context) error {
	if err := a.Check(); err != nil || a.Store == nil {
		return err
	}
	url, err := a.Store.ExpandedURL()
	if err != nil {
		return err
	}
	key := databaseKey(url)
	value, _, err := pool.LoadOrNew(key, func() (caddy.Destructor, error) { return openDatabase(url) })
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
	a.database = value.(*database)
	a.leases = new(leases)
	lease(a.leases, key)
	return nil
}

// Start implements [caddy.App]. It succeeds even if the database is down.
func (a *App) Start() error {
	if a.database != nil {
		a.database.start()
	}
	return nil
}

// Stop implements [caddy.App].
func (*App) Stop() error { return nil }

// Cleanup implements [caddy.CleanerUpper].
func (a *App) Cleanup() error { return a.leases.release() }

// database lasts for as long as some configuration has its URL.
type database struct {
	store *postgres.Store
	start func()
	stop  context.CancelFunc
}

func openDatabase(url string) (*database, error) {
	store, err := postgres.Open(url)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &database{store: store, stop: cancel, start: sync.OnceFunc(func() { go maintain(ctx, store) })}, nil
}

// Destruct implements [caddy.Destructor]. Calls that are still open can go on using the store.
func (d *database) Destruct() error {
	d.stop()
	d.store.CloseIdle()
	return nil
}

// maintain makes the tables before a call needs them, and then sweeps them until ctx ends.
func maintain(ctx context.Context, store *postgres.Store) {
	for err := store.Prepare(ctx); ctx.Err() == nil; err = store.Sweep(ctx, "", 0) {
		if err != nil {
			caddy.Log().Named(config.HandlerName).Error("the database cannot be used; each call will try it again", zap.Error(err))
		}
		select {
		case <-time.After(5*time.Minute + rand.N(5*time.Minute)): //nolint:gosec // It only keeps replicas from sweeping together.
		case <-ctx.Done():
		}
	}
}

// globalStore returns nil if the configuration being provisioned names none.
func globalStore(ctx caddy.Context) (task.Store, error) {
	app, err := ctx.AppIfConfigured(config.HandlerName)
	switch {
	case errors.Is(err, caddy.ErrNotConfigured):
		return nil, nil
	case err != nil:
		return nil, err
	case app.(*App).database == nil:
		return nil, nil
	}
	return app.(*App).database.store, nil
}

func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	if earlier != nil {
		d.Next()
		return nil, d.Err("the global option a2a_failure may be given only once")
	}
	app, err := directive.ParseApp(d)
	return httpcaddyfile.App{Name: config.HandlerName, Value: caddyconfig.JSON(app, nil)}, err
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
