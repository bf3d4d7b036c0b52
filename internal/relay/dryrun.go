package relay

import (
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// watch is serve for dry_run. The caller gets the one attempt as it is, and its events are only recorded.
func (c *call) watch(w http.ResponseWriter) error {
	run := c.newRun()
	run.sink = &tee{w: w, run: run}
	var rehearsal rehearsal
	for event := range run.events {
		run.state = holding
		c.note(run, event)
		rehearsal.decide(run, event)
		run.state = passing
		c.recordFailures(run, event)
		c.noteDelivery(run, event.Kind)
	}
	c.recordTask()
	switch {
	case run.attempt.Aborted:
		panic(http.ErrAbortHandler)
	case run.ending == callerLeft:
		w.WriteHeader(attempt.StatusCallerLeft)
	}
	return run.attempt.Err
}

// rehearsal asks the rules what would have been done with each event.
type rehearsal struct {
	holdEnds time.Time
	// delivered says that the caller would have had some of the response.
	delivered bool
}

func (h *rehearsal) decide(run *run, event *a2a.Event) {
	c, settings := run.call, run.call.relay.rehearsed
	message, failure := c.messageOf(run, event)
	if message == retry.Cut {
		c.record.Resumed(observe.WouldResume, nil)
		return
	}
	if settings == nil {
		return
	}
	s := c.situation(run)
	s.Now, s.TooLarge = time.Now(), c.request.Length() > int64(c.relay.maxBuffer)
	s.Delivered = h.delivered || !h.holdEnds.IsZero() && s.Now.After(h.holdEnds)
	if c.relay.recovers && c.a2a.Operation == a2a.Stream && a2a.IsRecoverable(c.task.id) {
		s.Delivered = c.task.final
	}
	if failure != nil {
		s.Verdict = failure.Verdict
	}
	switch step := settings.policy.Next(s, message); {
	case step.Reason != "":
		c.record.WouldDecide(step.Decision)
	case event.Kind == frame.Filler:
	case step.Action == retry.Deliver:
		h.delivered = run.response.IsStream() || event.Kind == frame.Whole
	case h.holdEnds.IsZero():
		h.holdEnds = s.Now.Add(settings.hold)
	}
}

// tee is a sink that sends the caller all that it gets, and gives the run a copy.
type tee struct {
	w   http.ResponseWriter
	run *run
}

func (t *tee) Inform(status int, _ http.Header) { t.w.WriteHeader(status) }

func (t *tee) Begin(status int, header http.Header) {
	t.run.Begin(status, maps.Clone(header))
	t.w.WriteHeader(status)
}

func (t *tee) Write(p []byte) error {
	_ = t.run.Write(p) // What it cannot read is no reason to stop.
	_, err := t.w.Write(p)
	return err
}

func (t *tee) Flush() error {
	if err := http.NewResponseController(t.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}
