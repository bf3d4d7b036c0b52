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
	// Interrupt, unless nil, cuts every pause short once it is closed.
	Interrupt <-chan struct{}
}

// Every returns the pace whose pauses do not grow.
func Every(pause time.Duration) Pace { return Pace{First: pause, Longest: pause} }

// Pause is the one that follows a look.
type Pause struct {
	// Length may be changed during the look. That has no effect on later pauses.
	Length time.Duration
}

// Looks yields once at once, and again after each pause. It never ends by itself. When
// the context ends or the pace is interrupted, it stops pausing, and the next look must notice why.
func (p Pace) Looks(ctx context.Context) iter.Seq[*Pause] {
	return func(yield func(*Pause) bool) {
		for length := p.First; ; {
			pause := Pause{Length: length}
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
