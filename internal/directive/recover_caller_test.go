package directive

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// This file has what callers are told while and after their tasks are run again.

// intercept returns the way to the agent, on which calls of one method meet handler, with the agent as its next.
func (r *storageRig) intercept(method string, handler func(w http.ResponseWriter, agent func(http.ResponseWriter))) caddyhttp.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) error {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(`"`+method+`"`)) {
			return r.serve(0)(w, request)
		}
		handler(w, func(w http.ResponseWriter) { _ = r.serve(0)(w, request) })
		return nil
	}
}

func (r *storageRig) callThrough(next caddyhttp.HandlerFunc, method, id string) (last heard) {
	callRPC(r.t.Context(), r.relay, next, method, id, func(h heard) { last = h })
	return last
}

// awaitingARun returns a polled task whose second run is due.
func (r *storageRig) awaitingARun() (taskID string) {
	taskID = r.call(methodSend, "fails").taskID
	time.Sleep(runTime)
	if got := r.call(methodGet, taskID); got.state != stateWorking {
		r.t.Fatalf("the failure began no wait: %s", got.text)
	}
	time.Sleep(time.Second)
	return taskID
}

func withRig(t *testing.T, test func(*testing.T, *storageRig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newStorageRig(t, "")) })
}

func TestANewRunWhoseAnswerIsLostHasAnUnknownOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			agent(discard{})
			w.WriteHeader(http.StatusBadGateway)
		}), methodGet, id)
		synctest.Wait()
		for range 2 {
			got := r.call(methodGet, id)
			if got.state != stateFailed || got.taskID != id || !strings.Contains(got.text, `"internal","outcome":"unknown"`) || strings.Contains(got.text, "transient") {
				t.Errorf("a get heard %s", got.text)
			}
			time.Sleep(time.Minute)
		}
		if r.agent.runs("fails") != 2 {
			t.Errorf("%d runs", r.agent.runs("fails"))
		}
	})
}

func TestASlowStartBlocksNoPollAndLosesNoRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id, start := r.awaitingARun(), time.Now()
		got := r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			time.Sleep(95 * time.Second)
			agent(w)
		}), methodGet, id)
		if got.state != stateWorking || time.Since(start) != 0 {
			t.Errorf("after %v, the poll heard %s", time.Since(start), got.text)
		}
		if states := r.poll(id); !slices.Equal(states, []string{stateWorking, stateCompleted}) || r.agent.runs("fails") != 2 {
			t.Errorf("got the states %q in %d runs", states, r.agent.runs("fails"))
		}
	})
}

func TestAFailureStandsIfTheAgentRefusesTheNewRun(t *testing.T) {
	duplicate := responds(http.StatusBadRequest, "", `{"error":{"code":400,"status":"INVALID_ARGUMENT","message":"Duplicate messageId","data":{}}}`)
	failed := responds(200, "", `{"task":`+taskOf(sceneTask, "FAILED", overloaded)+`}`)
	playScenes(t, []scene{
		{name: "a stream", config: recoverOn, runs: list(opened(failsAtOnce), duplicate), want: "submitted|failed transient"},
		{name: "a stream under plain retry", config: retryOn, runs: list(opened(failsAtOnce), duplicate), want: "submitted|failed transient"},
		{name: "a blocking send", config: retryOn, path: "/message:send", runs: list(failed, duplicate), want: "failed transient"},
		{name: "an expired credential", config: recoverOn, path: "/message:send", runs: list(failed, responds(http.StatusUnauthorized, "", "")), want: "failed transient"},
		{name: "not if no run was accepted", config: retryOn, path: "/message:send", runs: list(responds(503, "", ""), duplicate), want: "error invalid-request"},
	})
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Duplicate messageId"}}`)
		}), methodGet, id)
		synctest.Wait()
		if got := r.call(methodGet, id); got.state != stateFailed || !strings.Contains(got.text, `"transient"`) {
			t.Errorf("a get heard %s", got.text)
		}
	})
}

func TestATaskThatIsShownAsWorkingCanBeCanceled(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		if got := r.call(methodCancel, id); got.state != stateCanceled || got.taskID != id || strings.Contains(got.text, "transient") {
			t.Errorf("the cancel heard %s", got.text)
		}
		if states := r.poll(id); !slices.Equal(states, []string{stateCanceled}) || r.agent.runs("fails") != 1 {
			t.Errorf("got the states %q in %d runs", states, r.agent.runs("fails"))
		}
	})
}

func TestACancelThatTheAgentRefusesChangesNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.callThrough(r.intercept(methodCancel, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
			// No run starts while the cancel is on its way.
			if r.call(methodGet, id); r.agent.runs("fails") != 1 {
				t.Error("a run started")
			}
			w.WriteHeader(http.StatusForbidden)
		}), methodCancel, id)
		if states := r.poll(id); !slices.Equal(states, []string{stateWorking, stateCompleted}) {
			t.Errorf("got the states %q", states)
		}
	})
}

