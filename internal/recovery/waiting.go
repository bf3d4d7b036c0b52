package recovery

import (
	"maps"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// waiting counts the tasks that await a new run, as far as this process knows. The zero value is ready.
type waiting struct {
	mu sync.Mutex
	// unstored counts the sends that have no record, and stored has until when each of the others may wait.
	unstored int
	stored   map[string]time.Time
}

// unseenLimit is how long after a run was due its task still counts, although no call has asked. Another replica may have started it.
const unseenLimit = 30 * time.Second

func (w *waiting) notePolled(r *task.Record, maxWait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Ending != "" || r.Phase != task.Waiting && r.Phase != task.Inspecting {
		delete(w.stored, r.PublicID)
		return
	}
	if len(w.stored) >= maxPolled {
		w.dropExpired()
	} else if w.stored == nil {
		w.stored = map[string]time.Time{}
	}
	if len(w.stored) < maxPolled {
		w.stored[r.PublicID] = time.Now().Add(max(time.Until(r.Due), 0) + min(unseenLimit, maxWait))
	}
}

func (w *waiting) addUnstored(delta int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unstored += delta
}

func (w *waiting) dropExpired() {
	now := time.Now()
	maps.DeleteFunc(w.stored, func(_ string, until time.Time) bool { return now.After(until) })
}

// GateState is how freely new runs start. A gauge shows its value.
type GateState int

// The states.
const (
	GateOpen GateState = iota
	// GateRamping lets runs through on credit, while tasks still wait after an outage.
	GateRamping
	// GateProbing lets through only what the budget pays for.
	GateProbing
)

// Status returns how many tasks wait, and the gate's state.
func (g *Gate) Status() (waitingTasks int, state GateState) {
	w := &g.waiting
	w.mu.Lock()
	w.dropExpired()
	waitingTasks = w.unstored + len(w.stored)
	w.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.failuresInARow >= outageAfter:
		return waitingTasks, GateProbing
	case waitingTasks > 0 && time.Since(g.creditedAt) < creditLife:
		return waitingTasks, GateRamping
	}
	return waitingTasks, GateOpen
}
