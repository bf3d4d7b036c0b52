package follow

import (
	"errors"
	"hash/maphash"
	"iter"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

const (
	// minArtifactSize is about the least that an artifact with an id and a part takes in a task.
	minArtifactSize = 16
	// rememberedSize is what an artifact takes here, with its share of the map.
	rememberedSize     = 80
	artifactsAllowance = 256 * rememberedSize
)

// errTooManyArtifacts means that some of a caller's artifacts were not remembered, and would be sent twice.
var errTooManyArtifacts = errors.New("the stream had more artifacts than max_buffer and max_memory allow for")

// artifacts are the caller's copies, by the hash of their id.
type artifacts struct {
	byID map[uint64]*artifact
	// knowsAll says that the caller has no others.
	knowsAll bool
	// fromGets says that the events are now the proxy's own.
	fromGets bool
	// chunks reads the events that are like the last one noted. latest is the artifact that was last written to.
	chunks a2a.ChunkReader
	latest *artifact

	limit      int
	memory     memory.Lease
	overflowed bool
}

type artifact struct {
	parts               int
	partsHash, headHash uint64
	// closed says that the artifact has had its lastChunk, and awaitsClose that a client may be waiting for that flag.
	closed, awaitsClose bool
	// confirmed says that a get has shown all of this copy, so later ones do not lag behind it.
	confirmed bool
}

func (a *artifact) add(partHash uint64) {
	a.parts++
	a.partsHash = combine(a.partsHash, partHash)
}

func (as *artifacts) forget() {
	as.byID = nil
	as.knowsAll = false
	as.chunks = nil
	as.latest = nil
}

func (as *artifacts) note(event *a2a.Content, hadEvents bool) {
	if event.Kind == a2a.TaskContent {
		// Some clients take a later task event for the whole task, and some merge it.
		as.knowsAll = !hadEvents || as.knowsAll && len(as.byID) == 0
		as.byID = nil
	}
	as.chunks = event.Chunks()
	for sent := range event.Artifacts {
		as.latest = as.noteArtifact(sent, event)
	}
}

func (as *artifacts) noteChunk(message []byte) bool {
	if as.chunks == nil {
		return false
	}
	part := as.chunks.ReadChunk(message)
	if part != nil && as.latest != nil {
		as.latest.add(maphash.Bytes(seed, part))
	}
	return part != nil
}

// noteArtifact returns the caller's copy, or nil if that is not remembered.
func (as *artifacts) noteArtifact(sent a2a.Artifact, event *a2a.Content) *artifact {
	id := hash(sent.ID)
	known, isKnown := as.byID[id]
	switch {
	case !isKnown && event.Append && !as.knowsAll:
		return nil // What it was appended to is unknown.
	case !isKnown && (len(as.byID) >= as.limit || !as.memory.Resize((len(as.byID)+1)*rememberedSize)):
		as.overflowed = true
		return nil
	case !isKnown, !event.Append:
		known = new(artifact)
	}
	for part := range sent.Parts {
		known.add(hash(part))
	}
	if head := sent.Head(); head != "" {
		known.headHash = hash(head)
	}
	known.closed = event.LastChunk
	known.awaitsClose = event.Append || as.fromGets
	known.confirmed = as.fromGets
	if as.byID == nil {
		as.byID = map[uint64]*artifact{}
	}
	as.byID[id] = known
	return known
}

// missing yields the events for a task's artifacts. With closes, each ends with a lastChunk.
func (as *artifacts) missing(task *a2a.Content, isEnd, closes bool) iter.Seq[a2a.Update] {
	if as.latest != nil {
		as.latest.awaitsClose = true // Its next event may have been the one that was lost.
	}
	return func(yield func(a2a.Update) bool) {
		for current := range task.Artifacts {
			update := a2a.Update{Kind: a2a.ArtifactContent, Task: task, Artifact: current}
			if known := as.byID[hash(current.ID)]; known != nil {
				switch known.compare(current) {
				case grown:
					update.Skip = known.parts
				case same:
					known.confirmed = true
					if !closes || known.closed || !known.awaitsClose {
						continue
					}
					update.Skip = known.parts
					update.OnlyCloses = true
				case differs:
					if !isEnd && !known.confirmed {
						continue // The get may be older than the caller's copy.
					}
				}
			}
			if !yield(update) {
				return
			}
		}
	}
}

// relation is how a task's artifact stands to the caller's copy.
type relation uint8

const (
	same relation = iota
	grown
	differs
)

func (a *artifact) compare(current a2a.Artifact) relation {
	var prefix artifact
	for part := range current.Parts {
		if prefix.parts == a.parts {
			if prefix.partsHash != a.partsHash {
				return differs
			}
			return grown
		}
		prefix.add(hash(part))
	}
	head := current.Head()
	if prefix.partsHash != a.partsHash || head != "" && hash(head) != a.headHash {
		return differs
	}
	return same
}
