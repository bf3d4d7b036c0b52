package integration

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

const (
	failsOnce       = "once fail " + rateLimited
	recoverAttempts = 3
)

// TestSDKRecoveredTasks has subtests so that they share an agent, a Caddy and a loaded SDK.
func TestSDKRecoveredTasks(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			d := recoverDeployment{deployment: deploy(t, sdk, fmt.Sprintf("retry %d {\n%s\nrecover\n}", recoverAttempts, quickRetry))}
			var err error
			d.client, err = client.Load(t.Context(), sdk)
			must(t, err)
			t.Cleanup(d.client.Close)

			// The bindings run at once, whatever -parallel says, because some of the tests wait.
			var bindings sync.WaitGroup
			for _, binding := range client.Bindings(sdk) {
				d := d
				d.binding = binding
				run := func(name string, test func(*testing.T, recoverDeployment)) {
					t.Run(binding+"/"+name, func(t *testing.T) { test(t, d) })
				}
				bindings.Go(func() {
					run("stream", testRecoveredStream)
					run("poll", testRecoveredPoll)
					run("subscribe", testSubscriptionRecovers)
					if sdk != "go-0.3" { // Its subscription to a quiet task sends nothing, so a caller cannot tell that it is open.
						run("subscribe to the new run", testSubscriptionToTheNewRun)
					}
					run("cancel", testRecoveredCancel)
					run("continue", testRecoveredContinuation)
					run("cancel in a poll's wait", testCancelInAPollsWait)
					run("cancel in a stream's wait", testCancelInAStreamsWait)
					run("attempts end", testRecoveryRunsOutOfAttempts)
					run("stranger", testRefusal(agent.Stranger))
					if sdk == newestSDK { // The older ones show a task to any user.
						run("another user", testRefusal("Bearer neighbour"))
					}
				})
			}
			bindings.Wait()
		})
	}
}

func testRecoveredStream(t *testing.T, d recoverDeployment) {
	task, streamed := d.stream(t, failsOnce)
	task.shows(t, "the stream", streamed, "completed [done]")
	equal(t, "states", fmt.Sprint(streamed.States), "[submitted working completed]")
	equal(t, "task events", streamed.TaskEvents, 1)
	task.shows(t, "a later get", task.call(t, client.Get), "completed [done]")
	equal(t, "the first run, at the agent", task.callAgent(t, client.Get).State, "failed")
	task.ran(t, 2)
}

func testRecoveredPoll(t *testing.T, d recoverDeployment) {
	task := d.sendAndFail(t, failsOnce)
	task.ran(t, 1)
	task.shows(t, "the last poll", task.poll(t, hasStopped), "completed [done]")
	task.shows(t, "a later get", task.call(t, client.Get), "completed [done]")
	task.ran(t, 2)
}

func testSubscriptionRecovers(t *testing.T, d recoverDeployment) {
	for name, start := range map[string]func(*testing.T, string) publicTask{
		"before any get": d.sendAndFail,
		"in a wait":      d.sendAndWait,
	} {
		task := start(t, failsOnce)
		subscribed := task.call(t, client.Subscribe)
		task.shows(t, name, subscribed, "completed [done]")
		equal(t, name+": task events", subscribed.TaskEvents, 1)
		task.ran(t, 2)
	}
}

func testSubscriptionToTheNewRun(t *testing.T, d recoverDeployment) {
	task := d.sendAndFail(t, failsOnce+" then hang")
	task.poll(t, hasArtifact)
	cancel := sync.OnceValues(func() (client.Result, error) {
		return d.client.Call(testContext(t), task.request(client.Cancel), nil)
	})
	subscribed, err := d.client.Call(testContext(t), task.request(client.Subscribe), func(client.Result) { _, _ = cancel() })
	must(t, err)
	task.shows(t, "the subscription", subscribed, "canceled [done]")
	equal(t, "states", fmt.Sprint(subscribed.States), "[working canceled]")
	canceled, err := cancel()
	must(t, err)
	task.showsCancel(t, "the cancel", canceled)
	task.ran(t, 2)
}

func testRecoveredCancel(t *testing.T, d recoverDeployment) {
	polled := d.sendAndFail(t, failsOnce+" then hang")
	polled.poll(t, hasArtifact)
	polled.showsCancel(t, "the cancel", polled.call(t, client.Cancel))
	polled.shows(t, "a later get", polled.call(t, client.Get), "canceled [done]")
	polled.ran(t, 2)

	task, streamed, canceled := d.streamAndCancel(t, failsOnce+" then hang", func(_ publicTask, soFar client.Result) bool { return hasArtifact(soFar) })
	task.showsCancel(t, "the stream's cancel", canceled)
	task.shows(t, "the stream", streamed, "canceled [done]")
	task.ran(t, 2)
}

