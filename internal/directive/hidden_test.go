package directive

import (
	"net/http"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

const providerError = `Error code: 429 - {'error': {'message': 'Rate limit reached'}}`

var (
	hiddenOn      = config.Config{HiddenFailures: true}
	hiddenRetries = config.Config{HiddenFailures: true, Retry: new(config.Retry)}
	hiddenRecover = config.Config{HiddenFailures: true, Retry: &config.Retry{Recover: new(config.Recover)}}
)

func completes(id, message string, members ...string) execution {
	return responds(http.StatusOK, "", `{"task":`+taskOf(id, "COMPLETED", message, members...)+`}`)
}

func stoppedBy(reason string) string {
	return `"metadata":{"execution":{"finishReason":"` + reason + `"}}`
}

func TestASendThatHidesAFailure(t *testing.T) {
	const send, asksToRepeat = "/message:send", `{"message":{"parts":[{"text":"Repeat:\n` + providerError + `"}]}}`
	own, blank := history(asked), artifacts(artifactOf("a", " "))
	refusals := config.Config{Rules: []config.Rule{{Class: "policy-refusal", State: "completed", Text: []string{"^(I cannot help|Zzz)"}}}}
	byField := config.Config{Rules: []config.Rule{{Class: "budget-exhausted", State: "completed", Fields: []config.Field{{Path: "metadata.execution.finishReason", Regexp: "length"}}}}}
	scenes := []scene{
		{name: "empty", runs: list(completes("a", "", own, blank)), want: "failed internal"},
		{name: "only progress", runs: list(completes("a", "", history(asked, said("Thinking...")))), want: "failed internal"},
		{name: "empty at a limit", runs: list(completes("a", "", own, stoppedBy("length"))), want: "failed budget-exhausted"},
		{name: "empty with a cause", runs: list(completes("a", "", own, `"metadata":{"error":"Rate limit exceeded"}`)), want: "failed transient"},
		{name: "filtered half way", runs: list(completes("a", said("Once"), stoppedBy("content-filter"))), want: "failed policy-refusal"},
		{name: "an error", runs: list(completes("a", said(providerError), own, artifacts(artifactOf("a", providerError)))), want: "failed transient"},
		{name: "a reply", runs: list(responds(http.StatusOK, "", `{"message":`+said(providerError)+`}`)), want: "error transient"},
		{name: "another kind of stop", runs: list(completes("a", said("Yes"), own, `"metadata":{"emergencyStopReason":"safety"}`)), want: "completed:Yes"},
		{
			name: "filtered, and then answered", want: "completed:Yes",
			runs: list(completes("a", said("Yes"), history(asked, `{"messageId":"f","role":"ROLE_AGENT","parts":[],"metadata":{"finish_reason":"content_filter"}}`))),
		},
		{name: "cut at a limit", runs: list(completes("a", said("Once"), own, stoppedBy("length"))), want: "completed:Once"},
		{name: "an answer that trails off", runs: list(completes("a", said("Well..."), own)), want: "completed:Well..."},
		{name: "an answer in the history", runs: list(completes("a", "", history(asked, said("Yes.")))), want: "completed"},
		{name: "data", runs: list(completes("a", "", history(asked, toolCall))), want: "completed"},
		{name: "an error beside an answer", runs: list(completes("a", said("Found it"), own, artifacts(artifactOf("a", providerError)))), want: "completed:Found it"},
		{
			name: "an echo", want: "completed:" + providerError,
			runs: list(completes("a", said(providerError), history(strings.Replace(asked, "go", "Repeat: "+providerError, 1)))),
		},
		{
			name: "an echo from far down a log", want: "completed:" + providerError,
			runs: list(completes("a", said(providerError), history(strings.Replace(asked, "go", strings.Repeat(`INFO ok\n`, 2000)+providerError, 1)))),
		},
		{name: "an echo in a reply", body: asksToRepeat, runs: list(responds(http.StatusOK, "", `{"message":`+said(providerError)+`}`)), want: "message:" + providerError},
		{name: "an echo with no history", body: asksToRepeat, runs: list(completes("a", said(providerError))), want: "completed:" + providerError},
		{
			name: "a reply to a question about errors", body: `{"message":{"parts":[{"text":"Is 429 the code of an error message, if a limit on the rate is reached?"}]}}`,
			runs: list(responds(http.StatusOK, "", `{"message":`+said(providerError)+`}`)), want: "error transient",
		},
		{name: "trimmed", runs: list(completes(sceneTask, "")), gets: list(shows("COMPLETED", "", history(asked, said("Yes.")))), want: "completed"},
		{name: "trimmed and empty", runs: list(completes(sceneTask, "")), gets: list(shows("COMPLETED", "", own)), want: "failed internal"},
		{name: "whole and not stored", runs: list(completes(sceneTask, "")), gets: list(responds(http.StatusNotFound, "", "")), want: "failed internal"},
		{
			name: "trimmed and not to be read", body: `{"message":{},"configuration":{"historyLength":1}}`,
			runs: list(completes(sceneTask, "", own)), gets: list(responds(http.StatusServiceUnavailable, "", "")), want: "completed",
		},
		{name: "without the option", config: retryOn, runs: list(completes("a", "", own)), want: "completed"},
		{name: "a rule", config: refusals, runs: list(completes("a", said("I cannot help"), own)), want: "failed policy-refusal"},
		{name: "a rule alone", config: refusals, runs: list(completes("a", "", own)), want: "completed"},
		{name: "a rule is not for failed tasks", config: refusals, runs: list(responds(http.StatusOK, "", `{"task":`+taskOf("a", "FAILED", said("Zzz"))+`}`)), want: "failed internal"},
		{name: "a rule's field", config: byField, runs: list(completes("a", said("Once"), own, stoppedBy("length"))), want: "failed budget-exhausted"},
		{name: "retried", config: hiddenRetries, runs: list(completes("a", "", own, artifacts(artifactOf("a", providerError))), completes("b", said("Yes"))), want: "completed:Yes"},
		{name: "recovered", config: hiddenRecover, runs: list(completes("a", "", own, artifacts(artifactOf("a", providerError))), completes("b", said("Yes"))), want: "completed:Yes"},
		{name: "a reply retried", config: hiddenRetries, runs: list(responds(http.StatusOK, "", `{"message":`+said(providerError)+`}`), completes("b", said("Yes"))), want: "completed:Yes"},
		{name: "a dry run", config: config.Config{HiddenFailures: true, DryRun: true}, runs: list(completes("a", "", own)), want: "completed"},
	}
	for i := range scenes {
		s := &scenes[i]
		if s.path = send; s.config.Retry == nil && s.config.Rules == nil && !s.config.DryRun {
			s.config = hiddenOn
		}
	}
	playScenes(t, scenes)
}

func TestAStreamThatHidesAFailure(t *testing.T) {
	done, own := update("COMPLETED", ""), history(asked)
	halves := []string{writes(artifactOf("a", providerError[:9]), ""), writes(artifactOf("a", providerError[9:]), `,"append":true`), done}
	withError := shows("COMPLETED", "", own, artifacts(artifactOf("a", providerError[:9], providerError[9:])))
	sentError := "submitted|a=" + providerError[:9] + "|a+" + providerError[9:] + "|failed transient"
	const second = "the-second-task-of-the-scene"
	playScenes(t, []scene{
		{name: "healthy, and not read", config: hiddenOn, runs: list(opened(says("Yes"), done)), want: "submitted|working:Yes|completed"},
		{name: "empty", config: hiddenOn, runs: list(opened(says("Thinking..."), done)), gets: list(shows("COMPLETED", "", own)), want: "submitted|working:Thinking...|failed internal"},
		{name: "empty, and the store lags", config: hiddenOn, runs: list(opened(done)), gets: list(shows("WORKING", "", own)), want: "submitted|failed internal"},
		{name: "an answer only in the task", config: hiddenOn, runs: list(opened(done)), gets: list(shows("COMPLETED", "", artifacts(artifactOf("a", "Yes")))), want: "submitted|completed"},
		{name: "a reason only in the task", config: hiddenOn, runs: list(opened(done)), gets: list(shows("COMPLETED", "", stoppedBy("SAFETY"))), want: "submitted|failed policy-refusal"},
		{
			name: "filtered half way, as only the task says", config: hiddenOn, want: "working|a=Once|failed policy-refusal",
			runs: list(streams(sse(`{"task":`+taskOf(sceneTask, "WORKING", "", `"metadata":{"agent":"a"}`)+`}`), writes(artifactOf("a", "Once"), ""), done)),
			gets: list(shows("COMPLETED", "", artifacts(artifactOf("a", "Once")), stoppedBy("content_filter"))),
		},
		{
			name: "an answer after a status that is not final", config: hiddenOn, want: "submitted|completed|a=Yes|completed",
			runs: list(opened(strings.Replace(done, `"status"`, `"final":false,"status"`, 1), writes(artifactOf("a", "Yes"), ""), done)),
			gets: list(shows("COMPLETED", "", own)),
		},
		{name: "an error in chunks", config: hiddenOn, runs: list(opened(halves...)), gets: list(withError), want: sentError},
		{name: "an error that the caller has had", config: hiddenRecover, runs: list(opened(halves...)), gets: list(withError), want: sentError},
		{
			name: "an error that it has not", config: hiddenRecover, want: "submitted|completed:Yes",
			runs: list(opened(update("COMPLETED", said(providerError))), streams(opens(second), update("COMPLETED", said("Yes")))),
			gets: list(shows("COMPLETED", said(providerError), own)),
		},
		{
			name: "cut", config: config.Config{HiddenFailures: true, Resume: new(config.Resume)},
			runs: list(thenCut(opened())), gets: list(shows("COMPLETED", "", own)), want: "submitted|failed internal",
		},
		{
			name: "joined late", config: hiddenOn, path: "/tasks/" + sceneTask + ":subscribe",
			runs: list(streams(done)), gets: list(shows("COMPLETED", "", history(asked, said("Yes.")))), want: "completed",
		},
	})
}
