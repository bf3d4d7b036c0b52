package directive

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage/deduplicate"
)

const (
	longID   = "a-message-id-that-is-long"
	testKey  = "a-key-of-more-than-16"
	slowTime = 2 * time.Minute
)

func withKey(messageID, key string) string {
	return messageID + ` "metadata":{"a2a-rust.com/idempotency-key":` + key + `},`
}

var (
	keyed          = withKey(longID, `"`+testKey+`"`)
	dedupeOn       = config.Config{Deduplicate: new(config.Deduplicate)}
	dedupeRecovers = config.Config{Deduplicate: new(config.Deduplicate), Retry: &config.Retry{Recover: &config.Recover{Secret: testSecret}}}
	dedupeHarmless = config.Config{Deduplicate: new(config.Deduplicate), Retry: &config.Retry{Attempts: 1, Idempotent: true}}
	sendMethods    = []string{methodSend, methodBlocking, methodStream}
	bothKinds      = map[string]string{"keyed": keyed, "unkeyed": longID}
)

// withSlowAgent has each run take slowTime, and the first of each message end in the outcomes given.
func withSlowAgent(t *testing.T, name string, c config.Config, test func(*testing.T, *storageRig), outcomes ...string) {
	withStuckAgent(t, name, c, 0, func(t *testing.T, r *storageRig) {
		r.agent.plan = func(_ string, earlier []*fakeRun) (time.Duration, string) {
			if len(earlier) < len(outcomes) {
				return slowTime, outcomes[len(earlier)]
			}
			return slowTime, stateCompleted
		}
		test(t, r)
	})
}

func (r *storageRig) requireRuns(want int) {
	r.t.Helper()
	if got := r.agent.runs(longID); got != want {
		r.t.Errorf("the agent had %d runs, want %d", got, want)
	}
}

func (r *storageRig) requireHeard(got heard, state string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got.text, part) {
			state = "a text with " + part
		}
	}
	if got.state != state || got.text == "" {
		r.t.Errorf("got %s, want %s", got.text, state)
	}
}

// leaveAfter makes a call whose caller gives up.
func (r *storageRig) leaveAfter(patience time.Duration, method, message string) {
	ctx, leave := context.WithTimeout(r.t.Context(), patience)
	relay := r.relay
	go func() {
		defer leave()
		callRPC(ctx, relay, r.serve(0), method, message, func(heard) {})
	}()
	time.Sleep(patience + time.Second)
}

func TestARepeatIsAnsweredInItsOwnManner(t *testing.T) {
	for kind, message := range bothKinds {
		for _, first := range sendMethods {
			for _, second := range sendMethods {
				withSlowAgent(t, kind+" "+first+" "+second, dedupeOn, func(t *testing.T, r *storageRig) {
					r.leaveAfter(5*time.Second, first, message)
					r.relay = newRelayOn(t, dedupeOn, &r.storage, zap.NewNop())
					want := stateCompleted
					if second == methodSend && first != methodBlocking {
						want = stateWorking
					}
					r.requireHeard(r.call(second, message), want, r.agent.run(longID, 1).id)
					time.Sleep(23 * time.Hour)
					r.requireHeard(r.call(second, message), stateCompleted)
					r.requireRuns(1)
					for key, value := range r.storage.Records() {
						for _, secret := range []string{testKey, testPrompt, testCredential, longID} {
							if strings.Contains(key+string(value), secret) {
								t.Errorf("%s has %s", key, secret)
							}
						}
					}
					time.Sleep(2 * time.Hour)
					r.call(second, message)
					r.requireRuns(2)
				})
			}
		}
	}
}

func TestAFailureHoldsAKeyAndReleasesAnyOtherClaim(t *testing.T) {
	for kind, message := range bothKinds {
		for _, method := range sendMethods {
			for _, outcome := range []string{stateFailed, stateCanceled} {
				withSlowAgent(t, kind+" "+method+" "+outcome, dedupeOn, func(_ *testing.T, r *storageRig) {
					var early sync.WaitGroup
					early.Go(func() { r.call(method, message) })
					time.Sleep(time.Second)
					for range 5 {
						early.Go(func() { r.requireHeard(r.call(methodBlocking, message), outcome) })
					}
					early.Wait()
					r.requireRuns(1)
					if got := r.call(methodBlocking, message); kind == "keyed" {
						r.requireHeard(got, outcome)
						r.requireRuns(1)
					} else {
						r.requireHeard(got, stateCompleted)
						r.requireRuns(2)
					}
				}, outcome)
			}
		}
	}
}

