package observe

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
)

var (
	waitingTasks = prometheus.NewDesc("caddy_a2a_failure_waiting_tasks", "Tasks that await a new run, as far as this process knows.", []string{"agent"}, nil)
	gateState    = prometheus.NewDesc("caddy_a2a_failure_gate_state", "How new runs start: 0 freely, 1 ramping up after an outage, 2 only as probes.", []string{"agent"}, nil)

	gates gateCollector
)

// gateCollector reads the gates at each scrape, since a wait can end with no event in this process.
type gateCollector struct {
	// watched has a *recovery.Gate for each *Observer. Two share one during a reload.
	watched sync.Map
}

// WatchGate exports a gate's gauges until stop is called.
func (o *Observer) WatchGate(gate *recovery.Gate) (stop func()) {
	gates.watched.Store(o, gate)
	return func() { gates.watched.Delete(o) }
}

// Describe implements [prometheus.Collector].
func (*gateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- waitingTasks
	out <- gateState
}

// Collect implements [prometheus.Collector].
func (c *gateCollector) Collect(out chan<- prometheus.Metric) {
	for agent, gate := range c.byAgent() {
		out <- prometheus.MustNewConstMetric(waitingTasks, prometheus.GaugeValue, float64(gate.waiting), agent)
		out <- prometheus.MustNewConstMetric(gateState, prometheus.GaugeValue, float64(gate.state), agent)
	}
}

// gateStatus stands for all gates of one agent.
type gateStatus struct {
	waiting int
	state   recovery.GateState
}

var gateNames = map[recovery.GateState]string{recovery.GateOpen: "open", recovery.GateRamping: "ramping", recovery.GateProbing: "probing"}

func (c *gateCollector) byAgent() map[string]gateStatus {
	agents := map[*recovery.Gate]string{}
	for observer, gate := range c.watched.Range {
		agents[gate.(*recovery.Gate)] = observer.(*Observer).agent
	}
	statuses := map[string]gateStatus{}
	for gate, agent := range agents {
		count, state := gate.Status()
		statuses[agent] = gateStatus{statuses[agent].waiting + count, max(statuses[agent].state, state)}
	}
	return statuses
}
