package dialects

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2agrpc"
)

// artifact is an id, and then the text of each part.
type artifact []string

func (a artifact) json(idLast bool) string {
	var parts []string
	for _, text := range a[1:] {
		parts = append(parts, `{"text":`+strconv.QuoteToASCII(text)+`}`)
	}
	return inOrder(idLast, `"artifactId":"`+a[0]+`"`, `"parts":[`+strings.Join(parts, ",")+`]`)
}

func (a artifact) proto(version a2a.Version) protoedit.Message {
	encoded := protoedit.Message(nil).WithString(1, a[0])
	for _, text := range a[1:] {
		encoded = encoded.With(map[a2a.Version]protowire.Number{a2a.V03: 5, a2a.V10: 4}[version], protoedit.Message(nil).WithString(1, text))
	}
	return encoded
}

func inOrder(reversed bool, members ...string) string {
	if reversed {
		slices.Reverse(members)
	}
	return "{" + strings.Join(members, ",") + "}"
}

type answerBody struct {
	setting setting
	body    string
}

// failedWith returns a failed task in every shape. words is its status's text, if it has a message.
func failedWith(words *string, artifacts []artifact) (tasks, streams []answerBody) {
	status, protoStatus := `"status":{"state":"failed"}`, protoedit.Message(nil).WithVarint(1, 4)
	if words != nil {
		status = `"status":{"state":"failed","message":{"parts":[{"text":"` + *words + `"}]}}`
		protoStatus = protoStatus.With(2, protoedit.Message(nil).With(5, protoedit.Message(nil).WithString(1, *words)))
	}
	for _, reversed := range []bool{false, true} {
		var listed []string
		var events10, events03 string
		for _, a := range artifacts {
			update := inOrder(reversed, `"taskId":"t"`, `"artifact":`+a.json(reversed))
			listed, events10, events03 = append(listed, a.json(reversed)), events10+`data: {"artifactUpdate":`+update+"}\n\n", events03+`data: {"result":`+update+"}\n\n"
		}
		list := `"artifacts":[` + strings.Join(listed, ",") + `]`
		task, working := inOrder(reversed, `"id":"t"`, status, list), inOrder(reversed, `"id":"t"`, `"status":{"state":2}`, list)
		const opens = `data: {"task":{"id":"t","status":{"state":1}}}` + "\n\n"
		fails := `data: {"statusUpdate":{"taskId":"t",` + status + "}}\n\n"
		tasks = append(tasks, answerBody{rest10, task}, answerBody{rpc03, `{"result":` + task + `}`}, answerBody{rpc10, `{"result":{"task":` + task + `}}`},
			answerBody{rest10.with(doing(a2a.List)), `{"tasks":[{"status":{"state":3},"artifacts":[{"parts":[{"text":"overloaded"}]}]},` + task + `]}`},
			answerBody{stream10, `data: {"task":` + working + "}\n\n" + fails}, answerBody{stream10, events10 + `data: {"task":` + task + "}\n\n"})
		tasks = append(tasks, answerBody{rest10.with(func(s *setting) { s.call = Push() }), `{"task":` + inOrder(reversed, `"id":"t","contextId":"c"`, status, list) + `}`})
		streams = append(streams, answerBody{stream10, opens + events10 + fails},
			answerBody{rpcStream.with(func(s *setting) { s.call.Version = a2a.V03 }), events03 + `data: {"result":{"taskId":"t",` + status + "}}\n\n"})
	}
	for _, version := range []a2a.Version{a2a.V03, a2a.V10} {
		grpc := func(operation a2a.Operation) setting {
			return newSetting(a2agrpc.Dialect{}, version, operation).with(func(s *setting) { s.format = frame.GRPC })
		}
		in := func(number protowire.Number, payload protoedit.Message) string {
			return grpcFrame(0, protoedit.Message(nil).With(number, payload))
		}
		named := protoedit.Message(nil).WithString(1, "t")
		task, events, fails := named, "", in(3, named.With(3, protoStatus))
		for _, a := range artifacts {
			task, events = task.With(4, a.proto(version)), events+in(4, named.With(3, a.proto(version)))
		}
		failed := task.With(3, protoStatus)
		tasks = append(tasks, answerBody{grpc(a2a.Get), grpcFrame(0, failed)}, answerBody{grpc(a2a.Send), in(1, failed)}, answerBody{grpc(a2a.List), in(1, failed)},
			answerBody{grpc(a2a.Subscribe), in(1, task) + fails})
		streams = append(streams, answerBody{grpc(a2a.Stream), events + fails})
	}
	return tasks, streams
}

// expect requires the same failure however the body is cut.
func (a answerBody) expect(t *testing.T, want string) {
	t.Helper()
	for _, size := range []int{1, 2, 7, 64, len(a.body)} {
		out := a.setting.pass(t, a.body, size)
		if len(out.failures) != 1 || out.problem != nil {
			t.Fatalf("%.300q in writes of %d: got %+v, %v", a.body, size, out.failures, out.problem)
		}
		if f := out.failures[0]; fmt.Sprintf("%s %t %s", f.Class, f.FromArtifact, f.Text) != want {
			t.Fatalf("%.300q in writes of %d: got %+v, want %s", a.body, size, f, want)
		}
	}
}

