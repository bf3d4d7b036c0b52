package directive

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

const outcomeUnknown = "error internal unknown"

var (
	failsAtOnce = update("FAILED", overloaded)
	secondRun   = streams(opens("the-second-run-of-the-scene"), says("All "), says("done."), update("COMPLETED", ""))
)

func TestATaskIsReadWholeBeforeANewRun(t *testing.T) {
	const trims = `{"message":{},"configuration":{"historyLength":0}}`
	failed := responds(200, "", `{"task":`+taskOf(sceneTask, "FAILED", overloaded)+`}`)
	completes := responds(200, "", `{"task":`+taskOf("second", "COMPLETED", "")+`}`)
	afterTool := showsHistory("FAILED", overloaded, asked, toolCall, said("Thinking..."), overloaded)
	withoutTool := showsHistory("FAILED", overloaded, asked, overloaded)
	namesTool := `{"messageId":"t","role":"ROLE_AGENT","parts":[{"text":"Paying..."}],"metadata":{"tool_name":"pay"}}`
	playScenes(t, []scene{
		{name: "a tool call before the last entry, after a cut", config: recoverOn, runs: list(thenCut(opened())), gets: list(afterTool),
			want: "submitted|working|working:Thinking...|failed transient"},
		{name: "one that the caller is not sent", config: recoverOn, runs: list(thenCut(opened(says("Thinking...")))), gets: list(afterTool),
			want: "submitted|working:Thinking...|failed transient"},
		{name: "no tool call, after a cut", config: recoverOn, runs: list(thenCut(opened()), secondRun), gets: list(withoutTool),
			want: "submitted|working:All |working:done.|completed"},
		{name: "a tool call in metadata", config: recoverOn, runs: list(opened(update("WORKING", namesTool), failsAtOnce)),
			want: "submitted|working:Paying...|failed transient"},
		{name: "a trimmed history with a tool call", config: recoverOn, path: "/message:send", body: trims, runs: list(failed), gets: list(afterTool),
			want: "failed transient"},
		{name: "the same under plain retry", config: retryOn, path: "/message:send", body: trims, runs: list(failed), gets: list(afterTool),
			want: "failed transient"},
		{name: "and its held events still go out", config: retryOn, body: trims, runs: list(opened(failsAtOnce)), gets: list(afterTool),
			want: "submitted|failed transient"},
		{name: "a trimmed history without one", config: recoverOn, path: "/message:send", body: trims, runs: list(failed, completes),
			gets: list(responds(503, "", ""), withoutTool), want: "completed"},
		{name: "a trimmed history that cannot be read", config: retryOn, path: "/message:send", body: trims, runs: list(failed),
			gets: list(responds(403, "", "")), want: "failed transient"},
		{name: "or never comes", config: recoverOn, path: "/message:send", body: trims, runs: list(failed),
			gets: list(responds(503, "", "")), want: "failed transient"},
		{name: "an idempotent agent's tool call", config: idempotentOn, path: "/message:send", body: trims, runs: list(failed, completes), gets: list(afterTool), want: "completed"},
		{name: "an error that names no task is seen whole", config: recoverOn, path: "/message:send", body: trims,
			runs: list(responds(500, "", `{"error":{"code":500,"message":"Rate limit reached"}}`), completes), want: "completed"},
	})
}

