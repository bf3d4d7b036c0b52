package directive

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	logged "go.uber.org/zap/zaptest/observer"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

// This file has what an operator is told of recoveries, and what a stop does.

// script gives each run of a message its outcome, of which the last repeats. The first takes runTime, and the others later.
func (r *storageRig) script(later time.Duration, outcomes ...string) {
	r.agent.plan = func(_ string, earlier []*fakeRun) (time.Duration, string) {
		if len(earlier) == 0 {
			return runTime, outcomes[0]
		}
		return later, outcomes[min(len(earlier), len(outcomes)-1)]
	}
}

// expectDecisions compares the info lines about failed runs.
func (r *storageRig) expectDecisions(want ...string) {
	r.t.Helper()
	var got []string
	for _, line := range r.logs.FilterLevelExact(zap.InfoLevel).FilterMessageSnippet("retrying").All() {
		f := line.ContextMap()
		got = append(got, fmt.Sprintf("%v %v %v %v", f["message_id"], f["attempt"], f["class"], f["reason"]))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.t.Errorf("the log has %q, want %q", got, want)
	}
}

func (r *storageRig) expectStory(id, want string) {
	r.t.Helper()
	report, err := r.relay.supervisor.Report(r.t.Context(), id)
	got := strings.TrimSpace(report.State + report.End + " " + report.Reason)
	for _, run := range report.Runs {
		got += fmt.Sprintf(" [%s]", strings.TrimSpace(fmt.Sprint(run.Number, " ", run.Class)))
	}
	if got != want || err != nil {
		r.t.Errorf("the story is %q, want %q; error: %v", got, want, err)
	}
}

// listed returns the ids of the tasks that are being recovered, of which there must be count.
func (r *storageRig) listed(count int) (ids []string) {
	r.t.Helper()
	synctest.Wait()
	reports, _, err := r.relay.supervisor.Recovering(r.t.Context(), "", 100)
	if len(reports) != count || err != nil {
		r.t.Errorf("%d tasks are listed, want %d; error: %v", len(reports), count, err)
	}
	for _, report := range reports {
		ids = append(ids, report.ID)
	}
	return ids
}

func (r *storageRig) stopTheOneListed() {
	r.t.Helper()
	for _, id := range r.listed(1) {
		var reporter observe.Call
		reporter.Begin(r.t.Context(), r.relay.observer)
		if isStopped, err := r.relay.supervisor.Stop(r.t.Context(), id, &reporter); !isStopped || err != nil {
			r.t.Errorf("it was not stopped; error: %v", err)
		}
	}
}

// inBackground makes a call, and returns the function that waits for its last message.
func (r *storageRig) inBackground(ctx context.Context, next func(http.ResponseWriter, *http.Request) error, method string) func() heard {
	done := make(chan heard, 1)
	go func() {
		var last heard
		callRPC(ctx, r.relay, next, method, "fails", func(h heard) { last = h })
		done <- last
	}()
	return func() heard { return <-done }
}

// busyAtFirst is a way to the agent on which the first call is refused, and each later one takes lag to arrive.
func (r *storageRig) busyAtFirst(lag time.Duration) func(http.ResponseWriter, *http.Request) error {
	isFirst := true
	return func(w http.ResponseWriter, request *http.Request) error {
		if isFirst {
			isFirst = false
			w.WriteHeader(http.StatusServiceUnavailable)
			return nil
		}
		time.Sleep(lag)
		return r.serve(0)(w, request)
	}
}

func TestASendIsListedAsSoonAsItWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		last := r.inBackground(t.Context(), r.serve(0), methodBlocking)
		time.Sleep(runTime)
		r.stopTheOneListed()
		if got := last(); got.state != stateFailed || r.agent.runs("fails") != 1 {
			t.Errorf("after %d runs, the caller heard %s", r.agent.runs("fails"), got.text)
		}
	})
}

func TestARunThatFailsAfterAStopSaysSo(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		r.script(time.Minute, stateFailed)
		id := r.awaitingARun()
		r.call(methodGet, id)
		r.stopTheOneListed()
		r.poll(id)
		r.expectDecisions("fails 1 transient before_output", "fails 2 transient stopped")
		r.expectStory(id, "failed stopped [1 transient] [2 transient]")
	})
}

