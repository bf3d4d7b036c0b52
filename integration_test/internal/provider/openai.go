package provider

import (
	"fmt"
	"strings"
)

// openAI is the Chat Completions API.
type openAI struct{}

var openAIStops = stopReasons{done: "stop", tool: "tool_calls", safety: "content_filter", tokens: "length"}

const openAIUsage = `"usage":{"prompt_tokens":20,"completion_tokens":5,"total_tokens":25}`

func openAIError(status int, kind, code, message string) rejection {
	encodedCode := "null"
	if code != "" {
		encodedCode = `"` + code + `"`
	}
	return rejection{status, fmt.Sprintf(`{"error":{"message":%q,"type":%q,"param":null,"code":%s}}`, message, kind, encodedCode)}
}

var openAIRejections = map[Fault]rejection{
	RateLimit: openAIError(429, "tokens", "rate_limit_exceeded",
		"Rate limit reached for gpt-4o in organization org-mock on tokens per min (TPM): Limit 30000, Used 29800, Requested 700. Please try again in 1s."),
	SpentCredit: openAIError(429, "insufficient_quota", "insufficient_quota",
		"You exceeded your current quota, please check your plan and billing details."),
	LongPrompt: openAIError(400, "invalid_request_error", "context_length_exceeded",
		"This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens. Please reduce the length of the messages."),
	ContentFilter: openAIError(400, "invalid_request_error", "content_filter",
		"The response was filtered due to the prompt triggering Azure OpenAI's content management policy. Please modify your prompt and retry."),
	BadKey:      openAIError(401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided: mock-key."),
	ServerError: openAIError(500, "server_error", "", "The server had an error while processing your request. Sorry about that!"),
	Overload:    openAIError(503, "server_error", "", "The engine is currently overloaded, please try again later"),
}

func (openAI) rejection(fault Fault) (rejection, bool) {
	rejected, ok := openAIRejections[fault]
	return rejected, ok
}

func (openAI) isToolResult(message string) bool { return strings.Contains(message, `"tool_call_id"`) }

func openAIToolCalls(t turn) string {
	return fmt.Sprintf(`"tool_calls":[{"index":0,"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]`, newID("call_"), t.toolName, t.toolArguments)
}

func (openAI) document(t turn) string {
	content := fmt.Sprintf(`"content":%q`, t.text())
	if t.callsTool() {
		content = `"content":null,` + openAIToolCalls(t)
	}
	return fmt.Sprintf(`{"id":%q,"object":"chat.completion","created":1,"model":"gpt-4o","choices":[{"index":0,"message":{"role":"assistant",%s},"finish_reason":%q}],%s}`,
		newID("chatcmpl-"), content, t.stopReason(openAIStops), openAIUsage)
}

func (openAI) stream(t turn) eventStream {
	id := newID("chatcmpl-")
	chunk := func(members string) string {
		return fmt.Sprintf(`data: {"id":%q,"object":"chat.completion.chunk","created":1,"model":"gpt-4o",%s}`+"\n\n", id, members)
	}
	delta := func(members string) string {
		return chunk(`"choices":[{"index":0,"delta":{` + members + `},"finish_reason":null}]`)
	}
	events := eventStream{
		opening: delta(`"role":"assistant","content":""`),
		closing: chunk(fmt.Sprintf(`"choices":[{"index":0,"delta":{},"finish_reason":%q}]`, t.stopReason(openAIStops))) +
			chunk(`"choices":[],`+openAIUsage) + "data: [DONE]\n\n",
	}
	if t.callsTool() {
		events.opening += delta(openAIToolCalls(t))
	}
	for _, word := range t.words() {
		events.words = append(events.words, delta(fmt.Sprintf(`"content":%q`, word)))
	}
	return events
}
