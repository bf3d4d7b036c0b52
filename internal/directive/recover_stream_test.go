package directive

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// This file has other callers of a task whose own stream is what runs it again.

// replica returns a relay of another process, on the same storage.
func (r *storageRig) replica(retry config.Retry) *Directive {
	retry.Recover = new(config.Recover)
	return newRelayOn(r.t, config.Config{Retry: &retry}, &r.storage, zap.NewNop())
}

// stream begins a streamed send. It returns the task's id, and a function that waits for the last event.
func (r *storageRig) stream(relay *Directive, lag time.Duration) (taskID string, last func() heard) {
	var latest heard
	var done sync.WaitGroup
	known := make(chan string, 1)
	done.Go(func() {
		callRPC(r.t.Context(), relay, r.serve(lag), methodStream, "fails", func(h heard) {
			if latest.text == "" {
				known <- h.taskID
			}
			latest = h
		})
	})
	return <-known, func() heard {
		done.Wait()
		return latest
	}
}

func TestAPollerOnAnotherReplicaDoesNotEndAStreamsRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		const lag = 100 * time.Millisecond
		taskID, last := r.stream(r.replica(config.Retry{}), lag)
		time.Sleep(runTime - lag/2) // The run has failed, and its stream is about to say so.
		if got := r.call(methodGet, taskID); got.state != stateWorking {
			t.Errorf("the get heard %s", got.text)
		}
		if got := last(); got.state != stateCompleted || r.agent.runs("fails") != 2 {
			t.Errorf("after %d runs, the stream ended with %s", r.agent.runs("fails"), got.text)
		}
	})
}

func TestAPollerThatLeavesDoesNotEndAStreamsRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		const lag = 200 * time.Millisecond
		taskID, last := r.stream(r.replica(config.Retry{}), lag)
		time.Sleep(runTime - lag*3/4)
		ctx, leave := context.WithTimeout(t.Context(), lag/4)
		defer leave()
		callRPC(ctx, r.relay, r.serve(0), methodGet, taskID, func(heard) {})
		if got := last(); got.state != stateCompleted {
			t.Errorf("the stream ended with %s", got.text)
		}
	})
}

func TestACancelEndsAStreamsWait(t *testing.T) {
	minute := caddy.Duration(time.Minute)
	for name, retry := range map[string]config.Retry{
		"for the backoff": {Backoff: minute, MaxBackoff: minute},
		"for the budget":  {BudgetPercent: new(0.0), BudgetFloor: new(0)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newStorageRig(t, "")
				taskID, last := r.stream(r.replica(retry), 0)
				time.Sleep(5 * time.Second)
				if got := r.call(methodCancel, taskID); got.state != stateCanceled || got.taskID != taskID {
					t.Fatalf("the cancel heard %s", got.text)
				}
				canceled := time.Now()
				got := last()
				if waited := time.Since(canceled); got.state != stateCanceled || waited > 2500*time.Millisecond || r.agent.runs("fails") != 1 {
					t.Errorf("after %v and %d runs, the stream ended with %s", waited, r.agent.runs("fails"), got.text)
				}
			})
		})
	}
}

func TestASlowCancelOnAnotherReplicaLetsNoRunStart(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id, last := r.stream(r.replica(config.Retry{}), 0)
		got := r.callThrough(r.intercept(methodCancel, cancelsSlowly(id)), methodCancel, id)
		if last(); got.state != stateCanceled || r.agent.runs("fails") != 1 {
			t.Errorf("after %d runs, the cancel heard %s", r.agent.runs("fails"), got.text)
		}
	})
}

func TestACancelThatMissedANewRunIsNotAnsweredAsDone(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id, last := r.stream(r.replica(config.Retry{}), 0)
		isFirst, slow := true, r.intercept(methodCancel, cancelsSlowly(id))
		got := r.callThrough(func(w http.ResponseWriter, request *http.Request) error {
			if isFirst { // The get that would have checked the caller.
				isFirst = false
				return responds(http.StatusServiceUnavailable, "", "")(w, request)
			}
			return slow(w, request)
		}, methodCancel, id)
		if last(); r.agent.runs("fails") != 2 || !strings.Contains(got.text, `"transient"`) {
			t.Errorf("after %d runs, the cancel heard %s", r.agent.runs("fails"), got.text)
		}
	})
}

func cancelsSlowly(id string) func(http.ResponseWriter, func(http.ResponseWriter)) {
	return func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
		time.Sleep(2 * time.Second)
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"id":"`+id+`","contextId":"c","status":{"state":"TASK_STATE_CANCELED"}}}`)
	}
}
