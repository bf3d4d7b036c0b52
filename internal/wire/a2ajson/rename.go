package a2ajson

import (
	"slices"
	"unsafe"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file has the reader's part in giving a response its public ids.

// public is the ids that a response is to have. One that is empty is left as it is.
type public struct{ task, context string }

// renames holds the edits that replace a message's ids.
type renames struct {
	// public is the response's, as it was when the message began. quoted is the same in JSON.
	public, quoted public
	// reading says that an id which began at from has not ended.
	reading bool
	from    int64
	// edits are in document order.
	edits []jsonscan.Edit
}

func publicOf(response *a2a.Response) public {
	switch operation := response.Call.Operation; {
	case operation.ReturnsCard():
		return public{}
	case operation == a2a.List:
		return public{context: response.PublicContext}
	}
	return public{response.PublicID, response.PublicContext}
}

func (n *renames) setPublic(ids public) {
	if n.public, n.quoted = ids, (public{}); n.active() {
		n.quoted = public{jsonscan.Quote(ids.task), jsonscan.Quote(ids.context)}
	}
}

func (n *renames) active() bool { return n.public != public{} }

func (n *renames) drop() { n.edits, n.reading = nil, false }

// size is what the edits take, with what they will add to the message.
func (n *renames) size() int {
	return len(n.edits) * (int(unsafe.Sizeof(jsonscan.Edit{})) + max(len(n.quoted.task), len(n.quoted.context)))
}

// take removes and returns the edits before an offset.
func (n *renames) take(upTo int64) (due []jsonscan.Edit) {
	if upTo == frame.All {
		due, n.edits = n.edits, nil
		return due
	}
	count := 0
	for count < len(n.edits) && n.edits[count].From < upTo {
		count++
	}
	due, n.edits = slices.Clip(n.edits[:count]), n.edits[count:]
	return due
}

// adoptPublicID takes up a changed id, unless a message has begun. Reset is too
// early for that, since it runs as soon as the message before has been returned.
func (r *reader) adoptPublicID() {
	if r.scanner.Offset() == 0 && r.syntax == frame.Incomplete {
		r.renames.setPublic(publicOf(r.response))
		r.schema = schemaFor(r.response)
		r.scanner.Reset(r.schema, r)
	}
}

// beginID holds back an id until it has ended. An error's body has ids of other things.
func (r *reader) beginID(offset int64, first byte) (keep int) {
	if r.renames.active() && first == '"' && r.expecting == anyMessage {
		r.renames.reading, r.renames.from = true, offset
	}
	return maxID
}

func (r *reader) endID(mark jsonscan.Mark, raw []byte) {
	n := &r.renames
	isContext := mark == atContextID || mark == atRepeatedContext
	if id := unquote(raw); isContext && len(id) > 0 && r.event.ContextID != string(id) {
		r.event.ContextID = string(id)
	}
	if !n.reading {
		return
	}
	if n.reading = false; raw == nil {
		r.note(a2a.ErrTooLarge)
		return
	}
	old, id, text := unquote(raw), n.public.task, n.quoted.task
	switch mark {
	case atContextID, atRepeatedContext:
		id, text = n.public.context, n.quoted.context
	case atTaskName:
		before, named, after := taskname.Split(string(old))
		if before == "" {
			return
		}
		old, text = []byte(named), jsonscan.Quote(before+id+after)
	}
	if len(old) > 0 && id != "" && string(old) != id {
		n.edits = append(n.edits, jsonscan.Edit{From: n.from, To: n.from + int64(len(raw)), Text: text})
	}
}

// addIDs marks the ids that are not a parent's own.
func (l layout) addIDs(result *jsonscan.Schema) {
	switch {
	case l&withPushConfig01 != 0:
		result.Add("id", atRepeatedID)
	case l&withPushConfig != 0:
		for _, config := range []string{"", "#", "configs.#"} {
			result.At(config).Add("taskId", atRepeatedID)
			result.At(config).Add("name", atTaskName)
		}
	case l&withList != 0:
		addMessageIDs(result.At("tasks.#"), "status.message", "status.update", "history.#")
		addMessageIDs(result.At("#"), "status.message", "status.update", "history.#")
	case l&withTask != 0:
		for _, parent := range []string{"", "task", "statusUpdate"} {
			addMessageIDs(result.At(parent), "status.message", "status.update", "history.#")
		}
		addMessageIDs(result, "message", "msg")
		result.Add("artifactUpdate.taskId", atArtifactTaskID)
		result.Add("artifactUpdate.contextId", atRepeatedContext)
	}
}

func addMessageIDs(owner *jsonscan.Schema, messages ...string) {
	for _, message := range messages {
		owner.At(message).Add("taskId", atRepeatedID)
		owner.At(message).Add("contextId", atRepeatedContext)
	}
}
