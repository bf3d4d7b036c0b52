package stall

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/upstream"
)

// Clock knows since when each task has looked the same to this process. The zero value is ready, and it is safe for concurrent use.
type Clock struct {
	mu        sync.Mutex
	sightings recent.Table[sighting]
	// moved has when each run was last known to be active, whatever its gets show.
	moved recent.Table[int64]
}

// sighting has hashes of a task. history is zero until a read has shown it.
type sighting struct {
	shown, history uint64
	since          int64
	// isCounted is for a dry run.
	isCounted bool
}

// reading is what the clock makes of one read.
type reading struct {
	still time.Duration
	// needsHistory says that the next read must show the history.
	needsHistory bool
}

func (c *Clock) read(s Sight, limit time.Duration) reading {
	key, task := s.clockKey(), s.Task
	current := sighting{shown: hashShown(task), history: hashLastEntry(task), since: time.Now().UnixNano()}
	if current.history == 0 && s.HasHistory {
		current.history = 1
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last, isKnown := c.sightings.Get(key)
	if last.shown != current.shown || current.history != 0 && current.history != last.history {
		c.sightings.Put(key, current)
		// A task that is seen to move is not worth a second get.
		return reading{needsHistory: !isKnown && current.history == 0}
	}
	moved, _ := c.moved.Get(runID(s.Run))
	still := time.Duration(current.since - max(last.since, moved))
	return reading{still, current.history == 0 && (last.history == 0 || still >= limit)}
}

// Moved says that a run was active at a time: it was sent a message, or its stream had an event.
func (c *Clock) Moved(run upstream.Run, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, _ := c.moved.Get(runID(run))
	c.moved.Put(runID(run), max(last, at.UnixNano()))
}

// forget is for a task that waits for its caller, after which it may look just as it did before.
func (c *Clock) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, isKnown := c.sightings.Get(key); isKnown {
		c.sightings.Put(key, sighting{})
	}
}

// countOnce reports true only the first time for a task that has not changed.
func (c *Clock) countOnce(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, _ := c.sightings.Get(key)
	isFirst := !last.isCounted
	last.isCounted = true
	c.sightings.Put(key, last)
	return isFirst
}

var seed = maphash.MakeSeed()

func hashShown(task *a2a.Content) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	_, _ = h.WriteString(task.StatusKey + task.Timestamp) // It never fails.
	for _, metadata := range task.Message.Metadata {
		maphash.WriteComparable(&h, countBytes(metadata))
	}
	for artifact := range task.Artifacts {
		maphash.WriteComparable(&h, countBytes(artifact.Encoded))
	}
	return h.Sum64()
}

// countBytes ignores their order, since protobuf may write a map differently each time.
func countBytes(encoded string) (counts [256]uint32) {
	for i := range len(encoded) {
		counts[encoded[i]]++
	}
	return counts
}

// hashLastEntry stands for the whole history, which only grows, and which callers trim to different lengths.
func hashLastEntry(task *a2a.Content) (sum uint64) {
	for entry := range task.History {
		sum = maphash.String(seed, entry.ID+"\x00"+entry.Text)
	}
	return sum
}
