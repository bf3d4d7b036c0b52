package observe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// The counters are global, so each fixture has an agent name of its own.
var fixtures atomic.Int64

type fixture struct {
	*Observer
	t    *testing.T
	logs *observer.ObservedLogs
}

func newFixture(t *testing.T) fixture {
	core, logs := observer.New(zapcore.DebugLevel)
	return fixture{New(fmt.Sprint("agent-", fixtures.Add(1)), zap.New(core)), t, logs}
}

func (f fixture) begin(ctx context.Context, operation, taskID string) *Call {
	call := new(Call)
	call.Begin(ctx, f.Observer)
	call.Recognised(newCall(operation, taskID))
	return call
}

// checkMetrics compares all of the agent's series, as a new registry exports them.
func (f fixture) checkMetrics(want map[string]float64) {
	f.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	if err := Register(registry); err != nil {
		f.t.Fatal(err)
	}
	families, err := registry.Gather()
	if err != nil {
		f.t.Fatal(err)
	}
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			series, agent := family.GetName(), ""
			for _, label := range metric.GetLabel() {
				if label.GetName() == "agent" {
					agent = label.GetValue()
				} else {
					series += " " + label.GetName() + "=" + label.GetValue()
				}
			}
			if agent == f.agent {
				got[series] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			}
		}
	}
	if !maps.Equal(got, want) {
		f.t.Errorf("metrics:\n got %v\nwant %v", got, want)
	}
}

// checkLogs compares the entries logged since the last check.
func (f fixture) checkLogs(want ...string) {
	f.t.Helper()
	var got []string
	for _, entry := range f.logs.TakeAll() {
		fields := entry.ContextMap()
		if fields["agent"] != f.agent {
			f.t.Errorf("%q has agent %v", entry.Message, fields["agent"])
		}
		delete(fields, "agent")
		got = append(got, fmt.Sprintf("%s %s %v", entry.Level, entry.Message, fields))
	}
	if !reflect.DeepEqual(got, want) {
		f.t.Errorf("logs:\n got %q\nwant %q", got, want)
	}
}

// failTwice records a call that is retried once and then fails.
func failTwice(call *Call) {
	failed := func(id string, number int) recovery.FailedRun {
		return recovery.FailedRun{Run: task.Run{Number: number, TaskID: id, Upstream: "agent:1"}, MessageID: "m", ContextID: "c", Verdict: rateLimited("", "").Verdict}
	}
	call.Decided(failed("t1", 1), retry.Decision{Retry: true, Reason: retry.BeforeOutput, Wait: time.Second})
	call.Attempt(2)
	call.RetryEnded(true)
	last := rateLimited("t2", "slow down")
	call.Decided(failed("t2", 2), retry.Decision{Reason: retry.NoAttemptsLeft})
	call.Task("t2")
	call.Failure(last)
}

func TestMetrics(t *testing.T) {
	f := newFixture(t)
	failTwice(f.begin(t.Context(), "send", ""))
	f.begin(t.Context(), "send", "")
	f.begin(t.Context(), "get", "t3").RetryEnded(false)
	f.HeldBytes().Add(300)
	f.checkMetrics(map[string]float64{
		"caddy_a2a_failure_calls_total operation=send":                                   2,
		"caddy_a2a_failure_calls_total operation=get":                                    1,
		"caddy_a2a_failure_failures_total class=transient operation=send source=builtin": 1,
		"caddy_a2a_failure_failures_by_rule_total class=transient rule=rate-limit":       1,
		"caddy_a2a_failure_retries_total result=failure":                                 1,
		"caddy_a2a_failure_retries_total result=success":                                 1,
		"caddy_a2a_failure_retries_skipped_total reason=attempts_exhausted":              1,
		"caddy_a2a_failure_held_bytes":                                                   300,
	})
}

func TestRegisterAllowsRepeatsButNotConflicts(t *testing.T) {
	registry := prometheus.NewRegistry()
	if err := errors.Join(Register(registry), Register(registry)); err != nil {
		t.Error(err)
	}
	registry = prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounter(prometheus.CounterOpts{Name: "caddy_a2a_failure_calls_total"}))
	if Register(registry) == nil {
		t.Error("a conflicting metric was not reported")
	}
}

