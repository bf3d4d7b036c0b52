// Package classify names the ways in which an A2A task fails, and tells them
// apart from the evidence that a failure leaves.
//
// A Go caller needs only [FromMetadata] and the methods of [Class]. The classes
// and their wire format are the failure extension of the a2a-rust project.
//
// To see how a class is found, start with [Classifier.Classify].
//
// Some failures only look transient, and are internal:
//
//   - "Try again" with neither a cause nor the length of a wait. "Internal error" is a cause only if the text ties it to a server, a provider or the request.
//   - A connection that was already closed, or that the client closed.
//   - A quoted 500 beside a lasting cause, such as something missing, invalid or unauthorised.
//   - A timeout, a lost connection or an outage whose text says not to retry.
//
// The built-in rules go from error codes to lasting causes and then to transient causes. Vague words and a bare HTTP status come near the end.
// An error may give a code's name in place of its number, as in the ErrorInfo reason TASK_NOT_FOUND or the Java type io.a2a.spec.TaskNotFoundError.
package classify

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// URI identifies the extension in agent cards, messages and headers.
	URI = "https://a2a-rust.com/extensions/failure/v1"
	// Key is the metadata key that holds the class.
	Key = "a2a-rust.com/failure"
)

// Class says what a caller should do about a failure. Its value is the token on the wire.
type Class string

const (
	// InvalidRequest means that the caller must change the request.
	InvalidRequest Class = "invalid-request"
	// Transient means that infrastructure failed: a rate limit, an overload, the network.
	Transient Class = "transient"
	// PolicyRefusal means that the work was declined on purpose.
	PolicyRefusal Class = "policy-refusal"
	// BudgetExhausted means that a limit was reached: tokens, steps, credit, a deadline.
	BudgetExhausted Class = "budget-exhausted"
	// Internal means that the agent broke, or that the cause is unknown.
	Internal Class = "internal"
)

var classes = []Class{InvalidRequest, Transient, PolicyRefusal, BudgetExhausted, Internal}

// Retryable reports whether the same request may succeed later.
func (c Class) Retryable() bool { return c == Transient }

// NeedsHuman reports whether the failure needs a person to resolve it.
func (c Class) NeedsHuman() bool { return c == PolicyRefusal }

// Parse reads a class as a person may type it: "policy-refusal",
// "policy_refusal" or "PolicyRefusal".
func Parse(name string) (Class, error) {
	bare := strings.NewReplacer("-", "", "_", "")
	for _, class := range classes {
		if strings.EqualFold(bare.Replace(name), bare.Replace(string(class))) {
			return class, nil
		}
	}
	return "", fmt.Errorf("unknown class %q; the classes are invalid-request, transient, policy-refusal, budget-exhausted and internal", name)
}

// FromMetadata reads the class in the metadata of a failed task's status
// message, or of an error. An unknown token reads as [Internal]. ok is false if
// there is no class, which never means success.
func FromMetadata[V any](metadata map[string]V) (class Class, ok bool) {
	token, ok := any(metadata[Key]).(string)
	if _, present := metadata[Key]; !present || !ok {
		return "", false
	}
	return fromToken(token), true
}

func fromToken(token string) Class {
	if slices.Contains(classes, Class(token)) {
		return Class(token)
	}
	return Internal
}
