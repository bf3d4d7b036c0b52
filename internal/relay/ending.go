package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
)

// ending is how an attempt ended, and so what is left to do for the caller.
type ending uint8

const (
	// complete is a response that the agent ended.
	complete ending = iota
	// completeThenCut was cut after all that the caller was waiting for.
	completeThenCut
	// ownError was replaced by an error of ours, or by a retry.
	ownError
	callerLeft
	// noResponse is left to outer handlers, usually with an error.
	noResponse
	// aborted is a response that no error can follow, such as half an event, so the caller's connection must be broken.
	aborted
)

// The words of our own errors name no upstream.
var faultTexts = map[classify.Fault]string{
	classify.Unreachable:    "The agent could not be reached.",
	classify.TLSFault:       "A secure connection to the agent could not be made.",
	classify.ConnectionLost: "The connection to the agent was lost.",
	classify.TimedOut:       "The agent did not answer in time.",
}

var (
	errDeadline = errors.New("the deadline passed")
	errCut      = errors.New("the answer was cut short")
)

// end yields the attempt's last events, once the later handlers have returned.
func (r *run) end() (how ending) {
	if r.state == awaiting && r.wasSilenced {
		r.attempt.Aborted, r.attempt.Err = true, nil
		r.Begin(http.StatusOK, reply.OwnHeader(&a2a.Response{Call: &r.call.a2a, Header: r.attempt.Header}))
	}
	switch r.state {
	case awaiting:
		how = r.endWithoutResponse()
	case holding, passing:
		how = r.endBody()
	}
	if r.state != dropped {
		r.call.keepAlive.stop()
	}
	switch {
	case r.mustAbort:
		return aborted
	case r.ignoring():
		return ownError
	}
	return how
}

// endWithoutResponse handles an attempt that sent not even a header.
func (r *run) endWithoutResponse() ending {
	c, err := r.call, r.attempt.Err
	c.reply.BeginWithout(r.attempt.Header)
	c.intake.isAnswered = true
	if c.intake.Refuses() && c.recognize() {
		r.yield(new(notHeld(c)))
		return ownError
	}
	fault, isFault := r.attempt.Fault()
	if r.pastDeadline() {
		fault, isFault, err = classify.TimedOut, true, errDeadline
		if !r.attempt.Sent() {
			fault = classify.Unreachable
		}
	}
	switch {
	case c.callerLeft() && err == nil:
		return callerLeft
	case isFault && !c.callerLeft() && c.recognize() && r.takesOurErrors():
		return r.yieldFault(fault, cmp.Or(err, errCut))
	case r.attempt.Aborted:
		return aborted
	case !c.reply.Committed():
		return noResponse
	}
	// A keep-alive has gone out, so Caddy can no longer answer with its error.
	response := c.relay.newResponse(&c.a2a, cmp.Or(r.attempt.Status(), http.StatusInternalServerError), nil)
	response.UpstreamStatus = r.attempt.UpstreamStatus(response.Status)
	failure := response.ClassifyForeign("", "")
	c.record.Failure(&failure)
	c.reply.Fail(statusFault(failure, response.Status))
	return ownError
}

// pastDeadline also looks at the clock, since a stalled upload may end the attempt just before the timer does.
func (r *run) pastDeadline() bool {
	c := r.call
	return r.expired.Load() || c.relay.deadline != 0 && c.recognize() && c.a2a.Operation.Sends() && !time.Now().Before(c.deadline())
}

