package provider

import (
	"fmt"
	"strings"
)

// anthropic is the Messages API.
type anthropic struct{}

var anthropicStops = stopReasons{done: "end_turn", tool: "tool_use", safety: "refusal", tokens: "max_tokens"}

func anthropicError(status int, kind, message string) rejection {
	return rejection{status, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q},"request_id":"req_mock"}`, kind, message)}
}

var anthropicRejections = map[Fault]rejection{
	RateLimit: anthropicError(429, "rate_limit_error",
		"This request would exceed the rate limit for your organization of 30,000 input tokens per minute. Reduce the prompt length or the maximum tokens requested, or try again later."),
	SpentCredit: anthropicError(400, "invalid_request_error",
		"Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits."),
	LongPrompt:    anthropicError(400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
	ContentFilter: anthropicError(400, "invalid_request_error", "Output blocked by content filtering policy"),
	BadKey:        anthropicError(401, "authentication_error", "invalid x-api-key"),
	ServerError:   anthropicError(500, "api_error", "Internal server error"),
	Overload:      anthropicError(529, "overloaded_error", "Overloaded"),
}

func (anthropic) rejection(fault Fault) (rejection, bool) {
	rejected, ok := anthropicRejections[fault]
	return rejected, ok
}

func (anthropic) isToolResult(message string) bool { return strings.Contains(message, `"tool_result"`) }

func anthropicMessage(content, stopReason string) string {
	return fmt.Sprintf(`{"id":%q,"type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[%s],"stop_reason":%s,"stop_sequence":null,"usage":{"input_tokens":20,"output_tokens":5}}`,
		newID("msg_"), content, stopReason)
}

func anthropicToolUse(name, input string) string {
	return fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":%s}`, newID("toolu_"), name, input)
}

func (anthropic) document(t turn) string {
	var content string
	if t.callsTool() {
		content = anthropicToolUse(t.toolName, t.toolArguments)
	} else if text := t.text(); text != "" {
		content = fmt.Sprintf(`{"type":"text","text":%q}`, text)
	}
	return anthropicMessage(content, `"`+t.stopReason(anthropicStops)+`"`)
}

func (anthropic) stream(t turn) eventStream {
	event := func(kind, members string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, members)
	}
	start := func(block string) string { return event("content_block_start", `,"index":0,"content_block":`+block) }
	delta := func(kind, name, value string) string {
		return event("content_block_delta", fmt.Sprintf(`,"index":0,"delta":{"type":%q,%q:%q}`, kind, name, value))
	}
	stop := event("content_block_stop", `,"index":0`)

	events := eventStream{opening: event("message_start", `,"message":`+anthropicMessage("", "null"))}
	if t.callsTool() {
		events.opening += start(anthropicToolUse(t.toolName, "{}")) + delta("input_json_delta", "partial_json", t.toolArguments) + stop
	} else if t.text() != "" {
		events.opening += start(`{"type":"text","text":""}`)
		events.closing = stop
	}
	for _, word := range t.words() {
		events.words = append(events.words, delta("text_delta", "text", word))
	}
	events.closing += event("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":%q,"stop_sequence":null},"usage":{"output_tokens":5}`, t.stopReason(anthropicStops))) +
		event("message_stop", "")
	return events
}
