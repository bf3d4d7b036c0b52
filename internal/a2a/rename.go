package a2a

import (
	"maps"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// This file says where a response has ids, and what each becomes. JSON's decoder applies
// that as the bytes pass, because a message that is too large to hold needs its public ids too.

// PublicIDs are the ids that a response is to show. One that is empty is left as it is.
type PublicIDs struct{ Task, Context string }

// PublicIDs returns the public ids that apply to the response's call.
func (r *Response) PublicIDs() PublicIDs {
	switch {
	case r.Call.Operation.ReturnsCard():
		return PublicIDs{}
	case r.Call.Operation == List:
		return PublicIDs{Context: r.PublicContext}
	}
	return PublicIDs{r.PublicID, r.PublicContext}
}

// Replace returns what stands for the text in one of the places that have an id.
func (p PublicIDs) Replace(field tree.Field, text string) (replaced string, isReplaced bool) {
	if field == tree.ContextID {
		return p.Context, p.Context != "" && text != "" && text != p.Context
	}
	return replaceTaskID(field, text, func(string) string { return p.Task })
}

var (
	idsInMessage = tree.Places{tree.TaskID: nil, tree.ContextID: nil}
	idsInTask    = joined(idsInMessage, tree.Places{tree.ID: nil, tree.Status: {tree.Message: idsInMessage}, tree.History: idsInMessage})
	idsInConfig  = tree.Places{tree.TaskID: nil, tree.ResourceName: nil}
)

// The places of the ids in each kind of result.
var (
	IDsInPayload     = joined(idsInTask, tree.Places{tree.Task: idsInTask, tree.StatusUpdate: idsInTask, tree.Message: idsInMessage, tree.ArtifactUpdate: idsInMessage})
	IDsInList        = tree.Places{tree.Tasks: idsInTask}
	IDsInPushConfigs = joined(idsInConfig, tree.Places{tree.PushConfigs: idsInConfig})
	// IDsInPushConfig01 has the task's id where later versions have the config's.
	IDsInPushConfig01 = tree.Places{tree.ID: nil}
)

func joined(a, b tree.Places) tree.Places {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}

// Rename returns a result that is held whole with the response's public ids, and the agent's id for its context.
func (r *Response) Rename(result tree.Node) (renamed tree.Node, contextID string, err error) {
	places := IDsInPayload
	switch r.Call.Operation {
	case List:
		places = IDsInList
	case ReadPushConfig, ChangePushConfig:
		places = IDsInPushConfigs
	}
	public := r.PublicIDs()
	// A history of tiny messages would grow by the id's length for each.
	room := r.Limits.Max
	renamed = result.EditAt(places, func(id tree.Node) tree.Node {
		old := id.Text()
		if id.Field == tree.ContextID && contextID == "" {
			contextID = old
		}
		replacement, isReplaced := public.Replace(id.Field, old)
		if !isReplaced || room < 0 {
			return id
		}
		room -= len(replacement) - len(old)
		return id.WithText(replacement)
	})
	if room < 0 {
		return result, contextID, ErrTooLarge
	}
	return renamed, contextID, nil
}
