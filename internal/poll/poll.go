// Package poll has the one loop in which the proxy looks at something again and again, with pauses that grow.
//
// Start with [Pace.Looks].
package poll

import (
	"context"
	"iter"
	"time"
)

// Pace says how the pauses grow: each is twice the one before, from First up to Longest.
type Pace struct {
	First, Longest time.Duration
	// BytesPerSecond is the rate that [Pause.AllowFor] aims for. Only that method needs it.
	BytesPerSecond int
	// Interrupt, unless nil, cuts every pause short once it is closed.
	Interrupt <-chan struct{}
}

// Every returns the pace whose pauses do not grow.
func Every(pause time.Duration) Pace { return Pace{First: pause, Longest: pause} }

// Pause is the one that follows a look.
type Pause struct {
	// Length may be changed during the look. That has no effect on later pauses.
	Length time.Duration

	bytesPerSecond int
	started        time.Time
}

// longestForSize bounds how late a large answer's last change is seen.
const longestForSize = 30 * time.Second

// AllowFor lengthens the pause after a look that has fetched many bytes. It adds at most half of the time
// since the first look, so that a task which ends soon is seen to end soon.
func (p *Pause) AllowFor(bytes int) {
	atRate := time.Duration(bytes) * time.Second / time.Duration(p.bytesPerSecond)
	p.Length = max(p.Length, min(atRate, time.Since(p.started)/2, longestForSize))
}

// Looks yields once at once, and again after each pause. It never ends by itself. When
// the context ends or the pace is interrupted, it stops pausing, and the next look must notice why.
func (p Pace) Looks(ctx context.Context) iter.Seq[*Pause] {
	return func(yield func(*Pause) bool) {
		started := time.Now()
		for length := p.First; ; {
			pause := Pause{Length: length, bytesPerSecond: p.BytesPerSecond, started: started}
			if !yield(&pause) {
				return
			}
			if pause.Length <= 0 {
				continue
			}
			length = min(2*length, p.Longest)
			select {
			case <-time.After(pause.Length):
			case <-ctx.Done():
			case <-p.Interrupt:
			}
		}
	}
}
