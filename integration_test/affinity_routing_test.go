package integration

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const inTurn = "lb_policy a2a round_robin"

// eachPool runs test on each binding, with three agents behind two Caddys. Calls through one teach the other nothing.
func eachPool(t *testing.T, options []string, test func(t *testing.T, b wireBinding, first, second *poolProxy)) {
	t.Parallel()
	for _, sdk := range []string{"go-2", "go-0.3"} {
		pool := startAgentPool(t, sdk)
		for _, option := range options {
			t.Run(sdk+"/"+strings.Join(strings.Fields(option), " "), func(t *testing.T) {
				first, second := pool.behind(t, option, inTurn), pool.behind(t, option, inTurn)
				for _, b := range wireBindings {
					if b.sdk == sdk {
						t.Run(b.name, func(t *testing.T) { test(t, b, first, second) })
					}
				}
			})
		}
	}
}

var routingOptions = []string{"", "resume", retryBlock(quickRetry), recoverBlock("")}

// answered leaves out a subscribe on go-0.3, which sends nothing until the task's next event.
func (b wireBinding) answered(methods ...string) []string {
	return slices.DeleteFunc(methods, func(method string) bool { return method == wireSubscribe && b.sdk == "go-0.3" })
}

func startWebhook(t *testing.T) string {
	return "http://" + startMock(t, func(http.ResponseWriter, *http.Request) {})
}

func TestAffinitySendsEachCallToItsReplica(t *testing.T) {
	webhook := startWebhook(t)
	eachPool(t, append([]string{"dry_run\n" + recoverBlock("")}, routingOptions...), func(t *testing.T, b wireBinding, proxy, _ *poolProxy) {
		var used string
		for _, method := range []string{wireSend, wireStream, wireSend} {
			waiting := proxy.start(t, b, method, "ask")
			used += waiting.replica
			for _, turn := range []string{wireSend, wireStream} {
				answer := b.call(t, proxy.Addr, wireCall{method: turn, contextID: waiting.contextID, messageID: rand.Text(), script: "ok"})
				equal(t, "a later turn's context", answer.member("contextId")+answer.err, waiting.contextID)
				proxy.askedOnly(t, "a later turn", waiting.replica)
			}
			if method == wireSend {
				answer := b.call(t, proxy.Addr, wireCall{method: wireSend, taskID: waiting.id, messageID: rand.Text(), script: "ok"})
				equal(t, "the continued task", answer.member("id")+answer.err, waiting.id)
				proxy.askedOnly(t, "the continued task", waiting.replica)
			}
		}
		equal(t, "new work, in turn", sortedText(used), "012")

		running := proxy.start(t, b, wireStream, "hang")
		for _, method := range b.answered(wireGet, wireSubscribe, wireSetConfig, wireGetConfig, wireListConfigs, wireUnsetConfig, wireCancel, wireGet) {
			equal(t, method, b.call(t, proxy.Addr, wireCall{method: method, taskID: running.id, webhook: webhook}).err, "")
			proxy.askedOnly(t, method, running.replica)
		}
		// The agent may answer "not found", though it has the task.
		for range 2 {
			b.call(t, proxy.Addr, wireCall{method: wireSubscribe, taskID: running.id})
			proxy.askedOnly(t, "a subscribe to the ended task", running.replica)
		}
	})
}

func TestAffinityFindsATaskThatItDoesNotKnow(t *testing.T) {
	webhook := startWebhook(t)
	eachPool(t, []string{"", recoverBlock("")}, func(t *testing.T, b wireBinding, first, second *poolProxy) {
		// Two tasks of three are not on the replica whose turn it is.
		tasks := func(method, script string) (three []placedTask) {
			for range 3 {
				three = append(three, first.start(t, b, method, script))
			}
			return []placedTask{three[0], three[2], three[1]}
		}
		isKnown := func(what string, task placedTask) {
			t.Helper()
			second.asked(t)
			equal(t, "a get after "+what, b.call(t, second.Addr, wireCall{method: wireGet, taskID: task.id}).member("id"), task.id)
			second.askedOnly(t, "a get after "+what, task.replica)
		}
		for _, method := range b.answered(wireGet, wireSubscribe, wireCancel) {
			for _, task := range tasks(wireStream, "hang") {
				equal(t, method, b.call(t, second.Addr, wireCall{method: method, taskID: task.id}).err, "")
				isKnown(method, task)
			}
		}
		for _, method := range []string{wireSend, wireStream} {
			for _, task := range tasks(wireSend, "ask") {
				continued := wireCall{method: method, taskID: task.id, messageID: rand.Text(), script: "ok"}
				equal(t, method, b.call(t, second.Addr, continued).err, "")
				equal(t, "runs of "+method, first.pool.ran(t, continued.messageID), task.replica)
				isKnown(method, task)
				later := wireCall{method: wireSend, contextID: task.contextID, messageID: rand.Text(), script: "ok"}
				equal(t, "a later turn", b.call(t, second.Addr, later).err+first.pool.ran(t, later.messageID), task.replica)
			}
		}
		// An agent may take a push config, or list none, for a task that it does not have.
		for _, methods := range [][2]string{{wireSetConfig, wireListConfigs}, {wireListConfigs, wireSetConfig}, {wireGetConfig, wireSetConfig}} {
			for _, task := range tasks(wireSend, "ask") {
				set, read, setter, reader := methods[0], methods[1], second, first
				if read == wireSetConfig {
					set, read, setter, reader = read, set, first, second
				}
				equal(t, set, b.call(t, setter.Addr, wireCall{method: set, taskID: task.id, webhook: webhook}).err, "")
				contains(t, b.call(t, reader.Addr, wireCall{method: read, taskID: task.id}).result, webhook)
				isKnown(methods[0], task)
			}
		}
	})
}

func TestAffinityGivesNotFoundOnlyFromEveryReplica(t *testing.T) {
	eachPool(t, routingOptions, func(t *testing.T, b wireBinding, proxy, _ *poolProxy) {
		for _, method := range []string{wireGet, wireCancel, wireSubscribe, wireSend, wireStream} {
			missing := wireCall{method: method, taskID: rand.Text(), messageID: rand.Text(), script: "ok"}
			answer := b.call(t, proxy.Addr, missing)
			equal(t, method+" got "+answer.err, answer.isNotFound(), true)
			want := "012"
			if proxy.recovers && method != wireGet && method != wireSubscribe {
				want = "001122"
			}
			equal(t, method+" went to", sortedText(proxy.asked(t)), want)
			equal(t, "runs", proxy.pool.ran(t, missing.messageID), "")
		}
	})
}
