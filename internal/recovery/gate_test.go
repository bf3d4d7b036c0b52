package recovery

import (
	"fmt"
	"testing"
	"time"
)

// floor pays for two runs in ten seconds.
var floor = Budget{Floor: 2}

func gateInAnOutage(failuresTake time.Duration) *Gate {
	g := new(Gate)
	for range 20 {
		g.Failed(nil, failuresTake)
	}
	return g
}

// admitAll returns the runs that the gate lets through at a time, and watches them.
func admitAll(g *Gate, after time.Duration) (tickets []*Ticket) {
	for t := g.Admit(now.Add(after), floor, false); t != nil; t = g.Admit(now.Add(after), floor, false) {
		g.Watch(t, now.Add(after))
		tickets = append(tickets, t)
	}
	return tickets
}

func TestRunsThatOutliveTheFailuresDoubleTheNext(t *testing.T) {
	g := gateInAnOutage(2 * time.Second)
	for _, round := range []struct {
		after time.Duration
		want  int
	}{{0, 2}, {2400 * time.Millisecond, 0}, {2600 * time.Millisecond, 4}, {5200 * time.Millisecond, 8}, {7800 * time.Millisecond, 16}} {
		if got := len(admitAll(g, round.after)); got != round.want {
			t.Errorf("after %v: %d runs, want %d", round.after, got, round.want)
		}
	}
}

func TestOutputIsASignAtOnceAndOnlyOnce(t *testing.T) {
	g := gateInAnOutage(time.Minute)
	probe := admitAll(g, 0)[0]
	g.Healthy(probe, now)
	g.Healthy(probe, now)
	g.Healthy(nil, now)
	if got := len(admitAll(g, 0)); got != creditsPerSign {
		t.Errorf("%d runs", got)
	}
}

func TestFailedProbesAndANewOutageEarnNothing(t *testing.T) {
	g := gateInAnOutage(0)
	probes := admitAll(g, 0)
	g.Failed(probes[0], 0)
	g.Healthy(probes[1], now)
	for range outageAfter {
		g.Failed(nil, 0)
	}
	if got := len(admitAll(g, 5*time.Second)); got != 0 {
		t.Errorf("%d runs", got)
	}
}

func TestAPolledRunMustBeSeenToOutliveTheFailures(t *testing.T) {
	g := gateInAnOutage(0)
	for _, id := range []string{"a", "b"} {
		g.Poll(id, g.Admit(now, floor, false), now)
	}
	g.SeenRunning("a", false, now.Add(minProof/2))
	if got := len(admitAll(g, 5*time.Second)); got != 0 {
		t.Errorf("%d runs before any was seen", got)
	}
	g.SeenRunning("a", false, now.Add(5*time.Second))
	if got := len(admitAll(g, 5*time.Second)); got != creditsPerSign {
		t.Errorf("%d runs", got)
	}
}

func TestACostlyRunIsAProbeOnlyIfNoOtherCanBe(t *testing.T) {
	plenty, g := Budget{Floor: 100}, gateInAnOutage(0)
	g.Expect(now.Add(10 * time.Second))
	var probes []time.Duration
	for after := time.Duration(0); after < 25*time.Second; after += time.Second {
		if g.Admit(now.Add(after), plenty, true) != nil {
			probes = append(probes, after)
		}
	}
	if want := "[13s 14s 16s 20s]"; fmt.Sprint(probes) != want {
		t.Errorf("probes at %v, want %s", probes, want)
	}
	g.Expect(now.Add(time.Minute))
	if g.Healthy(nil, now); g.Admit(now.Add(25*time.Second), plenty, true) == nil {
		t.Error("it still waits once the outage has ended")
	}
}
