package observe

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
)

// maxWarnings is the number of distinct messages that WarnOnce remembers and logs.
const maxWarnings = 64

// Observer writes one directive's logs and metrics. It is safe for concurrent use.
type Observer struct {
	agent  string
	logger *zap.Logger
	// callCounters caches the counter of each operation, to avoid hashing labels on every call.
	callCounters sync.Map
	// failureCounters caches the counters of each failureLabels, and taskCounters the counter of each taskLabels.
	failureCounters, taskCounters sync.Map
	board                         *Board
	// samples is nil unless unclassified failures are logged.
	samples *rate.Sometimes
	// failedTasks have had their last run logged.
	failedTasks recent.Table[struct{}]

	mu     sync.Mutex
	warned map[string]bool
	// unlogged has the causes that have been logged within a minute, and how many failures of each have come since.
	unlogged map[cause]int
	// problemLogs rate-limits warnings about unreadable messages, by reason and operation.
	problemLogs map[string]*rate.Sometimes
}

// New returns the Observer for the named agent.
func New(agent string, logger *zap.Logger) *Observer {
	return &Observer{
		agent:       agent,
		logger:      logger.With(zap.String("agent", agent)),
		board:       new(Board),
		unlogged:    map[cause]int{},
		warned:      map[string]bool{},
		problemLogs: map[string]*rate.Sometimes{},
	}
}

// UseBoard has the observer keep a board that it shares with the other directives of its name. Call it before o is used.
func (o *Observer) UseBoard(board *Board) {
	o.board = board
	o.startTaskCounters()
}

func (o *Observer) callCounter(operation a2a.Operation) prometheus.Counter {
	counter, known := o.callCounters.Load(operation)
	if !known {
		counter, _ = o.callCounters.LoadOrStore(operation, calls.WithLabelValues(o.agent, string(operation)))
	}
	return counter.(prometheus.Counter)
}

type failureLabels struct {
	operation a2a.Operation
	class     classify.Class
	source    classify.Source
	rule      string
}

func (o *Observer) countFailure(labels failureLabels) {
	counters, known := o.failureCounters.Load(labels)
	if !known {
		// The agent's own class and the default have no rule, and go by their source.
		rule := cmp.Or(labels.rule, string(labels.source))
		counters, _ = o.failureCounters.LoadOrStore(labels, [2]prometheus.Counter{
			failures.WithLabelValues(o.agent, string(labels.operation), string(labels.class), string(labels.source)),
			failuresByRule.WithLabelValues(o.agent, string(labels.class), rule),
		})
	}
	for _, counter := range counters.([2]prometheus.Counter) {
		counter.Inc()
	}
}

// WarnOnce logs a warning unless this Observer has already logged it, or has
// logged maxWarnings others.
func (o *Observer) WarnOnce(message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.warned[message] && len(o.warned) < maxWarnings {
		o.warned[message] = true
		o.logger.Warn(message)
	}
}

func (o *Observer) passedThrough(operation a2a.Operation, problem error) {
	reason := reasonFor(problem)
	passedThrough.WithLabelValues(o.agent, reason).Inc()

	o.onceAMinute(reason+" "+string(operation), func() {
		message := "a message passed through untouched"
		if errors.Is(problem, a2a.ErrNoPlace) {
			message = "a message had no place for an addition"
		}
		o.logger.Warn(message, zap.String("operation", string(operation)), zap.String("reason", reason), zap.Error(problem))
	})
}

func (o *Observer) onceAMinute(key string, log func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.problemLogs[key] == nil {
		o.problemLogs[key] = &rate.Sometimes{First: 1, Interval: time.Minute}
	}
	o.problemLogs[key].Do(log)
}

func reasonFor(problem error) string {
	switch {
	case errors.Is(problem, jsonscan.ErrTruncated):
		return "truncated"
	case errors.Is(problem, jsonscan.ErrTooDeep):
		return "too_deep"
	case errors.Is(problem, a2a.ErrTooLarge):
		return "too_large"
	case errors.Is(problem, a2a.ErrEncoding):
		return "encoding"
	case errors.Is(problem, a2a.ErrNoPlace):
		return "no_place"
	case errors.Is(problem, memory.ErrSpent):
		return "memory"
	}
	return "malformed"
}
