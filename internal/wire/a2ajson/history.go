package a2ajson

import (
	"bytes"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Agno leaves a failed status without a message, and ends the history with one of the agent's that starts so.
const errorPrefix = "Error"

// reportsError requires the whole word: "Errors found in the log: …" is an answer.
func reportsError(text string) bool {
	rest, ok := strings.CutPrefix(text, errorPrefix)
	return ok && (rest == "" || rest[0] == ':' || rest[0] == ' ' || rest[0] == '\n')
}

// maxErrorEntry bounds the text of such a message.
const maxErrorEntry = 64 << 10

// history is what has been read of a task's history.
type history struct {
	// agents has the agent's messages before the latest entry, if output is being watched for.
	agents a2a.AgentMessages

	// The rest is of the latest entry. Its errorText is set only if that is its first part's, and reports an error.
	id []byte
	// fromAgent is true of any entry but the user's, and saysAgent only of one with the agent's role.
	fromAgent, saysAgent bool
	parts                int
	errorText            string
}

// begin implements part of [jsonscan.Visitor]. mayHaveFailed is false once the task's state rules that out.
func (h *history) begin(mark jsonscan.Mark, mayHaveFailed bool) (keep int) {
	switch mark {
	case atHistoryEntry:
		h.countLatest()
		h.id, h.fromAgent, h.saysAgent, h.parts, h.errorText = h.id[:0], true, false, 0, ""
	case atHistoryID:
		return maxID
	case atHistoryRole:
		return maxWord
	case atHistoryPart:
		h.parts++
	case atHistoryText:
		if mayHaveFailed && h.fromAgent && h.parts == 1 {
			return maxErrorEntry
		}
	}
	return 0
}

func (h *history) end(mark jsonscan.Mark, raw []byte) {
	switch mark {
	case atHistoryID:
		h.id = append(h.id[:0], unquote(raw)...)
	case atHistoryRole:
		h.fromAgent, h.saysAgent = !isUserRole(raw), isAgentRole(raw)
	case atHistoryText:
		if bytes.HasPrefix(raw, []byte(`"`+errorPrefix)) {
			if text := string(unquote(raw)); reportsError(text) {
				h.errorText = text
			}
		}
	}
}

func (h *history) countLatest() {
	if h.fromAgent {
		h.agents.Add(h.id)
	}
	h.fromAgent = false
}

// takeError returns the text of the last entry, if that reports an error. Unless it has more, it is then no output.
func (h *history) takeError() string {
	if !h.saysAgent || h.errorText == "" {
		return ""
	}
	h.fromAgent = h.parts > 1
	return h.errorText
}

// hasOutput reports whether the agent has said anything but the failure with this id.
func (h *history) hasOutput(failureID string) bool {
	h.countLatest()
	return h.agents.Besides(failureID)
}

// errorEntry is [history.takeError] for a history that is at hand whole. It returns the entry.
func errorEntry(entries jsonscan.Value) (last jsonscan.Value) {
	for _, entry := range entries.Members {
		last = entry
	}
	first := last.Member("parts", "content").Cursor()
	if !isAgentRole([]byte(last.Member("role").Raw)) || !first.Next() || !reportsError(first.Value().Member("text").Str) {
		return jsonscan.Value{}
	}
	return last
}
