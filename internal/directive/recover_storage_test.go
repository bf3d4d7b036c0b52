package directive

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	logged "go.uber.org/zap/zaptest/observer"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// runTime is shorter than a stream's silence before a keep-alive.
const runTime = 500 * time.Millisecond

// storageRig is one relay before an agent whose first run of the message "fails" fails. All its other runs complete.
type storageRig struct {
	t       *testing.T
	relay   *Directive
	storage tasktest.Store
	agent   fakeAgent
	logs    *logged.ObservedLogs
}

func newStorageRig(t *testing.T, secret string) *storageRig {
	core, logs := logged.New(zap.DebugLevel)
	r := &storageRig{t: t, logs: logs}
	r.agent.plan = func(messageID string, earlier []*fakeRun) (time.Duration, string) {
		if messageID == "fails" && len(earlier) == 0 {
			return runTime, stateFailed
		}
		return runTime, stateCompleted
	}
	r.relay = newRelayOn(t, config.Config{Retry: &config.Retry{Recover: &config.Recover{Secret: secret}}}, &r.storage, zap.New(core))
	return r
}

// serve returns the way to the agent, on which each message takes lag.
func (r *storageRig) serve(lag time.Duration) caddyhttp.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) error {
		return r.agent.serve(w, request, func() bool {
			time.Sleep(lag)
			return true
		})
	}
}

// call returns the last message of the response.
func (r *storageRig) call(method, id string) (last heard) {
	callRPC(r.t.Context(), r.relay, r.serve(0), method, id, func(h heard) { last = h })
	return last
}

// poll gets a task until all its waits must have run out, and returns the states that it was in.
func (r *storageRig) poll(id string) (states []string) {
	for range 20 {
		time.Sleep(10 * time.Second)
		h := r.call(methodGet, id)
		if h.state == "" && (h.errorCode == 0 || !strings.Contains(h.text, `"transient"`)) {
			r.t.Errorf("got neither a task nor a transient error: %s", h.text)
		}
		states = append(states, h.state)
	}
	return slices.Compact(states)
}

// overwrite replaces the records of one kind.
func (r *storageRig) overwrite(kind string, change func([]byte) []byte) {
	changed := 0
	for key, value := range r.storage.Records() {
		if kindOf(key) == kind {
			r.storage.Plant(key, change(value))
			changed++
		}
	}
	if changed == 0 {
		r.t.Fatalf("there are no %s", kind)
	}
}

func (r *storageRig) fillDisk() {
	r.storage.SetHook(func(_ context.Context, operation, _ string) error {
		if operation == "store" {
			return syscall.ENOSPC
		}
		return nil
	})
}

func (r *storageRig) faultsCounted(operation string) (count float64) {
	registry := prometheus.NewRegistry()
	if err := observe.Register(registry); err != nil {
		r.t.Fatal(err)
	}
	families, err := registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := metric.GetLabel()
			if family.GetName() == "caddy_a2a_failure_storage_faults_total" && labels[0].GetValue() == r.t.Name() && labels[1].GetValue() == operation {
				count += metric.GetCounter().GetValue()
			}
		}
	}
	return count
}

func (r *storageRig) requireNothingInTheClear() {
	var texts []string
	for key, value := range r.storage.Records() {
		texts = append(texts, key, string(value))
		// JSON would put a body that is not sealed in base64.
		for field := range bytes.SplitSeq(value, []byte(`"`)) {
			decoded, _ := base64.StdEncoding.DecodeString(string(field))
			texts = append(texts, string(decoded))
		}
	}
	for _, entry := range r.logs.All() {
		texts = append(texts, fmt.Sprint(entry.Message, entry.ContextMap()))
	}
	for _, text := range texts {
		if strings.Contains(text, testPrompt) || strings.Contains(text, testCredential) || strings.Contains(text, testSecret) {
			r.t.Errorf("in the clear: %q", text)
		}
	}
}

