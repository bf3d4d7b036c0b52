package recovery

import (
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

var (
	now    = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	policy = retry.Policy{Attempts: 5, FirstBackoff: time.Second, MaxBackoff: time.Second, MaxWait: time.Minute}
	origin = &Origin{Kind: retry.NewSend, MessageID: "m", Tally: task.Tally{Attempts: 1}}

	transient = Failure{Verdict: classify.Verdict{Class: classify.Transient}}
	lasting   = Failure{Verdict: classify.Verdict{Class: classify.BudgetExhausted}}
)

// secondRun is the record of a task that has been run again once, with some changes.
func secondRun(change func(*task.Record)) task.Record {
	r := task.Record{PublicID: "first", CurrentID: "second", Run: 1, Latest: 1, Phase: task.Running, Tally: task.Tally{Attempts: 2, Accepted: 1}, Updated: now}
	change(&r)
	return r
}

func inPhase(phase task.Phase, due time.Duration, claimant string) task.Record {
	return secondRun(func(r *task.Record) {
		if r.Phase, r.Due, r.Accepted = phase, now.Add(due), 2; phase == task.Starting {
			r.Latest, r.Attempts, r.Claimant = 2, 3, claimant
		}
	})
}

func endedAs(ending task.Ending) task.Record {
	return secondRun(func(r *task.Record) { r.Ending = ending })
}

func beingStopped(by string, until time.Duration) task.Record {
	r := inPhase(task.Waiting, 0, "")
	r.Stopper, r.StopBy = by, now.Add(until)
	return r
}

// states and events are named as in testdata/steps.txt, which explains them.
var states = map[string]task.Record{
	"no-record":    task.NewRecord("first"),
	"running":      secondRun(func(*task.Record) {}),
	"inspecting":   inPhase(task.Inspecting, 0, ""),
	"waiting":      inPhase(task.Waiting, time.Second, ""),
	"due":          inPhase(task.Waiting, 0, ""),
	"overdue":      inPhase(task.Waiting, -2*time.Minute, ""),
	"own-start":    inPhase(task.Starting, time.Second, "me"),
	"others-start": inPhase(task.Starting, time.Second, "other"),
	"dead-start":   inPhase(task.Starting, 0, "other"),
	"own-stop":     beingStopped("me", time.Second),
	"others-stop":  beingStopped("other", time.Second),
	"dead-stop":    beingStopped("other", 0),
	"stopped":      endedAs(task.Stopped),
	"failed":       endedAs(task.Failed),
	"canceled":     endedAs(task.Canceled),
	"lost":         endedAs(task.Lost),
}

func events(r task.Record) map[string]Event {
	failed := func(origin *Origin, failure Failure, change func(*Event)) Event {
		e := Event{Kind: RunFailed, Run: r.Run, Origin: origin, Failure: failure, Where: Location{TaskID: r.CurrentID}}
		if change != nil {
			change(&e)
		}
		return e
	}
	newRunFailed := func(failure Failure) Event {
		return Event{Kind: RunFailed, Run: r.Latest, Origin: origin, Failure: failure}
	}
	return map[string]Event{
		"transient":     failed(origin, transient, nil),
		"unread":        failed(origin, transient, func(e *Event) { e.Failure.Work = retry.UnknownWork }),
		"after-tool":    failed(origin, transient, func(e *Event) { e.Failure.Work = retry.UnsentWork }),
		"admitted":      failed(origin, transient, func(e *Event) { e.Admitted = true }),
		"caller-left":   failed(origin, transient, func(e *Event) { e.Failure.Obstacle = retry.CallerLeft }),
		"read":          failed(nil, transient, nil),
		"read-yielded":  failed(nil, transient, func(e *Event) { e.Yielded = true }),
		"read-streamed": failed(nil, transient, func(e *Event) { e.StreamIsOpen = true }),
		"read-lasting":  failed(nil, lasting, func(e *Event) { e.StreamIsOpen = true }),
		"send-refused":  newRunFailed(Failure{Verdict: classify.Verdict{Class: classify.InvalidRequest}, IsRefusal: true}),
		"send-lost":     newRunFailed(Failure{Verdict: UnknownOutcome}),
		"renewed":       {Kind: StillStarting, Run: r.Latest},
		"started":       {Kind: RunStarted, Run: r.Latest, Where: Location{TaskID: "third"}},
		"finished":      {Kind: RunFinished, Run: r.Run},
		"delivered":     {Kind: OutputDelivered, Run: r.Run},
		"closed":        {Kind: StreamClosed, Run: r.Latest},
		"stop-asked":    {Kind: StopAsked, Run: r.Run},
		"stop-refused":  {Kind: StopRefused, Run: r.Run},
		"stop-answered": {Kind: StopAnswered, Run: r.Run},
		"cancel":        {Kind: StopAnswered, Run: r.Run, IsCancel: true, Failure: transient},
		"operator":      {Kind: OperatorStopped, Run: r.Run},
		"created":       {Kind: TaskCreated, Origin: &Origin{MessageID: "another"}},
	}
}

func describe(before, after task.Record, out Output) string {
	record := "-"
	switch {
	case after == before:
	case after.Ending != "":
		record = string(after.Ending)
	case after.Stopper != "":
		record = "held"
	case after.Attempts == 0:
		record = "replaced"
	default:
		record = string(after.Phase)
	}
	show := map[Show]string{ShowWorking: "working", ShowFailure: "failure", ShowEarlierFailure: "earlier", ShowCanceled: "canceled", ShowLost: "lost"}[out.Show]
	do := map[Effect]string{Inspect: "inspect", Yield: "yield", Wait: "wait", AskGate: "ask-gate", Start: "start"}[out.Do]
	return strings.Join([]string{record, cmp.Or(show, "-"), cmp.Or(do, "-")}, " ")
}

func eachStep(visit func(state, event string, r task.Record, e Event)) {
	for state, r := range states {
		for event, e := range events(r) {
			e.By = "me"
			visit(state, event, r, e)
		}
	}
}

func TestEveryStateAgainstEveryEvent(t *testing.T) {
	table, err := os.ReadFile("testdata/steps.txt")
	if err != nil {
		t.Fatal(err)
	}
	want, state := map[string]string{}, ""
	for line := range strings.Lines(string(table)) {
		if name, isState := strings.CutSuffix(line, ":\n"); isState && line[0] != '#' {
			state = name
		} else if events, result, isRow := strings.Cut(line, "=>"); isRow && line[0] != '#' {
			for event := range strings.FieldsSeq(events) {
				want[state+" "+event] = strings.Join(strings.Fields(result), " ")
			}
		}
	}
	eachStep(func(state, event string, r task.Record, e Event) {
		after, out := Step(r, e, policy, now, 0)
		if got := describe(r, after, out); got != want[state+" "+event] {
			t.Errorf("%s, %s: got %q, want %q", state, event, got, want[state+" "+event])
		}
	})
}

func TestAnEventThatIsFedTwiceChangesNoMoreThanOnce(t *testing.T) {
	eachStep(func(state, event string, r task.Record, e Event) {
		once, _ := Step(r, e, policy, now, 0)
		if twice, _ := Step(once, e, policy, now, 0); twice != once {
			t.Errorf("%s, %s:\n once %+v\ntwice %+v", state, event, once, twice)
		}
	})
}

func TestAnEventAboutAReplacedRunIsDropped(t *testing.T) {
	eachStep(func(state, event string, r task.Record, e Event) {
		e.Run = r.Run - 1
		if after, out := Step(r, e, policy, now, 0); e.Kind != TaskCreated && (after != r || !out.IsStale || out.Do != Nothing) {
			t.Errorf("%s, %s: got %+v and %+v", state, event, after, out)
		}
	})
}

func TestOneRefusalDoesNotUndoAnothersStop(t *testing.T) {
	r := states["due"]
	for _, e := range []Event{{Kind: StopAsked, By: "owner"}, {Kind: StopAsked, By: "reader"}, {Kind: StopRefused, By: "reader"}} {
		e.Run = r.Run
		r, _ = Step(r, e, policy, now, 0)
	}
	if _, out := Step(r, Event{Kind: RunFailed, Run: r.Run, Admitted: true}, policy, now, 0); out.Do != Wait {
		t.Errorf("got %+v", out)
	}
}

func TestWorkThatAStatusShowedRulesOutARun(t *testing.T) {
	for name, seen := range map[string]struct {
		record task.Record
		event  Event
	}{
		"in a get":              {states["running"], Event{Kind: WorkSeen, Run: 1}},
		"in a new run's answer": {states["own-start"], Event{Kind: RunStarted, Run: 2, By: "me", Where: Location{TaskID: "third"}, HasWorked: true}},
	} {
		record, _ := Step(seen.record, seen.event, policy, now, 0)
		_, out := Step(record, events(record)["transient"], policy, now, 0)
		if out.Show != ShowFailure || out.Decision.Reason != retry.AfterOutput {
			t.Errorf("%s: got %+v", name, out)
		}
	}
}
