package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/cutter"
)

// spelling is a version of A2A on one of the HTTP bindings.
type spelling struct {
	version string
	binding dialect
}

// tagged says that objects name their kind in a member, as against protobuf's JSON form.
func (s spelling) tagged() bool { return s == spelling{"0.3", jsonRPC} }

func (s spelling) state(name string) string {
	if s.tagged() {
		return name
	}
	return "TASK_STATE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (s spelling) parts(texts ...string) string {
	var parts []string
	for _, text := range texts {
		if s.tagged() {
			parts = append(parts, fmt.Sprintf(`{"kind":"text","text":%q}`, text))
		} else {
			parts = append(parts, fmt.Sprintf(`{"text":%q}`, text))
		}
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func (s spelling) message(role, text string) string {
	if s.tagged() {
		return fmt.Sprintf(`{"kind":"message","messageId":"m%x","role":%q,"parts":%s}`, text, role, s.parts(text))
	}
	member := map[string]string{"0.3": "content", "1.0": "parts"}[s.version]
	return fmt.Sprintf(`{"messageId":"m%x","role":"ROLE_%s",%q:%s}`, text, strings.ToUpper(role), member, s.parts(text))
}

func (s spelling) status(c change) string {
	if c.text == "" {
		return fmt.Sprintf(`"status":{"state":%q}`, s.state(c.state))
	}
	return fmt.Sprintf(`"status":{"state":%q,"message":%s}`, s.state(c.state), s.message("agent", c.text))
}

func (s spelling) artifact(a textArtifact) string {
	return fmt.Sprintf(`{"artifactId":%q,"parts":%s}`, a.id, s.parts(a.parts...))
}

// event spells the i'th change.
func (s spelling) event(changes []change, i int) string {
	c := changes[i]
	kind, wrapper, members := "status-update", "statusUpdate", `"taskId":"t","contextId":"c",`
	switch {
	case i == 0:
		kind, wrapper, members = "task", "task", `"id":"t","contextId":"c",`+s.status(c)
	case c.state == "":
		kind, wrapper = "artifact-update", "artifactUpdate"
		members += fmt.Sprintf(`"artifact":%s,"append":%t`, s.artifact(c.artifact), c.appended)
	case s.version == "0.3":
		members += fmt.Sprintf(`%s,"final":%t`, s.status(c), i == len(changes)-1)
	default:
		members += s.status(c)
	}
	if s.tagged() {
		return "data: " + s.binding.result(fmt.Sprintf(`{"kind":%q,%s}`, kind, members)) + "\n\n"
	}
	return "data: " + s.binding.result(fmt.Sprintf(`{%q:{%s}}`, wrapper, members)) + "\n\n"
}

// task spells the answer to a get, after some changes.
func (s spelling) task(changes []change) string {
	status, artifacts := assemble(changes)
	var spelt []string
	for _, a := range artifacts {
		spelt = append(spelt, s.artifact(a))
	}
	history := []string{s.message("user", "go")}
	for _, c := range changes {
		if c.text != "" {
			history = append(history, s.message("agent", c.text))
		}
	}
	members := fmt.Sprintf(`"id":"t","contextId":"c","artifacts":[%s],"history":[%s],%s`, strings.Join(spelt, ","), strings.Join(history, ","), s.status(status))
	if s.tagged() {
		members += `,"kind":"task"`
	}
	return s.binding.result("{" + members + "}")
}

func (s spelling) stream() (path, body string) {
	params := `{"message":` + s.message("user", "go") + `}`
	if s.binding == rest {
		return map[string]string{"0.3": "/v1", "1.0": ""}[s.version] + "/message:stream", params
	}
	method := map[string]string{"0.3": "message/stream", "1.0": "SendStreamingMessage"}[s.version]
	return "/", fmt.Sprintf(`{"jsonrpc":"2.0","id":"call-7","method":%q,"params":%s}`, method, params)
}

type textArtifact struct {
	id    string
	parts []string
}

// change is a new status, or else a chunk of an artifact.
type change struct {
	state, text string
	artifact    textArtifact
	appended    bool
}

func assemble(changes []change) (status change, artifacts []textArtifact) {
	for _, c := range changes {
		switch i := slices.IndexFunc(artifacts, func(a textArtifact) bool { return a.id == c.artifact.id }); {
		case c.state != "":
			status = c
		case i < 0:
			artifacts = append(artifacts, c.artifact)
		case c.appended:
			artifacts[i].parts = slices.Concat(artifacts[i].parts, c.artifact.parts)
		default:
			artifacts[i] = c.artifact
		}
	}
	return status, artifacts
}

// randomTask is a task's whole life, where its stream is cut, and how far it has come at each get.
type randomTask struct {
	spelling
	changes []change
	class   string
	// appendOnly says that no artifact is replaced.
	appendOnly bool
	cut        cutter.Cut
	// fragment is what comes of the event in which the cut falls.
	fragment string
	atGet    []int

	requests atomic.Int32
}

func newRandomTask(seed int) *randomTask {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	spellings := []spelling{{"0.3", jsonRPC}, {"1.0", jsonRPC}, {"0.3", rest}, {"1.0", rest}}
	r := &randomTask{spelling: spellings[seed%len(spellings)], changes: []change{{state: "submitted"}}, appendOnly: random.IntN(3) == 0}
	begun := map[string]bool{}
	for i := range random.IntN(14) {
		if random.IntN(4) == 0 {
			r.changes = append(r.changes, change{state: "working", text: fmt.Sprint("step ", i)})
			continue
		}
		c := change{artifact: textArtifact{id: fmt.Sprint("a", random.IntN(3))}}
		c.appended, begun[c.artifact.id] = begun[c.artifact.id] && (r.appendOnly || random.IntN(3) > 0), true
		for range 1 + random.IntN(3) {
			// So few texts make replacements that begin, end or are the same as what they replace.
			c.artifact.parts = append(c.artifact.parts, []string{"x", "xx", "é \"y\"\n"}[random.IntN(3)])
		}
		r.changes = append(r.changes, c)
	}
	ends := []struct{ state, text, class string }{
		{"completed", "", ""}, {"completed", "done", ""}, {"input-required", "Which one?", ""},
		{"failed", rateLimited, "transient"}, {"failed", outOfCredit, "budget-exhausted"},
	}
	end := ends[random.IntN(len(ends))]
	r.changes, r.class = append(r.changes, change{state: end.state, text: end.text}), end.class

	r.cut = cutter.Cut{After: 1 + random.IntN(len(r.changes)-1), Inside: random.IntN(2) == 0}
	r.cut.Clean = random.IntN(3) == 0
	if next := r.event(r.changes, r.cut.After); r.cut.Inside {
		// Half of the cuts fall in or near the field's name, and none after the JSON's end.
		r.fragment = next[:1+random.IntN([]int{len("data: {"), len(next) - 3}[random.IntN(2)])]
	}
	for range random.IntN(4) {
		r.atGet = append(r.atGet, r.cut.After+random.IntN(len(r.changes)-r.cut.After))
	}
	r.atGet = append(r.atGet, len(r.changes))
	slices.Sort(r.atGet)
	return r
}

func (r *randomTask) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if get := int(r.requests.Add(1)) - 2; get >= 0 {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, r.task(r.changes[:r.atGet[min(get, len(r.atGet)-1)]]))
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i := range r.cut.After {
		_, _ = io.WriteString(w, r.event(r.changes, i))
	}
	_, _ = io.WriteString(w, r.fragment)
	if !r.cut.Clean {
		cut(w)
	}
}

// streamEvent is an event in any spelling, with or without its envelope and wrapper.
type streamEvent struct {
	Result, Task, StatusUpdate, ArtifactUpdate *streamEvent

	Kind, ID, TaskID, ContextID string
	Append, Final               bool
	Status                      struct {
		State   string
		Message struct{ Parts, Content []struct{ Text string } }
	}
	Artifact struct {
		ArtifactID string
		Parts      []struct{ Text string }
	}
}

// read returns the changes that a caller reads from a stream, and checks how each is spelt.
func (r *randomTask) read(t *testing.T, body string) (changes []change) {
	var finals []bool
	for line := range strings.Lines(body) {
		data, isData := strings.CutPrefix(line, "data:")
		if !isData {
			equal(t, "a stray line: "+line, line == "\n" || line[0] == ':', true)
			continue
		}
		e := new(streamEvent)
		must(t, json.Unmarshal([]byte(data), e))
		if equal(t, "has an envelope", e.Result != nil, r.binding == jsonRPC); e.Result != nil {
			equal(t, "JSON-RPC id", e.ID, "call-7")
			e = e.Result
		}
		equal(t, "has a kind", e.Kind != "", r.tagged())
		equal(t, "is a task", e.Task != nil || e.Kind == "task", len(changes) == 0)
		e = cmp.Or(e.Task, e.StatusUpdate, e.ArtifactUpdate, e)
		equal(t, "ids", cmp.Or(e.TaskID, e.ID)+e.ContextID, "tc")

		c := change{state: e.Status.State, artifact: textArtifact{id: e.Artifact.ArtifactID}, appended: e.Append}
		for _, part := range append(e.Status.Message.Parts, e.Status.Message.Content...) {
			c.text += part.Text
		}
		for _, part := range e.Artifact.Parts {
			c.artifact.parts = append(c.artifact.parts, part.Text)
		}
		changes, finals = append(changes, c), append(finals, e.Final)
	}
	for i, final := range finals {
		equal(t, fmt.Sprint("event ", i, " says final"), final, r.version == "0.3" && i == len(finals)-1)
	}
	return changes
}

func (r *randomTask) check(t *testing.T, body string) {
	got := r.read(t, body)
	_, gotArtifacts := assemble(got)
	_, wantArtifacts := assemble(r.changes)
	equal(t, "artifacts", fmt.Sprintf("%q", gotArtifacts), fmt.Sprintf("%q", wantArtifacts))

	// The caller gets each status, once.
	var gotStatuses, wantStatuses []string
	for _, c := range r.changes {
		if c.state != "" {
			wantStatuses = append(wantStatuses, r.state(c.state)+" "+c.text)
		}
	}
	begun := map[string]bool{}
	for _, c := range got {
		if c.state != "" {
			gotStatuses = append(gotStatuses, c.state+" "+c.text)
			continue
		}
		// On 0.3 HTTP+JSON, the event that only closes an artifact has all of it.
		if r.appendOnly && r.spelling != (spelling{"0.3", rest}) || !begun[c.artifact.id] {
			equal(t, "appends to "+c.artifact.id, c.appended, begun[c.artifact.id])
		}
		begun[c.artifact.id] = true
	}
	equal(t, "statuses", strings.Join(gotStatuses, "; "), strings.Join(wantStatuses, "; "))
	equal(t, "the last event is a status", len(got) > 0 && got[len(got)-1].state != "", true)
	equal(t, "classes", strings.Join(classesIn(t, body, http.StatusOK), " "), r.class)
	equal(t, "requests", int(r.requests.Load()), 1+len(r.atGet))
}

func TestRandomCutStreamsAssembleAsTheirTaskInProcess(t *testing.T) {
	t.Parallel()
	tasks := make([]*randomTask, 400)
	for seed := range tasks {
		tasks[seed] = newRandomTask(seed)
	}
	proxy := inProcess(t, site("name random-cuts\nresume", startMock(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		seed, _ := strconv.Atoi(r.Header.Get("Seed"))
		tasks[seed].ServeHTTP(w, r)
	})))

	// The calls spend their time waiting between gets, so all run at once.
	var running sync.WaitGroup
	for seed, task := range tasks {
		running.Go(func() {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				path, body := task.stream()
				answer := do(t, http.MethodPost, proxy.url+path, body, "Seed", strconv.Itoa(seed), "Content-Type", "application/json", "A2A-Version", task.version)
				t.Cleanup(func() {
					if t.Failed() {
						t.Logf("%v, %v, gets after %v changes:\n%s", task.spelling, task.cut, task.atGet, answer.body)
					}
				})
				task.check(t, answer.body)
			})
		})
	}
	running.Wait()
}
