package config

import (
	"cmp"
	"errors"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	maxAttempts          = 100
	defaultHold          = 5 * time.Second
	defaultBudgetPercent = 20
	defaultBudgetFloor   = 10
)

var (
	retryDefaults = retry.Policy{Attempts: 3, FirstBackoff: 500 * time.Millisecond, MaxBackoff: 10 * time.Second, MaxWait: 30 * time.Second}
	// These are meant to outlast an outage.
	recoverDefaults = retry.Policy{Attempts: 10, FirstBackoff: time.Second, MaxBackoff: 30 * time.Second, MaxWait: 2 * time.Minute}
)

// Retry sends a call again if it fails as `transient`. When a message is sent again, the agent
// runs again from the start, and repeats any side effects.
type Retry struct {
	// The total number of attempts, including the first. From 1 to 100. Default: `3`,
	// or `10` with `recover`.
	Attempts int `json:"attempts,omitempty"`

	// The wait before the first retry. It doubles for each later retry. Default: `500ms`,
	// or `1s` with `recover`.
	Backoff caddy.Duration `json:"backoff,omitempty"`

	// The limit at which `backoff` stops doubling. Must be at least `backoff`.
	// Default: `10s` (`30s` with `recover`), or `backoff` if that is longer.
	MaxBackoff caddy.Duration `json:"max_backoff,omitempty"`

	// The limit on the sum of one call's waits between attempts. Default: `30s`,
	// or `2m` with `recover`.
	MaxWait caddy.Duration `json:"max_wait,omitempty"`

	// Limits the retries in any 10 seconds to this percentage of the calls in that time, plus
	// `budget_floor`. From 0 to 10000. Default: `20`.
	BudgetPercent *float64 `json:"budget_percent,omitempty"`

	// The number of retries allowed in any 10 seconds in addition to `budget_percent`.
	// It may be `0`. Default: `10`.
	BudgetFloor *int `json:"budget_floor,omitempty"`

	// How long a stream's first events, such as "submitted", may be held back, so that an
	// early failure can be retried before the caller learns the task's id. Cannot be combined
	// with `recover`. Default: `5s`.
	Hold caddy.Duration `json:"hold,omitempty"`

	// Set to true only if running this agent twice on one message is harmless, even when the two runs
	// overlap. A message is then also sent again after the agent has called a tool, or
	// after the connection to the agent was lost.
	Idempotent bool `json:"idempotent,omitempty"`

	// If true, a failure that gives no cause is retried once. That is a failure with no message,
	// with an SDK's fixed text, or with only the agent's own HTTP 500. Its class stays `internal`.
	Unexplained bool `json:"unexplained,omitempty"`

	// Also runs a task again after the caller has learned its id, as in a stream or when the
	// caller polls. It turns on `resume`, and keeps records in the store. Use `{}` for the defaults.
	Recover *Recover `json:"recover,omitempty"`
}

func (r *Retry) check() error {
	if r == nil {
		return nil
	}
	percent, floor := r.Budget()
	switch {
	case r.Attempts < 0 || r.Attempts > maxAttempts:
		return errors.New("retry takes from 1 to 100 attempts")
	case r.Backoff < 0 || r.MaxBackoff < 0 || r.MaxWait < 0 || r.Hold < 0:
		return errors.New("backoff, max_backoff, max_wait and hold must be positive durations, such as 500ms")
	case r.Hold != 0 && r.Recover != nil:
		return errors.New("recover holds no events, so it cannot be combined with hold")
	case r.Policy().MaxBackoff < r.Policy().FirstBackoff:
		return errors.New("backoff's maximum must be at least its first wait")
	case !(percent >= 0 && percent <= 100*maxAttempts) || floor < 0:
		return errors.New("budget takes a percentage from 0 to 10000, and a floor of 0 or more")
	}
	return r.Recover.check()
}

// Policy returns the retry policy, with defaults filled in.
func (r *Retry) Policy() retry.Policy {
	defaults := retryDefaults
	if r.Recover != nil {
		defaults = recoverDefaults
	}
	first := cmp.Or(time.Duration(r.Backoff), defaults.FirstBackoff)
	return retry.Policy{
		Attempts:     cmp.Or(r.Attempts, defaults.Attempts),
		FirstBackoff: first,
		MaxBackoff:   cmp.Or(time.Duration(r.MaxBackoff), max(first, defaults.MaxBackoff)),
		MaxWait:      cmp.Or(time.Duration(r.MaxWait), defaults.MaxWait),
		Idempotent:   r.Idempotent,
		Unexplained:  r.Unexplained,
	}
}

// ReadPolicy returns the policy for a call that gives the agent no work. Its caller
// does not expect to wait out an outage, so `recover` does not lengthen its limits.
func (r *Retry) ReadPolicy() retry.Policy {
	policy := r.Policy()
	if r.Recover != nil {
		policy.Attempts = min(policy.Attempts, retryDefaults.Attempts)
		policy.MaxWait = min(policy.MaxWait, retryDefaults.MaxWait)
		policy.FirstBackoff = min(policy.FirstBackoff, retryDefaults.FirstBackoff)
		policy.MaxBackoff = min(policy.MaxBackoff, retryDefaults.MaxBackoff)
	}
	return policy
}

// Budget returns `budget_percent` and `budget_floor`, or their defaults.
func (r *Retry) Budget() (percent float64, floor int) {
	percent = defaultBudgetPercent
	floor = defaultBudgetFloor
	if r.BudgetPercent != nil {
		percent = *r.BudgetPercent
	}
	if r.BudgetFloor != nil {
		floor = *r.BudgetFloor
	}
	return percent, floor
}

// HoldTime returns `hold`, or its default.
func (r *Retry) HoldTime() time.Duration { return cmp.Or(time.Duration(r.Hold), defaultHold) }
