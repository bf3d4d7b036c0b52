package a2agrpc

import (
	"bytes"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// withoutEarlyCause returns the change to a response's message that takes a failure's early cause out of all metadata.
// It leaves a failed task's own status and metadata, which are redacted as the failure.
func withoutEarlyCause(version a2a.Version, operation a2a.Operation) change {
	fields := numbersOf(version)
	metadata := func(object protoedit.Message) protoedit.Message {
		kept := object.WithoutIf(structFields, func(entry protoedit.Message) bool {
			return bytes.HasPrefix(entry.Get(mapKey), []byte(a2a.EarlyCausePrefix))
		})
		if len(kept) == len(object) {
			return nil
		}
		return kept
	}
	unlessFailed := func(inner change) change {
		return func(parent protoedit.Message) protoedit.Message {
			if parent.Get(parentStatus).Varint(statusState) == stateFailed {
				return nil
			}
			return inner(parent)
		}
	}
	part := in(fields.partMetadata, metadata)
	message := all(in(messageMetadata, metadata), in(messageParts, part))
	artifact := all(in(fields.artifactMetadata, metadata), in(fields.artifactParts, part))
	status := in(parentStatus, in(statusMessageField, message))
	return inPayload(operation, payloadChanges{
		task:          all(unlessFailed(all(status, in(taskMetadata, metadata))), in(taskHistory, message), in(taskArtifacts, artifact)),
		message:       message,
		statusEvent:   unlessFailed(all(status, in(fields.eventMetadata, metadata))),
		artifactEvent: all(in(artifactEventMetadata, metadata), in(eventArtifact, artifact)),
	})
}
