package crossing

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	pb03 "github.com/a2aproject/a2a-go/a2apb"
	pb10 "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// This file spells calls and tasks for each binding. The agent and the caller both think in JSON,
// and the SDKs' generated types turn that JSON into protobuf and back.

type operation string

const (
	send      operation = "send"
	stream    operation = "stream"
	get       operation = "get"
	subscribe operation = "subscribe"
	cancel    operation = "cancel"
	list      operation = "list"
	// setPush is not crossed with the options.
	setPush operation = "set push config"
)

var operations = []operation{send, stream, get, subscribe, cancel, list}

func (o operation) sends() bool   { return o == send || o == stream }
func (o operation) streams() bool { return o == stream || o == subscribe }

type protocol string

const (
	jsonRPC  protocol = "JSON-RPC"
	httpJSON protocol = "HTTP+JSON"
	gRPC     protocol = "gRPC"
)

type binding struct {
	protocol protocol
	version  string
}

var bindings = []binding{{jsonRPC, "0.3"}, {jsonRPC, "1.0"}, {httpJSON, "0.3"}, {httpJSON, "1.0"}, {gRPC, "0.3"}, {gRPC, "1.0"}}

func (b binding) String() string { return string(b.protocol) + " " + b.version }

func (b binding) isOld() bool { return b.version == "0.3" }

// namesKinds reports whether objects say what they are in a "kind" member, and not by a wrapper.
func (b binding) namesKinds() bool { return b.protocol == jsonRPC && b.isOld() }

var (
	methods10 = map[operation]string{
		send: "SendMessage", stream: "SendStreamingMessage", get: "GetTask", subscribe: "SubscribeToTask", cancel: "CancelTask", list: "ListTasks",
		setPush: "CreateTaskPushNotificationConfig",
	}
	methods03 = map[operation]string{
		send: "message/send", stream: "message/stream", get: "tasks/get", subscribe: "tasks/resubscribe", cancel: "tasks/cancel", list: "tasks/list",
		setPush: "tasks/pushNotificationConfig/set",
	}
	routes = map[operation]string{
		send: "POST /message:send", stream: "POST /message:stream", get: "GET /tasks/{id}",
		subscribe: "POST /tasks/{id}:subscribe", cancel: "POST /tasks/{id}:cancel", list: "GET /tasks",
		setPush: "POST /tasks/{id}/pushNotificationConfigs",
	}
)

func (b binding) method(o operation) string {
	switch {
	case b.namesKinds():
		return methods03[o]
	case b.isOld() && o == subscribe:
		return "TaskSubscription"
	}
	return methods10[o]
}

func (b binding) service() protoreflect.ServiceDescriptor {
	if b.isOld() {
		return new(pb03.Task).ProtoReflect().Descriptor().ParentFile().Services().Get(0)
	}
	return new(pb10.Task).ProtoReflect().Descriptor().ParentFile().Services().Get(0)
}

func (b binding) rpc(o operation) protoreflect.MethodDescriptor {
	return b.service().Methods().ByName(protoreflect.Name(b.method(o)))
}

// request returns the HTTP method, path and body of a call. The params are JSON, and empty if the call only names a task.
func (b binding) request(o operation, taskID, params string) (method, target string, body []byte) {
	switch {
	case params != "":
	case o == list || b.protocol == httpJSON:
		params = "{}"
	case b.protocol == gRPC && b.isOld():
		params = fmt.Sprintf(`{"name":"tasks/%s"}`, taskID)
	default:
		params = fmt.Sprintf(`{"id":%q}`, taskID)
	}
	switch b.protocol {
	case jsonRPC:
		return http.MethodPost, "/", fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, b.method(o), params)
	case gRPC:
		return http.MethodPost, path.Join("/", string(b.service().FullName()), b.method(o)), grpcFrame(toProto(b.rpc(o).Input(), params))
	}
	method, target, _ = strings.Cut(strings.Replace(routes[o], "{id}", taskID, 1), " ")
	if b.isOld() {
		target = "/v1" + target
	}
	if method == http.MethodGet {
		return method, target, nil
	}
	return method, target, []byte(params)
}

// readRequest is the agent's side of request. The operation is empty for a method that the agent does not have.
func (b binding) readRequest(r *http.Request, body []byte) (o operation, taskID string, params gjson.Result) {
	for _, o := range slices.Concat(operations, []operation{setPush}) {
		switch b.protocol {
		case jsonRPC:
			if gjson.GetBytes(body, "method").Str == b.method(o) {
				params = gjson.GetBytes(body, "params")
				return o, params.Get("id").Str, params
			}
		case gRPC:
			if path.Base(r.URL.Path) == b.method(o) {
				params = gjson.Parse(fromProto(b.rpc(o).Input(), body[grpcHeaderSize:]))
				return o, params.Get("id").Str + strings.TrimPrefix(params.Get("name").Str, "tasks/"), params
			}
		case httpJSON:
			taskID, _, _ = strings.Cut(path.Base(strings.TrimSuffix(r.URL.Path, "/pushNotificationConfigs")), ":")
			if r.Method+" "+strings.TrimPrefix(r.URL.Path, "/v1") == strings.Replace(routes[o], "{id}", taskID, 1) {
				return o, taskID, gjson.ParseBytes(body)
			}
		}
	}
	return "", "", params
}

