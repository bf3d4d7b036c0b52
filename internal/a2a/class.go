package a2a

import (
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// WithClass adds the class and the extension's URI to a failed status's message.
// hasPlace is false if either is left out, because a value with content is in its place.
func WithClass(message tree.Node, class classify.Class) (edited tree.Node, hasPlace bool) {
	message, hasPlace = withMetadata(message, classify.Key, string(class))
	for uri := range message.Each(tree.Extensions) {
		if uri.Text() == classify.URI {
			return message, hasPlace
		}
	}
	message, isListed := message.Add(message.Encoding.NewText(tree.Extensions, classify.URI))
	return message, hasPlace && isListed
}

func withMetadata(message tree.Node, key, value string) (edited tree.Node, hasPlace bool) {
	metadata := message.Get(tree.Metadata)
	switch {
	case metadata.IsObject() && metadata.Entry(key).HasContent(), !metadata.IsObject() && metadata.HasContent():
		return message, false
	case !metadata.IsObject():
		metadata = message.Encoding.NewObject(tree.Metadata)
	}
	return message.Set(metadata.SetEntry(key, message.Encoding.NewText(tree.Entry, value))), true
}

// OwnFailureMessage gives a message that the proxy has just made all that it must say of a failure.
func OwnFailureMessage(message tree.Node, failure *Failure) tree.Node {
	message, _ = WithClass(message, failure.Class) // A new message has nothing in the way.
	if failure.Outcome == classify.Unknown {
		message, _ = withMetadata(message, OutcomeKey, OutcomeUnknown)
	}
	return message
}

// NewFailureMessage returns a message with these words, for a failed status that has none of the agent's.
func NewFailureMessage(encoding tree.Encoding, failure *Failure, words string) tree.Node {
	return OwnFailureMessage(encoding.NewMessage(FailureMessageID(failure.TaskID), words), failure)
}
