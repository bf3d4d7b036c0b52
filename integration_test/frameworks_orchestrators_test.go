//go:build frameworks

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

func TestFrameworksOrchestratorsShowTheirModelTheClass(t *testing.T) {
	t.Parallel()
	mock := startProvider(t)
	proxy := startCaddy(t, site("advise", startAgent(t, "go-0.3").HTTP))
	const guide = "../docs/guides/orchestrators.md"
	script := agent.ScriptMarker + "fail " + rateLimited
	for name, delegation := range map[string]provider.Script{
		framework.Mastra: {Tool: true, ToolName: "agent-billing", ToolArguments: fmt.Sprintf(`{"prompt":%q}`, script)},
		framework.ADK:    {Tool: true, ToolName: "billing", ToolArguments: fmt.Sprintf(`{"request":%q}`, script)},
	} {
		code, err := os.ReadFile("frameworks/orchestrators/" + name + ".js")
		must(t, err)
		equal(t, "the guide has the code for "+name, strings.Contains(pages(t, guide[len("../"):])[guide], string(code)), true)

		prompt := mock.Prompt(delegation)
		orchestrator, err := framework.Command(testContext(t), proxy.Addr+","+mock.Addr, "orchestrate.js", name, proxy.URL, prompt.Text)
		must(t, err)
		orchestrator.Env = append(orchestrator.Env, "PROVIDER_URL=http://"+mock.Addr)
		if output, err := orchestrator.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, output)
		}
		contains(t, prompt.Conversation(), "Failure class: transient. ")
	}
}
