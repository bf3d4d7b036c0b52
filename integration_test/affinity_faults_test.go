package integration

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
)

func TestAffinityNeverTakesAnOutageForNotFound(t *testing.T) {
	t.Parallel()
	const passive = "\nfail_duration 1h"
	pool := startAgentPool(t, "go-2")
	proxies := map[string]*poolProxy{
		"bare":            pool.behind(t, "", inTurn),
		"recover":         pool.behind(t, recoverBlock(""), inTurn),
		"passive checks":  pool.behind(t, "", inTurn+passive),
		"lb_retries":      pool.behind(t, "", inTurn+"\nlb_retries 2"),
		"lb_try_duration": pool.behind(t, "", inTurn+passive+"\nlb_try_duration 20ms\nlb_try_interval 5ms"),
	}
	webhook, other := startWebhook(t), pool.behind(t, "", inTurn)
	// onEach returns a task on each replica.
	onEach := func(proxy *poolProxy, b wireBinding) map[string]placedTask {
		tasks := map[string]placedTask{}
		for range pool {
			task := proxy.start(t, b, wireSend, "ask")
			tasks[task.replica] = task
		}
		return tasks
	}
	type tasks struct{ known, unknown map[string]placedTask }
	before := map[string]tasks{}
	for _, b := range wireBindings[:3] {
		unknown := onEach(other, b)
		for name, proxy := range proxies {
			before[name+b.name] = tasks{onEach(proxy, b), unknown}
		}
	}
	pool[1].Kill()

	for name, proxy := range proxies {
		for _, b := range wireBindings[:3] {
			t.Run(name+"/"+b.name, func(t *testing.T) {
				tasks := before[name+b.name]
				calls := []wireCall{{method: wireSend, contextID: tasks.known["1"].contextID}}
				for _, method := range []string{wireGet, wireSubscribe, wireCancel, wireSetConfig, wireListConfigs, wireSend, wireStream} {
					calls = append(calls, wireCall{method: method, taskID: tasks.known["1"].id}, wireCall{method: method, taskID: tasks.unknown["1"].id})
				}
				for _, c := range calls {
					c.messageID, c.script, c.webhook = rand.Text(), "ok", webhook
					// The first call to find a connection dead cannot know that it was not sent.
					b.call(t, proxy.Addr, wireCall{method: wireGet, taskID: tasks.known["1"].id})
					answer := b.call(t, proxy.Addr, c)
					equal(t, c.method+" got "+answer.err+answer.result, answer.isTransient(), true)
					equal(t, "runs elsewhere", runs(t, pool[0], c.messageID)+runs(t, pool[2], c.messageID), 0)
				}
				for _, task := range []placedTask{tasks.known["0"], tasks.unknown["2"], tasks.unknown["0"]} {
					answer := b.call(t, proxy.Addr, wireCall{method: wireGet, taskID: task.id})
					equal(t, "a task on a live replica", answer.member("id")+answer.err, task.id)
				}
			})
		}
	}
}

func TestAffinityKeepsWhatItLearnedOverAReloadAndForgetsAnUpstreamThatLeft(t *testing.T) {
	t.Parallel()
	b, pool := wireBindings[0], startAgentPool(t, "go-2")
	proxy := pool.behind(t, "", inTurn)
	tasks := map[string]placedTask{}
	for range pool {
		task := proxy.start(t, b, wireSend, "ask")
		tasks[task.replica] = task
	}
	laterTurn := func(task placedTask) wireAnswer {
		return b.call(t, proxy.Addr, wireCall{method: wireSend, contextID: task.contextID, messageID: rand.Text(), script: "ok"})
	}
	must(t, proxy.Reload(testContext(t), agentPool{pool[2], pool[0]}.caddyfile("resume", "lb_policy a2a first")))
	for _, replica := range []string{"0", "2"} {
		equal(t, "a get", b.call(t, proxy.Addr, wireCall{method: wireGet, taskID: tasks[replica].id}).err, "")
		equal(t, "a later turn", laterTurn(tasks[replica]).err, "")
		equal(t, "they went to", proxy.asked(t), replica+replica)
	}

	equal(t, "its task is not found", b.call(t, proxy.Addr, wireCall{method: wireGet, taskID: tasks["1"].id}).isNotFound(), true)
	equal(t, "that get went to", proxy.asked(t), "20")
	equal(t, "its context goes by the fallback", laterTurn(tasks["1"]).err+proxy.asked(t), "2")
	must(t, proxy.Reload(testContext(t), pool.caddyfile("", "lb_policy a2a first")))
	equal(t, "and stays there", laterTurn(tasks["1"]).err+proxy.asked(t), "2")
}

