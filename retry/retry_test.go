package retry

import (
	"math"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

var (
	epoch  = time.Unix(1_000_000, 0)
	policy = Policy{Attempts: 10, FirstBackoff: time.Second, MaxBackoff: 5 * time.Second, MaxWait: 30 * time.Second}
)

func situation(change func(*Situation)) Situation {
	s := Situation{Verdict: classify.Verdict{Class: classify.Transient}, Kind: NewSend, Attempt: 1, Now: epoch}
	change(&s)
	return s
}

func TestDecideNamesItsReason(t *testing.T) {
	retrying := map[Reason]bool{NotStarted: true, SafeRead: true, BeforeOutput: true, Idempotent: true, Unexplained: true, Stalled: true}
	internal := classify.Verdict{Class: classify.Internal}
	for _, c := range []struct {
		change            func(*Situation)
		plain, idempotent Reason
	}{
		{func(*Situation) {}, BeforeOutput, BeforeOutput},
		{func(s *Situation) { s.Kind, s.Verdict.Outcome = BoundSend, classify.NotStarted }, NotStarted, NotStarted},
		{func(s *Situation) { s.Kind, s.Verdict.Outcome = Read, classify.Unknown }, SafeRead, SafeRead},
		{func(s *Situation) { s.Work = UnsentWork }, AfterOutput, Idempotent},
		{func(s *Situation) { s.Verdict.Outcome = classify.Unknown }, OutcomeUnknown, Idempotent},
		{func(s *Situation) { s.Kind = BoundSend }, Bound, Bound},
		{func(s *Situation) { s.Work = DeliveredWork }, Delivered, Delivered},
		{func(s *Situation) { s.Kind, s.Work = Read, DeliveredWork }, Delivered, Delivered},
		{func(s *Situation) { s.Obstacle, s.Verdict.Outcome = TooLarge, classify.NotStarted }, TooLarge, TooLarge},
		{func(s *Situation) { s.Verdict.Class = classify.Internal }, NotTransient, NotTransient},
		{func(s *Situation) { s.Verdict, s.RetryReason, s.WasStalled = internal, Unexplained, true }, Unexplained, Unexplained},
		{func(s *Situation) { s.Verdict, s.RetryReason, s.WasUnexplained = internal, Unexplained, true }, NotTransient, NotTransient},
		{func(s *Situation) { s.Verdict, s.RetryReason, s.WasUnexplained = internal, Stalled, true }, Stalled, Stalled},
		{func(s *Situation) { s.Verdict, s.RetryReason, s.WasStalled = internal, Stalled, true }, NotTransient, NotTransient},
		{func(s *Situation) { s.Verdict, s.RetryReason, s.Kind = internal, Unexplained, Read }, NotTransient, NotTransient},
		{func(s *Situation) { s.SameTask = true }, SameTask, SameTask},
		{func(s *Situation) { s.Attempt = 10 }, NoAttemptsLeft, NoAttemptsLeft},
		{func(s *Situation) { s.Verdict.Wait = 30 * time.Second }, BeforeOutput, BeforeOutput},
		{func(s *Situation) { s.Verdict.Wait, s.Waited = 30*time.Second, 1 }, PastMaxWait, PastMaxWait},
		{func(s *Situation) { s.Deadline = epoch.Add(500 * time.Millisecond) }, PastDeadline, PastDeadline},
		{func(s *Situation) { s.Work = UnknownWork }, Unread, Unread},
		{func(s *Situation) { s.MayBeLive, s.Verdict.Outcome = true, classify.Unknown }, OutcomeUnknown, OutcomeUnknown},
		{func(s *Situation) { s.NamesContext, s.Attempt, s.Accepted = true, 5, 1 }, BeforeOutput, BeforeOutput},
		{func(s *Situation) { s.NamesContext, s.Attempt, s.Accepted = true, 2, 2 }, InConversation, BeforeOutput},
		{func(s *Situation) { s.Attempt, s.Accepted = 2, 2 }, BeforeOutput, BeforeOutput},
	} {
		for idempotent, want := range map[bool]Reason{false: c.plain, true: c.idempotent} {
			p, s := policy, situation(c.change)
			p.Idempotent = idempotent
			if got := p.Decide(s); got.Reason != want || got.Retry != retrying[want] {
				t.Errorf("%+v, idempotent %v: got %+v, want %s", s, idempotent, got, want)
			}
		}
	}
}

func TestWaitDoublesWithJitterAndIsAtLeastTheHint(t *testing.T) {
	for _, c := range []struct {
		attempt    int
		jitter     float64
		hint, want time.Duration
	}{
		{1, 0, 0, 500 * time.Millisecond},
		{1, 0.5, 0, 750 * time.Millisecond},
		{3, 0, 0, 2 * time.Second},
		{9, 0.5, 0, 3750 * time.Millisecond},
		{1, 0.5, 7 * time.Second, 7 * time.Second},
		{3, 0, time.Second, 2 * time.Second},
	} {
		s := situation(func(s *Situation) { s.Attempt, s.Jitter, s.Verdict.Wait = c.attempt, c.jitter, c.hint })
		if got := policy.Decide(s).Wait; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	if got := (Policy{FirstBackoff: time.Hour, MaxBackoff: math.MaxInt64}).backoff(99, 0); got != math.MaxInt64/2 {
		t.Errorf("the doubling overflowed to %v", got)
	}
}

func TestBudgetIsAShareOfRecentCalls(t *testing.T) {
	var budget Budget
	available := func(after time.Duration) (spent int) {
		for spent < 1000 && budget.Spend(epoch.Add(after), 20, 10) {
			spent++
		}
		return spent
	}
	for range 100 {
		budget.CountCall(epoch)
	}
	for _, c := range []struct {
		after time.Duration
		want  int
	}{{0, 30}, {9 * time.Second, 0}, {10 * time.Second, 0}, {11 * time.Second, 10}, {time.Hour, 10}} {
		if got := available(c.after); got != c.want {
			t.Errorf("after %v: %d retries, want %d", c.after, got, c.want)
		}
	}
}
