package directive

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// outage makes each run that starts before it ends fail soon, and each later one take 12 s.
func (r *storageRig) outage(lasts time.Duration) (ends time.Time) {
	ends = time.Now().Add(lasts)
	r.agent.plan = func(string, []*fakeRun) (time.Duration, string) {
		if time.Now().Before(ends) {
			return 100 * time.Millisecond, stateFailed
		}
		return 12 * time.Second, stateCompleted
	}
	return ends
}

// finish sends a message, and returns the last that its caller hears of the task.
func (r *storageRig) finish(relay *Directive, method, message string) (last heard) {
	note := func(h heard) { last = h }
	callRPC(r.t.Context(), relay, r.serve(0), method, message, note)
	for id := last.taskID; method == methodSend && !isTerminal(last.state) && id != ""; {
		time.Sleep(time.Second)
		callRPC(r.t.Context(), relay, r.serve(0), methodGet, id, note)
	}
	return last
}

// finishAll returns how many of the messages, which are sent at once, complete.
func (r *storageRig) finishAll(relay *Directive, method string, messages []string) (completed int) {
	states := make([]string, len(messages))
	var callers sync.WaitGroup
	for i, message := range messages {
		callers.Go(func() { states[i] = r.finish(relay, method, message).state })
	}
	callers.Wait()
	return len(slices.DeleteFunc(states, func(state string) bool { return state != stateCompleted }))
}

func numbered(format string, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf(format, i))
	}
	return all
}

func TestTheQueueMovesOnceAnOutageHasEnded(t *testing.T) {
	for _, method := range []string{methodStream, methodSend} {
		synctest.Test(t, func(t *testing.T) {
			r := newStorageRig(t, "")
			r.outage(5 * time.Second)
			if got := r.finishAll(r.replica(config.Retry{MaxWait: caddy.Duration(30 * time.Second)}), method, numbered("m%d", 60)); got != 60 {
				t.Errorf("%s: %d of 60 completed", method, got)
			}
		})
	}
}

func TestAWaitingTaskWaitsForASlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		ends := r.outage(time.Second).Add(15 * time.Second)
		r.storage.SetHook(func(_ context.Context, operation, _ string) error {
			if operation == "store" && time.Now().Before(ends) {
				time.Sleep(3 * time.Second)
			}
			return nil
		})
		messages := numbered("m%d", 200)
		if got := r.finishAll(r.relay, methodStream, messages); got != len(messages) {
			t.Errorf("%d of %d completed", got, len(messages))
		}
		for _, message := range messages {
			if got := r.call(methodGet, r.agent.run(message, 1).id); got.state != stateCompleted {
				t.Fatalf("a later get heard %s", got.text)
			}
		}
	})
}

func TestANewRunIsRecordedOnceTheStoreIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		plan := r.agent.plan
		r.agent.plan = func(messageID string, earlier []*fakeRun) (time.Duration, string) {
			if len(earlier) == 1 {
				r.fillDisk()
				time.AfterFunc(20*time.Second, func() { r.storage.SetHook(nil) })
			}
			return plan(messageID, earlier)
		}
		end := r.call(methodStream, "fails")
		if got := r.call(methodGet, end.taskID); end.state != stateCompleted || got.state != stateCompleted {
			t.Errorf("the stream ended with %s, and a get heard %s", end.text, got.text)
		}
	})
}

func TestEachRunHasAFreshContextAndTheCallerKeepsTheFirst(t *testing.T) {
	for _, method := range []string{methodStream, methodSend} {
		synctest.Test(t, func(t *testing.T) {
			r := newStorageRig(t, "")
			end := r.finish(r.relay, method, "fails")
			first, second := r.agent.run("fails", 1), r.agent.run("fails", 2)
			if end.state != stateCompleted || end.contextID != first.contextID || second.contextID == first.contextID {
				t.Fatalf("%s: the runs had the contexts %s and %s, and the caller heard %s", method, first.contextID, second.contextID, end.text)
			}
			for _, later := range []string{methodStream, methodSend} {
				// Another replica takes the later turn.
				turn := r.finish(r.replica(config.Retry{}), later, fmt.Sprintf(`%s "contextId":%q,`, later, first.contextID))
				got := r.call(methodGet, turn.taskID)
				if at := r.agent.run(later, 1).contextID; at != second.contextID || turn.contextID != first.contextID || got.contextID != first.contextID {
					t.Errorf("%s: a later turn ran in %s; its caller heard %s, and then %s", method, at, turn.text, got.text)
				}
			}
		})
	}
}

