package a2a

import (
	"cmp"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// Why a message passes untouched, besides the errors of package jsonscan.
var (
	ErrTooLarge = frame.ErrTooLarge
	ErrProtobuf = frame.ErrMalformed
	ErrEncoding = frame.ErrEncoding
	ErrShape    = errors.New("a failed status whose message is not an object")
)

// ErrNoPlace is why an addition was left out: a value with content is in its place.
var ErrNoPlace = errors.New("adding to it would delete a value of the wrong type")

// Failure is a failed status or an error.
type Failure struct {
	classify.Verdict
	TaskID string
	// Text is the failure's words, as the agent gave them. In an error of the proxy's own, it is the message that the caller will get.
	Text    string
	IsError bool
	// Foreign says that the body is no A2A error, so it has no place for the class.
	Foreign bool
	// NotFound says that an error is about a task that the agent does not have; Refused, about the caller's right to ask.
	NotFound, Refused bool
	// LacksPush says that the agent has turned a push config down because it has no push notifications.
	LacksPush bool
	// ForbidsRetry says that the agent has asked for the call not to be repeated, whatever the class.
	ForbidsRetry bool
	// WasCanceled says that the proxy has given the task up, and that the agent has confirmed its end.
	WasCanceled bool
	// Answer is set in an error that the proxy gives in the agent's place, and not as a gateway.
	Answer ErrorKind
	// IsHidden says that the agent gave it as an answer, and HasOtherOutput that this answer had more than the failure's words.
	IsHidden, HasOtherOutput bool
	// FromOutput says that the text of that answer gave the class.
	FromOutput bool
	// isBare says that the agent's own server has reported it, and that nothing has given it a cause.
	isBare bool
	// NoPlace says that the class or the extension's URI was left out; see [ErrNoPlace].
	// It is not the event's Problem, because the message was read and may be retried.
	NoPlace bool
	// FromArtifact says that the status had no words, and that the task's only artifact gave the class.
	FromArtifact bool
}

// ErrorKind is one of A2A's errors.
type ErrorKind uint8

// The kinds that the proxy gives.
const (
	InternalError ErrorKind = iota + 1
	InvalidParams
	TaskNotFound
)

// OutputIsWords reports whether the task's output is only the failure's words, and so no work. f may be nil.
func (f *Failure) OutputIsWords() bool { return f != nil && f.IsHidden && !f.HasOtherOutput }

// isSaidBy reports whether a text in the history of a task whose status has no words of the agent's is the failure itself. f may be nil.
func (f *Failure) isSaidBy(text string) bool {
	if f == nil {
		return false
	}
	details, isStart := strings.CutPrefix(f.Text, text)
	return isStart && (details == "" || details[0] == '\n')
}

// ClassHeader has the class of a response that is one failure.
const ClassHeader = "Failure-Class"

// ErrorDomain is the domain of A2A's google.rpc.ErrorInfo details.
const ErrorDomain = "a2a-protocol.org"

// FailureText is the text of the message that a failed status gets if it has none.
const FailureText = "The task failed."

// FailureMessageID returns that message's id. It depends on the task alone: a task
// fails once, so every replica and binding gives its status the same id.
func FailureMessageID(taskID string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(classify.URI+"#"+taskID)).String()
}

// Fault is an error that the proxy writes itself.
type Fault struct {
	Failure
	// Status is the HTTP status that stands for it.
	Status int
}

// A failure's metadata has this pair if the agent may have done the work, or may still be at it.
const (
	OutcomeKey     = "outcome"
	OutcomeUnknown = "unknown"
)

// TaskIDKey names the task in a fault's metadata.
const TaskIDKey = "taskId"

// Metadata returns the class, and what lets a caller get the task rather than send again.
func (f Fault) Metadata(call *Call) [][2]string {
	pairs := [][2]string{{classify.Key, string(f.Class)}}
	if taskID := cmp.Or(f.TaskID, call.TaskID); taskID != "" {
		pairs = append(pairs, [2]string{TaskIDKey, taskID})
	}
	if f.MayBeRunning(call) {
		pairs = append(pairs, [2]string{OutcomeKey, OutcomeUnknown})
	}
	return pairs
}

// MayBeRunning reports whether the call's work may have been done, or may still be going on.
func (f Fault) MayBeRunning(call *Call) bool {
	return f.Outcome == classify.Unknown && !call.Operation.Repeatable()
}
