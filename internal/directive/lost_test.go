package directive

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
)

// forget is a restart of an agent whose ids do not repeat.
func (a *fakeAgent) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.byID)
}

func (r *storageRig) getAsAStranger(id string) heard {
	w := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, "/", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"`+id+`"}}`))
	request.Header.Set("Authorization", "Bearer another")
	_ = r.relay.ServeHTTP(w, caddyhttp.PrepareRequest(request, caddy.NewReplacer(), w, new(caddyhttp.Server)), r.serve(0))
	return hear(w.Body.String())
}

// lose returns the id of a task that was polled, and that the agent has then lost.
func (r *storageRig) lose() (id string) {
	id = r.call(methodSend, "m").taskID
	time.Sleep(5 * time.Second)
	r.call(methodGet, id)
	r.agent.forget()
	return id
}

func TestALostTaskIsInternalForItsSenderAlone(t *testing.T) {
	for _, method := range []string{methodGet, methodSubscribe} {
		withStuckAgent(t, method, recoverOn, 1, func(t *testing.T, r *storageRig) {
			id := r.lose()
			for range 2 {
				if got := r.getAsAStranger(id); got.errorCode != codeNotFound || !strings.Contains(got.text, "invalid-request") {
					t.Errorf("a stranger got %s", got.text)
				}
				got := r.call(method, id)
				if got.state != stateFailed || got.taskID != id || got.contextID != r.agent.run("m", 1).contextID || !strings.Contains(got.text, `"internal","outcome":"unknown"`) {
					t.Errorf("the sender got %s", got.text)
				}
				time.Sleep(time.Minute)
			}
			if r.agent.runs("m") != 1 {
				t.Error("it was run again")
			}
		})
	}
}

func TestALostTaskIsRunAgainIfThatIsHarmless(t *testing.T) {
	for _, method := range []string{methodGet, methodSubscribe} {
		withStuckAgent(t, method, idempotentOn, 1, func(t *testing.T, r *storageRig) {
			id := r.lose()
			for range 10 {
				if time.Sleep(time.Second); r.getAsAStranger(id).errorCode != codeNotFound || r.agent.runs("m") != 1 {
					t.Fatal("a stranger saw the task, or set it off")
				}
			}
			got := r.call(method, id)
			for ; got.state == stateWorking; got = r.call(method, id) {
				time.Sleep(time.Second)
			}
			if got.state != stateCompleted || got.taskID != id || got.contextID != r.agent.run("m", 1).contextID || r.agent.runs("m") != 2 {
				t.Errorf("after %d runs, got %s", r.agent.runs("m"), got.text)
			}
			if r.agent.forget(); r.call(methodGet, id).errorCode != codeNotFound {
				t.Error("a task that had ended was taken for lost")
			}
		})
	}
}

func TestATaskWhoseEndWasShownIsNotLost(t *testing.T) {
	for name, isOtherReplica := range map[string]bool{"here": false, "by another replica": true} {
		withStuckAgent(t, name, idempotentOn, 0, func(t *testing.T, r *storageRig) {
			id, home := r.call(methodSend, "m").taskID, r.relay
			if time.Sleep(5 * time.Second); isOtherReplica {
				r.relay = newRelayOn(t, idempotentOn, &r.storage, zap.NewNop())
			}
			if got := r.call(methodGet, id); got.state != stateCompleted {
				t.Fatalf("got %s", got.text)
			}
			r.agent.forget()
			if r.relay = home; r.call(methodGet, id).errorCode != codeNotFound {
				t.Error("it was taken for lost")
			}
		})
	}
}

func TestALostTaskThatAwaitsARunCanBeCanceled(t *testing.T) {
	withStuckAgent(t, "", idempotentOn, 1, func(t *testing.T, r *storageRig) {
		id := r.lose()
		if got := r.call(methodGet, id); got.state != stateWorking {
			t.Fatalf("got %s", got.text)
		}
		for _, method := range []string{methodCancel, methodGet, methodGet} {
			if got := r.call(method, id); got.state != stateCanceled || r.agent.runs("m") != 1 {
				t.Errorf("%s got %s, after %d runs", method, got.text, r.agent.runs("m"))
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestALostTaskStartsNoRunThatWasDueUnlessThatIsHarmless(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.agent.forget()
		time.Sleep(5 * time.Second)
		if got := r.call(methodGet, id); got.state != stateFailed || r.agent.runs("fails") != 1 {
			t.Errorf("got %s", got.text)
		}
	})
}

func TestATaskThatItsStoreDoesNotHaveYetIsNotLost(t *testing.T) {
	withStuckAgent(t, "", idempotentOn, 1, func(t *testing.T, r *storageRig) {
		id, began := r.call(methodSend, "m").taskID, time.Now()
		got := r.callThrough(r.intercept(methodGet, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			if time.Since(began) > 500*time.Millisecond {
				agent(w)
			} else {
				_, _ = w.Write([]byte(`{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"Task not found"}}`))
			}
		}), methodGet, id)
		if time.Sleep(time.Minute); got.state != stateWorking || r.call(methodGet, id).state != stateWorking || r.agent.runs("m") != 1 {
			t.Errorf("after %d runs, got %s", r.agent.runs("m"), got.text)
		}
	})
}
