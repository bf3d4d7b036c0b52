package observe

import (
	"cmp"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// Decided records whether a failed attempt is retried, and why.
func (c *Call) Decided(run recovery.FailedRun, decision retry.Decision) {
	c.logRun(run, decision)
	if !decision.Retry {
		retriesSkipped.WithLabelValues(c.observer.agent, string(decision.Reason)).Inc()
		return
	}
	c.observer.board.add(run.Upstream, &tally{Retries: 1}, causeOf(run.Verdict))
	if span := trace.SpanFromContext(c.ctx); span.IsRecording() {
		span.AddEvent(namespace+".retry", trace.WithAttributes(
			attribute.Int("attempt", run.Number),
			attribute.String("reason", string(decision.Reason)),
			attribute.String("rule", run.Verdict.Rule),
			attribute.Int64("wait_ms", decision.Wait.Milliseconds()),
		))
	}
}

// FoundFailed logs a task that a read has shown as failed, unless its failure has been logged.
func (c *Call) FoundFailed(run recovery.FailedRun, reason retry.Reason) {
	if _, isLogged := c.observer.failedTasks.Get(shorten(cmp.Or(run.PublicID, run.TaskID))); !isLogged {
		run.Number = max(run.Number, 1)
		c.logRun(run, retry.Decision{Reason: reason})
	}
}

// logRun logs each run of a send at info, and a read only if it is retried.
func (c *Call) logRun(run recovery.FailedRun, decision retry.Decision) {
	s := c.snapshot()
	taskID := shorten(cmp.Or(run.PublicID, s.taskID, run.TaskID))
	level := zapcore.InfoLevel
	message := "not retrying"
	switch {
	case decision.Retry:
		message = "retrying"
	case run.IsRead:
		level = zapcore.DebugLevel
	default:
		c.observer.failedTasks.Put(taskID, struct{}{})
	}
	if entry := c.observer.logger.Check(level, message); entry != nil {
		entry.Write(append(failureFields(s, &a2a.Failure{Verdict: run.Verdict, TaskID: taskID}), zap.String("current_task_id", run.TaskID),
			zap.String("message_id", run.MessageID), zap.String("context_id", run.ContextID), zap.Int("attempt", run.Number),
			zap.String("upstream", run.Upstream), zap.String("reason", string(decision.Reason)), zap.Duration("wait", decision.Wait))...)
	}
}

// Retried logs the ids that a send's caller has been given at last, with the runs that failed before there were any.
func (c *Call) Retried(messageID string, where recovery.Location, failed []task.Run) {
	c.observer.logger.Info("a retried send was answered", zap.String("task_id", where.TaskID), zap.String("message_id", shorten(messageID)),
		zap.String("context_id", shorten(where.ContextID)), zap.Reflect("failed_runs", failed))
}
