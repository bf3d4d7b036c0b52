package classify

import (
	"time"
	"unicode/utf8"
)

// Evidence describes one failure, independently of the A2A binding and version.
type Evidence struct {
	// Declared is the agent's own class token, if it gave one.
	Declared *string
	// IsError is true for a protocol error, and false for a failed task.
	IsError bool
	// Codes holds an error's code, or the codes in a failed task's metadata.
	Codes []int
	// Status is an error's HTTP status, or the HTTP equivalent of its gRPC code.
	Status int
	// Reasons holds an error's google.rpc.ErrorInfo details.
	Reasons []Reason
	// RetryInfo says that an error has a google.rpc.RetryInfo detail.
	RetryInfo bool
	// RetryAfter is the wait that a header or a detail asks for.
	RetryAfter time.Duration

	// Text is the failure's human-readable message.
	Text string
	// Details holds the failure's structured values, as "name: value" lines.
	Details string
	// TextIsCanned says that Details holds the real cause and Text may mislead.
	TextIsCanned bool
	// JSON is the document that the fields of a [Rule] are looked up in.
	JSON string

	// Foreign says that the body is not an A2A error, so a gateway may have written it.
	Foreign bool
	// NamesNoTask says that the call is a send which names no task, so that a task cannot be what was not found.
	NamesNoTask bool
	// Effect is what sending the call again would do.
	Effect Effect
}

// Reason identifies a google.rpc.ErrorInfo.
type Reason struct{ Domain, Name string }

// Effect is what sending a call again would do, which decides what a lost
// connection or a timeout means.
type Effect uint8

const (
	// RunsAgain is a send that would do its work twice.
	RunsAgain Effect = iota
	// RunsAgainHarmlessly is a send to an agent that its operator calls idempotent.
	RunsAgainHarmlessly
	// NoEffect is a read or a cancel.
	NoEffect
)

// Source is the kind of evidence that decided a class.
type Source string

// The sources, in their order of precedence. SourceCode also follows SourceBuiltin.
const (
	SourceAgent   Source = "agent"
	SourceRule    Source = "rule"
	SourceCode    Source = "code"
	SourceBuiltin Source = "builtin"
	SourceDefault Source = "default"
	// SourceProxy marks a failure that the proxy saw itself.
	SourceProxy Source = "proxy"
)

// Outcome is what is known of a failed call's work.
type Outcome uint8

const (
	// Answered means that the agent accepted the call and reported a failure.
	Answered Outcome = iota
	// NotStarted means that nothing was sent, or that the call was rejected before any work began.
	NotStarted
	// Unknown means that the work may have been done, or may still be running.
	Unknown
)

// Verdict is a class, and the reason for it.
type Verdict struct {
	Class  Class
	Source Source
	// Rule is the stable name of the rule that matched. It is empty for the agent's own
	// class and for the default.
	Rule string
	// Matched is the text or code that the rule matched.
	Matched string
	// Wait is the minimum wait that a transient failure asks for.
	Wait    time.Duration
	Outcome Outcome
}

// clipBytes is how many bytes at each end of a long text the rules read. The cause is
// at the start of a wrapped error, or at the end of a traceback.
const clipBytes = 16 << 10

func clip(text string) string {
	if len(text) <= 2*clipBytes {
		return text
	}
	return text[:clipBytes] + "\n" + text[len(text)-clipBytes:]
}

// excerpt shortens matched words to what fits on a line of a report.
func excerpt(text string) string {
	const limit = 120
	if len(text) <= limit {
		return text
	}
	end := limit
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
