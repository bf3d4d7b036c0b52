package stall

import (
	"sync"
	"time"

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

// sighting has hashes of a task. Those of its artifacts and its history are zero until a read has shown them.
type sighting struct {
	status, artifacts, history uint64
	// since is when any of those last changed.
	since int64
	// ids are those of the status's message and of the history's last. Some agents make either anew for each get.
	ids [2]seenID
	// isCounted is for a dry run.
	isCounted bool
}

type seenID struct {
	hash  uint64
	since int64
}

// reading is what the clock makes of one read.
type reading struct {
	// still is how long the task's content has been unchanged.
	still time.Duration
	ids   [2]seenID
	// needsOwnGet says that the caller's read has left out a part of the task that must be looked at now.
	needsOwnGet bool
}

func (c *Clock) read(s sight, limit time.Duration) reading {
	key := s.clockKey()
	current := sightingOf(&s)
	isPartial := current.history == 0 || current.artifacts == 0
	c.mu.Lock()
	defer c.mu.Unlock()
	last, isKnown := c.sightings.Get(key)
	if current.differsFrom(last) {
		c.sightings.Put(key, current)
		// A task that is seen to move is not worth a second get.
		return reading{needsOwnGet: !isKnown && isPartial}
	}
	for i, id := range current.ids {
		if id.hash != 0 && id.hash != last.ids[i].hash {
			last.ids[i] = id
			c.sightings.Put(key, last)
		}
	}
	moved, _ := c.moved.Get(runID(s.run))
	still := time.Duration(current.since - max(last.since, moved))
	return reading{still, last.ids, isPartial && (last.history == 0 || last.artifacts == 0 || still >= limit)}
}

func sightingOf(s *sight) sighting {
	now := time.Now().UnixNano()
	current := sighting{status: hashStatus(s.task), since: now}
	current.ids[0] = seenID{hash(s.task.Message.ID), now}
	// The last entry stands for the whole history, which only grows, and which callers trim to different lengths.
	if entry := s.task.LastEntry(); entry.Exists() || s.hasHistory {
		current.history = hashParts(entry)
		current.ids[1] = seenID{hash(entry.ID), now}
	}
	if s.hasHistory || !s.call.ReadsStatusOnly {
		current.artifacts = hashArtifacts(s.task)
	}
	return current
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
