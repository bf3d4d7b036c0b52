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
	// The value of `agent` in logs and metrics. Default: `default`.
	Name string `json:"name,omitempty"`

	// The placeholder whose value says who the caller is, such as `{http.request.header.X-User}`
	// behind `forward_auth`. `deduplicate` and `recover` use it to keep callers apart, so it must be
	// a value that callers cannot forge. A call for which it is empty is told from others by its
	// credentials. Default: `{http.auth.user.id}`, Caddy's authenticated user.
	Caller string `json:"caller,omitempty"`

	// The time limit for one send, streamed or not, across all its attempts.
	// When it expires the proxy stops waiting; the task is not canceled.
	// Default: no limit.
	Deadline caddy.Duration `json:"deadline,omitempty"`

	// The most bytes that one call may buffer of a request kept for replay, a
	// response held for retry, an agent card or one failure. From 1 KiB to
	// 1 GiB. Default: 4 MiB.
	MaxBuffer int64 `json:"max_buffer,omitempty"`

	// The most bytes that all calls may buffer together, beyond a small
	// allowance for each. At the limit, calls are classified as they stream
	// through and are not retried. Must be at least `max_buffer`.
	// Default: 128 MiB, or `max_buffer` if that is larger.
	MaxMemory int64 `json:"max_memory,omitempty"`

	// If true, failures are classified for logs and metrics only: nothing is
	// changed or retried, and `deadline` is not enforced.
	DryRun bool `json:"dry_run,omitempty"`

	// If true, the upstream is a push notification receiver, and request bodies
	// are classified instead of responses. Cannot be combined with `retry`,
	// `card` or `deadline`.
	Webhook bool `json:"webhook,omitempty"`

	// Whether the built-in rules are used: `on` or `off`. With `off`, a failure
	// that the agent has not classified is judged only by `rules`, protocol
	// codes and HTTP statuses. Default: `on`.
	BuiltinRules string `json:"builtin_rules,omitempty"`

	// If true, the text of a failure that no rule knew is logged at info level,
	// at most once a minute. Keys, addresses and long numbers are masked, but the
	// text may still quote a prompt.
	LogUnclassified bool `json:"log_unclassified,omitempty"`

	// Custom rules, tried in order before the built-in ones. The first match
	// sets the class. Logs call them `rule-1`, `rule-2` and so on.
	Rules []Rule `json:"rules,omitempty"`

	// Options for patching agent cards. If omitted, cards are patched with the defaults.
	Card *Card `json:"card,omitempty"`

	// Finishes streams that are cut, and keeps silent ones alive; `{}` uses the
	// defaults. If omitted, a cut stream ends with an error, unless `retry` has `recover`.
	Resume *Resume `json:"resume,omitempty"`

	// How long a submitted or working task may stay unchanged. The next caller that reads it then
	// has it canceled, and it is shown as failed. It needs a store, and implies `resume`. Default: no limit.
	Stall caddy.Duration `json:"stall,omitempty"`

	// How long an upstream that has left `reverse_proxy` still gets the calls about its own tasks and
	// conversations. It gets no new work, and is dropped as soon as it refuses connections.
	// It needs the load balancing policy `a2a`. Default: such an upstream gets no calls.
	Drain caddy.Duration `json:"drain,omitempty"`

	// If true, a completed task is shown as failed if its answer is empty, is nothing
	// but a machine's error, or was stopped by a content filter.
	HiddenFailures bool `json:"hidden_failures,omitempty"`

	// Runs the agent once for a send that its caller repeats, and declares the idempotency
	// extension; `{}` uses the defaults. It needs a store. If omitted, each send runs.
	Deduplicate *Deduplicate `json:"deduplicate,omitempty"`

	// Takes the agent's words out of its failures; `{}` uses the defaults. If omitted, they are kept.
	Redact *Redact `json:"redact,omitempty"`

	// If true, each failure's text gains a last line with its class and what to do about it, for
	// models and clients that read only text.
	Advise bool `json:"advise,omitempty"`

	// Points callers' push notification configs at other URLs, where a handler with `webhook` can
	// classify and redact the pushes. Answers show the callers' own URLs. With `redact`, a
	// config that no entry maps is refused.
	MapPushURLs []PushMapping `json:"map_push_urls,omitempty"`

	// Enables retries of transient failures; `{}` uses the defaults. If omitted,
	// nothing is retried.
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
