package postgres

import (
	"sync/atomic"
	"time"
)

// clockSlack is far less than any lease, and more than clocks differ that are kept in time. Their offset therefore stays zero.
const clockSlack = 100 * time.Millisecond

// clock knows how far the database's clock is ahead of this machine's. The zero value is ready.
type clock struct{ offset atomic.Int64 }

// observe takes the database's time from a statement that ran between two times by this machine's clock.
// The offset changes only if the statement rules it out, so a slow answer moves nothing.
func (c *clock) observe(asked, database, answered time.Time) {
	least := database.Sub(answered)
	most := database.Sub(asked)
	offset := time.Duration(c.offset.Load())
	if offset < least-clockSlack || offset > most+clockSlack {
		// Most of a slow statement's time is the wait for a connection, which comes first.
		c.offset.Store(int64(least))
	}
}
