package dialects

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2agrpc"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/wiretest"
)

// generator writes templates of random answers.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) space() string { return g.pick("", "", "", " ", "\n  ", "\t") }

// object has its members in a random order and layout; added follows the last of them.
func (g generator) object(added string, members ...string) string {
	g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	for i := range members {
		members[i] = g.space() + members[i]
	}
	return "{" + strings.Join(members, g.space()+",") + added + g.space() + "}"
}

func (g generator) noise() string {
	return g.pick(`null`, `-1.5e3`, `"\"}\\"`, `{"status":{"state":"failed"}}`, `[[],{},"é😀"]`, `"`+strings.Repeat("x", g.IntN(300))+`"`)
}

func (g generator) task() string {
	status := g.object("", `"state":`+g.pick(`"working"`, `3`, `"TASK_STATE_CANCELED"`), `"message":{"parts":[{"text":"overloaded"}]}`)
	if g.IntN(2) == 0 {
		members, added := []string{`"parts":[{"text":"overloaded"}]`, `"x":` + g.noise()}, ""
		if g.IntN(2) == 0 {
			members = append(members, `"metadata":`+g.pick(`{«KEY:"transient"»}`, `{"a":1«,KEY:"transient"» }`, `‹null›«{KEY:"transient"}»`))
		} else {
			added += `«,"metadata":{KEY:"transient"}»`
		}
		if g.IntN(2) == 0 {
			members = append(members, `"extensions":`+g.pick(`[«URI»]`, `["a"«,URI»]`, `[URI]`))
		} else {
			added += `«,"extensions":[URI]»`
		}
		status = g.object("", `"state":`+g.pick(`"failed"`, `4`, `"TASK_STATE_FAILED"`, `"F\u0061iled"`), `"message":`+g.object(added, members...))
	}
	return g.object("", `"id":"t"`, `"status":`+status, `"history":[`+g.noise()+`]`, `"metadata":`+g.noise())
}

func (g generator) answer() (setting, string) {
	s := rpc10
	s.holdLimit = 1 + g.IntN(1000)
	envelope := func(result string) string { return g.object("", `"id":1`, `"result":`+result) }
	switch g.IntN(3) {
	case 0:
		return s, g.pick("", "\ufeff") + envelope(`{"task":`+g.task()+`}`) + g.space()
	case 1:
		s.call.Operation = a2a.List
		return s, envelope(`{"tasks":[` + g.task() + "," + g.task() + "," + g.task() + `]}`)
	}
	s.format = frame.Events
	stream, eol := "", g.pick("\n", "\r\n", "\r")
	for range 3 {
		stream += g.pick("", ": ping\n", ": ping\n\n", "id: 7\n", "event: update\n")
		stream += "data: " + strings.ReplaceAll(envelope(`{"statusUpdate":`+g.task()+`}`), "\n", "\ndata:") + "\n\n"
	}
	return s, strings.ReplaceAll(stream, "\n", eol)
}

// The template gives the input and, with only our additions put in, the output.
func TestAnswersGainOnlyTheirClassesHoweverTheyAreCut(t *testing.T) {
	for seed := range uint64(1500) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		s, template := g.answer()
		in, want := expand(template)
		for _, size := range []int{1, 1 + g.IntN(64), len(in)} {
			if got := s.pass(t, in, size); got.String() != want || got.problem != nil {
				t.Fatalf("seed %d, in writes of %d: %v\n got %q\nwant %q", seed, size, got.problem, got, want)
			}
		}
		if again := s.pass(t, want, 1+g.IntN(64)).String(); again != want {
			t.Fatalf("seed %d: a second pass gave\n%q, not\n%q", seed, again, want)
		}
	}
}

func TestAnEventThatOnlyResemblesTheLastIsStillRead(t *testing.T) {
	event := func(id, state, text string) string {
		return "id: " + id + "\ndata: {\"status\":{\"message\":{\"parts\":[{\"text\":\"" + text + "\"}]},\"state\":\"" + state + "\"}}\n\n"
	}
	for next, want := range map[string]string{
		event("22", "working", `\"\u00e9\n`):                      "0 <nil>",
		event("2", "failed", "a"):                                 "1 <nil>",
		event("2", "working", `\x`):                               "0 malformed JSON",
		event("2", "working", "a\tb"):                             "0 malformed JSON",
		event("2\rdata: [", "working", "a"):                       "0 truncated JSON",
		event("2", "working", `a"}]},"state":"failed"}}`+"\n\n:"): "1 <nil>",
	} {
		in := event("1", "working", "a") + next
		if out := stream10.pass(t, in, len(in)); fmt.Sprint(len(out.failures), " ", out.problem) != want {
			t.Errorf("%q: got %d failures and %v, want %s", next, len(out.failures), out.problem, want)
		}
	}
}

