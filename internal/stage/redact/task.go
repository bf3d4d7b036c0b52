package redact

import (
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file takes a failure's words out of the tree of its task or event. It looks in every copy of a member, since parsers differ on which counts.

// These are the members that A2A has up to 1.0. A later version may put a failure's words in any other.
var (
	taskMembers = []tree.Field{tree.ID, tree.TaskID, tree.ContextID, tree.Label, tree.Status, tree.History, tree.Artifacts, tree.Metadata, tree.Final}
	// plainMembers are the members of a message or an artifact that have no words.
	plainMembers = []tree.Field{tree.Label, tree.Role, tree.MessageID, tree.TaskID, tree.ContextID, tree.ArtifactID, tree.References, tree.Extensions}
	entryMembers = append([]tree.Field{tree.Parts, tree.Metadata, tree.Name, tree.Description, tree.Append, tree.LastChunk}, plainMembers...)
)

// maxWrappers is how deep the decoders look for a failure: in an envelope's result, and there in a wrapper or a list.
const maxWrappers = 2

// redactAll redacts each failed task and status event in a message, and adds their number to found.
func (rs redactions) redactAll(node tree.Node, wrappers int, found *int) tree.Node {
	if a2a.HasFailed(node) {
		*found++
		return rs.of(a2a.TaskIDOf(node)).redactTask(node)
	}
	if wrappers == 0 {
		return node
	}
	var wrapsFailure bool
	redacted := node.Rewrite(func(member tree.Member) tree.Node {
		if !a2a.MayHoldTask(member.Field) {
			return member.Node
		}
		isWrapped := member.Field == tree.Task || member.Field == tree.StatusUpdate
		wrapsFailure = wrapsFailure || isWrapped && a2a.HasFailed(member.Node)
		return rs.redactAll(member.Node, wrappers-1, found)
	})
	if wrapsFailure {
		return redacted.Only(tree.Task, tree.StatusUpdate)
	}
	return redacted
}

func (r *redaction) redactTask(task tree.Node) tree.Node {
	status := task.Get(tree.Status)
	message := status.Get(tree.Message)
	failureID := message.Get(tree.MessageID).Text()
	parts := partsOf(message)
	isFailure := func(entry tree.Node) bool {
		if entry.Field == tree.Artifacts {
			return r.coversArtifact(a2a.ReadMessage(entry).Text)
		}
		return r.coversEntry(a2a.ReadMessage(entry), failureID, len(parts) > 0 && slices.Equal(partsOf(entry), parts))
	}
	return task.Only(taskMembers...).Rewrite(func(member tree.Member) tree.Node {
		isEntry := member.Field == tree.History || member.Field == tree.Artifacts
		hasParts := isEntry || member.Field == tree.Status || member.Field == tree.Metadata
		switch {
		case !hasParts, member.Shape == tree.Null:
			return member.Node
		case !member.IsObject():
			return tree.Dropped // It may be only the failure's words.
		case member.Field == tree.Status:
			return r.redactStatus(member.Node)
		case member.Field == tree.Metadata:
			return member.Rewrite(r.redactEntry)
		case isFailure(member.Node):
			return r.redactMessage(member.Node)
		}
		return member.Only(entryMembers...)
	})
}

func partsOf(message tree.Node) (parts []string) {
	for part := range message.Each(tree.Parts) {
		parts = append(parts, part.Encoding.Compact(part))
	}
	return parts
}

func (r *redaction) redactEntry(entry tree.Member) tree.Node {
	if entry.Field != tree.Entry {
		return tree.Dropped
	}
	json := entry.JSON()
	scrubbed := scrubEntry(entry.Key, jsonscan.Parse(json, 0), r, 0)
	if scrubbed == json {
		return entry.Node
	}
	return entry.WithJSON(scrubbed)
}

// redactStatus also gives the status its class, since whatever was in the way of that has gone.
func (r *redaction) redactStatus(status tree.Node) tree.Node {
	message := status.Get(tree.Message)
	kept := []tree.Node{status.Get(tree.State), message, status.Get(tree.Timestamp)}
	status = status.Filter(func(member tree.Member) bool {
		i := slices.Index(kept, member.Node)
		if i >= 0 {
			kept[i] = tree.Dropped // One copy is enough.
		}
		return i >= 0
	})
	if !message.IsObject() {
		return status.Set(a2a.NewFailureMessage(status.Encoding, &r.Failure, r.Sentence))
	}
	message = r.redactMessage(message)
	if !message.Get(tree.Metadata).Entry(classify.Key).Exists() {
		message, _ = a2a.WithClass(message, r.Failure.Class)
	}
	return status.Set(message)
}

// redactMessage is for an artifact too.
func (r *redaction) redactMessage(message tree.Node) tree.Node {
	// python-a2a's message has its cause in place of parts.
	if message.Get(tree.Parts).Exists() || !message.Get(tree.Error).Exists() {
		message = message.SetAll(tree.Parts, r.redactParts(message)...)
	}
	message = message.Filter(func(member tree.Member) bool {
		return member.Field == tree.Error || slices.Contains(entryMembers, member.Field)
	})
	return message.Rewrite(func(member tree.Member) tree.Node {
		switch {
		case member.Field == tree.Metadata:
			return member.WithJSON(scrubObject(jsonscan.Parse(member.JSON(), 0), r))
		case member.Field == tree.Error && member.Shape == tree.String:
			return member.WithText(r.words(member.Text()))
		case member.Field == tree.Error:
			return member.WithJSON(scrubMember("error", jsonscan.Parse(member.JSON(), 0), r))
		case member.Field == tree.Name, member.Field == tree.Description:
			return member.WithJSON(scrubMember("name", jsonscan.Parse(member.JSON(), 0), r))
		case member.Field == tree.Append, member.Field == tree.LastChunk:
			return tree.Dropped
		}
		return member.Node
	})
}

const maxKeptParts = 16

// redactParts makes one text of all, since a secret may be spread over several. Files never stay.
func (r *redaction) redactParts(message tree.Node) []tree.Node {
	encoding := message.Encoding
	var text strings.Builder
	var dataParts []tree.Node
	for part := range message.Each(tree.Parts) {
		text.WriteString(part.Get(tree.Text).Text())
		if len(dataParts) == maxKeptParts {
			continue
		}
		data := part.Get(tree.Data)
		if kept := scrubObject(jsonscan.Parse(data.JSON(), 0), r); kept != "{}" {
			dataParts = append(dataParts, encoding.NewPart(message, data.WithJSON(kept)))
		}
	}
	words := encoding.NewPart(message, encoding.NewText(tree.Text, r.words(text.String())))
	return slices.Insert(dataParts, 0, words)
}

// leadsToMetadata has the members that have metadata, or hold something with metadata. The members of a data part belong to the answer.
var leadsToMetadata = []tree.Field{
	tree.Result, tree.Tasks, tree.Task, tree.StatusUpdate, tree.ArtifactUpdate, tree.Status, tree.Message, tree.History, tree.Artifacts, tree.Artifact, tree.Parts,
}

// maxOwnerDepth reaches a part of the message in a wrapped task's status.
const maxOwnerDepth = 5

// withoutEarlyCause takes a cause that is given ahead of its failure out of all metadata.
// It leaves a failed task's own status and metadata, which are redacted as the failure.
func withoutEarlyCause(node tree.Node, depth int) tree.Node {
	if depth > maxOwnerDepth || !strings.Contains(node.Raw, earlyCausePrefix) {
		return node
	}
	hasFailed := a2a.HasFailed(node)
	return node.Rewrite(func(member tree.Member) tree.Node {
		switch {
		case hasFailed && (member.Field == tree.Metadata || member.Field == tree.Status):
		case member.Field == tree.Metadata:
			return member.Filter(func(entry tree.Member) bool { return !strings.HasPrefix(entry.Key, earlyCausePrefix) })
		case slices.Contains(leadsToMetadata, member.Field):
			return withoutEarlyCause(member.Node, depth+1)
		}
		return member.Node
	})
}