func TestStatusTextIsOutputUnlessItIsProgress(t *testing.T) {
	const rerun = "|working:All |working:done.|completed"
	ownProgress := config.Config{Retry: &config.Retry{Recover: &config.Recover{Progress: []string{`^Step \d+$`}}}}
	playScenes(t, []scene{
		{name: "tokens", config: idempotentOn, runs: list(opened(says("You "), says("owe "), failsAtOnce)), want: "submitted|working:You |working:owe |failed transient"},
		{name: "one token", config: recoverOn, runs: list(opened(says("You"), failsAtOnce)), want: "submitted|working:You|failed transient"},
		{name: "ellipses", config: recoverOn, runs: list(opened(says("Reading..."), says("Thinking… "), failsAtOnce), secondRun),
			want: "submitted|working:Reading...|working:Thinking… " + rerun},
		{name: "a run's only sentence", config: idempotentOn, runs: list(opened(says("Refund issued."), failsAtOnce)), want: "submitted|working:Refund issued.|failed transient"},
		{name: "progress in each run", config: recoverOn, runs: list(opened(says("On it..."), failsAtOnce), streams(opens("another-run-of-the-scene"), says("Again..."), failsAtOnce), secondRun),
			want: "submitted|working:On it...|working:Again..." + rerun},
		{name: "two sentences", config: recoverOn, runs: list(opened(says("Yes."), says("No."), failsAtOnce)), want: "submitted|working:Yes.|working:No.|failed transient"},
		{name: "the operator's own", config: ownProgress, runs: list(opened(says("Step 1"), says("Step 2"), failsAtOnce), secondRun),
			want: "submitted|working:Step 1|working:Step 2" + rerun},
	})
}

func TestACutAnswerInStatusesIsFinishedFromTheHistory(t *testing.T) {
	do, not, ship := said("Do "), said("not "), said("ship.")
	long := strings.Repeat("x", 2<<10)
	cutAfterDo := list(thenCut(opened(says("Do "))))
	const whole = "submitted|working:Do |working:not |working:ship.|completed"
	reused := func(text string) string {
		return `{"messageId":"same","role":"ROLE_AGENT","parts":[{"text":"` + text + `"}]}`
	}
	playScenes(t, []scene{
		{name: "at once", config: resumeOn, runs: cutAfterDo, gets: list(showsHistory("COMPLETED", "", asked, do, not, ship)), want: whole},
		{name: "or not at all, beside an artifact", config: resumeOn, runs: cutAfterDo, gets: list(shows("COMPLETED", "", artifacts(artifactOf("a", "No")))),
			want: "submitted|working:Do |a=No last|completed"},
		{name: "under recover", config: recoverOn, runs: cutAfterDo, gets: list(showsHistory("COMPLETED", "", asked, do, not, not, ship)), want: whole},
		{name: "from a history that has the status's message", config: resumeOn, runs: cutAfterDo, want: whole,
			gets: list(showsHistory("WORKING", not, asked, do, not), showsHistory("WORKING", ship, asked, do, not, ship), showsHistory("COMPLETED", "", asked, do, not, ship))},
		{name: "and from one that has not", config: resumeOn, runs: cutAfterDo, want: whole,
			gets: list(showsHistory("WORKING", do, asked), showsHistory("WORKING", ship, asked, do, not), showsHistory("COMPLETED", "", asked, do, not, ship))},
		{name: "the last word in the final status", config: resumeOn, runs: cutAfterDo, gets: list(showsHistory("COMPLETED", ship, asked, do, not, ship)),
			want: "submitted|working:Do |working:not |completed:ship."},
		{name: "after statuses that were not parsed, and one without a message", config: resumeOn,
			runs: list(thenCut(opened(says("Do "), says(long), says("not "), update("WORKING", "")))),
			gets: list(showsHistory("COMPLETED", "", asked, do, said(long), not, ship)), want: "submitted|working:Do |working:" + long + "|working:not |working|working:ship.|completed"},
		{name: "only this turn's", config: resumeOn, runs: list(thenCut(opened())), gets: list(showsHistory("COMPLETED", "", asked, said("Sure?"), answered, do, not, ship)), want: whole},
		{name: "a get that lags", config: resumeOn, runs: list(thenCut(opened(says("Do "), says("not ")))), want: whole,
			gets: list(shows("SUBMITTED", ""), showsHistory("WORKING", do, asked, do), showsHistory("COMPLETED", "", asked, do, not, ship))},
		{name: "no history", config: resumeOn, runs: cutAfterDo, gets: list(shows("WORKING", ship), shows("COMPLETED", "")), want: "submitted|working:Do |" + outcomeUnknown},
		{name: "no history, and a failure", config: resumeOn, runs: cutAfterDo, gets: list(shows("FAILED", overloaded)), want: "submitted|working:Do |failed transient"},
		{name: "no history, and only progress", config: resumeOn, runs: list(thenCut(opened(says("a..."), says("b...")))), want: "submitted|working:a...|working:b...|working:c...|completed",
			gets: list(shows("WORKING", said("a...")), shows("WORKING", said("b...")), shows("WORKING", said("c...")), shows("COMPLETED", ""))},
		{name: "one id for every word", config: resumeOn, runs: list(thenCut(opened(update("WORKING", reused("Do "))))),
			gets: list(showsHistory("COMPLETED", reused("ship."), asked, reused("Do "))), want: "submitted|working:Do |" + outcomeUnknown},
		{name: "a question that has been answered", config: resumeOn, runs: list(thenCut(opened(update("WORKING", "")))), want: "submitted|working|completed",
			gets: list(showsHistory("INPUT_REQUIRED", said("Sure?"), asked, said("Sure?"), answered), shows("COMPLETED", ""))},
	})
}

