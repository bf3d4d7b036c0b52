package recovery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// This file has what an operator can ask and do.

// The states of a task that is being recovered.
const (
	StateWaiting = "waiting"
	StateRunning = "running"
)

// Report is a task's story, and where it stands now.
type Report struct {
	Agent string `json:"agent"`
	task.Story
	// State is empty unless it is being recovered, and NextRun unless it waits.
	State   string    `json:"state,omitempty"`
	NextRun time.Time `json:"next_run,omitzero"`
}

// Supervisors returns one member for each store that the group uses. That member has the longest max_wait, so that it takes no task for overdue too soon.
func (g *Group) Supervisors() (distinct []*Supervisor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, member := range g.members {
		if i := slices.IndexFunc(distinct, member.sharesStore); i < 0 {
			distinct = append(distinct, member)
		} else if member.Policy.MaxWait > distinct[i].Policy.MaxWait {
			distinct[i] = member
		}
	}
	return distinct
}

func (s *Supervisor) sharesStore(other *Supervisor) bool {
	return s.Ledger.Store == other.Ledger.Store
}

// Recovering returns a page of the tasks that any replica is recovering. next is empty after the last.
func (s *Supervisor) Recovering(ctx context.Context, after string, limit int) (reports []Report, next string, err error) {
	marks, next, err := s.Ledger.Actives(ctx, after, limit)
	if err != nil {
		return nil, "", err
	}
	for _, mark := range marks {
		report, err := s.report(ctx, mark.ID, mark)
		if err != nil {
			return nil, "", err
		}
		if report.State != "" {
			reports = append(reports, report)
		}
	}
	return reports, next, nil
}

// Report returns a task's report, which has no ID if nothing is known of the task.
func (s *Supervisor) Report(ctx context.Context, id string) (Report, error) {
	mark, err := s.Ledger.Active(ctx, id)
	if err != nil {
		return Report{}, err
	}
	return s.report(ctx, id, mark)
}

func (s *Supervisor) report(ctx context.Context, id string, mark task.Active) (report Report, err error) {
	report.Agent = s.Ledger.Name
	if mark.Story != nil {
		report.Story = *mark.Story
		report.State = StateRunning
		switch {
		case mark.IsStopped:
			report.State = ""
			report.End = string(task.Stopped)
		case time.Since(mark.Renewed) > markLease.Length: // Its Caddy has died, and the call with it.
			report.State = ""
			report.End = string(task.Lost)
		case !mark.Due.IsZero():
			report.State = StateWaiting
			report.NextRun = mark.Due
		}
		return s.unlessOverdue(report, 0), nil
	}
	report.Story, err = s.Ledger.Story(ctx, id)
	if err != nil {
		return report, err
	}
	record, err := s.Ledger.Lookup(ctx, id)
	if err != nil || record.Attempts == 0 {
		return report, err
	}
	// The record is the authority, and all that there is of a task whose story was not written.
	report.ID = id
	report.MessageID = cmp.Or(report.MessageID, record.MessageID)
	report.ContextID = cmp.Or(report.ContextID, record.PublicContext)
	if len(report.Runs) == 0 || record.Phase == task.Running {
		run := report.Run(record.Attempts)
		run.TaskID = record.CurrentID
		run.Upstream = record.Upstream
	} else if record.Phase == task.Starting {
		report.Run(record.Attempts) // It has not named a task.
	}
	switch {
	case record.Ending != "":
		report.End = cmp.Or(report.End, string(record.Ending))
	case record.Phase == task.Starting && time.Now().After(record.Due): // The next read will find that too.
		report.End = string(task.Lost)
		report.Reason = string(retry.OutcomeUnknown)
	case isAbandoned(&record, time.Now()):
		report.End = string(task.Failed)
		report.Reason = string(retry.NoSend)
	case record.Phase == task.Waiting, record.Phase == task.Inspecting:
		report.State = StateWaiting
		report.NextRun = record.Due
	default:
		report.State = StateRunning
	}
	return s.unlessOverdue(report, record.Waited), nil
}

// unlessOverdue ends the report of a task that nobody has asked about in time, as the next read will.
func (s *Supervisor) unlessOverdue(report Report, waited time.Duration) Report {
	if report.State == StateWaiting && time.Since(report.NextRun) > max(s.Policy.MaxWait-waited, timerSlack) {
		report.State = ""
		report.NextRun = time.Time{}
		report.End = string(task.Failed)
		report.Reason = string(retry.PastMaxWait)
	}
	return report
}

// Stop ends a task's recovery, and reports false if there was none. A run that is under way goes on, and is the last.
func (s *Supervisor) Stop(ctx context.Context, id string, reporter Reporter) (isStopped bool, err error) {
	var isUnstored bool
	_, err = s.Ledger.UpdateActive(ctx, id, s.Policy.MaxWait, func(mark task.Active) task.Active {
		isUnstored = mark.Story != nil
		isStopped = isUnstored && !mark.IsStopped
		mark.IsStopped = isUnstored
		return mark
	})
	if err != nil || isUnstored {
		return isStopped, err
	}
	for t := s.Open(ctx, id, reporter); ; {
		if t.lookupErr != nil || t.record.Ending != "" {
			return false, t.lookupErr
		}
		// A polled task has no record until its failure is read, and its saved send is what could run it again.
		if t.record.Attempts == 0 {
			if send, err := s.Ledger.Saved(ctx, id); send == nil {
				return false, err
			}
		}
		if out, err := t.apply(ctx, Event{Kind: OperatorStopped, Run: t.record.Run}, patientLimit); err != nil || !out.IsStale {
			return err == nil, err
		}
	}
}
