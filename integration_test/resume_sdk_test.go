package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/cutter"
)

func startCutter(t testing.TB, agent string) *cutter.Relay {
	relay := cutter.Start(agent)
	t.Cleanup(relay.Close)
	return relay
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// cutDeployment has a relay between Caddy and the agent. relay is that of the binding.
type cutDeployment struct {
	deployment
	relay *cutter.Relay
}

func (d cutDeployment) resumed(t *testing.T, result string) int {
	return metric(t, d.proxy, "resumed_streams_total", `result="`+result+`"`)
}

// TestSDKCutStreams has subtests so that they share an agent and a Caddy.
func TestSDKCutStreams(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			d := cutDeployment{deployment: deployment{sdk: sdk, agent: startAgent(t, sdk)}}
			httpRelay, grpcRelay := startCutter(t, d.agent.HTTP), startCutter(t, d.agent.GRPC)
			d.proxy = startCaddy(t, d.caddyfile("resume", httpRelay.Addr, grpcRelay.Addr))
			each := func(name string, test func(*testing.T, cutDeployment)) {
				for _, d.binding = range client.Bindings(sdk) {
					if d.relay = httpRelay; d.binding == client.GRPC {
						d.relay = grpcRelay
					}
					t.Run(d.binding+"/"+name, func(t *testing.T) { test(t, d) })
				}
			}
			each("send", testCutAtEveryEvent)
			each("before the first event", testCutBeforeTheFirstEvent)
			if sdk != "go-0.3" { // Its subscription to a quiet task sends nothing, not even headers, so there is no stream to cut.
				each("subscribe", testCutSubscription)
			}
			each("keep-alives", testKeepAlivesAndAClosingChunk)
			each("restart", testCutByARestart)
		})
	}
}

// ending is what must be the same with and without a cut.
func ending(r client.Result) string {
	return fmt.Sprintf("%s %v, %d id, %d task event, error %q", r.State, r.Artifacts, len(r.TaskIDs), r.TaskEvents, r.Error)
}

func testCutAtEveryEvent(t *testing.T, d cutDeployment) {
	const events = 7 // of the script "chunks"
	var cuts []cutter.Cut
	for after := 1; after < events; after++ {
		cuts = append(cuts, cutter.Cut{After: after}, cutter.Cut{After: after, Inside: true},
			cutter.Cut{After: after, Clean: true}, cutter.Cut{After: after, Inside: true, Clean: true})
	}
	unfinished := len(cuts)
	cuts = append(cuts, cutter.Cut{After: events})

	requests, made := make([]client.Request, len(cuts)), make([]<-chan struct{}, len(cuts))
	for i, cut := range cuts {
		requests[i] = d.request(client.Stream, "chunks")
		made[i] = d.relay.Plan(requests[i].MessageID, cut)
	}
	before := d.resumed(t, "finished")
	results, err := client.CallAll(testContext(t), append(requests, d.request(client.Stream, "chunks")))
	must(t, err)

	report := "one two"
	if d.sdk == "js-0.3" && d.binding != client.JSONRPC {
		// These clients drop "append" from every event, so only an artifact's last part is sure to be there.
		report = "two"
		for _, result := range results {
			for i, artifact := range result.Artifacts {
				result.Artifacts[i].Parts = artifact.Parts[len(artifact.Parts)-1:]
			}
		}
	}
	uncut := ending(results[len(cuts)])
	equal(t, "without a cut", uncut, `completed [{report [`+report+`]} {summary [final]}], 1 id, 1 task event, error ""`)
	for i, cut := range cuts {
		await(t, made[i])
		equal(t, cut.String(), ending(results[i]), uncut)
		equal(t, cut.String()+": runs", runs(t, d.agent, requests[i].MessageID), 1)
	}
	awaitMetric(t, d.proxy, before+unfinished, "resumed_streams_total", `result="finished"`)
}

