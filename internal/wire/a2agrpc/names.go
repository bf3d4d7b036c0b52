package a2agrpc

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// This file says which field of the tree each field number is.

// layout has the fields of one type of message, by their numbers.
type layout []tree.Field

// layouts has the layout of each field whose value is a message.
type layouts [tree.Entry + 1]layout

var layouts03, layouts10 = layoutsOf(a2a.V03), layoutsOf(a2a.V10)

func layoutsOf(version a2a.Version) *layouts {
	numbers := numbersOf(version)
	task := layout{
		parentID: tree.ID, parentContextID: tree.ContextID, parentStatus: tree.Status,
		taskArtifacts: tree.Artifacts, taskHistory: tree.History, taskMetadata: tree.Metadata,
	}
	message := layout{
		messageID: tree.MessageID, messageContextID: tree.ContextID, messageTaskID: tree.TaskID, messageRole: tree.Role,
		messageParts: tree.Parts, messageMetadata: tree.Metadata, messageExtensions: tree.Extensions, messageReferences: tree.References,
	}
	artifact := layout{artifactID: tree.ArtifactID}.with(numbers.artifactName, tree.Name).with(numbers.artifactDescription, tree.Description).
		with(numbers.artifactParts, tree.Parts).with(numbers.artifactMetadata, tree.Metadata).with(numbers.artifactExtensions, tree.Extensions)
	// In both versions a part's kinds are numbered from text up to data.
	part := layout{partText: tree.Text, tree.File, tree.File}.with(numbers.partData, tree.Data).with(numbers.partMetadata, tree.Metadata)
	// In 1.0 the metadata has the number that final has in 0.3.
	statusUpdate := layout{parentID: tree.TaskID, parentContextID: tree.ContextID, parentStatus: tree.Status, eventFinal: tree.Final}.
		with(numbers.eventMetadata, tree.Metadata)
	all := &layouts{
		tree.Result: {responseTask: tree.Task, responseMessage: tree.Message, responseStatusUpdate: tree.StatusUpdate, responseArtifactUpdate: tree.ArtifactUpdate},
		tree.Task:   task, tree.Tasks: task, tree.Message: message, tree.History: message, tree.Artifact: artifact, tree.Artifacts: artifact,
		tree.Parts: part, tree.StatusUpdate: statusUpdate,
		tree.Status: {statusState: tree.State, statusMessageField: tree.Message, statusTime: tree.Timestamp},
		tree.ArtifactUpdate: {
			parentID: tree.TaskID, parentContextID: tree.ContextID, eventArtifact: tree.Artifact,
			eventAppend: tree.Append, eventLastChunk: tree.LastChunk, artifactEventMetadata: tree.Metadata,
		},
		tree.PushConfig:    {configName: tree.ResourceName, configReceiver: tree.Receiver},
		tree.Receiver:      {receiverURL: tree.URL},
		tree.Configuration: {configPush: tree.Receiver},
	}
	if version == a2a.V10 {
		all[tree.PushConfig] = layout{configTaskID: tree.TaskID, configURL: tree.URL}
		all[tree.Configuration] = layout{configPush: tree.PushConfig}
	}
	all[tree.PushConfigs] = all[tree.PushConfig]
	return all
}

func (l layout) with(number protowire.Number, field tree.Field) layout {
	extended := make(layout, max(len(l), int(number)+1))
	copy(extended, l)
	extended[number] = field
	return extended
}

var (
	taskList   = layout{responseTask: tree.Tasks}
	configList = layout{listedConfigs: tree.PushConfigs}
)

// layoutOf returns nil for a field whose value is no message, or one that we do not look into.
func layoutOf(call *a2a.Call, field tree.Field) layout {
	switch {
	case field == tree.Request:
		return requestLayout(call)
	case field == tree.Result && call.Operation == a2a.List:
		return taskList
	case field == tree.Result && listsConfigs(call):
		return configList
	case call.Version == a2a.V10:
		return layouts10[field]
	}
	return layouts03[field]
}

func requestLayout(call *a2a.Call) (request layout) {
	numbers := numbersOf(call.Version)
	switch {
	case call.Operation.Sends():
		return request.with(numbers.requestMessage, tree.Message).with(numbers.requestConfig, tree.Configuration)
	case call.Operation == a2a.List:
		return request.with(numbers.listContext, tree.ContextID)
	case call.Version != a2a.V10 && call.Method == createConfig:
		request = request.with(createdConfig, tree.PushConfig)
	case call.Method == createConfig:
		request = request.with(configURL, tree.URL)
	}
	return request.with(taskField(call), tree.TaskID)
}

// rootField returns what a response's message is.
func rootField(call *a2a.Call, message protoedit.Message) tree.Field {
	switch shapeOf(call, message) {
	case a2a.Get, a2a.Cancel:
		return tree.Task
	case a2a.ReadPushConfig, a2a.ChangePushConfig:
		if !listsConfigs(call) {
			return tree.PushConfig
		}
	case a2a.ExtendedCard:
		return tree.Unknown
	}
	return tree.Result
}
