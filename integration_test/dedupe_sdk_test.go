package integration

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

const idempotencyURI = "https://a2a-rust.com/extensions/idempotency/v1"

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for ctx, ticks := testContext(t), time.Tick(20*time.Millisecond); !holds(); <-ticks {
		if ctx.Err() != nil {
			t.Fatalf("%s never came", what)
		}
	}
}

// timesOut makes a send whose caller gives up once the agent has begun that many runs.
func (d recoverDeployment) timesOut(t *testing.T, send client.Request, afterRuns int) {
	ctx, giveUp := context.WithCancel(testContext(t))
	defer giveUp()
	ended := make(chan error)
	go func() {
		_, err := client.Call(ctx, send, nil)
		ended <- err
	}()
	eventually(t, "the run", func() bool { return runs(t, d.agent, send.MessageID) == afterRuns })
	giveUp()
	equal(t, "the first send gave up", <-ended != nil, true)
}

func resends(script string, wantRuns int) func(*testing.T, recoverDeployment) {
	return func(t *testing.T, d recoverDeployment) {
		send := d.request(client.Send, script)
		d.timesOut(t, send, wantRuns)
		time.AfterFunc(time.Second, func() { _ = d.agent.Release(context.WithoutCancel(t.Context()), send.MessageID) }) // Otherwise the send times out.
		got := d.call(t, send)
		task := d.taskOf(t, send, got)
		task.shows(t, "the second send", got, "completed [done]")
		equal(t, "declared", slices.Contains(got.Extensions, idempotencyURI), true)
		send.Operation = client.Stream
		task.shows(t, "a streamed repeat", d.call(t, send), "completed [done]")
		task.ran(t, wantRuns)
	}
}

func TestSDKRepeatedSends(t *testing.T) {
	atOnce(t, "deduplicate", map[string]func(*testing.T, recoverDeployment){
		"after a timeout": resends("held ok", 1),
		"while it works": func(t *testing.T, d recoverDeployment) {
			send := d.request(client.Send, "held chunks")
			send.NonBlocking = true
			task := d.taskOf(t, send, d.call(t, send))
			again := d.call(t, send)
			equal(t, "a repeat that does not wait", again.TaskIDs[0]+again.Error, task.id)
			equal(t, "it has stopped", hasStopped(again), false)
			send.Operation, send.NonBlocking = client.Stream, false
			streamed, err := d.client.Call(testContext(t), send, func(client.Result) { _ = d.agent.Release(testContext(t), send.MessageID) })
			must(t, err)
			equal(t, "a streamed repeat", streamed.State+streamed.Error, "completed")
			equal(t, "its artifacts", len(streamed.Artifacts), 2)
			equal(t, "its task events", streamed.TaskEvents, 1)
			task.ran(t, 1)
		},
		"after a failure": func(t *testing.T, d recoverDeployment) {
			send := d.request(client.Send, failsOnce)
			equal(t, "the first", d.call(t, send).Class, "transient")
			equal(t, "the second", d.call(t, send).State, "completed")
			equal(t, "the third", d.call(t, send).State, "completed")
			equal(t, "runs", runs(t, d.agent, send.MessageID), 2)
		},
		"by another caller": func(t *testing.T, d recoverDeployment) {
			send := d.request(client.Send, "ok")
			first := d.call(t, send)
			send.Authorization = "Bearer neighbour"
			equal(t, "it is the same task", slices.Equal(d.call(t, send).TaskIDs, first.TaskIDs), false)
			equal(t, "runs", runs(t, d.agent, send.MessageID), 2)
		},
	})
}

func TestSDKRepeatedSendsDuringARecovery(t *testing.T) {
	atOnce(t, "deduplicate\n"+retryBlock("backoff 1s\nbudget 100% 1000\nrecover"), map[string]func(*testing.T, recoverDeployment){
		"in the second run": resends(failsOnce+" then held ok", 2),
		"in the wait": func(t *testing.T, d recoverDeployment) {
			send := d.request(client.Send, "once held fail "+rateLimited)
			d.timesOut(t, send, 1)
			must(t, d.agent.Release(testContext(t), send.MessageID))
			got := d.call(t, send)
			task := d.taskOf(t, send, got)
			task.shows(t, "the second send", got, "completed [done]")
			task.ran(t, 2)
		},
	})
}
