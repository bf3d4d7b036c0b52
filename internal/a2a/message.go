package a2a

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Message is the message of a status, an entry of a history, or an agent's reply. The zero value is none.
type Message struct {
	ID, Encoded string
	FromUser    bool
	// Text joins the texts of all its parts.
	Text string
	// HasData says that it has a data or file part, which is how most agents show a tool call.
	HasData bool
	// Metadata is its own and its parts', as JSON.
	Metadata []string

	node tree.Node
}

// Content returns the message's parts, in a form that is only for telling whether two messages say the same.
func (m Message) Content() string {
	if !m.HasData {
		return m.Text
	}
	var parts strings.Builder
	for part := range m.node.Each(tree.Parts) {
		parts.WriteString(part.Encoding.Compact(part))
	}
	return parts.String()
}

// DataParts yields the parts that are no text.
func (m Message) DataParts(yield func(tree.Node) bool) {
	if !m.HasData {
		return
	}
	for part := range m.node.Each(tree.Parts) {
		if part.Get(tree.Text).Shape != tree.String && !yield(part) {
			return
		}
	}
}

// DataOf returns a part's data as compact JSON, or "" if it is a part of another kind.
func DataOf(call *Call, part tree.Node) string {
	data := jsonscan.Parse(part.Get(tree.Data).JSON(), 0)
	if inner := data.Member("data"); call.Version == V03 && inner.IsObject() && !part.Get(tree.Label).Exists() {
		data = inner // 0.3's protobuf wraps the data once more.
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, []byte(data.Raw)) // It writes nothing for a part that has no data.
	return compact.String()
}

// Exists reports whether there is a message.
func (m Message) Exists() bool { return m.Encoded != "" }

// FromAgent reports whether there is a message, and it is not the user's.
func (m Message) FromAgent() bool { return m.Exists() && !m.FromUser }

// IsProgress reports whether its text ends in an ellipsis, or matches one of the operator's patterns.
func (m Message) IsProgress(patterns []*regexp.Regexp) bool {
	text := strings.TrimSpace(m.Text)
	return strings.HasSuffix(text, "...") || strings.HasSuffix(text, "…") ||
		slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(m.Text) })
}

// IsOutput reports whether the message is the agent's, and has text that is not progress.
func (m Message) IsOutput(progress []*regexp.Regexp) bool {
	return m.FromAgent() && m.Text != "" && !m.IsProgress(progress)
}

// HasArtifacts reports whether a task has an artifact, or an event carries one.
func (c *Content) HasArtifacts() bool {
	for range c.Artifacts {
		return true
	}
	return false
}

// ShowsToolCall reports whether a message of the agent's is evidence that it has used a tool.
func (c *Content) ShowsToolCall() bool {
	shows := func(m Message, isFailure bool) bool {
		// A failure's data parts describe the failure.
		return m.FromAgent() && (m.HasData && !isFailure || slices.ContainsFunc(m.Metadata, namesToolCall))
	}
	for entry := range c.History {
		if shows(entry, c.isFailure(entry)) {
			return true
		}
	}
	return shows(c.Message, c.State == Failed)
}

// ShowsWork reports whether the content has something that a new run would repeat: a tool call, or output.
// failure is the content's own, or nil.
func (c *Content) ShowsWork(failure *Failure, progress []*regexp.Regexp) bool {
	return c.HasOutput(failure, progress) || c.ShowsToolCall()
}

// HasOutput reports whether the content has an artifact, or text of the agent's that is neither progress nor the failure.
func (c *Content) HasOutput(failure *Failure, progress []*regexp.Regexp) bool {
	if failure.OutputIsWords() {
		return false
	}
	if c.HasArtifacts() {
		return true
	}
	isWordless := c.Message.Text == "" || c.Message.Text == FailureText
	for entry := range c.History {
		isFailure := c.State == Failed && (c.isFailure(entry) || entry.Text == c.Message.Text || isWordless && failure.isSaidBy(entry.Text))
		if !isFailure && entry.IsOutput(progress) {
			return true
		}
	}
	return c.State != Failed && c.Message.IsOutput(progress)
}

// HasAgentMessages reports whether the history has a message of the agent's other than the failure.
func (c *Content) HasAgentMessages() bool {
	for entry := range c.History {
		if entry.FromAgent() && !c.isFailure(entry) {
			return true
		}
	}
	return false
}

// isFailure recognises the failed status's message, which some SDKs repeat in the history.
func (c *Content) isFailure(entry Message) bool {
	return c.State == Failed && entry.ID != "" && entry.ID == c.Message.ID
}

// IsContinued reports whether the history has more than one message of the user's.
func (c *Content) IsContinued() bool {
	var first Message
	for entry := range c.History {
		switch {
		case !entry.FromUser:
		case !first.Exists():
			first = entry
		case entry.ID != first.ID:
			return true
		}
	}
	return false
}

// toolCallName matches a key such as toolName, and a value such as function_call.
var toolCallName = regexp.MustCompile(`(?i)(^|[_./:-])tool$|(tool|function)[_. -]?(call|use|name|result|response|invocation|execution|start|end)`)

const (
	// maxMetadataDepth keeps the search linear in the metadata's size.
	maxMetadataDepth = 4
	maxToolCallName  = 64
)

func namesToolCall(metadata string) bool {
	return namesToolCallWithin(jsonscan.Parse(metadata, 0), maxMetadataDepth)
}

func namesToolCallWithin(value jsonscan.Value, depth int) bool {
	if value.IsString() {
		return len(value.Str) <= maxToolCallName && !strings.Contains(value.Str, " ") && toolCallName.MatchString(value.Str)
	}
	if depth == 0 {
		return false
	}
	for key, member := range value.Members {
		isSet := member.HasContent() && member.Raw != "false" && member.Raw != "0"
		if isSet && (toolCallName.MatchString(key) || namesToolCallWithin(member, depth-1)) {
			return true
		}
	}
	return false
}

// ErrorPrefix begins the last message in the history of an Agno task that has failed. Its status has no message.
const ErrorPrefix = "Error"

// ReportsError requires the whole word, since "Errors found in the log: …" is an answer.
func ReportsError(text string) bool {
	rest, hasPrefix := strings.CutPrefix(text, ErrorPrefix)
	return hasPrefix && (rest == "" || rest[0] == ':' || rest[0] == ' ' || rest[0] == '\n')
}
