//go:build frameworks

package integration

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

// recoveredPercent is the least share that must never reach the caller, of the failures after which a task may be run again.
const recoveredPercent = 97

// failureSpan is how long a passing failure lasts.
type failureSpan struct {
	name string
	// outage is zero for a failure that lasts one run.
	outage time.Duration
}

var (
	modelOutage        = failureSpan{name: "20 s outage", outage: 20 * time.Second}
	failureSpans       = []failureSpan{{name: "one run"}, modelOutage}
	recoveryOperations = []framework.Operation{framework.Send, framework.Stream, framework.Poll}
)

// recoveryTrial is one task that meets a passing failure behind recover.
type recoveryTrial struct {
	agent     frameworkAgent
	failure   modelFailure
	span      failureSpan
	operation framework.Operation

	outcome *framework.Outcome
	counts  provider.Counts
}

func testFrameworkRecovery(t *testing.T, agents []frameworkAgent) {
	var trials []*recoveryTrial
	for _, span := range failureSpans {
		var running sync.WaitGroup
		for _, trial := range planRecoveryTrials(t, agents, span, documentedCaddyfile(t, "Recovery")) {
			trials = append(trials, trial)
			running.Go(func() { trial.run(t) })
		}
		running.Wait()
	}

	printRecovery(t, trials)
	for _, trial := range trials {
		trial.check(t)
	}
	for _, span := range failureSpans {
		for _, operation := range recoveryOperations {
			score := scoreRecovery(trials, func(r *recoveryTrial) bool { return r.span == span && r.operation == operation && !r.showsWork() })
			if score.tasks == 0 || score.recovered*100 < score.tasks*recoveredPercent {
				t.Errorf("%s by %s: %s recovered, under %d%%", span.name, operation, score, recoveredPercent)
			}
		}
	}
}

// planRecoveryTrials starts a Caddy for each framework, so that its agents share one retry budget.
func planRecoveryTrials(t *testing.T, agents []frameworkAgent, span failureSpan, caddyfile string) (trials []*recoveryTrial) {
	proxies := make(map[string]*caddy.Process)
	for _, agent := range agents {
		if proxies[agent.framework] == nil {
			proxies[agent.framework] = agent.behind(t, caddyfile).proxy
		}
		agent.proxy = proxies[agent.framework]
		for _, failure := range modelFailures {
			if failure.want != "transient" || failure.isGeminiQuota() {
				continue
			}
			for _, operation := range recoveryOperations {
				// Strands' polled task never says that it failed.
				if agent.framework != framework.Strands || operation != framework.Poll {
					trials = append(trials, &recoveryTrial{agent: agent, failure: failure, span: span, operation: operation})
				}
			}
		}
	}
	return trials
}

func (r *recoveryTrial) String() string {
	return fmt.Sprintf("%s: %s, %s, by %s", r.agent, r.failure, r.span.name, r.operation)
}

func (r *recoveryTrial) run(t *testing.T) {
	script := provider.Script{Fault: r.failure.fault, Tool: r.failure.afterTool, Runs: 1}
	if r.span.outage > 0 {
		script.Runs, script.Outage = 0, r.span.outage
	}
	r.outcome, r.counts = r.agent.run(t, r.operation, script)
}

// showsWork reports whether the failed run shows a tool call or a part of its answer, which rules out another run.
func (r *recoveryTrial) showsWork() bool {
	switch r.agent.framework {
	case framework.ADK:
		return r.failure.afterTool || r.failure.fault == provider.Cut
	case framework.Mastra, framework.Strands:
		return r.failure.fault == provider.Cut && r.operation == framework.Stream
	}
	return false
}

func (r *recoveryTrial) recovered() bool {
	return r.outcome.State == "completed" && r.outcome.Text() == provider.Answer && len(r.outcome.TaskIDs) == 1
}

// check asserts what must hold of every trial, whatever the score.
func (r *recoveryTrial) check(t *testing.T) {
	if r.counts.Faults == 0 {
		t.Errorf("%s never met the failure", r)
	}
	// Strands reports a stream's failure under a new id, which passes untouched if the task was never run again.
	if len(r.outcome.TaskIDs) > 1 && (r.agent.framework != framework.Strands || r.counts.Runs > 1) {
		t.Errorf("%s showed the task ids %q", r, r.outcome.TaskIDs)
	}
	switch {
	case r.showsWork():
		equal(t, fmt.Sprint(r, ": ends"), r.outcome.State+" "+r.outcome.Class, "failed transient")
		equal(t, fmt.Sprint(r, ": runs"), r.counts.Runs, 1)
	case r.outcome.State == "completed":
		equal(t, fmt.Sprint(r, ": answers"), r.outcome.Text(), provider.Answer)
		equal(t, fmt.Sprint(r, ": healthy runs"), r.counts.Runs-r.counts.Faults, 1)
	default:
		t.Logf("%s was not recovered: %+v, %s with %q %.300s", r, r.counts, r.outcome.State, r.outcome.Text(), r.outcome.Failure)
	}
}

// testIdempotentRecovery runs the tasks that plain recover leaves alone.
func testIdempotentRecovery(t *testing.T, agents []frameworkAgent) {
	caddyfile := strings.Replace(documentedCaddyfile(t, "Recovery"), "recover\n", "recover\nidempotent\n", 1)
	var running sync.WaitGroup
	for _, trial := range planRecoveryTrials(t, agents, failureSpans[0], caddyfile) {
		if !trial.showsWork() {
			continue
		}
		running.Go(func() {
			trial.run(t)
			// Each of these streams has sent its caller an artifact.
			equal(t, fmt.Sprint(trial, ": recovered"), trial.recovered(), trial.operation != framework.Stream)
		})
	}
	running.Wait()
}

type recoveryScore struct{ tasks, recovered, toolTasks, repeatedToolCalls int }

func (s recoveryScore) String() string {
	if s.tasks == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.recovered, s.tasks)
}

func scoreRecovery(trials []*recoveryTrial, include func(*recoveryTrial) bool) (score recoveryScore) {
	for _, trial := range trials {
		if !include(trial) {
			continue
		}
		score.tasks++
		if trial.recovered() {
			score.recovered++
		}
		if trial.failure.afterTool {
			score.toolTasks++
			score.repeatedToolCalls += max(trial.counts.ToolCalls-1, 0)
		}
	}
	return score
}

func printRecovery(t *testing.T, trials []*recoveryTrial) {
	const all = "all"
	names := append(slices.Clone(frameworkNames), all)

	var rows strings.Builder
	rows.WriteString("FAILURE LASTS\tFRAMEWORK\tSEND\tSTREAM\tPOLL\tREPEATED TOOL CALLS\n")
	for _, span := range failureSpans {
		for _, name := range names {
			inRow := func(r *recoveryTrial) bool { return r.span == span && (name == all || r.agent.framework == name) }
			fmt.Fprintf(&rows, "%s\t%s\t", span.name, name)
			for _, operation := range recoveryOperations {
				fmt.Fprintf(&rows, "%s\t", scoreRecovery(trials, func(r *recoveryTrial) bool { return inRow(r) && r.operation == operation }))
			}
			row := scoreRecovery(trials, inRow)
			fmt.Fprintf(&rows, "%d in %d tasks\n", row.repeatedToolCalls, row.toolTasks)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, rows.String())
	must(t, cmp.Or(err, table.Flush()))
}
