package a2ajson

import (
	"errors"
	"net/http"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// reader reads one JSON message of a response as it passes, and works out the
// edits that classify its failures. It implements [frame.Editor]. What it finds
// depends on offsets alone, never on how the message was cut into writes.
type reader struct {
	response *a2a.Response
	schema   *jsonscan.Schema
	scanner  jsonscan.Scanner

	// A result may itself be a parent and also hold one, and so may the envelope of an unknown method's.
	parents [3]parent
	depth   int
	// errorFrom is where the error being read began, or -1.
	errorFrom int64

	expecting expectation
	// whole is a copy of an expected error, which may have any shape and so is read at its end.
	whole []byte

	// event is what the message has said so far.
	event    a2a.Event
	problem  error
	findings []finding
	// findingBytes is the size of findings.
	findingBytes int
	renames      renames
	artifacts    artifacts

	mode mode
	// tooLarge is the limit to blame for a value that was not kept: max_buffer or max_memory.
	tooLarge error
	// hasTextError says that the message has an "error" that is a string, and not empty.
	hasTextError bool
	// healthy says that a status has been read which is not failed.
	healthy bool
	// hasFailedState says that one has been read which is.
	hasFailedState bool
	// syntax is Incomplete while the scanner is at work.
	syntax frame.Syntax
	// needsSyntax says that the framer will ask where the message ends, even if the rest is of no interest.
	needsSyntax bool
	// skipping says that the rest can hold no failure.
	skipping bool
	// artifactStart is all that was read of the event before, if those bytes were enough to show an artifact event.
	artifactStart stretch
}

// expectation is what the status or the event's name says that a message is.
type expectation uint8

const (
	anyMessage expectation = iota
	// aLateError has shown itself to be an error after its start was read.
	aLateError
	anError
	// aLongError is an error that was too long to copy.
	aLongError
)

// mode is how much of the message can still be edited.
type mode uint8

const (
	// buffered has had nothing passed on.
	buffered mode = iota
	// flowing has had its start passed on.
	flowing
	// frozen is flowing, with a promise not to edit the rest.
	frozen
)

// finding is a failure and its edits, which are due once the message is passed on beyond from.
type finding struct {
	from    int64
	failure a2a.Failure
	edits   []jsonscan.Edit
}

func (r *reader) start(response *a2a.Response) {
	r.response = response
	r.schema = schemaFor(response)
	r.event.TaskID = ""
	r.artifactStart = stretch{}
	r.renames.public = response.PublicIDs()
	r.artifacts.reset()
	r.Reset()
}

// close drops all that would keep a call's memory alive.
func (r *reader) close() {
	r.Reset()
	r.response = nil
	for i := range r.parents {
		p := &r.parents[i]
		p.status = ""
		p.metadata = ""
		p.history.errorText = ""
	}
}

func (r *reader) Reset() {
	r.scanner.Reset(r.schema, r)
	r.depth = 0
	r.errorFrom = -1
	r.whole = nil
	r.expecting = anyMessage
	r.event = a2a.Event{TaskID: r.event.TaskID}
	r.problem = nil
	r.tooLarge = a2a.ErrTooLarge
	r.mode = buffered
	r.healthy = false
	r.hasTextError = false
	r.syntax = frame.Incomplete
	r.needsSyntax = r.response.Format == frame.Events
	r.skipping = false
	r.hasFailedState = false
	r.dropFindings()
	r.renames.drop()
	if r.response.Status >= http.StatusBadRequest {
		r.expecting = anError
	}
}

func (r *reader) NamedError() {
	switch {
	case r.mode != buffered, r.expecting != anyMessage:
	case r.scanner.Offset() == 0 && r.syntax == frame.Incomplete:
		r.expecting = anError
	default:
		r.expecting = aLateError
	}
}

func (r *reader) Rewind() bool {
	// Beside a status or an artifact, the member is only a remark.
	isTextError := r.hasTextError && r.expecting == anyMessage && r.Syntax() == frame.Complete && r.event.Progress == a2a.Unstated && !r.event.Output
	if r.expecting != aLateError && !isTextError || len(r.findings) > 0 {
		return false
	}
	r.Reset()
	r.expecting = anError
	return true
}

func (r *reader) Syntax() frame.Syntax {
	if r.syntax == frame.Incomplete && r.scanner.Complete() {
		return frame.Complete
	}
	return r.syntax
}

func (r *reader) ScanWhole(p []byte) {
	if r.startsLikeLastArtifact(p) {
		r.event.Output = true
		r.syntax = frame.Unread
		return
	}
	r.needsSyntax = false
	r.Scan(p)
	if r.Rewind() {
		r.Scan(p)
	}
	r.Finish()
	if r.skipping && r.event.Progress == a2a.Unstated && r.problem == nil {
		r.artifactStart = stretchOf(p[:r.scanner.Offset()+1])
	}
}

// startsLikeLastArtifact reports whether the scanner would read the same bytes as in the event before, and stop there.
func (r *reader) startsLikeLastArtifact(p []byte) bool {
	return !r.response.Renames() && r.artifactStart.starts(p)
}

// skipRest ends the reading of a healthy message, once its task is known.
func (r *reader) skipRest() {
	known := r.event.TaskID != "" || r.depth > 0 && len(r.parents[r.depth-1].task()) > 0
	if !known || r.response.WatchContext && r.event.ContextID == "" && r.response.Format == frame.Document || r.renames.active() || len(r.findings) > 0 || r.expecting != anyMessage || r.response.Call.Operation.MayShowManyTasks() {
		return
	}
	for i := range r.depth {
		if r.parents[i].holding {
			return
		}
	}
	for r.skipping = true; r.depth > 0; r.depth-- {
		r.endParent(&r.parents[r.depth-1])
	}
	if r.needsSyntax {
		r.scanner.Mute()
	} else {
		r.scanner.Stop()
	}
}

func (r *reader) Scan(p []byte) {
	r.artifactStart = stretch{}
	if r.response.PublicIDs() != r.renames.public {
		r.adoptPublicID()
	}
	if r.expecting == anError {
		r.whole = append(r.whole, p...)
		if len(r.whole) > r.response.Limits.Max {
			r.dropWhole()
		}
	}
	if r.syntax != frame.Incomplete {
		return
	}
	err := r.scanner.Scan(p)
	r.expire(r.scanner.Offset())
	if err != nil {
		r.reject(err)
	}
}

// Finish leaves a malformed message without edits, if none of it has been passed on.
func (r *reader) Finish() {
	if err := r.scanner.Finish(); err != nil && r.syntax == frame.Incomplete {
		r.reject(err)
	}
	if r.expecting == anError && len(r.findings) == 0 {
		r.readBareError()
	}
}

func (r *reader) Take() (upTo int64, edits []jsonscan.Edit, problem error) {
	upTo = r.neededFrom()
	problem = r.problem
	r.problem = nil
	isUnread := r.mode != buffered || problem != nil
	r.event.IsFailing = isUnread && (r.hasFailedState || r.errorFrom >= 0 || r.expecting != anyMessage || r.event.Progress == a2a.Settled && !r.healthy)
	if r.mode == frozen {
		r.dropFindings()
		r.renames.drop()
	}
	edits = r.renames.take(upTo)
	if len(r.findings) == 0 {
		r.dropFindings()
		return upTo, edits, problem
	}
	r.findings = slices.DeleteFunc(r.findings, func(f finding) bool {
		if f.from >= upTo {
			return false
		}
		edits = append(edits, f.edits...)
		r.event.Failures = append(r.event.Failures, f.failure)
		r.findingBytes -= f.size()
		return true
	})
	jsonscan.SortEdits(edits)
	return upTo, edits, problem
}

// neededFrom returns the offset of the first byte that may yet be edited.
func (r *reader) neededFrom() int64 {
	from := frame.All
	if r.syntax != frame.Incomplete || r.mode == frozen {
		return from
	}
	oldest := r.scanner.Offset() - int64(r.response.Limits.Max)
	if r.errorFrom >= max(oldest, 0) {
		from = r.errorFrom
	}
	if r.renames.reading && r.scanner.Offset()-r.renames.from <= maxID {
		from = min(from, r.renames.from)
	}
	for i := range r.depth {
		if p := &r.parents[i]; p.holding && p.statusFrom >= oldest {
			from = min(from, p.statusFrom)
		}
	}
	return from
}

func (r *reader) reject(err error) {
	r.syntax = frame.Invalid
	if r.skipping {
		if !r.needsSyntax {
			r.syntax = frame.Unread
		}
		return
	}
	if r.mode == buffered {
		r.dropFindings()
		r.renames.drop()
	}
	// An empty body, an error page and another API's file do not claim to be JSON.
	isEmpty := errors.Is(err, jsonscan.ErrTruncated) && r.scanner.Offset() == 0
	if r.scanner.InContainer() || !isEmpty && r.expecting == anyMessage && !r.response.Call.Guessed {
		r.note(err)
	}
}

func (r *reader) note(problem error) {
	if r.problem == nil {
		r.problem = problem
	}
}

func (r *reader) readBareError() {
	var body jsonscan.Value
	if r.syntax != frame.Invalid {
		body = jsonscan.Parse(string(r.whole), 0)
	}
	failure, edits, ok := readError(r.response, body, false)
	if !ok && r.takesTextErrors() {
		failure, edits, ok = readTextError(r.response, body)
	}
	if !ok && r.response.Call.Dialect == REST {
		failure, ok = readTypedBody(r.response, body)
	}
	if !ok {
		failure = r.response.ClassifyForeign(string(r.whole), body.Raw)
	}
	r.addError(0, failure, edits)
}

// takesTextErrors reports whether an event whose "error" is a string is an A2A error.
func (r *reader) takesTextErrors() bool {
	call := r.response.Call
	return call.Dialect == REST && r.response.Format == frame.Events && (!call.Guessed || call.Operation.Streams())
}

func (r *reader) addError(from int64, failure a2a.Failure, edits []jsonscan.Edit) {
	r.event.Progress = a2a.Settled
	r.addFinding(finding{from, failure, edits})
}
