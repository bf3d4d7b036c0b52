package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/a2a-failure/caddy-a2a-failure/internal/admin"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
)

func tasksCommand() *cobra.Command {
	var options adminOptions
	var after string
	var limit int
	command := &cobra.Command{
		Use:   "tasks [ID]",
		Short: "Lists the tasks that are being recovered, or tells what happened to one",
		Long: `Asks a running Caddy, which answers for every replica that shares its store.
ID is the task id that the caller has, or one from the list.`,
		Args:         cobra.MaximumNArgs(1),
		SilenceUsage: true,
		RunE: func(command *cobra.Command, args []string) error {
			path := admin.TasksPath
			query := url.Values{"after": {after}, "limit": {strconv.Itoa(limit)}}
			show := printList
			if len(args) > 0 {
				path = admin.TaskPath
				query = url.Values{"id": args}
				show = printStories
			}
			page, err := ask[admin.Page](&options, http.MethodGet, path, query)
			switch {
			case err != nil:
				return err
			case options.asJSON:
				return printJSON(command.OutOrStdout(), page)
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			show(table, page)
			return table.Flush()
		},
	}
	options.addFlags(command)
	command.Flags().IntVar(&limit, "limit", 100, "the most tasks on a page, up to 1000")
	command.Flags().StringVar(&after, "after", "", "where the page before has said to go on")
	return command
}

func stopCommand() *cobra.Command {
	var options adminOptions
	var all bool
	command := &cobra.Command{
		Use:   "stop ID | --all",
		Short: "Ends a task's recovery, or all that are under way",
		Long: `No further run starts, on any replica. The caller of a task that waits gets its failure.
A run that is under way is not canceled, and is the last.`,
		Args:         cobra.MaximumNArgs(1),
		SilenceUsage: true,
		RunE: func(command *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("give either a task's id or --all")
			}
			result, err := ask[admin.Stopped](&options, http.MethodPost, admin.StopPath, url.Values{"id": args, "all": {strconv.FormatBool(all)}})
			switch out := command.OutOrStdout(); {
			case err != nil:
			case options.asJSON:
				err = printJSON(out, result)
			case len(result.Stopped) == 0:
				_, err = fmt.Fprintln(out, noTasks)
			default:
				for _, id := range result.Stopped {
					_, err = fmt.Fprintln(out, "Stopped", cell(id))
				}
			}
			return err
		},
	}
	options.addFlags(command)
	command.Flags().BoolVar(&all, "all", false, "end every recovery")
	return command
}

const noTasks = "No task is being recovered."

// cell quotes a text that has anything but plain characters, since it may be anyone's.
func cell(text string) string {
	if quoted := strconv.Quote(text); quoted != `"`+text+`"` || strings.Contains(text, " ") {
		return quoted
	}
	return cmp.Or(text, "-")
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// row ignores errors, since the table reports them when it is flushed.
func row(table io.Writer, cells ...string) {
	for i := range cells {
		cells[i] = cell(cells[i])
	}
	_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
}

func printList(table io.Writer, page admin.Page) {
	if len(page.Tasks) == 0 {
		_, _ = fmt.Fprintln(table, noTasks)
		return
	}
	row(table, "TASK", "AGENT", "MESSAGE", "STATE", "RUNS", "LAST_RULE", "NEXT_RUN")
	for _, report := range page.Tasks {
		var runs int
		var rule string
		for _, run := range report.Runs {
			runs = run.Number
			rule = cmp.Or(run.Rule, rule)
		}
		row(table, report.ID, report.Agent, report.MessageID, report.State, strconv.Itoa(runs), rule, timeCell(report.NextRun))
	}
	if page.Next != "" {
		_, _ = fmt.Fprintln(table, "\nFor the next page, add --after", cell(page.Next))
	}
}

func printStories(table io.Writer, page admin.Page) {
	for _, report := range page.Tasks {
		row(table, "Task", report.ID)
		row(table, "Agent", report.Agent)
		row(table, "Message", report.MessageID)
		row(table, "Context", report.ContextID)
		_, _ = fmt.Fprintln(table)
		row(table, "RUN", "TASK_AT_AGENT", "UPSTREAM", "BEGAN", "ENDED", "CLASS", "RULE")
		for _, run := range report.Runs {
			row(table, strconv.Itoa(run.Number), run.TaskID, run.Upstream, timeCell(run.Began), timeCell(run.Ended), string(run.Class), run.Rule)
		}
		_, _ = fmt.Fprintf(table, "\n%s\n", endOf(report))
	}
}

func endOf(report recovery.Report) string {
	switch {
	case report.State == recovery.StateWaiting:
		return "Waiting: the next run is due at " + timeCell(report.NextRun)
	case report.State != "":
		return "Running: no read has shown an end yet"
	case report.Reason != "":
		return fmt.Sprintf("End: %s (reason: %s)", cell(report.End), cell(report.Reason))
	}
	return "End: " + cell(report.End)
}
