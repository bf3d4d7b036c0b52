package directive

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

func TestRedactFailsClosed(t *testing.T) {
	const secret, send, get = "hunter2", "/message:send", "/tasks/" + sceneTask + ":cancel"
	on := config.Config{Redact: new(config.Redact), MaxBuffer: 8 << 10}
	with := func(change func(*config.Config)) config.Config {
		c := on
		change(&c)
		return c
	}
	resumes, hides := with(func(c *config.Config) { c.Resume = new(config.Resume) }), with(func(c *config.Config) { c.HiddenFailures = true })
	why, large := said("Rate limit reached for "+secret), artifacts(artifactOf("a", strings.Repeat("x", 100<<10)))
	agno := said("Error: rate limit reached for " + secret)
	caught := `Error code: 429 - {'error': {'message': '` + secret + `'}}`
	answers := func(body string) []execution { return list(responds(http.StatusOK, "", body)) }
	copied := func(parts string) []execution {
		rest := `","role":"ROLE_AGENT","parts":[` + parts + `]}`
		return answers(taskOf("t", "FAILED", `{"messageId":"a`+rest, history(`{"messageId":"b`+rest)))
	}
	const failed = `"status":{"state":"TASK_STATE_FAILED","message":`
	for _, s := range []scene{
		{name: "large, status first", path: send, runs: answers(`{"task":{"id":"t",` + failed + why + `},` + large + `}}`), want: "error transient"},
		{name: "large, status last", path: send, runs: answers(`{"task":` + taskOf("t", "FAILED", why, large) + `}`), want: "cut"},
		{name: "a large status", path: send, runs: answers(`{"task":` + taskOf("t", "FAILED", said(strings.Repeat(secret+" ", 20<<10))) + `}`), want: "error internal unknown"},
		{name: "a large error", path: send, runs: list(responds(http.StatusInternalServerError, "", strings.Repeat(secret+" ", 20<<10))), want: "error internal unknown"},
		{name: "a large event", runs: list(opened(update("FAILED", said(strings.Repeat(secret+" ", 20<<10))))), want: "submitted|error internal unknown"},
		{name: "large and healthy", path: send, runs: answers(`{"task":` + taskOf("t", "COMPLETED", "", large) + `}`), want: "completed"},
		{name: "malformed", path: send, runs: answers(`{"task":{"score":NaN,` + failed + why + `}}}`), want: "error internal unknown"},
		{name: "malformed and healthy", path: send, runs: answers(`{"task":{"error_rate":NaN,"status":{"state":"TASK_STATE_COMPLETED"}}}`), want: `COMPLETED"}}}`},
		{name: "truncated", path: send, runs: answers(`{"task":{` + failed + why), want: "error internal unknown"},
		{name: "a message that is a string", path: send, runs: answers(`{"task":{"id":"t",` + failed + `"` + secret + `"}}}`), want: "error internal unknown"},
		{name: "plain text", path: send, runs: answers("Exception: " + secret), want: "error internal unknown"},
		{name: "a malformed event", runs: list(opened("data: Traceback: " + secret + "\n\n")), want: "submitted|error internal unknown"},
		{name: "a stream that is not read", runs: list(sends("application/x-ndjson", "{}\n", "1s", `{"statusUpdate":{`+failed+why+"}}}\n")), want: "cut"},
		{name: "another encoding", path: send, want: "error internal unknown", runs: list(func(w http.ResponseWriter, r *http.Request) error {
			w.Header().Set("Content-Encoding", "br")
			return responds(http.StatusOK, "", secret)(w, r)
		})},

		{
			name: "on the event before", want: "submitted|a=Half|failed transient",
			runs: list(opened(writes(artifactOf("a", "Half"), `,"metadata":{"adk_error_message":"`+secret+`"}`), update("FAILED", why))),
		},
		{
			name: "on an event in snake case", want: "failed transient",
			runs: list(opened(sse(`{"status_update":{"task_id":"t",`+status("WORKING", "")+`,"metadata":{"adk_error_message":"`+secret+`"}}}`), update("FAILED", why))),
		},
		{
			name: "on an earlier message's part", path: get, want: "failed transient",
			runs: answers(taskOf("t", "FAILED", why, history(`{"role":"ROLE_AGENT","parts":[{"text":"Hm","metadata":{"adk_error_message":"`+secret+`"}}]}`))),
		},
		{
			name: "on an artifact, after a cut", config: resumes, runs: list(thenCut(opened())), want: "submitted|a=Half|working|a+ last|completed",
			gets: list(shows("WORKING", "", artifacts(`{"artifactId":"a","parts":[{"text":"Half"}],"metadata":{"adk_error_message":"`+secret+`"}}`)), shows("COMPLETED", "", artifacts(artifactOf("a", "Half")))),
		},
		{name: "in the history alone", path: get, runs: answers(taskOf("t", "FAILED", "", history(asked, agno))), want: "failed transient"},
		{name: "a copy in two parts", path: get, runs: copied(`{"text":"Overloaded: "},{"text":"` + secret + `"}`), want: "failed transient"},
		{name: "a copy of a data part", path: get, runs: copied(`{"data":{"error":"Overloaded: ` + secret + `"}}`), want: "failed transient"},
		{name: "quoted, with a short first line", path: get, runs: answers(taskOf("t", "FAILED", said("Oh:\nno luck with "+secret), history(said("Sorry. Oh:\nno luck with "+secret)))), want: "failed internal"},
		{name: "the cause alone", path: get, runs: answers(taskOf("t", "FAILED", said("Run failed: no luck with "+secret), history(said("no luck with "+secret)), `"metadata":{"last":"no luck with `+secret+`"}`)), want: "failed internal"},
		{name: "in the only artifact", path: get, runs: answers(taskOf("t", "FAILED", "", artifacts(artifactOf("a", "Overloaded: ", secret)))), want: "failed transient"},
		{name: "hidden", config: hides, path: send, runs: list(completes("t", said(caught), history(asked, said(caught)), artifacts(artifactOf("a", caught)))), want: "failed transient"},
		{name: "a hidden reply", config: hides, path: send, runs: answers(`{"message":` + said(caught) + `}`), want: "error transient"},
		{
			name: "after a cut", config: resumes, runs: list(thenCut(opened())), want: "submitted|a=Kept last|failed transient",
			gets: list(shows("FAILED", why, history(asked, why), artifacts(artifactOf("a", "Kept")), `"metadata":{"error":"`+secret+`"}`)),
		},
		{name: "after a cut, in the history", config: resumes, runs: list(thenCut(opened())), gets: list(shows("FAILED", "", history(asked, agno))), want: "failed transient"},
		{name: "after a cut, as a string", config: resumes, runs: list(thenCut(opened())), gets: list(shows("FAILED", `"`+secret+`"`)), want: "submitted|failed internal"},
	} {
		t.Run(s.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if s.config.Redact == nil {
					s.config = on
				}
				body := s.play(t.Context(), t, newTestRelay(t, s.config))
				if got := summarize(body); !strings.HasSuffix(got, s.want) && !strings.HasSuffix(body, s.want+"\n\n") || strings.Contains(body, secret) {
					t.Errorf("got %.200s, want %s, from %.600s", got, s.want, body)
				}
			})
		})
	}
}

