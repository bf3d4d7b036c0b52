package task

import (
	"slices"
	"time"
)

// This file moves the times in each kind of item between this machine's clock and the store's. Only the
// ledger does that, as it reads and writes, so all other code can compare any time with [time.Now].

// shift moves each time that is set.
func shift(by time.Duration, times ...*time.Time) {
	for _, t := range times {
		if by != 0 && !t.IsZero() {
			*t = t.Add(by)
		}
	}
}

func (r Record) shifted(by time.Duration) Record {
	shift(by, &r.Due, &r.AwaitedUntil, &r.StopBy, &r.Deadline, &r.Updated, &r.Expires)
	return r
}

func (s Send) shifted(by time.Duration) Send {
	shift(by, &s.Saved, &s.Tally.Deadline)
	return s
}

func (c Claim) shifted(by time.Duration) Claim {
	shift(by, &c.Due)
	return c
}

func (s Stall) shifted(by time.Duration) Stall {
	shift(by, &s.CancelingUntil, &s.Moved)
	return s
}

func (s Story) shifted(by time.Duration) Story {
	shift(by, &s.Ended)
	s.Runs = slices.Clone(s.Runs)
	for i := range s.Runs {
		shift(by, &s.Runs[i].Began, &s.Runs[i].Ended)
	}
	return s
}

func (a Active) shifted(by time.Duration) Active {
	shift(by, &a.Due, &a.Renewed)
	if a.Story != nil {
		a.Story = new(a.Story.shifted(by))
	}
	return a
}
