package redact

import (
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// earlyCausePrefix begins the metadata keys in which ADK gives a failure's cause before the failed status.
const earlyCausePrefix = "adk_error_"

// redaction is what is to become of one failure's words.
type redaction struct {
	Failure a2a.Failure
	// Sentence replaces them. It ends in Reference.
	Sentence, Reference string
	// Mask is nil unless they stay instead, as it returns them.
	Mask func(text string) string
	// IsError, unless nil, recognises output that is by itself an error, and so is covered whatever the failure says.
	IsError func(text string) bool
}

// words returns what stands for the failure's main text.
func (r *redaction) words(text string) string {
	if r.Mask == nil {
		return r.Sentence
	}
	switch masked := r.Mask(text); masked {
	case "":
		return r.Sentence
	case text:
		return text
	default:
		return masked + " (" + r.Reference + ")"
	}
}

// A text is compared by its start, since a long failure's text is clipped. A short text is no copy just because another contains it.
const comparedSize, minQuoted = 256, 16

// isCopy reports whether a text elsewhere in the task repeats the failure's text, or is the phrase that the failure gives as its cause.
func (r *redaction) isCopy(text string) bool {
	text = strings.TrimSpace(text)
	before, isEnd := strings.CutSuffix(strings.TrimSpace(r.Failure.Text), text)
	return isEnd && len(text) >= minQuoted && strings.Contains(text, " ") && strings.HasSuffix(before, ": ") || r.repeats(text)
}

// repeats reports whether a text is some lines of the failure's text, or quotes the start of that text.
func (r *redaction) repeats(text string) bool {
	words := r.Failure.Text
	text = strings.TrimSpace(text)
	if text == "" {
		return false
	}
	start := strings.TrimSpace(words[:min(len(words), comparedSize)])
	if end := strings.IndexByte(start[min(len(start), minQuoted):], '\n'); end >= 0 {
		start = start[:minQuoted+end]
	}
	start = strings.TrimSpace(start)
	if len(start) >= minQuoted && strings.Contains(text, start) {
		return true
	}
	before, after, found := strings.Cut(words, text[:min(len(text), comparedSize)])
	before = strings.TrimRight(before, " \t")
	after = strings.TrimLeft(after, " \t\r")
	return found && (before == "" || strings.HasSuffix(before, "\n")) && (len(text) > comparedSize || after == "" || after[0] == '\n')
}

func (r *redaction) isError(text string) bool { return r.IsError != nil && r.IsError(text) }

// coversArtifact reports whether an artifact with this text is the failure's words.
func (r *redaction) coversArtifact(text string) bool {
	return r.Failure.FromArtifact || r.Failure.FromOutput || r.isError(text) || r.repeats(text) // A failure may name a sound artifact after its colon.
}

// coversEntry reports whether a message in the history is the failure's words. failureID is the id of the status's message, and hasItsParts says that the two messages have the same parts.
func (r *redaction) coversEntry(entry a2a.Message, failureID string, hasItsParts bool) bool {
	declaresClass := strings.Contains(strings.Join(entry.Metadata, ""), classify.Key)
	return !entry.FromUser && (hasItsParts || entry.ID != "" && entry.ID == failureID || r.Failure.FromOutput || declaresClass || r.isError(entry.Text) || r.isCopy(entry.Text))
}

// redactions finds the one for a failed task by its id. A message's only failure is found by any.
type redactions map[string]*redaction

// of never returns nil.
func (rs redactions) of(taskID string) *redaction {
	if r := rs[taskID]; r != nil {
		return r
	}
	for _, r := range rs {
		if len(rs) == 1 {
			return r
		}
	}
	return &redaction{Failure: a2a.Failure{Verdict: classify.Verdict{Class: classify.Internal}}, Sentence: a2a.FailureText}
}