const wordless = "internal false "

func TestAWordlessFailureIsReadFromItsOnlyArtifact(t *testing.T) {
	const limited = "Rate limit reached. "
	longest, accented := limited+strings.Repeat("x", 2048-len(limited)), limited+strings.Repeat("é", (2048-len(limited))/2)
	for name, c := range map[string]struct {
		words     *string
		artifacts []artifact
		want      string
	}{
		"no message":           {nil, []artifact{{"a", limited}}, "transient true " + limited},
		"an empty message":     {new(""), []artifact{{"a", "insufficient_quota"}}, "budget-exhausted true insufficient_quota"},
		"two parts":            {nil, []artifact{{"a", `"Oh"`, limited}}, "transient true \"Oh\"\n" + limited},
		"the longest text":     {nil, []artifact{{"a", longest}}, "transient true " + longest},
		"the longest, escaped": {nil, []artifact{{"a", accented}}, "transient true " + accented},
		"a byte more":          {nil, []artifact{{"a", longest + "x"}}, wordless},
		"a byte more, escaped": {nil, []artifact{{"a", accented + "x"}}, wordless},
		"a long second part":   {nil, []artifact{{"a", limited, strings.Repeat("x", 9000)}}, wordless},
		"no rule knows it":     {nil, []artifact{{"a", "Half an answ"}}, wordless},
		"no artifact":          {nil, nil, wordless},
		"a second artifact":    {nil, []artifact{{"a", limited}, {"b"}}, wordless},
		"an earlier artifact":  {nil, []artifact{{"a"}, {"b", limited}}, wordless},
		"the status has words": {new("boom"), []artifact{{"a", limited}}, "internal false boom"},
	} {
		t.Run(name, func(t *testing.T) {
			tasks, streams := failedWith(c.words, c.artifacts)
			for _, answer := range slices.Concat(tasks, streams) {
				answer.expect(t, c.want)
			}
		})
	}
}

func TestAStreamKeepsAnArtifactUntilMoreTextComes(t *testing.T) {
	for name, c := range map[string]struct {
		updates []artifact
		want    string
	}{
		"opened and closed apart": {[]artifact{{"a"}, {"a", "overloaded"}, {"a", ""}}, "transient true overloaded"},
		"more text":               {[]artifact{{"a", "overloaded"}, {"a", " trucks"}}, wordless},
		"the last of many chunks": {[]artifact{{"a", "x"}, {"a", "y"}, {"a", "z"}, {"a", "overloaded"}}, wordless},
	} {
		t.Run(name, func(t *testing.T) {
			_, streams := failedWith(nil, c.updates)
			for _, answer := range streams {
				answer.expect(t, c.want)
			}
		})
	}
}

func TestOtherEvidenceOutranksAnArtifact(t *testing.T) {
	const rest = `,"id":"t","artifacts":[{"parts":[{"text":"overloaded"}]}]}`
	for start, want := range map[string]string{
		`{"status":{"state":4,"message":{"metadata":{"` + classify.Key + `":"policy-refusal"}}}`: "policy-refusal false ",
		`{"status":{"state":4},"history":[{"role":"agent","parts":[{"text":"Error: boom"}]}]`:    "internal false Error: boom",
		`{"status":{"state":4,"message":{"parts":[{"data":{"error":"boom"}}]}}`:                  "internal false error: boom",
	} {
		answerBody{rest10, start + rest}.expect(t, want)
	}
}

func TestAnArtifactGivesOnlyAClass(t *testing.T) {
	in, want := expand(`{"id":"t","status":{"state":4«,"message":` + madeUp("transient") + `»},"artifacts":[ {"parts":[{"text":"\u006fverloaded"}]} ]}`)
	if got := rest10.pass(t, in, 5).String(); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestAnArtifactIsNoEvidenceUntilItsListEnds(t *testing.T) {
	body := `{"status":{"state":4},"artifacts":[{"parts":[{"text":"overloaded"}]},` + strings.Repeat(" ", 2000) + `{}]}`
	answerBody{rest10.with(func(s *setting) { s.maxBuffer = 1000 }), body}.expect(t, wordless)
}

func TestNoChunkIsSkippedWhileAnArtifactIsKept(t *testing.T) {
	chunk := []byte(`data: {"result":{"taskId":"t","artifact":{"parts":[{"text":"overloaded"}]}}}` + "\n\n")
	f := rpcStream.feeder(memory.Lease{}, func(*a2a.Event) {})
	defer f.Close()
	for i, want := range []bool{false, false, true} {
		if f.write(chunk); f.Decoder.(a2a.ChunkDecoder).IsChunk(chunk) != want {
			t.Errorf("after %d chunks, the next is skipped: %t", i+1, !want)
		}
	}
}
