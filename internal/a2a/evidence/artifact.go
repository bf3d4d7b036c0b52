package evidence

import (
	"bytes"
	"hash/maphash"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

const (
	// maxArtifactText fits a provider's error. A longer text is likely an answer, which may only mention a cause.
	maxArtifactText = 2 << 10
	// MaxEscapedArtifact fits that text in JSON, even if all but ASCII is escaped.
	MaxEscapedArtifact = 3*maxArtifactText + len(`""`)
	// MaxArtifactData is the same for a data part, in any encoding.
	MaxArtifactData = maxArtifactText
	// maxArtifactUpdates allows for one that opens the artifact, one with its text, and one that closes it.
	maxArtifactUpdates = 3
)

var seed = maphash.MakeSeed()

// SoleArtifact keeps the text or the data of a task's artifact, for as long as that is the only one, is short, and came all at once.
// That is too little to count toward max_memory.
type SoleArtifact struct {
	// Escaped says that texts are given as JSON writes them. Only a failure pays for decoding them.
	Escaped bool

	text []byte
	// data is the JSON of the artifact's data part.
	data []byte
	// id is a hash of the artifact's id, and updateID a hash of the id in the open update.
	id, updateID uint64
	updates      int
	// hadText says that an earlier update gave the text.
	hadText, dropped bool
}

// Reset starts on another task, and reuses the buffer.
func (a *SoleArtifact) Reset() {
	*a = SoleArtifact{Escaped: a.Escaped, text: a.text[:0], data: a.data[:0]}
}

// Drop rules the task's artifacts out as evidence.
func (a *SoleArtifact) Drop() {
	a.text = a.text[:0]
	a.data = a.data[:0]
	a.dropped = true
}

// Dropped reports whether further updates need not be read.
func (a *SoleArtifact) Dropped() bool { return a.dropped }

// Begin starts an artifact, or an update of an artifact. SetID and AddText follow in any order, and then End.
func (a *SoleArtifact) Begin() {
	a.hadText = len(a.text) > 0
	a.updateID = 0
	a.updates++
	if a.updates > maxArtifactUpdates {
		a.Drop()
	}
}

// SetID takes the id in the open update.
func (a *SoleArtifact) SetID(id []byte) { a.updateID = maphash.Bytes(seed, id) }

// AddText takes a text part of the open update.
func (a *SoleArtifact) AddText(text []byte) {
	if a.dropped || len(text) == 0 {
		return
	}
	limit := maxArtifactText
	if a.Escaped && (bytes.IndexByte(text, '\\') >= 0 || bytes.IndexByte(a.text, '\\') >= 0) {
		limit = MaxEscapedArtifact
	}
	if a.hadText || len(a.text)+len(text) > limit {
		a.Drop()
		return
	}
	if len(a.text) > 0 {
		a.text = append(a.text, '\n')
	}
	a.text = append(a.text, text...)
}

// AddData takes a data part of the open update, as JSON. Only one such part is evidence.
func (a *SoleArtifact) AddData(data []byte) {
	if len(a.data) > 0 || len(data) > MaxArtifactData {
		a.Drop()
	}
	if !a.dropped {
		a.data = append(a.data, data...)
	}
}

// End ends the open update.
func (a *SoleArtifact) End() {
	if a.updates > 1 && a.updateID != a.id {
		a.Drop()
	}
	a.id = a.updateID
}

// Classify returns the failure of a status that has this evidence. The artifact, which may be nil,
// gives the class only if the failure has no words, nothing else gives one, and a rule knows the text.
func (a *SoleArtifact) Classify(response *a2a.Response, found classify.Evidence) a2a.Failure {
	failure := response.Classify(found)
	switch {
	case failure.Source != classify.SourceDefault, failure.Text != "":
		return failure
	case a == nil, len(a.text) == 0 && len(a.data) == 0:
		return failure
	}
	found.Text = string(a.text)
	if a.Escaped {
		found.Text = jsonscan.Parse(`"`+strings.ReplaceAll(found.Text, "\n", `\n`)+`"`, 0).Str
	}
	if len(found.Text) > maxArtifactText {
		return failure
	}
	// An artifact's data may be an answer, so only the members that are named for a failure count.
	var g gatherer
	g.values(jsonscan.Parse(string(a.data), 0), false)
	found.Details = g.evidence().Details
	return response.ClassifyArtifact(failure, found)
}
