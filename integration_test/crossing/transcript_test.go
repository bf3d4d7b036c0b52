package crossing

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

// This file writes down all that a case does, so that a change which should alter no behaviour can be seen not to.

var (
	update      = flag.Bool("update", false, "rewrite the transcripts in testdata")
	transcripts = flag.String("transcripts", "", "write the transcript of every case into this directory, to compare two commits with diff")
)

// samples are the cases whose transcripts are in testdata.
var samples = map[string]struct {
	options
	binding
	operation
	behaviour string
}{
	"a-class-is-added":           {nil, binding{jsonRPC, "0.3"}, send, "fails once"},
	"an-agent-is-down":           {options{redact, deduplicate}, binding{httpJSON, "1.0"}, send, "is down"},
	"a-stream-is-retried":        {options{retry}, binding{gRPC, "1.0"}, stream, "fails once"},
	"a-cut-is-followed":          {options{resume}, binding{jsonRPC, "1.0"}, stream, "cuts"},
	"a-poll-starts-a-new-run":    {options{recovers, balanced}, binding{httpJSON, "0.3"}, get, "fails once"},
	"a-silent-task-is-given-up":  {options{stall}, binding{httpJSON, "1.0"}, subscribe, "goes silent"},
	"a-hidden-failure-is-redone": {everything, binding{jsonRPC, "1.0"}, stream, "hides a failure"},
}

// The metrics are the process's, so these cases run one at a time, and before the parallel ones.
func TestTranscripts(t *testing.T) {
	registry := prometheus.NewRegistry()
	must(t, observe.Register(registry))
	for name, sample := range samples {
		behaviour := behaviours[slices.IndexFunc(behaviours, func(b *behaviour) bool { return b.name == sample.behaviour })]
		got := crossing{sample.options, sample.binding, sample.operation, behaviour}.transcript(t, registry)
		file := filepath.Join("testdata", name+".txt")
		if *update {
			must(t, os.WriteFile(file, []byte(got), 0o600))
		}
		want, err := os.ReadFile(file)
		must(t, err)
		if got != string(want) {
			t.Errorf("%s has changed; if that is meant, run this test with -update. It is now:\n%s", file, got)
		}
	}
	if *transcripts == "" {
		return
	}
	must(t, os.MkdirAll(*transcripts, 0o700))
	for _, set := range optionSets(true) {
		t.Run(set.String(), func(t *testing.T) {
			var all strings.Builder
			for c := range casesOf(set) {
				all.WriteString(c.transcript(t, registry))
			}
			must(t, os.WriteFile(filepath.Join(*transcripts, set.String()+".txt"), []byte(all.String()), 0o600))
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomToken matches the names that the proxy gives its calls, and the id and source line that Caddy gives an error.
var randomToken = regexp.MustCompile(`\b[A-Z2-7]{26}\b|\{id=\w+\} \S+ \(\S+\)`)

// transcript runs a case, and returns what the caller got, what the agent was asked, and what was stored, logged and counted.
func (c crossing) transcript(t *testing.T, registry *prometheus.Registry) string {
	var text strings.Builder
	line := func(format string, values ...any) { fmt.Fprintf(&text, format+"\n", values...) }
	line("# %s: %s", c.options, c)
	before := counters(t, registry)
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		caller := newSite(t, c.options, c.newAgent()).newCaller()
		c.check(t, caller)
		synctest.Wait()
		for _, a := range caller.answers {
			line("caller, by %v: %d %s, %s", a.at.Sub(began).Round(time.Millisecond), a.status, headerText(a.header), a.end)
			for piece := range strings.Lines(strings.TrimSpace(string(a.body) + "\n" + headerText(a.trailer))) {
				line("\t%s", printable(strings.TrimSuffix(piece, "\n")))
			}
		}
		for _, call := range caller.agent.calls {
			line("agent, at %v: %s %s on %s, %s %s", call.at.Sub(began).Round(time.Millisecond), call.operation, call.taskID, call.upstream, call.query, call.params.Raw)
		}
		stored := caller.storage.Records()
		for _, key := range slices.Sorted(maps.Keys(stored)) {
			line("stored in %s: %s", path.Base(path.Dir(key)), stored[key])
		}
		for _, entry := range caller.logs.All() {
			line("logged: %s %v", entry.Message, entry.ContextMap())
		}
	})
	after := counters(t, registry)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if after[name] != before[name] {
			line("counted: %s %v", name, after[name]-before[name])
		}
	}
	return randomToken.ReplaceAllString(strings.ReplaceAll(text.String(), largeText, "LARGE"), "TOKEN") + "\n"
}

func headerText(header http.Header) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fields = append(fields, name+": "+value)
		}
	}
	return strings.Join(fields, "; ")
}

// printable escapes protobuf's bytes, and leaves JSON as it is.
func printable(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func counters(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	families, err := registry.Gather()
	must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "caddy_a2a_failure_")
			for _, label := range series.GetLabel() {
				if label.GetName() != "agent" {
					name += " " + label.GetName() + "=" + label.GetValue()
				}
			}
			values[name] = series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return values
}
