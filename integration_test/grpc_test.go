package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

const sendMessage = "/lf.a2a.v1.A2AService/SendMessage"

func TestSDKOneFailureGetsOneClassOnEveryBinding(t *testing.T) {
	t.Parallel()
	d := deploy(t, newestSDK, "rule policy-refusal {\nfield status.message.parts.0.text ^Escalate\n}")
	equal(t, "bindings", len(client.Bindings(newestSDK)), 3)
	for text, want := range map[string]string{
		rateLimited: "transient", outOfCredit: "budget-exhausted", "Escalate this": "policy-refusal",
		"The PDF is password protected": "invalid-request", "KeyError: 'x'": "internal",
	} {
		for _, d.binding = range client.Bindings(newestSDK) {
			equal(t, d.binding+" "+text, call(t, d.request(client.Send, "fail "+text)).Class, want)
		}
	}
}

// grpcMock answers every method with whatever its answer function returns.
type grpcMock struct {
	addr       string
	answer     atomic.Pointer[func() (proto.Message, error)]
	executions atomic.Int32
}

// serveGRPC serves every method with handler, and returns its host:port.
func serveGRPC(t *testing.T, handler grpc.StreamHandler) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(handler))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func startGRPCMock(t *testing.T) *grpcMock {
	m := new(grpcMock)
	m.addr = serveGRPC(t, func(_ any, stream grpc.ServerStream) error {
		m.executions.Add(1)
		if err := stream.RecvMsg(new(a2apb.SendMessageRequest)); err != nil {
			return err
		}
		message, err := (*m.answer.Load())()
		if err != nil {
			return err
		}
		return stream.SendMsg(message)
	})
	return m
}

func (m *grpcMock) answers(message proto.Message, err error) {
	m.executions.Store(0)
	m.answer.Store(new(func() (proto.Message, error) { return message, err }))
}

// dialOverTLS puts Caddy, with TLS, in front of an h2c upstream.
func dialOverTLS(t *testing.T, options, upstream string) (*grpc.ClientConn, *caddy.Process) {
	directive, config := tlsDirective(t)
	proxy := startCaddy(t, strings.Replace(site(options, "h2c://"+upstream), "a2a_failure", directive+"\na2a_failure", 1))
	return dial(t, proxy.Addr, credentials.NewTLS(config)), proxy
}

func dial(t *testing.T, address string, security credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// tlsDirective returns a Caddyfile line with httptest's certificate, and a client's configuration that trusts it.
func tlsDirective(t testing.TB) (string, *tls.Config) {
	lender := httptest.NewTLSServer(http.NotFoundHandler())
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := filepath.Join(t.TempDir(), "site.pem")
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})
	must(t, os.WriteFile(file, append(bundle, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	return "tls " + file + " " + file, &tls.Config{RootCAs: roots, ServerName: "example.com", MinVersion: tls.VersionTLS12}
}

// describe gives an error's code, and the reason and metadata of each ErrorInfo.
func describe(err error) string {
	text := status.Code(err).String()
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			text += fmt.Sprint(" ", info.GetReason(), info.GetMetadata())
		}
	}
	return strings.ReplaceAll(text, classKey, "class")
}

func failedProtoTask(text string) *a2apb.SendMessageResponse {
	task := &a2apb.Task{Id: "t", Status: &a2apb.TaskStatus{
		State:   a2apb.TaskState_TASK_STATE_FAILED,
		Message: &a2apb.Message{MessageId: "f", Parts: []*a2apb.Part{{Content: &a2apb.Part_Text{Text: text}}}},
	}}
	task.Status.Message.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 7))
	return &a2apb.SendMessageResponse{Payload: &a2apb.SendMessageResponse_Task{Task: task}}
}

