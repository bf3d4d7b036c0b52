// Package memory limits the bytes that one directive's calls buffer in total.
//
// Nothing blocks on memory. When a buffer may not grow, its owner streams the data instead.
//
// Start with [Lease].
//
// Each call has an allowance that no [Pool] counts: 32 KiB of its request, 32 KiB of opening events and 128 KiB of the current
// message. Under resume, it also has a status of 2 KiB and the hashes of 256 artifacts. A pool lasts across reloads.
package memory

import (
	"errors"
	"sync/atomic"
)

// ErrSpent reports that data was not buffered because max_memory was reached.
var ErrSpent = errors.New("max_memory is spent")

// Gauge receives each change in the number of bytes counted.
type Gauge interface{ Add(delta float64) }

// Pool enforces a directive's max_memory. It is safe for concurrent use.
type Pool struct {
	// Used may be shared with the pool of an earlier configuration, whose calls still hold bytes.
	Used  *atomic.Int64
	Limit int64
	Gauge Gauge
}

// Lease returns an empty lease, whose first allowance bytes are always granted
// and are not counted. A nil Pool gives an unlimited lease.
func (p *Pool) Lease(allowance int) Lease { return Lease{pool: p, allowance: allowance} }

func (p *Pool) change(delta int64, force bool) bool {
	for {
		used := p.Used.Load()
		if delta > 0 && !force && used+delta > p.Limit {
			return false
		}
		if p.Used.CompareAndSwap(used, used+delta) {
			p.Gauge.Add(float64(delta))
			return true
		}
	}
}

// Lease is the share of a Pool that one buffer holds. The zero Lease is
// unlimited. It is not safe for concurrent use.
type Lease struct {
	pool      *Pool
	allowance int
	counted   int
	refused   bool
}

// Resize reports whether the buffer may hold size bytes. If not, the lease is unchanged.
func (l *Lease) Resize(size int) bool { return l.resize(size, false) }

// Charge resizes the lease for bytes that are already allocated, such as an edited
// copy being written. It may exceed the pool's limit; Resize then denies all growth.
func (l *Lease) Charge(size int) { l.resize(size, true) }

func (l *Lease) resize(size int, force bool) bool {
	counted := max(0, size-l.allowance)
	if counted == l.counted || l.pool == nil {
		return true
	}
	if !l.pool.change(int64(counted-l.counted), force) {
		l.refused = true
		return false
	}
	l.counted = counted
	return true
}

// Release returns the lease's bytes to the pool.
func (l *Lease) Release() { l.Resize(0) }

// Sibling returns an empty lease from the same pool.
func (l *Lease) Sibling(allowance int) Lease { return l.pool.Lease(allowance) }

// Transfer returns a lease that counts this one's bytes in its place.
func (l *Lease) Transfer() Lease {
	successor := *l
	l.counted = 0
	return successor
}

// Refused reports whether the lease has ever been refused a size.
func (l *Lease) Refused() bool { return l.refused }