func TestLogLines(t *testing.T) {
	f := newFixture(t)
	call := f.begin(t.Context(), "send", "")
	failTwice(call)
	call.Fault(classify.Unreachable, errors.New("refused"))
	f.checkLogs(
		"info retrying map[attempt:1 class:transient context_id:c current_task_id:t1 message_id:m operation:send reason:before_output rule:rate-limit source:builtin task_id:t1 upstream:agent:1 wait:1s]",
		"info not retrying map[attempt:2 class:transient context_id:c current_task_id:t2 message_id:m operation:send reason:attempts_exhausted rule:rate-limit source:builtin task_id:t2 upstream:agent:1 wait:0s]",
		"debug classified a failure map[class:transient operation:send rule:rate-limit source:builtin task_id:t2 text:slow down]",
		"error no answer from the agent map[error:refused fault:unreachable operation:send]",
	)
}

func TestPassedThroughReasons(t *testing.T) {
	for reason, problem := range map[string]error{
		"truncated": jsonscan.ErrTruncated, "too_deep": jsonscan.ErrTooDeep, "malformed": jsonscan.ErrSyntax,
		"too_large": errTooLarge, "encoding": errEncoding, "no_place": errNoPlace, "memory": memory.ErrSpent,
	} {
		f := newFixture(t)
		f.begin(t.Context(), "get", "").PassedThrough(fmt.Errorf("wrapped: %w", problem))
		f.checkMetrics(map[string]float64{
			"caddy_a2a_failure_calls_total operation=get":             1,
			"caddy_a2a_failure_passed_through_total reason=" + reason: 1,
		})
	}
}

func TestAFailureWithNoPlaceForItsClassWarns(t *testing.T) {
	f := newFixture(t)
	f.begin(t.Context(), "send", "").Failure(failureWithNoPlace())
	f.checkLogs(
		"warn a message had no place for an addition map[error:"+errNoPlace.Error()+" operation:send reason:no_place]",
		"debug classified a failure map[class:transient operation:send rule:rate-limit source:builtin task_id: text:]",
	)
}

func TestWarningsAreLimitedToOneAMinuteForEachReasonAndOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const warning = "warn a message passed through untouched "
		const malformedSend = warning + "map[error:malformed JSON operation:send reason:malformed]"
		f := newFixture(t)
		send, get := f.begin(t.Context(), "send", ""), f.begin(t.Context(), "get", "")
		send.PassedThrough(jsonscan.ErrSyntax)
		f.checkLogs(malformedSend)

		time.Sleep(59 * time.Second) // on synctest's fake clock
		send.PassedThrough(jsonscan.ErrSyntax)
		send.PassedThrough(jsonscan.ErrTruncated)
		get.PassedThrough(jsonscan.ErrSyntax)
		f.checkLogs(
			warning+"map[error:truncated JSON operation:send reason:truncated]",
			warning+"map[error:malformed JSON operation:get reason:malformed]",
		)

		time.Sleep(time.Second)
		send.PassedThrough(jsonscan.ErrSyntax)
		f.checkLogs(malformedSend)
		f.checkMetrics(map[string]float64{
			"caddy_a2a_failure_calls_total operation=send":            1,
			"caddy_a2a_failure_calls_total operation=get":             1,
			"caddy_a2a_failure_passed_through_total reason=malformed": 4,
			"caddy_a2a_failure_passed_through_total reason=truncated": 1,
		})
	})
}

func TestWarnOnceSkipsRepeatsAndIsBounded(t *testing.T) {
	f := newFixture(t)
	var want []string
	for i := range 2 * maxWarnings {
		f.WarnOnce(fmt.Sprint(i))
		f.WarnOnce(fmt.Sprint(i))
		if i < maxWarnings {
			want = append(want, fmt.Sprintf("warn %d map[]", i))
		}
	}
	f.checkLogs(want...)
	if len(f.warned) != maxWarnings {
		t.Errorf("%d messages are remembered, want %d", len(f.warned), maxWarnings)
	}
}

