// Package a2afailure is a Caddy module that gives A2A agents the failure
// extension without changing them: it declares the extension in their cards,
// adds a class to each failed task and error, and can retry transient failures.
//
// Importing it registers the handler http.handlers.a2a_failure and its Caddyfile directive, the
// app and global option a2a_failure, the load balancing policy a2a, routes on the admin API, and the command caddy a2a-failure.
//
// Start with [Handler]. Package directive builds what it serves with.
package a2afailure

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	syntax "github.com/a2a-failure/caddy-a2a-failure/caddyfile"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/cli"
	"github.com/a2a-failure/caddy-a2a-failure/internal/directive"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

func init() {
	caddy.RegisterModule(Handler{})
	caddy.RegisterModule(App{})
	caddy.RegisterModule(SelectionPolicy{})
	caddy.RegisterModule(adminRoutes{})
	httpcaddyfile.RegisterGlobalOption(config.HandlerName, parseGlobalOption)
	httpcaddyfile.RegisterHandlerDirective(config.HandlerName, parseDirective)
	// This is before handle and route, so that it also runs when reverse_proxy is inside one.
	httpcaddyfile.RegisterDirectiveOrder(config.HandlerName, httpcaddyfile.After, "encode")
	caddycmd.RegisterCommand(cli.Command())
}

// Handler tells the callers of an A2A (Agent2Agent) agent why a task has failed. It adds a class to
// each failed task and error: `transient`, `invalid-request`, `policy-refusal`, `budget-exhausted` or
// `internal`. It also declares the failure extension in the agent's card, and can retry transient failures.
//
// Put it before `reverse_proxy`. Requests that are not A2A pass through unchanged. The options that keep
// records use an SQLite file in Caddy's file storage, or the `store` of the `a2a_failure` app.
type Handler struct {
	config.Config

	directive *directive.Directive
	leases    *leases
	// database is nil unless the directive's store is SQLite.
	database *database
}

// CaddyModule implements [caddy.Module]. Caddy's module registry finds a module only if its ID is a string literal.
func (Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "http.handlers.a2a_failure",
		New: func() caddy.Module { return new(Handler) },
	}
}

// Provision implements [caddy.Provisioner].
func (h *Handler) Provision(ctx caddy.Context) error {
	h.leases = new(leases)
	deps := directive.Dependencies{Observer: observe.New(h.AgentName(), ctx.Logger()), Shared: h.leases.sharedState(ctx, h.AgentName()), Exiting: exiting}
	deps.Observer.UseBoard(h.leases.board(h.AgentName()))
	global, err := globalStore(ctx)
	if err != nil {
		return err
	}
	deps.Store, err = h.store(ctx, global)
	if err != nil {
		return err
	}
	if deps.Store != nil && h.Recovers() {
		deps.Route = routeOf(ctx, h)
		deps.Group = h.leases.group(h.AgentName(), deps.Store, h.KeepTime())
	}
	deps.GlobalStore = global
	deps.Homes = h.leases.homes(h.AgentName())
	deps.IsBalanced = h.leases.isBalanced(ctx)
	if h.Drain != 0 && !deps.IsBalanced.Load() && !willBeBalanced(ctx) {
		return errors.New("drain needs `lb_policy a2a` in the reverse_proxy that follows, since only that policy can choose an upstream which has left")
	}
	if err := h.watchLifecycle(ctx, global); err != nil {
		return err
	}
	h.directive, err = directive.New(&h.Config, deps)
	if err != nil {
		return err
	}
	if registry := ctx.GetMetricsRegistry(); registry != nil {
		if err := observe.Register(registry); err != nil {
			return fmt.Errorf("registering metrics: %w", err)
		}
	}
	return nil
}

// Cleanup implements [caddy.CleanerUpper].
func (h *Handler) Cleanup() error {
	if h.directive != nil {
		h.directive.Close()
	}
	return h.leases.release()
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return h.directive.ServeHTTP(w, r, next)
}

// UnmarshalCaddyfile replaces the handler's configuration with the directive
// in d, from which Caddy has already removed the matcher. Syntax:
//
//	a2a_failure [<matcher>] {
//		name          <label>
//		caller        <placeholder>
//		deadline      <duration>
//		max_buffer    <size>
//		max_memory    <size>
//		dry_run
//		webhook
//		builtin_rules on|off
//		log_unclassified
//		resume        [<patience>]
//		stall         <duration>
//		drain         <duration>
//		hidden_failures
//		deduplicate   [<window>]
//		redact        [all]
//		advise
//		map_push_url  <from> <to>
//		rule <class> {
//			state  completed|failed
//			text   <regexp>
//			code   <number...>
//			status <number...>
//			field  <gjson path> <regexp>
//		}
//		card {
//			path       <path...>
//			public_url <url>
//			map_url    <from> <to>
//			keep_urls
//			signed     keep|strip
//			sign       <PEM key file> <kid>
//		}
//		retry [<attempts>] {
//			backoff  <first> [<max>]
//			max_wait <duration>
//			budget   <percent> [<floor>]
//			hold     <duration>
//			idempotent
//			unexplained
//			recover {
//				storage  file_system <path>
//				secret   <text>
//				keep     <duration>
//				progress <regexp>
//			}
//		}
//	}
//
// Every line is optional. The lines map_push_url, rule, text, field, path, map_url and progress may be repeated.
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	parsed, err := syntax.Parse(d)
	if err != nil {
		return err
	}
	h.Config = parsed
	return nil
}

func parseDirective(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	handler := new(Handler)
	if err := handler.UnmarshalCaddyfile(helper.Dispenser); err != nil {
		return nil, err
	}
	return handler, nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.CleanerUpper          = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
	_ caddyfile.Unmarshaler       = (*Handler)(nil)
)
