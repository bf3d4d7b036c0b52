package recovery

import (
	"cmp"
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/lease"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// This file keeps the [task.Active] mark of a call that makes its own runs. While its send has no record, the mark is also how it is stopped.

// mark lists a send that waits with no record, and reports whether an operator has stopped it. due is zero if its next run is about to start.
func (s *Series) mark(ctx context.Context, due time.Time) (isStopped bool) {
	early := s.early
	if early == nil || early.isAnswered || s.Ledger == nil {
		return false
	}
	early.isMarked = true
	s.keepMark(ctx, early.story.ID)
	mark, _ := s.Ledger.UpdateActive(ctx, early.story.ID, s.Policy.MaxWait, func(mark task.Active) task.Active {
		return task.Active{ID: early.story.ID, Due: due.UTC(), Renewed: cmp.Or(mark.Renewed, time.Now().UTC()), Story: &early.story, IsStopped: mark.IsStopped}
	})
	return mark.IsStopped
}

// markLease is how long the mark of a send with no record holds, before its call is taken for dead.
var markLease = lease.Lease{Length: time.Minute, Renewal: 20 * time.Second}

// keepMark renews a mark in the background, until the series ends or has another mark. It never makes a mark.
func (s *Series) keepMark(ctx context.Context, id string) {
	if s.keptMark == id {
		return
	}
	s.releaseMark()
	s.keptMark = id
	s.stopMark = markLease.Keep(func() {
		_, _ = s.Ledger.UpdateActive(ctx, id, s.Policy.MaxWait, func(mark task.Active) task.Active {
			if mark.ID != "" {
				mark.Renewed = time.Now().UTC()
			}
			return mark
		})
	})
}

func (s *Series) releaseMark() {
	if s.keptMark != "" {
		s.stopMark()
		s.keptMark = ""
	}
}
