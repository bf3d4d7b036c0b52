package integration

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestMetricsAndLogsAfterKnownTrafficAndAReload(t *testing.T) {
	t.Parallel()
	agent := startMockAgent(t)
	config := fmt.Sprintf(`{
	debug
}
:{$PORT} {
	log
	header >Seen "{http.a2a_failure.operation} {http.a2a_failure.task_id} {http.a2a_failure.class} {http.a2a_failure.source} {http.a2a_failure.rule} {http.a2a_failure.attempts}"
	a2a_failure {
		name billing
		rule policy_refusal {
			text "(?i)needs approval"
		}
		%s
	}
	reverse_proxy %s
}`, retryBlock(quickRetry), agent.addr)
	proxy := startCaddy(t, config)

	for round := 1; round <= 2; round++ {
		agent.call(t, proxy.URL, send(rateLimit))
		agent.call(t, proxy.URL, send(answers(200, "{oops")))
		agent.call(t, proxy.URL, exchange{dialect: rest, operation: "stream", steps: []step{fails("This Needs Approval")}})
		e := send(refuses, fails(outOfCredit+strings.Repeat(" and so on", 500)))
		e.headers = []string{"Authorization", "Bearer secret-token"}
		answer, _ := agent.call(t, proxy.URL, e)
		equal(t, "placeholders", answer.Header.Get("Seen"), "send task-2 budget-exhausted builtin billing-code 2")
		answer, _ = agent.call(t, proxy.URL+"/v9/tasks/t/other?", exchange{dialect: rest, operation: "get", headers: []string{"A2A-Version", ""}})
		equal(t, "placeholders on another request", answer.Header.Get("Seen"), "")

		for series, want := range map[string]int{
			`calls_total operation="send"`:   3,
			`calls_total operation="stream"`: 1,
			`failures_total`:                 2,
			`failures_total operation="send" class="budget-exhausted" source="builtin"`: 1,
			`failures_total operation="stream" class="policy-refusal" source="rule"`:    1,
			`failures_by_rule_total rule="billing-code" class="budget-exhausted"`:       1,
			`failures_by_rule_total rule="rule-1"`:                                      1,
			`retries_total result="success"`:                                            1,
			`retries_total result="failure"`:                                            1,
			`retries_skipped_total reason="not_transient"`:                              2,
			`passed_through_total reason="malformed"`:                                   1,
		} {
			words := strings.Fields(series + ` agent="billing"`)
			equal(t, series, metric(t, proxy, words[0], words[1:]...), want*round)
		}
		must(t, proxy.Reload(testContext(t), config))
		rawClient.CloseIdleConnections()
	}

	awaitLog(t, proxy, "handled request", `"a2a_failure":{"agent":"billing","operation":"send","task_id":"task-2","class":"budget-exhausted","source":"builtin","rule":"billing-code","attempts":2}`)
	equal(t, "retry lines", len(proxy.Log.Find(`"level":"info"`, `"msg":"retrying"`, `"reason":"`, `"wait":`)), 4)
	equal(t, "secrets in the log", len(proxy.Log.Find("secret")), 0)
	texts := proxy.Log.Find("insufficient_quota")
	equal(t, "lines with the failure's text", len(texts), 2)
	for _, line := range texts {
		equal(t, "at debug level, and shortened", strings.Contains(line, `"level":"debug"`) && len(line) < 1000, true)
	}
}

// underLongID plays a step under a task id that is long enough for recover.
func underLongID(play step) step {
	return func(t turn) {
		t.taskID = "a-recoverable-" + t.taskID
		play(t)
	}
}

func staysWorking(t turn) { t.end(`{"state":"TASK_STATE_WORKING"}`, "") }

func recoverWithSecretIn(dir string) string {
	return retryBlock(fmt.Sprintf("%s\nrecover {\nstorage file_system %q\nsecret %s\n}", quickRetry, dir, strings.Repeat("s", 32)))
}

func metricsOfAStallAndARepeat(t *testing.T) string {
	proxy := startCaddy(t, site("stall 1s\ndeduplicate", startAgent(t, "go-2").HTTP))
	o, send := operator{T: t, proxy: proxy}, nonBlockingSend(rand.Text(), "held ok")
	taskID, _ := taskOfAnswer(o.post(send))
	o.post(send)
	eventually(t, "the stall", func() bool { return o.state(taskID) == "FAILED" })
	page, err := proxy.Admin(testContext(t), "/metrics")
	must(t, err)
	return page
}