func TestGRPCMessagesOverTLS(t *testing.T) {
	t.Parallel()
	mock := startGRPCMock(t)
	conn, proxy := dialOverTLS(t, "max_buffer 8KiB", mock.addr)
	invoke := func(method string, sent *a2apb.SendMessageResponse, options ...grpc.CallOption) (class string) {
		mock.answers(sent, nil)
		got := new(a2apb.SendMessageResponse)
		must(t, conn.Invoke(testContext(t), method, new(a2apb.SendMessageRequest), got, options...))
		message := got.GetTask().GetStatus().GetMessage()
		class = message.GetMetadata().GetFields()[classKey].GetStringValue()
		message.Metadata, message.Extensions = nil, nil
		equal(t, "all else, unknown fields too, is as it was sent", proto.Equal(got, sent), true)
		return class
	}
	equal(t, "plain", invoke(sendMessage, failedProtoTask(rateLimited)), "transient")
	equal(t, "gzip", invoke(sendMessage, failedProtoTask(rateLimited), grpc.UseCompressor(gzip.Name)), "transient")
	equal(t, "another service", invoke("/shop.Orders/SendMessage", failedProtoTask(rateLimited)), "")
	equal(t, "past max_buffer", invoke(sendMessage, failedProtoTask(padding)), "")
	equal(t, "past max_buffer once decompressed", invoke(sendMessage, failedProtoTask(padding), grpc.UseCompressor(gzip.Name)), "")
	equal(t, "counted", metric(t, proxy, "passed_through_total", `reason="too_large"`), 2)
	awaitLog(t, proxy, "passed through untouched", "too_large")
}

func TestGRPCErrors(t *testing.T) {
	t.Parallel()
	mock := startGRPCMock(t)
	conn, _ := dialOverTLS(t, retryBlock(quickRetry+"\nmax_wait 1h"), mock.addr)
	detailed := func(code codes.Code, detail *errdetails.ErrorInfo) error {
		s, err := status.New(code, "no").WithDetails(detail)
		must(t, err)
		return s.Err()
	}
	// The test's context gives the call a grpc-timeout, which this wait would pass.
	tooLong, err := status.New(codes.Internal, "later").WithDetails(&errdetails.RetryInfo{RetryDelay: &durationpb.Duration{Seconds: 600}})
	must(t, err)
	for _, c := range []struct {
		sent       error
		want       string
		executions int32
	}{
		{status.Error(codes.Unavailable, "busy"), "Unavailable map[class:transient]", 3},
		{status.Error(codes.Unknown, outOfCredit+" 100% é"), "Unknown map[class:budget-exhausted]", 1},
		{status.Error(codes.PermissionDenied, "no"), "PermissionDenied map[class:policy-refusal]", 1},
		{status.Error(codes.DeadlineExceeded, "request timed out"), "DeadlineExceeded map[class:budget-exhausted]", 1},
		{detailed(codes.NotFound, &errdetails.ErrorInfo{Reason: "TASK_NOT_FOUND", Metadata: map[string]string{"k": "v"}}), "NotFound TASK_NOT_FOUNDmap[class:invalid-request k:v]", 1},
		{detailed(codes.Unavailable, &errdetails.ErrorInfo{Metadata: map[string]string{classKey: "internal"}}), "Unavailable map[class:internal]", 1},
		{status.Error(codes.Unimplemented, "unknown method"), "Unimplemented map[class:invalid-request]", 1},
		{status.Error(codes.ResourceExhausted, "Received message exceeds the maximum configured message size."), "ResourceExhausted map[class:invalid-request]", 1},
		{status.Error(codes.ResourceExhausted, "slow down"), "ResourceExhausted map[class:transient]", 3},
		{tooLong.Err(), "Internal map[class:transient]", 1},
	} {
		mock.answers(nil, c.sent)
		err := conn.Invoke(testContext(t), sendMessage, new(a2apb.SendMessageRequest), new(a2apb.SendMessageResponse))
		equal(t, c.sent.Error(), describe(err), c.want)
		equal(t, "message", status.Convert(err).Message(), status.Convert(c.sent).Message())
		equal(t, "executions", mock.executions.Load(), c.executions)
	}
}

func TestGRPCNeverSaysUnavailableAfterAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	const h2c = "{\nservers {\nprotocols h1 h2c\n}\n}\n"
	for upstream, want := range map[string]string{
		startMock(t, http.NotFound): "Unimplemented map[class:invalid-request]",
		closedAddress(t):            "Unavailable map[class:transient]",
		startMock(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }):                  "Internal map[class:internal outcome:unknown]",
		startMock(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }):     "Internal map[class:internal outcome:unknown]",
		startMock(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusGatewayTimeout) }): "DeadlineExceeded map[class:budget-exhausted outcome:unknown]",
	} {
		conn := dial(t, startCaddy(t, h2c+site("", upstream)).Addr, insecure.NewCredentials())
		err := conn.Invoke(testContext(t), sendMessage, new(a2apb.SendMessageRequest), new(a2apb.SendMessageResponse))
		equal(t, "error", describe(err), want)
	}
}
