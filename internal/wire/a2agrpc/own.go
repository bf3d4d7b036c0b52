package a2agrpc

import (
	"net/http"
	"net/url"
	"path"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// This file writes the proxy's own events and requests.

var payloadFields = map[a2a.ContentKind]protowire.Number{
	a2a.TaskContent: responseTask, a2a.StatusContent: responseStatusUpdate, a2a.ArtifactContent: responseArtifactUpdate,
	a2a.MessageContent: responseMessage,
}

// EmptyTask implements [a2a.Dialect].
func (Dialect) EmptyTask(_ *a2a.Call, taskID, contextID string) []byte {
	status := protoedit.Message(nil).WithVarint(statusState, tree.Working)
	return frame.GRPCFrame(protoedit.Message(nil).WithString(parentID, taskID).WithString(parentContextID, contextID).With(parentStatus, status))
}

// EncodeUpdate implements [a2a.Dialect].
func (Dialect) EncodeUpdate(call *a2a.Call, update a2a.Update) []byte {
	task := update.Task
	fields := numbersOf(call.Version)
	event := protoedit.Message(nil).WithString(parentID, task.TaskID).WithString(parentContextID, task.ContextID)
	ended := update.State().Progress().Done()
	switch update.Kind {
	case a2a.StatusContent:
		status := protoedit.Message(task.Status.Raw)
		if update.Earlier.Exists() {
			status = protoedit.Message(nil).WithVarint(statusState, tree.Working).WithString(statusMessageField, update.Earlier.Encoded)
		} else if len(status) == 0 {
			status = status.WithVarint(statusState, task.State.Number())
		}
		event = event.With(parentStatus, status)
		if ended && call.Version != a2a.V10 {
			event = event.WithVarint(eventFinal, 1)
		}
		if update.State() == a2a.Failed && task.Metadata.Raw != "" {
			event = event.WithString(fields.eventMetadata, task.Metadata.Raw) // It may name the cause.
		}
	case a2a.ArtifactContent:
		if update.OnlyCloses && call.Version != a2a.V10 {
			update.Skip = 0 // JavaScript's client drops append here, and would be left with no parts.
		}
		event = event.With(eventArtifact, protoedit.Message(update.Artifact.Node.Raw).WithoutFirst(fields.artifactParts, update.Skip)).
			WithVarint(eventAppend, protowire.EncodeBool(update.Skip > 0)).WithVarint(eventLastChunk, protowire.EncodeBool(ended))
	default:
		event = protoedit.Message(task.Node.Raw)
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
	target.Path = service + method
	target.RawPath = ""
	return a2a.OwnRequest{Method: http.MethodPost, URL: target, Body: frame.GRPCFrame(request)}
}
