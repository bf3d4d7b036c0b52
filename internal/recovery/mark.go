package recovery

import (
	"cmp"
	"context"
	"time"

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

// markRenewal is how often an open call renews its mark. One with no record is taken for dead after markLease.
const markRenewal, markLease = 20 * time.Second, time.Minute

// keepMark renews a mark in the background, until the series ends or has another. It never makes one.
func (s *Series) keepMark(ctx context.Context, id string) {
	if s.keptMark == id {
		return
	}
	s.releaseMark()
	done, ledger, wait := make(chan struct{}), s.Ledger, s.Policy.MaxWait
	s.keptMark, s.markDone = id, done
	go func() {
		renewals := time.NewTicker(markRenewal)
		defer renewals.Stop()
		for {
			select {
			case <-done:
				return
			case <-renewals.C:
			}
			_, _ = ledger.UpdateActive(ctx, id, wait, func(mark task.Active) task.Active {
				if mark.ID != "" {
					mark.Renewed = time.Now().UTC()
				}
				return mark
			})
		}
	}()
}

func (s *Series) releaseMark() {
	if s.keptMark != "" {
		close(s.markDone)
		s.keptMark = ""
	}
}
