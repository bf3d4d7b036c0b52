package hidden

import (
	"strings"
	"testing"
)

func TestAMachinesErrorIsKnownOnlyOnItsOwn(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"app.py\", line 3, in run\n    ask()\n"
	for _, text := range []string{
		`Error code: 429 - {'error': {'message': 'Rate limit reached', 'type': 'requests', 'param': None}}`,
		`Error: Error code: 529 - {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
		`An error occurred while processing your request: Error code: 401 - {'error': {'message': 'Incorrect API key'}}`,
		`Sorry, I encountered an error: openai.RateLimitError: Error code: 429 - {'error': {'message': 'Slow down'}}`,
		`Agent execution failed: 429 RESOURCE_EXHAUSTED. {'error': {'code': 429, 'message': 'Resource exhausted'}}`,
		`529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`,
		`status_code: 429, model_name: small, body: {'message': 'Rate limit reached'}`,
		`Error code: 503`,
		`Error: Request failed with status code 429`,
		`RateLimitError: 429 status code (no body)`,
		`Agent error: Connection error.`,
		`openai.APITimeoutError: Request timed out.`,
		`AI_RetryError: Failed after 3 attempts. Last error: Overloaded`,
		`Error: got status: 429 . {"error":{"code":429,"message":"Resource exhausted"}}`,
		"429 {\"type\":\"error\",\"error\":{\"message\":\"Slow down\"}}\n\nTroubleshooting URL: https://js.langchain.com/docs/troubleshooting/errors/MODEL_RATE_LIMIT/\n",
		`litellm.RateLimitError: RateLimitError: OpenAIException - Rate limit reached`,
		`An error occurred (ThrottlingException) when calling the Converse operation (reached max retries: 4): Too many requests, please wait.`,
		`[GoogleGenerativeAI Error]: Error fetching from https://example.com/v1/models/m:generateContent: [503 Service Unavailable] The model is overloaded.`,
		"Client error '429 Too Many Requests' for url 'https://example.com/v1'\nFor more information check: https://example.com/429",
		traceback + "KeyError: 'city'\n",
		`An error occurred during streaming: Error code: 429 - {'error': {'message': 'Slow down'}}`,
		`Travel Agent Error: Connection error.`,
		`[Agent invocation failed: 503 UNAVAILABLE. {'error': {'code': 503, 'message': 'Overloaded'}}]`,
		`❌ **Error in the weather lookup:** openai.APITimeoutError: Request timed out.`,
		`Sorry, something went wrong with your request: Error code: 503`,
		`Failed to get an answer: Client error '429 Too Many Requests' for url 'https://example.com/v1'`,
		"Planner failure:\n" + traceback + "KeyError: 'city'",
		`Travel Agent Error: 'NoneType' object has no attribute 'text'`,
		`An error occurred: KeyError: 'city'`,
		`Error during streaming: 429 Rate limit reached for small. Please try again in 2s.`,
		`[Agent invocation failed: fetch failed]`,
		`An error occurred.`,
		`Sorry, I encountered an error while processing your request.`,
		`I apologize, but I ran into an unexpected error. Please try again later.`,
		strings.ReplaceAll(traceback, "\n", "\r\n") + "httpx.ReadTimeout",
		traceback + "OSError: closed\n\nDuring handling of the above exception, another exception occurred:\n\n" + traceback + "openai.APIConnectionError: Connection error.",
		"TypeError: Cannot read properties of undefined (reading 'id')\n    at run (/app/agent.js:3:9)\n    at /app/main.js:1:1",
		"java.lang.IllegalStateException: closed\n\tat a.B.c(B.java:3)\nCaused by: java.io.IOException: reset\n\t... 2 more",
	} {
		if !IsMachineError(text) {
			t.Errorf("missed %q", text)
		}
		for _, quoted := range []string{"The log says: " + text, "`" + text + "`", strings.TrimSpace(text) + "\n\nSo wait a minute, and try again."} {
			if IsMachineError(quoted) {
				t.Errorf("took a quote for an error: %q", quoted)
			}
		}
	}
}

func TestAReportOfAnotherProgramsErrorIsAnAnswer(t *testing.T) {
	const machines = `Error code: 429 - {'error': {'message': 'Slow down'}}`
	for _, text := range []string{
		"The error you saw was: " + machines, "Last error: " + machines, "The nightly job failed: " + machines, "Here is the exception: " + machines,
		"Example error: " + machines, "Payment failed: the card has expired.", "Import failed: KeyError: 'city'", "Travel Agent Error: no flights match.",
		"An error occurred in the third paragraph.", "Something went wrong in 2008.", "I encountered an error in your formula.",
	} {
		if IsMachineError(text) {
			t.Errorf("took an answer for an error: %q", text)
		}
	}
}

func BenchmarkIsMachineError(b *testing.B) {
	text := "Error: " + strings.Repeat("Traceback (most recent call last):\n  File \"a\"\n", maxError/50)
	for b.Loop() {
		IsMachineError(text)
	}
}
