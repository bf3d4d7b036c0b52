// Package a2agrpc is A2A's gRPC binding, in 0.3 and 1.0.
//
// It frames, names and encodes, and it knows no option. It never decodes a message into generated types, so unknown fields survive.
// Start with decoder.go, which adds the class, and then encoding.go, which gives a message its tree.
//
// An ErrorInfo that the proxy adds has no reason, since clients would choose another error type by it.
//
// # Limits
//
// Metadata, data parts and details are read as their ProtoJSON, to 64 levels. Of the standard details other than ErrorInfo, 16 KiB
// are read. A message gets no class if it is past max_buffer before or after the edit, or if its failed status is past it as JSON.
// Trailers may have 8 KiB, or 7 KiB if they are the whole answer. The proxy's own errors leave out a task id that does not fit.
package a2agrpc

import (
	"cmp"
	"net/http"
	"path"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

// Dialect implements [a2a.Dialect].
type Dialect struct{}

var _ a2a.Dialect = Dialect{}

var services = map[string]a2a.Version{"a2a.v1.A2AService": a2a.V03, "lf.a2a.v1.A2AService": a2a.V10}

// The methods whose fields differ from those of others with the same operation.
const (
	createConfig  = "CreateTaskPushNotificationConfig"
	listConfigs   = "ListTaskPushNotificationConfigs"
	listConfigs03 = "ListTaskPushNotificationConfig"
)

var methods = map[string]a2a.Operation{
	"SendMessage":                      a2a.Send,
	"SendStreamingMessage":             a2a.Stream,
	"GetTask":                          a2a.Get,
	"ListTasks":                        a2a.List,
	"CancelTask":                       a2a.Cancel,
	"SubscribeToTask":                  a2a.Subscribe,
	"GetExtendedAgentCard":             a2a.ExtendedCard,
	"GetTaskPushNotificationConfig":    a2a.ReadPushConfig,
	listConfigs:                        a2a.ReadPushConfig,
	createConfig:                       a2a.ChangePushConfig,
	"DeleteTaskPushNotificationConfig": a2a.ChangePushConfig,

	// 0.3's names, where they differ.
	"TaskSubscription": a2a.Subscribe,
	"GetAgentCard":     a2a.ExtendedCard,
	listConfigs03:      a2a.ReadPushConfig,
}

// Detect implements [a2a.Dialect].
func (d Dialect) Detect(r *http.Request) (a2a.Call, bool) {
	if !isProtobuf(r.Header) {
		return a2a.Call{}, false
	}
	service, method := path.Split(r.URL.Path)
	version, known := services[path.Base(service)]
	call := a2a.Call{Dialect: d, Version: version, Operation: cmp.Or(methods[method], a2a.Other), Method: method}
	call.Timeout = a2a.Timeout(r.Header)
	return call, known
}

func isProtobuf(header http.Header) bool {
	mediaType, _, _ := strings.Cut(httpmsg.ContentType(header), ";")
	return mediaType == "application/grpc" || mediaType == "application/grpc+proto"
}

// Prepare implements [a2a.Dialect]. There is nothing to change, since the decoder reads gRPC's own compression.
func (Dialect) Prepare(http.Header) {}

// Expects implements [a2a.Dialect].
func (Dialect) Expects(*a2a.Call) frame.Format { return frame.GRPC }

// FormatOf implements [a2a.Dialect].
func (Dialect) FormatOf(status int, header http.Header) frame.Format {
	if format := a2ajson.REST.FormatOf(status, header); status >= http.StatusBadRequest || format == frame.Opaque {
		return format // A gateway's error is plain HTTP.
	}
	if isProtobuf(header) {
		return frame.GRPC
	}
	return frame.Opaque
}

// EditCard implements [a2a.Dialect].
func (Dialect) EditCard(call *a2a.Call, body []byte, header http.Header, limits *frame.Limits, editor a2a.CardEditor) ([]byte, error) {
	card, err := frame.GRPCMessage(body, header.Get(encodingHeader), limits)
	if err != nil {
		return nil, err
	}
	if edited := editor.EditProto(card, call.Version); edited != nil {
		return frame.GRPCFrame(edited), nil
	}
	return nil, nil
}

// ErrorEvent implements [a2a.Dialect].
func (Dialect) ErrorEvent() string { return "" }

// ReportsCuts implements [a2a.Dialect].
func (Dialect) ReportsCuts(*a2a.Call) bool { return true }

// Error implements [a2a.Dialect].
func (Dialect) Error(call *a2a.Call, fault a2a.Fault) a2a.EncodedError {
	return a2a.EncodedError{Status: http.StatusOK, Trailers: faultTrailers(call, fault)}
}