func TestDashboardAndAlertsNameOnlyExportedSeries(t *testing.T) {
	t.Parallel()
	agent := startMockAgent(t)
	notADirectory := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notADirectory, nil, 0o600))
	proxy := startCaddy(t, mounted(map[string]string{
		"retry":   directiveWith("resume\n" + retryBlock(quickRetry)),
		"dry":     directiveWith("dry_run\nretry"),
		"recover": directiveWith(retryBlock(quickRetry + "\nrecover")),
		"broken":  directiveWith(recoverWithSecretIn(notADirectory)),
	}, agent.addr))
	agent.call(t, proxy.URL+"/retry", exchange{dialect: rest, operation: "stream", steps: []step{isCut, answers(401, "")}})
	agent.call(t, proxy.URL+"/retry", send(refuses, fails("boom")))
	agent.call(t, proxy.URL+"/retry", send(answers(200, "{oops")))
	agent.call(t, proxy.URL+"/dry", send(rateLimit))
	agent.call(t, proxy.URL+"/recover", exchange{dialect: rest, operation: "stream", steps: []step{underLongID(rateLimit), underLongID(completes)}})
	agent.call(t, proxy.URL+"/broken", send(underLongID(staysWorking)))
	page, err := proxy.Admin(testContext(t), "/metrics")
	must(t, err)
	page += metricsOfAStallAndARepeat(t)

	// A query has the form sum by (labels) (rate(metric{labels}[…])).
	query := regexp.MustCompile(`(?:by \(([a-z, ]+)\) \(\w+\()?(caddy_\w+)(?:\{([^}]*)\})?(?:, (\w+)\))?`)
	labelName := regexp.MustCompile(`(?:^|,) ?(\w+)`)
	for _, file := range []string{"../examples/alerts.yml", "../examples/dashboard.json"} {
		content, err := os.ReadFile(file)
		must(t, err)
		equal(t, "valid JSON", json.Valid(content), strings.HasSuffix(file, ".json"))
		queries := query.FindAllStringSubmatch(string(content), -1)
		equal(t, file+" has queries", len(queries) >= 5, true)
		for _, q := range queries {
			series := regexp.MustCompile(`(?m)^` + q[2] + `\{.*`).FindString(page)
			equal(t, q[2]+" is exported", series != "", true)
			for _, label := range labelName.FindAllStringSubmatch(q[1]+","+q[3]+","+q[4], -1) {
				contains(t, series, label[1]+`="`)
			}
		}
	}
}

func TestSpansCarryTheClassAndEachRetry(t *testing.T) {
	t.Parallel()
	exported := make(chan string, 16)
	collector := startMock(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exported <- string(body)
	})
	agent := startMockAgent(t)
	proxy := startCaddy(t, strings.Replace(site(retryBlock(quickRetry), agent.addr), "a2a_failure", "tracing\na2a_failure", 1),
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://"+collector, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf", "OTEL_BSP_SCHEDULE_DELAY=10")
	agent.call(t, proxy.URL, send(refuses, fails(outOfCredit)))
	select {
	case span := <-exported:
		contains(t, span, "a2a_failure.class", "budget-exhausted", "a2a_failure.task_id", "task-2", "a2a_failure.attempts", "a2a_failure.retry", "not_started")
	case <-testContext(t).Done():
		t.Fatal("no span was exported")
	}
}

func TestDryRunChangesNothing(t *testing.T) {
	t.Parallel()
	agent := startMockAgent(t)
	proxy := startCaddy(t, site("dry_run\ndeadline 1ns\n"+retryBlock(quickRetry), agent.addr)+":{$PORT2} {\nreverse_proxy "+agent.addr+"\n}")
	incidental := regexp.MustCompile(`Call:\[\w+\]|X-Forwarded-Host:\[\S+\]`)
	view := func(url string, e exchange) string {
		request, received := agent.prepare(t, url, e)
		answer := fetch(rawClient, request)
		header := maps.Clone(answer.Header)
		delete(header, "Date")
		return fmt.Sprint(answer.StatusCode, header, answer.body, answer.err, incidental.ReplaceAllString(fmt.Sprint(received()), ""))
	}
	for _, e := range []exchange{
		send(rateLimit), send(refuses), send(hangsUp), send(answers(200, zip(jsonRPC.result(`{"status":`+failedStatus(rateLimited, "")+`}`)), "Content-Encoding", "gzip")),
		{dialect: rest, operation: "stream", steps: []step{rateLimit}},
		{dialect: rest, operation: "stream", steps: []step{isCut}},
	} {
		e.headers = append([]string{"Accept-Encoding", "gzip"}, activated...)
		equal(t, "beside plain reverse_proxy", view(proxy.URL, e), view("http://"+proxy.Addr2, e))
	}
	equal(t, "transient failures counted", metric(t, proxy, "failures_total", `class="transient"`), 4)
	equal(t, "lost connections counted", metric(t, proxy, "failures_total", `source="proxy"`), 2)

	card := startCaddy(t, site("dry_run", serveCard(t, plainCard)))
	equal(t, "the card", do(t, "GET", card.URL+wellKnown, "").body, plainCard)
}

