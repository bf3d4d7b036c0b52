package agent

import (
	"strings"
	"time"
)

const (
	classKey     = "a2a-rust.com/failure"
	artifactText = "done"
	markedText   = "marked by the agent"
	progressText = "writing"
	// chunkPause keeps a task running for a while after its stream is cut.
	chunkPause = 10 * time.Millisecond
)

// ProviderError is what an executor that catches everything gives as its answer.
const ProviderError = `Error code: 429 - {'error': {'message': 'Rate limit reached'}}`

// chunk is an artifact event.
type chunk struct {
	artifactID, text string
	appended         bool
}

// chunks leave the report as "one", "two" and the summary as "final".
var chunks = []chunk{{"report", "one", false}, {"summary", "draft", false}, {"report", "two", true}, {"summary", "final", false}}

// outcome is how an execution ends.
type outcome int

const (
	completes outcome = iota
	fails
	hangs
	asks
	throws
	rejectsParams
)

// plan is a script in terms that no SDK owns.
type plan struct {
	outcome  outcome
	artifact string // its text; "" for none
	held     bool   // until the test releases the message
	progress string // of the working status; "" for no message
	chunks   []chunk
	text     string // of the error, or of the final status message; "" for no message
	class    string // that the agent itself puts on the status message
}

// ScriptMarker precedes the script in a message whose sender adds words of its own, as an orchestrator does.
const ScriptMarker = "Script: "

// parseScript returns the plan for the run'th execution of a message, counting from 1.
func parseScript(script string, run int) plan {
	_, marked, isMarked := strings.Cut(script, ScriptMarker)
	if isMarked {
		script = marked
	}
	verb, argument, _ := strings.Cut(script, " ")
	switch verb {
	case "fail":
		return plan{outcome: fails, text: argument}
	case "marked":
		return plan{outcome: fails, text: markedText, class: argument}
	case "output-fail":
		return plan{outcome: fails, artifact: artifactText, text: argument}
	case "chunks":
		return plan{outcome: completes, progress: progressText, chunks: chunks}
	case "hang":
		return plan{outcome: hangs, artifact: artifactText}
	case "stuck":
		return plan{outcome: hangs}
	case "answer":
		return plan{outcome: completes, artifact: argument}
	case "caught":
		return plan{outcome: completes, artifact: ProviderError}
	case "ask":
		return plan{outcome: asks}
	case "throw":
		return plan{outcome: throws, text: argument}
	case "invalid":
		return plan{outcome: rejectsParams}
	case "held":
		p := parseScript(argument, run)
		p.held = true
		return p
	case "once":
		first, later, _ := strings.Cut(argument, " then ")
		if run == 1 {
			return parseScript(first, run)
		}
		return parseScript(later, run)
	}
	return plan{outcome: completes, artifact: artifactText}
}

// metadata returns the metadata of the final status message.
func (p plan) metadata() map[string]any {
	if p.class == "" {
		return nil
	}
	return map[string]any{classKey: p.class}
}
