package affinity

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
	"unique"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Homes is what a process has learned of where tasks and contexts are. The zero value is ready, and it is safe for concurrent use.
type Homes struct {
	tasks, contexts table
	// missedSince has since when each upstream has been missed, where no lb_policy a2a can say whether it has left.
	missedSince recent.Table[time.Time]
}

// Reached says that a call has gone to an upstream.
func (h *Homes) Reached(upstream string) {
	if since, _ := h.missedSince.Get(upstream); !since.IsZero() {
		h.missedSince.Put(upstream, time.Time{})
	}
}

// Missed says that a get which was meant for an upstream has gone to another. It reports whether no call has reached the upstream for [LateLimit].
func (h *Homes) Missed(upstream string) (hasGone bool) {
	since, _ := h.missedSince.Get(upstream)
	if since.IsZero() {
		h.missedSince.Put(upstream, time.Now())
		return false
	}
	return time.Since(since) >= LateLimit
}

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
	// Ledger is nil without a store. With one, it is the authority on contexts, since several processes may place them, and it outlasts a restart.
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
	// Since is when the store was told, or zero.
	Since time.Time
	// isStored says that the store has this already. isUnsure says that it could not be asked, and may know better.
	isStored, isUnsure bool
}

// Recall returns the upstream that has a context, as far as this process knows, or "".
func (f Finder) Recall(contextID string) string { return f.Homes.contexts.get(contextID) }

// Context looks a context up.
func (f Finder) Context(ctx context.Context, id string) (found Placement) {
	if f.Ledger != nil && a2a.Storable(id) != "" {
		home, err := f.Ledger.Home(ctx, id)
		found = Placement{Upstream: home.Upstream, Since: home.Since, isStored: home.IsFresh, isUnsure: err != nil}
	}
	if found.Upstream == "" {
		found.Upstream = f.Recall(id)
	}
	return found
}

// Remember gives a context that has no home in this process one. The store is not told.
func (f Finder) Remember(contextID, upstream string) {
	if f.Recall(contextID) == "" {
		f.Homes.contexts.put(contextID, upstream)
	}
}

// Turn is a send that an upstream has answered in a context.
type Turn struct {
	ContextID, Upstream string
	// Found is what [Finder.Context] gave for the same id, if it was asked.
	Found Placement
	// RoutedBy is the context's home by which the send was routed, if any. No other home is replaced, unless IsFirst.
	RoutedBy string
	// IsFirst says that the agent has made the context for this send, so that any home is that of an earlier context with its id.
	IsFirst bool
}

// Settle makes a turn's upstream the home of its context, in this process and in the store.
func (f Finder) Settle(ctx context.Context, turn Turn) {
	homeAfter := func(before string) string {
		if before == "" || before == turn.RoutedBy || turn.IsFirst {
			return turn.Upstream
		}
		return before
	}
	home := homeAfter(cmp.Or(turn.Found.Upstream, f.Recall(turn.ContextID)))
	isUpToDate := turn.Found.isStored && turn.Found.Upstream == home
	if f.Ledger != nil && a2a.Storable(turn.ContextID) != "" && !turn.Found.isUnsure && !isUpToDate {
		// After a fault, which has been reported, the next turn through this process tries again.
		stored, err := f.Ledger.UpdateHome(ctx, turn.ContextID, func(before string) string { return homeAfter(cmp.Or(before, home)) })
		if err == nil {
			home = stored
		}
	}
	f.Homes.contexts.put(turn.ContextID, home)
}
