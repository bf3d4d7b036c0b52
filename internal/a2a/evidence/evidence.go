// Package evidence collects what a failure says about itself. It reads JSON,
// so that one failure gets one class whatever binding it came by.
//
// What it collects is bounded, whatever the size of the failure. Start with [OfStatus] and [OfError].
//
// # Corner cases
//
//   - The text includes a status message's "error" member. Beside a kagent_error_detail, the built-in rules ignore the canned text.
//   - In the details, a list does not repeat a name that is over eight times as long as an element.
//   - Up to 64 different codes are kept, and as many ErrorInfo reasons.
//   - Agno reports a failure as the last entry of the history. That entry counts only in JSON, and only if it is under 64 KiB. It is then not output.
//   - A task's only artifact counts in a stream only if it came in one event. Of its data part, only the members that are
//     named for a failure count. The artifact is still output.
package evidence

import (
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// StatusMessage returns a status's message, which 0.3's protobuf calls its update.
func StatusMessage(status jsonscan.Value) jsonscan.Value { return status.Member("message", "update") }

// OfStatus reads a failed status, and the metadata of its task or event.
// withJSON asks for the document that an operator's rules look fields up in.
func OfStatus(status jsonscan.Value, parentMetadata string, withJSON bool) classify.Evidence {
	message := StatusMessage(status)
	metadata := message.Member("metadata")
	outer := jsonscan.Parse(parentMetadata, 0)

	var g gatherer
	g.declared(metadata)
	g.metadata(metadata)
	g.metadata(outer)
	var texts clippedLines
	for _, part := range message.Member("parts", "content").Members {
		if text := part.Member("text"); text.IsString() {
			texts.add("", text.Str)
		}
		g.dataPart(part.Member("data"))
	}
	// python-a2a's message has no parts, only this.
	if cause := message.Member("error"); cause.IsString() {
		texts.add("", cause.Str)
	} else {
		g.codes(cause)
		g.values(cause, true)
	}
	g.Text = texts.String()
	if withJSON {
		g.JSON = `{"status":` + status.Raw + `,"metadata":` + objectOr(outer, "{}") + `}`
	}
	return g.evidence()
}

// OfData reads a data part, as JSON.
func OfData(data string) classify.Evidence {
	var g gatherer
	g.dataPart(jsonscan.Parse(data, 0))
	return g.evidence()
}

// OfError reads an error object that has the given HTTP status.
func OfError(object jsonscan.Value, status int) classify.Evidence {
	g := &gatherer{Evidence: classify.Evidence{IsError: true, Status: status, Text: object.Member("message").Str, JSON: object.Raw}}
	if code := object.Member("code"); code.IsNumber() {
		g.Codes = []int{int(code.Int())}
	}
	for _, name := range []string{"data", "details"} {
		attached := object.Member(name)
		if attached.IsArray() {
			for _, detail := range attached.Members {
				g.detail(detail)
			}
			continue
		}
		g.declared(attached)
		if detailType(attached) != "" {
			g.detail(attached)
		} else {
			g.values(attached, true)
		}
	}
	return g.evidence()
}

func (g *gatherer) detail(detail jsonscan.Value) {
	switch detailType(detail) {
	case rpcstatus.ErrorInfo:
		reason := classify.Reason{Domain: detail.Member("domain").Str, Name: detail.Member("reason").Str}
		g.Reasons = appendDistinct(g.Reasons, reason)
		g.declared(detail.Member("metadata"))
		if reason.Domain == a2a.ErrorDomain {
			detail = detail.Member("metadata") // Its reason only repeats the code.
		}
	case rpcstatus.RetryInfo:
		delay, _ := time.ParseDuration(detail.Member("retryDelay", "retry_delay").Str) // Without one it is still a RetryInfo.
		g.RetryInfo = true
		g.RetryAfter = max(g.RetryAfter, delay)
	case rpcstatus.Struct, "":
		g.declared(detail)
		g.declared(detail.Member("value"))
	}
	g.values(detail, true)
}

// detailType also knows an ErrorInfo that has lost its type.
func detailType(detail jsonscan.Value) string {
	name := rpcstatus.DetailType(detail)
	if name == "" && detail.Member("reason").IsString() && detail.Member("domain").IsString() {
		return rpcstatus.ErrorInfo
	}
	return name
}

func objectOr(v jsonscan.Value, fallback string) string {
	if v.IsObject() {
		return v.Raw
	}
	return fallback
}
