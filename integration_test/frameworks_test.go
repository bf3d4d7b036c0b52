//go:build frameworks

package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/cutter"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

// TestFrameworks has subtests so that they share the frameworks, which are slow to start.
func TestFrameworks(t *testing.T) {
	mock := startProvider(t)
	agents := startFrameworks(t, mock, mock.Addr)
	t.Run("healthy", func(t *testing.T) { eachAgent(t, agents, testHealthyTasks) })
	t.Run("overlapping", func(t *testing.T) { eachAgent(t, firstOfEach(agents), testOverlappingTasks) })
	t.Run("card", func(t *testing.T) { eachAgent(t, firstOfEach(agents), testFrameworkCard) })
	t.Run("check", func(t *testing.T) { eachAgent(t, firstOfEach(agents), testFrameworkCheck) })
	t.Run("passing failure", func(t *testing.T) { eachAgent(t, agents, testPassingFailure) })
	t.Run("cut stream", func(t *testing.T) { eachAgent(t, agents, testCutStream) })
	t.Run("quota rule", func(t *testing.T) { testGeminiQuotaRule(t, agents) })
	t.Run("classes", func(t *testing.T) { testFrameworkClasses(t, agents) })
	t.Run("hidden failures", func(t *testing.T) { testHiddenFailures(t, agents) })
	t.Run("stalled polls", func(t *testing.T) { testStalledPolls(t, agents) })
	t.Run("redact", func(t *testing.T) { testRedactedFailures(t, agents) })
	t.Run("recovery", func(t *testing.T) { testFrameworkRecovery(t, agents) })
	t.Run("memory", func(t *testing.T) { testRecoveryOfAnAgentWithMemory(t, agents) })
	t.Run("idempotent recovery", func(t *testing.T) { testIdempotentRecovery(t, agents) })
}

func testHealthyTasks(t *testing.T, agent frameworkAgent) {
	for _, operation := range []framework.Operation{framework.Send, framework.Stream, framework.Poll} {
		outcome, counts := agent.run(t, operation, provider.Script{Tool: true, Pause: 20 * time.Millisecond})
		equal(t, fmt.Sprint(operation, " ends"), outcome.State+string(outcome.Failure), "completed")
		equal(t, fmt.Sprint(operation, " answers"), outcome.Text(), provider.Answer)
		equal(t, fmt.Sprint(operation, " counts"), counts, provider.Counts{Runs: 1, ToolCalls: 1})
		equal(t, fmt.Sprint(operation, " task ids"), len(outcome.TaskIDs), 1)
	}
}

// testOverlappingTasks uses no proxy. It shows that a doubled answer in the other tests is not the agent's doing.
func testOverlappingTasks(t *testing.T, agent frameworkAgent) {
	var running sync.WaitGroup
	for _, pause := range []time.Duration{100 * time.Millisecond, 300 * time.Millisecond} {
		running.Go(func() {
			outcome, err := agent.Call(testContext(t), "http://"+agent.address, framework.Send, agent.mock.Prompt(provider.Script{Pause: pause}).Text)
			if err != nil || outcome.Text() != provider.Answer {
				t.Errorf("with pauses of %s: got %+v, %v", pause, outcome, err)
			}
		})
	}
	running.Wait()
}

// testPassingFailure shows that the agents do not retry by themselves, and that a script's fault ends.
func testPassingFailure(t *testing.T, agent frameworkAgent) {
	prompt := agent.mock.Prompt(provider.Script{Fault: provider.Overload, Runs: 1, Tool: true})
	for i, wantClass := range []string{"transient", ""} {
		outcome, err := agent.Call(testContext(t), agent.proxy.URL, framework.Send, prompt.Text)
		must(t, err)
		equal(t, "class", outcome.Class, wantClass)
		equal(t, "counts", prompt.Counts(), provider.Counts{Runs: i + 1, Faults: 1, ToolCalls: i + 1})
	}

	if agent.framework == framework.Strands {
		return // Its polled task never says that it failed.
	}
	during, _ := agent.run(t, framework.Poll, provider.Script{Fault: provider.Overload, Until: time.Now().Add(time.Hour)})
	equal(t, "polled during an outage", during.State+" "+during.Class, "failed transient")
	after, _ := agent.run(t, framework.Poll, provider.Script{Fault: provider.Overload, Until: time.Now()})
	equal(t, "polled after an outage", after.State, "completed")
}

