package config

import (
	"cmp"
	"time"

	"github.com/caddyserver/caddy/v2"
)

const defaultPatience = time.Minute

// Resume finishes an event stream that is cut, by polling its task. It never runs the agent again.
type Resume struct {
	// How long the handler goes on polling a task that does not change, or whose agent cannot
	// be reached. After that time, the caller's stream ends with an error. Default: `1m`.
	Patience caddy.Duration `json:"patience,omitempty"`
}

// ResumePatience returns `resume`'s patience or its default, and zero if streams are not resumed.
func (c *Config) ResumePatience() time.Duration {
	switch {
	case c.Resume != nil:
		return cmp.Or(time.Duration(c.Resume.Patience), defaultPatience)
	case c.Recovers(), c.Stall != 0:
		return defaultPatience
	}
	return 0
}
