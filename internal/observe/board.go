package observe

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
)

const (
	// period is the length of time whose counts are kept together, and so how exact a window is.
	period = 20 * time.Second
	// The lengths of the two windows.
	shortWindow, longWindow = 5 * time.Minute, time.Hour
	// maxUpstreams bounds the upstreams that are told apart. Any further one counts as otherUpstreams.
	maxUpstreams   = 256
	otherUpstreams = "other"
	// topCauses is how many causes a window shows.
	topCauses = 3
	// storeFaultLife is how long after its latest fault a store counts as failing.
	storeFaultLife = time.Minute
)

// Board has what has lately happened at one agent, for an operator. It lasts over reloads. The zero value is ready, and it is safe for concurrent use.
type Board struct {
	// ended says of each task whether its end has been counted.
	ended recent.Table[bool]

	mu sync.Mutex
	// periods has each upstream's, oldest first.
	periods map[string][]periodCounts
	// stores counts the loaded directives that have a store.
	stores         int
	lastStoreFault time.Time
}

type periodCounts struct {
	start time.Time
	tally
	causes map[cause]int
}

type tally struct {
	// Ended counts the tasks that have ended, and Failed those of them that have failed or whose send has ended in an error.
	Ended  int `json:"ended"`
	Failed int `json:"failed"`
	// Retries counts the failures that a retry was to follow, and Errors the errors of calls other than sends.
	Retries int `json:"retries"`
	Errors  int `json:"other_errors"`
}

func (t *tally) add(more *tally) {
	t.Ended += more.Ended
	t.Failed += more.Failed
	t.Retries += more.Retries
	t.Errors += more.Errors
}

type cause struct {
	Class classify.Class `json:"class"`
	Rule  string         `json:"rule"`
}

// causeOf names the agent's own class and the default, which have no rule, by their source.
func causeOf(verdict classify.Verdict) cause {
	return cause{verdict.Class, cmp.Or(verdict.Rule, string(verdict.Source))}
}

// add takes the zero cause for counts that are of no failure.
func (b *Board) add(upstream string, counts *tally, why cause) {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	periods := b.periods[upstream]
	if len(periods) == 0 || now.Sub(periods[len(periods)-1].start) >= period {
		periods = b.startPeriod(upstream, now)
	}
	latest := &periods[len(periods)-1]
	latest.add(counts)
	if why != (cause{}) {
		latest.causes[why]++
	}
}

// startPeriod returns the periods that an upstream's counts now go to.
func (b *Board) startPeriod(upstream string, now time.Time) []periodCounts {
	isOld := func(counts periodCounts) bool { return now.Sub(counts.start) >= longWindow }
	if b.periods == nil {
		b.periods = map[string][]periodCounts{}
	}
	maps.DeleteFunc(b.periods, func(_ string, periods []periodCounts) bool { return isOld(periods[len(periods)-1]) })
	if b.periods[upstream] == nil && len(b.periods) >= maxUpstreams {
		upstream = otherUpstreams
	}
	periods := slices.DeleteFunc(b.periods[upstream], isOld)
	if len(periods) == 0 || now.Sub(periods[len(periods)-1].start) >= period {
		periods = append(periods, periodCounts{start: now, causes: map[cause]int{}})
	}
	b.periods[upstream] = periods
	return periods
}

// WatchStore has the board show the state of a directive's store, until stop is called.
func (o *Observer) WatchStore() (stop func()) {
	o.board.addStores(1)
	return func() { o.board.addStores(-1) }
}

func (b *Board) addStores(count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stores += count
}

func (b *Board) noteStoreFault() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastStoreFault = time.Now()
}

// Status is one agent's board.
type Status struct {
	Agent string `json:"agent"`
	// Gate is open, ramping or probing. It is empty without retry.
	Gate         string `json:"gate,omitempty"`
	WaitingTasks int    `json:"waiting_tasks"`
	// Store is ok or failing. It is empty if no option needs a store.
	Store          string           `json:"store,omitempty"`
	LastStoreFault time.Time        `json:"last_store_fault,omitzero"`
	Upstreams      []UpstreamStatus `json:"upstreams"`
}

// UpstreamStatus is what has happened at one upstream. Upstream is empty for what no upstream was chosen for.
type UpstreamStatus struct {
	Upstream    string `json:"upstream"`
	FiveMinutes Window `json:"last_5m"`
	Hour        Window `json:"last_1h"`
}

// Window is the counts of a length of time.
type Window struct {
	tally
	// Causes has the commonest of the failed tasks, the retries and the errors together.
	Causes []CountedCause `json:"causes"`
}

// CountedCause is a class and a rule, with the number of their failures.
type CountedCause struct {
	cause
	Count int `json:"count"`
}

// Status returns the board of the agent with a name. The upstreams at which most has lately gone wrong come first.
func (b *Board) Status(agent string) Status {
	status := Status{Agent: agent, Upstreams: []UpstreamStatus{}}
	if gate, hasGate := gates.byAgent()[agent]; hasGate {
		status.Gate = gateNames[gate.state]
		status.WaitingTasks = gate.waiting
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	status.LastStoreFault = b.lastStoreFault.UTC()
	if time.Since(b.lastStoreFault) < storeFaultLife {
		status.Store = "failing"
	} else if b.stores > 0 {
		status.Store = "ok"
	}
	for upstream, periods := range b.periods {
		if time.Since(periods[len(periods)-1].start) < longWindow {
			status.Upstreams = append(status.Upstreams, UpstreamStatus{upstream, windowOf(periods, shortWindow), windowOf(periods, longWindow)})
		}
	}
	troubles := func(u UpstreamStatus) int { return u.FiveMinutes.Failed + u.FiveMinutes.Retries + u.FiveMinutes.Errors }
	slices.SortFunc(status.Upstreams, func(x, y UpstreamStatus) int {
		return cmp.Or(troubles(y)-troubles(x), cmp.Compare(x.Upstream, y.Upstream))
	})
	return status
}

func windowOf(periods []periodCounts, length time.Duration) Window {
	window := Window{Causes: []CountedCause{}}
	causes := map[cause]int{}
	for _, counts := range periods {
		if time.Since(counts.start) >= length {
			continue
		}
		window.add(&counts.tally)
		for why, count := range counts.causes {
			causes[why] += count
		}
	}
	for why, count := range causes {
		window.Causes = append(window.Causes, CountedCause{why, count})
	}
	slices.SortFunc(window.Causes, func(x, y CountedCause) int {
		return cmp.Or(y.Count-x.Count, cmp.Compare(x.Rule, y.Rule), cmp.Compare(x.Class, y.Class))
	})
	window.Causes = window.Causes[:min(len(window.Causes), topCauses)]
	return window
}
