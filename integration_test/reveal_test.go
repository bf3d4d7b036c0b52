package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestHealthyAnswersPassUnderHiddenFailures(t *testing.T) {
	t.Parallel()
	corpus, err := os.ReadFile("testdata/healthy.jsonl")
	must(t, err)
	const user = `{"kind":"message","messageId":"u","role":"user","parts":[{"kind":"text","text":"Go on."}]}`
	result := func(members string) string { return `{"jsonrpc":"2.0","id":1,"result":{` + members + `}}` }
	var bodies []string
	for line := range strings.Lines(string(corpus)) {
		var answer struct{ Text, Metadata json.RawMessage }
		must(t, json.Unmarshal([]byte(line), &answer))
		parts, metadata := `"parts":[{"kind":"text","text":`+string(answer.Text)+`}]`, `"metadata":`+cmp.Or(string(answer.Metadata), "{}")
		message, task := `"kind":"message","messageId":"m","role":"agent",`+parts, `"kind":"task","id":"t","contextId":"c","history":[`+user+`],`+metadata
		bodies = append(bodies,
			result(task+`,"status":{"state":"completed"},"artifacts":[{"artifactId":"a",`+parts+`}]`),
			result(task+`,"status":{"state":"completed","message":{`+message+`}}`),
			result(message+`,`+metadata),
			"data: "+result(`"kind":"artifact-update","taskId":"t","contextId":"c","artifact":{"artifactId":"a",`+parts+`}`)+"\n\n"+
				"data: "+result(`"kind":"status-update","taskId":"t","contextId":"c","final":true,"status":{"state":"completed"},`+metadata)+"\n\n")
	}
	equal(t, "there are 200 answers", len(bodies) >= 4*200, true)
	proxy := startCaddy(t, site("hidden_failures", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		var i int
		if _, err := fmt.Sscan(r.Header.Get("Answer"), &i); err == nil && strings.HasPrefix(bodies[i], "data:") {
			w.Header().Set("Content-Type", "text/event-stream")
		}
		_, _ = io.WriteString(w, bodies[i])
	})))
	for i, body := range bodies {
		method := map[bool]string{false: "message/send", true: "message/stream"}[strings.HasPrefix(body, "data:")]
		got := do(t, http.MethodPost, proxy.URL, `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":{"message":`+user+`}}`, "Answer", fmt.Sprint(i))
		equal(t, "the answer", got.body, body)
	}
}

func TestADryRunCountsStallsAndHiddenFailures(t *testing.T) {
	t.Parallel()
	proxy := startCaddy(t, site("dry_run\nstall 200ms\nhidden_failures\n"+retryBlock("unexplained"), startAgent(t, "go-0.3").HTTP))
	call := func(method, params string) gjson.Result {
		return gjson.Get(do(t, http.MethodPost, proxy.URL+"/rpc", `{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`).body, "result")
	}
	send := func(script string, blocks bool) gjson.Result {
		return call("message/send", fmt.Sprintf(`{"configuration":{"blocking":%t},"message":{"kind":"message","messageId":%[2]q,"role":"user","parts":[{"kind":"text","text":%[2]q}]}}`, blocks, script))
	}
	equal(t, "an empty answer", send("answer", true).Get("status.state").Str, "completed")
	equal(t, "empty answers", metric(t, proxy, "failures_by_rule_total", `rule="empty-answer"`), 1)
	equal(t, "a failure with no words", send("once fail", true).Get("status.state").Str, "failed")
	equal(t, "unexplained", metric(t, proxy, "dry_run_retries_total", `reason="unexplained"`, `retried="true"`), 1)

	stalls := func() int { return metric(t, proxy, "failures_by_rule_total", `rule="stalled"`) }
	stuck := `{"id":` + send("stuck", false).Get("id").Raw + `}`
	for ctx := testContext(t); stalls() == 0 && ctx.Err() == nil; {
		call("tasks/get", stuck)
	}
	equal(t, "a later get", call("tasks/get", stuck).Get("status.state").Str, "working")
	equal(t, "stalls", stalls(), 1)
}
