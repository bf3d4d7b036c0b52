//go:build frameworks

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

func TestFrameworksFastA2A(t *testing.T) {
	mock := startProvider(t)
	silent, explaining := startFastA2A(t, framework.FastA2A, mock), startFastA2A(t, framework.FastA2AExplaining, mock)

	documented := documentedCaddyfile(t, "Python")
	withoutUnexplained := strings.Replace(documented, "unexplained\n", "", 1)
	withoutRecover := strings.Replace(documented, "recover\n", "", 1)
	oneRateLimit := provider.Script{Fault: provider.RateLimit, Runs: 1}

	for _, c := range []struct {
		name      string
		agent     frameworkAgent
		caddyfile string
		script    provider.Script
		// class is empty for a task that completes.
		class string
		runs  int
	}{
		{"healthy", silent, documented, provider.Script{}, "", 1},
		{"one 429", silent, documented, oneRateLimit, "", 2},
		{"one 429 without unexplained", silent, withoutUnexplained, oneRateLimit, "internal", 1},
		{"one 429 without recover", silent, withoutRecover, oneRateLimit, "internal", 1},
		{"lasting failure", silent, documented, provider.Script{Fault: provider.BadKey}, "internal", 2},
		{"one reported 429", explaining, withoutUnexplained, oneRateLimit, "", 2},
		{"reported lasting failure", explaining, documented, provider.Script{Fault: provider.SpentCredit}, "budget-exhausted", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			agent := c.agent.behind(t, c.caddyfile)
			state, text := "completed", provider.Answer
			if c.class != "" {
				state, text = "failed", ""
			}
			for _, operation := range []framework.Operation{framework.Send, framework.Poll} {
				t.Run(string(operation), func(t *testing.T) {
					outcome, counts := agent.run(t, operation, c.script)
					equal(t, "state", outcome.State, state)
					equal(t, "class", outcome.Class, c.class)
					equal(t, "answer", outcome.Text(), text)
					equal(t, "task ids", len(outcome.TaskIDs), 1)
					equal(t, "runs", counts.Runs, c.runs)
				})
			}
		})
	}

	t.Run("a send does not block", func(t *testing.T) {
		agent := silent.Agent
		agent.NeverBlocks = false // To see the send's own answer.
		outcome, err := agent.Call(testContext(t), "http://"+silent.address, framework.Send, mock.Prompt(oneRateLimit).Text)
		must(t, err)
		equal(t, "state", outcome.State, "submitted")
	})

	t.Run("the page has the agent's lines", func(t *testing.T) {
		source, err := os.ReadFile("frameworks/python/agent.py")
		must(t, err)
		page, err := os.ReadFile("../docs/frameworks.md")
		must(t, err)
		_, handler, _ := strings.Cut(string(source), "except ")
		handler, _, _ = strings.Cut(handler, "\n\n")
		contains(t, string(page), "```python\nexcept "+strings.ReplaceAll(handler, "\n        ", "\n")+"\n```")
	})
}

func TestFrameworksPythonCallersCanReadEveryClass(t *testing.T) {
	proxy := deploy(t, "go-2", "").proxy
	snippet := filepath.Join(t.TempDir(), "snippet.py")
	must(t, os.WriteFile(snippet, []byte(documentedSnippet(t, "python")), 0o600))
	caller, err := framework.Command(testContext(t), proxy.Addr, "python/caller.py", snippet, proxy.Addr)
	must(t, err)
	caller.Stderr = t.Output()
	output, err := caller.Output()
	must(t, err)
	var found map[string]string
	must(t, json.Unmarshal(output, &found))

	equal(t, "the classes", fmt.Sprint(found), fmt.Sprint(map[string]string{
		"a failed task in 0.3":        "budget-exhausted",
		"a failed task in 1.x":        "budget-exhausted",
		"a healthy task in 0.3":       "",
		"a healthy task in 1.x":       "",
		"an error in 0.3":             "transient",
		"an error with a list in 0.3": "transient",
		"an error with a text in 0.3": "",
		"an error in 1.x":             "transient",
		"an HTTP error":               "invalid-request",
		"a gRPC error in 0.3":         "invalid-request",
		"a gRPC error in 1.x":         "invalid-request",
		"a network error":             "",
	}))
}

func startFastA2A(t *testing.T, name string, mock *provider.Server) frameworkAgent {
	t.Helper()
	process := startFramework(t, name, mock.Addr)
	if process == nil {
		t.FailNow()
	}
	return frameworkAgent{Agent: process.Agents[provider.OpenAI], framework: name, provider: provider.OpenAI, address: process.Address, mock: mock}
}
