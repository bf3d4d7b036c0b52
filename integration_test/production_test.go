package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

// production is examples/production.Caddyfile, with a stand-in at each of its addresses.
type production struct {
	*testing.T
	proxy           *caddy.Process
	billing, search agentPool
	auth, receiver  string
	pushed          chan string
	env             []string
}

func startProduction(t *testing.T) *production {
	p := &production{T: t, pushed: make(chan string, 16)}
	p.billing = agentPool{startAgent(t, "go-2"), startAgent(t, "go-2")}
	p.search = agentPool{startAgent(t, "go-2"), startAgent(t, "go-2")}
	p.auth = startMock(t, func(w http.ResponseWriter, r *http.Request) {
		user, _, isToken := strings.Cut(r.Header.Get("X-Token"), ".")
		if !isToken {
			w.WriteHeader(http.StatusUnauthorized)
		}
		w.Header().Set("X-User", user)
	})
	p.receiver = startMock(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.pushed <- string(body)
	})
	p.env = []string{"RECOVER_SECRET=" + strings.Repeat("s", 32), "XDG_DATA_HOME=" + t.TempDir()}
	p.proxy = startCaddy(t, p.caddyfile(), p.env...)
	return p
}

func (p *production) caddyfile() string {
	example, err := os.ReadFile("../examples/production.Caddyfile")
	must(p, err)
	caddyfile := strings.NewReplacer(
		"localhost:8080", "127.0.0.1:{$PORT}", "localhost:8081", "127.0.0.1:{$PORT2}", ":8081", ":{$PORT2}",
		"localhost:9091", p.auth, "localhost:7000", p.receiver,
		"localhost:9001", p.billing[0].HTTP, "localhost:9002", p.billing[1].HTTP,
		"localhost:9003", p.search[0].HTTP, "localhost:9004", p.search[1].HTTP,
	).Replace(string(example))
	requireLoopbackUpstreams(p.T, caddyfile)
	return caddyfile
}

// call makes a JSON-RPC call with a token, such as "ann.1" for the user ann.
func (p *production) call(agentName, token, body string) reply {
	return do(p, "POST", p.proxy.URL+"/"+agentName+"/rpc", body, append([]string{"X-Token", token}, modernHeaders...)...)
}

// replicaOf returns the one replica that has run a message.
func (p agentPool) replicaOf(t *testing.T, messageID string) *agent.Process {
	t.Helper()
	index, err := strconv.Atoi(p.ran(t, messageID))
	must(t, err)
	return p[index]
}

func TestTheProductionExampleShowsOnlyItsCardsToStrangers(t *testing.T) {
	t.Parallel()
	p := startProduction(t)
	for _, name := range []string{"billing", "search"} {
		base := p.proxy.URL + "/" + name
		const card = "/.well-known/agent-card.json"
		contains(t, do(t, "GET", base+card, "").body, extensionURI, base+"/rpc")

		id := rand.Text()
		for _, path := range []string{"/rpc", card} {
			forged := do(t, "POST", base+path, modernSend(id, "ok"), append([]string{"X-User", "ann"}, modernHeaders...)...)
			equal(t, "a send to "+path, forged.StatusCode, http.StatusUnauthorized)
		}
		equal(t, "a list", do(t, "GET", base+"/rest/tasks", "").StatusCode, http.StatusUnauthorized)
		equal(t, "a stranger's runs", p.billing.ran(t, id)+p.search.ran(t, id), "")

		// The check fails as a whole, since this agent also has a gRPC port, which the example does not serve.
		report, _ := command(t, "", "a2a-failure", "check", "--header", "X-Token: ann.1", base)
		contains(t, report, base+"/rpc came back as invalid-request", base+"/rest came back as invalid-request")
	}
	equal(t, "the metrics on the public site", do(t, "GET", p.proxy.URL+"/metrics", "", "X-Token", "ann.1").StatusCode, http.StatusNotFound)
	configuration, err := p.proxy.Admin(testContext(t), "/config/")
	must(t, err)
	contains(t, configuration, "{env.RECOVER_SECRET}")
}

