package a2a

import (
	"cmp"
	"errors"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// Patch is a status that the proxy shows in place of the agent's. It leaves no trace of a failure of the agent's.
type Patch struct {
	// State is Working, Canceled, Failed or Completed.
	State State
	// Reply is the message of a completed status. Unless it is encoded already, it is made from its ID and Text.
	Reply Message
	// Failure is set if State is Failed.
	Failure Failure
	// KeepsMessage leaves a failed status the agent's message, if there is one, with the class added.
	KeepsMessage bool
	// DropsWork also takes out the artifacts, and the agent's messages in the history.
	DropsWork bool
}

// ErrNoStatus means that a message is neither a task nor a status event, and so cannot be patched.
var ErrNoStatus = errors.New("the message has no status")

// maxWrappers is how deep a task may lie in a message: in an envelope's result, and there in a wrapper or a list.
const maxWrappers = 2

// EditTasks passes change each task and status event in a message.
func EditTasks(root tree.Node, change func(task tree.Node) tree.Node) tree.Node {
	return editTasksWithin(root, maxWrappers, change)
}

func editTasksWithin(node tree.Node, wrappers int, change func(tree.Node) tree.Node) tree.Node {
	if node.Field != tree.Envelope && node.Get(tree.Status).IsObject() {
		return change(node)
	}
	return node.Rewrite(func(member tree.Member) tree.Node {
		if wrappers > 0 && MayHoldTask(member.Field) {
			return editTasksWithin(member.Node, wrappers-1, change)
		}
		return member.Node
	})
}

// MayHoldTask reports whether a member of a message's outer objects may be a task or a status event, or wrap one.
func MayHoldTask(field tree.Field) bool {
	return field == tree.Result || field == tree.Task || field == tree.StatusUpdate || field == tree.Tasks
}

// HasFailed reports whether a node is a task or a status event whose state is failed.
func HasFailed(task tree.Node) bool {
	return task.Get(tree.Status).Get(tree.State).Number() == tree.Failed
}

// TaskIDOf returns the id of a task, or that of a status event's task.
func TaskIDOf(task tree.Node) string {
	return cmp.Or(task.Get(tree.TaskID).Text(), task.Get(tree.ID).Text())
}

// Apply returns a whole message with its task or status event patched.
func (p Patch) Apply(root tree.Node) (tree.Node, error) {
	err := ErrNoStatus
	patched := EditTasks(root, func(task tree.Node) tree.Node {
		err = nil
		return p.ApplyToTask(task)
	})
	return patched, err
}

// ApplyToTask returns a task or a status event with the patch.
func (p Patch) ApplyToTask(task tree.Node) tree.Node {
	p.Failure.TaskID = TaskIDOf(task)
	status := task.Get(tree.Status)
	patched := task.Set(p.statusInPlaceOf(status))
	if p.DropsWork || status.Get(tree.State).Number() == tree.Failed {
		return p.withoutTraces(patched, status.Get(tree.Message))
	}
	return patched
}

func (p *Patch) statusInPlaceOf(old tree.Node) tree.Node {
	encoding := old.Encoding
	state := encoding.NewState(old.Get(tree.State), p.State.Number())
	switch {
	case p.State == Completed && p.Reply.Exists():
		reply := tree.Node{Field: tree.Message, Shape: tree.Object, Raw: p.Reply.Encoded, Encoding: encoding}
		return encoding.NewObject(tree.Status).Set(state).Set(reply)
	case p.State == Completed:
		return encoding.NewObject(tree.Status).Set(state).Set(encoding.NewMessage(p.Reply.ID, p.Reply.Text))
	case p.State != Failed:
		return encoding.NewObject(tree.Status).Set(state)
	}
	if !p.KeepsMessage {
		old = encoding.NewObject(tree.Status)
	}
	message := old.Get(tree.Message)
	if message.IsObject() {
		message, _ = WithClass(message, p.Failure.Class) // If the message has no place for the class, the header still has it.
	} else {
		message = NewFailureMessage(encoding, &p.Failure, p.Failure.Text)
	}
	return old.Set(state).Set(message)
}

// withoutTraces takes a failure out of the rest of its task. message is from the status that has been replaced.
func (p *Patch) withoutTraces(task, message tree.Node) tree.Node {
	failureID := message.Get(tree.MessageID).Text()
	var cause tree.Node
	if !message.IsObject() || failureID == FailureMessageID(p.Failure.TaskID) {
		cause = errorEntry(task)
	}
	isTrace := func(entry tree.Node) bool {
		return failureID != "" && entry.Get(tree.MessageID).Text() == failureID || cause.Exists() && entry.Raw == cause.Raw
	}
	return task.Rewrite(func(member tree.Member) tree.Node {
		isWork := member.Field == tree.Artifacts || member.Field == tree.History && member.Get(tree.Role).Number() != tree.User
		switch {
		case p.DropsWork && isWork, member.Field == tree.History && isTrace(member.Node):
			return tree.Dropped
		case member.Field == tree.Metadata:
			return member.Filter(func(entry tree.Member) bool { return !NamesFailure(entry.Key) })
		}
		return member.Node
	})
}

// errorEntry returns the last message of a task's history, if that is the agent's and reports an error.
func errorEntry(task tree.Node) (cause tree.Node) {
	var last tree.Node
	for entry := range task.Each(tree.History) {
		last = entry
	}
	for first := range last.Each(tree.Parts) {
		if last.Get(tree.Role).Number() == tree.Agent && ReportsError(first.Get(tree.Text).Text()) {
			cause = last
		}
		break
	}
	return cause
}

// NamesFailure reports whether a key of a task's metadata may tell of its failure.
func NamesFailure(key string) bool {
	key = strings.ToLower(key)
	return strings.Contains(key, "error") || strings.Contains(key, "failure")
}
