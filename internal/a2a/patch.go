package a2a

import (
	"errors"
	"strings"
	"time"
)

// Patch is a status that the proxy shows in place of the agent's.
type Patch struct {
	// State is Working, Canceled or Failed.
	State State
	// Failure is that of a failed one.
	Failure Failure
	// KeepsMessage leaves a failed status the agent's message, if there is one, with the class added.
	KeepsMessage bool
	// DropsWork also takes out the artifacts, and the agent's messages in the history.
	DropsWork bool
}

// ErrNoStatus means that a message given to [Dialect.Patch] is neither a task nor a status event.
var ErrNoStatus = errors.New("the message has no status")

// NamesFailure reports whether a key of a task's metadata may tell of its failure.
func NamesFailure(key string) bool {
	key = strings.ToLower(key)
	return strings.Contains(key, "error") || strings.Contains(key, "failure")
}

// Retargeting is the changes that point a request at the current runs of its tasks.
type Retargeting struct {
	// TaskIDs has the agent's ids, by those that the caller knows.
	TaskIDs map[string]string
	// ContextID, unless empty, replaces the context that the request names.
	ContextID string
	// Remaining, unless zero, replaces the time that a send's message says is left.
	Remaining time.Duration
}

// IsZero reports whether there is nothing to change.
func (r Retargeting) IsZero() bool {
	return len(r.TaskIDs) == 0 && r.ContextID == "" && r.Remaining == 0
}