func TestTheProductionExampleRunsOnlyTheHarmlessAgentAgain(t *testing.T) {
	t.Parallel()
	const key = "sk-live-0123456789abcdefghij"
	p := startProduction(t)

	id := rand.Text()
	failure := p.call("billing", "ann.1", modernSend(id, "fail "+rateLimited+" for "+key))
	equal(t, "billing's failure", failure.outcome(), "transient")
	equal(t, "billing's runs", len(p.billing.ran(t, id)), 1)
	text := gjson.Get(failure.body, "result.task.status.message.parts.0.text").Str
	_, reference, _ := strings.Cut(text, "Reference: ")
	logged := awaitLog(t, p.proxy, "redacted a failure", `"`+reference+`"`, "Rate limit reached")
	equal(t, "the key is in the text or the log", strings.Contains(text+logged, key), false)
	replica := p.billing.replicaOf(t, id)
	awaitLog(t, p.proxy, "handled request", `"class":"transient"`, `"upstream":"`+replica.HTTP+`"`)
	contains(t, do(t, "GET", "http://"+p.proxy.Addr2+"/metrics", "").body, `caddy_a2a_failure_tasks_total{agent="billing",class="transient",state="failed"} 1`)

	id = rand.Text()
	anns, _ := taskOfAnswer(p.call("billing", "ann.1", modernSend(id, "ok")))
	resent, state := taskOfAnswer(p.call("billing", "ann.2", modernSend(id, "ok")))
	equal(t, "a resend with a new token", resent+" "+state, anns+" TASK_STATE_COMPLETED")
	equal(t, "its runs", len(p.billing.ran(t, id)), 1)

	// The agent fails the first time that each replica sees the message.
	id = rand.Text()
	equal(t, "search's outcome", p.call("search", "ann.1", modernSend(id, "once fail "+rateLimited)).outcome(), "success")
	equal(t, "search's runs", len(p.search.ran(t, id)), 3)
	awaitLog(t, p.proxy, "handled request", `"attempts":3`, `"upstream":"127.0.0.1:`)
}

func TestTheProductionExampleClassifiesAndRedactsPushes(t *testing.T) {
	t.Parallel()
	p := startProduction(t)
	config := fmt.Sprintf(`"params":{"configuration":{"taskPushNotificationConfig":{"url":"http://%s/hooks/7"}},`, p.receiver)
	p.call("billing", "ann.1", strings.Replace(modernSend(rand.Text(), "fail "+outOfCredit), `"params":{`, config, 1))
	push := awaitPushedFailure(t, p.pushed)
	contains(t, push, "STATE_FAILED", classMember("budget-exhausted"), "Reference: ")
}

func TestTheProductionExampleSurvivesADeploy(t *testing.T) {
	t.Parallel()
	p := startProduction(t)
	id := rand.Text()
	taskID, _ := taskOfAnswer(p.call("billing", "ann.1", nonBlockingSend(id, "held ok")))
	eventually(t, "the run", func() bool { return p.billing.ran(t, id) != "" })
	old := p.billing.replicaOf(t, id)

	p.billing = agentPool{startAgent(t, "go-2"), startAgent(t, "go-2")}
	must(t, p.proxy.Reload(testContext(t), p.caddyfile()))
	must(t, old.Release(testContext(t), id))
	eventually(t, "the old replica's answer", func() bool {
		_, state := taskOfAnswer(p.call("billing", "ann.1", taskCall("GetTask", taskID)))
		return state == "TASK_STATE_COMPLETED"
	})
	equal(t, "runs on the new replicas", p.billing.ran(t, id), "")

	id = rand.Text()
	equal(t, "new work", p.call("billing", "ann.1", modernSend(id, "ok")).outcome(), "success")
	equal(t, "its runs on the new replicas", len(p.billing.ran(t, id)), 1)
}

func TestTheProductionExampleKeepsConversationsOverARestartOfCaddy(t *testing.T) {
	t.Parallel()
	p := startProduction(t)
	replicaOf := make(map[string]string)
	for range 16 {
		id := rand.Text()
		contextID := gjson.Get(p.call("billing", "ann.1", modernSend(id, "ok")).body, "result.task.contextId").Str
		replicaOf[contextID] = p.billing.ran(t, id)
	}
	must(t, p.proxy.Exit(testContext(t)))
	p.proxy = startCaddy(t, p.caddyfile(), p.env...)
	for contextID, replica := range replicaOf {
		id := rand.Text()
		equal(t, "a later turn", p.call("billing", "ann.1", sendWith("contextId", contextID, id)).outcome(), "success")
		equal(t, "its replica", p.billing.ran(t, id), replica)
	}
}
