package observe

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
)

// ResumeResult is how the following of a cut stream ended. Its value is a metric label.
type ResumeResult string

// The results. All but Finished and WouldResume give the caller an error.
const (
	Finished      ResumeResult = "finished"
	OutOfPatience ResumeResult = "patience"
	PastDeadline  ResumeResult = "deadline"
	Refused       ResumeResult = "refused"
	NotFound      ResumeResult = "not_found"
	AgentError    ResumeResult = "error"
	Unreadable    ResumeResult = "unreadable"
	Incomplete    ResumeResult = "incomplete"
	CallerLeft    ResumeResult = "caller_left"
	WouldResume   ResumeResult = "dry_run"
)

// OwnGet counts a get that the proxy makes itself.
func (c *Call) OwnGet() { ownGets.WithLabelValues(c.observer.agent).Inc() }

// Resumed records how the following of a cut stream ended. cause may be nil.
func (c *Call) Resumed(result ResumeResult, cause error) {
	resumedStreams.WithLabelValues(c.observer.agent, string(result)).Inc()
	s := c.snapshot()
	fields := []zap.Field{zap.String("operation", string(s.operation)), zap.String("task_id", s.taskID)}
	switch result {
	case WouldResume:
	case Finished:
		c.observer.logger.Info("resumed a stream", fields...)
	default:
		c.observer.logger.Warn("gave up resuming a stream", append(fields, zap.String("reason", string(result)), zap.Error(cause))...)
	}
	if span := trace.SpanFromContext(c.ctx); span.IsRecording() {
		span.AddEvent(namespace+".resume", trace.WithAttributes(attribute.String("result", string(result))))
	}
}
