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

// dryRun gives the caller the one attempt as it is, and only records what would have been done with its events.
type dryRun struct {
	call *call
	// holdEnds is when the opening events would have gone out.
	holdEnds time.Time
	// isCommitted says that the caller would have had some of the response.
	isCommitted bool
}

func (d *dryRun) serve(w http.ResponseWriter) error {
	c := d.call
	run := c.newRun()
	run.sink = &tee{w: w, run: run}
	for event := range run.events {
		run.state = holding
		run.reveal(event)
		run.note(event)
		if c.router != nil {
			c.router.observe(run, event) // The choice of an upstream is the balancing policy's, which is not on trial.
		}
		d.rehearse(run, event)
		run.state = passing
		run.recordFailures(event)
		c.noteDelivery(event.Kind)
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

func (d *dryRun) rehearse(run *run, event *a2a.Event) {
	c := d.call
	switch failure := run.ownFailure(event); {
	case run.isResumableCut(event):
		c.record.Resumed(observe.WouldResume, nil)
	case c.relay.supervisor == nil, event.Kind == frame.Filler && failure == nil:
	case failure != nil:
		c.record.WouldDecide(d.decide(run, failure))
	case !run.mayHold(event) || d.isCommitted:
		d.isCommitted = run.response.IsStream() || event.Kind == frame.Whole
	case d.holdEnds.IsZero():
		d.holdEnds = time.Now().Add(c.relay.holdTime)
	}
}

func (d *dryRun) decide(run *run, failure *a2a.Failure) retry.Decision {
	c, facts := d.call, d.call.relay.failureOf(failure)
	isCommitted := d.isCommitted || !d.holdEnds.IsZero() && time.Now().After(d.holdEnds)
	if c.recovers() && c.isNewSend() && run.response.IsStream() && a2a.IsRecoverable(c.task.id) {
		isCommitted = c.task.hasOutput
	}
	switch facts.Work = run.work(isCommitted); {
	case c.a2a.Operation == a2a.Other:
		facts.Obstacle = retry.UnknownMethod
	case c.request.Length() > int64(c.relay.maxBuffer):
		facts.Obstacle = retry.TooLarge
	case c.a2a.Ambiguous:
		facts.Obstacle = retry.Ambiguous
	}
	rehearsal := newRetrier(c)
	rehearsal.describe()
	return rehearsal.series.Rehearse(run.location(), facts)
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
