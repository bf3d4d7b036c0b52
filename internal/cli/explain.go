package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

type explainOptions struct {
	configFile, name string
	asJSON           bool
}

func explainCommand() *cobra.Command {
	var options explainOptions
	command := &cobra.Command{
		Use:   "explain [--config FILE] [--name NAME] [--json] [FILE]",
		Short: "Says which class a failure gets, and why",
		Long: `Reads a failure's text, a response body or a captured event stream from FILE or
standard input, and classifies each failure in it as the proxy would.
HTTP headers above a body, as curl -i prints them, are read too.`,
		Args:         cobra.MaximumNArgs(1),
		SilenceUsage: true,
		RunE: func(command *cobra.Command, args []string) error {
			source := command.InOrStdin()
			if len(args) == 1 && args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return fmt.Errorf("%w; to explain a text, pipe it in", err)
				}
				defer func() { _ = file.Close() }()
				source = file
			}
			return options.explain(source, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	command.Flags().StringVarP(&options.configFile, "config", "c", "", "use the rules of this Caddyfile or JSON configuration")
	command.Flags().StringVar(&options.name, "name", "", "which directive's rules to use, if the configuration has several")
	command.Flags().BoolVar(&options.asJSON, "json", false, "print one JSON object for each failure")
	return command
}

func (o explainOptions) explain(source io.Reader, out, notes io.Writer) error {
	settings, err := loadDirective(o.configFile, o.name)
	if err != nil {
		return err
	}
	classifier, err := settings.Classifier()
	if err != nil {
		return err
	}
	input, err := readPasted(source)
	if err != nil {
		return err
	}
	response := a2a.Response{
		Classifier: classifier, Idempotent: settings.Retry != nil && settings.Retry.Idempotent,
		Limits: frame.Limits{Hold: settings.BufferLimit(), Max: settings.BufferLimit()}, Status: input.status, Header: input.header,
	}
	buffered := bufio.NewWriter(out)
	report := &printer{out: buffered, asJSON: o.asJSON}
	problem := findFailures(response, input, report.print)
	if problem == nil && report.noPlace {
		problem = a2a.ErrNoPlace
	}
	if problem != nil {
		_, _ = fmt.Fprintf(notes, "The proxy would pass some of this untouched: %v.\n", problem)
	}
	if report.count == 0 {
		if o.asJSON {
			out = notes // Every line of the output is a failure.
		}
		_, err := fmt.Fprintln(out, "No failure found: the input has no failed task and no error.")
		return err
	}
	return cmp.Or(report.err, buffered.Flush())
}

// printer writes each failure as it is found, since an input may hold millions.
type printer struct {
	out    io.Writer
	asJSON bool

	count   int
	noPlace bool
	err     error
}

func (p *printer) print(failure a2a.Failure) {
	if p.asJSON {
		p.err = cmp.Or(p.err, json.NewEncoder(p.out).Encode(explanationOf(failure)))
	} else {
		p.err = cmp.Or(p.err, explanationOf(failure).print(p.out, p.count > 0))
	}
	p.count++
	p.noPlace = p.noPlace || failure.NoPlace
}

// reading follows what a decoder reports.
type reading struct {
	found func(a2a.Failure)
	// takesForeign asks for the failures even if the first is no A2A error.
	takesForeign bool

	problem error
	// isA2A says that some message had a state, a reply or a failure.
	isA2A bool
	// failed says that there was a failure; foreign, that the first is no A2A error.
	failed, foreign bool
}

func (r *reading) note(event *a2a.Event) {
	for _, failure := range event.Failures {
		if !r.failed {
			r.failed = true
			r.foreign = failure.Foreign
		}
		if !r.foreign || r.takesForeign {
			r.found(failure)
		}
	}
	r.isA2A = r.isA2A || r.failed || event.Progress != a2a.Unstated || event.Output
	r.problem = cmp.Or(r.problem, event.Problem)
}

// read passes the input through a decoder as the proxy would.
func (r *reading) read(x a2a.Response, format frame.Format, input pasted) {
	x.Format = format
	decoder := x.Call.Dialect.ReadResponse(&x)
	defer decoder.Close()
	decoder.Feed(input.body)
	decoder.End(frame.Clean, nil)
	for event := decoder.Next(); event != nil; event = decoder.Next() {
		r.note(event)
	}
}

// findFailures reads the input as the answer to each kind of call in turn. If
// it is none, it is the text of a failed task. problem is why the proxy would
// pass some of it untouched.
func findFailures(x a2a.Response, input pasted, found func(a2a.Failure)) (problem error) {
	format := frame.Document
	if input.isStream() {
		format = frame.Events
	} else if input.header == nil {
		input.body = a2ajson.AsResponse(input.body)
	}
	var send *a2a.Call
	var asSend reading
	for _, call := range a2ajson.PossibleCalls() {
		call.Bound = true // The call is not known, so it may have named a task.
		x.Call = &call
		r := reading{found: found}
		r.read(x, format, input)
		if r.isA2A && !r.foreign {
			return r.problem
		}
		if call.Operation.Sends() {
			send = &call
			asSend = r
		}
	}
	switch {
	case asSend.foreign:
		x.Call = send // A gateway's error is safe to retry on a read, and may not be on a send.
		(&reading{found: found, takesForeign: true}).read(x, format, input)
		return asSend.problem
	case format == frame.Events, input.header != nil:
		return asSend.problem
	}
	failure, isEnvelope := a2ajson.ReadLoose(&x, input.body)
	if isEnvelope {
		return asSend.problem
	}
	found(failure)
	if asSend.problem != nil && a2ajson.MentionsState(input.body) {
		return fmt.Errorf("%w; it is read here as a failure's text", asSend.problem)
	}
	return nil
}

type explanation struct {
	Class       classify.Class  `json:"class"`
	Source      classify.Source `json:"source"`
	Rule        string          `json:"rule"`
	Matched     string          `json:"matched,omitempty"`
	WaitSeconds float64         `json:"wait_seconds,omitempty"`
	TaskID      string          `json:"task_id,omitempty"`
	Retryable   bool            `json:"retryable"`
	Advice      string          `json:"advice"`

	wait string
}

func explanationOf(f a2a.Failure) explanation {
	e := explanation{
		Class: f.Class, Source: f.Source, Rule: f.Rule, Matched: f.Matched, WaitSeconds: f.Wait.Seconds(),
		TaskID: f.TaskID, Retryable: f.Class.Retryable(), Advice: f.Advice(),
	}
	if f.Wait > 0 {
		e.wait = f.Wait.String()
	}
	return e
}

func (e explanation) print(out io.Writer, separate bool) error {
	var text strings.Builder
	if separate {
		text.WriteByte('\n')
	}
	for _, row := range [][2]string{
		{"task", printable(e.TaskID)}, {"class", string(e.Class)}, {"source", string(e.Source)}, {"rule", e.Rule},
		{"matched", printable(e.Matched)}, {"wait", e.wait}, {"caller", e.Advice},
	} {
		if row[1] != "" {
			fmt.Fprintf(&text, "%-8s %s\n", row[0]+":", row[1])
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// printable keeps an agent's words on one line, and its escapes off the terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || r >= 0x7f && r <= 0x9f }), " ")
}