func TestAffinityRunsAgainOnAnotherReplicaUnlessTheContextIsNamed(t *testing.T) {
	t.Parallel()
	pool, script := startAgentPool(t, "go-2"), "once fail "+rateLimited
	for _, options := range []string{retryBlock(quickRetry), recoverBlock("")} {
		// Left to itself, the fallback would choose replica 0 each time. Each replica fails its own first run.
		proxy := pool.behind(t, options, "lb_policy a2a first")
		post := func(body string) reply { return do(t, "POST", proxy.URL+"/rpc", body, modernHeaders...) }
		poller := caller{url: proxy.URL + "/rpc"}
		ways := map[string]func(body string) reply{
			"send":   post,
			"stream": func(body string) reply { return post(strings.Replace(body, wireSend, wireStream, 1)) },
		}
		if strings.Contains(options, "recover") {
			ways["polled"] = func(body string) reply {
				id, _ := taskOfAnswer(post(strings.Replace(body, `"params":{`, `"params":{"configuration":{"returnImmediately":true},`, 1)))
				return poller.pollToEnd(t, id)
			}
		}
		for name, send := range ways {
			messageID := rand.Text()
			answer := send(modernSend(messageID, script))
			equal(t, name, answer.outcome()+" on "+pool.ran(t, messageID), "success on 001")

			messageID = rand.Text()
			answer = send(strings.Replace(modernSend(messageID, script), `"role"`, `"contextId":"`+rand.Text()+`","role"`, 1))
			equal(t, name+" in a named context", answer.outcome()+" on "+pool.ran(t, messageID), "success on 00")
		}
	}
}

func TestAffinityFollowsARecoveredTaskToItsNewReplica(t *testing.T) {
	t.Parallel()
	pool := startAgentPool(t, "go-2")
	proxy, b := pool.behind(t, recoverBlock(""), "lb_policy a2a first"), wireBindings[0]
	poller := caller{url: proxy.URL + "/rpc"}
	for _, isPolled := range []bool{true, false} {
		messageID, script := rand.Text(), "once fail "+rateLimited+" then ask"
		// Replica 1 has had its first run of the message, so it will not fail the next.
		do(t, "POST", "http://"+pool[1].HTTP+"/rpc", modernSend(messageID, script), modernHeaders...)
		body := strings.Replace(modernSend(messageID, script), wireSend, wireStream, 1)
		if isPolled {
			body = nonBlockingSend(messageID, script)
		}
		opening := strings.Split(poller.post(t, body).body, "\n")
		first := opening[slices.IndexFunc(opening, func(line string) bool { return strings.Contains(line, `"task"`) })]
		id, _ := taskOfAnswer(reply{body: strings.TrimPrefix(first, "data: ")})
		_, state := taskOfAnswer(poller.pollToEnd(t, id))
		equal(t, "the state", state+" on "+pool.ran(t, messageID), "TASK_STATE_INPUT_REQUIRED on 011")

		contextID := b.call(t, proxy.Addr, wireCall{method: wireGet, taskID: id}).member("contextId")
		for _, c := range []wireCall{{contextID: contextID}, {taskID: id}} {
			c.method, c.messageID, c.script = wireSend, rand.Text(), "ok"
			answer := b.call(t, proxy.Addr, c)
			equal(t, "the next message", answer.member("contextId")+answer.err+" on "+pool.ran(t, c.messageID), contextID+" on 1")
		}
	}
}

func TestAffinityKeepsCallersApart(t *testing.T) {
	t.Parallel()
	proxy := startAgentPool(t, "go-2").behind(t, "", inTurn)
	owner := caller{url: proxy.URL + "/rpc", headers: []string{"Authorization", "Bearer owner"}}
	other := caller{url: owner.url, headers: []string{"Authorization", "Bearer other"}}
	_, id := owner.submit(t)
	for range 3 {
		contains(t, other.about(t, wireGet, id).body, "-32001")
		got, _ := taskOfAnswer(owner.about(t, wireGet, id))
		equal(t, "the owner's get", got, id)
	}
}

func TestAffinityRoutesMessagesOfAnySize(t *testing.T) {
	t.Parallel()
	b, pool := wireBindings[0], startAgentPool(t, "go-2")
	first, second := pool.behind(t, "max_buffer 512KiB", inTurn), pool.behind(t, "max_buffer 512KiB", "lb_policy a2a first")
	for _, c := range []struct {
		name              string
		size              int
		idComesLast, runs bool
	}{
		{"kept", 400 << 10, true, true},
		{"too large to keep", 1 << 20, false, true},
		{"too large to learn its task from", 1 << 20, true, false},
	} {
		for range pool {
			task, messageID := first.start(t, b, wireSend, "ask"), rand.Text()
			body, member := modernSend(messageID, strings.Repeat("x", c.size)), `"taskId":"`+task.id+`"`
			if c.idComesLast {
				body = strings.Replace(body, `]}`, `],`+member+`}`, 1)
			} else {
				body = strings.Replace(body, `"role"`, member+`,"role"`, 1)
			}
			want := "transient on "
			if c.runs || task.replica == "0" {
				want = "success on " + task.replica
			}
			equal(t, c.name, do(t, "POST", second.URL+"/rpc", body, modernHeaders...).outcome()+" on "+pool.ran(t, messageID), want)
		}
	}
}
