//go:build cluster

package integration

import (
	"crypto/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"
)

func TestPostgresMayBeDownWhenCaddyStarts(t *testing.T) {
	t.Parallel()
	c := startPGCluster(t, stoppedDatabase(t))
	proxy := c.startCaddy()
	awaitLog(t, proxy, "the database cannot be used")
	equal(t, "a send", c.call(proxy.URL, modernSend(rand.Text(), "ok")).outcome(), "success")

	must(t, c.database.Start(testContext(t)))
	c.expectRecovered(c.fail(proxy, quickSecondRun), proxy, c.startCaddy())
}

func validateCaddyfile(t *testing.T, caddyfile string) (output string, err error) {
	return command(t, strings.Replace(caddyfile, "{$PORT}", "8080", 1), "validate", "--adapter", "caddyfile", "--config", "-")
}

func TestPostgresIsNotContactedByValidate(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	listener := httptest.NewUnstartedServer(http.NotFoundHandler())
	listener.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	listener.Start()
	defer listener.Close()
	option := storeOption("postgres://user:password@" + listener.Listener.Addr().String() + "/db?pool_min_conns=2")
	for _, directive := range []string{recoverBlock(""), ""} {
		output, err := validateCaddyfile(t, option+balancedSite(directive, "a2a", closedAddress(t)))
		must(t, err)
		contains(t, output, "Valid configuration")
	}
	do(t, "GET", listener.URL, "") // Connections are accepted in order, so any earlier one has now been counted.
	equal(t, "connections, with the test's own", connections.Load(), 1)
}

func TestPostgresPasswordIsInNoError(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	for _, url := range []string{
		"postgres://user:hunter2@127.0.0.1:port/db",
		"postgres://user:hunter2%zz@127.0.0.1/db",
		"postgres://user:hunter2@127.0.0.1/db?sslmode=perhaps",
		"mysql://user:hunter2@127.0.0.1/db",
		"host=127.0.0.1 password=hunter2",
		// These parse, with a part of the password as the host or the database, which errors name.
		"postgres://user:a@hunter2@127.0.0.1/db",
		"postgres://user:12/hunter2@127.0.0.1/db",
	} {
		output, err := validateCaddyfile(t, storeOption(url)+site("", closedAddress(t)))
		equal(t, url+" is refused", err != nil, true)
		contains(t, output, "store", "-:3")
		equal(t, "the password is in "+output, strings.Contains(output, password), false)
	}

	c := startPGCluster(t, startDatabase(t))
	proxy := startCaddy(t, strings.Replace(c.caddyfile(), c.database.Password, password, 1))
	awaitLog(t, proxy, "password authentication failed")
	answer := c.call(proxy.URL, modernSend(rand.Text(), "ok"))
	equal(t, "a send", answer.outcome(), "success")
	equal(t, "the password is logged", strings.Contains(proxy.Log.String(), password), false)
}

func TestPostgresFaultsStartNoRunAndFailNoHealthyCall(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		begin      func(pgCluster)
		isReadable bool
	}{
		"down":      {begin: func(c pgCluster) { c.database.Stop() }},
		"slow":      {begin: pgCluster.lockItems},
		"read-only": {begin: func(c pgCluster) { must(c, c.database.Restart(testContext(c), "default_transaction_read_only=on")) }, isReadable: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startPGCluster(t, startDatabase(t))
			proxies := c.startCaddys()
			recovered := c.fail(proxies[0], quickSecondRun)
			c.expectRecovered(recovered, proxies[0])
			unread, waiting := c.fail(proxies[0], quickSecondRun), c.fail(proxies[0], quickSecondRun)
			equal(t, "the task has ended", c.poll(proxies[0], waiting), false)

			fault.begin(c)
			c.expectHealthyCallsToPass(proxies[0].URL, proxies[1].URL)
			for _, proxy := range proxies {
				// With no record, each of these would be shown as failed.
				for _, task := range []failedTask{unread, waiting} {
					equal(t, "the task has ended", c.poll(proxy, task), false)
				}
				equal(t, "the recovered task is shown", c.poll(proxy, recovered), fault.isReadable)
				equal(t, "faults are counted", metric(t, proxy, "storage_faults_total") > 0, true)
			}
			equal(t, "new runs during the fault", c.newRuns(unread)+c.newRuns(waiting), 0)

			must(t, c.database.Restart(testContext(t)))
			for _, task := range []failedTask{recovered, unread, waiting} {
				c.expectRecovered(task, proxies...)
			}
		})
	}
}

// lockItems makes every statement wait, until the database is restarted.
func (c pgCluster) lockItems() {
	conn, err := pgx.Connect(testContext(c), c.database.URL)
	must(c, err)
	c.Cleanup(func() { _ = conn.Close(c.Context()) })
	_, err = conn.Exec(testContext(c), "BEGIN; LOCK a2a_failure_items")
	must(c, err)
}

func (c pgCluster) expectHealthyCallsToPass(taker, other string) {
	messageID := rand.Text()
	sent := c.call(taker, modernSend(messageID, "ok"))
	equal(c, "a send", sent.outcome(), "success")
	id, _ := taskOfAnswer(sent)
	c.expectTask("a get", c.call(other, taskCall("GetTask", id)), id, "TASK_STATE_COMPLETED")

	turnID := rand.Text()
	equal(c, "a later turn", c.call(taker, sendWith("contextId", gjson.Get(sent.body, "result.task.contextId").Str, turnID)).outcome(), "success")
	equal(c, "its agent", c.agentOf(turnID).HTTP, c.agentOf(messageID).HTTP)

	id, _ = taskOfAnswer(c.call(taker, nonBlockingSend(rand.Text(), "held ok")))
	c.expectTask("a cancel", c.call(other, taskCall("CancelTask", id)), id, "TASK_STATE_CANCELED")
}