func TestACutIsDroppedOnlyAfterAStatusThatEndsTheStream(t *testing.T) {
	reply := sse(`{"message":` + said("Do ") + `}`)
	ends := func(state, final string) string {
		return sse(`{"statusUpdate":{"taskId":"` + sceneTask + `",` + status(state, "") + `,"final":` + final + `}}`)
	}
	playScenes(t, []scene{
		{name: "a message", runs: list(thenCut(streams(reply))), want: "message:Do |" + outcomeUnknown},
		{name: "a message and a clean end", runs: list(streams(reply)), want: "message:Do "},
		{name: "completed, not final", runs: list(thenCut(opened(ends("COMPLETED", "false")))), want: "submitted|completed|" + outcomeUnknown},
		{name: "0.3 leaves that member out", path: "/v1/message:stream", runs: list(thenCut(opened(update("COMPLETED", "")))), want: "submitted|completed|cut"},
		{name: "completed and final", runs: list(thenCut(opened(ends("COMPLETED", "true")))), want: "submitted|completed"},
		{name: "completed in 1.0", runs: list(thenCut(opened(update("COMPLETED", "")))), want: "submitted|completed"},
		{name: "mended after completed", config: resumeOn, runs: list(thenCut(opened(ends("COMPLETED", "false")))),
			gets: list(shows("WORKING", said("Late...")), shows("COMPLETED", "", artifacts(artifactOf("x", "a")))), want: "submitted|completed|x=a last|completed"},
		{name: "mended after a question", config: resumeOn, runs: list(thenCut(opened(ends("INPUT_REQUIRED", "false")))),
			gets: list(shows("INPUT_REQUIRED", "")), want: "submitted|input_required|input_required"},
		{name: "mended after messages", config: resumeOn, runs: list(thenCut(opened(reply))),
			gets: list(showsHistory("COMPLETED", "", asked, said("Do "), said("not."))), want: "submitted|message:Do |working:not.|completed"},
	})
}

