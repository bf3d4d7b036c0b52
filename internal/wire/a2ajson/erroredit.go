package a2ajson

import (
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// EditError implements [a2a.Dialect].
func (Binding) EditError(response *a2a.Response, event *a2a.Event, edit a2a.ErrorEdit) {
	data := dataOf(response, event.Bytes)
	isJSON := jsonscan.Check(data) == nil
	isA2A := isJSON && !event.Error().Foreign
	body := string(data)
	root := jsonscan.Parse(body, 0)
	switch {
	case strings.TrimSpace(body) == "", edit.Detail == nil && !isA2A:
		return
	case edit.Detail == nil:
		body = jsonscan.Apply(body, messageEdits(root, edit))
	case isA2A, isJSON && root.IsObject():
		body = rebuildError(root, edit, isA2A)
	default:
		body = rebuildPage(response, body, isJSON, edit)
	}
	event.Bytes = withData(response, event.Bytes, body)
	event.Changed = true
}

func messageEdits(body jsonscan.Value, edit a2a.ErrorEdit) []jsonscan.Edit {
	if inner := body.Member("error"); inner.IsObject() {
		body = inner
	}
	for _, name := range textMembers {
		if text := body.Member(name); text.IsString() {
			return []jsonscan.Edit{text.Replace(jsonscan.Quote(edit.Text(text.Str)))}
		}
	}
	return nil
}

// textMembers are those in which an error may have its message.
var textMembers = []string{"message", "error", "detail"}

// rebuildPage is for an error that is no JSON object. Markup is not taken for text, since it hides what the text says from any pattern.
func rebuildPage(response *a2a.Response, body string, isJSON bool, edit a2a.ErrorEdit) string {
	if isJSON || strings.Contains(body, "</") || strings.Contains(httpmsg.ContentType(response.Header), "html") {
		body = ""
	}
	if response.Format != frame.Events && response.Header != nil {
		response.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	return edit.Text(body)
}

var statusName = regexp.MustCompile(`^[A-Z_]{1,24}$`)

// rebuildError is for an error object, and for the body around one.
func rebuildError(object jsonscan.Value, edit a2a.ErrorEdit, isA2A bool) string {
	var kept []string
	for name, value := range object.Members {
		lower := strings.ToLower(name)
		_, isType := codeOfType(value.Str)
		isCode := lower == "status" && statusName.MatchString(value.Str) || isType && (lower == "error" || lower == "type")
		var raw string
		switch {
		case lower == "error" && value.IsObject():
			raw = rebuildError(value, edit, isA2A)
		case isCode, isA2A && (lower == "jsonrpc" || lower == "id"):
			raw = value.Raw
		case value.IsString() && slices.Contains(textMembers, lower):
			raw = jsonscan.Quote(edit.Text(value.Str))
		default:
			raw = edit.Detail(name, value)
		}
		if raw != "" {
			kept = append(kept, jsonscan.Quote(name)+":"+raw)
		}
	}
	if len(kept) == 0 {
		kept = append(kept, `"message":`+jsonscan.Quote(edit.Text("")))
	}
	return "{" + strings.Join(kept, ",") + "}"
}
