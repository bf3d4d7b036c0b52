package dialects

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2agrpc"
)

// peak is a gauge that remembers its highest value.
type peak struct{ now, most float64 }

func (p *peak) Add(delta float64) {
	p.now += delta
	p.most = max(p.most, p.now)
}

// passWithin is pass under a max_memory, with all of max_buffer to hold a message.
func (s setting) passWithin(t *testing.T, limit int64, body string, size int) (*output, *peak) {
	t.Helper()
	out, used := new(output), new(peak)
	pool := &memory.Pool{Used: new(atomic.Int64), Limit: limit, Gauge: used}
	s.holdLimit = s.maxBuffer
	if s.feeder(pool.Lease(frame.Allowance), out.add).writeAll(t, []byte(body), size); used.now != 0 {
		t.Fatalf("the end left %v bytes counted", used.now)
	}
	return out, used
}

func TestWithNoMemoryAFailureIsClassifiedAsItFlows(t *testing.T) {
	long := `"` + strings.Repeat("x", 1<<20) + `"`
	status := `"status":{"state":4,"message":` + overloaded + `}`
	grpc := newSetting(a2agrpc.Dialect{}, a2a.V10, a2a.Get).with(func(s *setting) { s.format = frame.GRPC })
	for name, c := range map[string]struct {
		setting  setting
		template string
		problem  error
	}{
		"the status last":          {rest10, `{"history":` + long + `,` + status + `}`, nil},
		"the status first":         {rest10, `{` + status + `,"history":` + long + `}`, nil},
		"long metadata before it":  {rest10, `{"metadata":{"a":` + long + `},` + status + `}`, nil},
		"an event of many lines":   {stream10, "data: {" + status + ",\n" + strings.Repeat("data: \"a\":1,\n", 1<<16) + "data: \"b\":1}\n\n", nil},
		"a long healthy status":    {rest10, `{"status":{"message":` + long + `,"state":3}}`, nil},
		"a long failed status":     {rest10, `{"status":{"message":{"a":` + long + `},"state":4}}`, memory.ErrSpent},
		"a long error":             {rpc10, `{"error":{"code":1,"message":` + long + `}}`, memory.ErrSpent},
		"a long error of a server": {rest10.with(withStatus(500)), long, memory.ErrSpent},
		"a long gRPC message":      {grpc, grpcFrame(0, []byte(long)) + grpcFrame(0, nil), memory.ErrSpent},
	} {
		in, want := expand(c.template)
		for _, size := range []int{1000, 32 << 10, len(in)} {
			out, used := c.setting.passWithin(t, 0, in, size)
			if out.String() != want || !errors.Is(out.problem, c.problem) || used.most > frame.Allowance {
				t.Errorf("%s, in writes of %d: %d bytes for %d, with %v counted and the problem %v", name, size, out.Len(), len(want), used.most, out.problem)
			}
		}
	}
}

func TestAnswersGainOnlyTheirClassesUnderAnyMemory(t *testing.T) {
	for seed := range uint64(60) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		s, template := g.answer()
		template = strings.ReplaceAll(template, `"history":[`, `"history":["`+strings.Repeat("x", g.IntN(300_000))+`",`)
		in, want := expand(template)
		if out, _ := s.passWithin(t, g.Int64N(400_000), in, 1+g.IntN(50_000)); out.String() != want || out.problem != nil {
			t.Fatalf("seed %d: %d bytes for %d, and the problem %v", seed, out.Len(), len(want), out.problem)
		}
	}
}

func TestAListOfTinyFailuresIsNotHeld(t *testing.T) {
	const tasks = 20_000
	list := rest10.with(func(s *setting) { s.call.Operation = a2a.List })
	in := `{"tasks":[` + strings.Repeat(`{"status":{"state":4}},`, tasks) + `null]}`
	out, used := list.passWithin(t, 1<<30, in, len(in))
	if classes := strings.Count(out.String(), classify.Key); classes != tasks || used.most > 2<<20 {
		t.Errorf("%d classes, with %v bytes held", classes, used.most)
	}
}