func TestAMessageThatNamesAContextIsAcceptedTwiceAtMost(t *testing.T) {
	const message = `m "contextId":"ours",`
	for name, c := range map[string]struct {
		config config.Config
		method string
		runs   int
	}{
		"streamed": {recoverOn, methodStream, 2}, "polled": {recoverOn, methodSend, 2}, "under plain retry": {retryOn, methodStream, 2},
		"idempotent": {config.Config{Retry: &config.Retry{Attempts: 4, Idempotent: true, Recover: new(config.Recover)}}, methodStream, 4},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newStorageRig(t, "")
			r.outage(time.Hour)
			if end := r.finish(newTestRelay(t, c.config), c.method, message); end.state != stateFailed || r.agent.runs("m") != c.runs {
				t.Errorf("%s: after %d runs, the caller heard %s", name, r.agent.runs("m"), end.text)
			}
		})
	}
	unavailable := responds(http.StatusServiceUnavailable, "", "")
	playScenes(t, []scene{{
		name: "a refusal does not count", config: recoverOn, body: `{"message":{"contextId":"c"}}`, want: "submitted|completed",
		runs: list(unavailable, opened(failsAtOnce), unavailable, unavailable, streams(opens("the-last-run-of-the-scene"), update("COMPLETED", ""))),
	}})
}

func TestAConversationWaitsOutAnOutageThatOthersProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		r.outage(20 * time.Second)
		messages := append(numbered("fresh%d", 5), numbered(`turn%d "contextId":"ours",`, 20)...)
		if got := r.finishAll(r.relay, methodStream, messages); got != len(messages) {
			t.Errorf("%d of %d completed", got, len(messages))
		}
		for _, message := range messages[5:] {
			if id, _, _ := strings.Cut(message, " "); r.agent.runs(id) != 2 {
				t.Errorf("%s had %d runs", id, r.agent.runs(id))
			}
		}
	})
}

func inContext(messageID, contextID string) string {
	return messageID + ` "contextId":"` + contextID + `",`
}

func TestNoTurnRepointsAContextAlias(t *testing.T) {
	small := recoverOn
	small.MaxBuffer = 64 << 10
	for name, turn := range map[string]func(r *storageRig, contextID string){
		"another caller's, to whom the agent gives a fresh context": func(r *storageRig, contextID string) {
			r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
				_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"task-of-caller-B-000001","contextId":"B","status":{"state":"TASK_STATE_COMPLETED"}}}}`)
			}), methodSend, inContext("B", contextID))
		},
		"one that is too large to map": func(r *storageRig, contextID string) {
			r.call(methodSend, inContext("large", contextID)+`"metadata":{"x":"`+strings.Repeat("x", 200<<10)+`"},`)
		},
	} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.relay = newTestRelay(t, small)
			contextID := r.finish(r.relay, methodStream, "fails").contextID
			turn(r, contextID)
			r.call(methodSend, inContext("next", contextID))
			if got, want := r.agent.run("next", 1).contextID, r.agent.run("fails", 2).contextID; got != want {
				t.Errorf("after %s, the next ran in %s, want %s", name, got, want)
			}
		})
	}
}

func TestASlowTurnDoesNotUndoALaterRunsAlias(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.agent.plan = func(messageID string, earlier []*fakeRun) (time.Duration, string) {
			if messageID == "fails" && len(earlier) < 2 {
				return runTime, stateFailed
			}
			return runTime, stateCompleted
		}
		_, last := r.stream(r.relay, 0)
		for synctest.Wait(); r.agent.runs("fails") < 2; synctest.Wait() {
			time.Sleep(100 * time.Millisecond)
		}
		contextID := r.agent.run("fails", 1).contextID
		r.callThrough(r.serve(20*time.Second), methodSend, inContext("slow", contextID))
		last()
		r.call(methodSend, inContext("next", contextID))
		if got, want := r.agent.run("next", 1).contextID, r.agent.run("fails", 3).contextID; got != want {
			t.Errorf("the next turn ran in %s, want %s", got, want)
		}
	})
}

func TestAReaderThatCannotRunATaskKeepsItsLimit(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return runTime, stateFailed }
		around := newDependencies(t, &r.storage, zap.NewNop())
		own := newRelayIn(t, recoverOn, around)
		around.Route = func() string { return "other" }
		other := newRelayIn(t, recoverOn, around)
		r.relay = own
		id := r.call(methodSend, inContext("pay", "conversation")).taskID
		for range 100 {
			for _, r.relay = range []*Directive{other, own} {
				time.Sleep(time.Second)
				r.call(methodGet, id)
			}
		}
		if runs := r.agent.runs("pay"); runs != 2 {
			t.Errorf("it was accepted %d times", runs)
		}
	})
}
