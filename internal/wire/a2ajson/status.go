package a2ajson

import (
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

const extensionList = `["` + classify.URI + `"]`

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
	if failure.TaskID = string(p.task()); found.Declared != nil {
		return failure, nil, nil
	}
	if message.IsNull() {
		return failure, []jsonscan.Edit{status.Put("message", message, failureMessage(response.Call, p, failure, a2a.FailureText))}, nil
	}

	edits, hasPlace := classEdits(message, failure.Class)
	failure.NoPlace = !hasPlace
	return failure, edits, nil
}

// classEdits add the class and the extension's URI to a message. hasPlace is false if either is left out.
func classEdits(message jsonscan.Value, class classify.Class) (edits []jsonscan.Edit, hasPlace bool) {
	edits, err := putClass(message, "metadata", class)
	switch extensions := message.Member("extensions"); {
	case !extensions.IsArray() && extensions.HasContent():
		return edits, false
	case !extensions.IsArray():
		edit := message.Put("extensions", extensions, extensionList)
		if message.IsEmpty() {
			edit.Text = "," + edit.Text // It follows the metadata just added.
		}
		edits = append(edits, edit)
	case !containsString(extensions, classify.URI):
		edits = append(edits, extensions.Append(`"`+classify.URI+`"`))
	}
	return edits, err == nil
}

// putClass returns the edit that sets the class in the map that is a member of
// owner, or ErrNoPlace.
func putClass(owner jsonscan.Value, member string, class classify.Class) ([]jsonscan.Edit, error) {
	name, old, raw := member, owner.Member(member), classObject(class)
	if old.IsObject() {
		owner, name, old, raw = old, classify.Key, old.Key(classify.Key), `"`+string(class)+`"`
	}
	if old.HasContent() {
		return nil, a2a.ErrNoPlace
	}
	return []jsonscan.Edit{owner.Put(name, old, raw)}, nil
}

func classObject(class classify.Class) string {
	return `{"` + classify.Key + `":"` + string(class) + `"}`
}

// failureMessage returns a message for a status that has none, in exactly the dialect's shape: strict
// clients reject a field from another, and lax ones lose the text.
func failureMessage(call *a2a.Call, p *parent, failure a2a.Failure, words string) string {
	text, metadata := `"text":`+jsonscan.Quote(words), classObject(failure.Class)
	if failure.Outcome == classify.Unknown {
		metadata = strings.TrimSuffix(metadata, "}") + `,"` + a2a.OutcomeKey + `":"` + a2a.OutcomeUnknown + `"}`
	}
	var body string
	plainJSON := call.Dialect == JSONRPC && call.Version != a2a.V10 || call.Dialect == Push && !p.protoNamed || p.hasKind
	switch {
	case plainJSON && (call.Version == a2a.V01 || !call.Operation.Sends() && !p.hasKind && !p.hasContext):
		// 0.1 shares tasks/get with its successors, which always give a kind or a context.
		body = `"role":"agent","parts":[{"type":"text",` + text + `}]`
	case plainJSON:
		body = `"kind":"message","role":"agent","parts":[{"kind":"text",` + text + `}]`
	case call.Dialect == REST && call.Version == a2a.V03:
		body = `"role":"ROLE_AGENT","content":[{` + text + `}]`
	default:
		body = `"role":"ROLE_AGENT","parts":[{` + text + `}]`
	}
	return `{"messageId":"` + a2a.FailureMessageID(failure.TaskID) + `",` + body +
		`,"metadata":` + metadata + `,"extensions":` + extensionList + `}`
}

func containsString(list jsonscan.Value, want string) bool {
	for _, element := range list.Members {
		if element.Str == want {
			return true
		}
	}
	return false
}
