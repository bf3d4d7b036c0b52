package recovery

import (
	"container/list"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const (
	// outageAfter is how many runs must fail in a row for an outage to be known.
	outageAfter = 5
	// creditsPerSign makes the runs that are let through double with each round that proves healthy.
	creditsPerSign = 2
	// creditLife is the budget's window.
	creditLife = 10 * time.Second
	// The time that a run must outlive to prove healthy lies between these.
	minProof, maxProof = time.Second, 2 * time.Minute
	// probeGrace is how long a task that could probe is expected to ask again.
	probeGrace = 3 * time.Second
	// maxPolled bounds the polled runs that are remembered.
	maxPolled = 10_000
)

// Budget is the operator's share of retries.
type Budget struct {
	Percent float64
	Floor   int
}

// Gate paces a directive's new runs. In an outage it lets through only what the budget pays for, as probes. Each
// that proves healthy, by making output or by outliving the time that failures have been taking, earns
// two more, as in TCP's slow start. The zero value is ready, and it is safe for concurrent use.
type Gate struct {
	budget  retry.Budget
	waiting waiting

	mu sync.Mutex
	// credits are runs earned, of which the last was at creditedAt.
	credits    int
	creditedAt time.Time
	// failuresInARow counts the runs that have failed since the last sign of health.
	failuresInARow int
	// failureTime and failureSpread are the smoothed time to a failure and its deviation.
	failureTime, failureSpread time.Duration
	// watched holds the *Ticket of each unproved run whose failure would be seen at once, oldest first.
	watched list.List
	// polled has the others, by their task's public id.
	polled map[string]*Ticket

	// probeExpected is until when some task that costs its caller nothing to run again will ask.
	probeExpected time.Time
	// nextCostlyProbe spaces out the probes of tasks that each have one more run, by costlyPause.
	nextCostlyProbe time.Time
	costlyPause     time.Duration
}

// Ticket is the gate's leave for one run.
type Ticket struct {
	admitted, started time.Time
	isCredit          bool
	// settled says that the run has proved healthy, or has failed.
	settled bool
	watched *list.Element
}

// CountCall records a caller's call, of which the budget is a share.
func (g *Gate) CountCall(now time.Time) { g.budget.CountCall(now) }

// Spend takes a retry from the budget, for a call that does not wait for the gate.
func (g *Gate) Spend(now time.Time, budget Budget) bool {
	return g.budget.Spend(now, budget.Percent, budget.Floor)
}

// Expect says that a task which is not costly will ask at due.
func (g *Gate) Expect(due time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expect(due)
}

func (g *Gate) expect(due time.Time) {
	if until := due.Add(probeGrace); until.After(g.probeExpected) {
		g.probeExpected = until
	}
}

// Admit returns nil if a run must wait. A costly one is the last that its message may have.
func (g *Gate) Admit(now time.Time, budget Budget, isCostly bool) *Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	for oldest := g.watched.Front(); oldest != nil && g.hasOutlivedFailures(oldest.Value.(*Ticket), now); oldest = g.watched.Front() {
		g.proveHealthy(oldest.Value.(*Ticket), now)
	}
	if !isCostly {
		g.expect(now)
	}
	isCostlyProbe := isCostly && g.failuresInARow >= outageAfter
	switch {
	case g.credits > 0 && now.Sub(g.creditedAt) < creditLife:
		g.credits--
		return &Ticket{admitted: now, isCredit: true}
	case isCostlyProbe && (now.Before(g.probeExpected) || now.Before(g.nextCostlyProbe)), !g.Spend(now, budget):
		return nil
	case isCostlyProbe:
		g.costlyPause = min(max(2*g.costlyPause, minProof), creditLife)
		g.nextCostlyProbe = now.Add(g.costlyPause)
	}
	return &Ticket{admitted: now}
}

// Return takes back a ticket that was not used.
func (g *Gate) Return(t *Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t.isCredit {
		g.credits++
	} else {
		g.budget.Refund(t.admitted)
	}
}

// Watch begins a run whose failure its call would see at once. It must end in Healthy, Failed or Forget.
func (g *Gate) Watch(t *Ticket, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.watched = g.watched.PushBack(t)
	t.started = now
}

// Healthy records a run that has made output or ended well. t is nil for a first run, which earns nothing.
func (g *Gate) Healthy(t *Ticket, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.proveHealthy(t, now)
}

func (g *Gate) proveHealthy(t *Ticket, now time.Time) {
	g.failuresInARow = 0
	g.costlyPause = 0
	if t == nil || t.settled {
		return
	}
	g.settle(t)
	if now.Sub(g.creditedAt) >= creditLife {
		g.credits = 0
	}
	g.credits += creditsPerSign
	g.creditedAt = now
}

// Failed records a run that has met a transient failure after took. t is nil for a first run.
func (g *Gate) Failed(t *Ticket, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failuresInARow++
	if g.failuresInARow >= outageAfter {
		g.credits = 0
	}
	g.settle(t)
	// These are the weights with which TCP estimates its round trip.
	took = min(max(took, 0), maxProof)
	if g.failureTime == 0 {
		g.failureTime = took
	}
	g.failureSpread += ((took - g.failureTime).Abs() - g.failureSpread) / 4
	g.failureTime += (took - g.failureTime) / 8
}

// Forget ends a run that says nothing of the agent's health. t may be nil.
func (g *Gate) Forget(t *Ticket) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settle(t)
}

func (g *Gate) settle(t *Ticket) {
	if t == nil {
		return
	}
	if t.watched != nil {
		g.watched.Remove(t.watched)
	}
	t.settled = true
	t.watched = nil
}

func (g *Gate) hasOutlivedFailures(t *Ticket, now time.Time) bool {
	return now.Sub(t.started) > min(max(g.failureTime+max(g.failureTime/4, 4*g.failureSpread), minProof), maxProof)
}

// Poll begins a run of which only gets will tell.
func (g *Gate) Poll(publicID string, t *Ticket, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.polled == nil || len(g.polled) == maxPolled {
		g.polled = map[string]*Ticket{} // Those that are dropped only earn no credit.
	}
	g.polled[publicID] = t
	t.started = now
}

// SeenRunning records a get that shows such a run alive. hasOutput says that it has ended well, or has made some.
func (g *Gate) SeenRunning(publicID string, hasOutput bool, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.polled[publicID]; t != nil && (hasOutput || g.hasOutlivedFailures(t, now)) {
		delete(g.polled, publicID)
		g.proveHealthy(t, now)
	}
}

// SeenFailed records a polled run's transient failure. If the gate did not let it through, it began at started.
func (g *Gate) SeenFailed(publicID string, started, failed time.Time) {
	g.mu.Lock()
	t := g.polled[publicID]
	delete(g.polled, publicID)
	if t != nil {
		started = t.started
	}
	g.mu.Unlock()
	g.Failed(t, failed.Sub(started))
}
