package a2agrpc

import (
	"bytes"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// Patch implements [a2a.Dialect].
func (Dialect) Patch(response *a2a.Response, raw []byte, patch a2a.Patch) ([]byte, error) {
	limits := response.Limits
	limits.Memory = memory.Lease{} // The decoder has counted this same message.
	encoded, err := frame.GRPCMessage(raw, response.Header.Get(encodingHeader), &limits)
	if err != nil {
		return nil, err
	}
	p, ok := parseParent(encoded, true)
	if !ok {
		return nil, a2a.ErrNoContent
	}
	if p.state != a2a.Failed {
		return nil, a2a.ErrNotFailed
	}
	status := protoedit.Message(nil).WithVarint(statusState, ownStates[patch.State])
	if patch.State == a2a.Failed {
		message := failureMessage(string(p.encoded.Get(parentID)), patch.Failure.Text)
		if patch.Failure.Outcome == classify.Unknown {
			message = message.With(messageMetadata, withStructField(nil, a2a.OutcomeKey, a2a.OutcomeUnknown))
		}
		status = status.With(statusMessageField, messageWithClass(message, patch.Failure))
	}
	task := p.encoded.Rewrite(parentStatus, func(protoedit.Message) protoedit.Message { return status })
	if failureID := p.message.Get(messageID); len(failureID) > 0 {
		task = task.WithoutIf(taskHistory, func(entry protoedit.Message) bool { return bytes.Equal(entry.Get(messageID), failureID) })
	}
	if patch.DropsWork {
		task = task.Without(taskArtifacts).WithoutIf(taskHistory, func(entry protoedit.Message) bool { return entry.Varint(messageRole) != roleUser })
	}
	return frame.GRPCFrame(rewritten(task, taskMetadata, func(metadata protoedit.Message) protoedit.Message {
		return metadata.WithoutIf(structFields, func(entry protoedit.Message) bool { return a2a.NamesFailure(string(entry.Get(mapKey))) })
	})), nil
}
