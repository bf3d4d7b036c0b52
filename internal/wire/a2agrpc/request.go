package a2agrpc

import (
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// requestReader implements [a2a.RequestReader] for a body that should be one message.
type requestReader struct {
	call     a2a.Call
	framer   frame.GRPCFramer
	encoding string
	received int
	// length is the length of the first frame, once that frame has been read.
	length int
	// seeker is nil unless that frame is too large to read, and is searched as it flows.
	seeker *seeker
}

// ReadRequest implements [a2a.Dialect].
func (Dialect) ReadRequest(call a2a.Call, header http.Header, limits *frame.Limits) a2a.RequestReader {
	if call.Operation == a2a.Other {
		return nil
	}
	return &requestReader{call: call, framer: frame.GRPCFramer{Limits: limits}, encoding: header.Get(encodingHeader), length: -1}
}

func (r *requestReader) Scan(p []byte) {
	before := r.received
	r.received += len(p)
	if r.length >= 0 {
		r.seek(p)
		return
	}
	r.framer.Feed(p)
	piece, ok := r.framer.Next()
	if !ok {
		return
	}
	defer r.framer.Limits.Memory.Release()
	r.framer.Feed(nil)
	r.length = len(piece.Bytes)
	message, err := frame.GRPCMessage(piece.Bytes, r.encoding, r.framer.Limits)
	readRequest(&r.call, message)
	r.call.Ambiguous = r.call.Ambiguous || err != nil
	if err != nil && r.call.SeeksToEnd && r.call.Operation.Sends() {
		r.seeker = newSeeker(&r.call, piece.Bytes)
		r.seek(p[r.length-before:])
	}
}

func (r *requestReader) seek(p []byte) {
	if r.seeker != nil {
		r.seeker.feed(p)
	}
}

func (r *requestReader) Close() { r.Stop() }

func (r *requestReader) Stop() {
	if r.seeker != nil {
		r.seeker.close()
	}
}

func (r *requestReader) Call() (a2a.Call, a2a.Recognition) {
	call := r.call
	call.Ambiguous = call.Ambiguous || r.received != r.length
	return call, a2a.Recognised
}

// readRequest completes the call from its request message.
func readRequest(call *a2a.Call, encoded []byte) {
	request := protoedit.Message(encoded)
	fields := numbersOf(call.Version)
	if call.Version == a2a.V10 {
		call.Tenant = string(request.Get(tenantField(call)))
	}
	switch {
	case call.Operation.Sends():
		message := request.Get(fields.requestMessage)
		config := request.Get(fields.requestConfig)
		call.TaskID = string(message.Get(messageTaskID))
		call.MessageID = string(message.Get(messageID))
		call.ContextID = string(message.Get(messageContextID))
		call.NamesContext = call.ContextID != ""
		for id := range message.Each(messageReferences) {
			call.AddReference(id)
		}
		for each := range request.Each(fields.requestConfig) {
			call.HasPush = call.HasPush || each.Get(configPush) != nil
		}
		call.Bound = call.TaskID != "" || call.HasPush
		if key := structField(message.Merged(messageMetadata), a2a.IdempotencyKey); key.Number != 0 {
			call.HasKey = true
			call.Key = scalar(key).Str
		}
		isSet := config.Varint(configWaiting) != 0
		call.ReturnsAtOnce = isSet
		if call.Version != a2a.V10 {
			call.ReturnsAtOnce = config != nil && !isSet
		}
		call.HistoryLength = int(int32(config.Varint(configHistory))) //nolint:gosec // It is an int32 on the wire.
		for field := range config.Fields {
			call.TrimsHistory = call.TrimsHistory || field.Number == configHistory
		}
		repeated := request.Count(fields.requestMessage) > 1 || request.Count(fields.requestConfig) > 1
		call.Ambiguous = repeated || !request.Valid() || !message.Valid()
		if budget := structField(message.Merged(messageMetadata), a2a.BudgetKey); budget.Number == valueStruct {
			call.ReadRemaining(scalar(structField(budget.Value, a2a.RemainingMember)))
			call.IsMetered = structField(budget.Value, a2a.MetersMember).Number > valueNull
		}
	case call.Operation == a2a.List:
		call.ContextID = string(request.Get(fields.listContext))
	case taskField(call) != 0:
		_, call.TaskID, _ = taskname.Split(string(request.Get(taskField(call))))
	}
}

// taskField returns the field in which a request other than a send names its task, or zero.
func taskField(call *a2a.Call) protowire.Number {
	switch {
	case call.Operation.Sends(), call.Operation == a2a.List, call.Operation.ReturnsCard():
		return 0
	case listsConfigs(call):
		return listConfigsTask
	case call.Version == a2a.V10 && call.Method == createConfig:
		return configTaskID
	}
	return numbersOf(call.Version).requestTask
}

func tenantField(call *a2a.Call) protowire.Number {
	if listsConfigs(call) {
		return listConfigsTenant
	}
	return requestTenant
}

func listsConfigs(call *a2a.Call) bool {
	return call.Method == listConfigs || call.Method == listConfigs03
}