func TestACancelWaitsForARunThatIsStarting(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Hour, stateCompleted }
		r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			time.Sleep(3 * time.Second)
			agent(w)
		}), methodGet, id)
		if got := r.call(methodCancel, id); got.state != stateCanceled || got.taskID != id || r.agent.run("fails", 2).outcome != stateCanceled {
			t.Errorf("the cancel heard %s", got.text)
		}
	})
}

func TestALastingFailureIsShownAtOnce(t *testing.T) {
	hangs := func(r *storageRig, only string) {
		r.storage.SetHook(func(_ context.Context, operation, _ string) error {
			if only == "" || operation == only {
				return errInjected
			}
			return nil
		})
	}
	for name, prepare := range map[string]func(*storageRig){
		"beside a stalled stream": func(*storageRig) {}, "with a broken store": func(r *storageRig) { hangs(r, "") }, "with a full disk": func(r *storageRig) { hangs(r, "store") },
	} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return runTime, stateOutOfCredit }
			id, last := r.stream(r.relay, 20*time.Second)
			prepare(r)
			start := time.Now()
			if got := r.call(methodGet, id); got.state != stateFailed || !strings.Contains(got.text, "budget-exhausted") || time.Since(start) != 0 {
				t.Errorf("%s: after %v, a get heard %s", name, time.Since(start), got.text)
			}
			last()
		})
	}
}

func TestATaskWhoseArtifactWentToASubscriberIsNotRunAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.relay = r.replica(config.Retry{Idempotent: true})
		id := r.call(methodSend, "fails").taskID
		// The subscriber has gone by the time that the task fails.
		r.callThrough(r.intercept(methodSubscribe, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, sse(`{"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"`+id+`","artifact":`+artifactOf("x", "half")+`}}}`))
		}), methodSubscribe, id)
		if states := r.poll(id); !slices.Equal(states, []string{stateFailed}) || r.agent.runs("fails") != 1 {
			t.Errorf("got the states %q in %d runs", states, r.agent.runs("fails"))
		}
	})
}

func TestAGetDoesNotWaitOutAnOutage(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id, start, gets := r.call(methodSend, "healthy").taskID, time.Now(), 0
		r.callThrough(r.intercept(methodGet, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
			gets++
			w.WriteHeader(http.StatusServiceUnavailable)
		}), methodGet, id)
		if gets != 3 || time.Since(start) > 1500*time.Millisecond {
			t.Errorf("%d gets in %v", gets, time.Since(start))
		}
	})
}

func TestANewTaskReplacesTheRecordOfItsID(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		old := r.finish(r.relay, methodSend, "fails")
		r.agent.restart()
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Hour, stateCompleted }
		fresh := r.call(methodSend, "fresh")
		if got := r.call(methodGet, fresh.taskID); fresh.taskID != old.taskID || got.state != stateWorking {
			t.Errorf("the new task %s, after %s, reads as %s", fresh.taskID, old.taskID, got.text)
		}
		if r.call(methodSend, `turn "contextId":"`+fresh.contextID+`",`); fresh.contextID != old.contextID || r.agent.run("turn", 1).contextID != fresh.contextID {
			t.Errorf("its next turn ran in %s", r.agent.run("turn", 1).contextID)
		}
	})
}

func TestRefusedCancelsThatOverlapEndNoRecovery(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		var cancels sync.WaitGroup
		for range 3 {
			cancels.Go(func() {
				r.callThrough(r.intercept(methodCancel, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
					time.Sleep(50 * time.Millisecond)
					w.WriteHeader(http.StatusForbidden)
				}), methodCancel, id)
			})
		}
		cancels.Wait()
		if states := r.poll(id); states[len(states)-1] != stateCompleted {
			t.Errorf("got the states %q", states)
		}
	})
}

func TestARepeatedReadGetsTheAgentsRefusal(t *testing.T) {
	for _, c := range []config.Config{retryOn, recoverOn} {
		for _, method := range []string{methodGet, methodCancel} {
			withRig(t, func(t *testing.T, r *storageRig) {
				r.relay = newTestRelay(t, c)
				isFirst := true
				got := r.callThrough(r.intercept(method, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
					if isFirst {
						isFirst = false
						w.Header().Set("Content-Type", "application/json")
						w.WriteHeader(http.StatusOK)
						panic(http.ErrAbortHandler)
					}
					agent(w)
				}), method, "a-task-that-the-agent-has-lost")
				if got.errorCode != codeNotFound {
					t.Errorf("%s heard %s", method, got.text)
				}
			})
		}
	}
}

func TestAPanicInARunThatAPollStartedLosesOnlyThatRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.callThrough(r.intercept(methodSend, func(http.ResponseWriter, func(http.ResponseWriter)) { panic("a later handler's bug") }), methodGet, id)
		time.Sleep(time.Second)
		if got := r.call(methodGet, id); got.state != stateFailed || !strings.Contains(got.text, `"outcome":"unknown"`) {
			t.Errorf("a get heard %s", got.text)
		}
	})
}
