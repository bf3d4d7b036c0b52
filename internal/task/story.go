package task

import (
	"context"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// Story is what happened to a task, for an operator. No decision rests on it. It has no words of the caller's or the agent's but ids.
type Story struct {
	ID        string `json:"id"`
	MessageID string `json:"message_id,omitempty"`
	ContextID string `json:"context_id,omitempty"`
	Runs      []Run  `json:"runs"`
	// End is empty while the recovery lasts, and Reason is why no run followed a failure.
	End    string    `json:"end,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Ended  time.Time `json:"ended,omitzero"`
}

// Run is one time that a task's message was sent.
type Run struct {
	Number   int       `json:"number"`
	TaskID   string    `json:"task_id,omitempty"`
	Upstream string    `json:"upstream,omitempty"`
	Began    time.Time `json:"began,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// Class and Rule are set if it has failed.
	Class classify.Class `json:"class,omitempty"`
	Rule  string         `json:"rule,omitempty"`
}

// Run returns the run of a number, which it adds if need be.
func (s *Story) Run(number int) *Run {
	i, found := slices.BinarySearchFunc(s.Runs, number, func(run Run, number int) int { return run.Number - number })
	if !found {
		s.Runs = slices.Insert(s.Runs, i, Run{Number: number})
	}
	return &s.Runs[i]
}

// Active marks a task that is being recovered, so that those can be listed without the others.
type Active struct {
	ID string `json:"id"`
	// Due is when its next run is.
	Due time.Time `json:"due,omitzero"`
	// Renewed is when a call that makes the runs itself was last known to be open.
	Renewed time.Time `json:"renewed,omitzero"`
	// Story is set for a send that has not named a task yet, and so has no record. IsStopped then tells its call to give up.
	Story     *Story `json:"story,omitempty"`
	IsStopped bool   `json:"stopped,omitempty"`
}

// Story returns a task's story, or the zero Story.
func (l *Ledger) Story(ctx context.Context, id string) (Story, error) {
	return readEntry[Story](ctx, l, KeyOf(l.Name, Stories, id), QuickLimit)
}

// Active returns the mark of a task that is being recovered, or the zero Active.
func (l *Ledger) Active(ctx context.Context, id string) (Active, error) {
	return readEntry[Active](ctx, l, KeyOf(l.Name, Actives, id), QuickLimit)
}

// UpdateStory is [Ledger.Update] for a story.
func (l *Ledger) UpdateStory(ctx context.Context, id string, change func(Story) Story) (Story, error) {
	return updateEntry(ctx, l, KeyOf(l.Name, Stories, id), QuickLimit, l.Keep, change)
}

// UpdateActive is [Ledger.Update] for a mark, which then lasts as a saved send does, and for wait. To change one to none deletes it.
func (l *Ledger) UpdateActive(ctx context.Context, id string, wait time.Duration, change func(Active) Active) (Active, error) {
	return updateEntry(ctx, l, KeyOf(l.Name, Actives, id), QuickLimit, sendLifetime+wait, change)
}

// Actives looks at up to limit marks, and returns the ones that can be read and have not expired. next is empty after the last page.
func (l *Ledger) Actives(ctx context.Context, after string, limit int) (marks []Active, next string, err error) {
	items, err := l.Store.List(ctx, Key{l.Name, Actives, after}, limit+1)
	if len(items) > limit {
		next = items[limit-1].Digest
		items = items[:limit]
	}
	for _, item := range items {
		mark, err := valueIn[Active](item.Value, l.Store.ClockOffset())
		if err == nil && mark.ID != "" {
			marks = append(marks, mark)
		}
	}
	return marks, next, err
}