func TestARepeatSeesARecoveredTaskUnderItsPublicID(t *testing.T) {
	for kind, message := range bothKinds {
		for _, first := range []string{methodSend, methodBlocking} {
			for _, second := range []string{methodBlocking, methodStream} {
				withSlowAgent(t, kind+" "+first+" "+second, dedupeRecovers, func(_ *testing.T, r *storageRig) {
					r.leaveAfter(slowTime, first, message)
					public := map[string]int{methodSend: 1, methodBlocking: 2}[first]
					got := r.call(second, message)
					r.requireHeard(got, stateCompleted, r.agent.run(longID, public).id)
					r.requireRuns(2)
				}, stateFailed)
			}
		}
	}
}

func TestWhichSendsAreTheSame(t *testing.T) {
	const budget = `"a2a-rust.com/budget":{"remainingMs":%d}`
	for name, c := range map[string]struct {
		first, second string
		isSame        bool
	}{
		"another order":   {longID + ` "metadata":{"a":1,"b":[{"c":"é"}]},`, longID + ` "metadata": {"b":[{"c":"\u00e9"}], "a":1},`, true},
		"less time left":  {longID + fmt.Sprintf(` "metadata":{`+budget+`},`, 900_000), longID + fmt.Sprintf(` "metadata":{`+budget+`},`, 800_000), true},
		"swapped values":  {longID + ` "metadata":{"a":1,"b":2},`, longID + ` "metadata":{"a":2,"b":1},`, false},
		"another type":    {longID + ` "metadata":{"a":1},`, longID + ` "metadata":{"a":"1"},`, false},
		"another context": {longID + ` "contextId":"a",`, longID + ` "contextId":"b",`, false},
		"a short id":      {"short", "short", false},
		"another key":     {keyed, withKey(longID, `"`+testKey+`2"`), false},
	} {
		withSlowAgent(t, name, dedupeOn, func(t *testing.T, r *storageRig) {
			if first, second := r.call(methodSend, c.first), r.call(methodSend, c.second); (first.taskID == second.taskID) != c.isSame || second.taskID == "" {
				t.Errorf("got %s and %s", first.text, second.text)
			}
		})
	}
}

func TestABadKeyRunsNothing(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(t *testing.T, r *storageRig) {
		for _, key := range []string{`"short"`, `"` + testKey + ` "`, `"` + strings.Repeat("k", 256) + `"`, `"` + strings.Repeat("k", 5000) + `"`, `1234567890123456789`, `null`, `{}`} {
			for _, method := range sendMethods {
				r.requireHeard(r.call(method, withKey(longID, key)), "", "-32602", "16 to 255", "invalid-request")
			}
		}
		r.requireRuns(0)
		r.call(methodSend, keyed)
		r.requireHeard(r.call(methodSend, withKey("another", `"`+testKey+`"`)), "", "-32602", "another messageId")
		r.agent.forget()
		r.requireHeard(r.call(methodSend, keyed), "", "-32001")
		if r.requireRuns(1); r.agent.runs("another") != 0 {
			t.Error("the other message was run")
		}
	})
}

// counting is an agent that answers every send in one way.
func counting(sends *atomic.Int64, answer execution) caddyhttp.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		sends.Add(1)
		return answer(w, r)
	}
}

