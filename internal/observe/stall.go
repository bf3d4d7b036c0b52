package observe

import "go.uber.org/zap"

// Stalled records a task that has been given up for standing still.
func (o *Observer) Stalled(taskID string, isConfirmed bool) {
	cancel := "unconfirmed"
	if isConfirmed {
		cancel = "confirmed"
	}
	stalledTasks.WithLabelValues(o.agent, cancel).Inc()
	o.logger.Warn("gave up a task that has stalled", zap.String("task_id", shorten(taskID)), zap.String("cancel", cancel))
}
