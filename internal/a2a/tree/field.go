package tree

// Field says what a node is. Each encoding has its own names or numbers for the fields.
type Field uint8

// The zero Field is for a member that A2A does not have up to 1.0.
const (
	Unknown Field = iota

	// Envelope is the JSON-RPC object around a Result or a Request.
	Envelope
	// Result is a response's payload, or the object that wraps it. Only its members tell which.
	Result
	// Request has a call's parameters. In a TaskRequest, the member ID names a task.
	Request
	TaskRequest

	Task
	StatusUpdate
	ArtifactUpdate
	Message
	Status
	Artifact
	Configuration
	PushConfig
	// Receiver has a push config's URL up to 0.3. Later versions have that in the [PushConfig] itself.
	Receiver

	// These are lists. A node of one that is not the [List] itself is an element.
	Tasks
	History
	Artifacts
	Parts
	PushConfigs
	References
	Extensions

	ID
	TaskID
	ContextID
	MessageID
	ArtifactID
	// ResourceName is 0.3's tasks/{id}, perhaps with more after the id.
	ResourceName
	// URL is where pushes go.
	URL

	// These are read with [Node.Number].
	State
	Role
	Final
	Append
	LastChunk

	Timestamp
	Text
	Data
	File
	Name
	Description
	// Error is where python-a2a's messages have a failure's cause.
	Error
	// Label is a member that has no words, and that no edit reads, such as a kind.
	Label

	// Metadata is a map of any JSON values. Each is an Entry, and so is each member of such a value.
	Metadata
	Entry
)

// IsList reports whether the field is repeated.
func (f Field) IsList() bool { return Tasks <= f && f <= Extensions }

// The numbers of the states and the roles, which all versions share.
const (
	Submitted uint64 = iota + 1
	Working
	Completed
	Failed
	Canceled
	InputRequired
	Rejected
	AuthRequired

	User  uint64 = 1
	Agent uint64 = 2
)
