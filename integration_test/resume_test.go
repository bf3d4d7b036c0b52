package integration

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const connectionLost = "The connection to the agent was lost."

func await(t testing.TB, c <-chan struct{}) {
	t.Helper()
	select {
	case <-c:
	case <-testContext(t).Done():
		t.Fatal("waited in vain")
	}
}

// awaitMetric waits for a count that Caddy may make after the caller has had its last event.
func awaitMetric(t testing.TB, proxy *caddy.Process, want int, name string, labels ...string) {
	t.Helper()
	got := metric(t, proxy, name, labels...)
	for tries := 0; got < want && tries < 200; tries++ {
		got = metric(t, proxy, name, labels...)
	}
	equal(t, fmt.Sprint(name, labels), got, want)
}

// showsTask answers a get with a task.
func showsTask(id, state, extra string) step {
	return func(t turn) {
		t.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(t, t.dialect.result(fmt.Sprintf(`{"id":%q,"status":{"state":"TASK_STATE_%s"}%s}`, id, state, extra)))
	}
}

// getFails answers a get with an A2A error.
func getFails(code, status int, statusName, reason string) step {
	return func(t turn) {
		t.Header().Set("Content-Type", "application/json")
		if t.dialect == jsonRPC {
			_, _ = fmt.Fprintf(t, `{"jsonrpc":"2.0","id":"call-7","error":{"code":%d,"message":"no"}}`, code)
			return
		}
		t.WriteHeader(status)
		_, _ = fmt.Fprintf(t, `{"error":{"code":%d,"status":%q,"message":"no","details":[`+
			`{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":%q,"domain":"a2a-protocol.org"}]}}`, status, statusName, reason)
	}
}

var (
	stillWorking = showsTask("task-1", "WORKING", "")
	hasCompleted = showsTask("task-1", "COMPLETED", "")
	isNotFound   = getFails(-32001, http.StatusNotFound, "NOT_FOUND", "TASK_NOT_FOUND")
	isBroken     = getFails(-32603, http.StatusInternalServerError, "INTERNAL", "INTERNAL_ERROR")
)

// cutStream is a stream that is cut after its first event, and the answers to the gets that follow.
func cutStream(d dialect, gets ...step) exchange {
	return exchange{dialect: d, operation: "stream", steps: append([]step{isCut}, gets...)}
}

func times(count int, s step) []step { return slices.Repeat([]step{s}, count) }

// followings are the ways in which the following of a cut stream ends.
var followings = []struct {
	name, options string
	gets          []step
	// spare says that how many of the gets are made depends on time.
	spare         bool
	result, class string
}{
	{name: "completes", gets: []step{stillWorking, hasCompleted}, result: "finished"},
	{name: "unreachable", gets: []step{hangsUp, answers(503, ""), hasCompleted}, result: "finished"},
	{name: "found-late", gets: []step{isNotFound, isNotFound, hasCompleted}, result: "finished"},
	{name: "stays-working", options: "resume 600ms", gets: times(10, stillWorking), spare: true, result: "patience", class: "internal"},
	{name: "stays-down", options: "resume 600ms", gets: times(10, answers(503, "")), spare: true, result: "patience", class: "internal"},
	{name: "deadline", options: "resume\ndeadline 2s", gets: times(10, stillWorking), spare: true, result: "deadline", class: "budget-exhausted"},
	{name: "restarted", gets: times(3, isNotFound), result: "not_found", class: "internal"},
	{name: "broken", gets: times(3, isBroken), result: "error", class: "internal"},
	{name: "unauthorized", gets: []step{answers(401, "expired")}, result: "refused", class: "internal"},
	{name: "forbidden", gets: []step{answers(403, "")}, result: "refused", class: "internal"},
	{name: "malformed", gets: []step{answers(200, `{"id":"task-1","status":{"sta`, "Content-Type", "application/json")}, result: "unreadable", class: "internal"},
	{name: "other-task", gets: []step{showsTask("task-9", "COMPLETED", "")}, result: "unreadable", class: "internal"},
	{
		name: "too-large", options: "resume\nmax_buffer 1MB", result: "unreadable", class: "internal",
		gets: times(2, showsTask("task-1", "COMPLETED", `,"artifacts":[{"artifactId":"a","parts":[{"text":"`+strings.Repeat("x", 2<<20)+`"}]}]`)),
	},
}

