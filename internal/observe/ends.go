package observe

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// This file counts each task's end once, however often it is read, and sums the failures up in the log.

// Sighting says where an event has been seen.
type Sighting struct {
	Call *a2a.Call
	// TaskID is the id by which the caller knows the call's task, if it has one.
	TaskID, Upstream string
	// IsReply says that the agent has answered with a message and no task. IsOwn says that the proxy has written the response.
	IsReply, IsOwn bool
}

// stateError is the label of a send that has ended in an error.
const stateError = "error"

var stateLabels = map[a2a.State]string{a2a.Completed: "completed", a2a.Failed: "failed", a2a.Canceled: "canceled", a2a.Rejected: "rejected"}

// Ends takes an event that a caller gets, and counts the ends in it that this process has not seen before.
func (c *Call) Ends(event *a2a.Event, seen Sighting) {
	o := c.observer
	call := seen.Call
	failure := event.Failure()
	switch {
	case event.Error() != nil && !call.Operation.Sends():
		o.noteFailure(seen.Upstream, failure, &tally{Errors: 1})
	case call.Operation == a2a.List:
		for i := range event.Failures {
			o.endOnce(event.Failures[i].TaskID, seen.Upstream, stateLabels[a2a.Failed], &event.Failures[i])
		}
		for _, task := range event.Ended {
			if task.State != a2a.Failed {
				o.endOnce(task.ID, seen.Upstream, stateLabels[task.State], nil)
			}
		}
	case c.hasEnded:
	case event.Error() != nil:
		c.hasEnded = true
		if failure.Outcome == classify.Answered && call.TaskID == "" && seen.TaskID != "" {
			o.board.ended.Put(endKey(seen.TaskID, seen.Upstream), true) // Some agents show the same failure again as a failed task.
		}
		o.end(seen.Upstream, stateError, failure)
	case seen.IsReply && call.Operation.Sends():
		c.hasEnded = true
		o.end(seen.Upstream, stateLabels[a2a.Completed], nil)
	case failure != nil, event.State.IsTerminal() && event.State != a2a.Failed:
		c.hasEnded = true
		if call.IsNewSend() && !seen.IsOwn && a2a.MayBeReused(seen.TaskID) {
			o.board.ended.Put(endKey(seen.TaskID, seen.Upstream), false) // An earlier task may have had the id.
		}
		state := a2a.Failed
		if failure == nil {
			state = event.State
		}
		o.endOnce(cmp.Or(seen.TaskID, call.TaskID), seen.Upstream, stateLabels[state], failure)
	}
}

// endKey tells apart the tasks of upstreams that each count their ids.
func endKey(taskID, upstream string) string {
	if a2a.MayBeReused(taskID) {
		return taskID + " " + upstream
	}
	return taskID
}

func (o *Observer) endOnce(taskID, upstream, state string, failure *a2a.Failure) {
	wasCounted, _ := o.board.ended.Swap(endKey(taskID, upstream), true)
	if !wasCounted {
		o.end(upstream, state, failure)
	}
}

// end counts a task. failure is nil unless it has failed.
func (o *Observer) end(upstream, state string, failure *a2a.Failure) {
	if failure == nil {
		o.taskCounter(taskLabels{state: state}).Inc()
		o.board.add(upstream, &tally{Ended: 1}, cause{})
		return
	}
	o.taskCounter(taskLabels{state, failure.Class}).Inc()
	o.noteFailure(upstream, failure, &tally{Ended: 1, Failed: 1})
}

type taskLabels struct {
	state string
	class classify.Class
}

func (o *Observer) taskCounter(labels taskLabels) prometheus.Counter {
	counter, known := o.taskCounters.Load(labels)
	if !known {
		counter, _ = o.taskCounters.LoadOrStore(labels, tasks.WithLabelValues(o.agent, labels.state, string(labels.class)))
	}
	return counter.(prometheus.Counter)
}

// startTaskCounters exports zeros, since Prometheus sees no increase in a counter's first sample.
func (o *Observer) startTaskCounters() {
	o.taskCounter(taskLabels{state: stateLabels[a2a.Completed]})
	for _, class := range []classify.Class{classify.Transient, classify.InvalidRequest, classify.PolicyRefusal, classify.BudgetExhausted, classify.Internal} {
		o.taskCounter(taskLabels{stateLabels[a2a.Failed], class})
		o.taskCounter(taskLabels{stateError, class})
	}
}

// noteFailure logs the first failure of a cause at once, and the number of further ones at the end of each minute.
func (o *Observer) noteFailure(upstream string, failure *a2a.Failure, counts *tally) {
	why := causeOf(failure.Verdict)
	o.board.add(upstream, counts, why)
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, isQuiet := o.unlogged[why]; isQuiet {
		o.unlogged[why]++
		return
	}
	o.logFailures(why, 1)
}

// logFailures needs the lock.
func (o *Observer) logFailures(why cause, count int) {
	o.logger.Info("callers got failures", zap.String("class", string(why.Class)), zap.String("rule", why.Rule), zap.Int("count", count))
	o.unlogged[why] = 0
	time.AfterFunc(time.Minute, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.unlogged[why] == 0 {
			delete(o.unlogged, why)
			return
		}
		o.logFailures(why, o.unlogged[why])
	})
}
