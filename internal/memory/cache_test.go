package memory_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory/memorytest"
)

func TestACacheDropsItsOldestValuesForRoomAndInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache memory.Cache[string, int]
		terms := memory.Terms{Lifetime: time.Minute, Limit: 100, Pool: memorytest.NewPool(1000)}
		cache.Add("first", 1, 40, terms)
		cache.Add("second", 2, 40, terms)
		time.Sleep(time.Second)
		if evicted, fits := cache.Add("too large", 3, 101, terms); fits || evicted != nil {
			t.Errorf("a value past the limit evicted %v", evicted)
		}
		if evicted, fits := cache.Add("third", 3, 40, terms); !fits || !slices.Equal(evicted, []string{"first"}) {
			t.Errorf("the third value evicted %v", evicted)
		}
		time.Sleep(time.Minute - time.Millisecond)
		if cache.Get("second") != 0 || cache.Get("third") != 3 || terms.Pool.Used.Load() != 40 {
			t.Errorf("%d bytes are counted once the second value has expired", terms.Pool.Used.Load())
		}
		time.Sleep(time.Second)
		if !cache.IsEmpty() || terms.Pool.Used.Load() != 0 {
			t.Errorf("%d bytes are counted at the end", terms.Pool.Used.Load())
		}
	})
}