// TestResume has subtests so that they share a Caddy, in which each has a mount and a name of its own.
func TestResume(t *testing.T) {
	t.Parallel()
	r := resumeSite{agent: startMockAgent(t)}
	tests := map[string]func(*testing.T, resumeSite){
		"caller-leaves": testCallerLeavesAResumedStream, "inside": testGetsKeepMountTenantAndHeaders, "outside": testGetsKeepMountTenantAndHeaders,
		"dry-run": testDryRunCountsACutStream, "healthy": testHealthyStreamPassesResume,
	}
	options := map[string]string{"dry-run": "resume\ndry_run"}
	for _, f := range followings {
		options[f.name] = f.options
		tests[f.name] = func(t *testing.T, r resumeSite) { r.follow(t, f.gets, f.spare, f.result, f.class) }
	}

	var routes strings.Builder
	eachMount := func(visit func(name string, r resumeSite)) {
		for name := range tests {
			for i, d := range []dialect{jsonRPC, rest} {
				r.name, r.dialect = fmt.Sprint(name, i), d
				visit(name, r)
			}
		}
	}
	eachMount(func(name string, r resumeSite) {
		directive := fmt.Sprintf("a2a_failure {\nname %s\n%s\n}", r.name, cmp.Or(options[name], "resume"))
		if name == "outside" {
			fmt.Fprintf(&routes, "handle /%[1]s/* {\n%s\nhandle_path /%[1]s/* {\nreverse_proxy %[3]s\n}\n}\n", r.name, directive, r.agent.addr)
		} else {
			fmt.Fprintf(&routes, "handle_path /%s/* {\n%s\nreverse_proxy %s\n}\n", r.name, directive, r.agent.addr)
		}
	})
	r.proxy = startCaddy(t, ":{$PORT} {\n"+routes.String()+"}")

	atRest := ownGoroutines(t, r.proxy)
	var running sync.WaitGroup
	eachMount(func(name string, r resumeSite) {
		running.Go(func() { t.Run(name+"/"+string(r.dialect), func(t *testing.T) { tests[name](t, r) }) })
	})
	running.Wait()

	ctx := testContext(t)
	for left := ownGoroutines(t, r.proxy); len(left) > len(atRest); left = ownGoroutines(t, r.proxy) {
		if ctx.Err() != nil {
			t.Fatalf("goroutines are left:\n%s", strings.Join(left, "\n\n"))
		}
	}
}

// ownGoroutines returns the stacks of a Caddy's goroutines that run this module's code, or were started by it.
func ownGoroutines(t *testing.T, proxy *caddy.Process) []string {
	profile, err := proxy.Admin(t.Context(), "/debug/pprof/goroutine?debug=2")
	must(t, err)
	return slices.DeleteFunc(strings.Split(profile, "\n\n"), func(stack string) bool { return !strings.Contains(stack, "caddy-a2a-failure") })
}

// resumeSite is one mount of TestResume's Caddy.
type resumeSite struct {
	agent   *mockAgent
	proxy   *caddy.Process
	name    string
	dialect dialect
}

func (r resumeSite) url() string   { return r.proxy.URL + "/" + r.name }
func (r resumeSite) label() string { return `agent="` + r.name + `"` }

// counted checks that there was one call, which ended in result after so many gets.
func (r resumeSite) counted(t *testing.T, result string, gets int) {
	t.Helper()
	awaitMetric(t, r.proxy, 1, "calls_total", r.label())
	equal(t, "streams counted as "+result, metric(t, r.proxy, "resumed_streams_total", r.label(), `result="`+result+`"`), 1)
	equal(t, "streams counted", metric(t, r.proxy, "resumed_streams_total", r.label()), 1)
	counted := metric(t, r.proxy, "own_gets_total", r.label())
	if result == "deadline" && counted == gets+1 {
		counted-- // The deadline ended a get before it reached the agent.
	}
	equal(t, "gets counted", counted, gets)
}

func (r resumeSite) gaveUp(t *testing.T, reason string) {
	t.Helper()
	contains(t, awaitLog(t, r.proxy, `"msg":"gave up resuming a stream"`, `"`+r.name+`"`), `"reason":"`+reason+`"`, `"task_id":"task-1"`)
}

