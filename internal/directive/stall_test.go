package directive

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

const stallLimit = 5 * time.Minute

var (
	stallOn           = config.Config{Stall: caddy.Duration(stallLimit)}
	stallRecovers     = config.Config{Stall: stallOn.Stall, Retry: &config.Retry{Recover: &config.Recover{Secret: testSecret}}}
	stallIsIdempotent = config.Config{Stall: stallOn.Stall, Retry: &config.Retry{Idempotent: true, Recover: &config.Recover{Secret: testSecret}}}
)

// withStuckAgent has the first stuck runs of each message take a day, and the later ones a second.
func withStuckAgent(t *testing.T, name string, c config.Config, stuck int, test func(*testing.T, *storageRig)) {
	t.Run(name, func(t *testing.T) {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.relay = newRelayOn(t, c, &r.storage, zap.NewNop())
			r.agent.plan = func(_ string, earlier []*fakeRun) (time.Duration, string) {
				if len(earlier) < stuck {
					return 24 * time.Hour, stateCompleted
				}
				return time.Second, stateCompleted
			}
			test(t, r)
		})
	})
}

// readToEnd follows a task by one of the three ways, and returns the last that it heard.
func readToEnd(t *testing.T, relay *Directive, next caddyhttp.HandlerFunc, method string) (last heard) {
	hear := func(h heard) { last = h }
	if method == methodStream {
		callRPC(t.Context(), relay, next, methodStream, "m", hear)
		return last
	}
	callRPC(t.Context(), relay, next, methodSend, "m", hear)
	for id := last.taskID; last.errorCode == 0 && !isTerminal(last.state); time.Sleep(10 * time.Second) {
		callRPC(t.Context(), relay, next, method, id, hear)
	}
	return last
}

func requireStalled(t *testing.T, got heard, isUnknown bool) {
	t.Helper()
	if got.state != stateFailed || !strings.Contains(got.text, `"budget-exhausted"`) || strings.Contains(got.text, `"outcome":"unknown"`) != isUnknown {
		t.Errorf("want a stalled task, with an unknown outcome: %t; got %s", isUnknown, got.text)
	}
}

