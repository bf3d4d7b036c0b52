package directive

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// These tests run on synctest's clock, which also fails any that leaves a goroutine behind.

const (
	submitted = `data: {"task":{"id":"t","status":{"state":"TASK_STATE_SUBMITTED"}}}` + "\n\n"
	artifact  = `data: {"artifactUpdate":{}}` + "\n\n"
	completed = `data: {"statusUpdate":{"status":{"state":"TASK_STATE_COMPLETED"}}}` + "\n\n"
	question  = `data: {"statusUpdate":{"status":{"state":"TASK_STATE_INPUT_REQUIRED"}}}` + "\n\n"
	marked    = `data: {"statusUpdate":{"status":{"state":"TASK_STATE_FAILED","message":{"metadata":{"a2a-rust.com/failure":"transient"}}}}}` + "\n\n"
)

func chunk(text string, appended bool) string {
	return fmt.Sprintf(`data: {"artifactUpdate":{"artifact":{"artifactId":"x","parts":[{"text":%q}]},"append":%t}}`+"\n\n", text, appended)
}

var shortNames = strings.NewReplacer(submitted, "[submitted]", artifact, "[artifact]", completed, "[completed]", marked, "[failed]", ": keep-alive\n", "[comment]")

// timeline is a caller that notes when it hears what.
type timeline struct {
	*httptest.ResponseRecorder
	start time.Time
	notes []string
}

func (l *timeline) FlushError() error {
	if l.Body.Len() > 0 {
		l.notes = append(l.notes, fmt.Sprint(time.Since(l.start), " ", shortNames.Replace(l.Body.String())))
		l.Body.Reset()
	}
	return nil
}

// execution is one run of the next handler.
type execution func(w http.ResponseWriter, r *http.Request) error

func streams(script ...string) execution { return sends("text/event-stream", script...) }

// sends writes each string, and sleeps for each string that is a duration.
func sends(contentType string, script ...string) execution {
	return func(w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(http.StatusOK)
		for _, step := range script {
			pause, err := time.ParseDuration(step)
			if err != nil {
				_, _ = io.WriteString(w, step)
				_ = http.NewResponseController(w).Flush()
				continue
			}
			select {
			case <-time.After(pause):
			case <-r.Context().Done():
				panic(http.ErrAbortHandler) // as reverse_proxy does
			}
		}
		return nil
	}
}

func responds(status int, retryAfter, body string) execution {
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		_, err := io.WriteString(w, body)
		return err
	}
}

// play makes a streamed send, which is answered by each execution in turn.
func play(ctx context.Context, t *testing.T, c config.Config, executions ...execution) *timeline {
	relay := newTestRelay(t, c)
	caller := &timeline{ResponseRecorder: httptest.NewRecorder(), start: time.Now()}
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/message:stream", strings.NewReader(`{"message":{}}`))
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), caller, new(caddyhttp.Server))
	err := relay.ServeHTTP(caller, r, caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		next := executions[0]
		executions = executions[1:]
		return next(w, r)
	}))
	if err != nil || len(executions) > 0 {
		t.Errorf("got the error %v, with %d executions not made", err, len(executions))
	}
	_ = caller.FlushError()
	return caller
}

