package caddyfile

import (
	"errors"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

func recoverOptions(r *config.Recover) []option {
	return []option{
		{syntax: "storage <module>", read: func(d *caddyfile.Dispenser) error { return readStorage(d, r) }},
		{syntax: "secret <text>", confidential: true, set: setString(&r.Secret)},
		{syntax: "keep <duration>", set: func(args []string) error {
			if setDurations(&r.Keep)(args) != nil {
				return errors.New("the value is not a positive duration, such as 720h")
			}
			return nil
		}},
		{syntax: "progress <regexp>", repeatable: true, set: appendStrings(&r.Progress), check: func() error {
			_, err := (&config.Recover{Progress: r.Progress[len(r.Progress)-1:]}).ProgressPatterns()
			return err
		}},
	}
}

func readStorage(d *caddyfile.Dispenser, r *config.Recover) error {
	line := thisLine(d)
	if !d.NextArg() {
		return line.Err("the syntax is `storage <module>`, followed by the module's own arguments and block")
	}
	name := d.Val()
	module, err := caddyfile.UnmarshalModule(d, "caddy.storage."+name)
	if err != nil {
		return err
	}
	if _, ok := module.(caddy.StorageConverter); !ok {
		return line.Errf("%s is not a storage module", name)
	}
	var warnings []caddyconfig.Warning
	r.Storage = caddyconfig.JSONModuleObject(module, "module", name, &warnings)
	if len(warnings) > 0 {
		return line.Errf("storage: %s", warnings[0].Message)
	}
	return nil
}
