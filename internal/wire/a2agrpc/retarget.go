package a2agrpc

import (
	"math"
	"net/http"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// maxRetargeted bounds the decompression of a request.
const maxRetargeted = 64 << 20

// Retarget implements [a2a.Dialect].
func (Dialect) Retarget(call *a2a.Call, request a2a.OwnRequest, header http.Header, changes a2a.Retargeting) (a2a.OwnRequest, error) {
	encoded, err := frame.GRPCMessage(request.Body, header.Get(encodingHeader), &frame.Limits{Max: maxRetargeted})
	if err != nil {
		return a2a.OwnRequest{}, err
	}
	message := protoedit.Message(encoded)
	if !message.Valid() {
		return a2a.OwnRequest{}, a2a.ErrProtobuf
	}
	toID := func(old protoedit.Message) protoedit.Message {
		if id, ok := changes.TaskIDs[string(old)]; ok {
			return protoedit.Message(id)
		}
		return nil
	}
	toContext := func(old protoedit.Message) protoedit.Message {
		if len(old) == 0 || changes.ContextID == "" {
			return nil
		}
		return protoedit.Message(changes.ContextID)
	}
	others := all()
	if fields := numbersOf(call.Version); call.Operation.Sends() {
		others = in(fields.requestMessage, all(in(messageContextID, toContext), in(messageMetadata, toRemaining(changes.Remaining))))
	} else if call.Operation == a2a.List {
		others = in(fields.listContext, toContext)
	}
	if changed := all(inRequest(call, toID), others)(message); changed != nil {
		message = changed
	}
	request.Body = frame.GRPCFrame(message)
	return request, nil
}

// inRequest returns the change to a request that makes toID to each task id.
func inRequest(call *a2a.Call, toID change) change {
	fields := numbersOf(call.Version)
	sent := in(fields.requestMessage, all(in(messageTaskID, toID), in(messageReferences, toID)))
	switch {
	case call.Operation.Sends() && call.Version == a2a.V10:
		return all(sent, in(fields.requestConfig, in(configPush, in(configTaskID, toID))))
	case call.Operation.Sends():
		return sent
	case call.Version != a2a.V10 && call.Method == createConfig:
		return all(in(taskField(call), inName(toID)), in(createdConfig, inConfigName(toID)))
	default:
		return in(taskField(call), inName(toID))
	}
}

// toRemaining returns the change to a message's metadata that replaces the time which it says is left.
func toRemaining(left time.Duration) change {
	if left == 0 {
		return all()
	}
	return inMember(a2a.BudgetKey, in(valueStruct, inMember(a2a.RemainingMember, func(protoedit.Message) protoedit.Message {
		return protowire.AppendFixed64(protowire.AppendTag(nil, valueNumber, protowire.Fixed64Type), math.Float64bits(float64(left.Milliseconds())))
	})))
}

// inMember returns the change to a Struct that makes inner to one member's Value.
func inMember(key string, inner change) change {
	return in(structFields, func(entry protoedit.Message) protoedit.Message {
		if string(entry.Get(mapKey)) != key {
			return nil
		}
		return entry.Rewrite(mapValue, inner)
	})
}
