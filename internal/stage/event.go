package stage

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// Event is one message of a response, a stretch of a large one, an error of the proxy's own, or a [Signal].
type Event struct {
	a2a.Event
	Response *Response
	Signal   Signal

	// Ending and Err are set in an [End]. Err is the later handlers' error, which goes back to Caddy.
	Ending Ending
	Err    error
	// Fault is set if the event is the proxy's error for a fault on the way to the agent. Cause, unless nil, is yet to be logged.
	Fault classify.Fault
	Cause error
	// Padding is the white space of a [Pause], which the caller gets if the document is slow to follow.
	Padding []byte
	// KeepAliveUntil is how long a stream's caller gets keep-alives if no other event follows this one.
	KeepAliveUntil time.Time

	// HidesWork says that the run has done something which a new run would repeat, although the event does not show it.
	HidesWork bool
	// IsUnheld says that the event stands in for an answer which could not be held.
	IsUnheld bool
	// TaskIsGone says that the agent no longer has the task of a stream that was cut.
	TaskIsGone bool
	// IsFinal says that a failure is for the caller, and that no new attempt may replace it.
	IsFinal bool
	// MayRunAgain says that the request could be sent again if the task were to fail later.
	MayRunAgain bool
	// IsOpen says that the body ended before this event's blank line.
	IsOpen bool

	// parsed is nil until a stage has asked for the tree.
	parsed *parsed
}

// parsed is what has been made of an event's message. content is nil until a stage has asked for that too.
type parsed struct {
	root    tree.Node
	err     error
	content *a2a.Content
}

// Signal is an event that has no message. Its Kind is [frame.Filler].
type Signal uint8

const (
	// NoSignal is every other event.
	NoSignal Signal = iota
	// Tick says that some stage's [Alarm] may have gone off. Its response may have no header yet.
	Tick
	// Pause says that the caller must wait, under the headers of this response if some have to be sent.
	Pause
	// Follow says that the rest of a stream must be made from gets.
	Follow
	// End says that the response has ended.
	End
)

// Ending is how a response has ended, and so what is left to do for the caller.
type Ending uint8

const (
	// Complete is a response that the agent has ended.
	Complete Ending = iota
	// CompleteWithoutTrailers is a response that has had all that the caller was waiting for. It was then cut, or the proxy has written it.
	CompleteWithoutTrailers
	// CallerLeft needs only a status for the access log.
	CallerLeft
	// NoResponse is left to outer handlers, usually with an error.
	NoResponse
	// Aborted is a response that no error can follow, such as half an event, so the caller's connection must be broken.
	Aborted
)

// Forever is a [Event.KeepAliveUntil] for a wait that something else bounds.
var Forever = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Signal returns a signal in this response.
func (r *Response) Signal(signal Signal) *Event {
	return &Event{Event: a2a.Event{Piece: frame.Piece{Kind: frame.Filler}}, Response: r, Signal: signal}
}

// Opening returns the event that lets this response's headers go.
func (r *Response) Opening() *Event { return r.Signal(NoSignal) }

// Pause returns a [Pause] in this response.
func (r *Response) Pause(keepAliveUntil time.Time) *Event {
	event := r.Signal(Pause)
	event.KeepAliveUntil = keepAliveUntil
	return event
}

// End returns the end of this response.
func (r *Response) End(ending Ending) *Event {
	event := r.Signal(End)
	event.Ending = ending
	return event
}

// Clone returns a copy that stays valid.
func (e *Event) Clone() *Event {
	clone := *e
	clone.Bytes = bytes.Clone(e.Bytes)
	clone.Failures = slices.Clone(e.Failures)
	return &clone
}

// HasMessage reports whether the event has a task, an update or a reply, or a stretch of one.
func (e *Event) HasMessage() bool {
	return e.Kind != frame.Filler && e.Error() == nil && (len(e.Bytes) > 0 || e.parsed != nil)
}

var errFlowing = errors.New("the message is not held whole")

// Tree parses the event's message on first use. All stages share the result. It fails for a message that flows, or has a problem.
func (e *Event) Tree() (tree.Node, error) {
	switch {
	case e.Problem != nil:
		return tree.Node{}, e.Problem
	case e.Kind != frame.Whole:
		return tree.Node{}, errFlowing
	case e.parsed == nil:
		root, err := e.Response.Call.Dialect.Parse(&e.Response.Response, e.Bytes)
		e.parsed = &parsed{root: root, err: err}
	}
	return e.parsed.root, e.parsed.err
}

