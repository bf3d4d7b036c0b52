package a2agrpc

import (
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// readMessage reads one gRPC message of the response. edited is nil if it needs no change.
// streamed carries the artifact from one event to the next, and is nil outside a stream.
func readMessage(response *a2a.Response, encoded []byte, streamed *evidence.SoleArtifact) (edited []byte, event a2a.Event) {
	message := protoedit.Message(encoded)
	if !message.Valid() {
		return nil, a2a.Event{Piece: frame.Piece{Problem: a2a.ErrProtobuf}}
	}
	switch operation := shapeOf(response.Call, message); {
	case operation == a2a.Get, operation == a2a.Cancel:
		edited = readParents(response, message, wholeMessage, &event, streamed)
	case operation == a2a.List:
		edited = readParents(response, message, responseTask, &event, streamed)
		event.TaskID = ""
		event.ContextID = ""
	case !operation.Sends() && operation != a2a.Subscribe:
	case message.Get(responseTask) != nil:
		noteTask(response.Call, message.Get(responseTask), streamed)
		edited = readParents(response, message, responseTask, &event, streamed)
	case message.Get(responseStatusUpdate) != nil:
		edited = readParents(response, message, responseStatusUpdate, &event, streamed)
		if saysNotFinal(response.Call, message.Get(responseStatusUpdate)) {
			event.NotFinal = event.Progress.Done()
		} else if response.Call.Version != a2a.V10 {
			event.Progress = a2a.Settled
		}
	case message.Get(responseMessage) != nil:
		event.Output = true
		event.Progress = a2a.Replied
		event.ContextID = string(message.Get(responseMessage).Get(messageContextID))
	case message.Get(responseArtifactUpdate) != nil:
		noteUpdate(response.Call, message, streamed)
		event.Output = true
		if response.Renames() {
			event.TaskID = string(message.Get(responseArtifactUpdate).Get(parentID))
		}
	}
	if len(edited) > response.Limits.Max {
		edited = nil
		event.Failures = nil
		event.Problem = a2a.ErrTooLarge
	}
	if !response.Renames() {
		return edited, event
	}
	if edited != nil {
		message = edited
	}
	root := rootOf(response.Call, message)
	renamed, contextID, err := response.Rename(root)
	if event.ContextID == "" {
		event.ContextID = strings.Clone(contextID)
	}
	if err != nil {
		event.Problem = err
	} else if renamed.Raw != root.Raw {
		edited = protoedit.View(renamed.Raw)
	}
	return edited, event
}

// shapeOf returns the operation whose responses are like this message. For an unknown method
// only the message can tell, and one that is not plainly a task or a status event is left unread.
func shapeOf(call *a2a.Call, message protoedit.Message) a2a.Operation {
	switch {
	case call.Operation != a2a.Other:
		return call.Operation
	case isParent(message):
		return a2a.Get
	case isParent(message.Get(responseTask)):
		return a2a.List // A stream's task event is read as a list of one is.
	case isParent(message.Get(responseStatusUpdate)):
		return a2a.Stream
	}
	return a2a.Other
}

func isParent(encoded protoedit.Message) bool {
	id := encoded.Get(parentID)
	_, isValid := parseParent(encoded, true)
	return isValid && len(id) > 0 && utf8.Valid(id) && encoded.Get(parentStatus).Varint(statusState) != 0
}

// saysNotFinal reports whether a status event leaves its stream open. 1.0 cannot say so.
func saysNotFinal(call *a2a.Call, update protoedit.Message) bool {
	return call.Version != a2a.V10 && update.Varint(eventFinal) == 0
}

// wholeMessage is used in place of a field number when the message is itself the task.
const wholeMessage = 0

// readParents reads the tasks or status events in one field of a response,
// and returns the response with their classes, or nil.
func readParents(response *a2a.Response, message protoedit.Message, number protowire.Number, event *a2a.Event, streamed *evidence.SoleArtifact) protoedit.Message {
	rewrite := func(change func(protoedit.Message) protoedit.Message) protoedit.Message {
		if number == wholeMessage {
			return change(message)
		}
		return message.Rewrite(number, change)
	}
	isTask := number != responseStatusUpdate

	// A tiny failed task grows thirtyfold, so the size is checked before any is classified.
	failures := 0
	leastSize := len(message)
	rewrite(func(encoded protoedit.Message) protoedit.Message {
		p, ok := parseParent(encoded, isTask)
		if !ok {
			event.Problem = a2a.ErrProtobuf
			return nil
		}
		p.addTo(event)
		event.NoteState(response.Call, encoded.Get(parentID), p.state)
		if p.state == a2a.Failed {
			failures++
			leastSize += p.leastGrowth()
		}
		return nil
	})
	if failures == 0 {
		return nil
	}
	if leastSize > response.Limits.Max {
		event.Problem = a2a.ErrTooLarge
		return nil
	}
	event.Failures = make([]a2a.Failure, 0, failures)
	return rewrite(func(encoded protoedit.Message) protoedit.Message {
		if p, ok := parseParent(encoded, isTask); ok && p.state == a2a.Failed {
			return classifyParent(response, &p, event, streamed)
		}
		return nil
	})
}

// parent is a message that has a status: a task or a status event.
type parent struct {
	encoded protoedit.Message
	isTask  bool
	state   a2a.State
	// message is the status's message, and metadata is that message's metadata.
	message, metadata protoedit.Message
}

func parseParent(encoded protoedit.Message, isTask bool) (p parent, ok bool) {
	status := encoded.Get(parentStatus)
	message := status.Get(statusMessageField)
	ok = encoded.Valid() && status.Valid() && message.Valid() && encoded.Count(parentStatus) <= 1 && status.Count(statusMessageField) <= 1
	for metadata := range message.Each(messageMetadata) {
		ok = ok && metadata.Valid()
	}
	return parent{encoded, isTask, a2a.StateOf(status.Varint(statusState)), message, message.Merged(messageMetadata)}, ok
}

// addTo sets the event's task id, progress and output.
func (p *parent) addTo(event *a2a.Event) {
	event.TaskID = string(p.encoded.Get(parentID))
	event.ContextID = string(p.encoded.Get(parentContextID))
	event.Progress = p.state.Progress()
	event.Output = event.Output ||
		p.isTask && hasOutput(p.encoded, string(p.message.Get(messageID))) ||
		p.state != a2a.Failed && p.message != nil && p.message.Varint(messageRole) != tree.User
}

// The least that a class adds to a status, with and without a message. Internal has the shortest name.
var (
	leastClassSize   = len(withStructField(nil, classify.Key, string(classify.Internal)))
	leastMessageSize = leastClassSize + len(classify.URI) + len(a2a.FailureMessageID("")) + len(a2a.FailureText)
)

// leastGrowth is a lower bound on the bytes that the class adds to a failed parent.
func (p *parent) leastGrowth() int {
	switch {
	case p.message == nil:
		return leastMessageSize
	case classKeyIsTaken(p.metadata):
		return 0
	case listsExtension(p.message):
		return leastClassSize
	}
	return leastClassSize + len(classify.URI)
}

// classifyParent adds a failed parent's failure to the event, and returns the parent with the class, or nil for no change.
func classifyParent(response *a2a.Response, p *parent, event *a2a.Event, streamed *evidence.SoleArtifact) protoedit.Message {
	status, ok := statusJSON(response, p)
	if !ok {
		event.Problem = a2a.ErrTooLarge
		return nil
	}
	found := evidence.OfStatus(status, parentMetadataJSON(response, p), len(response.Classifier.Rules) > 0)
	failure := artifactOf(response.Call, p, streamed).Classify(response, found)
	declared := found.Declared != nil
	failure.TaskID = string(p.encoded.Get(parentID))
	failure.NoPlace = !declared && classKeyIsTaken(p.metadata)
	event.Failures = append(event.Failures, failure)
	if declared || failure.NoPlace {
		return nil
	}
	return p.encoded.Rewrite(parentStatus, func(status protoedit.Message) protoedit.Message {
		return status.Upsert(statusMessageField, func(message protoedit.Message) protoedit.Message {
			return messageWithClass(response.Call, message, &failure)
		})
	})
}

func hasOutput(task protoedit.Message, failureID string) bool {
	var history a2a.AgentMessages
	for entry := range task.Each(taskHistory) {
		if entry.Varint(messageRole) != tree.User {
			history.Add(entry.Get(messageID))
		}
	}
	return task.Get(taskArtifacts) != nil || history.Besides(failureID)
}

// statusJSON returns a failed status in ProtoJSON; ok is false if that is past
// max_buffer, where the JSON bindings would not read it either.
func statusJSON(response *a2a.Response, p *parent) (status jsonscan.Value, ok bool) {
	w := newJSONWriter(len(p.message), response.Limits.Max)
	w.status(response.Call.Version, p.encoded.Get(parentStatus))
	if w.full() {
		return jsonscan.Value{}, false
	}
	return jsonscan.Parse(w.out.String(), 0), true
}

// parentMetadataJSON returns the task's or event's own metadata in ProtoJSON. Past max_buffer it is no evidence.
func parentMetadataJSON(response *a2a.Response, p *parent) string {
	number := numbersOf(response.Call.Version).eventMetadata
	if p.isTask {
		number = taskMetadata
	}
	metadata := p.encoded.Merged(number)
	if metadata == nil {
		return "null"
	}
	w := newJSONWriter(len(metadata), response.Limits.Max)
	w.object(metadata, 0)
	if w.full() {
		return "null"
	}
	return w.out.String()
}

// messageWithClass adds the class and the extension's URI to a status's message, which it creates if that is nil.
func messageWithClass(call *a2a.Call, message protoedit.Message, failure *a2a.Failure) protoedit.Message {
	if message == nil {
		return protoedit.View(a2a.NewFailureMessage(encoding{call}, failure, a2a.FailureText).Raw)
	}
	classed, _ := a2a.WithClass(encoding{call}.node(tree.Message, tree.Object, string(message)), failure.Class) // The key is not taken.
	return protoedit.View(classed.Raw)
}

func listsExtension(message protoedit.Message) bool {
	for uri := range message.Each(messageExtensions) {
		if string(uri) == classify.URI {
			return true
		}
	}
	return false
}
