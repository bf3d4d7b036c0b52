// Package config holds the JSON configuration of the a2a_failure handler, with
// its defaults and validation. The Caddyfile is parsed into the same types.
//
// The field comments are the JSON reference. A duration is a string such as
// "1s", or a number of nanoseconds. A zero value selects the default, unless
// the field says otherwise.
//
// Start with [Config].
package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddyserver/caddy/v2"
	"github.com/dustin/go-humanize"
)

const (
	defaultName      = "default"
	defaultCaller    = "{http.auth.user.id}"
	defaultMaxBuffer = 4 << 20
	defaultMaxMemory = 128 << 20
	minMaxBuffer     = 1 << 10
	maxMaxBuffer     = 1 << 30
)

// Text around a placeholder would give an identity, and the same one, to all callers that have none.
var (
	onePlaceholder    = regexp.MustCompile(`^\{[^{}\s]+\}$`)
	globalPlaceholder = regexp.MustCompile(`^\{(env|file|system|time)\.`)
)

// HandlerName is the name of the Caddyfile directive, and the value of `handler` in JSON.
const HandlerName = "a2a_failure"

// Config configures one a2a_failure handler. The zero value classifies failures
// with the built-in rules, patches agent cards, and does not retry.
type Config struct {
	// The agent's name. It is the value of `agent` in logs and metrics, and records are
	// stored under it, so give each agent its own and do not change it. Default: `default`.
	Name string `json:"name,omitempty"`

	// The placeholder whose value says who the caller is, such as `{http.request.header.X-User}`
	// behind `forward_auth`. `deduplicate` and `retry.recover` use it to keep callers apart, so it must be
	// a value that callers cannot forge. If the value is empty, callers are told apart by their
	// credentials instead. Default: `{http.auth.user.id}`, which is Caddy's authenticated user.
	Caller string `json:"caller,omitempty"`

	// The time limit for a call that sends a message to the agent, streamed or not, including
	// all retries. When the time is up, the caller gets an error. The task is not canceled.
	// Default: no limit.
	Deadline caddy.Duration `json:"deadline,omitempty"`

	// The most bytes of one request, response or event that the handler may keep in memory.
	// A larger message is passed on as it arrives, and its call is not retried.
	// From 1 KiB to 1 GiB. Default: 4 MiB.
	MaxBuffer int64 `json:"max_buffer,omitempty"`

	// The most bytes that all calls together may keep in memory, apart from a small
	// allowance for each call. At the limit, messages are passed on as they arrive,
	// and their calls are not retried. Must be at least `max_buffer`.
	// Default: 128 MiB, or `max_buffer` if that is larger.
	MaxMemory int64 `json:"max_memory,omitempty"`

	// If true, failures are classified only for logs and metrics. Nothing is
	// changed, retried or stored, and `deadline` is not enforced.
	DryRun bool `json:"dry_run,omitempty"`

	// If true, the upstream is a receiver of push notifications and not an agent, and the
	// failures in request bodies are classified. Can be combined only with `name`, `redact`,
	// `dry_run`, `rules`, `builtin_rules`, `log_unclassified`, `max_buffer` and `max_memory`.
	Webhook bool `json:"webhook,omitempty"`

	// Whether the built-in rules are used: `on` or `off`. With `off`, a failure
	// that the agent has not classified is judged only by `rules`, protocol
	// codes and HTTP statuses. Default: `on`.
	BuiltinRules string `json:"builtin_rules,omitempty"`

	// If true, the text of a failure that matches no rule is logged at info level,
	// at most once a minute. Keys, addresses and long numbers are masked, but the
	// text may still quote a prompt.
	LogUnclassified bool `json:"log_unclassified,omitempty"`

	// Your own rules for choosing a failure's class. They are tried in order, before the built-in
	// ones, and the first match decides. Logs call them `rule-1`, `rule-2` and so on.
	Rules []Rule `json:"rules,omitempty"`

	// Options for patching agent cards. If omitted, cards are patched with the defaults.
	Card *Card `json:"card,omitempty"`

	// If the agent's event stream is cut, the handler polls the task and finishes the stream
	// for the caller. It also sends keep-alives on silent streams. Use `{}` for the defaults.
	// `stall` and `retry.recover` turn it on too. Otherwise a cut stream ends with an error.
	Resume *Resume `json:"resume,omitempty"`

	// How long a submitted or working task may stay unchanged. After that time, the handler cancels
	// the task when a caller next reads it, and shows it as failed. Choose a time above the longest
	// silence of a healthy task. Stalled tasks are recorded in the store. Default: no limit.
	Stall caddy.Duration `json:"stall,omitempty"`

	// How long an upstream that has been removed from `reverse_proxy` still gets the calls about its own
	// tasks and conversations. It gets no new work, and is dropped as soon as it refuses connections.
	// This needs the load balancing policy `a2a`. Default: a removed upstream gets no calls.
	Drain caddy.Duration `json:"drain,omitempty"`

	// If true, a completed task is shown as failed if its answer is empty, is nothing
	// but an error message or a stack trace, or was stopped by a content filter.
	// Do not use it if healthy tasks can end with no output.
	HiddenFailures bool `json:"hidden_failures,omitempty"`

	// If a caller sends the same message again, the agent does not run again, and the caller gets
	// the first task. The agent card then declares the idempotency extension. Sends are recorded
	// in the store. Use `{}` for the defaults. If omitted, each send runs the agent.
	Deduplicate *Deduplicate `json:"deduplicate,omitempty"`

	// Replaces or masks the text of each failure, which may contain keys, paths or hosts.
	// Use `{}` for the defaults. If omitted, callers get the agent's own text.
	Redact *Redact `json:"redact,omitempty"`

	// If true, a line is added to each failure's text that gives its class and says what to do.
	// This is for models and clients that read only text.
	Advise bool `json:"advise,omitempty"`

	// Rewrites the URLs in callers' push notification configs, so that the agent pushes to a site
	// on which a handler with `webhook` classifies and redacts failures. Callers still see their own
	// URLs. With `redact`, a config whose URL matches no entry is refused.
	MapPushURLs []PushMapping `json:"map_push_urls,omitempty"`

	// Retries calls that fail as `transient`. This can run the agent again, and so repeat its side
	// effects. Use `{}` for the defaults. If omitted, nothing is retried.
	Retry *Retry `json:"retry,omitempty"`
}

