package config

import (
	"cmp"
	"time"

	"github.com/caddyserver/caddy/v2"
)

const defaultWindow = 24 * time.Hour

// Deduplicate answers a caller's repeat of a send from the task that the first one started, so that the agent runs once.
type Deduplicate struct {
	// How long a send is remembered after it has been answered. Default: `24h`.
	Window caddy.Duration `json:"window,omitempty"`
}

// WindowTime returns `window`, or its default.
func (d *Deduplicate) WindowTime() time.Duration {
	return cmp.Or(time.Duration(d.Window), defaultWindow)
}