func TestAGetLeavesTheStoryOfASendAsItIs(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		r.relay.supervisor.Policy.Attempts = 3
		r.script(runTime, stateFailed)
		id := r.call(methodBlocking, "fails").taskID
		r.poll(id)
		r.expectDecisions("fails 1 transient before_output", "fails 2 transient before_output", "fails 3 transient attempts_exhausted")
		r.expectStory(id, "failed attempts_exhausted [1 transient] [2 transient] [3 transient]")
	})
}

func TestARunWhoseCaddyHasDiedIsToldAsLost(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		id := r.awaitingARun()
		r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			r.storage.SetHook(func(context.Context, string, string) error { return errInjected })
			agent(w)
		}), methodGet, id)
		time.Sleep(15 * time.Minute)
		r.storage.SetHook(nil)
		r.listed(0)
		r.expectStory(id, "lost outcome_unknown [1 transient] [2]")
		r.poll(id)
		r.expectDecisions("fails 1 transient before_output", "fails 2 internal outcome_unknown")
		r.expectStory(id, "lost outcome_unknown [1 transient] [2 internal]")
	})
}

func TestTheStoryOfASendWhoseCallerLeft(t *testing.T) {
	for after, want := range map[time.Duration]string{
		runTime + time.Millisecond: "failed caller_left [1 transient]", 10 * time.Second: "abandoned [1 transient] [2]",
	} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.script(time.Minute, stateFailed, stateCompleted)
			ctx, leave := context.WithCancel(t.Context())
			last := r.inBackground(ctx, r.serve(0), methodBlocking)
			time.Sleep(after)
			leave()
			last()
			r.listed(0)
			r.expectStory("fails", want) // Its message's id is all that the caller has.
			if lines := r.logs.FilterMessageSnippet("answered").All(); len(lines) > 0 {
				t.Errorf("the log has %v", lines)
			}
		})
	}
}

func TestTheStoryOfARefusedRetryIsUnderTheCallersID(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		id := r.callThrough(r.intercept(methodSend, func(w http.ResponseWriter, agent func(http.ResponseWriter)) {
			if r.agent.runs("fails") == 0 {
				agent(w)
				return
			}
			w.WriteHeader(http.StatusUnauthorized)
		}), methodBlocking, "fails").taskID
		r.expectStory(id, "failed refused [1 transient] [2 invalid-request]")
	})
}

func TestTheStoryOfARetriedStreamHasItsLastFailure(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Minute, stateOutOfCredit }
		id := r.callThrough(r.busyAtFirst(0), methodStream, "fails").taskID
		r.expectStory(id, "failed not_transient [1 transient] [2 budget-exhausted]")
	})
}

func TestAStopHoldsOnceTheSendHasATask(t *testing.T) {
	for _, method := range []string{methodSend, methodStream} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.agent.plan = func(string, []*fakeRun) (time.Duration, string) { return time.Minute, stateFailed }
			last := r.inBackground(t.Context(), r.busyAtFirst(10*time.Second), method)
			time.Sleep(5 * time.Second)
			r.stopTheOneListed()
			id := last().taskID
			if states := r.poll(id); states[len(states)-1] != stateFailed || r.agent.runs("fails") != 1 {
				t.Errorf("%s: got the states %q in %d runs", method, states, r.agent.runs("fails"))
			}
			r.expectStory(id, "failed stopped [1 transient] [2 transient]")
		})
	}
}

func TestALongRunStaysListed(t *testing.T) {
	for _, method := range []string{methodBlocking, methodStream} {
		withRig(t, func(t *testing.T, r *storageRig) {
			r.script(3*time.Hour, stateFailed)
			last := r.inBackground(t.Context(), r.serve(0), method)
			time.Sleep(2 * time.Hour)
			r.stopTheOneListed()
			if got := last(); got.state != stateFailed || r.agent.runs("fails") != 2 {
				t.Errorf("%s: after %d runs, the caller heard %s", method, r.agent.runs("fails"), got.text)
			}
			r.listed(0)
		})
	}
}

func TestASendWhoseCaddyHasDiedIsNotListed(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.script(time.Minute, stateFailed, stateCompleted)
		last := r.inBackground(t.Context(), r.serve(0), methodBlocking)
		time.Sleep(10 * time.Second)
		r.listed(1)
		r.storage.SetHook(func(context.Context, string, string) error { return errInjected })
		last()
		r.storage.SetHook(nil)
		time.Sleep(time.Minute)
		r.listed(0)
	})
}

