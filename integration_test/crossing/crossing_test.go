// Package crossing tests that the options keep their promises together, on every binding. The directive runs in
// process and on a fake clock, in front of Caddy's own reverse_proxy, whose transport is a scripted agent.
//
// Start with behaviours_test.go, which has the promises. A new option goes into options_test.go.
package crossing

import (
	"bytes"
	"cmp"
	"iter"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// The promises name a binding only where the docs do, so they also hold each binding to the others' outcome.
func TestEveryOptionWithEveryCall(t *testing.T) {
	// The race detector makes a case ten times slower, so the pairs run only without it. make test runs both ways.
	info, _ := debug.ReadBuildInfo()
	detectsRaces := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for _, set := range optionSets(!detectsRaces) {
		t.Run(set.String(), func(t *testing.T) {
			t.Parallel()
			for c := range casesOf(set) {
				t.Run(c.String(), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { c.check(t, newSite(t, c.options, c.newAgent()).newCaller()) })
				})
			}
		})
	}
}

func casesOf(set options) iter.Seq[crossing] {
	return func(yield func(crossing) bool) {
		for _, behaviour := range behaviours {
			for _, operation := range operations {
				for _, binding := range bindings {
					if !yield(crossing{set, binding, operation, behaviour}) {
						return
					}
				}
			}
		}
	}
}

func (c crossing) String() string {
	return c.name + "/" + string(c.operation) + "/" + c.binding.String()
}

func (c crossing) newAgent() *agent { return &agent{binding: c.binding, scripts: c.scripts} }

// play makes the case's operation, after a send if it needs a task. A cancel comes while the task works, and a list after its end.
func (c crossing) play(caller *caller) *answer {
	if !c.sends() {
		caller.start()
		time.Sleep(time.Second / 2)
	}
	caller.agent.setFault(c.fault, c.operation)
	switch c.operation {
	case get:
		return caller.poll()
	case list:
		time.Sleep(runTime)
	}
	return caller.do(c.operation)
}

func (c crossing) check(t *testing.T, caller *caller) {
	got := c.play(caller)
	if c.has(dryRun) {
		c.checkDryRun(t, caller)
		return
	}
	want := c.promise(c)
	if c.operation == cancel && c.fault == noFault {
		want = promise{canceled, 1}
	}
	if got.end != want.end || caller.agent.runs() != want.runs {
		t.Errorf("got %q after %d runs, want %q after %d: %.1500s", got.end, caller.agent.runs(), want.end, want.runs, got)
	}
	if len(got.taskIDs) > 1 || !c.sends() && len(got.taskIDs) == 1 && got.taskIDs[0] != runID(1) {
		t.Errorf("the caller was shown the tasks %q", got.taskIDs)
	}
	c.checkAnswer(t, caller, got)
	if c.has(advises) && !strings.Contains(c.name, "past max_buffer") {
		_, class, hasClass := strings.Cut(got.end, " ")
		if hasClass && got.end != noAnswer {
			caller.requireAdvice(got, "Failure class: "+class+".")
		}
	}
	c.checkAftermath(t, caller, got)
	if c.has(redact) && !c.passesErrorAsAnswer() {
		requireNoSecret(t, caller)
	}
}

// passesErrorAsAnswer reports whether the agent's false success is a healthy answer as far as the options go.
func (c crossing) passesErrorAsAnswer() bool {
	return c.name == "hides a failure" && !c.has(hiddenFailures)
}

func (c crossing) checkAnswer(t *testing.T, caller *caller, got *answer) {
	text := cmp.Or(c.text, wholeAnswer)
	if c.passesErrorAsAnswer() {
		text = providerError
	}
	if got.end == completed && got.text != text {
		t.Errorf("got the answer %.200q, want %.200q", got.text, text)
	}
	if !c.isHealthy || strings.HasPrefix(got.end, anError) {
		return
	}
	body := bytes.ReplaceAll(got.body, []byte(keepAlive), nil)
	isAgents := func(call *agentCall) bool { return bytes.Equal(call.answer.Bytes(), body) }
	if !slices.ContainsFunc(caller.agent.callsOf(c.operation), isAgents) {
		t.Errorf("the agent did not write this: %.1500q", got.body)
	}
}

// checkAftermath mends the agent's fault, and requires that an end which the caller has been shown is final.
func (c crossing) checkAftermath(t *testing.T, caller *caller, got *answer) {
	caller.agent.setFault(noFault, "")
	runs := caller.agent.runs()
	isTask := len(got.taskIDs) == 1 && !strings.HasPrefix(got.end, anError) && got.end != unreadable
	if isTask && got.end != working && c.operation != list && !strings.Contains(c.name, "past max_buffer") {
		for range 2 {
			time.Sleep(5 * time.Second)
			if again := caller.call(get, got.taskIDs[0], ""); again.end != got.end {
				t.Errorf("after %q, a get showed %q: %.1500s", got.end, again.end, again)
			}
		}
	}
	if c.has(deduplicate) && c.sends() {
		again := caller.start()
		switch {
		case isTask:
			if !slices.Equal(again.taskIDs, got.taskIDs) && !strings.Contains(c.name, "past max_buffer") {
				t.Errorf("a resend got %.1500s", again)
			}
		case c.fault == isDown, c.fault == throws:
			runs++ // The first send left no work behind, so the resend must run.
		case c.has(idempotent):
			return // A send whose outcome is unknown may run again.
		}
	}
	if caller.agent.runs() != runs {
		t.Errorf("in the end there were %d runs, want %d", caller.agent.runs(), runs)
	}
}

// checkDryRun requires that the caller and the agent cannot tell the directive from none.
func (c crossing) checkDryRun(t *testing.T, caller *caller) {
	plain := newPlainSite(t, c.newAgent()).newCaller()
	c.play(plain)
	same := func(a, b *answer) bool { return a.String() == b.String() && a.end == b.end }
	if !slices.EqualFunc(caller.answers, plain.answers, same) {
		t.Errorf("got %.1500s, want %.1500s", caller.answers, plain.answers)
	}
	if len(caller.agent.calls) != len(plain.agent.calls) || len(caller.storage.Records()) > 0 {
		t.Errorf("the agent had %d calls, want %d, and %d items were stored", len(caller.agent.calls), len(plain.agent.calls), len(caller.storage.Records()))
	}
}

func requireNoSecret(t *testing.T, caller *caller) {
	t.Helper()
	for _, answer := range caller.answers {
		if strings.Contains(answer.String(), secret) {
			t.Errorf("the secret has leaked: %.1500s", answer)
		}
	}
}
