package a2ajson

import (
	"bytes"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

func hasEarlyCause(event []byte) bool { return bytes.Contains(event, []byte(`"`+a2a.EarlyCausePrefix)) }

func dropEarlyCause(response *a2a.Response, event *a2a.Event) {
	if !hasEarlyCause(event.Bytes) || event.Problem != nil {
		return
	}
	data := dataOf(response, event.Bytes)
	if jsonscan.Check(data) != nil {
		return
	}
	body := string(data)
	if edits := earlyCauseEdits(jsonscan.Parse(body, 0), 0); len(edits) > 0 {
		event.Bytes = withData(response, event.Bytes, jsonscan.Apply(body, edits))
		event.Changed = true
	}
}

// containers are the members that lead to something with metadata. A data part is not one, since it belongs to the answer.
var containers = []string{
	"result", "tasks", "task", "statusupdate", "artifactupdate", "message", "msg", "status", "update", "history", "artifacts", "artifact", "parts", "content",
}

// maxContainerDepth reaches a part of a message in the history of a listed task.
const maxContainerDepth = 8

// earlyCauseEdits leaves a failed task's own status and metadata, which are redacted as the failure.
func earlyCauseEdits(value jsonscan.Value, depth int) (edits []jsonscan.Edit) {
	if depth > maxContainerDepth || !strings.Contains(value.Raw, a2a.EarlyCausePrefix) {
		return nil
	}
	hasFailed := isFailed(value)
	for name, member := range value.Members {
		switch name = plainName(name); {
		case hasFailed && (name == "metadata" || name == "status"):
		case name == "metadata":
			edits = append(edits, member.Remove(func(key string, _ jsonscan.Value) bool { return strings.HasPrefix(key, a2a.EarlyCausePrefix) })...)
		case value.IsArray(), slices.Contains(containers, name):
			edits = append(edits, earlyCauseEdits(member, depth+1)...)
		}
	}
	return edits
}