func (r resumeSite) follow(t *testing.T, gets []step, spare bool, result, class string) {
	answer, received := r.agent.call(t, r.url(), cutStream(r.dialect, gets...))
	for _, get := range received[1:] {
		equal(t, "a get repeats the send", strings.Contains(get, "a secret prompt"), false)
	}
	made := len(received) - 1
	if spare {
		equal(t, fmt.Sprint(made, " gets are some, and backed off"), made > 0 && made < len(gets), true)
	} else {
		equal(t, "gets", made, len(gets))
	}
	r.counted(t, result, made)
	equal(t, "task events", strings.Count(answer.body, `"task":`), 1)
	equal(t, "working statuses repeat", strings.Count(answer.body, "TASK_STATE_WORKING") > 1, false)
	equal(t, "classes", strings.Join(classesIn(t, answer.body, http.StatusOK), " "), class)
	if result == "finished" {
		equal(t, "final statuses", strings.Count(answer.body, "TASK_STATE_COMPLETED"), 1)
		return
	}
	equal(t, "completed", strings.Contains(answer.body, "TASK_STATE_COMPLETED"), false)
	contains(t, answer.body, `"outcome":"unknown"`, `"taskId":"task-1"`)
	r.gaveUp(t, result)
}

func testCallerLeavesAResumedStream(t *testing.T, r resumeSite) {
	getBegan, getEnded := make(chan struct{}), make(chan struct{})
	request, _ := r.agent.prepare(t, r.url(), cutStream(r.dialect, stillWorking, func(t turn) {
		close(getBegan)
		<-t.request.Context().Done()
		close(getEnded)
	}))
	ctx, leave := context.WithCancel(request.Context())
	defer leave()
	response, err := rawClient.Do(request.WithContext(ctx))
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); !strings.Contains(lines.Text(), "TASK_STATE_WORKING"); {
		if !lines.Scan() {
			t.Fatal("the first get's status did not come while the task was running")
		}
	}
	await(t, getBegan)
	leave()
	await(t, getEnded)
	r.gaveUp(t, "caller_left")
	r.counted(t, "caller_left", 2)
}

func testGetsKeepMountTenantAndHeaders(t *testing.T, r resumeSite) {
	e, url := cutStream(r.dialect, hasCompleted), r.url()
	e.headers = []string{"Authorization", "Bearer of-the-caller", "Cookie", "session=1"}
	want := []string{"/acme/tasks/task-1"}
	if r.dialect == jsonRPC {
		e.params = `{"tenant":"acme","message":{"messageId":"m","parts":[{"text":"hello"}]}}`
		want = []string{"/rpc", `"method":"GetTask"`, `"tenant":"acme"`, `"id":"task-1"`}
	} else {
		url += "/acme"
	}
	answer, received := r.agent.call(t, url, e)
	equal(t, "outcome", answer.outcome(), "success")
	r.counted(t, "finished", 1)
	get := received[len(received)-1]
	equal(t, "the path of "+get, get[:strings.IndexAny(get, "? ")], want[0])
	contains(t, get, append(want, "Authorization:[Bearer of-the-caller]", "Cookie:[session=1]", "A2a-Version:[1.0]")...)
}

func testDryRunCountsACutStream(t *testing.T, r resumeSite) {
	request, received := r.agent.prepare(t, r.url(), cutStream(r.dialect, hasCompleted))
	answer := fetch(rawClient, request)
	equal(t, "the caller's stream is cut", answer.err != nil, true)
	equal(t, "requests", len(received()), 1)
	r.counted(t, "dry_run", 0)
}

func testHealthyStreamPassesResume(t *testing.T, r resumeSite) {
	events := []string{
		"id: 1\r\ndata: " + r.dialect.result(`{"task": {"id":"t", "status":{"state":"TASK_STATE_SUBMITTED"}}}`) + "\r\n\r\n",
		": ping\n\n",
		"event: message\ndata:" + r.dialect.result("{\"artifactUpdate\":\ndata: "+`{"taskId":"t","artifact":{"artifactId":"a","parts":[{"text":"\u00e9"}]},"x":1.50}}`) + "\n\n",
		"data: " + r.dialect.result(`{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_COMPLETED"}}}`) + "\n\n",
	}
	for _, operation := range []string{"stream", "subscribe"} {
		answer, received := r.agent.call(t, r.url(), exchange{dialect: r.dialect, operation: operation, steps: []step{func(t turn) {
			t.Header().Set("Content-Type", "text/event-stream")
			for _, event := range events {
				_, _ = io.WriteString(t, event)
				_ = http.NewResponseController(t.ResponseWriter).Flush()
			}
		}}})
		equal(t, operation, answer.body, strings.Join(events, ""))
		equal(t, "requests", len(received), 1)
	}
	equal(t, "streams counted", metric(t, r.proxy, "resumed_streams_total", r.label()), 0)
}
