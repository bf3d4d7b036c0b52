//go:build cluster

package integration

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/postgres"
)

// stoppedDatabase returns a server that has yet to be started.
func stoppedDatabase(t *testing.T) *postgres.Server {
	t.Helper()
	database, err := postgres.New(testContext(t))
	must(t, err)
	t.Cleanup(func() { must(t, database.Remove()) })
	return database
}

func startDatabase(t *testing.T) *postgres.Server {
	t.Helper()
	database := stoppedDatabase(t)
	must(t, database.Start(testContext(t)))
	return database
}

func countRows(t *testing.T, database *postgres.Server, from string) int {
	t.Helper()
	count, err := database.Count(testContext(t), "SELECT count(*) FROM "+from)
	must(t, err)
	return count
}

func storeOption(url string) string { return "{\na2a_failure {\nstore postgres " + url + "\n}\n}\n" }

// pgCluster is three real agents that keep their tasks in memory, and the database of the Caddys in front of them.
type pgCluster struct {
	*testing.T
	database  *postgres.Server
	agents    []*agent.Process
	upstreams []string
}

func startPGCluster(t *testing.T, database *postgres.Server) pgCluster {
	c := pgCluster{T: t, database: database}
	for i := range 3 {
		c.agents = append(c.agents, startAgent(t, "go-2"))
		c.upstreams = append(c.upstreams, c.agents[i].HTTP)
	}
	return c
}

// site has further lines for recover.
func (c pgCluster) site(lines string) string {
	options := fmt.Sprintf("backoff 50ms 100ms\nbudget 100%% 1000\nrecover {\nsecret %q\n%s\n}", clusterSecret, lines)
	return balancedSite(retryBlock(options), "a2a", c.upstreams...)
}

func (c pgCluster) caddyfile() string { return storeOption(c.database.URL) + c.site("") }

// startCaddy fails the test if that Caddy ever logs the password.
func (c pgCluster) startCaddy() *caddy.Process {
	proxy := startCaddy(c, c.caddyfile())
	c.Cleanup(func() { equal(c, "log lines with the password", len(proxy.Log.Find(c.database.Password)), 0) })
	return proxy
}

func (c pgCluster) startCaddys() []*caddy.Process {
	return []*caddy.Process{c.startCaddy(), c.startCaddy()}
}

// call makes a 1.0 JSON-RPC call as the tasks' owner. Any goroutine may use it.
func (c pgCluster) call(baseURL, body string) reply {
	request := newRequest(testContext(c), "POST", baseURL+"/rpc", body, modernHeaders...)
	request.Header.Set("Authorization", clusterCredential)
	return fetch(rawClient, request)
}

// agentOf returns the one agent that has run a message.
func (c pgCluster) agentOf(messageID string) (home *agent.Process) {
	c.Helper()
	total := 0
	for _, process := range c.agents {
		if count := runs(c, process, messageID); count > 0 {
			home, total = process, total+count
		}
	}
	if total != 1 {
		c.Fatalf("the message %s has had %d runs, want 1", messageID, total)
	}
	return home
}

// failedTask is one whose first run has failed, unseen by any Caddy.
type failedTask struct {
	id, messageID string
	home          *agent.Process
}

// Scripts for [pgCluster.fail]. The second run of one completes at once, and that of the other when it is released.
const (
	quickSecondRun = "once held fail " + rateLimited
	heldSecondRun  = "once held fail " + rateLimited + " then held ok"
)

func (c pgCluster) fail(proxy *caddy.Process, script string) failedTask {
	c.Helper()
	task := failedTask{messageID: rand.Text()}
	answer := c.call(proxy.URL, nonBlockingSend(task.messageID, script))
	if task.id, _ = taskOfAnswer(answer); task.id == "" {
		c.Fatalf("the send got %s (%v)", answer.body, answer.err)
	}
	task.home = c.agentOf(task.messageID)
	// Each agent fails the first run that it counts, so the others are given one to count.
	for _, other := range c.agents {
		if other != task.home {
			equal(c, "a direct send", c.call("http://"+other.HTTP, modernSend(task.messageID, "ok")).outcome(), "success")
		}
	}
	must(c, task.home.Release(testContext(c), task.messageID))
	c.until("the first run's failure", func() bool {
		_, state := taskOfAnswer(c.call("http://"+task.home.HTTP, taskCall("GetTask", task.id)))
		return state == "TASK_STATE_FAILED"
	})
	return task
}

// newRuns counts a task's runs after its first, on all agents.
func (c pgCluster) newRuns(task failedTask) (count int) {
	for _, process := range c.agents {
		count += runs(c, process, task.messageID) - 1
	}
	return count
}

func (c pgCluster) release(task failedTask) {
	for _, process := range c.agents {
		must(c, process.Release(testContext(c), task.messageID))
	}
}

func (c pgCluster) until(what string, isDone func() bool) {
	c.Helper()
	ctx := testContext(c)
	for ticks := time.Tick(10 * time.Millisecond); !isDone(); <-ticks {
		if ctx.Err() != nil {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

// isUnknownRun reports whether an answer is the error that tells a poller to ask again, since the record cannot be used.
func isUnknownRun(answer reply) bool {
	id, _ := taskOfAnswer(answer)
	return id == "" && strings.Contains(answer.body, classMember("transient")) && strings.Contains(answer.body, "current state could not be determined")
}

// poll reports whether a task has ended, which it must do by its second run's success.
func (c pgCluster) poll(proxy *caddy.Process, task failedTask) (hasEnded bool) {
	answer := c.call(proxy.URL, taskCall("GetTask", task.id))
	id, state := taskOfAnswer(answer)
	if isUnknownRun(answer) || id == task.id && isUnderWay(state) {
		return false
	}
	if id != task.id || state != "TASK_STATE_COMPLETED" || answer.Header.Get("Failure-Attempts") != "2" {
		c.Errorf("a get of %s got %v %s (%v)", task.id, answer.Header, answer.body, answer.err)
	}
	return true
}

func (c pgCluster) expectRecovered(task failedTask, proxies ...*caddy.Process) {
	c.Helper()
	for _, proxy := range proxies {
		c.until("the task's end", func() bool { return c.poll(proxy, task) })
	}
	equal(c, "new runs of "+task.id, c.newRuns(task), 1)
}
