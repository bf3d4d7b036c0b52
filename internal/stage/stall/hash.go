package stall

import (
	"hash/maphash"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file hashes a task's content. The order of a list counts. That of an object's members does not, since an agent may write a map differently each time.

var seed = maphash.MakeSeed()

// maxDepth keeps the work linear in a value's size. What lies deeper is hashed as it was written.
const maxDepth = 12

func hash(text string) uint64 { return maphash.String(seed, text) }

func combine(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

func hashStatus(task *a2a.Content) uint64 {
	sum := combine(hash(task.Said), hash(task.Timestamp))
	for _, metadata := range task.Message.Metadata {
		sum = combine(sum, hashJSON(jsonscan.Parse(metadata, 0), 0))
	}
	return sum
}

func hashParts(message a2a.Message) uint64 {
	sum := hash(message.Text)
	for part := range message.DataParts {
		sum = combine(sum, hashNode(part))
	}
	return sum
}

func hashArtifacts(task *a2a.Content) uint64 {
	sum := hash("")
	for artifact := range task.Artifacts {
		sum = combine(sum, hashNode(artifact.Node))
	}
	return sum
}

// hashNode is for an artifact, and for all that it has.
func hashNode(node tree.Node) uint64 {
	switch {
	case node.Field == tree.Metadata, node.Field == tree.Data:
		return hashJSON(jsonscan.Parse(node.JSON(), 0), 0)
	case node.Shape != tree.List && (!node.IsObject() || node.Field != tree.Artifacts && node.Field != tree.Parts):
		return hash(node.Raw)
	}
	var members, elements uint64
	for member := range node.Members {
		if member.Field.IsList() {
			elements = combine(elements, hashNode(member.Node))
		} else {
			members += combine(uint64(member.Field)+hash(member.Key), hashNode(member.Node))
		}
	}
	return combine(members, elements)
}

func hashJSON(value jsonscan.Value, depth int) (sum uint64) {
	isObject := value.IsObject()
	if depth == maxDepth || !isObject && !value.IsArray() {
		return hash(value.Raw)
	}
	for name, member := range value.Members {
		if isObject {
			sum += combine(hash(name), hashJSON(member, depth+1))
		} else {
			sum = combine(sum, hashJSON(member, depth+1))
		}
	}
	return sum
}
