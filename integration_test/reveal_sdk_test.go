package integration

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

// atOnce runs each test on each binding of each SDK, all at the same time, because they wait.
func atOnce(t *testing.T, options string, tests map[string]func(*testing.T, recoverDeployment)) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			d := recoverDeployment{deployment: deploy(t, sdk, options)}
			var err error
			d.client, err = client.Load(t.Context(), sdk)
			must(t, err)
			t.Cleanup(d.client.Close)
			var all sync.WaitGroup
			for _, d.binding = range client.Bindings(sdk) {
				for name, test := range tests {
					d := d
					all.Go(func() { t.Run(d.binding+"/"+name, func(t *testing.T) { test(t, d) }) })
				}
			}
			all.Wait()
		})
	}
}

func (d recoverDeployment) sendWithoutWaiting(t *testing.T, script string) publicTask {
	t.Helper()
	send := d.request(client.Send, script)
	send.NonBlocking = true
	return d.taskOf(t, send, d.call(t, send))
}

// pollSlowly is for a task that takes seconds.
func (p publicTask) pollSlowly(t *testing.T) (got client.Result) {
	t.Helper()
	ticks := time.Tick(100 * time.Millisecond)
	for range maxPolls {
		if got = p.call(t, client.Get); hasStopped(got) || got.Error != "" {
			break
		}
		<-ticks
	}
	return got
}

func (p publicTask) failsAs(t *testing.T, what string, got client.Result, class string) {
	t.Helper()
	equal(t, what, fmt.Sprintf("%s %s %v, error %q", got.State, got.Class, got.TaskIDs, got.Error), "failed "+class+" ["+p.id+`], error ""`)
}

func TestSDKStalledTasks(t *testing.T) {
	isStalled := func(t *testing.T, task publicTask, got client.Result) {
		task.failsAs(t, "the end", got, "budget-exhausted")
		task.failsAs(t, "a later get", task.call(t, client.Get), "budget-exhausted")
		task.failsAs(t, "a later subscribe", task.call(t, client.Subscribe), "budget-exhausted")
		equal(t, "at the agent", task.callAgent(t, client.Get).State, "canceled")
		task.ran(t, 1)
	}
	atOnce(t, "stall 1s", map[string]func(*testing.T, recoverDeployment){
		"stream": func(t *testing.T, d recoverDeployment) {
			task, got := d.stream(t, "hang")
			isStalled(t, task, got)
			equal(t, "artifacts", len(got.Artifacts), 1)
		},
		"poll": func(t *testing.T, d recoverDeployment) {
			task := d.sendWithoutWaiting(t, "hang")
			isStalled(t, task, task.pollSlowly(t))
		},
		"subscribe": func(t *testing.T, d recoverDeployment) {
			task := d.sendWithoutWaiting(t, "stuck")
			isStalled(t, task, task.call(t, client.Subscribe))
		},
	})
}

func TestSDKStalledTasksAreRunAgain(t *testing.T) {
	atOnce(t, "stall 2s\n"+retryBlock(quickRetry+"\nidempotent\nrecover"), map[string]func(*testing.T, recoverDeployment){
		"stream": func(t *testing.T, d recoverDeployment) {
			task, got := d.stream(t, "once stuck")
			task.shows(t, "the stream", got, "completed [done]")
			task.ran(t, 2)
		},
		"poll": func(t *testing.T, d recoverDeployment) {
			task := d.sendWithoutWaiting(t, "once stuck")
			task.shows(t, "the last poll", task.pollSlowly(t), "completed [done]")
			task.ran(t, 2)
		},
	})
}

func TestSDKHiddenFailures(t *testing.T) {
	agree := func(script, class string, artifacts int) func(*testing.T, recoverDeployment) {
		return func(t *testing.T, d recoverDeployment) {
			for _, operation := range []string{client.Send, client.Stream} {
				send := d.request(operation, script)
				result := d.call(t, send)
				task := d.taskOf(t, send, result)
				for what, got := range map[string]client.Result{operation: result, "a get": task.call(t, client.Get)} {
					if class == "" {
						equal(t, what, got.State+got.Class+got.Error, "completed")
					} else {
						task.failsAs(t, what, got, class)
					}
					equal(t, what+": artifacts", len(got.Artifacts), artifacts)
				}
			}
		}
	}
	atOnce(t, "hidden_failures\nrule policy-refusal {\nstate completed\ntext ^Never\n}", map[string]func(*testing.T, recoverDeployment){
		"empty":   agree("answer", "internal", 0),
		"error":   agree("caught", "transient", 1),
		"echo":    agree("answer "+agent.ProviderError, "", 1),
		"rule":    agree("answer Never!", "policy-refusal", 1),
		"healthy": agree("chunks", "", 2),
	})
}

func TestSDKHiddenAndUnexplainedFailuresAreRunAgain(t *testing.T) {
	tests := map[string]func(*testing.T, recoverDeployment){}
	for name, script := range map[string]string{"hidden": "once caught", "unexplained": "once fail"} {
		tests[name] = func(t *testing.T, d recoverDeployment) {
			send := d.request(client.Send, script)
			result := d.call(t, send)
			sent, polled := d.taskOf(t, send, result), d.sendWithoutWaiting(t, "held "+script)
			sent.shows(t, "a send", result, "completed [done]")
			must(t, d.agent.Release(testContext(t), polled.messageID))
			polled.shows(t, "a poll", polled.pollSlowly(t), "completed [done]")
			sent.ran(t, 2)
			polled.ran(t, 2)
		}
	}
	atOnce(t, "hidden_failures\n"+retryBlock(quickRetry+"\nunexplained\nrecover"), tests)
}

func TestSDKATaskThatItsAgentHasLost(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		for option, isRunAgain := range map[string]bool{"": false, "idempotent": true} {
			t.Run(sdk+" "+option, func(t *testing.T) {
				options := retryBlock(quickRetry + "\nrecover\n" + option)
				d := recoverDeployment{deployment: deploy(t, sdk, options)}
				var err error
				d.client, err = client.Load(t.Context(), sdk)
				must(t, err)
				t.Cleanup(d.client.Close)
				var tasks []publicTask
				for _, d.binding = range client.Bindings(sdk) {
					if d.binding != client.GRPC { // A restarted agent has another port for it.
						tasks = append(tasks, d.sendWithoutWaiting(t, "held ok"))
					}
				}
				d.agent.Kill()
				restarted := startAgentAt(t, sdk, d.agent.HTTP)
				for _, task := range tasks {
					stranger := task.request(client.Get)
					stranger.Authorization, task.d.agent = "Bearer neighbour", restarted
					equal(t, "a stranger's get", d.call(t, stranger).State, "")
					must(t, restarted.Release(testContext(t), task.messageID))
					if got := task.pollSlowly(t); isRunAgain {
						task.shows(t, "the last poll", got, "completed [done]")
						task.ran(t, 1)
					} else {
						task.failsAs(t, "a get", got, "internal")
						task.ran(t, 0)
					}
				}
			})
		}
	}
}
