// Package recent remembers a value for each of the ids that were used last, in bounded memory.
package recent

import (
	"hash/maphash"
	"sync"
)

// Size is how many of the latest ids are sure to be remembered. Up to twice as many are.
const Size = 100_000

var seed = maphash.MakeSeed()

// Table holds hashes, so an id's length does not matter. The zero value is ready, and it is safe for concurrent use.
type Table[Value any] struct {
	mu                sync.Mutex
	current, previous map[uint64]Value
}

// Get counts as a use.
func (t *Table[Value]) Get(id string) (value Value, found bool) {
	key := maphash.String(seed, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	value, found = t.current[key]
	if !found {
		value, found = t.previous[key]
		if found {
			t.put(key, value)
		}
	}
	return value, found
}

// Put replaces an id's value.
func (t *Table[Value]) Put(id string, value Value) {
	key := maphash.String(seed, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(key, value)
}

// Swap replaces an id's value, and returns the one before.
func (t *Table[Value]) Swap(id string, value Value) (old Value, found bool) {
	key := maphash.String(seed, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	old, found = t.current[key]
	if !found {
		old, found = t.previous[key]
	}
	t.put(key, value)
	return old, found
}

func (t *Table[Value]) put(key uint64, value Value) {
	if t.current == nil || len(t.current) >= Size {
		t.previous = t.current
		t.current = map[uint64]Value{}
	}
	t.current[key] = value
}
