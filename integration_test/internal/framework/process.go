// Package framework runs the agents in integration_test/frameworks, and calls them.
package framework

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// The frameworks' names, which are those of their files in frameworks/agents.
const (
	ADK          = "adk"
	Mastra       = "mastra"
	Strands      = "strands"
	LangChain    = "langchain"
	OpenAIAgents = "openai-agents"
)

// The names of the agents in frameworks/python. The first lets exceptions through, and the second reports them.
const (
	FastA2A           = "fasta2a"
	FastA2AExplaining = "fasta2a-explaining"
)

var telemetryOff = []string{
	"DO_NOT_TRACK=1", "LANGSMITH_TRACING=false", "MASTRA_TELEMETRY_DISABLED=1", "OPENAI_AGENTS_DISABLE_TRACING=1", "OTEL_SDK_DISABLED=true",
}

// Command returns a command that runs a JavaScript or Python program of the frameworks directory, which can
// connect only to allowed, a loopback ip:port. It inherits no variable but PATH, so it sees no real key and no HTTP proxy.
// Command needs the source tree, so it does not work under -trimpath.
func Command(ctx context.Context, allowed, program string, args ...string) (*exec.Cmd, error) {
	_, source, _, ok := runtime.Caller(0)
	if !ok {
		return nil, errors.New("the directory of the frameworks is unknown")
	}
	dir := filepath.Join(filepath.Dir(source), "..", "..", "frameworks")
	installed := filepath.Join(dir, "node_modules")
	interpreter := "node"
	guarded := []string{"--import", "./guard.js", program}
	if filepath.Ext(program) == ".py" {
		installed = filepath.Join(dir, "..", "..", "bin", "python")
		// -I ignores the user's own packages, and -B writes no bytecode.
		interpreter = filepath.Join(installed, "bin", "python")
		guarded = []string{"-I", "-B", "python/guard.py", program}
	}
	if _, err := os.Stat(installed); err != nil {
		return nil, fmt.Errorf("make frameworks installs what %s needs: %w", program, err)
	}
	cmd := exec.CommandContext(ctx, interpreter, append(guarded, args...)...) //nolint:gosec // The programs are that directory's.
	cmd.Dir = dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "ALLOWED_ADDRESSES=" + allowed}, telemetryOff...)
	return cmd, nil
}

// Process is one framework's running server.
type Process struct {
	// Address is its ip:port.
	Address string
	// Agents has an agent for each model provider that the framework is run with.
	Agents map[string]Agent

	cmd    *exec.Cmd
	kill   context.CancelFunc
	stderr bytes.Buffer
}

// Agent says where in a server an agent is.
type Agent struct {
	// Card and RPC are the paths of its card and its JSON-RPC endpoint.
	Card, RPC string
	// Version is the A2A version that it speaks: 0.3 or 1.0.
	Version string
	// NeverBlocks says that it answers every send at once, so that a [Send] too is followed with gets.
	NeverBlocks bool
}

// Start launches a framework's agents against the mock provider at an ip:port, and waits until they serve.
// ctx bounds only the wait. They run until [Process.Stop], or until the calling process ends.
func Start(ctx context.Context, name, provider string) (*Process, error) {
	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	p := &Process{kill: kill}
	defer context.AfterFunc(ctx, kill)()
	if err := p.launch(lifetime, name, provider); err != nil {
		p.Stop()
		return nil, fmt.Errorf("starting %s: %w\n%s", name, errors.Join(err, ctx.Err()), &p.stderr)
	}
	return p, nil
}

func (p *Process) launch(ctx context.Context, name, provider string) (err error) {
	program := "agent.js"
	if name == FastA2A || name == FastA2AExplaining {
		program = "python/agent.py"
	}
	p.cmd, err = Command(ctx, provider, program, name)
	if err != nil {
		return err
	}
	p.cmd.Env = append(p.cmd.Env, "PROVIDER_URL=http://"+provider)
	p.cmd.Stderr = &p.stderr
	// cmd holds the pipe open until Wait returns or this process ends.
	if _, err := p.cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	return json.NewDecoder(stdout).Decode(p)
}

// Stop kills the server, and waits until it is gone.
func (p *Process) Stop() {
	p.kill()
	if p.cmd != nil {
		_ = p.cmd.Wait() // Being killed is the normal end.
	}
}

// Stderr returns what a stopped server wrote to standard error.
func (p *Process) Stderr() string { return p.stderr.String() }

// TriedToLeave reports whether the guard blocked anything in a stopped server.
func (p *Process) TriedToLeave() bool { return strings.Contains(p.Stderr(), "guard blocked") }
