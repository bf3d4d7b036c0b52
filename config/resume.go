package config

import (
	"cmp"
	"time"

	"github.com/caddyserver/caddy/v2"
)

const defaultPatience = time.Minute

// Resume finishes a stream that is cut, by reading its task. It never runs the agent again.
type Resume struct {
	// How long a task may stay unchanged, or its agent unreachable, before the
	// stream is given up. Default: 1m.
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
