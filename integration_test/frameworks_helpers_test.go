//go:build frameworks

package integration

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

var frameworkNames = []string{framework.ADK, framework.Mastra, framework.Strands, framework.LangChain, framework.OpenAIAgents}

// frameworkAgent is one framework's agent on one provider.
type frameworkAgent struct {
	framework.Agent
	framework, provider string
	// address is the framework's server, and proxy runs the page's Caddyfile in front of it.
	address string
	proxy   *caddy.Process
	mock    *provider.Server
}

func (a frameworkAgent) String() string { return a.framework + "/" + a.provider }

// behind returns the agent behind another Caddyfile, which has {$LISTEN} and {$AGENT} as the page's do.
func (a frameworkAgent) behind(t *testing.T, caddyfile string) frameworkAgent {
	t.Helper()
	if !strings.Contains(caddyfile, "retry") {
		// Without retry, a send meets the race of any reverse_proxy with an agent that closes idle connections.
		caddyfile = strings.Replace(caddyfile, "8000}\n", "8000} {\ntransport http {\nkeepalive 1s\n}\n}\n", 1)
	}
	a.proxy = startCaddy(t, caddyfile, "LISTEN=127.0.0.1:$PORT", "AGENT="+a.address)
	return a
}

// run has the agent do one task, with its model following script.
func (a frameworkAgent) run(t *testing.T, operation framework.Operation, script provider.Script) (*framework.Outcome, provider.Counts) {
	t.Helper()
	prompt := a.mock.Prompt(script)
	outcome, err := a.Call(testContext(t), a.proxy.URL, operation, prompt.Text)
	if err != nil {
		t.Errorf("%s, %s, %+v: %v", a, operation, script, err)
	}
	return outcome, prompt.Counts()
}

func startProvider(t *testing.T) *provider.Server {
	mock := provider.Start()
	t.Cleanup(mock.Close)
	return mock
}

// startFrameworks runs each framework behind its documented Caddyfile. Their model clients call modelAddress, which leads to the mock.
func startFrameworks(t *testing.T, mock *provider.Server, modelAddress string) (agents []frameworkAgent) {
	t.Helper()
	processes := make([]*framework.Process, len(frameworkNames))
	var starting sync.WaitGroup
	for i, frameworkName := range frameworkNames {
		starting.Go(func() { processes[i] = startFramework(t, frameworkName, modelAddress) })
	}
	starting.Wait()
	if slices.Contains(processes, nil) {
		t.FailNow()
	}

	for i, frameworkName := range frameworkNames {
		process := processes[i]
		agent := frameworkAgent{framework: frameworkName, address: process.Address, mock: mock}.behind(t, documentedCaddyfile(t, "The Caddyfile"))
		for _, name := range slices.Sorted(maps.Keys(process.Agents)) {
			agent.provider, agent.Agent = name, process.Agents[name]
			agents = append(agents, agent)
		}
	}
	return agents
}

// startFramework returns nil if the framework does not start.
func startFramework(t *testing.T, name, modelAddress string) *framework.Process {
	process, err := framework.Start(testContext(t), name, modelAddress)
	if err != nil {
		t.Error(err)
		return nil
	}
	t.Cleanup(func() {
		process.Stop()
		if process.TriedToLeave() {
			t.Errorf("%s tried to reach more than the mock provider", name)
		}
		if t.Failed() && process.Stderr() != "" {
			t.Logf("%s wrote:\n%.4000s", name, process.Stderr())
		}
	})
	return process
}

// documentedCaddyfile returns the first Caddyfile under a heading of docs/frameworks.md.
func documentedCaddyfile(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/frameworks.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	block := caddyfileBlock.FindStringSubmatch(section)
	if block == nil {
		t.Fatalf("docs/frameworks.md has no Caddyfile under %q", heading)
	}
	return block[1]
}

// eachAgent runs a parallel subtest for each agent, and returns when all have ended.
func eachAgent(t *testing.T, agents []frameworkAgent, test func(*testing.T, frameworkAgent)) {
	var running sync.WaitGroup
	for _, agent := range agents {
		running.Go(func() { t.Run(agent.String(), func(t *testing.T) { test(t, agent) }) })
	}
	running.Wait()
}
