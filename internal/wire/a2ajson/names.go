package a2ajson

import (
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// spellings has the names of each field that means the same in any object. The proxy writes the first.
var spellings = map[tree.Field][]string{
	tree.Result: {"result"}, tree.Task: {"task"}, tree.StatusUpdate: {"statusUpdate"}, tree.ArtifactUpdate: {"artifactUpdate"},
	tree.Message: {"message"}, tree.Status: {"status"}, tree.Artifact: {"artifact"},
	tree.Configuration: {"configuration"}, tree.PushConfig: {"taskPushNotificationConfig", "config"},
	tree.Receiver: {"pushNotificationConfig", "pushNotification"},

	tree.Tasks: {"tasks"}, tree.History: {"history"}, tree.Artifacts: {"artifacts"}, tree.Parts: {"parts", "content"},
	tree.PushConfigs: {"configs"}, tree.References: {"referenceTaskIds"}, tree.Extensions: {"extensions"},

	tree.ID: {"id"}, tree.TaskID: {"taskId"}, tree.ContextID: {"contextId"}, tree.MessageID: {"messageId"}, tree.ArtifactID: {"artifactId"},
	tree.State: {"state"}, tree.Role: {"role"}, tree.Final: {"final"}, tree.Append: {"append"}, tree.LastChunk: {"lastChunk"},

	tree.Timestamp: {"timestamp"}, tree.Text: {"text"}, tree.Data: {"data"}, tree.File: {"file", "raw", "url"},
	tree.Name: {"name"}, tree.Description: {"description"}, tree.Error: {"error"}, tree.Label: {"kind", "sessionId", "index"},
	tree.Metadata: {"metadata"},
}

// fieldsByName has each spelling as it is, in lower case and in snake_case.
var fieldsByName = func() map[string]tree.Field {
	fields := map[string]tree.Field{}
	for field, names := range spellings {
		for _, name := range names {
			fields[name] = field
			fields[strings.ToLower(name)] = field
			fields[jsonscan.SnakeCase(name)] = field
		}
	}
	return fields
}()

// fieldOf names a member of an object. Parsers take a name in snake_case too, and some in any letter case.
func fieldOf(call *a2a.Call, owner tree.Field, name, value string) tree.Field {
	if owner == tree.Metadata || owner == tree.Entry {
		return tree.Entry
	}
	field, isKnown := fieldsByName[name]
	if !isKnown {
		name = strings.ToLower(name)
		field = fieldsByName[name]
	}
	isRequest := owner == tree.Request || owner == tree.TaskRequest
	switch {
	case field == tree.Result:
		return resultField(value)
	case field == tree.Name && (isRequest || owner == tree.PushConfig), name == "parent" && isRequest:
		return tree.ResourceName
	case field == tree.File && name == "url" && owner != tree.Parts:
		return tree.URL
	case field != tree.Unknown:
		return field
	case name == "update" && owner == tree.Status, name == "msg" && owner == tree.Result, name == "request" && isRequest:
		return tree.Message // 0.3's protobuf has these names.
	case name == "params" && owner == tree.Envelope:
		return requestField(call, value)
	}
	return tree.Unknown
}

// resultField allows for 0.3, in which a list of tasks is a bare array.
func resultField(result string) tree.Field {
	if strings.HasPrefix(result, "[") {
		return tree.Tasks
	}
	return tree.Result
}

// requestField says whether the id in a call's parameters is a task's, and not a push config's.
func requestField(call *a2a.Call, parameters string) tree.Field {
	namesTask := !call.Operation.Sends()
	if call.Operation == a2a.ReadPushConfig || call.Operation == a2a.ChangePushConfig {
		namesTask = call.Dialect == JSONRPC && call.Version == a2a.V03 && jsonscan.Parse(parameters, 0).Member("taskId", "task_id").IsNull()
	}
	if namesTask || call.Version == a2a.V01 {
		return tree.TaskRequest
	}
	return tree.Request
}

// pathsOf returns the ways from an owner to a field, for a [jsonscan.Schema].
func pathsOf(owner, field tree.Field) []string {
	switch {
	case field == tree.Message && owner == tree.Status:
		return []string{"message", "update"}
	case field == tree.Message:
		return []string{"message", "msg"}
	case field == tree.ResourceName:
		return spellings[tree.Name]
	case field.IsList() && owner == tree.Result && field != tree.History:
		return []string{spellings[field][0] + ".#", "#"}
	case field.IsList():
		return []string{spellings[field][0] + ".#"}
	}
	return spellings[field]
}