// fuzzBytesPerByte allows for the dearest input, a list of the smallest failed
// tasks, under the race detector, which empties pools at random.
const fuzzBytesPerByte = 512

// fuzzJSON checks what must hold of any input, and returns the output under the default limits.
func fuzzJSON(t *testing.T, s setting, in string, cut, limit uint8) *output {
	var whole *output
	alloctest.Check(t, len(in), fuzzBytesPerByte, func() { whole = s.pass(t, in, len(in)+1) })
	if len(whole.failures) == 0 && whole.String() != in {
		t.Fatalf("with no failure, it became %q", whole)
	}
	// Byte by byte, no event is matched against the one before.
	if slow := s.pass(t, in, 1); slow.String() != whole.String() || !errors.Is(slow.problem, whole.problem) {
		t.Fatalf("one write gave %q, %v; byte by byte, %q, %v", whole, whole.problem, slow, slow.problem)
	}
	if again := s.pass(t, whole.String(), int(cut)+1).String(); again != whole.String() {
		t.Fatalf("one pass gave %q, and a second %q", whole, again)
	}
	s.holdLimit, s.maxBuffer = int(limit)/2+1, int(limit)+1
	if one, many := s.pass(t, in, len(in)+1).String(), s.pass(t, in, int(cut)+1).String(); one != many {
		t.Fatalf("under small limits, one write gave %q, and many %q", one, many)
	}
	return whole
}

func addRewrites(f *testing.F, format frame.Format) {
	for i, c := range rewrites {
		if in, _ := expand(c.template); c.setting.format == format {
			f.Add(in, uint8(i), uint8(2), uint8(80))
			f.Add(in[:len(in)-1], uint8(i), uint8(0), uint8(30))
		}
	}
	frameAs := func(doc string) string {
		if format == frame.Events {
			return "data: " + doc + "\n\n"
		}
		return doc
	}
	settingOf := func(want setting) uint8 {
		return uint8(slices.IndexFunc(rewrites, func(c rewrite) bool {
			return c.setting.call.Dialect == want.call.Dialect && c.setting.call.Operation == want.call.Operation
		}))
	}
	for _, c := range occupied {
		if in, _ := expand(c.template); c.setting.format == format {
			f.Add(in, settingOf(c.setting), uint8(2), uint8(80))
		}
	}
	hostile := nested(4, `{"`+strings.Repeat("n", 8000)+`error":`+list(2000, "1")+`,"x":`+nested(200, "1")+`}`)
	for _, place := range evidencePlaces {
		f.Add(frameAs(fmt.Sprintf(place, hostile)), settingOf(rpc10), uint8(200), uint8(255))
	}
	f.Add(frameAs(`{"tasks":`+list(1000, `{"status":{"state":4}}`)+`}`), settingOf(list10), uint8(200), uint8(255))
}

func FuzzDocument(f *testing.F) {
	addRewrites(f, frame.Document)
	valid := func(doc string) bool { return json.Valid([]byte(strings.TrimPrefix(doc, "\ufeff"))) }
	f.Fuzz(func(t *testing.T, in string, which, cut, limit uint8) {
		s := rewrites[int(which)%len(rewrites)].setting
		s.format = frame.Document
		if out := fuzzJSON(t, s, in, cut, limit).String(); out != in && (!valid(in) && len(in) <= s.holdLimit || valid(in) && !valid(out)) {
			t.Fatalf("it became %q", out)
		}
	})
}

func FuzzEvents(f *testing.F) {
	addRewrites(f, frame.Events)
	f.Add(strings.Repeat("id: 1\ndata: {\"task\":{\"x\":\"a\",\ndata:\"status\":{\"state\":3}}}\n\n", 2), uint8(2), uint8(2), uint8(80))
	f.Fuzz(func(t *testing.T, in string, which, cut, limit uint8) {
		s := rewrites[int(which)%len(rewrites)].setting
		s.format, s.status = frame.Events, 200
		out := fuzzJSON(t, s, in, cut, limit).String()
		for _, ending := range []string{"\n", "\r"} {
			if strings.Count(out, ending) != strings.Count(in, ending) {
				t.Fatalf("its lines changed: %q", out)
			}
		}
	})
}

