package a2ajson

import (
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Patch implements [a2a.Dialect].
func (b Binding) Patch(response *a2a.Response, message []byte, patch a2a.Patch) ([]byte, error) {
	if err := jsonscan.Check(message); err != nil {
		return nil, err
	}
	body := string(message)
	task := jsonscan.Parse(body, 0)
	if b == JSONRPC {
		task = task.Member("result")
	}
	status := task.Member("status")
	failed := status.Member("state")
	if state, _ := readState([]byte(failed.Raw)); state != a2a.Failed {
		return nil, a2a.ErrNotFailed
	}
	patched, failureID := `{"state":`+stateLike(response.Call, failed, patch.State), messageID(evidence.StatusMessage(status))
	if patch.Failure.TaskID = task.Member("id").Str; patch.State == a2a.Failed {
		patched += `,"message":` + failureMessage(response.Call, &parent{hasContext: true}, patch.Failure, patch.Failure.Text)
	}
	hadNoMessage := evidence.StatusMessage(status).IsNull() || failureID == a2a.FailureMessageID(task.Member("id").Str)
	var edits []jsonscan.Edit
	for name, value := range task.Members {
		switch strings.ToLower(name) {
		case "status":
			edits = append(edits, value.Replace(patched+`}`))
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
	return []byte(jsonscan.Apply(body, edits)), nil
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
