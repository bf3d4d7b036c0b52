package observe

import (
	"strconv"

	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// Recovered records how a task's recovery ended.
func (c *Call) Recovered(record *task.Record, result recovery.Result) {
	recoveredTasks.WithLabelValues(c.observer.agent, string(result)).Inc()
	s := c.snapshot()
	c.observer.logger.Info("a recovery ended", zap.String("task_id", s.taskID), zap.String("current_task_id", s.currentTaskID),
		zap.String("message_id", record.MessageID), zap.String("context_id", record.PublicContext), zap.String("result", string(result)))
}

// NotRunAgain logs why a saved send cannot be made, at most once a minute.
func (c *Call) NotRunAgain(cause error) {
	c.observer.onceAMinute("not run again", func() {
		c.observer.logger.Warn("a task cannot be run again as its sender", zap.String("task_id", c.snapshot().taskID), zap.Error(cause))
	})
}

// CurrentTask records the agent's id for a task that has been run again.
func (c *Call) CurrentTask(id string) { c.update(func(s *summary) { s.currentTaskID = shorten(id) }) }

// SavedSend counts a non-blocking send by where it was saved.
func (c *Call) SavedSend(where task.Place) {
	savedSends.WithLabelValues(c.observer.agent, string(where)).Inc()
}

// Evicted logs that a saved send has made room for another, at most once a minute.
func (o *Observer) Evicted(where task.Place) {
	o.onceAMinute("evicted "+string(where), func() {
		o.logger.Warn("dropped the oldest saved send, since they fill half of max_memory; its task cannot be run again", zap.String("where", string(where)))
	})
}

// WouldDecide counts a decision that dry_run does not act on.
func (c *Call) WouldDecide(decision retry.Decision) {
	dryRunRetries.WithLabelValues(c.observer.agent, strconv.FormatBool(decision.Retry), string(decision.Reason)).Inc()
}

// StorageFault counts a fault, and logs at most one a minute for each operation.
func (o *Observer) StorageFault(operation string, err error) {
	storageFaults.WithLabelValues(o.agent, operation).Inc()
	o.board.noteStoreFault()
	o.onceAMinute("storage "+operation, func() {
		o.logger.Error("the storage for recovery failed", zap.String("operation", operation), zap.Error(err))
	})
}