func TestResumedArtifacts(t *testing.T) {
	const appended = `,"append":true`
	begun := list(thenCut(opened(update("WORKING", ""), writes(artifactOf("x", "a"), ""), writes(artifactOf("x", "b"), appended))))
	with := func(state string, texts ...string) execution {
		return shows(state, "", artifacts(artifactOf("x", texts...)))
	}
	const sent = "submitted|working|x=a|x+b|"
	var events, all, want []string
	for i := range 600 {
		all, want = append(all, artifactOf(fmt.Sprint(i), "t")), append(want, fmt.Sprint(i, "=t last"))
		if i < 500 {
			events = append(events, writes(all[i], `,"lastChunk":true`))
		}
	}
	playScenes(t, []scene{
		{name: "the last chunk comes before the task ends", config: resumeOn, runs: begun, gets: list(with("WORKING", "a", "b", "c"), with("COMPLETED", "a", "b", "c")),
			want: sent + "x+c|x+ last|completed"},
		{name: "only the last chunk's flag was lost", config: resumeOn, runs: begun, gets: list(with("COMPLETED", "a", "b")), want: sent + "x+ last|completed"},
		{name: "a get that lags takes nothing back", config: resumeOn, runs: begun,
			gets: list(with("SUBMITTED"), with("WORKING", "a"), with("COMPLETED", "a", "b", "c")), want: sent + "x+c last|completed"},
		{name: "a replacement once a get has caught up", config: resumeOn, runs: begun,
			gets: list(with("WORKING", "a", "b"), with("WORKING", "z"), with("COMPLETED", "z", "y")), want: sent + "x=z|x+y last|completed"},
		{name: "an artifact for each token", config: resumeOn, runs: list(thenCut(opened(events...))), gets: list(shows("COMPLETED", "", artifacts(all...))),
			want: "submitted|" + strings.Join(want, "|") + "|completed"},
	})
}

func TestALaterRunsEventsHaveNoIDs(t *testing.T) {
	const second = "the-second-run-of-the-scene"
	playScenes(t, []scene{{
		name: "numbers and task ids", config: recoverOn, want: "id: 1|submitted|id: 2|working|working:a|completed",
		runs: list(streams("id: 1\n"+opens(sceneTask), "id: 2\n"+update("WORKING", ""), "id: 3\n"+failsAtOnce),
			streams("id: 1\n"+opens(second), "i", "d: "+second+"-2\r", "\n"+says("a"), strings.Replace(update("COMPLETED", ""), "\n", "\nid:3\n", 1))),
	}})
}

func TestOurGetsWaitAsTheAgentAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := scene{runs: list(thenCut(opened())), gets: list(responds(429, "20", ""), shows("COMPLETED", ""))}
		if got := summarize(s.play(t.Context(), t, newTestRelay(t, resumeOn))); got != "submitted|completed" || time.Since(start) != 20*time.Second {
			t.Errorf("got %s after %v", got, time.Since(start))
		}
	})
}

func TestASilentStreamIsFinishedOnceItsTaskHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		s := scene{runs: list(opened("30s", says("a..."), "1h")), gets: list(shows("WORKING", ""), shows("COMPLETED", "", artifacts(artifactOf("x", "a"))))}
		if got := summarize(s.play(t.Context(), t, newTestRelay(t, resumeOn))); got != "submitted|working:a...|x=a last|completed" || time.Since(start) != 150*time.Second {
			t.Errorf("got %s after %v", got, time.Since(start))
		}
	})
}

func TestKeepAlivesStopAfterTenTimesThePatience(t *testing.T) {
	short := config.Config{Resume: &config.Resume{Patience: caddy.Duration(3 * time.Second)}}
	for name, c := range map[string]struct {
		scene
		comments int
	}{
		"and begin again at an event": {scene{config: short, runs: list(opened("1h1s", says("a..."), "5s", update("COMPLETED", ""))), gets: list(shows("WORKING", ""))}, 15 + 2},
		"under plain retry":           {scene{config: retryOn, runs: list(streams("1h", update("COMPLETED", "")))}, 300},
	} {
		synctest.Test(t, func(t *testing.T) {
			body := c.play(t.Context(), t, newTestRelay(t, c.config))
			if got := strings.Count(body, ": keep-alive"); got != c.comments || !strings.HasSuffix(summarize(body), "completed") {
				t.Errorf("%s: %d comments in %s", name, got, summarize(body))
			}
		})
	}
}

