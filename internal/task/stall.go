package task

import (
	"context"
	"time"
)

// Stall says whether a run has been given up for standing still.
type Stall struct {
	// Context is the digest of the run's context id, which tells it from a later task with its id.
	Context string `json:"context"`
	// CancelingUntil, unless zero, says that the cancel is on its way, and when to stop waiting for its answer.
	CancelingUntil time.Time `json:"canceling_until,omitzero"`
	// IsConfirmed says that the agent has canceled the run.
	IsConfirmed bool `json:"confirmed,omitempty"`
	// Moved is when a stream of the run last had an event, which its gets may not show. It is set even if the run has not stalled.
	Moved time.Time `json:"moved,omitzero"`
}

// IsGivenUp reports whether the run has stalled.
func (s Stall) IsGivenUp() bool { return s.Context != "" }

// Stall returns the stall that was recorded for a run, if there is one.
func (l *Ledger) Stall(ctx context.Context, runID string) (Stall, error) {
	return readEntry[Stall](ctx, l, KeyOf(l.Name, Stalls, runID), QuickLimit)
}

// UpdateStall is [Ledger.Update] for a stall. To change one to none deletes it.
func (l *Ledger) UpdateStall(ctx context.Context, runID string, limit time.Duration, change func(Stall) Stall) (Stall, error) {
	return updateEntry(ctx, l, KeyOf(l.Name, Stalls, runID), limit, l.Keep, change)
}
