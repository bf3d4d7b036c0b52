package dialects

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

var list10 = newSetting(a2ajson.REST, a2a.V10, a2a.List)

// evidencePlaces are JSON-RPC answers that each have one failure, and a place for a value that is read as evidence.
var evidencePlaces = []string{
	`{"result":{"status":{"state":4},"metadata":{"error":%s}}}`,
	`{"result":{"status":{"state":4,"message":{"metadata":{"x":%s}}}}}`,
	`{"result":{"status":{"state":4,"message":{"parts":[{"data":%s}]}}}}`,
	`{"error":{"code":-32603,"data":%s}}`,
	`{"error":{"code":-32603,"details":[{"@type":"x/google.rpc.ErrorInfo","metadata":%s}]}}`,
}

func list(count int, element string) string {
	return "[" + strings.Repeat(element+",", count-1) + element + "]"
}

func nested(depth int, value string) string {
	return strings.Repeat(`{"cause":[`, depth) + value + strings.Repeat("]}", depth)
}

// hostile returns a value of about size bytes that has long names, wide lists and deep nesting together.
func (g generator) hostile(size int) string {
	scalar := g.pick(`1`, `""`, `"\n"`, `1e308`, `5e-324`, `[1]`, `{"code":1}`)
	value := list(1+size/2/(len(scalar)+1), scalar)
	for range 1 + g.IntN(3) {
		name := strings.Repeat(g.pick("n", "N", `\n`), g.IntN(size/4)) + g.pick("error", "Code", "")
		value = nested(g.IntN(2), `{"`+name+`":`+value+`,"deep":`+nested(g.IntN(min(200, size/40)), scalar)+`}`)
	}
	return value
}

func TestMemoryIsInProportionToTheAnswer(t *testing.T) {
	for seed := range uint64(60) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		s, failures := rpc10, 1
		in := fmt.Sprintf(g.pick(evidencePlaces...), g.hostile(64<<10))
		switch seed % 3 {
		case 1:
			s.format, failures = frame.Events, 200
			in = strings.Repeat("data: "+fmt.Sprintf(g.pick(evidencePlaces...), g.hostile(800))+"\n\n", failures)
		case 2:
			s, failures = list10, 200
			in = `{"tasks":` + list(failures, `{"status":{"state":4},"metadata":`+g.hostile(800)+`}`) + `}`
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var out *output
			alloctest.Check(t, len(in), 48, func() { out = s.pass(t, in, 32<<10) })
			if len(out.failures) != failures || out.problem != nil {
				t.Errorf("got %d failures and %v, want %d", len(out.failures), out.problem, failures)
			}
		})
	}
}

func TestOneLargeFailureCostsAFewCopies(t *testing.T) {
	const size = 1 << 20
	escaped := `"` + strings.Repeat(`\nabcdef`, size/8) + `"`
	for name, in := range map[string]string{
		"an escaped message": `{"error":{"code":-32603,"message":` + escaped + `}}`,
		"an escaped member":  `{"result":{"status":{"state":4,"x":` + escaped + `,"message":{"x":` + escaped + `}}}}`,
		"text parts":         `{"result":{"status":{"state":4,"message":{"parts":` + list(size/12, `{"text":""}`) + `}}}}`,
		"numbers":            fmt.Sprintf(evidencePlaces[0], list(size/6, "1e308")),
		"reasons":            `{"error":{"code":1,"data":` + list(size/34, `{"@type":"google.rpc.ErrorInfo"}`) + `}}`,
	} {
		t.Run(name, func(t *testing.T) {
			var out *output
			alloctest.Check(t, len(in), 16, func() { out = rpc10.pass(t, in, 32<<10) })
			if len(out.failures) != 1 {
				t.Errorf("got %d failures and %v", len(out.failures), out.problem)
			}
		})
	}
}