func (r *storageRig) refusingCancels() caddyhttp.HandlerFunc {
	return r.intercept(methodCancel, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32004,"message":"No."}}`)
	})
}

func TestAStalledTaskIsCanceledAndShownAsFailed(t *testing.T) {
	for _, method := range []string{methodGet, methodStream, methodSubscribe} {
		for name, c := range map[string]config.Config{"alone": stallOn, "retry": {Stall: stallOn.Stall, Retry: new(config.Retry)}, "recover": stallRecovers} {
			for how, isConfirmed := range map[string]bool{"confirmed": true, "refused": false} {
				withStuckAgent(t, method+" "+name+" "+how, c, 1, func(t *testing.T, r *storageRig) {
					began, next := time.Now(), r.serve(0)
					if !isConfirmed {
						next = r.refusingCancels()
					}
					got := readToEnd(t, r.relay, next, method)
					requireStalled(t, got, !isConfirmed)
					if took := time.Since(began); took < stallLimit || took > stallLimit*4/3 {
						t.Errorf("it took %s", took)
					}
					if run := r.agent.run("m", 1); r.agent.runs("m") != 1 || run.isLive() == isConfirmed {
						t.Errorf("the agent had %d runs, and the first is live: %t", r.agent.runs("m"), run.isLive())
					}
					r.relay = newRelayOn(t, c, &r.storage, zap.NewNop())
					requireStalled(t, r.call(methodGet, got.taskID), !isConfirmed)
					began = time.Now()
					if requireStalled(t, r.call(methodSubscribe, got.taskID), !isConfirmed); time.Since(began) > 3*time.Second {
						t.Errorf("a subscribe on another replica took %s", time.Since(began))
					}
				})
			}
		}
	}
}

func TestOnlyTheAgentsOwnCompletionOverridesAStall(t *testing.T) {
	for _, outcome := range []string{stateCompleted, stateFailed, "TASK_STATE_INPUT_REQUIRED"} {
		withStuckAgent(t, outcome, stallOn, 1, func(t *testing.T, r *storageRig) {
			r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Hour, outcome }
			id := readToEnd(t, r.relay, r.refusingCancels(), methodGet).taskID
			time.Sleep(time.Hour)
			if got := r.call(methodGet, id); outcome != stateCompleted {
				requireStalled(t, got, true)
			} else if got.state != stateCompleted {
				t.Errorf("got %s", got.text)
			}
		})
	}
}

func TestAStalledTaskIsRunAgainOnceIfItsCancelWasConfirmed(t *testing.T) {
	for _, method := range []string{methodGet, methodStream, methodSubscribe} {
		for name, c := range map[string]struct {
			stuck, runs int
			refuses     bool
		}{"saved": {1, 2, false}, "stuck again": {5, 2, false}, "not confirmed": {1, 1, true}} {
			withStuckAgent(t, method+" "+name, stallIsIdempotent, c.stuck, func(t *testing.T, r *storageRig) {
				next := r.serve(0)
				if c.refuses {
					next = r.refusingCancels()
				}
				got := readToEnd(t, r.relay, next, method)
				if r.agent.runs("m") != c.runs || got.taskID != r.agent.run("m", 1).id {
					t.Errorf("after %d runs, got %s", r.agent.runs("m"), got.text)
				}
				for _, got := range []heard{got, r.call(methodGet, got.taskID)} {
					if name != "saved" {
						requireStalled(t, got, c.refuses)
					} else if got.state != stateCompleted {
						t.Errorf("got %s", got.text)
					}
				}
			})
		}
	}
}

func TestReplicasThatFindAStallTogetherCancelOnceAndAgree(t *testing.T) {
	withStuckAgent(t, "", stallOn, 1, func(t *testing.T, r *storageRig) {
		var cancels atomic.Int64
		next := r.intercept(methodCancel, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			cancels.Add(1)
			agent(w)
			time.Sleep(3 * time.Second)
		})
		id := r.call(methodSend, "m").taskID
		var pollers sync.WaitGroup
		for range 4 {
			relay := newRelayOn(t, stallOn, &r.storage, zap.NewNop())
			pollers.Go(func() {
				var last heard
				for ; !isTerminal(last.state); time.Sleep(time.Second) {
					callRPC(t.Context(), relay, next, methodGet, id, func(h heard) { last = h })
				}
				requireStalled(t, last, false)
			})
		}
		if pollers.Wait(); cancels.Load() != 1 {
			t.Errorf("the agent got %d cancels", cancels.Load())
		}
	})
}

func TestNoTaskIsCanceledForAStallThatCannotBeRecorded(t *testing.T) {
	withStuckAgent(t, "", stallOn, 1, func(t *testing.T, r *storageRig) {
		id := r.call(methodSend, "m").taskID
		r.fillDisk()
		for range 3 {
			if got := r.call(methodGet, id); got.state != stateWorking {
				t.Errorf("got %s", got.text)
			}
			time.Sleep(stallLimit)
		}
	})
}

func TestANewTaskDoesNotInheritTheStallOfItsID(t *testing.T) {
	withStuckAgent(t, "", stallOn, 1, func(t *testing.T, r *storageRig) {
		id := readToEnd(t, r.relay, r.serve(0), methodGet).taskID
		r.agent.restart()
		if sent, got := r.call(methodSend, "other"), r.call(methodGet, id); sent.taskID != id || got.state != stateWorking {
			t.Errorf("got %s", got.text)
		}
	})
}

func TestASubscribeThatIsNeverAnsweredStallsToo(t *testing.T) {
	withStuckAgent(t, "", stallOn, 1, func(t *testing.T, r *storageRig) {
		id, calls := r.call(methodSend, "m").taskID, new(atomic.Int64)
		requireStalled(t, r.callThrough(func(w http.ResponseWriter, request *http.Request) error {
			if calls.Add(1) > 1 {
				return r.serve(0)(w, request)
			}
			<-request.Context().Done()
			return nil
		}, methodSubscribe, id), false)
	})
}

func TestAStreamThatMovesDoesNotStallThoughItsGetsStandStill(t *testing.T) {
	var events, want []string
	for range 8 {
		events, want = append(events, "4m", writes(artifactOf("a", "x"), `,"append":true`)), append(want, "a+x")
	}
	playScenes(t, []scene{{
		config: stallOn, runs: list(opened(append(events, update("COMPLETED", ""))...)), gets: list(shows("WORKING", "")),
		want: "submitted|" + strings.Join(want, "|") + "|completed",
	}})
}

func TestAnyChangeToAPolledTaskPutsItsStallOff(t *testing.T) {
	for name, members := range map[string]string{
		"timestamp": `"status":{"state":"TASK_STATE_WORKING","timestamp":"#"}`,
		"message":   `"status":{"state":"TASK_STATE_WORKING","message":{"messageId":"m","parts":[{"text":"#"}]}}`,
		"metadata":  `"status":{"state":"TASK_STATE_WORKING","message":{"messageId":"m","metadata":{"done":"#"}}}`,
		"artifact":  `"status":{"state":"TASK_STATE_WORKING"},"artifacts":[{"artifactId":"a","parts":[{"text":"#"}]}]`,
		"history":   `"status":{"state":"TASK_STATE_WORKING"},"history":[{"messageId":"#"}]`,
	} {
		withStuckAgent(t, name, stallOn, 1, func(t *testing.T, r *storageRig) {
			began := time.Now()
			next := func(w http.ResponseWriter, request *http.Request) error {
				body, _ := io.ReadAll(request.Body)
				shown := strings.ReplaceAll(members, "#", strings.Repeat("x", int(min(time.Since(began), time.Hour)/(4*time.Minute))))
				if name == "history" && !strings.Contains(string(body), "historyLength") {
					shown = `"status":{"state":"TASK_STATE_WORKING"}`
				}
				_, err := io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"id":"`+sceneTask+`","contextId":"c",`+shown+`}}`)
				return err
			}
			for r.callThrough(next, methodGet, sceneTask).state == stateWorking && time.Since(began) < 2*time.Hour {
				time.Sleep(30 * time.Second)
			}
			if took := time.Since(began); took < time.Hour+stallLimit || took > time.Hour+2*stallLimit {
				t.Errorf("a task that moved for an hour stalled after %s", took)
			}
		})
	}
}

func TestAWaitForTheCallerDoesNotCountTowardAStall(t *testing.T) {
	withStuckAgent(t, "", stallOn, 1, func(t *testing.T, r *storageRig) {
		for _, state := range []string{"WORKING", "WORKING", "AUTH_REQUIRED", "WORKING"} {
			got := r.callThrough(func(w http.ResponseWriter, _ *http.Request) error {
				_, err := io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":`+taskOf(sceneTask, state, "", history(asked))+`}`)
				return err
			}, methodGet, sceneTask)
			if got.state != "TASK_STATE_"+state {
				t.Errorf("got %s", got.text)
			}
			if state != "WORKING" {
				time.Sleep(2 * stallLimit)
			}
		}
	})
}
