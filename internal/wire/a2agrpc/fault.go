package a2agrpc

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
)

// maxFaultText leaves room in the trailers for the class, even if each byte is escaped.
const maxFaultText = 1 << 10

func trailerText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxFaultText)], "")
}

func escapeText(text string) string { return strings.ReplaceAll(url.PathEscape(text), "%20", " ") }

// faultTrailers encodes the fault as a gRPC status.
func faultTrailers(call *a2a.Call, fault a2a.Fault) http.Header {
	status := code.Code_INTERNAL
	switch {
	case fault.Answer == a2a.InvalidParams:
		status = code.Code_INVALID_ARGUMENT
	case fault.Answer == a2a.TaskNotFound:
		status = code.Code_NOT_FOUND
	case fault.Status == http.StatusGatewayTimeout, fault.Status == http.StatusUnauthorized, fault.Status == http.StatusForbidden:
		status = rpcstatus.Code(fault.Status)
	case fault.Status == http.StatusNotFound:
		status = code.Code_UNIMPLEMENTED // as gRPC reads it; NOT_FOUND would mean the task
	case fault.Class == classify.Transient && !fault.MayBeRunning(call):
		status = code.Code_UNAVAILABLE // Clients may retry this on their own.
	}
	fault.Text = trailerText(fault.Text)
	trailers := http.Header{grpcStatus: {strconv.Itoa(int(status))}, grpcMessage: {escapeText(fault.Text)}}
	set := func(pairs [][2]string) bool {
		details, _ := addMetadata(call, newStatus(status, fault.Text), pairs) // A new status always has a place for the class.
		return setDetails(trailers, details, maxTrailers-headerRoom)
	}
	// The caller may have chosen the task's id. One that is too long, or not UTF-8, is left out so that the class still arrives.
	pairs := fault.Metadata(call)
	taskID := cmp.Or(fault.TaskID, call.TaskID)
	if len(taskID) > maxTrailers || !utf8.ValidString(taskID) || !set(pairs) {
		set(slices.DeleteFunc(pairs, func(pair [2]string) bool { return pair[0] == a2a.TaskIDKey }))
	}
	return trailers
}