func TestWhenTheCallerHearsWhat(t *testing.T) {
	// The hints outlast the back-off, which keeps its jitter out of the times.
	retrying := config.Config{Retry: &config.Retry{Backoff: 1, MaxBackoff: 1}}
	resuming := config.Config{Resume: new(config.Resume)}
	gives := func(state string) execution {
		return responds(200, "", `{"id":"t","status":{"state":"TASK_STATE_`+state+`"}}`)
	}
	working := func(text string) string {
		return `"status":{"state":"TASK_STATE_WORKING","message":{"parts":[{"text":"` + text + `"}]}}`
	}
	taskWithoutID := `data: {"task":{"taskId":"t",` + working("a...") + `,"artifacts":[{"artifactId":"x","parts":[{"text":"a"}]}]}}` + "\n\n"
	const twoParts = `{"artifactId":"x","parts":[{"text":"a"},{"text":"b"}]}`
	const rebuiltEnd = `data: {"statusUpdate":{"taskId":"t","contextId":"","status":{"state":"TASK_STATE_COMPLETED"}}}` + "\n\n"
	const ownError = `event: error` + "\n" + `data: {"error":{"code":%d,"status":%q,"message":%q,"details":[{"@type":"type.googleapis.com/google.rpc.ErrorInfo",` +
		`"reason":"INTERNAL_ERROR","domain":"a2a-protocol.org","metadata":{"a2a-rust.com/failure":%s}}]}}` + "\n\n"
	for _, c := range []struct {
		name       string
		config     config.Config
		executions []execution
		want       string
	}{
		{"nothing is held without retry", config.Config{}, []execution{streams(submitted, "3s", completed)},
			"0s [submitted]|3s [completed]"},
		{"output ends the hold at once", retrying, []execution{streams(submitted, "1s", artifact, "9s", completed)},
			"1s [submitted][artifact]|10s [completed]"},
		{"the hold ends by itself, and a later failure stands", retrying, []execution{streams(submitted, "9s", marked)},
			"2s [comment]|4s [comment]|5s [submitted]|9s [failed]"},
		{"each attempt has its own hold", retrying, []execution{streams(submitted, "4.5s", marked), streams(submitted, "4.5s", completed)},
			"2s [comment]|4s [comment]|6s [comment]|8s [comment]|9s [submitted][completed]"},
		{"a dropped stream that stays open does not hold up the retry", retrying, []execution{streams(marked, "1h"), streams(completed)},
			"0s [completed]"},
		{"Retry-After in seconds", retrying, []execution{responds(503, "5", ""), streams(completed)},
			"2s [comment]|4s [comment]|5s [completed]"},
		{"Retry-After as a date", retrying, []execution{responds(429, "Sat, 01 Jan 2000 00:00:01 GMT", ""), streams(completed)},
			"1s [completed]"},
		{"a RetryInfo", retrying, []execution{responds(500, "", `{"error":{"code":500,"details":[{"@type":"x/google.rpc.RetryInfo","retryDelay":"1.5s"}]}}`), streams(completed)},
			"1.5s [completed]"},
		{"max_wait counts all waits", config.Config{Retry: &config.Retry{MaxWait: caddy.Duration(1500 * time.Millisecond)}},
			[]execution{responds(503, "1", "first"), responds(503, "1", "second")}, "1s second"},
		{"a wait past the deadline is not begun", config.Config{Deadline: caddy.Duration(time.Second), Retry: &config.Retry{}},
			[]execution{responds(503, "2", "first")}, "0s first"},
		{"the deadline covers all attempts", config.Config{Deadline: caddy.Duration(1500 * time.Millisecond), Retry: retrying.Retry},
			[]execution{responds(503, "1", ""), streams(submitted, "1h")},
			"1.5s [submitted]" + fmt.Sprintf(ownError, 504, "DEADLINE_EXCEEDED", "The agent did not answer in time.", `"budget-exhausted","taskId":"t","outcome":"unknown"`)},

		{"after the headers, a plain result becomes an event", retrying, []execution{responds(503, "3", ""), responds(200, "", "{\"task\":\r\n{}}\n")},
			"2s [comment]|3s data: {\"task\":  {}} \n\n"},
		{"and an A2A error an error event", retrying, []execution{responds(503, "3", ""), responds(400, "", `{"error":{"code":400,"data":{}}}`)},
			"2s [comment]|3s event: error\n" + `data: {"error":{"code":400,"data":{"a2a-rust.com/failure":"invalid-request"}}}` + "\n\n"},
		{"and so does an error page", retrying, []execution{responds(503, "3", ""), responds(403, "", "<html>")},
			"2s [comment]|3s " + fmt.Sprintf(ownError, 403, "PERMISSION_DENIED", "The agent's server answered HTTP 403.", `"policy-refusal"`)},
		{"and a handler's error", retrying, []execution{responds(503, "3", ""), func(http.ResponseWriter, *http.Request) error { return caddyhttp.Error(401, nil) }},
			"2s [comment]|3s " + fmt.Sprintf(ownError, 401, "UNAUTHENTICATED", "The agent's server answered HTTP 401.", `"invalid-request"`)},
		{"and a page that is no answer", retrying, []execution{responds(503, "3", ""), responds(200, "", "<html>")},
			"2s [comment]|3s " + fmt.Sprintf(ownError, 502, "INTERNAL", "The agent's answer could not be read.", `"internal","outcome":"unknown"`)},

		{"white space that keeps a slow answer alive gets through", retrying, []execution{sends("application/json", " ", "3s", "\n", "3s", " ", "1s", `{"task":`, "1s", "{}}")},
			"1s  |3s \n|6s  |7s {\"task\":|8s {}}"},
		{"and a slow answer without it is held", retrying, []execution{sends("application/json", " ", `{"task":`, "4s", " ", "1s", "{}}")},
			"5s  {\"task\": {}}"},
		{"one early space and then silence flows after a second", retrying, []execution{sends("application/json", " ", "3s", `{"task":`, "1s", "{}}")},
			"1s  |3s {\"task\":|4s {}}"},
		{"resume breaks each silence, between events only", resuming, []execution{streams(submitted, "1.5s", artifact, "3s", completed[:9], "2s", completed[9:])},
			"0s [submitted]|1.5s [artifact]|3.5s [comment]|5.5s [comment]|6.5s [completed]"},
		{"chunks of an artifact are no silence", resuming, []execution{streams(submitted, chunk("a", false), chunk("b", true), "1.5s", chunk("c", true), "1.5s", completed)},
			"0s [submitted]|0s " + chunk("a", false) + "|0s " + chunk("b", true) + "|1.5s " + chunk("c", true) + "|3s [completed]"},
		{"and a cut after them is mended with only what is missing", resuming,
			[]execution{streams(submitted, chunk("a", false), chunk("b", true), chunk("cc", true), chunk("d", true)+chunk("e", true)),
				responds(200, "", `{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"x","parts":[`+
					`{"text":"a"},{"text":"b"},{"text":"cc"},{"text":"d"},{"text":"e"},{"text":"f"}]}]}`)},
			"0s [submitted]|0s " + chunk("a", false) + "|0s " + chunk("b", true) + "|0s " + chunk("cc", true) + "|0s " + chunk("d", true) + chunk("e", true) +
				`|0s data: {"artifactUpdate":{"taskId":"t","contextId":"","artifact":{"artifactId":"x","parts":[{"text":"f"}]},"append":true,"lastChunk":true}}` + "\n\n" +
				rebuiltEnd},
		{"a task that passes for a status update has no part appended twice", resuming,
			[]execution{streams(submitted, taskWithoutID, chunk("b", true)),
				responds(200, "", `{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[`+twoParts+`]}`)},
			"0s [submitted]|0s " + taskWithoutID + "|0s " + chunk("b", true) +
				`|0s data: {"artifactUpdate":{"taskId":"t","contextId":"","artifact":{"artifactId":"x","parts":[]},"append":true,"lastChunk":true}}` + "\n\n" + rebuiltEnd},
		{"the first get goes at once, and later ones back off", resuming,
			slices.Concat([]execution{streams(submitted)}, slices.Repeat([]execution{gives("SUBMITTED")}, 3), []execution{responds(503, "", ""), responds(502, "", ""), gives("COMPLETED")}),
			"0s [submitted]|2s [comment]|4s [comment]|5.75s " + rebuiltEnd},
		{"a stream that the agent ends at a question is not followed", resuming, []execution{streams(submitted, question)}, "0s [submitted]|0s " + question},
		{"a task that does not change is given up", config.Config{Resume: &config.Resume{Patience: caddy.Duration(time.Second)}},
			slices.Concat([]execution{streams(submitted)}, slices.Repeat([]execution{gives("SUBMITTED")}, 4)),
			"0s [submitted]|1s " + fmt.Sprintf(ownError, 502, "INTERNAL", "The connection to the agent was lost.", `"internal","taskId":"t","outcome":"unknown"`)},
		{"a byte order mark cannot follow a comment", retrying, []execution{streams("3s", "\ufeff"+artifact)}, "2s [comment]|3s [artifact]"},
		{"a gzipped event is not delayed", config.Config{}, []execution{func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Content-Encoding", "gzip")
			zipper := gzip.NewWriter(w)
			_, _ = io.WriteString(zipper, artifact)
			_ = zipper.Flush()
			_ = http.NewResponseController(w).Flush()
			time.Sleep(time.Second)
			_, _ = io.WriteString(zipper, completed)
			return zipper.Close()
		}}, "0s [artifact]|1s [completed]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				caller := play(t.Context(), t, c.config, c.executions...)
				time.Sleep(time.Minute) // A timer left running would speak now.
				if got := strings.Join(caller.notes, "|"); got != c.want {
					t.Errorf("\n got %q\nwant %q", got, c.want)
				}
			})
		})
	}
}

func TestACallerThatLeavesEndsTheWaitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, leave := context.WithTimeout(t.Context(), time.Second)
		defer leave()
		caller := play(ctx, t, config.Config{Retry: &config.Retry{}}, responds(503, "20", ""))
		if took := time.Since(caller.start); took != time.Second || caller.Code != 499 {
			t.Errorf("ended after %v with status %d", took, caller.Code)
		}
	})
}

func TestHeadersSentDuringAWaitKeepAnEarlierAttemptsCORS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		allowing := func(w http.ResponseWriter, r *http.Request) error {
			w.Header().Set("Access-Control-Allow-Origin", "*")
			return responds(503, "1", "")(w, r)
		}
		caller := play(t.Context(), t, config.Config{Retry: new(config.Retry)}, allowing, responds(503, "3", ""), streams(completed))
		if got := caller.Result().Header.Get("Access-Control-Allow-Origin"); got != "*" {
			t.Errorf("got %q after %q", got, caller.notes)
		}
	})
}
