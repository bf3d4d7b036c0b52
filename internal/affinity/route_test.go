package affinity

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

func poolOf(dials string) (pool reverseproxy.UpstreamPool) {
	for dial := range strings.FieldsSeq(dials) {
		pool = append(pool, &reverseproxy.Upstream{Dial: dial, Host: new(reverseproxy.Host)})
	}
	return pool
}

func choose(route *Route, dials string, fallback reverseproxy.Selector) string {
	replacer := caddy.NewReplacer()
	replacer.Set("replica", "b")
	ctx := With(context.WithValue(context.Background(), caddy.ReplacerCtxKey, replacer), route)
	balancer := &Balancer{Fallback: fallback, Roster: &Roster{Seen: new(Addresses)}, Generation: 1}
	balancer.Note(poolOf("c:1"))
	balancer.Roster.Seen.Put("b:1", struct{}{}) // Another reverse_proxy has it.
	if chosen := balancer.Select(poolOf(dials), httptest.NewRequestWithContext(ctx, "GET", "/", nil), httptest.NewRecorder()); chosen != nil {
		return chosen.Dial
	}
	return "none"
}

func TestSelect(t *testing.T) {
	for _, c := range []struct {
		name       string
		route      Route
		pool, want string
	}{
		{"new work", Route{}, "a:1 b:1", "a:1"},
		{"a home", Route{Home: "b:1"}, "a:1 b:1", "b:1"},
		{"a home that has left", Route{Home: "c:1"}, "a:1 b:1", "a:1"},
		{"a home that was never seen", Route{Home: "a:9"}, "a:1 b:1", "none"},
		{"a home that is draining", Route{Home: "c:1", Drain: time.Hour}, "a:1 b:1", "c:1"},
		{"new work beside one that is draining", Route{Drain: time.Hour}, "a:1 b:1", "a:1"},
		{"a home that has left, and no other", Route{Home: "c:1", Drain: time.Hour}, "", "c:1"},
		{"a home behind a placeholder", Route{Home: "b:1"}, "a:1 {replica}:1", "{replica}:1"},
		{"a home on a socket", Route{Home: "/run/b"}, "unix//run/a unix//run/b", "unix//run/b"},
		{"a home's other port", Route{Home: "b:1"}, "a:2 b:2", "b:2"},
		{"a task's other port", Route{Home: "b:1", NamesTask: true}, "a:2 b:2", "b:2"},
		{"a host with several replicas", Route{Home: "b:1"}, "a:2 b:2 b:3", "a:2"},
		{"a task in a known context", Route{Guess: "b:1", NamesTask: true}, "a:1 b:1", "b:1"},
		{"a task that cannot be reached", Route{NamesTask: true, IsUnreachable: true}, "a:1", "none"},
		{"a new run", Route{Avoid: "a:1"}, "a:1 a:1 b:1", "b:1"},
		{"a new run with nowhere else", Route{Avoid: "a:1"}, "a:1", "a:1"},
		{"an empty pool", Route{NamesTask: true}, "", "none"},
	} {
		if got := choose(&c.route, c.pool, reverseproxy.FirstSelection{}); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestANewRunNeverGoesToAnUpstreamOfNoWeight(t *testing.T) {
	weighted := &reverseproxy.WeightedRoundRobinSelection{Weights: []int{1, 0, 1}}
	if err := weighted.Provision(caddy.Context{}); err != nil {
		t.Fatal(err)
	}
	for range 10 {
		if got := choose(&Route{Avoid: "a:1"}, "a:1 b:1 c:1", weighted); got != "c:1" {
			t.Fatalf("got %s", got)
		}
	}
}

func TestASearchAsksEachUpstreamOnce(t *testing.T) {
	for _, c := range []struct {
		name  string
		pools []string
		asked string
	}{
		{"a fixed pool", []string{"a:1 b:1 c:1"}, "a:1 b:1 c:1"},
		{"a repeated upstream", []string{"a:1 a:1 b:1"}, "a:1 b:1"},
		{"a pool that shrinks", []string{"a:1 b:1 c:1", "b:1 c:1"}, "a:1 b:1 c:1"},
		{"a pool that grows", []string{"a:1 b:1", "c:1 a:1 b:1"}, "a:1 c:1 b:1"},
	} {
		route, verdict := &Route{NamesTask: true}, AskNext
		var asked []string
		for i := 0; verdict == AskNext && i < 10; i++ {
			asked = append(asked, choose(route, c.pools[min(i, len(c.pools)-1)], reverseproxy.FirstSelection{}))
			verdict = route.Denied()
		}
		if got := strings.Join(asked, " "); got != c.asked || verdict != NotFound {
			t.Errorf("%s: asked %s, with verdict %d", c.name, got, verdict)
		}
	}
}

func TestAnUpstreamThatDidNotAnswerMayHaveTheTask(t *testing.T) {
	route := &Route{NamesTask: true}
	choose(route, "a:1 b:1", reverseproxy.FirstSelection{})
	route.Unanswered()
	if got := choose(route, "a:1 b:1", reverseproxy.FirstSelection{}); got != "b:1" || route.Denied() != Unsure {
		t.Errorf("the denial of %s was taken for all", got)
	}
}

func TestOnlyTheLatestConfigurationSaysWhoHasLeft(t *testing.T) {
	roster := &Roster{Seen: new(Addresses)}
	old, failed, latest := &Balancer{Roster: roster, Generation: 1}, &Balancer{Roster: roster, Generation: 2}, &Balancer{Roster: roster, Generation: 3}
	expect := func(after, draining string) {
		t.Helper()
		if got := fmt.Sprint(roster.draining(time.Hour)); got != draining {
			t.Errorf("after %s, %s are draining, want %s", after, got, draining)
		}
	}
	old.Note(poolOf("a:1 b:1"))
	failed.Note(poolOf("a:1"))
	failed.Retire()
	old.Note(poolOf("a:1 b:1"))
	expect("a reload that failed", "[]")
	latest.Note(poolOf("b:1 c:1"))
	old.Note(poolOf("a:1 b:1"))
	expect("a call of the old configuration", "[a:1]")
	if roster.standingOf("c:1", time.Time{}).joined == nil {
		t.Error("a call of the old configuration cannot find the new upstream")
	}
	latest.VariesByRequest = true
	latest.Note(poolOf("d:1"))
	expect("another request's pool", "[a:1]")
}
