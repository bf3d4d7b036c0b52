package a2ajson

import (
	"bytes"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// maxErrorEntry bounds the text of a last message that reports an error.
const maxErrorEntry = 64 << 10

// history is what has been read of a task's history.
type history struct {
	// agents has the agent's messages before the latest entry, if output is being watched for.
	agents a2a.AgentMessages

	// The rest describes the latest entry. errorText is set only if the text of the entry's first part reports an error.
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
		h.id = h.id[:0]
		h.fromAgent = true
		h.saysAgent = false
		h.parts = 0
		h.errorText = ""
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
		role := readRole(raw)
		h.fromAgent = role != tree.User
		h.saysAgent = role == tree.Agent
	case atHistoryText:
		if bytes.HasPrefix(raw, []byte(`"`+a2a.ErrorPrefix)) {
			if text := string(unquote(raw)); a2a.ReportsError(text) {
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