func TestPlaceholders(t *testing.T) {
	const template = "{http.a2a_failure.operation},{http.a2a_failure.task_id},{http.a2a_failure.class}," +
		"{http.a2a_failure.source},{http.a2a_failure.rule},{http.a2a_failure.attempts},{http.a2a_failure.typo},{other}"
	f := newFixture(t)
	for want, record := range map[string]func(context.Context){
		",,,,,,,{other}": NoCall,
		"get,t1,,,,1,{http.a2a_failure.typo},{other}":                            func(ctx context.Context) { f.begin(ctx, "get", "t1") },
		"send,t2,transient,builtin,rate-limit,2,{http.a2a_failure.typo},{other}": func(ctx context.Context) { failTwice(f.begin(ctx, "send", "")) },
	} {
		replacer := caddy.NewEmptyReplacer()
		record(context.WithValue(t.Context(), caddy.ReplacerCtxKey, replacer))
		if got := replacer.ReplaceKnown(template, ""); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyAnA2ACallOnALoggingServerSetsTheAccessLogField(t *testing.T) {
	for _, c := range []struct {
		name       string
		logs       *caddyhttp.ServerLogConfig
		isA2A, set bool
	}{
		{"an A2A call", new(caddyhttp.ServerLogConfig), true, true},
		{"another request", new(caddyhttp.ServerLogConfig), false, false},
		{"no access log", nil, true, false},
	} {
		got, want := new(caddyhttp.ExtraLogFields), new(caddyhttp.ExtraLogFields)
		ctx := context.WithValue(t.Context(), caddyhttp.ServerCtxKey, &caddyhttp.Server{Logs: c.logs})
		call := new(Call)
		call.Begin(context.WithValue(ctx, caddyhttp.ExtraLogFieldsCtxKey, got), newFixture(t).Observer)
		if c.isA2A {
			call.Recognised(newCall("send", ""))
		}
		call.End()
		if c.set {
			want.Set(zap.Object("a2a_failure", call))
		}
		// Caddy has no accessor for the fields. The first case fails if they are renamed.
		fieldsOf := func(extra *caddyhttp.ExtraLogFields) string {
			return fmt.Sprint(reflect.ValueOf(extra).Elem().FieldByName("fields"))
		}
		if fieldsOf(got) != fieldsOf(want) || strings.Contains(fieldsOf(got), "a2a_failure") != c.set {
			t.Errorf("%s: got %s, want %s", c.name, fieldsOf(got), fieldsOf(want))
		}
	}
}

func accessLogField(t *testing.T, call *Call) map[string]any {
	t.Helper()
	out := zapcore.NewMapObjectEncoder()
	if err := call.MarshalLogObject(out); err != nil {
		t.Fatal(err)
	}
	return out.Fields
}

func TestAccessLogFieldOmitsEmptyValues(t *testing.T) {
	f := newFixture(t)
	call := f.begin(t.Context(), "send", "")
	want := map[string]any{"agent": f.agent, "operation": "send", "attempts": 1}
	if got := accessLogField(t, call); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	failTwice(call)
	maps.Copy(want, map[string]any{"attempts": 2, "task_id": "t2", "class": "transient", "source": "builtin", "rule": "rate-limit"})
	if got := accessLogField(t, call); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// recordingSpan keeps attributes by name, and those of an event under "event/name".
type recordingSpan struct {
	noop.Span
	values map[string]any
}

func (recordingSpan) IsRecording() bool { return true }

func (s recordingSpan) SetAttributes(attributes ...attribute.KeyValue) {
	for _, a := range attributes {
		s.values[string(a.Key)] = a.Value.AsInterface()
	}
}

func (s recordingSpan) AddEvent(name string, options ...trace.EventOption) {
	event := trace.NewEventConfig(options...)
	for _, a := range event.Attributes() {
		s.values[name+"/"+string(a.Key)] = a.Value.AsInterface()
	}
}

func TestSpanGetsAttributesAndARetryEvent(t *testing.T) {
	f, span := newFixture(t), recordingSpan{values: map[string]any{}}
	call := f.begin(trace.ContextWithSpan(t.Context(), span), "send", "")
	failTwice(call)
	call.End()
	want := map[string]any{
		"a2a_failure.agent": f.agent, "a2a_failure.operation": "send", "a2a_failure.task_id": "t2", "a2a_failure.attempts": int64(2),
		"a2a_failure.class": "transient", "a2a_failure.source": "builtin", "a2a_failure.rule": "rate-limit",
		"a2a_failure.retry/attempt": int64(1), "a2a_failure.retry/reason": "before_output",
		"a2a_failure.retry/rule": "rate-limit", "a2a_failure.retry/wait_ms": int64(1000),
	}
	if !maps.Equal(span.values, want) {
		t.Errorf("got %v\nwant %v", span.values, want)
	}
}

func TestLongTextsAndTaskIDsAreShortened(t *testing.T) {
	repeat := strings.Repeat
	for text, want := range map[string]string{
		repeat("a", 512): repeat("a", 512),
		repeat("a", 256) + "b" + repeat("c", 256): repeat("a", 256) + " … " + repeat("c", 256),
		repeat("限", 1000):                         repeat("限", 85) + " … " + repeat("限", 85), // Both cuts split a character.
	} {
		f := newFixture(t)
		call := f.begin(t.Context(), "get", text)
		requested := accessLogField(t, call)["task_id"]
		call.Task(text)
		call.Failure(rateLimited(text, text))
		logged := f.logs.All()[0].ContextMap()
		for name, got := range map[string]any{
			"the request's task id": requested, "the response's task id": accessLogField(t, call)["task_id"],
			"the failure's task id": logged["task_id"], "the failure's text": logged["text"],
		} {
			if got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}
