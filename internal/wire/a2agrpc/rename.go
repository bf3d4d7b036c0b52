package a2agrpc

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// change returns a field's new content, or nil to keep it.
type change = func(protoedit.Message) protoedit.Message

// in returns the change to a message that makes inner to one of its fields.
func in(number protowire.Number, inner change) change {
	return func(message protoedit.Message) protoedit.Message { return message.Rewrite(number, inner) }
}

// all returns the change that makes each of changes in turn.
func all(changes ...change) change {
	return func(message protoedit.Message) (out protoedit.Message) {
		for _, next := range changes {
			if changed := next(message); changed != nil {
				message, out = changed, changed
			}
		}
		return out
	}
}

// inName returns the change to a 0.3 resource name that makes toID to its task id.
func inName(toID change) change {
	return func(name protoedit.Message) protoedit.Message {
		before, old, after := taskname.Split(string(name))
		if id := toID(protoedit.Message(old)); id != nil {
			return protoedit.Message(before + string(id) + after)
		}
		return nil
	}
}

// inConfigName is inName for a push config's name, which without the prefix is no task's id.
func inConfigName(toID change) change {
	return in(configName, func(name protoedit.Message) protoedit.Message {
		if before, _, _ := taskname.Split(string(name)); before == "" {
			return nil
		}
		return inName(toID)(name)
	})
}

// withPublicIDs returns a response's message with its ids replaced, or nil for no change. It gives the event the agent's context id.
func withPublicIDs(response *a2a.Response, message protoedit.Message, event *a2a.Event) (protoedit.Message, error) {
	// A history of tiny messages would grow by the id's length for each.
	room := response.Limits.Max
	replace := func(old protoedit.Message, public string) protoedit.Message {
		if len(old) == 0 || public == "" || string(old) == public || room < 0 {
			return nil
		}
		room -= len(public) - len(old)
		return protoedit.Message(public)
	}
	renamed := inResponse(response.Call, func(old protoedit.Message) protoedit.Message {
		return replace(old, response.PublicID)
	}, func(old protoedit.Message) protoedit.Message {
		if event.ContextID == "" {
			event.ContextID = string(old)
		}
		return replace(old, response.PublicContext)
	})(message)
	if room < 0 {
		return nil, a2a.ErrTooLarge
	}
	return renamed, nil
}

// inResponse returns the change to a response's message that makes toID to each task id, and toContext to each context id.
func inResponse(call *a2a.Call, toID, toContext change) change {
	if call.Operation == a2a.List {
		toID = func(protoedit.Message) protoedit.Message { return nil }
	}
	own, message := all(in(parentID, toID), in(parentContextID, toContext)), all(in(messageTaskID, toID), in(messageContextID, toContext))
	statusEvent := all(own, in(parentStatus, in(statusMessageField, message)))
	if call.Operation != a2a.ReadPushConfig && call.Operation != a2a.ChangePushConfig {
		return inPayload(call.Operation, payloadChanges{task: all(statusEvent, in(taskHistory, message)), message: message, statusEvent: statusEvent, artifactEvent: own})
	}
	config := in(configTaskID, toID)
	if call.Version != a2a.V10 {
		config = inConfigName(toID)
	}
	if listsConfigs(call) {
		return in(listedConfigs, config)
	}
	return config
}

// payloadChanges has a change for each thing that a response may carry.
type payloadChanges struct{ task, message, statusEvent, artifactEvent change }

// inPayload returns the change to a response's message that makes the right one of changes to whatever it carries.
func inPayload(operation a2a.Operation, changes payloadChanges) change {
	switch operation {
	case a2a.Get, a2a.Cancel:
		return changes.task
	case a2a.List:
		return in(responseTask, changes.task)
	case a2a.Send, a2a.Stream, a2a.Subscribe, a2a.Other:
		return all(in(responseTask, changes.task), in(responseMessage, changes.message),
			in(responseStatusUpdate, changes.statusEvent), in(responseArtifactUpdate, changes.artifactEvent))
	default:
		return all()
	}
}

// rewritten is [protoedit.Message.Rewrite], but returns the message itself if nothing changes.
func rewritten(message protoedit.Message, number protowire.Number, inner change) protoedit.Message {
	if changed := message.Rewrite(number, inner); changed != nil {
		return changed
	}
	return message
}
