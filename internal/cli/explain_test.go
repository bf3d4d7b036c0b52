package cli

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"

	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
)

const failedTask = `{"id":"t","status":{"state":"failed","message":{"parts":[{"text":"Rate limit reached. Try again in 2s."}]}}}`

func explain(input io.Reader) (summary string, err error) {
	var out strings.Builder
	err = explainOptions{asJSON: true}.explain(input, &out, io.Discard)
	for line := range strings.Lines(out.String()) {
		summary += gjson.Get(line, "[class,source,wait_seconds]").Raw
	}
	return summary, err
}

func TestExplainReadsWhatPeoplePaste(t *testing.T) {
	const limited = `["transient","builtin",2]`
	for input, want := range map[string]string{
		"Rate limit reached. Try again in 2s.\n":                 limited,
		"data: rate limit reached, try again in 2s":              limited,
		`{"error":{"message":"no","code":"insufficient_quota"}}`: `["budget-exhausted","builtin"]`,
		`{"error":{"code":400,"message":"API key not valid"}}`:   `["internal","builtin"]`,
		failedTask: limited,
		`{"jsonrpc":"2.0","result":{"task":` + failedTask + `}}`:         limited,
		`{"tasks":[` + failedTask + `,` + failedTask + `]}`:              limited + limited,
		`{"jsonrpc":"2.0","error":{"code":-32001,"message":"no"}}`:       `["invalid-request","code"]`,
		`{"code":-32602,"message":"no"}`:                                 `["invalid-request","code"]`,
		`{"error":{"code":503,"status":"UNAVAILABLE","message":""}}`:     `["transient","code"]`,
		": ping\n\nid: 1\ndata: {\"task\":" + failedTask + "}\n":         limited,
		"event: error\ndata: {\"message\":\"overloaded\"}\n\n":           `["transient","builtin"]`,
		"HTTP/1.1 100 Continue\n\nHTTP/2 200 \ndate: x\n\n" + failedTask: limited,
		"HTTP/1.1 503 Service Unavailable\nRetry-After: 7\n\n<html>":     `["transient","code",7]`,
		"HTTP/1.1 403 Forbidden\n":                                       `["policy-refusal","code"]`,
		`{"id":"t","status":{"state":"completed"},"x":"rate limit"}`:     "",
		`{"state":"failed","message":{"parts":[{"text":"overloaded"}]}}`: `["transient","builtin"]`,
		"HTTP/1.1 502 Bad Gateway\n\n<html>":                             `["internal","code"]`,
		"HTTP/1.1 504 Gateway Timeout\n":                                 `["budget-exhausted","code"]`,
		`{"tasks":[]}`:                                                   "",
		`{"jsonrpc":"2.0","result":{"x":"rate limit"}}`:                  "",
	} {
		windows := strings.ReplaceAll(input, "\n", "\r\n")
		variants := []string{input, windows, "\ufeff" + input, "```json\n" + input + "\n```\n"}
		for _, bom := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
				wide, _ := unicode.UTF16(order, bom).NewEncoder().String(windows)
				variants = append(variants, wide)
			}
		}
		for _, variant := range variants {
			if got, err := explain(strings.NewReader(variant)); got != want || err != nil {
				t.Errorf("%q: got %s, %v; want %s", variant, got, err, want)
				break
			}
		}
	}
}

func TestExplainRefusesEmptyAndHugeInput(t *testing.T) {
	for input, want := range map[string]string{"": "empty", "\ufeff \r\n": "empty", strings.Repeat("x", maxInput+1): "64 MiB"} {
		if _, err := explain(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.9q: got %v, want %q", input, err, want)
		}
	}
}

// lineCounter is an output that keeps nothing.
type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

func TestExplainTakesMemoryInProportion(t *testing.T) {
	for name, c := range map[string]struct {
		input    string
		failures lineCounter
	}{
		"many heads":    {strings.Repeat("HTTP/1.1 100 Continue\n\n", 10000) + failedTask, 1},
		"many failures": {`{"tasks":[` + strings.Repeat(failedTask+",", 1999) + failedTask + `]}`, 2000},
		"a long name":   {`{"status":{"state":4},"metadata":{"` + strings.Repeat("n", 16000) + `error":[` + strings.Repeat("1,", 8000) + `1]}}`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var lines lineCounter
			var err error
			// Most of this is for the race detector, which empties the pools of package regexp.
			alloctest.Check(t, len(c.input), 1024, func() {
				err = explainOptions{asJSON: true}.explain(strings.NewReader(c.input), &lines, io.Discard)
			})
			if lines != c.failures || err != nil {
				t.Errorf("got %d failures and %v, want %d", lines, err, c.failures)
			}
		})
	}
}

func TestExplainSaysWhenTheClassHasNoPlace(t *testing.T) {
	var out, notes strings.Builder
	err := explainOptions{}.explain(strings.NewReader(`{"status":{"state":4,"message":{"metadata":[1]}}}`), &out, &notes)
	if err != nil || !strings.Contains(out.String(), "internal") || !strings.Contains(notes.String(), "would delete") {
		t.Errorf("got %q, %q, %v", &out, &notes, err)
	}
}

func TestExplainReadsAWordlessFailuresArtifact(t *testing.T) {
	const task = `{"id":"t","status":{"state":"failed"},"artifacts":[{"parts":[{"text":"Rate limit reached. Try again in 2s."}]}]}`
	if got, err := explain(strings.NewReader(task)); got != `["transient","builtin",2]` || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
