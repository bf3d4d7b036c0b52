package observe

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"FrobnicatorMisalignedException: code 4031 on line 12":      "FrobnicatorMisalignedException: code 4031 on line 12",
		"bad key sk-proj-abc123DEF456ghi789":                        "bad key [redacted]",
		"Authorization: Bearer abc.def.ghi failed":                  "Authorization: Bearer [redacted] failed",
		`{"api_key": "hunter", \"password\":\"x\"} token=abc&n=1`:   `{"api_key": "[redacted]", \"password\":\"[redacted]\"} token=[redacted]&n=1`,
		"postgres://u:p@db/x?y=1 refused ada@example.com, 10.0.0.7": "postgres://[redacted] refused [redacted], [redacted]",
		"card 4111 1111 1111 1111 declined":                         "card [redacted] declined",
	} {
		if got := masked(text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := masked(strings.Repeat("ab ", 83) + "sk-abc123DEF456ghi789 " + strings.Repeat("ab ", 9000)); len(got) > 520 || strings.Contains(got, "sk-") {
		t.Errorf("a long text became %s", got)
	}
}

func TestOneUnclassifiedFailureIsLoggedAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		o := New("sampled", zap.New(core))
		fail := func(text string, verdict classify.Verdict) {
			var call Call
			call.Begin(t.Context(), o)
			call.Failure(&a2a.Failure{Verdict: verdict, Text: text})
		}
		unknown := classify.Verdict{Class: classify.Internal, Source: classify.SourceDefault}
		fail("not asked for", unknown)
		o.SampleUnclassified()
		fail("", unknown)
		fail("a rule knew", classify.Verdict{Class: classify.Internal, Source: classify.SourceBuiltin})
		fail("a code knew", classify.Verdict{Class: classify.InvalidRequest, Source: classify.SourceCode})
		fail("first", unknown)
		fail("too soon", unknown)
		time.Sleep(time.Minute)
		fail("a bare -32603", classify.Verdict{Class: classify.Internal, Source: classify.SourceCode})
		var texts []string
		for _, entry := range logs.All() {
			texts = append(texts, fmt.Sprint(entry.ContextMap()["text"]))
		}
		if got := strings.Join(texts, "|"); got != "first|a bare -32603" {
			t.Errorf("logged %q", got)
		}
	})
}
