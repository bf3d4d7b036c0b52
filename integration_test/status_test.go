package integration

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTheBareDirectiveTellsAnOperatorWhyPolledTasksFail(t *testing.T) {
	t.Parallel()
	const tasks = 3
	agent := startAgent(t, "go-2")
	caddyfile := site("name billing", agent.HTTP)
	proxy := startCaddy(t, caddyfile)
	do(t, "POST", proxy.URL+"/rpc", modernSend(rand.Text(), "ok"), modernHeaders...)
	for range tasks {
		id := rand.Text()
		send := strings.Replace(modernSend(id, "held fail "+outOfCredit), `"params":{`, `"params":{"configuration":{"returnImmediately":true},`, 1)
		taskID, _ := taskOfAnswer(do(t, "POST", proxy.URL+"/rpc", send, modernHeaders...))
		must(t, agent.Release(testContext(t), id))
		hasFailed := func() bool {
			return strings.Contains(fetch(rawClient, pollRequest(testContext(t), proxy.URL, taskID)).body, "FAILED")
		}
		eventually(t, "the failure", hasFailed)
		must(t, proxy.Reload(testContext(t), caddyfile+"\n# "+id))
		equal(t, "a further get", hasFailed(), true)
	}
	equal(t, "failed tasks", metric(t, proxy, "tasks_total", `state="failed"`, `class="budget-exhausted"`), tasks)
	equal(t, "completed tasks", metric(t, proxy, "tasks_total", `state="completed"`), 1)
	awaitLog(t, proxy, "callers got failures", `"class":"budget-exhausted"`)
	equal(t, "the failure's text is logged", strings.Contains(proxy.Log.String(), outOfCredit), false)

	screen, err := command(t, "", "a2a-failure", "status", "--address", proxy.AdminAddress())
	must(t, err)
	contains(t, strings.Join(strings.Fields(screen), " "), "Agent billing", agent.HTTP+" 5m 4 3 (75%) 0 0 3 budget-exhausted/")
	asJSON, err := command(t, "", "a2a-failure", "status", "--json", "--address", proxy.AdminAddress())
	must(t, err)
	equal(t, "the JSON", gjson.Get(asJSON, "agents.0.upstreams.0.last_1h.[ended,failed,causes.0.class]").Raw, `[4,3,"budget-exhausted"]`)
}
