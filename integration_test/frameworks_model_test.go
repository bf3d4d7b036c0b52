//go:build frameworks

package integration

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

// startBehindModelSite runs the frameworks with their model clients pointed at the site in the guide.
func startBehindModelSite(t *testing.T) []frameworkAgent {
	guide, err := os.ReadFile("../docs/guides/model-retries.md")
	must(t, err)
	mock := startProvider(t)
	caddyfile := strings.NewReplacer("agents.example.com", "http://127.0.0.1:{$PORT}", "localhost:9999", closedAddress(t),
		":8082", ":{$PORT2}", "https://api.openai.com", mock.Addr).Replace(caddyfileBlock.FindStringSubmatch(string(guide))[1])
	requireLoopbackUpstreams(t, caddyfile)
	return startFrameworks(t, mock, startCaddy(t, caddyfile).Addr2)
}

func TestFrameworksWithTheModelCallRetried(t *testing.T) {
	agents := startBehindModelSite(t)
	for _, c := range []struct {
		name, heading string
		// savesCut reports whether a task outlives a response that is cut midway, which Caddy cannot send again.
		savesCut func(*recoveryTrial) bool
	}{
		{"alone", "The Caddyfile", func(*recoveryTrial) bool { return false }},
		{"beside recover", "Recovery", func(trial *recoveryTrial) bool { return !trial.showsWork() }},
	} {
		t.Run(c.name, func(t *testing.T) {
			caddyfile := documentedCaddyfile(t, c.heading)
			trials := planRecoveryTrials(t, agents, modelOutage, caddyfile)
			var running sync.WaitGroup
			for _, trial := range trials {
				running.Go(func() { trial.run(t) })
			}
			for _, agent := range firstOfEach(agents) {
				agent = agent.behind(t, caddyfile)
				running.Go(func() { checkSpentCreditKeepsItsClass(t, agent) })
				if agent.framework == framework.LangChain {
					running.Go(func() { checkALaterTurnIsHeardOnce(t, agent) })
				}
			}
			running.Wait()

			for _, trial := range trials {
				equal(t, fmt.Sprint(trial, ": met the failure"), trial.counts.Faults > 0, true)
				equal(t, fmt.Sprint(trial, ": saved"), trial.recovered(), trial.failure.fault != provider.Cut || c.savesCut(trial))
				if !trial.recovered() {
					equal(t, fmt.Sprint(trial, ": class"), trial.outcome.Class, "transient")
				}
			}
			score := scoreRecovery(trials, func(*recoveryTrial) bool { return true })
			equal(t, "repeated tool calls", score.repeatedToolCalls, 0)
			fmt.Printf("With the model call retried, %s: %s tasks saved, %d tool calls repeated\n", c.name, score, score.repeatedToolCalls)
		})
	}
}

// checkSpentCreditKeepsItsClass fails without the guide's time guard, since Caddy then drops the body of the last error.
func checkSpentCreditKeepsItsClass(t *testing.T, agent frameworkAgent) {
	outcome, _ := agent.run(t, framework.Send, provider.Script{Fault: provider.SpentCredit})
	equal(t, fmt.Sprint(agent, ": spent credit"), outcome.Class, "budget-exhausted")
}

// checkALaterTurnIsHeardOnce is for an agent with memory. A new run would add the message to that memory again.
func checkALaterTurnIsHeardOnce(t *testing.T, agent frameworkAgent) {
	first, _ := agent.run(t, framework.Send, provider.Script{})
	if len(first.ContextIDs) != 1 {
		t.Errorf("the first turn ended as %+v", first)
		return
	}
	prompt := agent.mock.Prompt(provider.Script{Fault: provider.Overload, Outage: modelOutage.outage})
	later, err := agent.CallIn(testContext(t), agent.proxy.URL, framework.Send, prompt.Text, first.ContextIDs[0])
	equal(t, "a later turn's error", err, nil)
	equal(t, "its answer", later.Text(), provider.Answer)
	equal(t, "its message in the last prompt", strings.Count(prompt.Conversation(), prompt.Text+`"`), 1)
}
