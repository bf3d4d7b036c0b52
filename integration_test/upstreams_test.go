package integration

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/cutter"
)

func balancedSite(options, policy string, upstreams ...string) string {
	if policy != "" {
		policy = "lb_policy " + policy
	}
	return fmt.Sprintf(":{$PORT} {\na2a_failure {\n%s\n}\nreverse_proxy %s {\n%s\n}\n}\n", options, strings.Join(upstreams, " "), policy)
}

func TestCutStreamsBehindThreeAgentsCompleteAfterOneRun(t *testing.T) {
	t.Parallel()
	const streams = 60
	var agents []*agent.Process
	var relays []*cutter.Relay
	var upstreams []string
	for i := range 3 {
		agents = append(agents, startAgent(t, "go-2"))
		relays = append(relays, startCutter(t, agents[i].HTTP))
		upstreams = append(upstreams, relays[i].Addr)
	}
	for _, policy := range []string{"", "round_robin", "cookie", "a2a"} {
		t.Run("lb_policy "+policy, func(t *testing.T) {
			proxy := startCaddy(t, balancedSite(retryBlock("idempotent\nrecover"), policy, upstreams...))
			var callers sync.WaitGroup
			for range streams {
				callers.Go(func() {
					messageID := rand.Text()
					for i, relay := range relays {
						// The task goes on only once its stream has been cut.
						relay.Plan(messageID, cutter.Cut{After: 2, Then: func() { _ = agents[i].Release(t.Context(), messageID) }})
					}
					body := strings.Replace(modernSend(messageID, "held chunks"), "SendMessage", "SendStreamingMessage", 1)
					answer := fetch(rawClient, newRequest(testContext(t), "POST", proxy.URL+"/rpc", body, modernHeaders...))
					equal(t, "the end", answer.outcome(), "success")
					contains(t, answer.body, `"one"`, `"two"`, `"final"`)
					total := 0
					for _, process := range agents {
						count, err := process.Runs(testContext(t), messageID)
						equal(t, "counting the runs", err, nil)
						total += count
					}
					equal(t, "runs", total, 1)
				})
			}
			callers.Wait()
			awaitMetric(t, proxy, streams, "resumed_streams_total", `result="finished"`)
		})
	}
}

func TestATaskIsGoneOnlyIfItsOwnUpstreamSaysSo(t *testing.T) {
	t.Parallel()
	other := startTaskAgent(t)
	lostIt := startMockAgent(t)
	proxy := startCaddy(t, balancedSite("resume", "round_robin", other.addr, lostIt.addr))
	answer, received := lostIt.call(t, proxy.URL, cutStream(jsonRPC, times(3, isNotFound)...))
	contains(t, answer.body, `"outcome":"unknown"`)
	equal(t, "calls to the task's own upstream", len(received), 1+3)
	awaitMetric(t, proxy, 1, "resumed_streams_total", `result="not_found"`)
}

func TestPolledTasksAreRecoveredBehindSeveralAgents(t *testing.T) {
	t.Parallel()
	agents := []*taskAgent{startTaskAgent(t), startTaskAgent(t), startTaskAgent(t)}
	start := func(policy string) string {
		return startCaddy(t, balancedSite(recoverBlock(""), policy, agents[0].addr, agents[1].addr, agents[2].addr)).URL
	}
	sticky, random := start("cookie"), start("")
	for range 10 {
		jar, err := cookiejar.New(nil)
		must(t, err)
		poller := caller{url: sticky, client: &http.Client{Jar: jar}}
		messageID, taskID := poller.submit(t)
		equal(t, "the end", poller.pollToEnd(t, taskID).outcome(), "success")
		for _, a := range agents {
			equal(t, "both runs or none went to an agent", len(a.started(messageID))%2, 0)
		}

		// Each agent fails the first run that it gets, so this one ends on the second at some agent.
		poller = caller{url: random}
		_, taskID = poller.submit(t)
		equal(t, "the end without a cookie", poller.pollToEnd(t, taskID).outcome(), "success")
	}
}

func TestAStreamsNewRunCarriesTheFirstAnswersCookie(t *testing.T) {
	t.Parallel()
	mock := startMockAgent(t)
	proxy := startCaddy(t, site(recoverBlock(""), mock.addr))
	answer, received := mock.call(t, proxy.URL, exchange{dialect: jsonRPC, operation: "stream", headers: []string{"Cookie", "session=1"}, steps: []step{func(t turn) {
		t.Header().Set("Set-Cookie", "replica=7; Path=/")
		t.taskID = "a-task-with-a-long-id"
		fails(rateLimited)(t)
	}}})
	equal(t, "the end", answer.outcome(), "success")
	contains(t, received[1], "Cookie:[session=1; replica=7]")
}