// Check returns the first error in the configuration. It reads no files, so an
// unusable signing key is reported by [Card.Patcher] instead.
func (c *Config) Check() error {
	if err := c.check(0); err != nil {
		return err
	}
	if c.MemoryLimit() < int64(c.BufferLimit()) {
		return fmt.Errorf("max_memory must be at least max_buffer, which is %s", humanize.IBytes(uint64(c.BufferLimit()))) //nolint:gosec // check has bounded it.
	}
	return nil
}

// CheckLatest is [Config.Check] for a parser that validates after each line. It
// compiles only the last rule, and does not compare `max_memory` with
// `max_buffer`, which a later line may set.
func (c *Config) CheckLatest() error { return c.check(max(len(c.Rules)-1, 0)) }

func (c *Config) check(firstRule int) error {
	switch {
	case !utf8.ValidString(c.Name):
		return errors.New("name must be UTF-8 text")
	case c.Caller != "" && !onePlaceholder.MatchString(c.Caller):
		return errors.New("caller must be one placeholder, such as {header.X-User}")
	case globalPlaceholder.MatchString(c.Caller):
		return fmt.Errorf("caller must be a placeholder of the request, and %s is the same for all callers", c.Caller)
	case c.Deadline < 0:
		return errors.New("deadline must be a positive duration, such as 90s")
	case c.MaxBuffer != 0 && (c.MaxBuffer < minMaxBuffer || c.MaxBuffer > maxMaxBuffer):
		return errors.New("max_buffer must be from 1KiB to 1GiB")
	case c.BuiltinRules != "" && c.BuiltinRules != "on" && c.BuiltinRules != "off":
		return fmt.Errorf("builtin_rules must be on or off, not %q", c.BuiltinRules)
	case c.Resume != nil && c.Resume.Patience < 0:
		return errors.New("resume's patience must be a positive duration, such as 1m")
	case c.Stall < 0:
		return errors.New("stall must be a positive duration, such as 10m")
	case c.Drain < 0:
		return errors.New("drain must be a positive duration, such as 5m")
	case c.Webhook && c.Drain != 0:
		return errors.New("webhook stands in front of a receiver, so it has no tasks to drain")
	case c.Webhook && c.Stall != 0:
		return errors.New("webhook stands in front of a receiver, so it cannot cancel a task that has stalled")
	case c.Webhook && c.JudgesCompletedTasks():
		return errors.New("webhook stands in front of a receiver, so it cannot read a whole task for hidden_failures or a rule with state completed")
	case c.Deduplicate != nil && c.Deduplicate.Window < 0:
		return errors.New("deduplicate's window must be a positive duration, such as 24h")
	case c.Webhook && c.Deduplicate != nil:
		return errors.New("webhook stands in front of a receiver, so it has no send to deduplicate")
	case c.Webhook && len(c.MapPushURLs) > 0:
		return errors.New("webhook stands in front of a receiver; map_push_url belongs in the directive in front of the agent")
	case c.Webhook && c.Advise:
		return errors.New("webhook stands in front of a receiver; advise belongs in the directive in front of the agent")
	case c.Webhook && c.Resume != nil:
		return errors.New("webhook stands in front of a receiver, so it has no stream to resume")
	case c.Webhook && (c.Retry != nil || c.Card != nil || c.Deadline != 0):
		return errors.New("webhook stands in front of a receiver, so it takes no retry, card or deadline")
	}
	if _, err := c.compileRules(firstRule); err != nil {
		return err
	}
	if _, err := c.Card.options(); err != nil {
		return err
	}
	if _, err := c.PushURLs(); err != nil {
		return err
	}
	return c.Retry.check()
}