// Without a whole event the task's id is unknown, so there is nothing to get.
func testCutBeforeTheFirstEvent(t *testing.T, d cutDeployment) {
	gets := metric(t, d.proxy, "own_gets_total")
	requests := []client.Request{d.request(client.Stream, "chunks"), d.request(client.Stream, "chunks")}
	d.relay.Plan(requests[0].MessageID, cutter.Cut{})
	d.relay.Plan(requests[1].MessageID, cutter.Cut{Inside: true})
	results, err := client.CallAll(testContext(t), requests)
	must(t, err)
	for i, result := range results {
		contains(t, result.Error, connectionLost)
		equal(t, "state", result.State, "")
		equal(t, "ran again", runs(t, d.agent, requests[i].MessageID) > 1, false)
	}
	equal(t, "gets", metric(t, d.proxy, "own_gets_total"), gets)
}

func testCutSubscription(t *testing.T, d cutDeployment) {
	// The task hangs after its third event, and its first caller leaves.
	ctx, leave := context.WithCancel(testContext(t))
	defer leave()
	events, send := 0, d.request(client.Stream, "hang")
	started, _ := client.Call(ctx, send, func() {
		if events++; events == 3 {
			leave()
		}
	})
	if len(started.Artifacts) != 1 {
		t.Fatalf("the task did not start: %+v", started)
	}

	subscribe, cancel := d.request(client.Subscribe, ""), d.request(client.Cancel, "")
	subscribe.TaskID, cancel.TaskID = started.TaskIDs[0], started.TaskIDs[0]
	made := d.relay.Plan(subscribe.TaskID, cutter.Cut{After: 1})
	canceled := false
	result, err := client.Call(testContext(t), subscribe, func() {
		if !canceled {
			canceled = true
			_, err := client.Call(testContext(t), cancel, nil)
			equal(t, "canceling", err, nil)
		}
	})
	must(t, err)
	equal(t, "was cut", isClosed(made), true)
	started.State, started.Error = "canceled", ""
	equal(t, "ending", ending(result), ending(started))
	equal(t, "runs", runs(t, d.agent, send.MessageID), 1)
}

// The task is held until the caller has been sent a keep-alive, after events with ids.
func testKeepAlivesAndAClosingChunk(t *testing.T, d cutDeployment) {
	held := d.request(client.Stream, "held chunks")
	d.relay.Plan(held.MessageID, cutter.Cut{After: 2, Numbered: true, Then: func() {
		time.AfterFunc(2500*time.Millisecond, func() { _ = d.agent.Release(t.Context(), held.MessageID) })
	}})
	// This one is cut before only its last status, so the proxy has nothing to send of its artifacts but their lastChunk.
	whole := d.request(client.Stream, "chunks")
	d.relay.Plan(whole.MessageID, cutter.Cut{After: 6, Numbered: true})
	results, err := client.CallAll(testContext(t), []client.Request{held, whole})
	must(t, err)
	for _, result := range results {
		equal(t, "the ending", ending(result), `completed [{report [one two]} {summary [final]}], 1 id, 1 task event, error ""`)
	}
}

func testCutByARestart(t *testing.T, d cutDeployment) {
	restarted := startAgent(t, d.sdk)
	first, second := d.agent.HTTP, restarted.HTTP
	if d.binding == client.GRPC {
		first, second = d.agent.GRPC, restarted.GRPC
	}
	defer d.relay.MoveTo(first)
	request := d.request(client.Stream, "hang")
	d.relay.Plan(request.MessageID, cutter.Cut{After: 3, Then: func() { d.relay.MoveTo(second) }})
	before := d.resumed(t, "not_found")
	result := call(t, request)
	contains(t, result.Error, connectionLost)
	equal(t, "the last state", result.State, "working")
	equal(t, "runs after the restart", runs(t, restarted, request.MessageID), 0)
	equal(t, "streams whose task was not found", d.resumed(t, "not_found"), before+1)
}