func TestWhatASendThatNamedNoTaskLeaves(t *testing.T) {
	const reply = `{"jsonrpc":"2.0","id":1,"result":{"message":{"messageId":"r","taskId":"none","role":"ROLE_AGENT","parts":[{"text":"Hello"}]}}}`
	lost := func(http.ResponseWriter, *http.Request) error { return caddyhttp.Error(http.StatusBadGateway, io.EOF) }
	for name, c := range map[string]struct {
		config config.Config
		answer execution
		sends  int64
		want   string
	}{
		"a message":          {dedupeOn, responds(http.StatusOK, "", reply), 1, "Hello"},
		"a streamed message": {dedupeOn, streams(sse(reply)), 1, "Hello"},
		"an error":           {dedupeOn, responds(http.StatusOK, "", `{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"Broken"}}`), 3, "Broken"},
		"a refusal":          {dedupeOn, responds(http.StatusUnauthorized, "", "Who?"), 3, "Who?"},
		"no upstream": {dedupeOn, func(http.ResponseWriter, *http.Request) error {
			return caddyhttp.Error(http.StatusServiceUnavailable, io.EOF)
		}, 3, "transient"},
		"a lost answer":        {dedupeOn, lost, 1, `"internal","outcome":"unknown"`},
		"a gateway's timeout":  {dedupeOn, responds(http.StatusGatewayTimeout, "", "Late"), 1, `"internal","outcome":"unknown"`},
		"lost, and idempotent": {dedupeHarmless, lost, 3, "transient"},
	} {
		for kind, message := range bothKinds {
			withSlowAgent(t, name+" "+kind, c.config, func(t *testing.T, r *storageRig) {
				var sends atomic.Int64
				next := counting(&sends, c.answer)
				r.callThrough(next, methodStream, message)
				r.requireHeard(r.callThrough(next, methodBlocking, message), "", c.want)
				r.requireHeard(r.callThrough(next, methodStream, message), "", c.want)
				if records := len(r.storage.Records()); sends.Load() != c.sends || (records == 0) != (c.sends == 3) {
					t.Errorf("the agent had %d sends, and there are %d records", sends.Load(), records)
				}
				if r.relay = newRelayOn(t, c.config, &r.storage, zap.NewNop()); c.want == "Hello" {
					r.requireHeard(r.callThrough(next, methodSend, message), "", "no longer available", `"internal"`)
				}
			})
		}
	}
}

func TestWithTheStoreDownOnlyASendWithNoKeyRuns(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(_ *testing.T, r *storageRig) {
		r.fillDisk()
		r.requireHeard(r.call(methodSend, keyed), "", "transient")
		r.requireRuns(0)
		r.requireHeard(r.call(methodSend, longID), stateSubmitted)
		r.storage.SetHook(nil)
		r.requireHeard(r.call(methodSend, keyed), stateSubmitted)
		r.requireRuns(2)
	})
}

func TestASendGoesOnWithoutItsCallerOnlySoLong(t *testing.T) {
	withDeadline := config.Config{Deduplicate: new(config.Deduplicate), Deadline: caddy.Duration(time.Hour)}
	for limit, c := range map[time.Duration]config.Config{deduplicate.DefaultDetachedLimit: dedupeOn, time.Hour: withDeadline} {
		withStuckAgent(t, limit.String(), c, 1, func(t *testing.T, r *storageRig) {
			ctx, leave := context.WithTimeout(t.Context(), time.Second)
			defer leave()
			began := time.Now()
			callRPC(ctx, r.relay, r.serve(0), methodBlocking, keyed, func(heard) {})
			if took := time.Since(began); took < limit || took > limit+2*time.Second {
				t.Errorf("it went on for %s", took)
			}
			r.requireHeard(r.call(methodBlocking, keyed), "", `"internal","outcome":"unknown"`)
			r.requireRuns(1)
		})
	}
}

func TestOnlySoManySendsGoOnWithoutTheirCallers(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(t *testing.T, r *storageRig) {
		ctx, leave := context.WithTimeout(t.Context(), time.Second)
		defer leave()
		var ended atomic.Int64
		for i := range 1010 {
			go func() {
				callRPC(ctx, r.relay, r.serve(0), methodBlocking, fmt.Sprint(longID, i), func(heard) {})
				ended.Add(1)
			}()
		}
		if time.Sleep(3 * time.Second); ended.Load() != 10 {
			t.Errorf("%d sends were given up", ended.Load())
		}
		time.Sleep(slowTime)
	})
}

func TestAStreamedRepeatOfAContinuingSendEndsWhenItsTaskWaits(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(_ *testing.T, r *storageRig) {
		message := keyed + `"taskId":"` + sceneTask + `",`
		r.requireHeard(r.call(methodBlocking, message), "TASK_STATE_INPUT_REQUIRED")
		r.requireHeard(r.call(methodStream, message), "TASK_STATE_INPUT_REQUIRED")
		r.requireRuns(1)
	}, "TASK_STATE_INPUT_REQUIRED")
}

