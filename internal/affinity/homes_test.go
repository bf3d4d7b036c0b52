package affinity

import (
	"strconv"
	"testing"
)

func TestHomesAreBoundedAndKeepWhatIsInUse(t *testing.T) {
	finder := Finder{Homes: new(Homes)}
	finder.NoteTask("idle", "a:1")
	finder.NoteTask("polled", "b:1")
	finder.Remember("idle", "c:1")
	const count = 3 * generationSize
	for i := range count {
		if finder.NoteTask(strconv.Itoa(i), "a:1"); i%1000 == 0 {
			finder.Task("polled")
		}
	}
	if tasks := &finder.Homes.tasks; len(tasks.current)+len(tasks.previous) > 2*generationSize {
		t.Errorf("it holds %d and %d tasks", len(tasks.current), len(tasks.previous))
	}
	for id, want := range map[string]string{"idle": "", "polled": "b:1", strconv.Itoa(count - generationSize/2): "a:1"} {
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
	for i := range generationSize + 1 {
		finder.NoteTask(strconv.Itoa(i), "a:1")
	}
	if finder.NoteTask("0", ""); finder.Task("0") != "" {
		t.Error("it is still known")
	}
}
