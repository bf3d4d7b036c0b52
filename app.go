package a2afailure

import (
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	directive "github.com/a2a-failure/caddy-a2a-failure/caddyfile"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// App configures the database that all `a2a_failure` handlers share. It is needed only
// when Caddys on several machines serve the same agents. In a Caddyfile it is a global option:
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
	return caddy.ModuleInfo{ID: "a2a_failure", New: func() caddy.Module { return new(App) }}
}

// Provision implements [caddy.Provisioner]. It does not connect.
func (a *App) Provision(caddy.Context) error {
	if err := a.Check(); err != nil || a.Store == nil {
		return err
	}
	url, err := a.Store.ExpandedURL()
	if err != nil {
		return err
	}
	a.leases = new(leases)
	a.database, err = a.leases.postgres(url)
	if err != nil {
		return fmt.Errorf("store: %w", err)
	}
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
