package integration

import (
	"fmt"
	"net/http"
	"testing"
)

// afterReload makes its own connections, since those from before are being closed.
func afterReload(url string) caller {
	return caller{url: url, client: &http.Client{Transport: new(http.Transport)}}
}

func TestSavedSendsOutliveAReloadThatMovesTheirDirective(t *testing.T) {
	t.Parallel()
	agent := startTaskAgent(t)
	route := func(mount string) string {
		return fmt.Sprintf("handle_path /%[1]s/* {\na2a_failure {\n%s\n}\nreverse_proxy %s {\nheader_up X-Route %[1]s\n}\n}\n", mount, recoverBlock(""), agent.addr)
	}
	proxy := startCaddy(t, ":{$PORT} {\n"+route("public")+"}")
	messageID, taskID := caller{url: proxy.URL + "/public/"}.submit(t)
	must(t, proxy.Reload(testContext(t), ":{$PORT} {\n"+route("administrators")+route("public")+"}"))

	// The new directive has the same name and agent, but other handlers after it.
	for range 10 {
		afterReload(proxy.URL+"/administrators/").about(t, "GetTask", taskID)
	}
	equal(t, "runs through the other directive", len(agent.started(messageID)), 1)
	equal(t, "the end", afterReload(proxy.URL+"/public/").pollToEnd(t, taskID).outcome(), "success")
	equal(t, "the new run's route", agent.started(messageID)[1].Header.Get("X-Route"), "public")
}

func TestAnExitEndsAWaitingStreamWithItsFailure(t *testing.T) {
	t.Parallel()
	mock := startMockAgent(t)
	proxy := startCaddy(t, site(retryBlock("backoff 1h 1h\nmax_wait 2h\nrecover"), mock.addr))
	request, received := mock.prepare(t, proxy.URL, exchange{dialect: jsonRPC, operation: "stream", steps: []step{underLongID(fails(rateLimited))}})
	answers := make(chan reply)
	go func() { answers <- fetch(rawClient, request) }()
	awaitLog(t, proxy, `"msg":"retrying"`)
	must(t, proxy.Exit(testContext(t)))
	answer := <-answers
	must(t, answer.err)
	contains(t, answer.body, "TASK_STATE_FAILED", "Rate limit reached")
	equal(t, "runs", len(received()), 1)
}

func TestTakingRecoverAwayWarnsOfItsLiveRecords(t *testing.T) {
	t.Parallel()
	const warning = "recover is gone while its records are live"
	agent, data := startTaskAgent(t), "XDG_DATA_HOME="+t.TempDir()
	proxy := startCaddy(t, site(recoverBlock(""), agent.addr), data)
	poller := caller{url: proxy.URL}
	_, taskID := poller.submit(t)
	poller.pollToEnd(t, taskID)

	must(t, proxy.Reload(testContext(t), site("retry 1 {\nrecover\n}", agent.addr)))
	equal(t, "the task under retry 1", afterReload(proxy.URL).pollToEnd(t, taskID).outcome(), "success")
	equal(t, "warnings so far", len(proxy.Log.Find(warning)), 0)
	must(t, proxy.Reload(testContext(t), site("", agent.addr)))
	awaitLog(t, proxy, warning)
	awaitLog(t, startCaddy(t, site("", agent.addr), data), warning)
}
