package directive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// A seed fixes all that happens, so a broken promise can be replayed with -run. It is reported with its task's whole history.

const (
	simulationSeeds = 25
	jobsPerSeed     = 8
)

type jobKey struct{}

// job is one message and all that becomes of it. It checks recover's promises as its callers see them.
type job struct {
	cluster   *cluster
	messageID string
	home      int
	// send is the method that starts it, and failures the number of runs that fail.
	send     string
	failures int
	cancels  bool
	started  time.Time
	// known is closed once publicID is set.
	known chan struct{}

	mu                  sync.Mutex
	publicID, contextID string
	// runsWhenKnown is the number of runs that there had been by then.
	runsWhenKnown, runs int
	// terminal is the first terminal state that a caller heard.
	terminal       string
	cancelAnswered bool
	// isLost says that a caller was told that a run's outcome is unknown.
	isLost bool
	// answers counts the times that a repeat heard of the task.
	answers int
	history []string
	broken  []string
}

func (j *job) note(text string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.noteLocked(text)
}

func (j *job) noteLocked(text string) {
	j.history = append(j.history, fmt.Sprintf("%12v %s", time.Since(j.started), text))
}

func (j *job) require(holds bool, breach string) {
	if !holds {
		j.broken = append(j.broken, breach)
		j.noteLocked("BROKEN: " + breach)
	}
}

// planRun checks that the agent may be run now.
func (j *job) planRun(earlier []*fakeRun) (time.Duration, string) {
	takes := j.cluster.upTo(4*time.Second, "run")
	j.mu.Lock()
	defer j.mu.Unlock()
	j.runs++
	j.noteLocked(fmt.Sprintf("run %d starts, and takes %v", j.runs, takes))
	j.require(!slices.ContainsFunc(earlier, (*fakeRun).isLive), "two live runs")
	j.require(!slices.ContainsFunc(earlier, func(r *fakeRun) bool { return r.outcome != stateFailed }), "a run after one that did not fail")
	j.require(j.terminal == "", "a run after a caller heard "+j.terminal)
	j.require(!j.cancelAnswered, "a run after a cancel was answered")
	if j.runs <= j.failures {
		return takes, stateFailed
	}
	return takes, stateCompleted
}

func (j *job) state() (publicID, terminal string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.publicID, j.terminal
}

