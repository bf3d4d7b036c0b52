// Package observe writes the module's metrics, log lines, access log fields,
// placeholders and trace attributes.
//
// No label has text of a caller's or an agent's choosing. Start with [Call], which is told of all that happens to one call.
package observe

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// The counters are global, because Caddy makes a new registry at each reload.
var (
	calls = counter("calls_total", "A2A calls.", "operation")

	tasks = counter("tasks_total", "Tasks that have ended, each counted once. A send that ends in an error has the state error.", "state", "class")

	failures = counter("failures_total", "Failed tasks and errors that callers got.", "operation", "class", "source")

	failuresByRule = counter("failures_by_rule_total", "Failures that callers got, by the rule that gave the class.", "class", "rule")

	retries = counter("retries_total", "Attempts after the first, by whether they succeeded.", "result")

	retriesSkipped = counter("retries_skipped_total", "Failed calls that were not retried although retry is on.", "reason")

	dryRunRetries = counter("dry_run_retries_total", "Failed calls under dry_run, by whether they would have been retried and why.", "retried", "reason")

	recoveredTasks = counter("recovered_tasks_total", "Tasks that failed after their caller knew the id, by how their recovery ended.", "result")

	savedSends = counter("saved_sends_total", "Non-blocking sends, by where they were saved for a new run.", "where")

	storageFaults = counter("storage_faults_total", "Storage calls that failed or hung, and records that could not be read.", "operation")

	passedThrough = counter("passed_through_total", "Messages that could not be read, or had no place for the class.", "reason")

	resumedStreams = counter("resumed_streams_total", "Cut streams that were followed with gets, by how that ended.", "result")

	stalledTasks = counter("stalled_tasks_total", "Tasks that were given up for standing still, by whether the agent confirmed the cancel.", "cancel")

	repeats = counter("repeats_total", "Sends that repeated an earlier one, or whose key could not be honoured, by what became of them.", "result")

	movedConversations = counter("moved_conversations_total", "Conversations that went on at another upstream, because their own had gone.")

	ownGets = counter("own_gets_total", "Gets that the proxy made itself.")

	heldBytes = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: "caddy", Subsystem: "a2a_failure", Name: "held_bytes", Help: "Bytes that calls hold and that count toward max_memory.",
	}, []string{"agent"})
)

// HeldBytes returns the gauge of the observer's agent.
func (o *Observer) HeldBytes() prometheus.Gauge { return heldBytes.WithLabelValues(o.agent) }

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	options := prometheus.CounterOpts{Namespace: "caddy", Subsystem: "a2a_failure", Name: name, Help: help}
	return prometheus.NewCounterVec(options, append([]string{"agent"}, labels...))
}

// Register exports the counters through registry. Every directive may call it.
func Register(registry prometheus.Registerer) error {
	for _, collector := range []prometheus.Collector{
		calls, tasks, failures, failuresByRule, retries, retriesSkipped, dryRunRetries, passedThrough, heldBytes,
		resumedStreams, ownGets, recoveredTasks, savedSends, storageFaults, stalledTasks, repeats, movedConversations, &gates,
	} {
		err := registry.Register(collector)
		if _, again := errors.AsType[prometheus.AlreadyRegisteredError](err); err != nil && !again {
			return err
		}
	}
	return nil
}
