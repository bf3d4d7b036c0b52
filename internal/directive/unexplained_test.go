package directive

import (
	"net/http"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

func TestAFailureWithNoWordsIsRunOnceMore(t *testing.T) {
	on := config.Config{Retry: &config.Retry{Attempts: 5, Unexplained: true}}
	recovering := config.Config{Retry: &config.Retry{Unexplained: true, Recover: new(config.Recover)}}
	const send = "/message:send"
	fails := func(id, message string, members ...string) execution {
		return responds(http.StatusOK, "", `{"task":`+taskOf(id, "FAILED", message, members...)+`}`)
	}
	errs := func(status int, text string) execution {
		return responds(status, "", `{"error":{"code":500,"status":"INTERNAL","message":"`+text+`","details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo",`+
			`"reason":"INTERNAL_ERROR","domain":"a2a-protocol.org","metadata":{"timestamp":"2026-01-02T03:04:05Z"}}]}}`)
	}
	done := responds(http.StatusOK, "", `{"task":`+taskOf("done", "COMPLETED", said("Yes"))+`}`)
	const page = `<!DOCTYPE html><html lang="en"><head><title>Error</title></head><body><pre>Internal Server Error</pre></body></html>`
	const second = "the-second-task-of-the-scene"
	playScenes(t, []scene{
		{name: "no message", config: on, path: send, runs: list(fails("a", ""), done), want: "completed:Yes"},
		{name: "a fixed text", config: on, path: send, runs: list(fails("a", said("An unexpected error occurred.")), done), want: "completed:Yes"},
		{name: "an SDK's error", config: on, path: send, runs: list(errs(500, "Internal error"), done), want: "completed:Yes"},
		{name: "a bare 500", config: on, path: send, runs: list(responds(500, "", "Internal Server Error"), done), want: "completed:Yes"},
		{name: "a bare page", config: on, path: send, runs: list(responds(500, "", page), done), want: "completed:Yes"},
		{name: "only once", config: on, path: send, runs: list(fails("a", ""), fails("b", "")), want: "failed internal"},
		{name: "once among transient ones", config: on, path: send, runs: list(fails("a", ""), fails("b", overloaded), fails("c", "")), want: "failed internal"},
		{name: "without the option", config: retryOn, path: send, runs: list(fails("a", "")), want: "failed internal"},
		{name: "words", config: on, path: send, runs: list(fails("a", said("KeyError: 'city'"))), want: "failed internal"},
		{name: "an error's words", config: on, path: send, runs: list(errs(500, "division by zero")), want: "error internal"},
		{name: "a gateway's 502", config: on, path: send, runs: list(responds(502, "", "")), want: ""},
		{name: "after output", config: on, path: send, runs: list(fails("a", "", history(asked, toolCall))), want: "failed internal"},
		{name: "a bound send", config: on, path: send, body: `{"message":{"taskId":"a"}}`, runs: list(fails("a", "")), want: "failed internal"},
		{
			name: "the agent's own class", config: on, path: send, want: "failed internal",
			runs: list(fails("a", `{"messageId":"m","role":"ROLE_AGENT","parts":[],"metadata":{"a2a-rust.com/failure":"internal"}}`)),
		},
		{
			name: "a stream under recover", config: recovering, want: "submitted|failed internal",
			runs: list(opened(update("FAILED", "")), streams(opens(second), update("FAILED", ""))),
		},
	})
}
