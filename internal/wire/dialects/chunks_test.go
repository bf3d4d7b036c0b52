package dialects

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/wiretest"
)

// chunkText is a part's text as it is written, which may break out of its string.
func (g generator) chunkText() string {
	return g.pick("", "a", "more words", `\n\"é\u00e9\\`, `\": `, `\`, `a"},{"text":"b`, `a","metadata":{},"x":"`,
		`"}]},"status":{"state":"failed"},"x":{"y":[{"z":"`, "a\n\ndata: {\"error\":{\"message\":\"")
}

// chunkShape is an event with TEXT in place of its text. Most of them update an artifact.
func (g generator) chunkShape() string {
	parts := g.pick(`{"text":"TEXT"}`, `{"text":"TEXT"}`, `{"kind": "text", "text": "TEXT"}`, `{"text":"a"},{"text":"TEXT"}`, `{"data":{"text":"TEXT"}}`)
	artifact := g.object("", `"artifactId":`+g.pick(`"a"`, `"b"`), `"parts":[`+parts+`]`, `"name":`+g.pick(`""`, `"TEXT"`, `null`, `null`))
	members := []string{`"taskId":` + g.pick(`"t"`, `"u"`), `"append":` + g.pick("true", "true", "false"), `"artifact":` + artifact}
	result := g.object("", append(members, g.pick(`"x":1`, `"x":1`, `"final":true`, `"status":{"state":"input-required"}`, `"status":{"state":"failed"}`))...)
	switch g.IntN(5) {
	case 0:
		result = `{"statusUpdate":` + g.task() + `}`
	case 1, 2:
		result = `{"artifactUpdate":` + result + `}`
	}
	data := strings.ReplaceAll(g.object("", `"id":1`, `"result":`+result), "\n", g.pick(" ", " ", "\ndata:"))
	return g.pick("", "", "id: 7\n", ": ping\n", "event: error\n") + "data: " + data + g.pick("\n\n", "\n\n", "\r\n\r\n")
}

// chunkStream has runs of events of one shape, and comes back to a shape.
func (g generator) chunkStream() (events []string) {
	shapes := []string{g.chunkShape(), g.chunkShape(), g.chunkShape()}
	for range 5 {
		shape := g.pick(shapes...)
		for range 1 + g.IntN(5) {
			events = append(events, strings.ReplaceAll(shape, "TEXT", g.pick("a", g.chunkText())))
		}
	}
	return events
}

var rpcStream = rpc10.with(func(s *setting) { s.format, s.call.Operation = frame.Events, a2a.Stream })

func TestAChunkIsOnlyWhatWouldDecodeAsOne(t *testing.T) {
	chunks := 0
	for seed := range uint64(1000) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		var got, want []string
		var taskID string
		record := func(into *[]string) func(*a2a.Event) {
			return func(e *a2a.Event) {
				if taskID = e.TaskID; e.Kind != frame.Filler {
					*into = append(*into, fmt.Sprintln(strings.TrimSpace(string(e.Bytes)), e.TaskID, e.Progress, e.Output, len(e.Failures)))
				}
			}
		}
		events, f := g.chunkStream(), rpcStream.feeder(memory.Lease{}, record(&got))
		for _, event := range events {
			if g.IntN(4) > 0 && f.Decoder.(a2a.ChunkDecoder).IsChunk([]byte(event)) {
				chunks++
				f.sink(&a2a.Event{Piece: frame.Piece{Bytes: []byte(event)}, TaskID: taskID, Output: true})
			} else {
				f.write([]byte(event))
			}
		}
		f.Close()
		// Byte by byte, no event is compared with the one before.
		rpcStream.feeder(memory.Lease{}, record(&want)).writeAll(t, []byte(strings.Join(events, "")), 1)
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, want)
		}
	}
	if chunks < 1000 {
		t.Errorf("only %d events were taken for chunks", chunks)
	}
}

func TestAChunkReadsAsItsWholeEventDoes(t *testing.T) {
	read := func(event string) (content a2a.Content, rest string, parts []string) {
		content, _ = wiretest.Content(rpcStream.response(memory.Lease{}), []byte(event))
		rest = fmt.Sprint(content.Kind, content.TaskID, content.Append)
		for artifact := range content.Artifacts {
			rest += artifact.ID + artifact.Head()
			parts = slices.AppendSeq(parts, artifact.Parts)
		}
		return content, rest, parts
	}
	chunks := 0
	for seed := range uint64(1000) {
		events := generator{rand.New(rand.NewPCG(seed, 2))}.chunkStream()
		for i, event := range events[1:] {
			before, wantRest, _ := read(events[i])
			if before.Chunks() == nil {
				continue
			}
			if part := before.Chunks().ReadChunk([]byte(event)); part != nil {
				chunks++
				if _, rest, parts := read(event); rest != wantRest || !slices.Equal(parts, []string{string(part)}) {
					t.Fatalf("seed %d: after %q, %q was read as the part %q", seed, events[i], event, part)
				}
			}
		}
	}
	if chunks < 1000 {
		t.Errorf("only %d events were read as chunks", chunks)
	}
}