func grpcFrame(flag byte, message []byte) string {
	return string(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message)))) + string(message)
}

func FuzzGRPC(f *testing.F) {
	nest := func(number protowire.Number, inner []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), inner)
	}
	failed := nest(1, nest(3, append([]byte{8, 4}, nest(2, nest(5, nest(1, []byte("overloaded"))))...)))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write(failed); err != nil || w.Close() != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{grpcFrame(0, failed) + grpcFrame(1, zipped.Bytes()), grpcFrame(0, failed[:9]), grpcFrame(2, failed), grpcFrame(0, failed)[:12], grpcFrame(0, nil)} {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, in string, cut uint8) {
		s := newSetting(a2agrpc.Dialect{}, a2a.Version(cut%2)*a2a.V10, a2a.Stream)
		s.format = frame.GRPC
		var whole *output
		// gzip alone may make a thousand bytes of one.
		alloctest.Check(t, len(in), 16<<10, func() { whole = s.pass(t, in, len(in)+1) })
		if len(whole.failures) == 0 && whole.String() != in {
			t.Fatalf("with no failure, it became %q", whole)
		}
		if pieces := s.pass(t, in, int(cut)+1).String(); pieces != whole.String() {
			t.Fatalf("one write gave %q, and many %q", whole, pieces)
		}
		if again := s.pass(t, whole.String(), len(in)+1); len(again.failures) != len(whole.failures) || whole.problem == nil && again.problem != nil {
			t.Fatalf("the output reads otherwise than the input: %q, %v", whole, again.problem)
		}
	})
}

// BenchmarkScale shows that ten times the size takes about ten times as long.
func BenchmarkScale(b *testing.B) {
	const failed = `{"id":"t","status":{"state":"TASK_STATE_FAILED","message":{"parts":[{"text":"overloaded"}]}}}`
	const chunk = `{"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":"3f1c2a9e-7b64-4d05-9c1e-5a8b0d2f6e47","contextId":"8d2e4b70-1c3a-4f96-b5d8-0e7a9c6f2b13",` +
		`"artifact":{"artifactId":"5e9c7a31-d4f2-4b68-a0e3-1f8b6c2d9a75","parts":[{"text":"a few words "}]},"append":true}}}`
	for _, c := range []struct {
		unit    string
		setting setting
		body    func(n int) string
	}{
		{"kilobytes", rest10, func(n int) string { return `{"history":"` + strings.Repeat("x", n*1000) + `",` + failed[1:] }},
		{"events", rpc10.with(func(s *setting) { s.format = frame.Events }), func(n int) string { return strings.Repeat("data: "+chunk+"\n\n", n) }},
		{"failed-tasks", rest10.with(func(s *setting) { s.call.Operation = a2a.List }), func(n int) string {
			return `{"tasks":[` + strings.Repeat(failed+",", n-1) + failed + `]}`
		}},
	} {
		for _, n := range []int{3000, 30000} {
			body := []byte(c.body(n))
			b.Run(fmt.Sprint(n, "-", c.unit), func(b *testing.B) {
				b.SetBytes(int64(len(body)))
				for b.Loop() {
					c.setting.feeder(memory.Lease{}, new(counter).add).writeAll(b, body, 32<<10)
				}
			})
		}
	}
}

// The decoder does not validate what follows the start of an artifact, so the tree may be given anything there.
func FuzzArtifactContent(f *testing.F) {
	for _, seed := range []string{`{"artifactId":"a","parts":[{"text":"b"}]}}}`, `{"name":{`, `{"parts":[{"text": "`, `{"parts":"x","name":[}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, artifact string) {
		event := frame.Event(`{"artifactUpdate":{"artifact":` + artifact)
		content, _ := wiretest.Content(stream10.response(memory.Lease{}), event)
		for read := range content.Artifacts {
			if parts := slices.Collect(read.Parts); !bytes.Contains(event, []byte(read.Node.Raw)) || len(strings.Join(parts, "")) > len(read.Node.Raw) {
				t.Errorf("the artifact %q has the parts %q", read.Node.Raw, parts)
			}
		}
	})
}
