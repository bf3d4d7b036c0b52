package provider

import (
	"fmt"
	"strings"
)

// gemini is the generateContent API.
type gemini struct{}

var geminiStops = stopReasons{done: "STOP", tool: "STOP", safety: "SAFETY", tokens: "MAX_TOKENS"}

const geminiUsage = `"usageMetadata":{"promptTokenCount":20,"candidatesTokenCount":5,"totalTokenCount":25},"modelVersion":"gemini-2.5-flash"`

func geminiError(status int, name, message string, details ...string) rejection {
	var list string
	if details != nil {
		list = `,"details":[` + strings.Join(details, ",") + "]"
	}
	return rejection{status, fmt.Sprintf(`{"error":{"code":%d,"message":%q,"status":%q%s}}`, status, message, name, list)}
}

// geminiQuota names the quota's period only in a detail, as Gemini does.
func geminiQuota(period string, limit int) rejection {
	const metric = "generativelanguage.googleapis.com/generate_content_free_tier_requests"
	return geminiError(429, "RESOURCE_EXHAUSTED",
		fmt.Sprintf("You exceeded your current quota, please check your plan and billing details.\n* Quota exceeded for metric: %s, limit: %d, model: gemini-2.5-flash\nPlease retry in 2.5s.", metric, limit),
		fmt.Sprintf(`{"@type":"type.googleapis.com/google.rpc.QuotaFailure","violations":[{"quotaMetric":%q,"quotaId":"GenerateRequestsPer%sPerProjectPerModel-FreeTier","quotaValue":"%d"}]}`, metric, period, limit),
		`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"2s"}`)
}

var geminiRejections = map[Fault]rejection{
	RateLimit:   geminiError(429, "RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later."),
	SpentCredit: geminiError(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted. Please go to AI Studio to manage your project and billing."),
	MinuteQuota: geminiQuota("Minute", 10),
	DayQuota:    geminiQuota("Day", 250),
	LongPrompt:  geminiError(400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
	BadKey: geminiError(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.",
		`{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"API_KEY_INVALID","domain":"googleapis.com"}`),
	ServerError: geminiError(500, "INTERNAL", "An internal error has occurred. Please retry or report in https://developers.generativeai.google/guide/troubleshooting"),
	Overload:    geminiError(503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
}

func (gemini) rejection(fault Fault) (rejection, bool) {
	rejected, ok := geminiRejections[fault]
	return rejected, ok
}

func (gemini) isToolResult(message string) bool {
	return strings.Contains(message, `"functionResponse"`)
}

// geminiEnd is a response that ends an answer, with its last text.
func geminiEnd(t turn, text string) string {
	var content string
	switch {
	case t.fault == ContentFilter:
		return `{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT"},` + geminiUsage + "}"
	case t.callsTool():
		content = `"content":{"role":"model","parts":[{"functionCall":{"name":"` + t.toolName + `","args":` + t.toolArguments + "}}]},"
	case text != "":
		content = geminiText(text) + ","
	}
	return fmt.Sprintf(`{"candidates":[{%s"finishReason":%q,"index":0}],%s}`, content, t.stopReason(geminiStops), geminiUsage)
}

func geminiText(text string) string {
	return fmt.Sprintf(`"content":{"role":"model","parts":[{"text":%q}]}`, text)
}

func (gemini) document(t turn) string { return geminiEnd(t, t.text()) }

func (gemini) stream(t turn) (events eventStream) {
	event := func(data string) string { return "data: " + data + "\r\n\r\n" }
	words := t.words()
	if len(words) == 0 {
		return eventStream{closing: event(geminiEnd(t, ""))}
	}
	last := len(words) - 1
	for _, word := range words[:last] {
		events.words = append(events.words, event(`{"candidates":[{`+geminiText(word)+`,"index":0}]}`))
	}
	events.words = append(events.words, event(geminiEnd(t, words[last])))
	return events
}