func TestAContinuingStreamThatAsksAgainAtOnceNamesItsTask(t *testing.T) {
	const envelope = `{"jsonrpc":"2.0","id":1,"result":%s}`
	waiting := taskOf(sceneTask, "INPUT_REQUIRED", said("Which?"))
	asTask := streams(sse(fmt.Sprintf(envelope, `{"task":`+waiting+`}`)))
	asUpdate := streams(sse(fmt.Sprintf(envelope, `{"statusUpdate":{"taskId":"`+sceneTask+`","contextId":"c",`+status("INPUT_REQUIRED", said("Which?"))+`}}`)))
	for name, answer := range map[string]execution{"a task": asTask, "an update": asUpdate, "an update and a cut": thenCut(asUpdate)} {
		withSlowAgent(t, name, dedupeOn, func(_ *testing.T, r *storageRig) {
			message := keyed + `"taskId":"` + sceneTask + `",`
			r.callThrough(caddyhttp.HandlerFunc(answer), methodStream, message)
			get := caddyhttp.HandlerFunc(responds(http.StatusOK, "", fmt.Sprintf(envelope, waiting)))
			for _, method := range sendMethods {
				r.requireHeard(r.callThrough(get, method, message), "TASK_STATE_INPUT_REQUIRED", "Which?")
			}
		})
	}
}

func TestAnExitEndsEveryRepeatThatAwaitsARecovery(t *testing.T) {
	c := config.Config{Deduplicate: new(config.Deduplicate), Retry: slowBackoff.Retry}
	for _, method := range []string{methodBlocking, methodStream} {
		withSlowAgent(t, method, c, func(t *testing.T, r *storageRig) {
			exiting, around := make(chan struct{}), newDependencies(t, &r.storage, zap.NewNop())
			around.Exiting = exiting
			r.relay = newRelayIn(t, c, around)
			r.call(methodSend, keyed)
			time.Sleep(slowTime)
			ctx, leave := context.WithTimeout(t.Context(), time.Hour)
			defer leave()
			time.AfterFunc(time.Second, func() { close(exiting) })
			began, last := time.Now(), heard{}
			callRPC(ctx, r.relay, r.serve(0), method, keyed, func(h heard) { last = h })
			if took := time.Since(began); took > 5*time.Second || last.errorCode == 0 {
				t.Errorf("after %s, it ended with %s", took, last.text)
			}
			r.requireRuns(1)
		}, stateFailed)
	}
}

func TestOneMessageToSeveralAgentsReachesEach(t *testing.T) {
	withSlowAgent(t, "", dedupeOn, func(t *testing.T, r *storageRig) {
		var sends atomic.Int64
		next := counting(&sends, responds(http.StatusOK, "", `{"message":`+said("Hello")+`}`))
		for _, c := range []struct {
			host, stripped, path string
			sends                int64
		}{
			{"a.test", "", "/message:send", 1}, {"b.test", "", "/message:send", 2}, {"A.test:8443", "", "/message:stream", 2},
			{"a.test", "/one", "/message:send", 3}, {"a.test", "/two", "/message:send", 4}, {"a.test", "/two", "/message:stream", 4},
		} {
			w, body := httptest.NewRecorder(), strings.NewReader(`{"message":{"messageId":"`+longID+`","role":"ROLE_USER","parts":[{"text":"go"}]}}`)
			ctx, end := context.WithCancel(t.Context())
			request := httptest.NewRequestWithContext(ctx, http.MethodPost, c.stripped+c.path, body)
			request.Host = c.host
			request = caddyhttp.PrepareRequest(request, caddy.NewReplacer(), w, new(caddyhttp.Server))
			request.URL.Path, request.RequestURI = c.path, c.path // as handle_path does
			if err := r.relay.ServeHTTP(w, request, next); err != nil || sends.Load() != c.sends {
				t.Errorf("after %v, there were %d sends: %v", c, sends.Load(), err)
			}
			end()
		}
	})
}
