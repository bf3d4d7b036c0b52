package a2ajson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"iter"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// ReadContent implements [a2a.Dialect].
func (b Binding) ReadContent(response *a2a.Response, message []byte) (a2a.Content, error) {
	// The decoder has found an event's end, but a body may be anything.
	if response.Format == frame.Events {
		message = frame.EventData(message)
	} else if err := jsonscan.Check(message); err != nil {
		return a2a.Content{}, err
	}
	result := jsonscan.Parse(string(message), 0)
	if !result.IsObject() {
		return a2a.Content{}, a2a.ErrNoContent
	}
	if b == JSONRPC {
		result = result.Member("result")
	}
	kind := a2a.OtherContent
	if operation := response.Call.Operation; operation == a2a.Get || operation == a2a.Cancel {
		kind = a2a.TaskContent
	}
	content, artifact := readContent(response.Call, result, kind)
	if content.Kind == a2a.ArtifactContent && content.Append && response.Format == frame.Events {
		content.Chunks = chunksLike(message, artifact)
	}
	return content, nil
}

// readContent reads a task or an event. If kind is OtherContent, that is told by the object's wrapper or members.
// It runs for each event of a stream, so it decodes only the members that it needs. artifact is an artifact event's.
func readContent(call *a2a.Call, object jsonscan.Value, kind a2a.ContentKind) (content a2a.Content, artifact jsonscan.Value) {
	content.Encoded = object.Raw
	wrapped := kind != a2a.OtherContent
	var id, status, artifacts, history string
	var final byte
	for member := object.Cursor(); member.Next(); {
		switch name := member.Name(); name {
		case "id":
			id = member.Value().Str
		case "taskId", "task_id":
			content.TaskID = member.Value().Str
		case "contextId", "context_id":
			content.ContextID = member.Value().Str
		case "metadata":
			content.Metadata = member.Raw()
		case "status":
			status = member.Raw()
		case "artifact":
			artifact = member.Value()
		case "artifacts":
			artifacts = member.Raw()
		case "history":
			history = member.Raw()
		case "parts":
			kind = cmp.Or(kind, a2a.MessageContent)
		case "final":
			final = member.Raw()[0]
		case "lastChunk", "last_chunk":
			content.LastChunk = member.Raw() == "true"
		case "append":
			content.Append = member.Raw() == "true"
		default:
			if inner := wrappedBy(name); inner != a2a.OtherContent && !wrapped && isObject(member.Raw()) &&
				(inner != a2a.MessageContent || !object.Key("status").Exists()) {
				return readContent(call, member.Value(), inner)
			}
		}
	}
	switch {
	case isObject(artifact.Raw):
		content.Kind, content.Artifacts = a2a.ArtifactContent, oneArtifact(artifact.Raw)
	case !isObject(status) && kind == a2a.MessageContent:
		content.Kind, content.Message = kind, readMessage(object)
	case !isObject(status):
	case kind == a2a.TaskContent, content.TaskID == "" && id != "":
		content.Kind, content.TaskID, content.Artifacts = a2a.TaskContent, id, readArtifacts(artifacts)
		content.ReadHistory = readHistory(history)
		readStatus(&content, jsonscan.Parse(status, 0))
	default:
		content.Kind, content.NotFinal = a2a.StatusContent, saysNotFinal(call, final)
		readStatus(&content, jsonscan.Parse(status, 0))
	}
	return content, artifact
}

func isObject(raw string) bool { return strings.HasPrefix(raw, "{") }

func wrappedBy(member string) a2a.ContentKind {
	switch member {
	case "task":
		return a2a.TaskContent
	case "statusUpdate", "status_update":
		return a2a.StatusContent
	case "artifactUpdate", "artifact_update":
		return a2a.ArtifactContent
	case "message", "msg":
		return a2a.MessageContent
	}
	return a2a.OtherContent
}

func readStatus(content *a2a.Content, status jsonscan.Value) {
	state, message := status.Member("state"), evidence.StatusMessage(status)
	content.State, _ = readState([]byte(state.Raw))
	content.Submitted, content.Message = isSubmitted(state), readMessage(message)
	if content.Status, content.Timestamp = status.Raw, status.Member("timestamp").Str; content.State == a2a.Failed {
		content.FailedAt, _ = time.Parse(time.RFC3339, content.Timestamp) // One without a zone says nothing.
	}
	content.StatusKey = state.Raw + content.Message.ID + compact(message.Member("parts", "content").Raw)
}

func oneArtifact(object string) iter.Seq[a2a.Artifact] {
	return func(yield func(a2a.Artifact) bool) { yield(readArtifact(object)) }
}

func readArtifacts(list string) iter.Seq[a2a.Artifact] {
	return func(yield func(a2a.Artifact) bool) {
		for element := jsonscan.Parse(list, 0).Cursor(); element.Next(); {
			if isObject(element.Raw()) && !yield(readArtifact(element.Raw())) {
				return
			}
		}
	}
}

func readArtifact(object string) a2a.Artifact {
	artifact := a2a.Artifact{Encoded: object}
	var parts string
	var head strings.Builder
	for member := jsonscan.Parse(object, 0).Cursor(); member.Next(); {
		switch name := member.Name(); {
		case name == "artifactId", name == "artifact_id":
			artifact.ID = member.Value().Str
		case name == "parts":
			parts = member.Raw()
		case member.Value().HasContent():
			head.WriteString(compact(member.Raw()))
		}
	}
	artifact.Head, artifact.Parts = head.String(), readParts(parts)
	return artifact
}

func readParts(list string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for part := jsonscan.Parse(list, 0).Cursor(); part.Next(); {
			if !yield(compact(part.Raw())) {
				return
			}
		}
	}
}

// compact drops the layout, in which an agent's events and its tasks may differ.
func compact(raw string) string {
	if !strings.Contains(raw, `": `) && !strings.Contains(raw, "\n") {
		return raw
	}
	var out bytes.Buffer
	if json.Compact(&out, []byte(raw)) != nil {
		return raw
	}
	return out.String()
}