func TestDryRunCountsWhatWouldHaveBeenRetriedAndStoresNothing(t *testing.T) {
	t.Parallel()
	agent, dryDir, liveDir := startMockAgent(t), t.TempDir(), t.TempDir()
	proxy := startCaddy(t, mounted(map[string]string{
		"retry":   directiveWith("name retry\ndry_run\n" + retryBlock(quickRetry)),
		"recover": directiveWith("name recover\ndry_run\n" + recoverWithSecretIn(dryDir)),
		"live":    directiveWith("name live\n" + recoverWithSecretIn(liveDir)),
	}, agent.addr))
	afterProgress := exchange{dialect: rest, operation: "stream", steps: []step{underLongID(func(t turn) {
		t.open()
		t.event(fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"status":{"state":"TASK_STATE_WORKING","message":{"role":"ROLE_AGENT","parts":[{"text":"Thinking..."}]}}}}`, t.taskID))
		t.event(fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"status":%s}}`, t.taskID, failedStatus(rateLimited, "")))
	})}}
	bound := send(rateLimit)
	bound.params = `{"message":{"messageId":"m","taskId":"t","parts":[{"text":"go on"}]}}`
	withArtifact := send(failsWith(rateLimited, `,"artifacts":[{"artifactId":"a","parts":[{"text":"half"}]}]`))
	nonBlocking := send(underLongID(staysWorking))

	for name, afterProgressGets := range map[string]string{"retry": "false already_delivered", "recover": "true before_output"} {
		want := map[string]int{}
		for _, c := range []struct {
			exchange
			decision string
		}{
			{send(rateLimit), "true before_output"},
			{send(refuses), "true not_started"},
			{send(fails(outOfCredit)), "false not_transient"},
			{withArtifact, "false after_output"},
			{bound, "false bound_send"},
			{afterProgress, afterProgressGets},
			{send(completes), ""},
			{nonBlocking, ""},
		} {
			_, received := agent.call(t, proxy.URL+"/"+name, c.exchange)
			equal(t, name+": runs", len(received), 1)
			if c.decision != "" {
				want[c.decision]++
			}
		}
		label := `agent="` + name + `"`
		for decision, count := range want {
			retried, reason, _ := strings.Cut(decision, " ")
			equal(t, name+": "+decision, metric(t, proxy, "dry_run_retries_total", label, `retried="`+retried+`"`, `reason="`+reason+`"`), count)
		}
		equal(t, name+": decisions", metric(t, proxy, "dry_run_retries_total", label), 6)
		for _, series := range []string{"retries_total", "retries_skipped_total", "saved_sends_total", "recovered_tasks_total"} {
			equal(t, name+": "+series, metric(t, proxy, series, label), 0)
		}
	}

	agent.call(t, proxy.URL+"/live", nonBlocking)
	for dir, isUsed := range map[string]bool{dryDir: false, liveDir: true} {
		entries, err := os.ReadDir(dir)
		must(t, err)
		equal(t, "something is stored in "+dir, len(entries) > 0, isUsed)
	}
}

func TestAnUnclassifiedFailureIsSampledOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	agent := startMockAgent(t)
	proxy := startCaddy(t, mounted(map[string]string{"quiet": directiveWith("name quiet"), "asked": directiveWith("name asked\nlog_unclassified")}, agent.addr))
	for _, mount := range []string{"/quiet", "/asked"} {
		agent.call(t, proxy.URL+mount, send(rateLimit))
		agent.call(t, proxy.URL+mount, send(fails("the widget wobbled for ada@example.com")))
	}
	awaitLog(t, proxy, `"level":"info"`, "no rule knew a failure", `"agent":"asked"`, "the widget wobbled for [redacted]")
	equal(t, "samples", len(proxy.Log.Find("no rule knew")), 1)
	equal(t, "counted", metric(t, proxy, "failures_by_rule_total", `rule="default"`), 2)
}