func TestAToolCallThatRedactHidesStillRulesARunOut(t *testing.T) {
	c := config.Config{Redact: new(config.Redact), Retry: recoverOn.Retry}
	why := `{"messageId":"why","role":"ROLE_AGENT","parts":[{"text":"Overloaded."}],"metadata":{"toolName":"pay"}}`
	playScenes(t, []scene{
		{name: "in an event", config: c, runs: list(opened(update("FAILED", why))), want: "submitted|failed transient"},
		{name: "after a cut", config: c, runs: list(thenCut(opened())), gets: list(shows("FAILED", why)), want: "submitted|failed transient"},
	})
}

func TestRedactDropsAMemberWhoseNameIsASecret(t *testing.T) {
	const refusal = `{"error":{"code":400,"status":"INVALID_ARGUMENT","message":"No such file.","/srv/a":"x",` +
		`"details":[{"reason":"INVALID_PARAMS","domain":"a2a-protocol.org"},{"/srv/b":"x","/srv/c":"x","field":"name"}]}}`
	s := scene{path: "/message:send", runs: list(responds(http.StatusBadRequest, "", refusal))}
	// Two masked names would be the same, which protobuf's JSON parsers reject.
	if body := s.play(t.Context(), t, newTestRelay(t, config.Config{Redact: new(config.Redact)})); strings.Contains(body, "/srv") || !strings.Contains(body, `{"field":"name"}`) {
		t.Errorf("got %s", body)
	}
}

