package directive

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

const tenSecondsLeft = ` "metadata":{"a2a-rust.com/budget":{"remainingMs":10000}},`

func TestLimitsBindPolledTasks(t *testing.T) {
	withDeadline := recoverOn
	withDeadline.Deadline = caddy.Duration(10 * time.Second)
	for name, c := range map[string]struct {
		config  config.Config
		members string
		// The first poll comes after firstPoll, and the next after pause.
		firstPoll, pause time.Duration
	}{
		"deadline":                       {withDeadline, "", time.Second, 10 * time.Second},
		"remainingMs":                    {recoverOn, tenSecondsLeft, time.Second, 10 * time.Second},
		"max_wait":                       {recoverOn, "", time.Second, 50 * time.Minute},
		"max_wait before the first poll": {recoverOn, "", 50 * time.Minute, 2 * time.Second},
	} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.relay = newTestRelay(t, c.config)
			id := r.call(methodSend, "fails"+c.members).taskID
			time.Sleep(c.firstPoll)
			r.call(methodGet, id)
			time.Sleep(c.pause)
			got := r.call(methodGet, id)
			if synctest.Wait(); got.state != stateFailed || r.agent.runs("fails") != 1 {
				t.Errorf("%s: after %d runs, a get heard %s", name, r.agent.runs("fails"), got.text)
			}
		})
	}
}

func TestANewRunIsToldWhatIsLeftOfRemainingMs(t *testing.T) {
	for _, method := range []string{methodStream, methodSend} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.finish(r.relay, method, "fails"+tenSecondsLeft)
			first, second := r.agent.run("fails", 1), r.agent.run("fails", 2)
			got := gjson.Get(second.request, `params.message.metadata.a2a-rust\.com/budget.remainingMs`).Int()
			if want := (10*time.Second - second.began.Sub(first.began)).Milliseconds(); got != want {
				t.Errorf("%s: got %d, want %d", method, got, want)
			}
		})
	}
}

var slowBackoff = config.Config{Retry: &config.Retry{Backoff: caddy.Duration(20 * time.Second), Recover: &config.Recover{Secret: testSecret}}}

func TestAnExitEndsOpenWaitsAndLeavesPolledTasksToOthers(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.agent.plan = func(_ string, earlier []*fakeRun) (time.Duration, string) {
			return runTime, []string{stateFailed, stateCompleted}[len(earlier)]
		}
		exiting, around := make(chan struct{}), newDependencies(t, &r.storage, zap.NewNop())
		around.Exiting = exiting
		r.relay = newRelayIn(t, slowBackoff, around)
		plain := newRelayIn(t, config.Config{Retry: &config.Retry{Backoff: slowBackoff.Retry.Backoff}}, around)

		polled, ends := r.call(methodSend, "polled").taskID, make(chan heard, 3)
		go func() { ends <- r.finish(r.relay, methodStream, "streamed") }()
		go func() { ends <- r.finish(plain, methodStream, "plain") }()
		time.Sleep(time.Second)
		go func() { ends <- r.call(methodSubscribe, polled) }()
		time.Sleep(time.Second)
		close(exiting)
		exited := time.Now()
		for range cap(ends) {
			if got := <-ends; !strings.Contains(got.text, `"transient"`) || time.Since(exited) > 2*time.Second {
				t.Errorf("after %v, a call ended with %s", time.Since(exited), got.text)
			}
		}
		time.Sleep(30 * time.Second)
		got := r.call(methodGet, polled)
		if synctest.Wait(); got.state != stateWorking || r.agent.runs("polled")+r.agent.runs("streamed")+r.agent.runs("plain") != 3 {
			t.Errorf("a run started, or a get heard %s", got.text)
		}
		r.relay = newRelayOn(t, slowBackoff, &r.storage, zap.NewNop())
		if states := r.poll(polled); !slices.Equal(states, []string{stateWorking, stateCompleted}) {
			t.Errorf("the next process showed the states %q", states)
		}
	})
}

