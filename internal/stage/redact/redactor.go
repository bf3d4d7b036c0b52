package redact

import (
	"crypto/sha256"
	"fmt"
	"math"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/mask"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
)

// wordsEdge bounds the words that stay, at each end.
const wordsEdge = 4 << 10

var sentences = map[classify.Class]string{
	classify.Transient:       "A temporary fault stopped the work.",
	classify.InvalidRequest:  "The agent cannot act on this as it was sent.",
	classify.PolicyRefusal:   "The agent declined to do this.",
	classify.BudgetExhausted: "The work ran out of its budget.",
	classify.Internal:        "The agent broke down.",
}

// Logged remembers references. The zero value is ready.
type Logged struct{ recent.Table[struct{}] }

// Redactor is one directive's redact option. It is safe for concurrent use.
type Redactor struct {
	// All replaces even the words that a caller needs.
	All bool
	// IsError, unless nil, recognises output that is by itself an error.
	IsError func(text string) bool
	// Logged has the references that Log has been told of.
	Logged *Logged
	Log    func(reference string, failure *a2a.Failure)
}

// redactionOf returns the redaction of a call's failure. runID is the agent's id for its task, if it has one.
func (r *Redactor) redactionOf(call *a2a.Call, runID string, failure *a2a.Failure) *redaction {
	reference := referenceOf(call, runID, failure)
	if _, isLogged := r.Logged.Get(reference); !isLogged {
		r.Logged.Put(reference, struct{}{})
		r.Log(reference, failure)
	}
	made := &redaction{Failure: *failure, Sentence: sentences[failure.Class], Reference: "Reference: " + reference, IsError: r.IsError}
	if failure.Wait > 0 {
		made.Sentence += fmt.Sprintf(" Wait %.0f s.", math.Ceil(failure.Wait.Seconds()))
	}
	made.Sentence += " " + made.Reference
	isOwn := failure.Source == classify.SourceProxy && !failure.IsHidden
	if isOwn || !r.All && (failure.Class == classify.InvalidRequest || failure.Class == classify.PolicyRefusal) {
		ids := []string{call.TaskID, call.ContextID, call.MessageID, failure.TaskID}
		made.Mask = func(text string) string {
			if isOwn && r.IsError != nil && r.IsError(text) {
				return "" // Only the proxy's own words are meant to stay.
			}
			return mask.Ends(text, wordsEdge, func(end string) string { return mask.Except(mask.WithoutFrames(end), ids) })
		}
	}
	return made
}

// referenceOf depends on nothing secret, so that it cannot be used to test a guess. A task fails once, so its id is enough if it is unique.
func referenceOf(call *a2a.Call, runID string, failure *a2a.Failure) string {
	subject := runID
	if failure.IsError || a2a.MayBeReused(runID) {
		subject = fmt.Sprintf("%q %q %s %s", runID, call.MessageID, failure.Class, mask.Ends(failure.Text, wordsEdge/16, mask.Secrets))
	}
	sum := sha256.Sum256([]byte(subject))
	return fmt.Sprintf("%x", sum[:6])
}