func testRecoveredContinuation(t *testing.T, d recoverDeployment) {
	for _, operation := range sendAndStream {
		polled := d.sendAndFail(t, failsOnce+" then ask")
		polled.shows(t, "the last poll", polled.poll(t, hasStopped), "input-required")
		streamed, result := d.stream(t, failsOnce+" then ask")
		streamed.shows(t, "the stream", result, "input-required")

		for _, task := range []publicTask{polled, streamed} {
			answer := d.request(operation, "ok")
			answer.Continues = task.id
			task.shows(t, "continued by "+operation, d.call(t, answer), "completed [done]")
			task.shows(t, "a later get", task.call(t, client.Get), "completed [done]")
			task.ran(t, 2)
			equal(t, "runs of the answer", runs(t, d.agent, answer.MessageID), 1)
		}
	}
}

func testCancelInAPollsWait(t *testing.T, d recoverDeployment) {
	task := d.sendAndWait(t, failsOnce)
	task.shows(t, "the cancel", task.call(t, client.Cancel), "canceled")
	for range 3 {
		task.shows(t, "a later get", task.call(t, client.Get), "canceled")
	}
	task.ran(t, 1)
}

func testCancelInAStreamsWait(t *testing.T, d recoverDeployment) {
	task, streamed, canceled := d.streamAndCancel(t, "once fail Rate limit reached. Try again in 3s.", func(task publicTask, soFar client.Result) bool {
		if soFar.State != "working" {
			return false
		}
		task.awaitFirstFailure(t)
		task.shows(t, "a get in the wait", task.call(t, client.Get), "working")
		return true
	})
	task.shows(t, "the cancel", canceled, "canceled")
	task.shows(t, "the stream", streamed, "canceled")
	task.shows(t, "a later get", task.call(t, client.Get), "canceled")
	task.ran(t, 1)
}

func testRecoveryRunsOutOfAttempts(t *testing.T, d recoverDeployment) {
	const alwaysFails = "fail " + rateLimited
	streamed, result := d.stream(t, alwaysFails)
	streamed.showsFailure(t, "the stream", result)
	equal(t, "the stream's states", fmt.Sprint(result.States), "[submitted working failed]")

	polled := d.sendAndFail(t, alwaysFails)
	polled.showsFailure(t, "the last poll", polled.poll(t, hasStopped))

	subscribed := d.sendAndFail(t, alwaysFails)
	result = subscribed.call(t, client.Subscribe)
	subscribed.showsFailure(t, "the subscription", result)
	equal(t, "the subscription's states", fmt.Sprint(result.States), "[working failed]")

	for _, task := range []publicTask{streamed, polled, subscribed} {
		task.showsFailure(t, "a later get", task.call(t, client.Get))
		task.ran(t, recoverAttempts)
	}
}

func testRefusal(authorization string) func(*testing.T, recoverDeployment) {
	return func(t *testing.T, d recoverDeployment) {
		// The wait is of 2 ms at most, so most of these calls come when the next run is due.
		task := d.sendAndWait(t, failsOnce)
		refused := func(when string) {
			for _, operation := range []string{client.Send, client.Stream, client.Cancel, client.Get, client.Subscribe} {
				request := task.request(operation)
				request.Continues, request.Authorization = task.id, authorization
				proxied, direct := d.call(t, request), d.call(t, d.direct(request))
				equal(t, when+operation+" is refused", direct.Error != "", true)
				task.answersAsTheAgent(t, when+operation, proxied, direct)
				equal(t, when+operation+": runs of its message", runs(t, d.agent, request.MessageID), 0)
			}
		}
		refused("in the wait, ")
		task.ran(t, 1)
		// Nor has the refused cancel or send ended the recovery.
		task.shows(t, "the owner's last poll", task.poll(t, hasStopped), "completed [done]")
		refused("afterwards, ")
		task.ran(t, 2)
	}
}

func hasStopped(r client.Result) bool {
	return !slices.Contains([]string{"submitted", "working"}, r.State)
}

func hasArtifact(r client.Result) bool { return len(r.Artifacts) > 0 }
