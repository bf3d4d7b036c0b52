package affinity

import (
	"strconv"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
)

func TestHomesAreBoundedAndKeepWhatIsInUse(t *testing.T) {
	finder := Finder{Homes: new(Homes)}
	finder.NoteTask("idle", "a:1")
	finder.NoteTask("polled", "b:1")
	finder.Remember("idle", "c:1")
	const count = 3 * recent.Size
	for i := range count {
		if finder.NoteTask(strconv.Itoa(i), "a:1"); i%1000 == 0 {
			finder.Task("polled")
		}
	}
	for id, want := range map[string]string{"idle": "", "polled": "b:1", strconv.Itoa(count - recent.Size/2): "a:1"} {
		if got := finder.Task(id); got != want {
			t.Errorf("task %s: got %q, want %q", id, got, want)
		}
	}
	if got := finder.Context(t.Context(), "idle").Upstream; got != "c:1" {
		t.Errorf("tasks have pushed out a context: got %q", got)
	}
}

func TestAForgottenTaskDoesNotComeBackFromTheOlderGeneration(t *testing.T) {
	finder := Finder{Homes: new(Homes)}
	for i := range recent.Size + 1 {
		finder.NoteTask(strconv.Itoa(i), "a:1")
	}
	if finder.NoteTask("0", ""); finder.Task("0") != "" {
		t.Error("it is still known")
	}
}
