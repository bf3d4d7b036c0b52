package a2agrpc

import (
	"bytes"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// Patch implements [a2a.Dialect].
func (Dialect) Patch(response *a2a.Response, raw []byte, patch a2a.Patch) ([]byte, error) {
	message, err := decodedMessage(response, raw)
	if err != nil {
		return nil, err
	}
	patched := func(parent protoedit.Message, isTask bool) protoedit.Message {
		p, ok := parseParent(parent, isTask)
		if !ok || parent.Get(parentStatus) == nil {
			return nil
		}
		return p.patched(patch)
	}
	switch operation := response.Call.Operation; {
	case operation == a2a.Get, operation == a2a.Cancel:
		message = patched(message, true)
	case message.Get(responseTask) != nil:
		message = message.RewriteLast(responseTask, func(task protoedit.Message) protoedit.Message { return patched(task, true) })
	default:
		message = message.RewriteLast(responseStatusUpdate, func(update protoedit.Message) protoedit.Message { return patched(update, false) })
	}
	if message == nil {
		return nil, a2a.ErrNoStatus
	}
	return frame.GRPCFrame(message), nil
}

// PatchList implements [a2a.Dialect].
func (Dialect) PatchList(response *a2a.Response, raw []byte, patchFor func(*a2a.Content) *a2a.Patch) ([]byte, error) {
	list, err := decodedMessage(response, raw)
	if err != nil {
		return nil, err
	}
	list = list.Rewrite(responseTask, func(listed protoedit.Message) protoedit.Message {
		if p, ok := parseParent(listed, true); ok && (p.state == a2a.Completed || p.state == a2a.Working) {
			if patch := patchFor(new(readContent(response.Call, listed, a2a.TaskContent))); patch != nil {
				return p.patched(*patch)
			}
		}
		return nil
	})
	if list == nil {
		return nil, nil
	}
	return frame.GRPCFrame(list), nil
}

func (p *parent) patched(patch a2a.Patch) protoedit.Message {
	status := protoedit.Message(nil).WithVarint(statusState, ownStates[patch.State])
	if patch.State == a2a.Failed {
		message := failureMessage(string(p.encoded.Get(parentID)), patch.Failure.Text)
		if patch.Failure.Outcome == classify.Unknown {
			message = message.With(messageMetadata, withStructField(nil, a2a.OutcomeKey, a2a.OutcomeUnknown))
		}
		if patch.KeepsMessage {
			status = append(status, p.encoded.Get(parentStatus).Without(statusState).Without(statusMessageField)...)
			if p.message != nil {
				message = p.message
			}
		}
		status = status.With(statusMessageField, messageWithClass(message, patch.Failure))
	}
	task := p.encoded.Rewrite(parentStatus, func(protoedit.Message) protoedit.Message { return status })
	if p.state != a2a.Failed && !patch.DropsWork || !p.isTask {
		return task
	}
	if failureID := p.message.Get(messageID); len(failureID) > 0 {
		task = task.WithoutIf(taskHistory, func(entry protoedit.Message) bool { return bytes.Equal(entry.Get(messageID), failureID) })
	}
	if patch.DropsWork {
		task = task.Without(taskArtifacts).WithoutIf(taskHistory, func(entry protoedit.Message) bool { return entry.Varint(messageRole) != roleUser })
	}
	return rewritten(task, taskMetadata, func(metadata protoedit.Message) protoedit.Message {
		return metadata.WithoutIf(structFields, func(entry protoedit.Message) bool { return a2a.NamesFailure(string(entry.Get(mapKey))) })
	})
}

// EmptyTask implements [a2a.Dialect].
func (Dialect) EmptyTask(_ *a2a.Call, taskID, contextID string) []byte {
	status := protoedit.Message(nil).WithVarint(statusState, stateWorking)
	return frame.GRPCFrame(protoedit.Message(nil).WithString(parentID, taskID).WithString(parentContextID, contextID).With(parentStatus, status))
}
