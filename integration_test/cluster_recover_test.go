//go:build cluster

package integration

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

// pollTogether gets each task through all the Caddys at once, and returns those that some Caddy shows as under way.
func (c pgCluster) pollTogether(proxies []*caddy.Process, tasks []failedTask) (left []failedTask) {
	isUnderWay, tick := make([]atomic.Bool, len(tasks)), make(chan struct{})
	var pollers sync.WaitGroup
	for i, task := range tasks {
		for _, proxy := range proxies {
			pollers.Go(func() {
				if <-tick; !c.poll(proxy, task) {
					isUnderWay[i].Store(true)
				}
			})
		}
	}
	close(tick)
	pollers.Wait()
	for i, task := range tasks {
		if isUnderWay[i].Load() {
			left = append(left, task)
		}
	}
	return left
}

func (c pgCluster) pollToTheEnd(proxies []*caddy.Process, tasks []failedTask) {
	c.until("the tasks' end", func() bool {
		tasks = c.pollTogether(proxies, tasks)
		return len(tasks) == 0
	})
}

func (c pgCluster) failMany(proxies []*caddy.Process, count int, script string) (tasks []failedTask) {
	for i := range count {
		tasks = append(tasks, c.fail(proxies[i%len(proxies)], script))
	}
	return tasks
}

func TestPostgresRunsEachOf500FailedTasksOnceMore(t *testing.T) {
	t.Parallel()
	const rounds, tasksEach = 20, 25
	c := startPGCluster(t, startDatabase(t))
	proxies := c.startCaddys()
	var all []failedTask
	for range rounds {
		tasks := c.failMany(proxies, tasksEach, quickSecondRun)
		c.pollToTheEnd(proxies, tasks)
		all = append(all, tasks...)
	}
	for _, task := range all {
		equal(t, "new runs of "+task.id, c.newRuns(task), 1)
		equal(t, "runs on the agent that failed", runs(t, task.home, task.messageID), 1)
	}
	equal(t, "recovered tasks", metric(t, proxies[0], "recovered_tasks_total")+metric(t, proxies[1], "recovered_tasks_total"), len(all))
}

// disruptions each return the Caddys that are there afterwards.
var disruptions = map[string]func(pgCluster, []*caddy.Process) []*caddy.Process{
	"kill": func(c pgCluster, proxies []*caddy.Process) []*caddy.Process {
		proxies[0].Stop()
		return []*caddy.Process{proxies[1], c.startCaddy()}
	},
	"restart the database": func(c pgCluster, proxies []*caddy.Process) []*caddy.Process {
		must(c, c.database.Restart(testContext(c)))
		return proxies
	},
	"reload": func(c pgCluster, proxies []*caddy.Process) []*caddy.Process {
		for _, proxy := range proxies {
			must(c, proxy.Reload(testContext(c), c.caddyfile()))
		}
		return proxies
	},
}

// awaitNewRun polls until the task's record names its second run.
func (c pgCluster) awaitNewRun(proxy *caddy.Process, task failedTask) {
	c.until("the new run", func() bool {
		c.poll(proxy, task)
		return countRows(c.T, c.database, `a2a_failure_items WHERE position('"public_id":"`+task.id+`"' IN value) > 0 AND position('"run":1' IN value) > 0`) == 1
	})
}

func TestPostgresKeepsRecoveriesThroughADisruption(t *testing.T) {
	t.Parallel()
	for name, disrupt := range disruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startPGCluster(t, startDatabase(t))
			proxies := c.startCaddys()
			tasks := c.failMany(proxies, 12, heldSecondRun)
			// The last four are left unread.
			running, waiting := tasks[:4], tasks[4:8]
			for _, task := range running {
				c.awaitNewRun(proxies[0], task)
			}
			equal(t, "tasks that wait", len(c.pollTogether(proxies[:1], waiting)), len(waiting))

			proxies = disrupt(c, proxies)
			// The new runs last for seconds, in which a replica that had lost track of one would start another.
			ticks := time.Tick(100 * time.Millisecond)
			for range 30 {
				<-ticks
				equal(t, "tasks under way", len(c.pollTogether(proxies, tasks)), len(tasks))
			}
			for _, task := range tasks {
				c.release(task)
				c.expectRecovered(task, proxies...)
			}
		})
	}
}

// answerGate stands between Caddy and the agents. While it is shut, a send reaches its agent and the answer waits.
type answerGate struct {
	isShut atomic.Bool
	held   atomic.Int64
	opened chan struct{}
}

func (g *answerGate) before(t *testing.T, upstream string) string {
	return startMock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
		proxy.ModifyResponse = func(*http.Response) error {
			if g.isShut.Load() && bytes.Contains(body, []byte(`"SendMessage"`)) {
				g.held.Add(1)
				select {
				case <-g.opened:
				case <-t.Context().Done():
				}
			}
			return nil
		}
		proxy.ServeHTTP(w, r)
	})
}

func TestPostgresKeepsAClaimThroughADisruption(t *testing.T) {
	t.Parallel()
	for name, disrupt := range disruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, gate := startPGCluster(t, startDatabase(t)), &answerGate{opened: make(chan struct{})}
			for i, upstream := range c.upstreams {
				c.upstreams[i] = gate.before(t, upstream)
			}
			proxies := c.startCaddys()
			claimant, task := proxies[0], c.fail(proxies[1], quickSecondRun)
			gate.isShut.Store(true)
			c.until("the new run's send", func() bool { return c.poll(claimant, task) || gate.held.Load() > 0 })

			proxies = disrupt(c, proxies)
			equal(t, "tasks under way", len(c.pollTogether(proxies, []failedTask{task})), 1)
			close(gate.opened)
			if slices.Contains(proxies, claimant) {
				c.expectRecovered(task, proxies...)
				return
			}
			// The new run's id died with the claimant, so the task must fail and not run a third time.
			var answer reply
			c.until("the claim's expiry", func() bool {
				answer = c.call(proxies[0].URL, taskCall("GetTask", task.id))
				_, state := taskOfAnswer(answer)
				return !isUnderWay(state) && !isUnknownRun(answer)
			})
			contains(t, answer.body, task.id, "TASK_STATE_FAILED", `"outcome":"unknown"`)
			equal(t, "new runs", c.newRuns(task), 1)
		})
	}
}
