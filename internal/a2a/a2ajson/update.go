package a2ajson

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// EncodeUpdate implements [a2a.Dialect].
func (b Binding) EncodeUpdate(call *a2a.Call, update a2a.Update) []byte {
	task := update.Task
	ids := `"taskId":` + jsonscan.Quote(task.TaskID) + `,"contextId":` + jsonscan.Quote(task.ContextID)
	ended, namesKinds := update.State().Progress().Done(), b == JSONRPC && call.Version != a2a.V10
	var wrapper, kind, members string
	switch update.Kind {
	case a2a.StatusContent:
		status := cmp.Or(task.Status, `{"state":`+stateLike(call, jsonscan.Value{}, task.State)+`}`)
		if update.Earlier.Exists() {
			status = `{"state":` + stateLike(call, jsonscan.Parse(status, 0).Member("state"), a2a.Working) + `,"message":` + update.Earlier.Encoded + `}`
		}
		wrapper, kind, members = "statusUpdate", "status-update", ids+`,"status":`+status
		if call.Version != a2a.V10 {
			members += `,"final":` + strconv.FormatBool(ended)
		}
		if update.State() == a2a.Failed && strings.HasPrefix(task.Metadata, "{") {
			members += `,"metadata":` + task.Metadata // It may name the cause.
		}
	case a2a.ArtifactContent:
		wrapper, kind = "artifactUpdate", "artifact-update"
		if update.OnlyCloses && b == REST && call.Version != a2a.V10 {
			update.Skip = 0 // JavaScript's client drops "append" here, and would be left with no parts.
		}
		members = fmt.Sprintf(`%s,"artifact":%s,"append":%t,"lastChunk":%t`, ids, withoutFirstParts(update.Artifact.Encoded, update.Skip), update.Skip > 0, ended)
	}
	var message string
	switch {
	case update.Kind == a2a.TaskContent && namesKinds:
		message = task.Encoded
	case update.Kind == a2a.TaskContent:
		message = `{"task":` + task.Encoded + `}`
	case namesKinds:
		message = `{"kind":"` + kind + `",` + members + `}`
	default:
		message = `{"` + wrapper + `":{` + members + `}}`
	}
	if b == JSONRPC {
		message = `{"jsonrpc":"2.0","id":` + cmp.Or(call.RequestID, "null") + `,"result":` + message + `}`
	}
	return frame.Event(message)
}

func withoutFirstParts(artifact string, count int) string {
	parts := jsonscan.Parse(artifact, 0).Key("parts")
	if count == 0 {
		return artifact
	}
	for _, part := range parts.Members {
		if count--; count < 0 {
			return jsonscan.Apply(artifact, []jsonscan.Edit{{From: parts.Offset() + 1, To: part.Offset()}})
		}
	}
	return jsonscan.Apply(artifact, []jsonscan.Edit{parts.Replace("[]")})
}