// AgentName returns `name`, or its default.
func (c *Config) AgentName() string { return cmp.Or(c.Name, defaultName) }

// CallerPlaceholder returns the name of the placeholder in `caller`, or of its default.
func (c *Config) CallerPlaceholder() string {
	return strings.Trim(cmp.Or(c.Caller, defaultCaller), "{}")
}

// JudgesCompletedTasks reports whether there is `hidden_failures`, or a rule for completed tasks.
func (c *Config) JudgesCompletedTasks() bool {
	return c.HiddenFailures || slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.State == stateCompleted })
}

// Recovers reports whether `retry` has `recover`.
func (c *Config) Recovers() bool { return c.Retry != nil && c.Retry.Recover != nil }

// StoringOption names an option that needs a store, or is empty if none does.
func (c *Config) StoringOption() string {
	switch {
	case c.DryRun:
	case c.Recovers():
		return "recover"
	case c.Stall != 0:
		return "stall"
	case c.Deduplicate != nil:
		return "deduplicate"
	}
	return ""
}

// KeepTime returns how long the directive's records last: `recover`'s `keep`, or its default.
func (c *Config) KeepTime() time.Duration {
	if !c.Recovers() {
		return DefaultKeep
	}
	return c.Retry.Recover.KeepTime()
}

// BufferLimit returns `max_buffer`, or its default.
func (c *Config) BufferLimit() int { return int(cmp.Or(c.MaxBuffer, defaultMaxBuffer)) }

// MemoryLimit returns `max_memory`, or its default.
func (c *Config) MemoryLimit() int64 { return cmp.Or(c.MaxMemory, max(defaultMaxMemory, c.MaxBuffer)) }
