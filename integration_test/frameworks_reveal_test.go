//go:build frameworks

package integration

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

// behindOneCaddyEach puts the agents of each framework behind a Caddyfile.
func behindOneCaddyEach(t *testing.T, agents []frameworkAgent, caddyfile string) []frameworkAgent {
	agents = slices.Clone(agents)
	for i := range agents {
		if i > 0 && agents[i-1].framework == agents[i].framework {
			agents[i].proxy = agents[i-1].proxy
		} else {
			agents[i] = agents[i].behind(t, caddyfile)
		}
	}
	return agents
}

func testHiddenFailures(t *testing.T, agents []frameworkAgent) {
	agents = behindOneCaddyEach(t, agents, documentedCaddyfile(t, "Hidden failures"))
	eachAgent(t, agents, testHealthyTasks)
	var mu sync.Mutex
	var rows []string
	eachAgent(t, agents, func(t *testing.T, agent frameworkAgent) {
		for _, failure := range modelFailures {
			if !failure.appliesTo(agent) || !slices.Contains([]provider.Fault{provider.ContentFilter, provider.SafetyStop, provider.TokenLimit, provider.ToolLoop}, failure.fault) {
				continue
			}
			var ends []string
			for _, operation := range trialOperations {
				outcome, _ := agent.run(t, operation, provider.Script{Fault: failure.fault})
				if outcome.Failure == nil && strings.TrimSpace(outcome.Text()) == "" || outcome.Class == "transient" {
					t.Errorf("%s by %s ended as %s %s, with the answer %q", failure, operation, outcome.State, outcome.Class, outcome.Text())
				}
				ends = append(ends, cmp.Or(outcome.Class, outcome.State))
			}
			equal(t, fmt.Sprint(failure, ", by stream and by send"), ends[1], ends[0])
			if ends[0] != failure.want {
				mu.Lock()
				rows = append(rows, fmt.Sprintf("%s: %s is %s", agent, failure, ends[0]))
				mu.Unlock()
			}
		}
	})
	slices.Sort(rows)
	fmt.Printf("With hidden_failures, these refusals and limits still lack their class:\n%s\n\n", strings.Join(rows, "\n"))
}

// testStalledPolls is about the tasks that Strands leaves working when their model fails.
func testStalledPolls(t *testing.T, agents []frameworkAgent) {
	agents = slices.DeleteFunc(slices.Clone(agents), func(agent frameworkAgent) bool { return agent.framework != framework.Strands })
	caddyfile := strings.Replace(documentedCaddyfile(t, "Recovery"), "retry {\n", "stall 5s\nretry {\nidempotent\n", 1)
	var running sync.WaitGroup
	for _, agent := range behindOneCaddyEach(t, agents, caddyfile) {
		for _, failure := range modelFailures {
			if failure.want != "transient" || failure.isGeminiQuota() {
				continue
			}
			running.Go(func() {
				outcome, counts := agent.run(t, framework.Poll, provider.Script{Fault: failure.fault, Tool: failure.afterTool, Runs: 1})
				equal(t, fmt.Sprintf("%s: %s", agent, failure), fmt.Sprint(outcome.State, outcome.Class, string(outcome.Failure), outcome.Text(), len(outcome.TaskIDs), counts.Runs),
					fmt.Sprint("completed", provider.Answer, 1, 2))
			})
		}
	}
	running.Wait()
}
