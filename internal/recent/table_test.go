package recent

import (
	"strconv"
	"testing"
)

func TestATableKeepsTheLatestAndWhatIsInUse(t *testing.T) {
	var table Table[int]
	table.Put("in use", -1)
	for i := range 3 * Size {
		if table.Put(strconv.Itoa(i), i); i%(Size/2) == 0 {
			table.Get("in use")
		}
	}
	for id, want := range map[string]int{"in use": -1, strconv.Itoa(2*Size + 10): 2*Size + 10} {
		if got, _ := table.Get(id); got != want {
			t.Errorf("%s: got %d, want %d", id, got, want)
		}
	}
	if _, found := table.Get("1"); found || len(table.current)+len(table.previous) > 2*Size {
		t.Errorf("it holds %d ids", len(table.current)+len(table.previous))
	}
}