func TestATaskThatNobodyPollsLeavesTheListWhenItsWaitsRunOut(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		policy := &r.relay.supervisor.Policy
		policy.FirstBackoff, policy.MaxBackoff, policy.MaxWait = time.Minute, time.Minute, 2*time.Minute
		id := r.awaitingARun()
		time.Sleep(policy.MaxWait - 2*time.Second)
		r.listed(1)
		time.Sleep(2 * time.Second)
		r.listed(0)
		r.expectStory(id, "failed max_wait [1 transient]")
		if got := r.call(methodGet, id); got.state != stateFailed {
			t.Errorf("a get heard %s", got.text)
		}
	})
}

func alwaysBusy(w http.ResponseWriter, _ *http.Request) error {
	w.WriteHeader(http.StatusServiceUnavailable)
	return nil
}

func TestASendThatGetsNoTaskIsNotLoggedAsAnswered(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		r.relay.supervisor.Policy.Attempts = 2
		r.callThrough(alwaysBusy, methodBlocking, "busy")
		r.expectStory("busy", "failed attempts_exhausted [1 transient] [2 transient]")
		if lines := r.logs.FilterMessageSnippet("answered").All(); len(lines) > 0 {
			t.Errorf("the log has %v", lines)
		}
	})
}

func TestAMessageIDReplacesNoStoryOfATask(t *testing.T) {
	withRig(t, func(_ *testing.T, r *storageRig) {
		id := r.call(methodBlocking, "fails").taskID
		r.callThrough(alwaysBusy, methodBlocking, id)
		r.expectStory(id, "answered [1 transient] [2]")
	})
}

func TestAFailureThatOnlyGetsShowIsLoggedOnce(t *testing.T) {
	for reason, options := range map[string]*config.Retry{"already_delivered": {}, "no_saved_send": {Recover: &config.Recover{}}} {
		withRig(t, func(t *testing.T, r *storageRig) {
			id := r.call(methodSend, "fails").taskID
			core, logs := logged.New(zap.InfoLevel)
			r.relay, r.logs = newRelayOn(t, config.Config{Retry: options}, &r.storage, zap.New(core)), logs
			r.poll(id)
			r.poll(id)
			synctest.Wait()
			r.expectDecisions(" 1 transient " + reason)
			if fields := logs.FilterMessage("not retrying").All()[0].ContextMap(); fields["task_id"] != id || fields["context_id"] == "" {
				t.Errorf("the line has %v", fields)
			}
		})
	}
}

func TestAGetDoesNotLogAFailureThatItsSendHas(t *testing.T) {
	for _, options := range []*config.Retry{{Attempts: 1}, {Attempts: 1, Recover: &config.Recover{}}} {
		for _, method := range []string{methodBlocking, methodStream} {
			withRig(t, func(t *testing.T, r *storageRig) {
				core, logs := logged.New(zap.InfoLevel)
				r.relay, r.logs = newRelayOn(t, config.Config{Retry: options}, &r.storage, zap.New(core)), logs
				r.poll(r.call(method, "fails").taskID)
				synctest.Wait()
				if lines := logs.FilterMessage("not retrying").All(); len(lines) != 1 || lines[0].ContextMap()["context_id"] == "" {
					t.Errorf("after %s, the log has %v", method, lines)
				}
			})
		}
	}
}

func TestAStopReachesAPolledTaskWhoseFailureNobodyHasRead(t *testing.T) {
	withRig(t, func(t *testing.T, r *storageRig) {
		id := r.call(methodSend, "fails").taskID
		time.Sleep(runTime)
		var reporter observe.Call
		reporter.Begin(t.Context(), r.relay.observer)
		for stopped, want := range map[string]bool{id: true, "a-task-that-nobody-has-sent": false} {
			if got, err := r.relay.supervisor.Stop(t.Context(), stopped, &reporter); got != want || err != nil {
				t.Errorf("the stop of %s gave %t; error: %v", stopped, got, err)
			}
		}
		if states := r.poll(id); !slices.Equal(states, []string{stateFailed}) || r.agent.runs("fails") != 1 {
			t.Errorf("got the states %q in %d runs", states, r.agent.runs("fails"))
		}
		r.expectStory(id, "failed stopped [1 transient]")
	})
}
