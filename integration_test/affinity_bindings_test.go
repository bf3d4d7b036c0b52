package integration

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

// wireBinding makes the calls that package client has not: those about contexts and push configs.
type wireBinding struct{ sdk, name string }

var wireBindings = []wireBinding{
	{"go-2", client.JSONRPC}, {"go-2", client.HTTPJSON}, {"go-2", client.GRPC}, {"go-0.3", client.JSONRPC}, {"go-0.3", client.GRPC},
}

// wireCall is a call on any binding. Its method is named as in 1.0.
type wireCall struct{ method, taskID, contextID, messageID, script, webhook string }

const (
	wireSend, wireStream             = "SendMessage", "SendStreamingMessage"
	wireGet, wireCancel              = "GetTask", "CancelTask"
	wireSubscribe                    = "SubscribeToTask"
	wireSetConfig, wireGetConfig     = "CreateTaskPushNotificationConfig", "GetTaskPushNotificationConfig"
	wireListConfigs, wireUnsetConfig = "ListTaskPushNotificationConfigs", "DeleteTaskPushNotificationConfig"
)

// wireRoutes has each method's 1.0 HTTP+JSON route, and its 0.3 names in JSON-RPC and gRPC.
var wireRoutes = map[string]struct{ rest, oldRPC, oldGRPC string }{
	wireSend:        {"POST /message:send", "message/send", wireSend},
	wireStream:      {"POST /message:stream", "message/stream", wireStream},
	wireGet:         {"GET /tasks/ID", "tasks/get", wireGet},
	wireCancel:      {"POST /tasks/ID:cancel", "tasks/cancel", wireCancel},
	wireSubscribe:   {"POST /tasks/ID:subscribe", "tasks/resubscribe", "TaskSubscription"},
	wireSetConfig:   {"POST /tasks/ID/pushNotificationConfigs", "tasks/pushNotificationConfig/set", wireSetConfig},
	wireGetConfig:   {"GET /tasks/ID/pushNotificationConfigs/c", "tasks/pushNotificationConfig/get", wireGetConfig},
	wireListConfigs: {"GET /tasks/ID/pushNotificationConfigs", "tasks/pushNotificationConfig/list", "ListTaskPushNotificationConfig"},
	wireUnsetConfig: {"DELETE /tasks/ID/pushNotificationConfigs/c", "tasks/pushNotificationConfig/delete", wireUnsetConfig},
}

func (b wireBinding) params(c wireCall) string {
	isOld := b.sdk == "go-0.3"
	pick := func(modern, oldRPC, oldGRPC string) string {
		if isOld && b.name == client.GRPC {
			modern = oldGRPC
		} else if isOld {
			modern = oldRPC
		}
		ids := fmt.Sprintf(`"messageId":%q,"taskId":%q,"contextId":%q`, c.messageID, c.taskID, c.contextID)
		return strings.NewReplacer("IDS", ids, "ID", c.taskID, "SCRIPT", c.script, "HOOK", c.webhook).Replace(modern)
	}
	switch c.method {
	case wireSend, wireStream:
		return pick(`{"message":{"role":"ROLE_USER","parts":[{"text":"SCRIPT"}],IDS}}`,
			`{"message":{"kind":"message","role":"user","parts":[{"kind":"text","text":"SCRIPT"}],IDS}}`,
			`{"request":{"role":"ROLE_USER","parts":[{"text":"SCRIPT"}],IDS}}`)
	case wireSetConfig:
		return pick(`{"taskId":"ID","id":"c","url":"HOOK"}`, `{"taskId":"ID","pushNotificationConfig":{"id":"c","url":"HOOK"}}`,
			`{"parent":"tasks/ID","configId":"c","config":{"pushNotificationConfig":{"id":"c","url":"HOOK"}}}`)
	case wireGetConfig, wireUnsetConfig:
		return pick(`{"taskId":"ID","id":"c"}`, `{"id":"ID","pushNotificationConfigId":"c"}`, `{"name":"tasks/ID/pushNotificationConfigs/c"}`)
	case wireListConfigs:
		return pick(`{"taskId":"ID"}`, `{"id":"ID"}`, `{"parent":"tasks/ID"}`)
	}
	return pick(`{"id":"ID"}`, `{"id":"ID"}`, `{"name":"tasks/ID"}`)
}

// wireAnswer is a call's result or a stream's first event, as JSON, or else its error.
type wireAnswer struct{ result, err string }

func (a wireAnswer) member(name string) string {
	return cmp.Or(gjson.Get(a.result, "task."+name).Str, gjson.Get(a.result, name).Str)
}

func (b wireBinding) call(t *testing.T, address string, c wireCall) wireAnswer {
	t.Helper()
	ctx, cancel := context.WithCancel(testContext(t))
	defer cancel()
	if b.name == client.GRPC {
		return b.callGRPC(ctx, t, address, c)
	}
	verb, path, body, headers, method := "POST", "/rpc", b.params(c), modernHeaders, c.method
	if b.sdk == "go-0.3" {
		method, headers = wireRoutes[method].oldRPC, headers[:2]
	}
	if b.name == client.JSONRPC {
		body = fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, body)
	} else if verb, path, _ = strings.Cut(strings.NewReplacer(" ", " /rest", "ID", c.taskID).Replace(wireRoutes[method].rest), " "); verb != "POST" {
		body = ""
	}
	response, err := rawClient.Do(newRequest(ctx, verb, "http://"+address+path, body, headers...))
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	var document string
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		for lines, isData := bufio.NewScanner(response.Body), false; !isData && lines.Scan(); {
			document, isData = strings.CutPrefix(lines.Text(), "data: ")
		}
	} else {
		whole, err := io.ReadAll(response.Body)
		must(t, err)
		document = string(whole)
	}
	if gjson.Get(document, "error").Exists() || response.StatusCode >= 300 {
		return wireAnswer{err: fmt.Sprint(response.StatusCode, " ", document)}
	}
	return wireAnswer{result: cmp.Or(gjson.Get(document, "result").Raw, document)}
}

func (b wireBinding) callGRPC(ctx context.Context, t *testing.T, address string, c wireCall) wireAnswer {
	t.Helper()
	service, name := "lf.a2a.v1.A2AService", c.method
	if b.sdk == "go-0.3" {
		service, name = "a2a.v1.A2AService", wireRoutes[name].oldGRPC
	}
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	must(t, err)
	method := found.(protoreflect.MethodDescriptor)
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	must(t, protojson.Unmarshal([]byte(b.params(c)), request))
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer func() { _ = conn.Close() }()
	if b.sdk != "go-0.3" {
		ctx = metadata.AppendToOutgoingContext(ctx, "a2a-version", "1.0")
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: method.IsStreamingServer()}, "/"+service+"/"+name)
	must(t, err)
	must(t, stream.SendMsg(request))
	if err := stream.RecvMsg(response); err != nil {
		return wireAnswer{err: fmt.Sprint(err, status.Convert(err).Details())}
	}
	return wireAnswer{result: protojson.Format(response)}
}
