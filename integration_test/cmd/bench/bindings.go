package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// operation has what each binding needs to know of an A2A method.
type operation struct {
	method            string
	restVerb, restURL string
	// request and response are nil for the public card, which is the same under every binding.
	request, response proto.Message
}

var (
	send    = operation{"SendMessage", http.MethodPost, "/message:send", &a2apb.SendMessageRequest{}, &a2apb.SendMessageResponse{}}
	stream  = operation{"SendStreamingMessage", http.MethodPost, "/message:stream", &a2apb.SendMessageRequest{}, &a2apb.StreamResponse{}}
	get     = operation{"GetTask", http.MethodGet, "/tasks/" + taskID, &a2apb.GetTaskRequest{}, &a2apb.Task{}}
	list    = operation{"ListTasks", http.MethodGet, "/tasks", &a2apb.ListTasksRequest{}, &a2apb.ListTasksResponse{}}
	getCard = operation{restVerb: http.MethodGet, restURL: "/.well-known/agent-card.json"}
)

type binding string

const (
	jsonRPC  binding = "JSON-RPC"
	httpJSON binding = "HTTP+JSON"
	gRPC     binding = "gRPC"
)

var bindings = []binding{jsonRPC, httpJSON, gRPC}

// encode returns a load's bytes under the binding.
func (b binding) encode(l load) (*exchange, error) {
	x := &exchange{load: l, verb: http.MethodPost, path: "/", requestType: "application/json", responseType: "application/json"}
	encodeAnswer := func(answer string) ([]byte, error) { return []byte(answer), nil }
	switch {
	case b == httpJSON, l.operation == getCard:
		x.verb = l.operation.restVerb
		x.path = l.operation.restURL
		if x.verb == http.MethodPost {
			x.request = []byte(l.params)
		}
	case b == jsonRPC:
		x.request = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, l.operation.method, l.params)
		encodeAnswer = func(answer string) ([]byte, error) { return []byte(result(answer)), nil }
	default:
		x.isGRPC = true
		x.path = "/lf.a2a.v1.A2AService/" + l.operation.method
		x.requestType = "application/grpc"
		x.responseType = x.requestType
		request, err := grpcFrame(l.operation.request, l.params)
		if err != nil {
			return nil, err
		}
		x.request = request
		encodeAnswer = func(answer string) ([]byte, error) { return grpcFrame(l.operation.response, answer) }
	}
	for _, answer := range l.answers {
		encoded, err := encodeAnswer(answer)
		if err != nil {
			return nil, err
		}
		if l.operation == stream && !x.isGRPC {
			x.responseType = "text/event-stream"
			encoded = fmt.Appendf(nil, "data: %s\n\n", encoded)
		}
		x.responses = append(x.responses, encoded)
	}
	x.idOffset = bytes.Index(x.request, []byte(messageID))
	return x, nil
}

func result(payload string) string { return `{"jsonrpc":"2.0","id":1,"result":` + payload + `}` }

func grpcFrame(prototype proto.Message, asJSON string) ([]byte, error) {
	message := prototype.ProtoReflect().New().Interface()
	if err := protojson.Unmarshal([]byte(asJSON), message); err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(message)
	header := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))) //nolint:gosec // Every load is far below 4 GB.
	return append(header, encoded...), err
}
