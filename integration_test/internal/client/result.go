package client

import (
	"cmp"
	"slices"
	"strings"
)

// Result is what an SDK handed to its caller.
type Result struct {
	// URL is the interface URL or gRPC address that the client took from the card.
	URL string
	// Extensions are the URIs that the card declares; for Card, the extended card.
	Extensions []string
	// TaskIDs are the distinct task ids seen, in order.
	TaskIDs []string
	// State is the last state seen, as A2A 0.3 spells it: working, failed, input-required.
	State string
	// States are all the states seen, in order, with each repeat left out.
	States []string
	// Text is the text of the last status message.
	Text string
	// TaskEvents counts the whole tasks among the events.
	TaskEvents int
	// Artifacts are assembled from all the events, as an application would.
	Artifacts []Artifact
	// Class is the failure class of the last status message, else of the error.
	Class string
	// ErrorType is "" if there was no error. For Go it names the a2a sentinel
	// that matches, such as ErrTaskNotFound, or is "other". For JavaScript it
	// names the constructor, with the JSON-RPC code after one that says nothing
	// more: JSONRPCTransportError(-32603).
	ErrorType string
	// Error is the error's message.
	Error string
}

// Artifact is an artifact's id, and the text of each part.
type Artifact struct {
	ID    string   `json:"id"`
	Parts []string `json:"parts"`
}

// event is a task, a message or an update, in terms that no SDK owns.
type event struct {
	TaskID  string         `json:"taskId"`
	State   string         `json:"state"` // in any version's spelling; "" if there is no status
	Message *statusMessage `json:"message"`
	IsTask  bool           `json:"isTask"`
	// Artifacts are those of a task, or the one of an update.
	Artifacts []Artifact `json:"artifacts"`
	Append    bool       `json:"append"`
}

type statusMessage struct {
	Text  string `json:"text"`
	Class string `json:"class"`
}

// failure is an error that an SDK raised.
type failure struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Class   string `json:"class"`
}

// recorder folds the events and the error of a call into a Result.
type recorder struct {
	result  Result
	onEvent func(Result)
}

func (r *recorder) event(e event) {
	if e.TaskID != "" && !slices.Contains(r.result.TaskIDs, e.TaskID) {
		r.result.TaskIDs = append(r.result.TaskIDs, e.TaskID)
	}
	if e.State != "" {
		state := strings.TrimPrefix(e.State, "TASK_STATE_")
		r.result.State = strings.ReplaceAll(strings.ToLower(state), "_", "-")
		r.result.States = slices.Compact(append(r.result.States, r.result.State))
	}
	if e.Message != nil {
		r.result.Text = e.Message.Text
		r.result.Class = e.Message.Class
	}
	if e.IsTask {
		r.result.TaskEvents++
	}
	for _, artifact := range e.Artifacts {
		r.artifact(artifact, e.Append)
	}
	if r.onEvent != nil {
		r.onEvent(r.result)
	}
}

func (r *recorder) artifact(sent Artifact, appended bool) {
	known := r.result.Artifacts
	switch i := slices.IndexFunc(known, func(a Artifact) bool { return a.ID == sent.ID }); {
	case i < 0:
		r.result.Artifacts = append(r.result.Artifacts, sent)
	case appended:
		known[i].Parts = append(known[i].Parts, sent.Parts...)
	default:
		known[i] = sent
	}
}

func (r *recorder) failure(f failure) {
	r.result.ErrorType = f.Type
	r.result.Error = f.Message
	r.result.Class = cmp.Or(r.result.Class, f.Class)
}
