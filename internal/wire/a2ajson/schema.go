package a2ajson

import (
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// The places that matter in a response. A parent is a task or a status event.
const (
	atParent jsonscan.Mark = iota + 1
	atParentID
	atTaskID
	atContextID
	atKind
	atMetadata
	atStatus
	atState
	atStatusMessage
	atFinal
	atError
	atReply
	atArtifactEvent
	atHistoryEntry
	atHistoryRole
	atHistoryPart
	atHistoryText
	atArtifactList
	atListedArtifact
	atUpdatedArtifact
	atArtifactID
	atArtifactText
	atArtifactData

	// These are read only to tell whether the agent has produced output.
	atStatusRole
	atHistoryID

	// These are read only to put the public id in them.
	atRepeatedID
	atRepeatedContext
	atArtifactTaskID
	atTaskName
)

// layout is all that decides where things are in a response.
type layout int

const (
	enveloped layout = 1 << iota
	withTask
	withList
	watchingOutput
	watchingContext
	renaming
	withPushConfig
	// withPushConfig01 has the task's id where later versions have the config's.
	withPushConfig01
	layouts
)

var responseSchemas = func() (schemas [layouts]*jsonscan.Schema) {
	for bits := range schemas {
		schemas[bits] = layout(bits).schema()
	}
	return schemas
}()

func schemaFor(x *a2a.Response) *jsonscan.Schema {
	var l layout
	switch x.Call.Operation {
	case a2a.Other:
		return unknownMethodSchema
	case a2a.PublicCard, a2a.ExtendedCard:
	case a2a.ReadPushConfig, a2a.ChangePushConfig:
		l = withPushConfig
		if x.Call.Version == a2a.V01 {
			l = withPushConfig01
		}
	case a2a.List:
		l = withList
	default:
		l = withTask
	}
	if x.Call.Dialect == JSONRPC {
		l |= enveloped
	}
	if x.WatchOutput {
		l |= watchingOutput
	}
	if x.WatchContext {
		l |= watchingContext
	}
	if x.PublicIDs() != (a2a.PublicIDs{}) {
		l |= renaming
	}
	return responseSchemas[l]
}

// unknownMethodSchema looks wherever any known method has a task, with an envelope or without.
var unknownMethodSchema = func() *jsonscan.Schema {
	root := (withTask | withList).schema()
	(withTask | withList).addResult(root.At("result"))
	return root
}()

func (l layout) schema() *jsonscan.Schema {
	root := new(jsonscan.Schema)
	root.Add("error", atError)
	if l&enveloped != 0 {
		l.addResult(root.At("result"))
	} else {
		l.addResult(root)
	}
	return root
}

func (l layout) addResult(result *jsonscan.Schema) {
	if l&withList != 0 {
		l.addParent(result.At("tasks.#"))
		l.addParent(result.At("#"))
	}
	if l&withTask != 0 {
		l.addParent(result)
		l.addParent(result.At("task"))
		l.addParent(result.At("statusUpdate"))
		for _, reply := range []string{"message", "msg", "parts"} {
			result.Add(reply, atReply)
		}
		if l&watchingContext != 0 {
			result.Add("message.contextId", atRepeatedContext)
			result.Add("msg.contextId", atRepeatedContext)
		}
		result.Add("artifact", atArtifactEvent)
		addArtifact(result.At("artifact"))
		result.Add("artifactUpdate", atArtifactEvent)
		result.Add("artifactUpdate.artifact", atUpdatedArtifact)
		addArtifact(result.At("artifactUpdate.artifact"))
	}
	if l&renaming != 0 {
		l.addIDs(result)
	}
}

func (l layout) addParent(parent *jsonscan.Schema) {
	parent.Add("", atParent)
	parent.Add("id", atParentID)
	parent.Add("taskId", atTaskID)
	parent.Add("contextId", atContextID)
	parent.Add("kind", atKind)
	parent.Add("metadata", atMetadata)
	parent.Add("status", atStatus)
	parent.Add("status.state", atState)
	parent.Add("status.message", atStatusMessage)
	parent.Add("status.update", atStatusMessage)
	parent.Add("final", atFinal)
	parent.Add("history.#", atHistoryEntry)
	parent.Add("history.#.role", atHistoryRole)
	for _, parts := range []string{"history.#.parts.#", "history.#.content.#"} {
		parent.Add(parts, atHistoryPart)
		parent.Add(parts+".text", atHistoryText)
	}
	parent.Add("artifacts", atArtifactList)
	parent.Add("artifacts.#", atListedArtifact)
	addArtifact(parent.At("artifacts.#"))
	if l&watchingOutput == 0 {
		return
	}
	for _, message := range []string{"status.message", "status.update"} {
		parent.Add(message+".role", atStatusRole)
	}
	parent.Add("history.#.messageId", atHistoryID)
}
