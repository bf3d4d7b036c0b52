package a2ajson

import (
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// readFailedStatus classifies a failed status, and returns the edits that put the class on it.
func readFailedStatus(response *a2a.Response, status jsonscan.Value, p *parent, artifact *evidence.SoleArtifact) (a2a.Failure, []jsonscan.Edit, error) {
	message := evidence.StatusMessage(status)
	if !message.IsObject() && !message.IsNull() {
		return a2a.Failure{}, nil, a2a.ErrShape // Replacing it would lose the agent's text.
	}
	found := evidence.OfStatus(status, p.metadata, len(response.Classifier.Rules) > 0)
	if message.IsNull() {
		found.Text = p.history.takeError()
	}
	failure := artifact.Classify(response, found)
	failure.TaskID = string(p.task())
	if found.Declared != nil {
		return failure, nil, nil
	}
	if message.IsNull() {
		own := (&encoding{call: response.Call}).newMessageFor(p, a2a.FailureMessageID(failure.TaskID), a2a.FailureText)
		return failure, []jsonscan.Edit{status.Put("message", message, a2a.OwnFailureMessage(own, &failure).Raw)}, nil
	}
	edits, hasPlace := classEdits(message, failure.Class)
	failure.NoPlace = !hasPlace
	return failure, edits, nil
}

// classEdits is [a2a.WithClass] for a message that is passing. It only inserts, because the ids in the message have edits of their own.
func classEdits(message jsonscan.Value, class classify.Class) (edits []jsonscan.Edit, hasPlace bool) {
	const uri = `"` + classify.URI + `"`
	edits, err := putClass(message, "metadata", class)
	extensions := message.Member("extensions")
	switch {
	case !extensions.IsArray() && extensions.HasContent():
		return edits, false
	case !extensions.IsArray():
		edit := message.Put("extensions", extensions, "["+uri+"]")
		if message.IsEmpty() {
			edit.Text = "," + edit.Text // It follows the metadata just added.
		}
		edits = append(edits, edit)
	case !containsString(extensions, classify.URI):
		edits = append(edits, extensions.Append(uri))
	}
	return edits, err == nil
}

func containsString(list jsonscan.Value, want string) bool {
	for _, element := range list.Members {
		if element.Str == want {
			return true
		}
	}
	return false
}

// putClass returns the edit that sets the class in the map that is a member of
// owner, or ErrNoPlace.
func putClass(owner jsonscan.Value, member string, class classify.Class) ([]jsonscan.Edit, error) {
	name := member
	old := owner.Member(member)
	raw := classObject(class)
	if old.IsObject() {
		owner = old
		name = classify.Key
		old = old.Key(classify.Key)
		raw = `"` + string(class) + `"`
	}
	if old.HasContent() {
		return nil, a2a.ErrNoPlace
	}
	return []jsonscan.Edit{owner.Put(name, old, raw)}, nil
}

func classObject(class classify.Class) string {
	return `{"` + classify.Key + `":"` + string(class) + `"}`
}
