package stage

import (
	"slices"
	"unsafe"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// QueueAllowance is how much a [Queue] holds without counting toward max_memory.
const QueueAllowance = 32 << 10

// Queue holds events back, within max_buffer and max_memory. The zero value is empty. Clear it after use.
type Queue struct {
	events []*Event
	size   int
	memory memory.Lease
}

// eventSize is about what an event takes besides its bytes.
const eventSize = int(unsafe.Sizeof(Event{}))

// Add keeps a copy of an event, and reports whether there was room for it.
func (q *Queue) Add(event *Event) bool {
	limits := &event.Response.Limits
	if q.events == nil {
		q.memory = limits.Memory.Sibling(QueueAllowance)
	}
	size := q.size + len(event.Bytes)
	if size > limits.Max || !q.memory.Resize(size+eventSize*len(q.events)) {
		return false
	}
	q.size = size
	held := event.Clone()
	held.parsed = nil // It would not be counted.
	q.events = append(q.events, held)
	return true
}

// IsEmpty reports whether no event is held.
func (q *Queue) IsEmpty() bool { return len(q.events) == 0 }

// IsStarved reports whether max_memory has kept an event out.
func (q *Queue) IsStarved() bool { return q.memory.Refused() }

// Release yields the events, and reports whether they were all taken.
func (q *Queue) Release(yield func(*Event) bool) bool {
	defer q.Clear()
	return Forward(slices.Values(q.events), yield)
}

// Clear drops the events.
func (q *Queue) Clear() {
	q.events = nil
	q.size = 0
	q.memory.Release()
}
