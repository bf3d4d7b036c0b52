package a2ajson

import (
	"cmp"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Patch implements [a2a.Dialect].
func (b Binding) Patch(response *a2a.Response, message []byte, patch a2a.Patch) ([]byte, error) {
	body, parent, err := b.parseResult(dataOf(response, message))
	if err != nil {
		return nil, err
	}
	if !parent.Member("status").IsObject() {
		parent = parent.Member("task", "statusUpdate", "status_update")
	}
	if !parent.Member("status").IsObject() {
		return nil, a2a.ErrNoStatus
	}
	return withData(response, message, jsonscan.Apply(body, patchEdits(response.Call, parent, patch))), nil
}

func patchEdits(call *a2a.Call, parent jsonscan.Value, patch a2a.Patch) []jsonscan.Edit {
	patch.Failure.TaskID = cmp.Or(parent.Member("taskId", "task_id").Str, parent.Member("id").Str)
	edits := statusEdits(call, parent.Member("status"), patch)
	if patch.DropsWork || isFailed(parent) {
		edits = append(edits, traceEdits(parent, patch)...)
	}
	return edits
}

// PatchList implements [a2a.Dialect].
func (b Binding) PatchList(response *a2a.Response, message []byte, patchFor func(*a2a.Content) *a2a.Patch) ([]byte, error) {
	body, list, err := b.parseResult(dataOf(response, message))
	if err != nil {
		return nil, err
	}
	if !list.IsArray() {
		list = list.Member("tasks")
	}
	var edits []jsonscan.Edit
	for _, listed := range list.Members {
		if task, _ := readContent(response.Call, listed, a2a.TaskContent); task.State == a2a.Completed || task.State == a2a.Working {
			if patch := patchFor(&task); patch != nil {
				edits = append(edits, patchEdits(response.Call, listed, *patch)...)
			}
		}
	}
	if edits == nil {
		return nil, nil
	}
	return withData(response, message, jsonscan.Apply(body, edits)), nil
}

func dataOf(response *a2a.Response, message []byte) []byte {
	if response.Format == frame.Events {
		return frame.EventData(message)
	}
	return message
}

func withData(response *a2a.Response, message []byte, data string) []byte {
	if response.Format == frame.Events {
		return frame.WithData(message, data)
	}
	return []byte(data)
}

func statusEdits(call *a2a.Call, status jsonscan.Value, patch a2a.Patch) []jsonscan.Edit {
	old, message := status.Member("state"), evidence.StatusMessage(status)
	state := stateLike(call, old, patch.State)
	if patch.State != a2a.Failed {
		return []jsonscan.Edit{status.Replace(`{"state":` + state + `}`)}
	}
	own := failureMessage(call, &parent{hasContext: true}, patch.Failure, patch.Failure.Text)
	switch {
	case !patch.KeepsMessage:
		return []jsonscan.Edit{status.Replace(`{"state":` + state + `,"message":` + own + `}`)}
	case !message.IsObject():
		return []jsonscan.Edit{old.Replace(state), status.Put("message", message, own)}
	}
	edits, _ := classEdits(message, patch.Failure.Class) // The header still has the class.
	return append(edits, old.Replace(state))
}

// traceEdits take the failure out of the rest of a failed task.
func traceEdits(task jsonscan.Value, patch a2a.Patch) (edits []jsonscan.Edit) {
	message := evidence.StatusMessage(task.Member("status"))
	failureID := messageID(message)
	hadNoMessage := message.IsNull() || failureID == a2a.FailureMessageID(patch.Failure.TaskID)
	for name, value := range task.Members {
		switch strings.ToLower(name) {
		case "history":
			cause := errorEntry(value)
			edits = append(edits, value.Remove(func(_ string, entry jsonscan.Value) bool {
				return patch.DropsWork && !readMessage(entry).FromUser || failureID != "" && messageID(entry) == failureID || hadNoMessage && cause.Exists() && entry.Offset() == cause.Offset()
			})...)
		case "artifacts":
			if patch.DropsWork {
				edits = append(edits, value.Replace("[]"))
			}
		case "metadata":
			edits = append(edits, value.Remove(func(key string, _ jsonscan.Value) bool { return a2a.NamesFailure(key) })...)
		}
	}
	return edits
}

// EmptyTask implements [a2a.Dialect].
func (b Binding) EmptyTask(call *a2a.Call, taskID, contextID string) []byte {
	members := `"id":` + jsonscan.Quote(taskID) + `,"contextId":` + jsonscan.Quote(contextID) + `,"status":{"state":` + stateLike(call, jsonscan.Value{}, a2a.Working) + `}`
	if b.namesKinds(call) {
		members = `"kind":"task",` + members
	}
	return []byte(b.withEnvelope(call, `{`+members+`}`))
}

// ownStates are those that the proxy writes, by name and by number.
var ownStates = map[a2a.State][2]string{a2a.Working: {"working", "2"}, a2a.Failed: {"failed", "4"}, a2a.Canceled: {"canceled", "5"}}

// stateLike writes a state in the way that the agent has written another, or as the binding does if there is none.
func stateLike(call *a2a.Call, other jsonscan.Value, state a2a.State) string {
	name, number := ownStates[state][0], ownStates[state][1]
	switch {
	case other.IsNumber():
		return number
	case strings.HasPrefix(other.Str, statePrefix), !other.Exists() && (call.Dialect == REST || call.Version == a2a.V10):
		if name = statePrefix + strings.ToUpper(name); state == a2a.Canceled && call.Version != a2a.V10 {
			name = statePrefix + "CANCELLED" // 0.3's protobuf spells it so.
		}
	case other.Exists() && other.Str == strings.ToUpper(other.Str):
		name = strings.ToUpper(name)
	}
	return jsonscan.Quote(name)
}

func messageID(message jsonscan.Value) string { return message.Member("messageId", "message_id").Str }
