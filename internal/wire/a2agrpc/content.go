package a2agrpc

import (
	"math"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// ReadContent implements [a2a.Dialect].
func (Dialect) ReadContent(response *a2a.Response, raw []byte) (a2a.Content, error) {
	message, err := decodedMessage(response, raw)
	switch operation := response.Call.Operation; {
	case err != nil:
		return a2a.Content{}, err
	case !message.Valid():
		return a2a.Content{}, a2a.ErrNoContent
	case operation == a2a.Get, operation == a2a.Cancel:
		return readContent(response.Call, message, a2a.TaskContent), nil
	}
	for kind, number := range payloadFields {
		if payload := message.Get(number); payload != nil {
			return readContent(response.Call, payload, kind), nil
		}
	}
	return a2a.Content{}, nil
}

// decodedMessage returns the message in a frame that the decoder has returned.
func decodedMessage(response *a2a.Response, raw []byte) (protoedit.Message, error) {
	limits := response.Limits
	limits.Memory = memory.Lease{} // The decoder has counted this same message.
	return frame.GRPCMessage(raw, response.Header.Get(encodingHeader), &limits)
}

var payloadFields = map[a2a.ContentKind]protowire.Number{
	a2a.TaskContent: responseTask, a2a.StatusContent: responseStatusUpdate, a2a.ArtifactContent: responseArtifactUpdate,
	a2a.MessageContent: responseMessage,
}

func readContent(call *a2a.Call, message protoedit.Message, kind a2a.ContentKind) a2a.Content {
	version := call.Version
	if kind == a2a.MessageContent {
		return a2a.Content{Kind: kind, TaskID: string(message.Get(messageTaskID)), Message: viewMessage(message, version)}
	}
	content := a2a.Content{Kind: kind, TaskID: string(message.Get(parentID)), ContextID: string(message.Get(parentContextID))}
	artifacts := protowire.Number(eventArtifact)
	if kind == a2a.ArtifactContent {
		content.Metadata = string(message.Merged(artifactEventMetadata))
		content.Append, content.LastChunk = message.Varint(eventAppend) != 0, message.Varint(eventLastChunk) != 0
	} else {
		status := message.Get(parentStatus)
		if status == nil {
			return a2a.Content{}
		}
		state, said := status.Varint(statusState), status.Get(statusMessageField)
		content.State, content.Status, content.Timestamp = a2a.StateOf(state), string(status), string(status.Get(statusTime))
		content.Submitted, content.Message = state == stateSubmitted, viewMessage(said, version)
		if stamp := status.Get(statusTime); stamp != nil && content.State == a2a.Failed {
			content.FailedAt = time.Unix(int64(stamp.Varint(timeSeconds)), int64(stamp.Varint(timeNanos))) //nolint:gosec // They are signed on the wire.
		}
		// A data part is left out, since its map may come in any order.
		content.StatusKey = strconv.FormatUint(state, 10) + content.Message.ID + content.Message.Text
		if artifacts = taskArtifacts; kind == a2a.StatusContent {
			content.NotFinal, content.Metadata = saysNotFinal(call, message), string(message.Merged(numbersOf(version).eventMetadata))
			return content
		}
		content.Encoded, content.Metadata = string(message), string(message.Merged(taskMetadata))
		content.ReadHistory = func(yield func(a2a.Message) bool) {
			for entry := range message.Each(taskHistory) {
				if len(entry) > 0 && !yield(viewMessage(entry, version)) {
					return
				}
			}
		}
	}
	content.Artifacts = func(yield func(a2a.Artifact) bool) {
		for artifact := range message.Each(artifacts) {
			if !yield(readArtifact(artifact, numbersOf(version).artifactParts)) {
				return
			}
		}
	}
	return content
}

func viewMessage(encoded protoedit.Message, version a2a.Version) a2a.Message {
	message := viewParts(encoded, messageParts, messageMetadata, version)
	message.ID, message.FromUser = string(encoded.Get(messageID)), encoded.Varint(messageRole) == roleUser
	return message
}

// ReadParts implements [a2a.Dialect].
func (Dialect) ReadParts(call *a2a.Call, artifact a2a.Artifact) a2a.Message {
	fields := numbersOf(call.Version)
	return viewParts(protoedit.Message(artifact.Encoded), fields.artifactParts, fields.artifactMetadata, call.Version)
}

// viewParts reads a message or an artifact, which have their parts and metadata in these fields.
func viewParts(encoded protoedit.Message, parts, metadata protowire.Number, version a2a.Version) a2a.Message {
	fields, message := numbersOf(version), a2a.Message{Encoded: string(encoded)}
	addMetadata := func(metadata protoedit.Message) {
		if len(metadata) > 0 {
			message.Metadata = append(message.Metadata, structJSON(metadata))
		}
	}
	addMetadata(encoded.Merged(metadata))
	var text strings.Builder
	for part := range encoded.Each(parts) {
		text.Write(part.Get(partText))
		addMetadata(part.Merged(fields.partMetadata))
		for field := range part.Fields {
			// In both versions a part's kinds are numbered from text up to data.
			message.HasData = message.HasData || field.Number > partText && field.Number <= fields.partData
		}
	}
	message.Text = text.String()
	return message
}

func structJSON(object protoedit.Message) string {
	w := newJSONWriter(len(object), math.MaxInt)
	w.object(object, 0)
	return w.out.String()
}

// StatusJSON implements [a2a.Dialect].
func (Dialect) StatusJSON(response *a2a.Response, content *a2a.Content) (status, metadata string) {
	if content.Metadata != "" {
		metadata = structJSON(protoedit.Message(content.Metadata))
	}
	if content.State != a2a.Completed {
		return "", metadata
	}
	message := protoedit.Message(content.Message.Encoded)
	value, _ := statusJSON(response, &parent{state: a2a.Completed, message: message, metadata: message.Merged(messageMetadata)}) // One that is too large is no evidence.
	return value.Raw, metadata
}

func readArtifact(artifact protoedit.Message, parts protowire.Number) a2a.Artifact {
	var head []byte
	for field := range artifact.Fields {
		if field.Number != artifactID && field.Number != parts {
			head = append(head, field.Value...)
		}
	}
	return a2a.Artifact{
		ID: string(artifact.Get(artifactID)), Encoded: string(artifact), Head: string(head),
		Parts: func(yield func(string) bool) {
			for part := range artifact.Each(parts) {
				if !yield(string(part)) {
					return
				}
			}
		},
	}
}

// EncodeUpdate implements [a2a.Dialect].
func (Dialect) EncodeUpdate(call *a2a.Call, update a2a.Update) []byte {
	task, fields := update.Task, numbersOf(call.Version)
	event := protoedit.Message(nil).WithString(parentID, task.TaskID).WithString(parentContextID, task.ContextID)
	ended := update.State().Progress().Done()
	switch update.Kind {
	case a2a.StatusContent:
		status := protoedit.Message(task.Status)
		if update.Earlier.Exists() {
			status = protoedit.Message(nil).WithVarint(statusState, stateWorking).WithString(statusMessageField, update.Earlier.Encoded)
		} else if len(status) == 0 {
			status = status.WithVarint(statusState, ownStates[task.State])
		}
		if event = event.With(parentStatus, status); ended && call.Version != a2a.V10 {
			event = event.WithVarint(eventFinal, 1)
		}
		if update.State() == a2a.Failed && task.Metadata != "" {
			event = event.WithString(fields.eventMetadata, task.Metadata) // It may name the cause.
		}
	case a2a.ArtifactContent:
		if update.OnlyCloses && call.Version != a2a.V10 {
			update.Skip = 0 // JavaScript's client drops append here, and would be left with no parts.
		}
		event = event.With(eventArtifact, protoedit.Message(update.Artifact.Encoded).WithoutFirst(fields.artifactParts, update.Skip)).
			WithVarint(eventAppend, protowire.EncodeBool(update.Skip > 0)).WithVarint(eventLastChunk, protowire.EncodeBool(ended))
	default:
		event = protoedit.Message(task.Encoded)
	}
	return frame.GRPCFrame(protoedit.Message(nil).With(payloadFields[update.Kind], event))
}

// EncodeAnswer implements [a2a.Dialect].
func (Dialect) EncodeAnswer(_ *a2a.Call, kind a2a.ContentKind, encoded string) []byte {
	return frame.GRPCFrame(protoedit.Message(nil).WithString(payloadFields[kind], encoded))
}

// Get implements [a2a.Dialect].
func (Dialect) Get(call *a2a.Call, target url.URL, taskID string, history int) a2a.OwnRequest {
	return ownRequest(target, "GetTask", namingTask(call, taskID).WithVarint(numbersOf(call.Version).requestHistory, uint64(max(history, 0))))
}

// Cancel implements [a2a.Dialect].
func (Dialect) Cancel(call *a2a.Call, target url.URL, taskID string) a2a.OwnRequest {
	return ownRequest(target, "CancelTask", namingTask(call, taskID))
}

func namingTask(call *a2a.Call, taskID string) (request protoedit.Message) {
	if call.Version != a2a.V10 {
		taskID = taskname.Prefix + taskID
	} else if call.Tenant != "" {
		request = request.WithString(requestTenant, call.Tenant)
	}
	return request.WithString(numbersOf(call.Version).requestTask, taskID)
}

func ownRequest(target url.URL, method string, request protoedit.Message) a2a.OwnRequest {
	service, _ := path.Split(target.Path)
	target.Path, target.RawPath = service+method, ""
	return a2a.OwnRequest{Method: http.MethodPost, URL: target, Body: frame.GRPCFrame(request)}
}
