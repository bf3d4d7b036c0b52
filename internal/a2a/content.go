package a2a

import (
	"errors"
	"net/url"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// Content is what a task or an event holds. Its encoded values are the dialect's
// own, and mean nothing outside it but for whether two are equal.
type Content struct {
	Kind              ContentKind
	TaskID, ContextID string
	// Node is the whole task or event. Status and Metadata are its members, and may be absent.
	Node, Status, Metadata tree.Node

	State State
	// Submitted says that the state is submitted, which State counts as working.
	Submitted bool
	// FailedAt is the time of a failed status, if it has one.
	FailedAt time.Time
	// NotFinal says that a status event is not the stream's last, whatever its state.
	NotFinal bool
	// Message is the status's message, or the reply itself.
	Message Message
	// Said is the status's state and the content of its message. With the message's id, it tells the status from another, whatever its time.
	Said string
	// Timestamp is the status's time, as it is encoded.
	Timestamp string

	// Append says that an artifact event adds to the artifact, and does not replace it.
	Append bool
	// LastChunk says that an artifact event completes the artifact.
	LastChunk bool

	// root is the whole message. history and artifacts are the nodes whose Each yields the task's messages and its artifacts.
	root, history, artifacts tree.Node
}

// ChunkEncoding is a [tree.Encoding] that can read a stream's commonest event without a tree.
type ChunkEncoding interface {
	// ChunksLike returns a reader for the events that differ from one only in the text of its artifact's one part, or nil.
	ChunksLike(root, artifact tree.Node) ChunkReader
}

// ChunkReader reads the events that go on appending text to an artifact, at less cost than [ReadContent].
type ChunkReader interface {
	// ReadChunk returns the event's one part, as [Artifact.Parts] would, or nil if the event is not one of them.
	// The part may share the message's memory.
	ReadChunk(message []byte) (part []byte)
	// Text returns the text of an event that ReadChunk has accepted. The text may share the message's memory.
	Text(message []byte) string
}

// ContentKind says what a message is.
type ContentKind uint8

// The kinds. OtherContent includes an error.
const (
	OtherContent ContentKind = iota
	TaskContent
	StatusContent
	ArtifactContent
	MessageContent
)

// Artifact is an artifact of a task, or of an artifact event.
type Artifact struct {
	ID   string
	Node tree.Node
	// parts is the node whose Each yields the artifact's parts.
	parts tree.Node
}

// Update is an event that the proxy writes from a task which it has read.
type Update struct {
	Kind ContentKind
	// Task needs only its ids and State for a status of the proxy's own.
	Task *Content
	// Artifact is sent without its first Skip parts. If it has any to skip, it is appended.
	Artifact Artifact
	Skip     int
	// OnlyCloses says that the caller has all of the artifact, and lacks only its lastChunk.
	OnlyCloses bool
	// Earlier, if it exists, is a message of the history, which is sent as a working status in place of the task's own status.
	Earlier Message
}

// OwnRequest is a request that the proxy makes in a caller's name.
type OwnRequest struct {
	Method string
	URL    url.URL
	Body   []byte
}

// ErrNoContent means that a message is no JSON object, or no protobuf message.
var ErrNoContent = errors.New("not an A2A message")

// State returns the state that the event will show.
func (u *Update) State() State {
	if u.Earlier.Exists() {
		return Working
	}
	return u.Task.State
}