func TestStreamsThatAreCutTogetherWaitForMemory(t *testing.T) {
	large := taskOf(sceneTask, "COMPLETED", "", artifacts(artifactOf("x", strings.Repeat("a", 3<<20))))
	var slowly execution = func(w http.ResponseWriter, _ *http.Request) error {
		for piece := range strings.Lines(strings.Replace(large, `"status"`, "\n\"status\"", 1)) {
			if _, err := io.WriteString(w, piece); err != nil {
				panic(http.ErrAbortHandler)
			}
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		relay := newTestRelay(t, resumeOn)
		var streams sync.WaitGroup
		for range 30 {
			streams.Go(func() {
				body := scene{runs: list(thenCut(opened())), gets: list(slowly)}.play(context.Background(), t, relay)
				if end := summarize(body[strings.LastIndex(body, "data: "):]); end != "completed" || len(body) < 3<<20 {
					t.Errorf("a stream of %d bytes ended with %s", len(body), end)
				}
			})
		}
		streams.Wait()
		if held := relay.settings.Memory.Used.Load(); held != 0 {
			t.Errorf("%d bytes are still counted", held)
		}
	})
}

func TestAStreamThatGoesOnAfterAQuestionIsNotCut(t *testing.T) {
	reaches := func(state, final string) string {
		return sse(`{"statusUpdate":{"taskId":"` + sceneTask + `",` + status(state, "") + `,"final":` + final + `}}`)
	}
	playScenes(t, []scene{{
		name: "0.3, with final false", config: resumeOn, path: "/v1/message:stream",
		runs: list(opened(reaches("AUTH_REQUIRED", "false"), "90s", writes(artifactOf("x", "a"), ""), reaches("COMPLETED", "true"))),
		gets: list(shows("AUTH_REQUIRED", "")), want: "submitted|auth_required|x=a|completed",
	}})
}

func TestTaskNotFoundDecidesOnlyWhereATaskIsNamed(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{%s}}}`
	timedOut := list(responds(200, "", `{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"task timed out","data":{}}}`))
	playScenes(t, []scene{
		{name: "no task", path: "/", body: fmt.Sprintf(call, ""), runs: timedOut, want: "error budget-exhausted"},
		{name: "a task", path: "/", body: fmt.Sprintf(call, `"taskId":"t"`), runs: timedOut, want: "error invalid-request"},
		{name: "a reference", path: "/", body: fmt.Sprintf(call, `"referenceTaskIds":["t"]`), runs: timedOut, want: "error invalid-request"},
	})
}

func TestUnderResumeASendsStreamWithNoEventIsAnError(t *testing.T) {
	playScenes(t, []scene{
		{name: "nothing", config: resumeOn, runs: list(streams()), want: "error internal unknown"},
		{name: "only a comment", config: resumeOn, runs: list(streams(": ping\n\n")), want: "error internal unknown"},
		{name: "it is not run again", config: recoverOn, runs: list(streams()), want: "error internal unknown"},
		{name: "unless the agent is idempotent", config: idempotentOn, runs: list(streams(), secondRun), want: "submitted|working:All |working:done.|completed"},
		{name: "without resume", runs: list(streams()), want: ""},
	})
}

func TestAMemberThatOnlyLooksLikeTheIDIsNotTakenForIt(t *testing.T) {
	playScenes(t, []scene{{
		name: "_id", config: resumeOn, runs: list(thenCut(opened())), gets: list(shows("COMPLETED", "", `"_id":"65ab"`)), want: "submitted|completed",
	}})
}

func TestADryRunLetsAStreamGoOnAfterTheRehearsalHasEnded(t *testing.T) {
	slowly := func(w http.ResponseWriter, r *http.Request) error {
		err := streams(sse(`{"message":`+said(providerError)+`}`))(w, r)
		time.Sleep(time.Minute)
		if r.Context().Err() == nil {
			_, err = io.WriteString(w, sse(`{"message":`+said("more")+`}`))
		}
		return err
	}
	playScenes(t, []scene{{
		name: "an error as the answer", config: config.Config{DryRun: true, HiddenFailures: true, Deduplicate: new(config.Deduplicate)},
		runs: list(slowly), want: "message:" + providerError + "|message:more",
	}})
}
