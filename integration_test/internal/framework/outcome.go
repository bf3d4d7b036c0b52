package framework

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Outcome is what a caller has seen of a task.
type Outcome struct {
	// State is the last state in A2A 0.3's spelling, or "error" after a JSON-RPC error.
	State string
	// Failure is the failed status or the error, if that is how the task ended, and Class its class.
	Failure json.RawMessage
	Class   string
	// TaskIDs are the distinct task ids, in the order in which they came.
	TaskIDs []string
	// ContextIDs are the same for contexts.
	ContextIDs []string
	// Wire is every message, as it came.
	Wire string
	// Header is that of the last response.
	Header http.Header

	artifacts []artifact
}

// Text returns the text of the assembled artifacts.
func (o *Outcome) Text() string {
	var text strings.Builder
	for _, artifact := range o.artifacts {
		for _, part := range artifact.Parts {
			text.WriteString(part.Text)
		}
	}
	return text.String()
}

func (o *Outcome) running() bool { return o.State == "submitted" || o.State == "working" }

type artifact struct {
	ArtifactID string
	Parts      []struct{ Text string }
}

// result is a task or an event. A2A 1.0 wraps it in a member that names its kind.
type result struct {
	Task, StatusUpdate, ArtifactUpdate *result

	ID, TaskID, ContextID string
	Status                json.RawMessage
	Artifacts             []artifact
	Artifact              *artifact
	Append                bool
}

type classHolder struct {
	Class string `json:"a2a-rust.com/failure"`
}

// add takes in one JSON-RPC response.
func (o *Outcome) add(message []byte) error {
	o.Wire += string(message)
	var response struct {
		Result *result
		Error  json.RawMessage
	}
	if err := json.Unmarshal(message, &response); err != nil {
		return fmt.Errorf("%w in %.300q", err, message)
	}
	if response.Error != nil {
		o.State = "error"
		o.Failure = response.Error
		o.Class = errorClass(response.Error)
		return nil
	}
	if response.Result == nil {
		return fmt.Errorf("no result and no error in %.300q", message)
	}
	r := cmp.Or(response.Result.Task, response.Result.StatusUpdate, response.Result.ArtifactUpdate, response.Result)
	if id := cmp.Or(r.TaskID, r.ID); !slices.Contains(o.TaskIDs, id) {
		o.TaskIDs = append(o.TaskIDs, id)
	}
	if r.ContextID != "" && !slices.Contains(o.ContextIDs, r.ContextID) {
		o.ContextIDs = append(o.ContextIDs, r.ContextID)
	}
	if r.Artifacts != nil {
		o.artifacts = r.Artifacts
	}
	if r.Artifact != nil {
		o.addArtifact(*r.Artifact, r.Append)
	}
	if r.Status != nil {
		return o.setStatus(r.Status)
	}
	return nil
}

func (o *Outcome) addArtifact(chunk artifact, appended bool) {
	switch i := slices.IndexFunc(o.artifacts, func(a artifact) bool { return a.ArtifactID == chunk.ArtifactID }); {
	case i < 0:
		o.artifacts = append(o.artifacts, chunk)
	case appended:
		o.artifacts[i].Parts = append(o.artifacts[i].Parts, chunk.Parts...)
	default:
		o.artifacts[i] = chunk
	}
}

func (o *Outcome) setStatus(encoded json.RawMessage) error {
	var status struct {
		State   string
		Message struct{ Metadata classHolder }
	}
	err := json.Unmarshal(encoded, &status)
	o.State = strings.ToLower(strings.TrimPrefix(status.State, "TASK_STATE_"))
	o.Failure = nil
	o.Class = status.Message.Metadata.Class
	if o.State == "failed" {
		o.Failure = encoded
	}
	return err
}

// errorClass reads the class from an error's data: an object in A2A 0.3, and a list of details in 1.0.
func errorClass(encoded json.RawMessage) (class string) {
	var object struct{ Data classHolder }
	if json.Unmarshal(encoded, &object) == nil {
		return object.Data.Class
	}
	var list struct {
		Data []struct{ Metadata classHolder }
	}
	if json.Unmarshal(encoded, &list) == nil {
		for _, detail := range list.Data {
			class = cmp.Or(class, detail.Metadata.Class)
		}
	}
	return class
}
