package jsonscan

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomValue has containers on either side of minIndexed and of maxIndexDepth, and brackets in its strings.
func randomValue(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(4) == 0 {
		return `"` + strings.Repeat("}]", random.IntN(minIndexed/2)) + `"`
	}
	isObject := random.IntN(2) == 0
	members := make([]string, random.IntN(4))
	for i := range members {
		members[i] = randomValue(random, depth-1)
		if isObject {
			members[i] = fmt.Sprintf(`"m%d":%s`, i, members[i])
		}
	}
	if isObject {
		return "{" + strings.Join(members, ",") + "}"
	}
	return "[" + strings.Join(members, ",") + "]"
}

func TestAnIndexKnowsTheSizeOfEachLargeContainer(t *testing.T) {
	var found int
	for seed := range uint64(200) {
		document := randomValue(rand.New(rand.NewPCG(seed, 0)), maxIndexDepth+2)
		index, err := NewIndex(document)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		var check func(value Value, depth int)
		check = func(value Value, depth int) {
			var want int
			if index != nil && !value.IsString() && len(value.Raw) >= minIndexed && depth < maxIndexDepth {
				want = len(value.Raw)
				found++
			}
			if got := index.sizeOf(document[value.Offset():]); got != want {
				t.Fatalf("seed %d: the value at %d has the size %d, want %d", seed, value.Offset(), got, want)
			}
			for _, member := range value.Members {
				check(member, depth+1)
			}
		}
		check(Parse(document, 0), 0)
		if size := index.sizeOf(strings.Clone(document)); size != 0 {
			t.Fatalf("seed %d: a copy of the document has the size %d", seed, size)
		}
	}
	if found == 0 {
		t.Error("no document had a container to index")
	}
}