// encode frames one result of a response.
func (b binding) encode(o operation, result string) []byte {
	switch b.protocol {
	case gRPC:
		return grpcFrame(toProto(b.rpc(o).Output(), result))
	case jsonRPC:
		result = `{"jsonrpc":"2.0","id":1,"result":` + result + `}`
	}
	if o.streams() {
		return []byte("data: " + result + "\n\n")
	}
	return []byte(result)
}

func (b binding) contentType(o operation) string {
	switch {
	case b.protocol == gRPC:
		return "application/grpc"
	case o.streams():
		return "text/event-stream"
	}
	return "application/json"
}

// object returns an object with these members, which has its kind if the binding names kinds.
func (b binding) object(kind string, members ...string) string {
	if b.namesKinds() {
		members = append([]string{`"kind":"` + kind + `"`}, members...)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// wrap makes an object the result of a send, or an event.
func (b binding) wrap(wrapper, object string) string {
	if b.namesKinds() {
		return object
	}
	return `{"` + wrapper + `":` + object + `}`
}

func (b binding) state(name string) string {
	if b.namesKinds() {
		return name
	}
	if name == canceled && b.isOld() {
		name = "cancelled"
	}
	return "TASK_STATE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (b binding) parts(text string) string {
	return "[" + b.object("text", `"text":`+strconv.Quote(text)) + "]"
}

func (b binding) message(id, role, text string, members ...string) string {
	if !b.namesKinds() {
		role = "ROLE_" + strings.ToUpper(role)
	}
	partsName := "parts"
	if b.protocol == httpJSON && b.isOld() {
		partsName = "content"
	}
	own := fmt.Sprintf(`"messageId":%q,"role":%q,%q:%s`, id, role, partsName, b.parts(text))
	return b.object("message", append([]string{own}, members...)...)
}

// sendParams returns the parameters of a send whose message has this metadata.
func (b binding) sendParams(metadata string, blocks bool) string {
	configuration := fmt.Sprintf(`{"returnImmediately":%t}`, !blocks)
	if b.isOld() {
		configuration = fmt.Sprintf(`{"blocking":%t}`, blocks)
	}
	return `{"message":` + b.message(messageID, "user", "Refund my order.", `"metadata":`+metadata) + `,"configuration":` + configuration + `}`
}

// pushParams returns the parameters that give a task a push config.
func (b binding) pushParams(taskID, url string) string {
	config := fmt.Sprintf(`"id":"hook","url":%q,"token":"the-receivers-token"`, url)
	switch {
	case b.namesKinds():
		return fmt.Sprintf(`{"taskId":%q,"pushNotificationConfig":{%s}}`, taskID, config)
	case b.isOld():
		return fmt.Sprintf(`{"parent":"tasks/%[1]s","configId":"hook","config":{"name":"tasks/%[1]s/pushNotificationConfigs/hook","pushNotificationConfig":{%s}}}`, taskID, config)
	}
	return fmt.Sprintf(`{"taskId":%q,%s}`, taskID, config)
}

func (b binding) blocks(params gjson.Result) bool {
	if b.isOld() {
		return params.Get("configuration.blocking").Bool()
	}
	return !params.Get("configuration.returnImmediately").Bool()
}

const grpcHeaderSize = 5

func grpcFrame(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// conversions remembers what toProto and fromProto returned, since thousands of cases share a few hundred messages.
var conversions sync.Map

type conversion struct {
	message protoreflect.FullName
	input   string
	isJSON  bool
}

func convert(key conversion, do func() string) string {
	output, isKnown := conversions.Load(key)
	if !isKnown {
		output = do()
		conversions.Store(key, output)
	}
	return output.(string)
}

func toProto(descriptor protoreflect.MessageDescriptor, json string) []byte {
	return []byte(convert(conversion{descriptor.FullName(), json, true}, func() string {
		message := dynamicpb.NewMessage(descriptor)
		if err := protojson.Unmarshal([]byte(json), message); err != nil {
			panic(fmt.Sprintf("the test's own %s is invalid: %v", json, err))
		}
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		return string(encoded)
	}))
}

// fromProto returns an empty string for a message that a real client could not decode.
func fromProto(descriptor protoreflect.MessageDescriptor, encoded []byte) string {
	return convert(conversion{descriptor.FullName(), string(encoded), false}, func() string {
		message := dynamicpb.NewMessage(descriptor)
		if proto.Unmarshal(encoded, message) != nil {
			return ""
		}
		json, _ := protojson.Marshal(message)
		return gjson.GetBytes(json, "@ugly").Raw // protojson varies its spacing on purpose.
	})
}
