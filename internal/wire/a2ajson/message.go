package a2ajson

import (
	"iter"
	"net/http"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

func readMessage(object jsonscan.Value) (message a2a.Message) {
	if !object.IsObject() {
		return message
	}
	message.Encoded = object.Raw
	var text strings.Builder
	for member := object.Cursor(); member.Next(); {
		switch member.Name() {
		case "messageId", "message_id":
			message.ID = member.Value().Str
		case "role":
			message.FromUser = isUserRole([]byte(member.Raw()))
		case "metadata":
			message.Metadata = append(message.Metadata, member.Raw())
		case "parts", "content":
			for part := member.Value().Cursor(); part.Next(); {
				text.WriteString(readPart(part.Value(), &message))
			}
		}
	}
	message.Text = text.String()
	return message
}

// readPart returns a part's text, and adds the rest to its message.
func readPart(part jsonscan.Value, message *a2a.Message) string {
	var text jsonscan.Value
	var hasData, hasNull bool
	for member := part.Cursor(); member.Next(); {
		switch member.Name() {
		case "text":
			text = member.Value()
		case "metadata":
			message.Metadata = append(message.Metadata, member.Raw())
		case "data", "file", "raw", "url":
			isNull := member.Raw() == "null"
			hasData, hasNull = hasData || !isNull, hasNull || isNull
		}
	}
	// Null is data in 1.0, but beside a text it is only a member that is not set.
	message.HasData = message.HasData || hasData || hasNull && !text.IsString()
	return text.Str
}

func readHistory(list string) iter.Seq[a2a.Message] {
	return func(yield func(a2a.Message) bool) {
		for entry := jsonscan.Parse(list, 0).Cursor(); entry.Next(); {
			if message := readMessage(entry.Value()); message.Exists() && !yield(message) {
				return
			}
		}
	}
}

// ReadParts implements [a2a.Dialect].
func (Binding) ReadParts(_ *a2a.Call, artifact a2a.Artifact) a2a.Message {
	return readMessage(jsonscan.Parse(artifact.Encoded, 0))
}

// StatusJSON implements [a2a.Dialect].
func (Binding) StatusJSON(_ *a2a.Response, content *a2a.Content) (status, metadata string) {
	return content.Status, content.Metadata
}

// MessageJSON implements [a2a.Dialect].
func (b Binding) MessageJSON(_ *a2a.Call, body []byte, _ http.Header, _ *frame.Limits) (string, error) {
	params := jsonscan.Parse(string(body), 0)
	if b == JSONRPC {
		params = params.Member("params")
	}
	return params.Member("message", "request").Raw, nil
}