func testCutStream(t *testing.T, agent frameworkAgent) {
	relay := startCutter(t, agent.address)
	proxy := inProcess(t, site("name "+agent.String()+"\nresume", relay.Addr))
	cuts := []cutter.Cut{{After: 1}, {After: 2, Inside: true}, {After: 2, Clean: true}}
	pause := 100 * time.Millisecond
	if agent.framework == framework.Mastra {
		pause = time.Second // On a busy machine, a quicker answer is complete before Mastra notices the cut.
	}
	for _, cut := range cuts {
		prompt := agent.mock.Prompt(provider.Script{Tool: true, Pause: pause})
		made := relay.Plan(prompt.Text, cut)
		outcome, err := agent.Call(testContext(t), proxy.url, framework.Stream, prompt.Text)
		must(t, err)
		equal(t, fmt.Sprint(cut, ": was cut"), isClosed(made), true)
		equal(t, fmt.Sprint(cut, ": task ids"), len(outcome.TaskIDs), 1)
		if agent.framework == framework.Mastra { // It cancels a task whose stream is lost.
			equal(t, fmt.Sprint(cut, ": ends"), outcome.State+string(outcome.Failure), "canceled")
			equal(t, fmt.Sprint(cut, ": ran again"), prompt.Counts().Runs > 1, false)
			continue
		}
		equal(t, fmt.Sprint(cut, ": ends"), outcome.State+string(outcome.Failure), "completed")
		equal(t, fmt.Sprint(cut, ": answers"), outcome.Text(), provider.Answer)
		equal(t, fmt.Sprint(cut, ": counts"), prompt.Counts(), provider.Counts{Runs: 1, ToolCalls: 1})
	}
	equal(t, "resumed streams", proxy.metric("resumed_streams_total", agent.String()), len(cuts))
}

func testGeminiQuotaRule(t *testing.T, agents []frameworkAgent) {
	caddyfile := documentedCaddyfile(t, "Gemini's quotas")
	for _, agent := range agents {
		if agent.provider != provider.Gemini {
			continue
		}
		agent = agent.behind(t, caddyfile)
		wants := map[provider.Fault]string{provider.MinuteQuota: "transient", provider.DayQuota: "budget-exhausted", provider.SpentCredit: "budget-exhausted"}
		if agent.framework == framework.ADK || agent.framework == framework.Mastra {
			wants[provider.DayQuota] = "transient" // They drop the detail that names the period.
		}
		for fault, want := range wants {
			for _, operation := range trialOperations {
				outcome, _ := agent.run(t, operation, provider.Script{Fault: fault})
				equal(t, fmt.Sprintf("%s: %s by %s", agent, fault, operation), outcome.Class, want)
			}
		}
	}
}

func TestFrameworksCanReachOnlyTheMockProvider(t *testing.T) {
	t.Run("JavaScript", func(t *testing.T) {
		testGuard(t, "guard-probe.js", []string{"fetch", "fetch by name", "http", "http2", "net", "socket", "tls"}, []string{"lookup", "resolve"})
	})
	t.Run("Python", func(t *testing.T) {
		testGuard(t, "python/guard_probe.py", []string{"httpx", "asyncio", "socket"}, []string{"lookup"})
	})
}

// The guard lets one address through, so a server of the test's own can stand for the outside world.
func testGuard(t *testing.T, program string, connections, lookups []string) {
	var reached atomic.Int32
	allowed := startMock(t, func(http.ResponseWriter, *http.Request) {})
	_, forbiddenPort, err := net.SplitHostPort(startMock(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	must(t, err)

	probe, err := framework.Command(testContext(t), allowed, program, forbiddenPort)
	must(t, err)
	output, err := probe.Output()
	must(t, err)
	var endings map[string]string
	must(t, json.Unmarshal(output, &endings))

	equal(t, "the allowed address", endings["allowed"], "went through")
	for _, way := range connections {
		contains(t, way+": "+endings[way], "guard blocked a connection")
	}
	for _, way := range lookups {
		contains(t, way+": "+endings[way], "guard blocked a look-up")
	}
	contains(t, endings["udp"], "guard blocked a datagram")
	equal(t, "requests that got past the guard", reached.Load(), 0)
}
