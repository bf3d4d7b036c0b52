package a2agrpc

import (
	"math"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// streamed is nil unless a later event may need the artifact, so that a healthy send copies none.
func (d *decoder) streamed() *evidence.SoleArtifact {
	if !d.response.Call.Operation.Streams() {
		return nil
	}
	return &d.artifact
}

// artifactOf returns a failed task's own artifact, or else that of the earlier events.
func artifactOf(call *a2a.Call, p *parent, streamed *evidence.SoleArtifact) *evidence.SoleArtifact {
	if !p.isTask || p.encoded.Count(taskArtifacts) == 0 {
		return streamed
	}
	own := new(evidence.SoleArtifact)
	noteTask(call, p.encoded, own)
	return own
}

// noteTask starts afresh if the task has artifacts, since it then has all that earlier events had.
func noteTask(call *a2a.Call, task protoedit.Message, sole *evidence.SoleArtifact) {
	if sole == nil {
		return
	}
	switch task.Count(taskArtifacts) {
	case 0:
	case 1:
		sole.Reset()
		noteArtifact(call, task.Get(taskArtifacts), sole)
	default:
		sole.Drop()
	}
}

func noteUpdate(call *a2a.Call, event protoedit.Message, sole *evidence.SoleArtifact) {
	if sole != nil && !sole.Dropped() {
		noteArtifact(call, event.Get(responseArtifactUpdate).Get(eventArtifact), sole)
	}
}

func noteArtifact(call *a2a.Call, artifact protoedit.Message, sole *evidence.SoleArtifact) {
	sole.Begin()
	sole.SetID(artifact.Get(artifactID))
	for part := range artifact.Each(numbersOf(call.Version).artifactParts) {
		sole.AddText(part.Get(partText))
		data := part.Get(numbersOf(call.Version).partData)
		if len(data) > evidence.MaxArtifactData {
			sole.Drop()
		} else if data != nil {
			w := newJSONWriter(len(data), math.MaxInt)
			w.data(call.Version, data)
			sole.AddData(w.out.Bytes())
		}
	}
	sole.End()
}
