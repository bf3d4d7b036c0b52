package a2ajson

import (
	"slices"
	"unsafe"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file has the reader's part in giving a response its public ids.

// renames holds the edits that replace a message's ids.
type renames struct {
	// public has the response's public ids, as they were when the message began.
	public a2a.PublicIDs
	// quoted is the latest replacement, which is likely to be the next one too.
	quoted string
	// reading says that an id which began at from has not ended.
	reading bool
	from    int64
	// edits are in document order.
	edits []jsonscan.Edit
}

func (n *renames) active() bool { return n.public != a2a.PublicIDs{} }

func (n *renames) drop() {
	n.edits = nil
	n.reading = false
}

// size is what the edits take, with what they will add to the message.
func (n *renames) size() int {
	return len(n.edits) * (int(unsafe.Sizeof(jsonscan.Edit{})) + max(len(n.public.Task), len(n.public.Context)))
}

// take removes and returns the edits before an offset.
func (n *renames) take(upTo int64) (due []jsonscan.Edit) {
	if upTo == frame.All {
		due = n.edits
		n.edits = nil
		return due
	}
	count := 0
	for count < len(n.edits) && n.edits[count].From < upTo {
		count++
	}
	due = slices.Clip(n.edits[:count])
	n.edits = n.edits[count:]
	return due
}

// adoptPublicID takes up a changed id, unless a message has begun. Reset is too
// early for that, since it runs as soon as the message before has been returned.
func (r *reader) adoptPublicID() {
	if r.scanner.Offset() == 0 && r.syntax == frame.Incomplete {
		r.renames.public = r.response.PublicIDs()
		r.schema = schemaFor(r.response)
		r.scanner.Reset(r.schema, r)
	}
}

// beginID holds back an id until it has ended. An error's body has ids of other things.
func (r *reader) beginID(offset int64, first byte) (keep int) {
	if r.renames.active() && first == '"' && r.expecting == anyMessage {
		r.renames.reading = true
		r.renames.from = offset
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
	n.reading = false
	if raw == nil {
		r.note(a2a.ErrTooLarge)
		return
	}
	field := tree.TaskID
	if isContext {
		field = tree.ContextID
	} else if mark == atTaskName {
		field = tree.ResourceName
	}
	replacement, isReplaced := n.public.Replace(field, string(unquote(raw)))
	if !isReplaced {
		return
	}
	if jsonscan.Unquote(n.quoted) != replacement {
		n.quoted = jsonscan.Quote(replacement)
	}
	n.edits = append(n.edits, jsonscan.Edit{From: n.from, To: n.from + int64(len(raw)), Text: n.quoted})
}

// addIDs marks the ids that have no mark yet, as those of a parent have.
func (l layout) addIDs(result *jsonscan.Schema) {
	switch {
	case l&withPushConfig01 != 0:
		addPlaces(result, tree.Result, a2a.IDsInPushConfig01)
	case l&withPushConfig != 0:
		addPlaces(result, tree.Result, a2a.IDsInPushConfigs)
	case l&withList != 0:
		addPlaces(result, tree.Result, a2a.IDsInList)
	case l&withTask != 0:
		result.Add("artifactUpdate.taskId", atArtifactTaskID)
		addPlaces(result, tree.Result, a2a.IDsInPayload)
	}
}

var idMarks = map[tree.Field]jsonscan.Mark{tree.ID: atRepeatedID, tree.TaskID: atRepeatedID, tree.ContextID: atRepeatedContext, tree.ResourceName: atTaskName}

func addPlaces(schema *jsonscan.Schema, owner tree.Field, places tree.Places) {
	for field, further := range places {
		for _, path := range pathsOf(owner, field) {
			if further != nil {
				addPlaces(schema.At(path), field, further)
			} else if !schema.At(path).IsMarked() {
				schema.Add(path, idMarks[field])
			}
		}
	}
}