// call makes a call through any replica, and leaves after patience.
func (j *job) call(method string, patience time.Duration) {
	p, relay := j.cluster.pick(j.home)
	ctx, leave := context.WithTimeout(context.WithValue(p.life, jobKey{}, j), patience)
	defer leave()
	publicID, terminalBefore := j.state()
	began := time.Since(j.started)
	callRPC(ctx, relay, p.network(j), method, cmp.Or(publicID, j.messageID), func(h heard) {
		if ctx.Err() != nil {
			return
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.noteLocked(fmt.Sprintf("%s of %v hears %s", method, began, cmp.Or(h.state, h.text)))
		j.check(method, terminalBefore, h)
	})
}

// check allows a call that began before the task ended to report an earlier state.
func (j *job) check(method, terminalBefore string, h heard) {
	if j.publicID == "" && h.taskID != "" {
		j.publicID, j.contextID, j.runsWhenKnown = h.taskID, h.contextID, j.runs
		close(j.known)
	}
	if j.publicID != "" {
		j.require(!strings.Contains(strings.ReplaceAll(h.text, j.publicID, ""), runIDPrefix), "an id other than the public one")
		j.require(h.contextID == "" || h.contextID == j.contextID, "a context other than the first")
	}
	j.require(h.errorCode != codeNotFound, "the task is not found")
	// A stream may yet learn what gets could not.
	j.isLost = j.isLost || h.state == stateFailed && strings.Contains(h.text, `"outcome":"unknown"`)
	if method == methodStream && j.isLost {
		return
	}
	j.require(h.state == "" || terminalBefore == "" || h.state == terminalBefore, h.state+" after "+terminalBefore)
	if isTerminal(h.state) {
		j.terminal = cmp.Or(j.terminal, h.state)
		j.require(h.state == j.terminal, h.state+" as well as "+j.terminal)
	}
	j.cancelAnswered = j.cancelAnswered || method == methodCancel && (h.state != "" || h.errorCode == codeNotCancelable)
}

// patience is long for most callers.
func (j *job) patience() time.Duration {
	if j.cluster.intN(15, "leaves") == 0 {
		return j.cluster.upTo(8*time.Second, "patience")
	}
	return 10 * time.Minute
}

// play sends the message, and has several callers act on its task at once.
func (j *job) play() {
	c, sent := j.cluster, make(chan struct{})
	var callers sync.WaitGroup
	defer callers.Wait()
	callers.Go(func() {
		defer close(sent)
		j.call(j.send, j.patience())
	})
	select {
	case <-j.known:
	case <-sent:
	}
	if publicID, _ := j.state(); publicID == "" {
		return
	}
	for poller := range 3 {
		callers.Go(func() {
			for afterEnd := 0; afterEnd < 2 && time.Since(j.started) < time.Minute; {
				time.Sleep(c.upTo(time.Second+time.Since(j.started)/5, fmt.Sprint("poller", poller)))
				if _, terminal := j.state(); terminal != "" {
					afterEnd++
				}
				j.call(methodGet, j.patience())
			}
		})
	}
	if c.intN(2, "subscribes") == 0 {
		callers.Go(func() {
			time.Sleep(c.upTo(8*time.Second, "subscribe"))
			j.call(methodSubscribe, j.patience())
		})
	}
	if j.cancels {
		time.Sleep(c.upTo(10*time.Second, "cancel"))
		j.call(methodCancel, j.patience())
	}
}

// settle requires that the task ends once the faults have, and stays so after every wait has run out.
func (j *job) settle() {
	if publicID, _ := j.state(); publicID == "" {
		return
	}
	for afterEnd, polls := 0, 0; afterEnd < 2 && polls < 40; polls++ {
		if _, terminal := j.state(); terminal != "" {
			afterEnd++
		}
		j.call(methodGet, time.Minute)
		time.Sleep(20*time.Second + time.Duration(afterEnd)*3*time.Minute)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.require(j.terminal != "", "the task never ends")
}

// tally shows that a simulation did what it is there for.
type tally struct {
	// recoverable and recovered count, by the send's method, the tasks that nobody cancels and whose first run fails.
	recoverable, recovered  map[string]int
	cancels, deaths, faults int
}

func simulate(t *testing.T, seed uint64, secret string, h hazards, sum *tally) (history []string) {
	c := &cluster{
		t: t, hazards: h, seed: seed,
		config: config.Config{Retry: &config.Retry{Recover: &config.Recover{Secret: secret}}},
	}
	jobs := map[string]*job{}
	for i := range jobsPerSeed {
		j := &job{
			cluster: c, messageID: strconv.Itoa(i), home: i, started: time.Now(), known: make(chan struct{}),
			send: []string{methodSend, methodStream}[i%2], failures: c.intN(4, fmt.Sprint("failures", i)), cancels: c.intN(3, fmt.Sprint("cancels", i)) == 0,
		}
		jobs[j.messageID] = j
	}
	c.agent.plan = func(messageID string, earlier []*fakeRun) (time.Duration, string) {
		return jobs[messageID].planRun(earlier)
	}
	for _, stage := range []func(*job){(*job).play, (*job).settle} {
		var all sync.WaitGroup
		for _, j := range jobs {
			all.Go(func() {
				time.Sleep(c.upTo(time.Second, j.messageID))
				stage(j)
			})
		}
		all.Wait()
		c.calm()
	}
	time.Sleep(time.Hour) // Abandoned storage calls return, and dead replicas give up their claims.
	synctest.Wait()

	sum.deaths, sum.faults = sum.deaths+c.deaths, sum.faults+c.faults
	for _, j := range jobs {
		if len(j.broken) > 0 {
			t.Errorf("seed %d, %s: %s\n%s", seed, j.send, j.broken[0], strings.Join(j.history, "\n"))
		}
		history = append(history, j.history...)
		if j.cancelAnswered {
			sum.cancels++
		}
		if !j.cancels && j.publicID != "" && j.runsWhenKnown <= j.failures {
			sum.recoverable[j.send]++
			if j.terminal == stateCompleted {
				sum.recovered[j.send]++
			}
		}
	}
	slices.Sort(history)
	return history
}

func newTally() tally { return tally{recoverable: map[string]int{}, recovered: map[string]int{}} }

func TestTheSimulationReplaysFromItsSeed(t *testing.T) {
	for seed := range uint64(5) {
		var histories [2][]string
		for i := range histories {
			synctest.Test(t, func(t *testing.T) {
				histories[i] = simulate(t, seed, testSecret, hazards{death: 0.003, fault: 0.05}, new(newTally()))
			})
		}
		for i, line := range histories[0] {
			if i >= len(histories[1]) || line != histories[1][i] {
				t.Fatalf("seed %d: the replay lacks %s", seed, line)
			}
		}
		if len(histories[0]) != len(histories[1]) || len(histories[0]) < 100 {
			t.Errorf("seed %d: %d lines, and %d in the replay", seed, len(histories[0]), len(histories[1]))
		}
	}
}

func TestRecoverKeepsItsPromisesInASimulation(t *testing.T) {
	for _, c := range []struct {
		name, secret string
		hazards      hazards
		// The least percentages that must be recovered.
		polled, streamed int
	}{
		{"reloads only", testSecret, hazards{}, 75, 45},
		{"deaths", testSecret, hazards{death: 0.005}, 45, 5},
		{"storage faults", testSecret, hazards{fault: 0.08}, 20, 10},
		{"deaths and storage faults", testSecret, hazards{death: 0.003, fault: 0.05}, 20, 5},
		{"deaths and storage faults, with sends in memory", "", hazards{death: 0.003, fault: 0.05}, 2, 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			sum := newTally()
			for seed := range uint64(simulationSeeds) {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { simulate(t, seed, c.secret, c.hazards, &sum) })
				})
			}
			t.Logf("%+v", sum)
			for method, percent := range map[string]int{methodSend: c.polled, methodStream: c.streamed} {
				if got, of := sum.recovered[method], sum.recoverable[method]; got == 0 || 100*got < percent*of {
					t.Errorf("%s: %d of %d tasks were recovered, want %d%%", method, got, of, percent)
				}
			}
			if sum.cancels == 0 || c.hazards.death > 0 && sum.deaths == 0 || c.hazards.fault > 0 && sum.faults == 0 {
				t.Errorf("a hazard never came about: %+v", sum)
			}
		})
	}
}
