package a2ajson

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// EncodeUpdate implements [a2a.Dialect].
func (b Binding) EncodeUpdate(call *a2a.Call, update a2a.Update) []byte {
	task := update.Task
	ids := `"taskId":` + jsonscan.Quote(task.TaskID) + `,"contextId":` + jsonscan.Quote(task.ContextID)
	ended := update.State().Progress().Done()
	var wrapper, kind, members string
	switch update.Kind {
	case a2a.StatusContent:
		status := cmp.Or(task.Status.Raw, `{"state":`+stateLike(call, jsonscan.Value{}, task.State.Number())+`}`)
		if update.Earlier.Exists() {
			status = `{"state":` + stateLike(call, jsonscan.Parse(status, 0).Member("state"), tree.Working) + `,"message":` + update.Earlier.Encoded + `}`
		}
		wrapper = "statusUpdate"
		kind = "status-update"
		members = ids + `,"status":` + status
		if call.Version != a2a.V10 {
			members += `,"final":` + strconv.FormatBool(ended)
		}
		if update.State() == a2a.Failed && task.Metadata.IsObject() {
			members += `,"metadata":` + task.Metadata.Raw // It may name the cause.
		}
	case a2a.ArtifactContent:
		wrapper = "artifactUpdate"
		kind = "artifact-update"
		if update.OnlyCloses && b == REST && call.Version != a2a.V10 {
			update.Skip = 0 // JavaScript's client drops "append" here, and would be left with no parts.
		}
		members = fmt.Sprintf(`%s,"artifact":%s,"append":%t,"lastChunk":%t`, ids, withoutFirstParts(update.Artifact.Node.Raw, update.Skip), update.Skip > 0, ended)
	}
	switch {
	case update.Kind == a2a.TaskContent:
		return frame.Event(b.enveloped(call, "task", task.Node.Raw))
	case b.namesKinds(call):
		members = `"kind":"` + kind + `",` + members
	}
	return frame.Event(b.enveloped(call, wrapper, `{`+members+`}`))
}

// EncodeAnswer implements [a2a.Dialect].
func (b Binding) EncodeAnswer(call *a2a.Call, kind a2a.ContentKind, encoded string) []byte {
	wrapper := "task"
	if kind == a2a.MessageContent {
		wrapper = "message"
	}
	message := b.enveloped(call, wrapper, encoded)
	if call.Operation.Streams() {
		return frame.Event(message)
	}
	return []byte(message)
}

// EmptyTask implements [a2a.Dialect].
func (b Binding) EmptyTask(call *a2a.Call, taskID, contextID string) []byte {
	members := `"id":` + jsonscan.Quote(taskID) + `,"contextId":` + jsonscan.Quote(contextID) + `,"status":{"state":` + stateLike(call, jsonscan.Value{}, tree.Working) + `}`
	if b.namesKinds(call) {
		members = `"kind":"task",` + members
	}
	return []byte(b.withEnvelope(call, `{`+members+`}`))
}

// namesKinds reports whether a result says what it is in a member, and not by a wrapper.
func (b Binding) namesKinds(call *a2a.Call) bool { return b == JSONRPC && call.Version != a2a.V10 }

func (b Binding) enveloped(call *a2a.Call, wrapper, result string) string {
	if !b.namesKinds(call) {
		result = `{"` + wrapper + `":` + result + `}`
	}
	return b.withEnvelope(call, result)
}

func withoutFirstParts(artifact string, count int) string {
	parts := jsonscan.Parse(artifact, 0).Key("parts")
	if count == 0 {
		return artifact
	}
	for _, part := range parts.Members {
		count--
		if count < 0 {
			return jsonscan.Apply(artifact, []jsonscan.Edit{{From: parts.Offset() + 1, To: part.Offset()}})
		}
	}
	return jsonscan.Apply(artifact, []jsonscan.Edit{parts.Replace("[]")})
}
