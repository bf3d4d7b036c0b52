package observe

import (
	"context"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

const (
	// namespace names the access log's field, and prefixes span attributes.
	namespace = "a2a_failure"
	// maxLoggedText bounds a failure's text, and a task id, which a caller may choose.
	maxLoggedText = 512
)

// Call is the record of one call. It is safe for concurrent use.
type Call struct {
	observer *Observer
	ctx      context.Context
	// hasEnded says that the end of the call's task has been counted. Only [Call.Ends] uses it, one event at a time.
	hasEnded bool

	mu      sync.Mutex
	summary summary
}

// summary holds the values that the access log, the placeholders and the span share.
type summary struct {
	operation a2a.Operation
	taskID    string
	// currentTaskID is the agent's id, if the task has been run again.
	currentTaskID string
	verdict       classify.Verdict
	attempts      int
}

// stringFields yields the name and value of each field but attempts.
func (s *summary) stringFields(yield func(name, value string) bool) {
	for _, field := range [...][2]string{
		{"operation", string(s.operation)}, {"task_id", s.taskID}, {"current_task_id", s.currentTaskID},
		{"class", string(s.verdict.Class)}, {"source", string(s.verdict.Source)}, {"rule", s.verdict.Rule},
	} {
		if !yield(field[0], field[1]) {
			return
		}
	}
}

// Begin starts the record of the call whose request has ctx. Call it on the
// request's goroutine.
func (c *Call) Begin(ctx context.Context, observer *Observer) {
	c.observer = observer
	c.ctx = ctx
	c.summary.attempts = 1
	addPlaceholders(ctx, c.placeholder)
}

// ForOwnGet returns the record of a get that the proxy makes in the caller's place. What is decided
// about that get is logged and counted, but does not show in the access log or the placeholders of the caller's call.
func (c *Call) ForOwnGet(taskID string) *Call {
	return &Call{observer: c.observer, ctx: c.ctx, summary: summary{operation: a2a.Get, taskID: shorten(taskID), attempts: 1}}
}

// Recognised counts the call, once it is known to be A2A.
func (c *Call) Recognised(call *a2a.Call) {
	c.observer.callCounter(call.Operation).Inc()
	c.update(func(s *summary) {
		s.operation = call.Operation
		s.taskID = shorten(call.TaskID)
	})
}

// Task records the id of the task that the caller receives.
func (c *Call) Task(id string) { c.update(func(s *summary) { s.taskID = shorten(id) }) }

// Attempt records the start of a retry. The first attempt is number 1.
func (c *Call) Attempt(number int) { c.update(func(s *summary) { s.attempts = number }) }

// RetryEnded counts a retry as a success or a failure.
func (c *Call) RetryEnded(failed bool) {
	result := "success"
	if failed {
		result = "failure"
	}
	retries.WithLabelValues(c.observer.agent, result).Inc()
}

// Failure records a failure that is sent to the caller.
func (c *Call) Failure(failure *a2a.Failure) {
	s := c.update(func(s *summary) { s.verdict = failure.Verdict })
	c.observer.countFailure(failureLabels{s.operation, failure.Class, failure.Source, failure.Rule})
	c.sample(s, failure)
	if failure.NoPlace {
		c.observer.passedThrough(s.operation, a2a.ErrNoPlace)
	}
	if entry := c.observer.logger.Check(zapcore.DebugLevel, "classified a failure"); entry != nil {
		entry.Write(append(failureFields(s, failure), zap.String("text", shorten(failure.Text)))...)
	}
}

// Fault logs an upstream error. The module writes the error response itself, so Caddy does not log it.
func (c *Call) Fault(fault classify.Fault, cause error) {
	c.observer.logger.Error("no answer from the agent",
		zap.String("operation", string(c.snapshot().operation)), zap.String("fault", string(fault)), zap.Error(cause))
}

// PassedThrough records a message that could not be read.
func (c *Call) PassedThrough(problem error) {
	c.observer.passedThrough(c.snapshot().operation, problem)
}

// End adds the record to the access log and the span. Call it on the request's goroutine.
func (c *Call) End() {
	s := c.snapshot()
	if s.operation == "" {
		return
	}
	if server, ok := c.ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); ok && server.Logs != nil {
		if fields, ok := c.ctx.Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
			fields.Set(zap.Object(namespace, c))
		}
	}
	if span := trace.SpanFromContext(c.ctx); span.IsRecording() {
		span.SetAttributes(attribute.String(namespace+".agent", c.observer.agent), attribute.Int(namespace+".attempts", s.attempts))
		for name, value := range s.stringFields {
			if value != "" {
				span.SetAttributes(attribute.String(namespace+"."+name, value))
			}
		}
	}
}

// MarshalLogObject writes the access log's field.
func (c *Call) MarshalLogObject(out zapcore.ObjectEncoder) error {
	s := c.snapshot()
	out.AddString("agent", c.observer.agent)
	for name, value := range s.stringFields {
		if value != "" {
			out.AddString(name, value)
		}
	}
	out.AddInt("attempts", s.attempts)
	return nil
}

func (c *Call) update(change func(*summary)) summary {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.summary)
	return c.summary
}

func (c *Call) snapshot() summary { return c.update(func(*summary) {}) }

func failureFields(s summary, failure *a2a.Failure) []zap.Field {
	return []zap.Field{
		zap.String("operation", string(s.operation)),
		zap.String("task_id", shorten(failure.TaskID)),
		zap.String("class", string(failure.Class)),
		zap.String("source", string(failure.Source)),
		zap.String("rule", failure.Rule),
	}
}

// shorten keeps both ends, since a traceback names its cause last.
func shorten(text string) string {
	if len(text) <= maxLoggedText {
		return text
	}
	return strings.ToValidUTF8(text[:maxLoggedText/2]+" … "+text[len(text)-maxLoggedText/2:], "")
}
