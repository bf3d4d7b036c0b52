//go:build frameworks

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

// testRecoveryOfAnAgentWithMemory looks at what the model of a LangGraph agent is sent, whose thread is the context.
func testRecoveryOfAnAgentWithMemory(t *testing.T, agents []frameworkAgent) {
	agent := agents[slices.IndexFunc(agents, func(a frameworkAgent) bool { return a.framework == framework.LangChain })]
	agent = agent.behind(t, strings.Replace(documentedCaddyfile(t, "Recovery"), "recover\n", "recover\n"+quickRetry+"\n", 1))
	for _, operation := range recoveryOperations {
		turn := func(contextID string, failingRuns int) (*provider.Prompt, *framework.Outcome) {
			script := provider.Script{Runs: failingRuns}
			if failingRuns > 0 {
				script.Fault = provider.Overload
			}
			prompt := agent.mock.Prompt(script)
			outcome, err := agent.CallIn(testContext(t), agent.proxy.URL, operation, prompt.Text, contextID)
			must(t, err)
			equal(t, fmt.Sprint(operation, ": context ids"), len(outcome.ContextIDs), 1)
			return prompt, outcome
		}
		heard := func(in, what *provider.Prompt) int { return strings.Count(in.Conversation(), what.Text+`"`) }

		first, outcome := turn("", 5)
		equal(t, fmt.Sprint(operation, ": the first turn, after ", first.Counts().Runs, " runs"), outcome.State, "completed")
		equal(t, fmt.Sprint(operation, ": its message in the last prompt"), heard(first, first), 1)

		contextID := outcome.ContextIDs[0]
		second, outcome := turn(contextID, 0)
		equal(t, fmt.Sprint(operation, ": the second turn's context"), outcome.ContextIDs[0], contextID)
		equal(t, fmt.Sprint(operation, ": the first message in its prompt"), heard(second, first), 1)
		equal(t, fmt.Sprint(operation, ": the first answer in its prompt"), strings.Count(second.Conversation(), provider.Answer), 1)

		third, outcome := turn(contextID, 5)
		equal(t, fmt.Sprint(operation, ": a turn that keeps failing"), outcome.State+" "+outcome.Class, "failed transient")
		equal(t, fmt.Sprint(operation, ": its message in the last prompt"), heard(third, third), 2)
	}
}
