package stall

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Clock knows since when each task has looked the same to this process. The zero value is ready, and it is safe for concurrent use.
type Clock struct {
	mu        sync.Mutex
	sightings recent.Table[sighting]
	// moved has when each run was last known to be active, whatever its gets show.
	moved recent.Table[int64]
}

// sighting has hashes of a task. artifacts and history are zero until a read has shown them.
type sighting struct {
	status, artifacts, history uint64
	since                      int64
	// isCounted is for a dry run.
	isCounted bool
}

// reading is what the clock makes of one read.
type reading struct {
	still time.Duration
	// needsOwnGet says that the caller's read has left out a part of the task that must be looked at now.
	needsOwnGet bool
}

func (c *Clock) read(s sight, limit time.Duration) reading {
	key := s.clockKey()
	task := s.task
	current := sighting{status: hashStatus(task), history: hashLastEntry(task), since: time.Now().UnixNano()}
	if current.history == 0 && s.hasHistory {
		current.history = 1
	}
	if s.hasHistory || !s.call.ReadsStatusOnly {
		current.artifacts = hashArtifacts(task)
	}
	isPartial := current.history == 0 || current.artifacts == 0
	c.mu.Lock()
	defer c.mu.Unlock()
	last, isKnown := c.sightings.Get(key)
	if current.differsFrom(last) {
		c.sightings.Put(key, current)
		// A task that is seen to move is not worth a second get.
		return reading{needsOwnGet: !isKnown && isPartial}
	}
	moved, _ := c.moved.Get(runID(s.run))
	still := time.Duration(current.since - max(last.since, moved))
	return reading{still, isPartial && (last.history == 0 || last.artifacts == 0 || still >= limit)}
}

// differsFrom compares only the parts of the task that this sighting has shown.
func (s sighting) differsFrom(last sighting) bool {
	return s.status != last.status || s.artifacts != 0 && s.artifacts != last.artifacts || s.history != 0 && s.history != last.history
}

// Moved says that a run was active at a time: it was sent a message, or its stream had an event.
func (c *Clock) Moved(run stage.Run, at time.Time) {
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

func hashStatus(task *a2a.Content) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	_, _ = h.WriteString(task.StatusKey + task.Timestamp) // It never fails.
	for _, metadata := range task.Message.Metadata {
		maphash.WriteComparable(&h, countBytes(metadata))
	}
	return h.Sum64()
}

func hashArtifacts(task *a2a.Content) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	for artifact := range task.Artifacts {
		maphash.WriteComparable(&h, countBytes(artifact.Node.Raw))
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
