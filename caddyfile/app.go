package caddyfile

import (
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// ParseApp reads the global option. The syntax is documented at [github.com/a2a-failure/caddy-a2a-failure.App].
func ParseApp(d *caddyfile.Dispenser) (config.App, error) {
	var app config.App
	d.Next() // the option's name
	if d.NextArg() {
		return app, d.Err("the global option a2a_failure takes only a { } block, with `store postgres <url>` in it")
	}
	err := parseBlock(d, "the global option a2a_failure", appOptions(&app), app.Check)
	return app, err
}

func appOptions(app *config.App) []option {
	return []option{{syntax: "store postgres <url>", confidential: true, set: func(args []string) error {
		app.Store = &config.Store{Driver: args[0], URL: args[1]}
		return nil
	}}}
}
