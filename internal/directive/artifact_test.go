package directive

import (
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

func TestAnArtifactThatGaveTheClassStillCountsAsWork(t *testing.T) {
	cause := artifactOf("a", "Overloaded.")
	failed := responds(200, "", `{"task":`+taskOf(sceneTask, "FAILED", "", artifacts(cause))+`}`)
	playScenes(t, []scene{{name: "idempotent", config: idempotentOn, path: "/message:send", runs: list(failed, completes("b", said("Yes"))), want: "completed:Yes"}})
	for name, c := range map[string]config.Config{"resume": resumeOn, "recover": recoverOn, "retry": {Retry: new(config.Retry), Resume: new(config.Resume)}} {
		playScenes(t, []scene{
			{name: name + ", a send", config: c, path: "/message:send", runs: list(failed), want: "failed transient"},
			{name: name + ", a stream", config: c, runs: list(opened(writes(cause, ""), update("FAILED", ""))), want: "submitted|a=Overloaded.|failed transient"},
			{name: name + ", more chunks", config: c, runs: list(opened(writes(cause, ""), writes(cause, ""), update("FAILED", ""))),
				want: "submitted|a=Overloaded.|a=Overloaded.|failed internal"},
			{name: name + ", a cut before it", config: c, runs: list(thenCut(opened())), gets: list(shows("FAILED", "", artifacts(cause))),
				want: "submitted|a=Overloaded. last|failed transient"},
			{name: name + ", a cut after it", config: c, runs: list(thenCut(opened(writes(cause, `,"lastChunk":true`)))), gets: list(shows("FAILED", "", artifacts(cause))),
				want: "submitted|a=Overloaded. last|failed transient"},
		})
	}
}
