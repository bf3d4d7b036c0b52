package integration

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

// operator has two Caddys on one store. Callers use the first, and commands the second.
type operator struct {
	*testing.T
	agent         *agent.Process
	proxy, remote *caddy.Process
}

func (o operator) run(args ...string) string {
	o.Helper()
	output, err := command(o, "", append([]string{"a2a-failure", "--address", o.remote.AdminAddress()}, args...)...)
	if err != nil {
		output = "FAILED " + output
	}
	for _, private := range []string{"Rate limit reached", clusterCredential, "\x1b", "\u009b"} {
		equal(o, fmt.Sprintf("%q is in %s", private, output), strings.Contains(output, private), false)
	}
	return output
}

func (o operator) post(body string) reply {
	return fetch(rawClient, newRequest(testContext(o), "POST", o.proxy.URL+"/rpc", body, append([]string{"Authorization", clusterCredential}, modernHeaders...)...))
}

func (o operator) state(taskID string) string {
	_, state := taskOfAnswer(o.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":%q}}`, taskID)))
	return strings.TrimPrefix(state, "TASK_STATE_")
}

// failPolled returns a task whose first failure has been read.
func (o operator) failPolled(messageID, script string) (taskID string) {
	taskID, _ = taskOfAnswer(o.post(nonBlockingSend(messageID, script)))
	must(o, o.agent.Release(testContext(o), messageID))
	eventually(o, "the failure", func() bool { return o.state(taskID) != "" && len(o.proxy.Log.Find("retrying", messageID)) > 0 })
	return taskID
}

func (o operator) story(id string) string {
	report := gjson.Get(o.run("tasks", id, "--json"), "tasks.0")
	story := report.Get("state").Str + report.Get("end").Str + " " + report.Get("reason").Str
	for _, run := range report.Get("runs").Array() {
		story += fmt.Sprintf(" [%d %s %s]", run.Get("number").Int(), run.Get("class").Str, run.Get("rule").Str)
		equal(o, "a run has its id, upstream and start: "+run.Raw, run.Get("task_id").Str != "" && run.Get("upstream").Str == o.agent.HTTP && run.Get("began").Exists(), true)
	}
	return story
}

func testOperatorsCommands(t *testing.T, globalOptions string) {
	start := func(t *testing.T, name, backoff string) operator {
		o := operator{T: t, agent: startAgent(t, "go-2")}
		options := fmt.Sprintf("name %s\n", name) + retryBlock(fmt.Sprintf("backoff %s\nmax_wait 1h\nbudget 100%% 1000\nrecover {\nsecret %q\n}", backoff, clusterSecret))
		o.proxy, o.remote = startCaddy(t, globalOptions+site(options, o.agent.HTTP)), startCaddy(t, globalOptions+site(options, o.agent.HTTP))
		return o
	}
	t.Run("stories", func(t *testing.T) { testStories(start(t, "stories", "50ms 50ms")) })
	t.Run("stops", func(t *testing.T) { testStops(start(t, "stops", "10m 10m")) })
}

func testStories(o operator) {
	const limited = "[1 transient rate-limit]"
	messageID := rand.Text()
	polled := o.failPolled(messageID, "once held fail "+rateLimited+" then fail "+outOfCredit)
	eventually(o, "the end", func() bool { return o.state(polled) == "FAILED" })
	equal(o, "a polled task", o.story(polled), "failed not_transient "+limited+" [2 budget-exhausted billing-code]")
	contains(o, o.run("tasks", polled), polled, messageID, o.agent.HTTP, "rate-limit", "End: failed")
	context := gjson.Get(o.run("tasks", polled, "--json"), "tasks.0.context_id").Str
	awaitLog(o, o.proxy, "not retrying", polled, `"attempt":2`, `"reason":"not_transient"`, `"upstream":"`+o.agent.HTTP)
	for _, id := range []string{polled, messageID, context} {
		equal(o, "lines with "+id, len(o.proxy.Log.Find(`"level":"info"`, "retrying", id)), 2)
		awaitLog(o, o.proxy, "a recovery ended", id)
	}

	messageID = rand.Text()
	lasting := o.failPolled(messageID, "held fail "+outOfCredit)
	eventually(o, "the story", func() bool { return !strings.HasPrefix(o.run("tasks", lasting), "FAILED") })
	equal(o, "one that was never run again", o.story(lasting), "failed not_transient [1 budget-exhausted billing-code]")

	messageID = rand.Text()
	sent, _ := taskOfAnswer(o.post(modernSend(messageID, failsOnce)))
	equal(o, "a blocking send", o.story(sent), "answered  "+limited+" [2  ]")
	awaitLog(o, o.proxy, "a retried send was answered", sent, messageID, `"rule":"rate-limit"`)

	_, firstEvent, _ := strings.Cut(o.post(strings.Replace(modernSend(rand.Text(), failsOnce), "SendMessage", "SendStreamingMessage", 1)).body, "data:")
	equal(o, "a stream", o.story(gjson.Get(firstEvent, "result.task.id").Str), "answered  "+limited+" [2  ]")

	contains(o, o.run("tasks"), "No task is being recovered.")
	contains(o, o.run("tasks", "no\x1bsuch"), "FAILED", `no record of a task "no\x1bsuch"`, "only in the log")
	contains(o, o.run("stop", polled), "FAILED", "is being recovered")
}

func testStops(o operator) {
	var polled []string
	for range 3 {
		polled = append(polled, o.failPolled(rand.Text(), "held fail "+rateLimited))
	}
	open := make(chan reply)
	for _, method := range []string{"SendMessage", "SendStreamingMessage"} {
		body := strings.Replace(strings.Replace(modernSend("ID", "fail "+rateLimited), "SendMessage", method, 1), "ID", `\u001b[2J\u009b`+method, 1)
		go func() { open <- o.post(body) }()
	}
	eventually(o, "five tasks", func() bool { return gjson.Get(o.run("tasks", "--json"), "tasks.#").Int() == 5 })
	equal(o, "waiting tasks", metric(o, o.proxy, "waiting_tasks"), 5)
	equal(o, "the gate", metric(o, o.proxy, "gate_state"), 2)
	contains(o, o.run("tasks"), append(polled, "waiting", "rate-limit", `\x1b[2J\u009bSendMessage`)...)
	contains(o, o.run("tasks", "--limit", "2"), "--after")
	listed := map[string]bool{}
	for pages, after := 0, ""; pages == 0 || after != ""; pages++ {
		page := gjson.Parse(o.run("tasks", "--json", "--limit", "2", "--after", after))
		for _, id := range page.Get("tasks.#.id").Array() {
			listed[id.Str] = true
		}
		after = page.Get("next").Str
		equal(o, "pages", pages < 3, true)
	}
	equal(o, "tasks on all pages", len(listed), 5)

	contains(o, o.run("stop", polled[0]), "Stopped "+polled[0])
	equal(o, "the stopped task and another", o.state(polled[0])+" "+o.state(polled[1]), "FAILED WORKING")
	equal(o, "its story", o.story(polled[0]), "failed stopped [1 transient rate-limit]")
	equal(o, "the rest", gjson.Get(o.run("stop", "--all", "--json"), "stopped.#").Int(), 4)
	for range 2 {
		contains(o, (<-open).body, "TASK_STATE_FAILED", classMember("transient"))
	}
	equal(o, "the polled ones", o.state(polled[1])+" "+o.state(polled[2]), "FAILED FAILED")
	contains(o, o.run("stop", "--all"), "No task is being recovered.")
	equal(o, "waiting tasks at the end", metric(o, o.proxy, "waiting_tasks"), 0)
}

func TestOperatorsCommandsOnFiles(t *testing.T) {
	t.Parallel()
	testOperatorsCommands(t, fmt.Sprintf("{\nstorage file_system %q\n}\n", t.TempDir()))
}

func TestTwoDirectivesOfOneNameShowATaskOnceOverAReload(t *testing.T) {
	t.Parallel()
	o := operator{T: t, agent: startAgent(t, "go-2")}
	options := retryBlock("backoff 10m 10m\nmax_wait 1h\nrecover")
	caddyfile := fmt.Sprintf("{\nstorage file_system %q\n}\n", t.TempDir()) +
		strings.Replace(site(options, o.agent.HTTP), "a2a_failure {", "a2a_failure /rest/* {\n"+options+"\n}\na2a_failure /rpc {", 1)
	o.proxy = startCaddy(t, caddyfile)
	o.remote = o.proxy
	id := o.failPolled(rand.Text(), "held fail "+rateLimited)
	for range 2 {
		equal(t, "the list", gjson.Get(o.run("tasks", "--json"), "tasks.#.id").Raw, fmt.Sprintf("[%q]", id))
		equal(t, "stories", gjson.Get(o.run("tasks", id, "--json"), "tasks.#").Int(), 1)
		equal(t, "waiting tasks", metric(t, o.proxy, "waiting_tasks"), 1)
		caddyfile = strings.ReplaceAll(caddyfile, "max_wait 1h", "max_wait 2h")
		must(t, o.proxy.Reload(testContext(t), caddyfile))
	}
}

func TestOperatorsCommandsSayWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	off := filepath.Join(t.TempDir(), "Caddyfile")
	must(t, os.WriteFile(off, []byte("{\n\tadmin off\n}\n"), 0o600))
	bare := startCaddy(t, site("", closedAddress(t))).AdminAddress()
	for want, args := range map[string][]string{
		"its admin endpoint may be off":    {"tasks", "--address", closedAddress(t)},
		"has the admin endpoint off":       {"stop", "--all", "--config", off},
		"no a2a_failure directive with":    {"tasks", "--address", bare},
		"limit must be from 1 to 1000":     {"tasks", "--address", bare, "--limit", "0"},
		"give either a task's id or --all": {"stop", "--address", bare},
	} {
		output, err := command(t, "", append([]string{"a2a-failure"}, args...)...)
		contains(t, output, want)
		equal(t, want+": it failed", err != nil, true)
	}
}
