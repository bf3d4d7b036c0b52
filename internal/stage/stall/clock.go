package stall

import (
	"cmp"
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

// sighting has hashes of a task. All but status are zero until a read has shown them.
type sighting struct {
	// These hash content, and statusID and entryID the ids of the status's message and of the history's last.
	status, artifacts, history uint64
	statusID, entryID          uint64
	// since is when any of them last changed, and sameContentSince when the content did.
	since, sameContentSince int64
	// isCounted is for a dry run.
	isCounted bool
}

// reading is what the clock makes of one read.
type reading struct {
	// still is how long the task has been unchanged, and stillButForIDs how long only its messages' ids have changed.
	still, stillButForIDs time.Duration
	// needsOwnGet says that the caller's read has left out a part of the task that must be looked at now.
	needsOwnGet bool
}

func (c *Clock) read(s sight, limit time.Duration) reading {
	key := s.clockKey()
	current := sightingOf(&s)
	isPartial := current.history == 0 || current.artifacts == 0
	now := current.since
	c.mu.Lock()
	defer c.mu.Unlock()
	last, isKnown := c.sightings.Get(key)
	if current.hasOtherContentThan(last) {
		c.sightings.Put(key, current)
		// A task that is seen to move is not worth a second get.
		return reading{needsOwnGet: !isKnown && isPartial}
	}
	if current.hasOtherIDsThan(last) {
		last.statusID = current.statusID
		last.entryID = cmp.Or(current.entryID, last.entryID)
		last.since = now
		c.sightings.Put(key, last)
	}
	moved, _ := c.moved.Get(runID(s.run))
	read := reading{still: time.Duration(now - max(last.since, moved)), stillButForIDs: time.Duration(now - max(last.sameContentSince, moved))}
	read.needsOwnGet = isPartial && (last.history == 0 || last.artifacts == 0 || read.stillButForIDs >= limit)
	return read
}

func sightingOf(s *sight) sighting {
	now := time.Now().UnixNano()
	current := sighting{status: hashStatus(s.task), statusID: hash(s.task.Message.ID), since: now, sameContentSince: now}
	// The last entry stands for the whole history, which only grows, and which callers trim to different lengths.
	if entry := s.task.LastEntry(); entry.Exists() || s.hasHistory {
		current.history = hash(entry.Text)
		current.entryID = hash(entry.ID)
	}
	if s.hasHistory || !s.call.ReadsStatusOnly {
		current.artifacts = hashArtifacts(s.task)
	}
	return current
}

// hasOtherContentThan compares only the parts of the task that this sighting has shown.
func (s sighting) hasOtherContentThan(last sighting) bool {
	return s.status != last.status || s.artifacts != 0 && s.artifacts != last.artifacts || s.history != 0 && s.history != last.history
}

func (s sighting) hasOtherIDsThan(last sighting) bool {
	return s.statusID != last.statusID || s.entryID != 0 && s.entryID != last.entryID
}

// idsOf returns the hashes of the message ids that a task's latest read has shown.
func (c *Clock) idsOf(key string) [2]uint64 {
	last, _ := c.sightings.Get(key)
	return [2]uint64{last.statusID, last.entryID}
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
