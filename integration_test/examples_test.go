package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

func startExample(t *testing.T, name string, env ...string) *caddy.Process {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../examples", name+".Caddyfile"))
	must(t, err)
	return startCaddy(t, string(content), append(env, "LISTEN=127.0.0.1:$PORT")...)
}

func TestExamplesServeARealAgent(t *testing.T) {
	t.Parallel()
	process := startAgent(t, "go-2")
	uses := map[string][][2]string{
		"one-agent":      {{"", client.JSONRPC}},
		"several-agents": {{"/billing", client.JSONRPC}, {"/search", client.HTTPJSON}},
		"grpc":           {{"", client.GRPC}, {"", client.JSONRPC}},
		"cluster":        {{"", client.JSONRPC}},
		"shared-disk":    {{"", client.JSONRPC}},
		"webhook":        nil, // It has a test of its own.
		"production":     nil, // So has this one.
	}
	files, err := filepath.Glob("../examples/*.Caddyfile")
	must(t, err)
	equal(t, "examples", len(files), len(uses))
	brokenDatabase := "postgres://caddy@" + startMock(t, http.NotFound) + "/caddy"
	for name, calls := range uses {
		if calls == nil {
			continue
		}
		proxy := startExample(t, name, "AGENT="+process.HTTP, "AGENT_GRPC="+process.GRPC, "BILLING="+process.HTTP, "SEARCH="+process.HTTP,
			"AGENTS="+process.HTTP, "DATABASE_URL="+brokenDatabase, "RECOVER_DIR="+t.TempDir(), "RECOVER_SECRET="+strings.Repeat("s", 32))
		for _, c := range calls {
			result := call(t, client.Request{SDK: "go-2", Binding: c[1], BaseURL: proxy.URL + c[0], Operation: client.Send, Text: "fail " + outOfCredit})
			equal(t, name+" "+c[1], result.Class, "budget-exhausted")
			contains(t, result.URL, proxy.Addr+c[0])
		}
	}
}

func TestAReplicaOfTheSharedDiskExampleRunsAnothersTaskAgain(t *testing.T) {
	t.Parallel()
	const first, second = "the-first-run-of-the-task", "the-second-run-of-the-task"
	var sends atomic.Int32
	upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodPost:
			id := second
			if sends.Add(1) == 1 {
				id = first
			}
			_, _ = fmt.Fprintf(w, `{"task":{"id":%q,"status":{"state":"TASK_STATE_SUBMITTED"}}}`, id)
		case r.URL.Path == "/tasks/"+first:
			_, _ = fmt.Fprintf(w, `{"id":%q,"status":%s}`, first, failedStatus(rateLimited, ""))
		default:
			_, _ = fmt.Fprintf(w, `{"id":%q,"status":{"state":"TASK_STATE_COMPLETED"}}`, second)
		}
	})
	env := []string{"AGENT=" + upstream, "RECOVER_DIR=" + t.TempDir(), "RECOVER_SECRET=" + strings.Repeat("s", 32)}
	sender, poller := startExample(t, "shared-disk", env...), startExample(t, "shared-disk", env...)
	do(t, "POST", sender.URL+"/message:send", `{"message":{"messageId":"m","parts":[{"text":"hi"}]},"configuration":{"returnImmediately":true}}`,
		"Content-Type", "application/json")

	get := func(replica *caddy.Process) reply { return do(t, "GET", replica.URL+"/tasks/"+first, "") }
	polls, ctx := time.Tick(50*time.Millisecond), testContext(t)
	for strings.Contains(get(poller).body, "TASK_STATE_WORKING") {
		must(t, ctx.Err())
		<-polls
	}
	for _, replica := range []*caddy.Process{poller, sender} {
		answer := get(replica)
		equal(t, "the task", answer.body, `{"id":"`+first+`","status":{"state":"TASK_STATE_COMPLETED"}}`)
		equal(t, "Failure-Attempts", answer.Header.Get("Failure-Attempts"), "2")
	}
	equal(t, "runs", sends.Load(), 2)
	equal(t, "saved sends", metric(t, sender, "saved_sends_total", `where="storage"`), 1)
	equal(t, "recovered tasks", metric(t, poller, "recovered_tasks_total", `result="success"`), 1)
	awaitLog(t, poller, "a recovery ended", `"task_id":"`+first, `"current_task_id":"`+second)
}

func TestAPushedFailureArrivesClassified(t *testing.T) {
	t.Parallel()
	pushed := make(chan string, 16)
	proxy := startExample(t, "webhook", "RECEIVER="+startMock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		pushed <- string(body)
		equal(t, "Content-Length", r.ContentLength, int64(len(body)))
		w.Header().Set("Token", r.Header.Get("X-A2A-Notification-Token"))
		w.Header().Set("Digests", r.Header.Get("Content-Digest")+r.Header.Get("Repr-Digest"))
		w.WriteHeader(http.StatusAccepted)
	}))
	url := proxy.URL + "/a2a/push"
	for _, sdk := range []string{"go-0.3", "go-2"} {
		call(t, client.Request{SDK: sdk, Binding: client.JSONRPC, BaseURL: "http://" + startAgent(t, sdk).HTTP, Operation: client.Send, Text: "fail " + rateLimited, PushURL: url})
		body := <-pushed
		for !strings.Contains(strings.ToLower(body), "failed") {
			equal(t, "a push before the failure has a class", strings.Contains(body, classKey), false)
			body = <-pushed
		}
		equal(t, sdk, strings.Join(classesIn(t, body, http.StatusOK), " "), "transient")
	}

	large := `{"task":{"id":"t","history":["` + strings.Repeat("x", 1<<20) + `"],"status":{"state":"TASK_STATE_FAILED"}}}`
	for body, changes := range map[string]bool{large: true, large[:len(large)/2]: false, `{"id":7,"status":{"state":"failed"}}`: false, "a=b": false} {
		answer := do(t, "POST", url, body, "X-A2A-Notification-Token", "abc", "Content-Digest", "sha-256=:x:", "Repr-Digest", "sha-256=:x:")
		equal(t, "the digests are dropped", answer.Header.Get("Digests") == "", changes)
		equal(t, "the receiver's answer", answer.Status+answer.Header.Get("Token"), "202 Acceptedabc")
		got := <-pushed
		equal(t, "only a failed task changes", onlyAdded(got, body) && (got != body) == changes, true)
	}
}