func TestAStorageFaultStartsNoRunAndFailsNoHealthyCall(t *testing.T) {
	truncate := func(value []byte) []byte { return value[:len(value)/2] }
	for _, c := range []struct {
		name string
		// operation is the label that the fault is logged and counted under.
		operation string
		begin     func(*storageRig)
	}{
		{"a damaged alias", "decode", func(r *storageRig) { r.overwrite("aliases", truncate) }},
		{"an alias of an unknown version", "decode", func(r *storageRig) {
			r.overwrite("aliases", func(value []byte) []byte {
				return bytes.Replace(value, []byte(`"version":2`), []byte(`"version":99`), 1)
			})
		}},
		{"a damaged send", "decode", func(r *storageRig) { r.overwrite("sends", truncate) }},
		{"a full disk", "store", (*storageRig).fillDisk},
		{"a storage that hangs and ignores its context", "load", func(r *storageRig) {
			r.storage.SetHook(func(context.Context, string, string) error {
				<-r.t.Context().Done()
				return errInjected
			})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newStorageRig(t, testSecret)
				failing, earlier := r.call(methodSend, "fails").taskID, r.call(methodSend, "earlier").taskID
				time.Sleep(runTime)
				if h := r.call(methodGet, failing); h.state != stateWorking {
					t.Fatalf("the failure began no wait: %s", h.text)
				}
				countedBefore := r.faultsCounted(c.operation)
				c.begin(r)

				if states := r.poll(failing); r.agent.runs("fails") != 1 || states[len(states)-1] == stateWorking {
					t.Errorf("the failed task was run %d times, and its states were %q", r.agent.runs("fails"), states)
				}
				later := r.call(methodSend, "later")
				for name, step := range map[string]struct {
					got  heard
					want string
				}{
					"a get of an earlier task": {r.call(methodGet, earlier), stateCompleted},
					"a send":                   {later, stateSubmitted},
					"a stream":                 {r.call(methodStream, "streamed"), stateCompleted},
					"a get of a later task":    {r.call(methodGet, later.taskID), stateCompleted},
					"a cancel":                 {r.cancelALongRun(), stateCanceled},
				} {
					if step.got.state != step.want {
						t.Errorf("%s got %s, want %s", name, step.got.text, step.want)
					}
				}
				if r.agent.runs("later") != 1 || r.agent.runs("streamed") != 1 {
					t.Error("a healthy task was not run exactly once")
				}
				if r.faultsCounted(c.operation) == countedBefore {
					t.Error("the fault was not counted")
				}
				if r.logs.FilterLevelExact(zap.ErrorLevel).FilterField(zap.String("operation", c.operation)).Len() == 0 {
					t.Errorf("the fault was not logged: %v", r.logs.All())
				}
				r.requireNothingInTheClear()
			})
		})
	}
}

func (r *storageRig) cancelALongRun() heard {
	r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Hour, stateCompleted }
	return r.call(methodCancel, r.call(methodSend, "long").taskID)
}

func TestAStreamIsNotRunAgainWhileTheDiskIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, testSecret)
		r.fillDisk()
		if h := r.call(methodStream, "fails"); r.agent.runs("fails") != 1 || !strings.Contains(h.text, `"transient"`) {
			t.Errorf("after %d runs, the stream ended with %s", r.agent.runs("fails"), h.text)
		}
	})
}

func TestNoPromptOrCredentialIsStoredOrLogged(t *testing.T) {
	for _, c := range []struct {
		name, secret string
		// records is the number in the storage during a wait.
		records int
	}{{"with a secret", testSecret, 4}, {"without one", "", 3}} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newStorageRig(t, c.secret)
				id := r.call(methodSend, "fails").taskID
				time.Sleep(runTime)
				if r.call(methodGet, id); len(r.storage.Records()) != c.records {
					t.Errorf("got the records %q, want %d", r.storage.Records(), c.records)
				}
				r.requireNothingInTheClear()
				if states := r.poll(id); !slices.Equal(states, []string{stateWorking, stateCompleted}) || r.agent.runs("fails") != 2 {
					t.Errorf("got the states %q in %d runs", states, r.agent.runs("fails"))
				}
				r.requireNothingInTheClear()
			})
		})
	}
}

func TestALastingFailureDoesNotWaitForAWriteThatHangs(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return runTime, stateOutOfCredit }
		id := r.call(methodSend, "any").taskID
		time.Sleep(time.Second)
		mended := make(chan struct{})
		r.storage.SetHook(func(_ context.Context, operation, _ string) error {
			if operation == "store" {
				<-mended
			}
			return nil
		})
		asked := time.Now()
		if got := r.call(methodGet, id); got.state != stateFailed || time.Since(asked) > time.Second/2 {
			t.Errorf("after %v, a get heard %s", time.Since(asked), got.text)
		}
		close(mended)
	})
}

func TestAHealthyCallWaitsOnlyOnceForAStoreThatHangs(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		mended := make(chan struct{})
		defer close(mended)
		r.storage.SetHook(func(context.Context, string, string) error {
			<-mended
			return errInjected
		})
		began := time.Now()
		sent := r.call(methodSend, inContext("any", "conversation"))
		if sent.state != stateSubmitted || time.Since(began) > time.Second {
			t.Errorf("after %v, a send heard %s", time.Since(began), sent.text)
		}
		began = time.Now()
		if got := r.call(methodGet, sent.taskID); got.state != stateCompleted || time.Since(began) > time.Second {
			t.Errorf("after %v, a get heard %s", time.Since(began), got.text)
		}
	})
}