func TestAReloadToOneAttemptStartsNoRunAndKeepsTheAliases(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		around := newDependencies(t, &r.storage, zap.NewNop())
		r.relay = newRelayIn(t, slowBackoff, around)
		recovered := r.finish(r.relay, methodStream, "fails").taskID
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return runTime, stateFailed }
		old, polled, end := r.relay, r.call(methodSend, "polled").taskID, make(chan heard)
		go func() { end <- r.finish(old, methodStream, "streamed") }()
		time.Sleep(time.Second)
		r.call(methodGet, polled)

		r.relay = newRelayIn(t, config.Config{Retry: &config.Retry{Attempts: 1, Recover: slowBackoff.Retry.Recover}}, around)
		old.Close()
		if got, states := <-end, r.poll(polled); got.state != stateFailed || !slices.Equal(states, []string{stateFailed}) || r.agent.runs("streamed")+r.agent.runs("polled") != 2 {
			t.Errorf("the stream ended with %s, and the polled task had the states %q", got.text, states)
		}
		if got := r.call(methodGet, recovered); got.state != stateCompleted {
			t.Errorf("a recovered task reads as %s", got.text)
		}
	})
}

func TestASweepLeavesWhatAnyDirectiveOfTheNameStillKeeps(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		around := newDependencies(t, &r.storage, zap.NewNop())
		keeping := func(keep time.Duration) *Directive {
			return newRelayIn(t, config.Config{Retry: &config.Retry{Recover: &config.Recover{Keep: caddy.Duration(keep)}}}, around)
		}
		id := r.finish(keeping(24*time.Hour), methodStream, "fails").taskID
		r.relay = keeping(time.Minute)
		sweepAfter := func(span time.Duration) {
			time.Sleep(span)
			if err := r.storage.Sweep(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		sweepAfter(3 * time.Hour)
		if got := r.call(methodGet, id); got.state != stateCompleted {
			t.Errorf("the task reads as %s", got.text)
		}
		sweepAfter(23 * time.Hour)
		if len(r.storage.Records()) != 0 {
			t.Errorf("left %q", r.storage.Records())
		}
	})
}

func TestATaskOfFormat1CarriesOn(t *testing.T) {
	for phase, want := range map[string][]string{"waiting": {stateWorking, stateCompleted}, "starting": {stateWorking, stateFailed}} {
		withRig(t, func(t *testing.T, r *storageRig) {
			id := r.awaitingARun()
			r.overwrite("aliases", func([]byte) []byte {
				return fmt.Appendf(nil, `{"version":1,"public_id":%[1]q,"current_id":%[1]q,"attempts":1,"phase":%q,"due":%q,"updated":%q}`,
					id, phase, time.Now().Add(15*time.Second).Format(time.RFC3339), time.Now().Format(time.RFC3339))
			})
			if states := r.poll(id); !slices.Equal(states, want) {
				t.Errorf("%s: got the states %q", phase, states)
			}
		})
	}
}

func TestAReloadToOneAttemptHoldsBesideAnotherSiteOfTheSameName(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		around := newDependencies(t, &r.storage, zap.NewNop())
		elsewhere := around
		elsewhere.Route = func() string { return "other" }
		old := newRelayIn(t, slowBackoff, around)
		newRelayIn(t, slowBackoff, elsewhere)
		_, last := r.stream(old, 0)
		time.Sleep(time.Second)
		newRelayIn(t, config.Config{Retry: &config.Retry{Attempts: 1, Recover: slowBackoff.Retry.Recover}}, around)
		old.Close()
		if got := last(); got.state != stateFailed || r.agent.runs("fails") != 1 {
			t.Errorf("after %d runs, the stream ended with %s", r.agent.runs("fails"), got.text)
		}
	})
}

// undated takes the timestamps out of an answer.
type undated struct{ http.ResponseWriter }

func (u undated) Write(p []byte) (int, error) {
	_, err := u.ResponseWriter.Write(bytes.ReplaceAll(p, []byte(`"timestamp"`), []byte(`"other"`)))
	return len(p), err
}

func TestAFailureWithNoTimestampCountsFromWhenItsRunWasLastSeen(t *testing.T) {
	for pollPause, wantRuns := range map[time.Duration]int{time.Minute: 2, 20 * time.Minute: 1} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.agent.plan = func(_ string, earlier []*fakeRun) (time.Duration, string) {
				return 10*time.Minute + time.Second, []string{stateFailed, stateCompleted}[len(earlier)]
			}
			id := r.call(methodSend, "long").taskID
			getUndated := r.intercept(methodGet, func(w http.ResponseWriter, agent func(http.ResponseWriter)) { agent(undated{w}) })
			for range 20 * time.Minute / pollPause {
				time.Sleep(pollPause - 2*time.Second)
				r.callThrough(getUndated, methodGet, id)
				time.Sleep(2 * time.Second)
				r.callThrough(getUndated, methodGet, id)
			}
			if synctest.Wait(); r.agent.runs("long") != wantRuns {
				t.Errorf("with polls %v apart it ran %d times", pollPause, r.agent.runs("long"))
			}
		})
	}
}
