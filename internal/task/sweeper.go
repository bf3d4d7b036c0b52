package task

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// Sweeper deletes the expired items of the directives of one name. It lasts over reloads, so that
// frequent ones do not put it off. The zero value is ready, and it is safe for concurrent use.
type Sweeper struct {
	mu      sync.Mutex
	ledgers []*Ledger
}

// Add has a ledger swept until remove is called.
func (s *Sweeper) Add(ledger *Ledger) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledgers = append(s.ledgers, ledger)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ledgers = slices.DeleteFunc(s.ledgers, func(other *Ledger) bool { return other == ledger })
	}
}

// Run sweeps after a few minutes and then about hourly, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	// Chance keeps replicas from sweeping together.
	for pause := 2*time.Minute + rand.N(3*time.Minute); ; pause = 50*time.Minute + rand.N(20*time.Minute) { //nolint:gosec // It keeps no secret.
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			s.sweep(ctx)
		}
	}
}

func (s *Sweeper) sweep(ctx context.Context) {
	s.mu.Lock()
	ledgers := slices.Clone(s.ledgers)
	s.mu.Unlock()
	// A record of format 1 does not say which of the directives wrote it.
	var keep time.Duration
	for _, ledger := range ledgers {
		keep = max(keep, ledger.Keep)
	}
	swept := map[Store]bool{}
	for _, ledger := range ledgers {
		if !swept[ledger.Store] {
			swept[ledger.Store] = true
			if err := ledger.Store.Sweep(ctx, ledger.Name, keep); err != nil && ctx.Err() == nil {
				ledger.OnFault("list", err)
			}
		}
	}
}