// SetTree gives the event an edit of what [Event.Tree] has returned. A tree that is the same changes nothing.
func (e *Event) SetTree(root tree.Node) {
	if e.parsed == nil || root.Raw != e.parsed.root.Raw {
		e.SetBytes(e.Response.Call.Dialect.Frame(&e.Response.Response, e.Bytes, root))
		e.parsed = &parsed{root: root}
	}
}

// SetBytes gives the event another message, in its frame.
func (e *Event) SetBytes(message []byte) {
	e.Bytes = message
	e.Changed = true
	e.parsed = nil
}

// EditError changes an event that is an error, whether the agent or the proxy has made it. It reports false
// for any other event, and for an error that is not held whole. To edit a failed task, use [Event.Tree].
func (e *Event) EditError(edit a2a.ErrorEdit) (isEdited bool) {
	failure := e.Error()
	switch {
	case failure == nil, e.Kind != frame.Whole:
		return false
	case e.FaultStatus != 0: // It has no bytes yet, and will be written from its failure.
		failure.Text = edit.Text(failure.Text)
	case e.Problem != nil && e.Trailers == nil:
		return false
	default:
		e.Response.Call.Dialect.EditError(&e.Response.Response, &e.Event, edit)
		e.parsed = nil
	}
	return true
}

// MayContain reports false if the event's message is sure to lack a text that needs no escape. That is cheaper to learn than its tree.
func (e *Event) MayContain(text string) bool {
	return bytes.Contains(e.Bytes, []byte(text)) || e.IsCompressed()
}

// IsCompressed reports whether the event's bytes say nothing until they have been parsed.
func (e *Event) IsCompressed() bool {
	return e.Response.Format == frame.GRPC && len(e.Bytes) > 0 && e.Bytes[0] != 0
}

// Content reads the event's tree on first use. All stages share the result.
func (e *Event) Content() (*a2a.Content, error) {
	root, err := e.Tree()
	if err != nil {
		return nil, err
	}
	if e.parsed.content == nil {
		e.parsed.content = new(a2a.ReadContent(e.Response.Call, root))
	}
	return e.parsed.content, nil
}

// Patch puts a task or a status event in another state. The event is unchanged after an error.
func (e *Event) Patch(patch a2a.Patch) error {
	content, err := e.Content()
	if err != nil {
		return err
	}
	patched, err := patch.Apply(e.parsed.root)
	if err != nil {
		return err
	}
	// The tool call may have been in the status.
	e.HidesWork = e.HidesWork || content.ShowsToolCall()
	e.SetTree(patched)
	e.State = patch.State
	e.Progress = patch.State.Progress()
	e.StatusOnly = false
	e.Failures = nil
	if patch.State == a2a.Failed {
		e.Failures = []a2a.Failure{patch.Failure}
	}
	return nil
}

// ShowsWork reports whether the run has done something that a new run would repeat. A message that cannot be read may have.
func (e *Event) ShowsWork() bool {
	if e.HidesWork || !e.HasMessage() {
		return e.HidesWork
	}
	content, err := e.Content()
	return err != nil || content.ShowsWork(e.Failure(), e.Response.Progress)
}

// StreamsOutput reports whether the event gives a stream's caller something that the events of a new run could not follow.
func (e *Event) StreamsOutput() bool {
	if !e.HasMessage() || !e.Response.IsStream() {
		return false
	}
	content, err := e.Content()
	switch {
	case err != nil:
		return true
	case len(e.Failures) > 0:
		return false
	case content.Kind == a2a.OtherContent, content.Kind == a2a.MessageContent, content.State == a2a.Waiting:
		return true
	}
	return content.HasArtifacts() || content.State == a2a.Working && content.Message.IsOutput(e.Response.Progress)
}

// IsAgentsWholeMessage reports whether the agent has sent the event, and it is held whole.
func (e *Event) IsAgentsWholeMessage() bool {
	return e.Kind == frame.Whole && e.FaultStatus == 0 && !e.Response.IsOwn
}
