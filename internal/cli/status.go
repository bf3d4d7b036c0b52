package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/a2a-failure/caddy-a2a-failure/internal/admin"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

// maxShownUpstreams keeps an agent's status on one screen.
const maxShownUpstreams = 8

func statusCommand() *cobra.Command {
	var options adminOptions
	command := &cobra.Command{
		Use:   "status",
		Short: "Shows how many of each agent's tasks fail, and why",
		Long: `Asks a running Caddy what it has seen in the last five minutes and the last hour.
Each Caddy answers for itself.`,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			statuses, err := ask[admin.Statuses](&options, http.MethodGet, admin.StatusPath, nil)
			switch {
			case err != nil:
				return err
			case options.asJSON:
				return printJSON(command.OutOrStdout(), statuses)
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			printStatuses(table, statuses.Agents)
			return table.Flush()
		},
	}
	options.addFlags(command)
	return command
}

// printStatuses ignores errors, since the table reports them when it is flushed.
func printStatuses(table io.Writer, agents []observe.Status) {
	if len(agents) == 0 {
		_, _ = fmt.Fprintln(table, "This Caddy has no a2a_failure directive.")
	}
	for i, agent := range agents {
		if i > 0 {
			_, _ = fmt.Fprintln(table)
		}
		_, _ = fmt.Fprintln(table, headlineOf(agent))
		if len(agent.Upstreams) == 0 {
			_, _ = fmt.Fprintln(table, "No task has ended and no call has failed in the last hour.")
			continue
		}
		row(table, "UPSTREAM", "LAST", "ENDED", "FAILED", "RETRIES", "OTHER_ERRORS", "TOP_CAUSES")
		shown := agent.Upstreams[:min(len(agent.Upstreams), maxShownUpstreams)]
		for _, upstream := range shown {
			printWindow(table, cell(upstream.Upstream), "5m", upstream.FiveMinutes)
			printWindow(table, "", "1h", upstream.Hour)
		}
		if hidden := len(agent.Upstreams) - len(shown); hidden > 0 {
			_, _ = fmt.Fprintf(table, "--json shows %d more upstreams, with fewer failures.\n", hidden)
		}
	}
}

func headlineOf(agent observe.Status) string {
	parts := []string{"Agent " + cell(agent.Agent)}
	if agent.Gate != "" {
		parts = append(parts, "gate "+cell(agent.Gate), fmt.Sprint(agent.WaitingTasks, " tasks waiting"))
	}
	if agent.Store != "" {
		parts = append(parts, "store "+cell(agent.Store))
	}
	return strings.Join(parts, ", ")
}

func printWindow(table io.Writer, upstream, length string, window observe.Window) {
	failed := fmt.Sprint(window.Failed)
	if window.Failed > 0 {
		failed += fmt.Sprintf(" (%.0f%%)", 100*float64(window.Failed)/float64(window.Ended))
	}
	causes := "-"
	for i, why := range window.Causes {
		counted := fmt.Sprintf("%d %s/%s", why.Count, cell(string(why.Class)), cell(why.Rule))
		if i > 0 {
			counted = causes + ", " + counted
		}
		causes = counted
	}
	_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%d\t%d\t%s\n", upstream, length, window.Ended, failed, window.Retries, window.Errors, causes)
}
