//go:build cluster

package integration

import (
	"crypto/rand"
	"io"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

func (c pgCluster) expectTask(what string, answer reply, wantID, wantState string) {
	c.Helper()
	if id, state := taskOfAnswer(answer); id != wantID || state != wantState {
		c.Errorf("%s of %s: got %s (%v), want %s", what, wantID, answer.body, answer.err, wantState)
	}
}

// subscribe returns the events of a held task, which it releases once the stream is open.
func (c pgCluster) subscribe(proxy *caddy.Process, taskID string, release func()) string {
	request := newRequest(testContext(c), "POST", proxy.URL+"/rpc", taskCall("SubscribeToTask", taskID), modernHeaders...)
	request.Header.Set("Authorization", clusterCredential)
	response, err := rawClient.Do(request)
	must(c, err)
	defer func() { _ = response.Body.Close() }()
	first := make([]byte, 1)
	_, err = io.ReadFull(response.Body, first)
	must(c, err)
	release()
	rest, err := io.ReadAll(response.Body)
	must(c, err)
	return string(first) + string(rest)
}

// turn sends a further message in a context, and returns the agent that ran it.
func (c pgCluster) turn(proxy *caddy.Process, contextID string) *agent.Process {
	messageID := rand.Text()
	answer := c.call(proxy.URL, sendWith("contextId", contextID, messageID))
	equal(c, "a later turn", answer.outcome(), "success")
	equal(c, "its context", gjson.Get(answer.body, "result.task.contextId").Str, contextID)
	return c.agentOf(messageID)
}

func TestPostgresSendsEachCallToItsReplica(t *testing.T) {
	t.Parallel()
	c := startPGCluster(t, startDatabase(t))
	proxies := c.startCaddys()
	// Each kind of call has a task of its own, so that it cannot gain from what another has taught the Caddy.
	for i := range 24 {
		taker, proxy := proxies[i%2], proxies[i/2%2]
		send := func(build func(messageID, script string) string, script string) (messageID, taskID, contextID string) {
			messageID = rand.Text()
			sent := gjson.Get(c.call(taker.URL, build(messageID, script)).body, "result.task")
			return messageID, sent.Get("id").Str, sent.Get("contextId").Str
		}
		_, id, _ := send(modernSend, "ok")
		c.expectTask("a get", c.call(proxy.URL, taskCall("GetTask", id)), id, "TASK_STATE_COMPLETED")

		_, id, _ = send(nonBlockingSend, "held ok")
		c.expectTask("a cancel", c.call(proxy.URL, taskCall("CancelTask", id)), id, "TASK_STATE_CANCELED")

		messageID, id, _ := send(nonBlockingSend, "held ok")
		contains(t, c.subscribe(proxy, id, func() { must(t, c.agentOf(messageID).Release(testContext(t), messageID)) }), id, "TASK_STATE_COMPLETED")

		messageID, id, _ = send(modernSend, "ask")
		answerID := rand.Text()
		c.expectTask("a continuation", c.call(proxy.URL, sendWith("taskId", id, answerID)), id, "TASK_STATE_COMPLETED")
		equal(t, "the continuation's agent", c.agentOf(answerID).HTTP, c.agentOf(messageID).HTTP)

		messageID, _, contextID := send(modernSend, "ok")
		equal(t, "a later turn's agent", c.turn(proxy, contextID).HTTP, c.agentOf(messageID).HTTP)
	}
	contains(t, c.call(proxies[0].URL, taskCall("GetTask", rand.Text())).body, "-32001")
}

func TestPostgresSendsEachCallToTheReplicaOfTheNewRun(t *testing.T) {
	t.Parallel()
	c := startPGCluster(t, startDatabase(t))
	proxies := c.startCaddys()
	for i := range 8 {
		starter, proxy := proxies[i%2], proxies[i/2%2]
		canceled, followed := c.fail(proxy, heldSecondRun), c.fail(proxy, heldSecondRun)
		c.awaitNewRun(starter, canceled)
		c.awaitNewRun(starter, followed)
		c.expectTask("a cancel", c.call(proxy.URL, taskCall("CancelTask", canceled.id)), canceled.id, "TASK_STATE_CANCELED")
		contains(t, c.subscribe(proxy, followed.id, func() { c.release(followed) }), followed.id, "TASK_STATE_COMPLETED")

		first := c.call("http://"+followed.home.HTTP, taskCall("GetTask", followed.id))
		next := c.turn(proxy, gjson.Get(first.body, "result.contextId").Str)
		equal(t, "runs of the recovered message on a later turn's agent", runs(t, next, followed.messageID), 2)
	}
}