func TestRedactJudgesWhatItCannotParseTheSameInAnySplit(t *testing.T) {
	const lines, secret = "application/x-ndjson", "hunter2"
	working := `{"task":` + taskOf("t", "WORKING", "") + "}\n"
	about := func(count int) string { return artifacts(artifactOf("a", strings.Repeat("an error ", count))) }
	for name, test := range map[string]struct{ contentType, body string }{
		"a failed line":             {lines, working + `{"statusUpdate":{` + status("FAILED", said(secret)) + "}}\n"},
		"an error after a line":     {lines, working + `{"error":{"message":"` + secret + `"}}`},
		"a healthy line":            {lines, working + `{"task":` + taskOf("t", "COMPLETED", "", about(50)) + "}"},
		"a long healthy line":       {lines, `{"task":{` + status("COMPLETED", "") + "," + about(10<<10) + "}}\n" + working},
		"large, malformed, healthy": {"application/json", `{"task":{` + status("COMPLETED", "") + `,"score":NaN,` + about(10<<10) + "}}"},
	} {
		for _, size := range []int{7, 100, 4000} {
			var pieces []string
			for piece := range slices.Chunk([]byte(test.body), size) {
				pieces = append(pieces, string(piece))
			}
			s := scene{runs: list(sends(test.contentType, pieces...))}
			got := s.play(t.Context(), t, newTestRelay(t, config.Config{Redact: new(config.Redact), MaxBuffer: 8 << 10}))
			if strings.Contains(got, secret) || !strings.Contains(test.body, secret) && got != test.body {
				t.Errorf("%s, in pieces of %d: got %.300s", name, size, got)
			}
		}
	}
}

func TestAStreamThatClosesAfterAnErrorAsItsAnswer(t *testing.T) {
	c := config.Config{Redact: new(config.Redact), HiddenFailures: true, MaxBuffer: 8 << 10}
	const text = `Error code: 429 - {'error': {'message': 'Rate limit reached'}}`
	caught := writes(artifactOf("a", text), "")
	playScenes(t, []scene{
		{name: "alone", config: c, runs: list(opened(caught)), want: "submitted|error transient"},
		{name: "after other output", config: c, runs: list(opened(says("From the log"), caught)), want: "submitted|working:From the log|a=" + text},
		{name: "with too much after it", config: c, runs: list(opened(caught, strings.Repeat(says("Wait..."), 100))), want: "submitted|cut"},
	})
}

func TestRedactIsNotMisledByLookAlikeMembersOrByLayout(t *testing.T) {
	const data = `"parts":[{"data":{"cause":"hunter2"}}]`
	for name, members := range map[string]string{
		"an underscore before status": status("FAILED", said("hunter2")) + `,"_status":"x"`,
		"an underscore before state":  `"status":{"state":"TASK_STATE_FAILED","_state":1,"message":` + said("hunter2") + `}`,
		"a copy with other spaces":    history(`{"role":"ROLE_AGENT", `+data+`}`) + "," + status("FAILED", `{`+data+`, "role":"ROLE_AGENT"}`),
	} {
		failed := scene{path: "/message:send", runs: list(responds(http.StatusOK, "", `{"task":{"id":"t","contextId":"c",`+members+`}}`))}
		body := failed.play(t.Context(), t, newTestRelay(t, config.Config{Redact: new(config.Redact)}))
		if strings.Contains(body, "hunter2") || summarize(body) != "failed internal" {
			t.Errorf("%s: got %s", name, body)
		}
	}
}

func TestOutputThatWasHeldBackRulesARunOutAfterACutToo(t *testing.T) {
	playScenes(t, []scene{{
		name: "the get lacks the artifact", config: config.Config{HiddenFailures: true, Redact: new(config.Redact), Retry: recoverOn.Retry},
		runs: list(thenCut(opened(writes(artifactOf("a", providerError), "")))), gets: list(shows("FAILED", overloaded, history(asked))),
		want: "submitted|failed transient",
	}})
}
