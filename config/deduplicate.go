package config

import (
	"cmp"
	"time"

	"github.com/caddyserver/caddy/v2"
)

const defaultWindow = 24 * time.Hour

// Deduplicate runs the agent once for a message that a caller sends several times. Each copy is answered with the first copy's task.
type Deduplicate struct {
	// How long a message is remembered after its first copy has been answered. Default: `24h`.
	Window caddy.Duration `json:"window,omitempty"`
}

// WindowTime returns `window`, or its default.
func (d *Deduplicate) WindowTime() time.Duration {
	return cmp.Or(time.Duration(d.Window), defaultWindow)
}
