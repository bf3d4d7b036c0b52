package affinity

import (
	"context"
	"sync/atomic"
	"unique"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Homes is what a process has learned of where tasks and contexts are. The zero value is ready, and it is safe for concurrent use.
type Homes struct{ tasks, contexts table }

// table keeps one copy of each upstream's address.
type table struct {
	recent.Table[unique.Handle[string]]
}

func (t *table) get(id string) string {
	if upstream, found := t.Get(id); found {
		return upstream.Value()
	}
	return ""
}

func (t *table) put(id, upstream string) { t.Put(id, unique.Make(upstream)) }

// Finder is one directive's way to the homes.
type Finder struct {
	Homes *Homes
	// IsBalanced is set, perhaps after the directive has been loaded, if lb_policy a2a may follow. It may be nil.
	IsBalanced *atomic.Bool
	// Ledger is nil without a global store. With one, it is the authority on contexts, since several processes place them.
	Ledger *task.Ledger
}

// IsInUse reports whether lb_policy a2a may follow.
func (f Finder) IsInUse() bool { return f.IsBalanced != nil && f.IsBalanced.Load() }

// Task returns the upstream that has a task, or "".
func (f Finder) Task(id string) string { return f.Homes.tasks.get(id) }

// NoteTask remembers which upstream has a task. An empty upstream forgets the task.
func (f Finder) NoteTask(id, upstream string) { f.Homes.tasks.put(id, upstream) }

// Placement is where a context is.
type Placement struct {
	Upstream string
	// isStored says that the store has this already. isUnsure says that it could not be asked, and may know better.
	isStored, isUnsure bool
}

// Recall returns the upstream that has a context, as far as this process knows, or "".
func (f Finder) Recall(contextID string) string { return f.Homes.contexts.get(contextID) }

// Context looks a context up.
func (f Finder) Context(ctx context.Context, id string) (found Placement) {
	if f.Ledger != nil && a2a.Storable(id) != "" {
		var err error
		found.Upstream, found.isStored, err = f.Ledger.Home(ctx, id)
		found.isUnsure = err != nil
	}
	if found.Upstream == "" {
		found.Upstream = f.Recall(id)
	}
	return found
}

// Remember records a context's upstream in this process alone.
func (f Finder) Remember(contextID, upstream string) { f.Homes.contexts.put(contextID, upstream) }

// Record does so in the store. before is what [Finder.Context] gave for the same id, if it was asked.
func (f Finder) Record(ctx context.Context, contextID, upstream string, before Placement) {
	if f.Ledger != nil && a2a.Storable(contextID) != "" && !before.isUnsure && (!before.isStored || before.Upstream != upstream) {
		_ = f.Ledger.SetHome(ctx, contextID, upstream) // The fault has been reported, and the next turn through this process tries again.
	}
}