func (r *run) endBody() ending {
	c := r.call
	how := frame.Closed
	if r.attempt.Aborted {
		how = frame.Cut
	} else if r.attempt.Framed() && !r.mayResume() { // Under resume, half an event is dropped however the stream ends.
		how = frame.Clean
	}
	if c.relay.dryRun {
		r.attempt.KeepHeader() // The caller's trailers must stay where they are.
	}
	r.trailers = httpmsg.TakeTrailers(r.attempt.Header)
	r.decoder.End(how, r.trailers)
	r.lastEventIsOpen = r.yieldDecoded() && how != frame.Cut
	remainder := r.decoder.Remainder()
	isWhole := how != frame.Cut && remainder == frame.None && (c.task.stated != a2a.Running || !r.mayResume())
	if isWhole && !r.ignoring() {
		r.settleSuspects()
	}
	switch {
	case r.ignoring():
		return ownError
	case isWhole && !r.isEmptyStream():
		return complete
	case remainder == frame.Torn, c.callerLeft():
		return aborted
	case r.deliveredAll():
		return completeThenCut
	case !r.takesOurErrors(), r.own == nil && r.deliveredOnlyUnknownEvents():
		return aborted
	case r.pastDeadline():
		return r.yieldFault(classify.TimedOut, errDeadline)
	}
	return r.yieldFault(classify.ConnectionLost, errCut)
}

// isEmptyStream reports whether, under resume, a send's stream has had no event. Its caller would take that for an answer.
func (r *run) isEmptyStream() bool {
	c := r.call
	return c.relay.patience != 0 && !c.relay.dryRun && c.a2a.Operation.Sends() && !c.a2a.Guessed && r.own == nil &&
		r.response.IsStream() && r.response.Status == http.StatusOK && !c.task.hasEvents
}

// deliveredAll reports whether the caller has had all that it was waiting for.
func (r *run) deliveredAll() bool {
	if r.response.IsStream() {
		return r.call.task.ended && r.call.task.progress > a2a.Replied
	}
	return r.call.task.delivered
}

// deliveredOnlyUnknownEvents reports whether nothing that the caller has had was understood, so that it may have been all.
func (r *run) deliveredOnlyUnknownEvents() bool {
	c := r.call
	return c.task.delivered && c.task.progress == a2a.Unstated && (c.a2a.Guessed || c.task.id == "" && !c.task.hasSaid)
}

// takesOurErrors is false for a browser on a path that may be a page. That is left to Caddy's handle_errors.
func (r *run) takesOurErrors() bool { return !r.call.a2a.Guessed || !r.call.intake.fromBrowser }

// yieldFault makes an event of a fault that the proxy saw itself.
func (r *run) yieldFault(fault classify.Fault, cause error) ending {
	c := r.call
	r.fault, r.cause = fault, cause
	status := http.StatusBadGateway
	switch {
	case fault == classify.TimedOut:
		status = http.StatusGatewayTimeout
	case fault == classify.Unreachable && r.attempt.Status() == http.StatusServiceUnavailable:
		status = http.StatusServiceUnavailable
	}
	failure := a2a.Failure{Verdict: fault.Verdict(c.a2a.Effect(c.relay.idempotent)), Text: faultTexts[fault], IsError: true}
	r.yield(&a2a.Event{Failures: []a2a.Failure{failure}, FaultStatus: status})
	return ownError
}

// substitute returns the error that stands in for an event which the caller's response cannot carry.
func (r *run) substitute(event *a2a.Event) a2a.Fault {
	if failure := event.Error(); failure != nil {
		return statusFault(*failure, r.response.Status)
	}
	verdict := classify.Verdict{Class: classify.Internal, Source: classify.SourceProxy, Rule: "unreadable", Outcome: classify.Unknown}
	failure := a2a.Failure{Verdict: verdict, Text: "The agent's answer could not be read.", IsError: true}
	r.failed = true
	r.call.record.Failure(&failure)
	return a2a.Fault{Failure: failure, Status: http.StatusBadGateway}
}

// statusFault stands in for an error whose own body cannot reach the caller.
func statusFault(failure a2a.Failure, status int) a2a.Fault {
	failure.Text = fmt.Sprintf("The agent's server answered HTTP %d.", status)
	return a2a.Fault{Failure: failure, Status: status}
}
