package a2ajson

import (
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// artifacts is what has been read of a task's artifacts. In a stream it outlasts the event.
type artifacts struct {
	sole evidence.SoleArtifact
	// inList says that a task's list is open, and listed that it has had an element.
	inList, listed bool
}

func addArtifact(artifact *jsonscan.Schema) {
	artifact.Add("artifactId", atArtifactID)
	artifact.Add("parts.#.text", atArtifactText)
	artifact.Add("parts.#.data", atArtifactData)
}

func (a *artifacts) reset() {
	a.sole.Escaped = true
	a.inList = false
	a.sole.Reset()
}

// evidence is nil while the list is open, since a second artifact may follow.
func (a *artifacts) evidence() *evidence.SoleArtifact {
	if a.inList {
		return nil
	}
	return &a.sole
}

// followsOneTask reports whether an earlier message's artifact belongs to the task of a later one.
func (r *reader) followsOneTask() bool {
	return r.response.Format == frame.Events && !r.response.Call.Operation.MayShowManyTasks()
}

// beginArtifact implements part of [jsonscan.Visitor].
func (r *reader) beginArtifact(mark jsonscan.Mark, offset int64, first byte) (keep int) {
	a := &r.artifacts
	switch mark {
	case atArtifactList:
		r.expire(offset)
		a.inList = true
		a.listed = false
	case atListedArtifact:
		if first == 'n' {
			return jsonscan.Ignore
		}
		r.event.Output = r.event.Output || r.response.WatchOutput
		if a.listed {
			a.sole.Drop()
			return jsonscan.Ignore
		}
		a.listed = true
		a.sole.Reset() // A task has all that earlier events had.
		a.sole.Begin()
	case atUpdatedArtifact:
		if a.sole.Dropped() {
			return jsonscan.Ignore
		}
	case atArtifactID:
		if !a.sole.Dropped() {
			return maxID
		}
	case atArtifactText:
		if !a.sole.Dropped() {
			return evidence.MaxEscapedArtifact
		}
	case atArtifactData:
		if !a.sole.Dropped() {
			return evidence.MaxArtifactData
		}
	}
	return 0
}

func (a *artifacts) end(mark jsonscan.Mark, raw []byte) {
	switch {
	case mark == atArtifactList:
		a.inList = false
	case a.sole.Dropped():
	case mark == atArtifactID:
		a.sole.SetID(unquote(raw))
	case mark == atArtifactData && raw != nil:
		if string(raw) != "null" {
			a.sole.AddData(raw)
		}
	case mark != atArtifactText && mark != atArtifactData:
		a.sole.End()
	case raw == nil:
		a.sole.Drop()
	case raw[0] == '"':
		a.sole.AddText(raw[1 : len(raw)-1])
	}
}
