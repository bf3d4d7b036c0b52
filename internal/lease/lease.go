// Package lease is the one way in which a process shows others that it is still at work on something stored.
//
// The holder stores a time, and keeps putting that off. If the process dies, the time passes, and the others take the work for lost.
//
// Start with [Lease.Keep].
package lease

import (
	"time"
)

// Lease is how long a stored time holds, and how often its holder renews it.
type Lease struct {
	Length, Renewal time.Duration
}

// Claim is the lease on a right to send something to an agent. It outlasts several renewals that fail.
var Claim = Lease{Length: 30 * time.Second, Renewal: 5 * time.Second}

// Keep calls renew in the background after each Renewal, until stop is called. stop waits for
// a renewal in progress, so that none can overwrite what follows. It must be called exactly once.
func (l Lease) Keep(renew func()) (stop func()) {
	// Whoever has taken the timer out of this channel may use it. It is never put back after stop.
	turn := make(chan *time.Timer, 1)
	stopped := make(chan struct{})
	turn <- time.AfterFunc(l.Renewal, func() {
		select {
		case timer := <-turn:
			timer.Reset(l.Renewal)
			renew()
			turn <- timer
		case <-stopped:
		}
	})
	return func() {
		timer := <-turn
		timer.Stop()
		close(stopped)
	}
}
