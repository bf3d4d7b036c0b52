// Package caddyfile reads the a2a_failure directive.
//
// It promises that each error names its line. Start with [Parse], whose result package config checks.
package caddyfile

import (
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// Parse reads one directive, without its matcher. The syntax is documented at
// [github.com/a2a-failure/caddy-a2a-failure.Handler.UnmarshalCaddyfile].
func Parse(d *caddyfile.Dispenser) (config.Config, error) {
	var c config.Config
	d.Next() // the directive's name
	if d.NextArg() {
		return c, d.Errf("a2a_failure takes only a matcher; put %q in a { } block, on a line of its own", d.Val())
	}
	err := parseBlock(d, "a2a_failure", directiveOptions(&c), c.CheckLatest)
	return c, err
}

func directiveOptions(c *config.Config) []option {
	return []option{
		{syntax: "name <label>", set: setString(&c.Name)},
		{syntax: "caller <placeholder>", set: setString(&c.Caller)},
		{syntax: "deadline <duration>", set: setDurations(&c.Deadline)},
		{syntax: "max_buffer <size>", set: setSize(&c.MaxBuffer, "a size from 1KiB to 1GiB")},
		{syntax: "max_memory <size>", set: setSize(&c.MaxMemory, "a size, such as 256MiB"), checkAtEnd: func() error {
			return (&config.Config{MaxBuffer: c.MaxBuffer, MaxMemory: c.MaxMemory}).Check()
		}},
		{syntax: "dry_run", set: setFlag(&c.DryRun)},
		{syntax: "webhook", set: setFlag(&c.Webhook)},
		{syntax: "builtin_rules on|off", set: setString(&c.BuiltinRules)},
		{syntax: "log_unclassified", set: setFlag(&c.LogUnclassified)},
		{syntax: "resume [<patience>]", set: func(args []string) error {
			c.Resume = new(config.Resume)
			return setDurations(&c.Resume.Patience)(args)
		}},
		{syntax: "stall <duration>", set: setDurations(&c.Stall)},
		{syntax: "drain <duration>", set: setDurations(&c.Drain)},
		{syntax: "hidden_failures", set: setFlag(&c.HiddenFailures)},
		{syntax: "deduplicate [<window>]", set: func(args []string) error {
			c.Deduplicate = new(config.Deduplicate)
			return setDurations(&c.Deduplicate.Window)(args)
		}},
		{syntax: "redact [all]", set: func(args []string) error {
			c.Redact = (&config.Redact{All: len(args) > 0})
			if c.Redact.All && args[0] != "all" {
				return badValue(args[0], "`all`, or nothing")
			}
			return nil
		}},
		{syntax: "advise", set: setFlag(&c.Advise)},
		{syntax: "map_push_url <from> <to>", repeatable: true, set: func(args []string) error {
			c.MapPushURLs = append(c.MapPushURLs, config.PushMapping{From: args[0], To: args[1]})
			return nil
		}},
		{syntax: "rule <class>", repeatable: true, open: func(args []string) ([]option, error) {
			c.Rules = append(c.Rules, config.Rule{Class: args[0]})
			return ruleOptions(&c.Rules[len(c.Rules)-1], len(c.Rules)), checkClass(args[0])
		}, check: func() error { return c.Rules[len(c.Rules)-1].Check(len(c.Rules)) }},
		{syntax: "card", open: func([]string) ([]option, error) {
			c.Card = new(config.Card)
			return cardOptions(c.Card), c.CheckLatest()
		}},
		{syntax: "retry [<attempts>]", open: func(args []string) ([]option, error) {
			c.Retry = new(config.Retry)
			if len(args) > 0 {
				attempts, err := strconv.Atoi(args[0])
				if err != nil || attempts < 1 {
					return nil, badValue(args[0], "a number of attempts from 1 to 100")
				}
				c.Retry.Attempts = attempts
			}
			return retryOptions(c.Retry, c.CheckLatest), c.CheckLatest()
		}},
	}
}

func ruleOptions(r *config.Rule, number int) []option {
	return []option{
		{syntax: "text <regexp>", repeatable: true, set: appendStrings(&r.Text), check: func() error {
			return config.Rule{Class: r.Class, Text: r.Text[len(r.Text)-1:]}.Check(number)
		}},
		{syntax: "state completed|failed", set: setString(&r.State), check: func() error {
			return config.Rule{Class: r.Class, State: r.State, Text: []string{""}}.Check(number) // Its conditions may follow.
		}},
		{syntax: "code <number...>", set: setNumbers(&r.Code)},
		{syntax: "status <number...>", set: setNumbers(&r.Status)},
		{syntax: "field <path> <regexp>", repeatable: true, set: func(args []string) error {
			r.Fields = append(r.Fields, config.Field{Path: args[0], Regexp: args[1]})
			return nil
		}, check: func() error {
			return config.Rule{Class: r.Class, Fields: r.Fields[len(r.Fields)-1:]}.Check(number)
		}},
	}
}

func cardOptions(c *config.Card) []option {
	var line config.Config // holds only the current line, for validation
	return []option{
		{syntax: "path <path...>", repeatable: true, set: func(args []string) error {
			c.Paths = append(c.Paths, args...)
			line.Card = &config.Card{Paths: args}
			return nil
		}, check: line.Check},
		{syntax: "public_url <url>", set: setString(&c.PublicURL)},
		{syntax: "map_url <from> <to>", repeatable: true, set: func(args []string) error {
			c.MapURLs = append(c.MapURLs, config.Mapping{From: args[0], To: args[1]})
			line.Card = &config.Card{MapURLs: c.MapURLs[len(c.MapURLs)-1:]}
			return nil
		}, check: line.Check},
		{syntax: "keep_urls", set: setFlag(&c.KeepURLs)},
		{syntax: "signed keep|strip", set: setString(&c.Signed)},
		{syntax: "sign <key-file> <kid>", set: func(args []string) error {
			c.Sign = &config.Sign{KeyFile: args[0], KeyID: args[1]}
			return nil
		}},
	}
}

func retryOptions(r *config.Retry, check func() error) []option {
	return []option{
		{syntax: "backoff <first> [<max>]", set: setDurations(&r.Backoff, &r.MaxBackoff)},
		{syntax: "max_wait <duration>", set: setDurations(&r.MaxWait)},
		{syntax: "budget <percent> [<floor>]", set: func(args []string) error { return setBudget(r, args) }},
		{syntax: "hold <duration>", set: setDurations(&r.Hold)},
		{syntax: "idempotent", set: setFlag(&r.Idempotent)},
		{syntax: "unexplained", set: setFlag(&r.Unexplained)},
		{syntax: "recover", open: func([]string) ([]option, error) {
			r.Recover = new(config.Recover)
			return recoverOptions(r.Recover), check()
		}},
	}
}

// whereItBelongs returns a hint for an option that is in the wrong block, or "".
func whereItBelongs(name string) string {
	if name == "attempts" {
		return " (write `retry <attempts>`)"
	}
	if find(appOptions(nil), name) >= 0 {
		return " (it belongs in the global options, in `a2a_failure { }`)"
	}
	for block, options := range map[string][]option{
		"a2a_failure": directiveOptions(new(config.Config)),
		"rule":        ruleOptions(new(config.Rule), 0),
		"card":        cardOptions(new(config.Card)),
		"retry":       retryOptions(new(config.Retry), nil),
		"recover":     recoverOptions(new(config.Recover)),
	} {
		if find(options, name) >= 0 {
			return " (it belongs in `" + block + " { }`)"
		}
	}
	return ""
}

func setBudget(r *config.Retry, args []string) error {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(args[0], "%"), 64)
	if err != nil {
		return badValue(args[0], "a percentage, such as 20%")
	}
	r.BudgetPercent = &percent
	if len(args) > 1 {
		floor, err := strconv.Atoi(args[1])
		if err != nil {
			return badValue(args[1], "a number of retries, such as 10")
		}
		r.BudgetFloor = &floor
	}
	return nil
}
