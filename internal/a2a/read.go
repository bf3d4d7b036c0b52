package a2a

import (
	"cmp"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// This file reads the content of a message, in either encoding. It runs for each event of a stream, so it passes over each object once.

// ReadContent reads a whole message of a call's response.
func ReadContent(call *Call, root tree.Node) Content {
	result := root
	if root.Field == tree.Envelope {
		result = root.Get(tree.Result)
	}
	kind := OtherContent
	if call.Operation == Get || call.Operation == Cancel {
		kind = TaskContent
	}
	content := readPayload(result, kind)
	content.root = root
	return content
}

// ReadTask reads a task in a list.
func ReadTask(task tree.Node) Content { return readPayload(task, TaskContent) }

// wrappedKinds has what a result may wrap.
var wrappedKinds = map[tree.Field]ContentKind{
	tree.Task: TaskContent, tree.StatusUpdate: StatusContent, tree.ArtifactUpdate: ArtifactContent, tree.Message: MessageContent,
}

// readPayload reads a task or an event. If kind is OtherContent, the object's members tell which it is, or which it wraps.
func readPayload(object tree.Node, kind ContentKind) Content {
	content := Content{Node: object}
	mayWrap := kind == OtherContent
	final := object.Absent(tree.Final)
	var id string
	var status, artifact, artifacts, history tree.Node
	for member := range object.Members {
		switch member.Field {
		case tree.ID:
			id = member.Text()
		case tree.TaskID:
			content.TaskID = member.Text()
		case tree.ContextID:
			content.ContextID = member.Text()
		case tree.Metadata:
			content.Metadata = member.Node
		case tree.Status:
			status = member.Node
		case tree.Artifact:
			artifact = member.Node
		case tree.Artifacts:
			artifacts = holderOf(member, object)
		case tree.History:
			history = holderOf(member, object)
		case tree.Parts:
			kind = cmp.Or(kind, MessageContent)
		case tree.Final:
			final = member.Node
		case tree.LastChunk:
			content.LastChunk = member.Number() != 0
		case tree.Append:
			content.Append = member.Number() != 0
		case tree.Message:
			// Beside a status, a message is no reply. It is looked for only once, which keeps the work linear.
			mayWrap = mayWrap && (!member.IsObject() || !object.Get(tree.Status).Exists())
			fallthrough
		case tree.Task, tree.StatusUpdate, tree.ArtifactUpdate:
			if mayWrap && member.IsObject() {
				return readPayload(member.Node, wrappedKinds[member.Field])
			}
		}
	}
	switch {
	case artifact.IsObject():
		content.Kind = ArtifactContent
		content.artifacts = artifact
	case !status.IsObject() && kind == MessageContent:
		content.Kind = MessageContent
		content.Message = ReadMessage(object)
	case !status.IsObject():
	case kind == TaskContent, content.TaskID == "" && id != "":
		content.Kind = TaskContent
		content.TaskID = id
		content.artifacts = artifacts
		content.history = history
		content.readStatus(status)
	default:
		content.Kind = StatusContent
		content.NotFinal = final.Number() == 0
		content.readStatus(status)
	}
	return content
}

// holderOf returns the smallest node whose Each yields the elements of a member's repeated field.
func holderOf(member tree.Member, owner tree.Node) tree.Node {
	if member.Shape == tree.List {
		return member.Node
	}
	return owner
}

func (c *Content) readStatus(status tree.Node) {
	state := status.Absent(tree.State)
	var message, timestamp tree.Node
	for member := range status.Members {
		switch member.Field {
		case tree.State:
			state = member.Node
		case tree.Message:
			message = member.Node
		case tree.Timestamp:
			timestamp = member.Node
		}
	}
	number := state.Number()
	c.Status = status
	c.State = StateOf(number)
	c.Submitted = number == tree.Submitted
	c.Message = ReadMessage(message)
	c.Timestamp = timestamp.Raw
	if c.State == Failed && timestamp.Exists() {
		c.FailedAt = status.Encoding.Time(timestamp)
	}
	said := c.Message.Text
	if status.Encoding.KeepsOrder() { // Otherwise the same data part may be written in many ways.
		said = status.Encoding.Compact(message.Get(tree.Parts))
	}
	c.Said = state.Raw + said
}

// ReadMessage reads a message, or an artifact as if it were one.
func ReadMessage(object tree.Node) (message Message) {
	if !object.IsObject() {
		return message
	}
	message.Encoded = object.Raw
	message.node = object
	texts := make([]string, 0, 1)
	for member := range object.Members {
		switch {
		case member.Field == tree.MessageID:
			message.ID = member.Text()
		case member.Field == tree.Role:
			message.FromUser = member.Number() == tree.User
		case member.Field == tree.Metadata:
			message.addMetadata(member.Node)
		case member.Field != tree.Parts:
		case member.Shape == tree.List:
			for part := range member.Members {
				texts = append(texts, message.addPart(part.Node))
			}
		default:
			texts = append(texts, message.addPart(member.Node))
		}
	}
	message.Text = strings.Join(texts, "") // A single text is not copied.
	return message
}

// addPart returns a part's text, and notes the rest of the part.
func (m *Message) addPart(part tree.Node) string {
	var text tree.Node
	var hasNull bool
	for member := range part.Members {
		switch member.Field {
		case tree.Text:
			text = member.Node
		case tree.Metadata:
			m.addMetadata(member.Node)
		case tree.Data, tree.File:
			hasNull = hasNull || member.Shape == tree.Null
			m.HasData = m.HasData || member.Shape != tree.Null
		}
	}
	// Null is data in 1.0, but beside a text it is only a member that is not set.
	m.HasData = m.HasData || hasNull && text.Shape != tree.String
	return text.Text()
}

func (m *Message) addMetadata(metadata tree.Node) {
	if metadata.Raw != "" {
		m.Metadata = append(m.Metadata, metadata.JSON())
	}
}

// History yields a task's messages, oldest first.
func (c *Content) History(yield func(Message) bool) {
	for entry := range c.history.Each(tree.History) {
		message := ReadMessage(entry)
		if message.Exists() && !yield(message) {
			return
		}
	}
}

// LastEntry returns the latest message of a task's history, without reading the others.
func (c *Content) LastEntry() Message {
	var last tree.Node
	for entry := range c.history.Each(tree.History) {
		if entry.IsObject() {
			last = entry
		}
	}
	return ReadMessage(last)
}

// Artifacts yields a task's artifacts, or the one artifact of an artifact event.
func (c *Content) Artifacts(yield func(Artifact) bool) {
	if c.Kind == ArtifactContent {
		yield(readArtifact(c.artifacts))
		return
	}
	for artifact := range c.artifacts.Each(tree.Artifacts) {
		if artifact.IsObject() && !yield(readArtifact(artifact)) {
			return
		}
	}
}

// Chunks returns a reader for the later events that differ from this one only in the text of its one part, or nil.
func (c *Content) Chunks() ChunkReader {
	encoding, canRead := c.root.Encoding.(ChunkEncoding)
	if !canRead || c.Kind != ArtifactContent || !c.Append {
		return nil
	}
	return encoding.ChunksLike(c.root, c.artifacts)
}

func readArtifact(object tree.Node) Artifact {
	artifact := Artifact{Node: object}
	for member := range object.Members {
		switch member.Field {
		case tree.ArtifactID:
			artifact.ID = member.Text()
		case tree.Parts:
			artifact.parts = holderOf(member, object)
		}
	}
	return artifact
}

// Head returns the artifact's name, description, metadata and extensions, or "" if it has none.
func (a Artifact) Head() string {
	var head strings.Builder
	for member := range a.Node.Members {
		if member.Field != tree.ArtifactID && member.Field != tree.Parts && member.HasContent() {
			head.WriteString(a.Node.Encoding.Compact(member.Node))
		}
	}
	return head.String()
}

// Parts yields the artifact's parts, in a form that is only for telling whether two parts are the same.
func (a Artifact) Parts(yield func(string) bool) {
	for part := range a.parts.Each(tree.Parts) {
		if !yield(part.Encoding.Compact(part)) {
			return
		}
	}
}
