package a2ajson

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

const codeInternalError = -32603

// reasons holds A2A's names for its error codes.
var reasons = map[int]string{
	-32700: "PARSE_ERROR", -32600: "INVALID_REQUEST", -32601: "METHOD_NOT_FOUND", -32602: "INVALID_PARAMS",
	-32603: "INTERNAL_ERROR", -32001: "TASK_NOT_FOUND", -32002: "TASK_NOT_CANCELABLE",
	-32003: "PUSH_NOTIFICATION_NOT_SUPPORTED", -32004: "UNSUPPORTED_OPERATION", -32005: "CONTENT_TYPE_NOT_SUPPORTED",
	-32006: "INVALID_AGENT_RESPONSE", -32007: "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
	-32008: "EXTENSION_SUPPORT_REQUIRED", -32009: "VERSION_NOT_SUPPORTED", -32010: "TASK_GENERATION_MISMATCH",
}

// readError classifies an error object, and returns the edit that puts the
// class on it, if it has a place. wrapped says that the object is a body's
// "error" member, not the body itself. ok is false if it is not A2A's.
func readError(response *a2a.Response, object jsonscan.Value, wrapped bool) (failure a2a.Failure, edits []jsonscan.Edit, ok bool) {
	if !isError(response.Call, object, wrapped) {
		return a2a.Failure{}, nil, false
	}
	code := int(object.Member("code").Int())
	status := response.Status
	if status < http.StatusBadRequest {
		// A stream or a JSON-RPC response says 200, and the error has the status.
		status = code
		if code < 400 || code > 599 {
			status = rpcstatus.Named(object.Member("status").Str)
		}
	}
	found := evidence.OfError(object, status)
	// {"message": …} is also all that API gateways write. 0.3's agents use it up to 501.
	found.Foreign = !wrapped && code >= 0 && status >= http.StatusBadGateway
	failure = response.Classify(found)
	if found.Declared == nil {
		reason := cmp.Or(reasons[code], object.Member("status").Str, rpcstatus.Name(status))
		var err error
		edits, err = errorClassEdits(response.Call, object, wrapped, reason, failure.Class)
		failure.NoPlace = err != nil
	}
	return failure, edits, true
}

// readTextError classifies an event whose "error" is a string: the failure's text, or the name of its type
// beside a "message". There is no place for the class but a member beside it.
func readTextError(response *a2a.Response, event jsonscan.Value) (failure a2a.Failure, edits []jsonscan.Edit, ok bool) {
	text := event.Member("error").Str
	if text == "" {
		return a2a.Failure{}, nil, false
	}
	found := evidence.OfError(event, 0)
	if code, isType := codeOfType(text); isType {
		found.Codes = append(found.Codes, code)
	} else {
		found.Text = strings.TrimSuffix(text+"\n"+found.Text, "\n")
	}
	old := event.Key(classify.Key)
	if old.IsString() {
		found.Declared = &old.Str
	}
	failure = response.Classify(found)
	if found.Declared == nil {
		failure.NoPlace = old.HasContent()
		if !failure.NoPlace {
			edits = []jsonscan.Edit{event.Put(classify.Key, old, `"`+string(failure.Class)+`"`)}
		}
	}
	return failure, edits, true
}

// readTypedBody classifies the body of an HTTP error that names one of A2A's errors by its type, as Java's
// does and a problem document may. Only the header can carry its class.
func readTypedBody(response *a2a.Response, body jsonscan.Value) (failure a2a.Failure, ok bool) {
	name := cmp.Or(body.Member("error").Str, body.Member("type").Str)
	code, ok := codeOfType(name)
	// A gateway may have an InternalError of its own.
	if !ok || !strings.Contains(name, "a2a") || response.Status < http.StatusBadRequest {
		return a2a.Failure{}, false
	}
	found := evidence.OfError(body, response.Status)
	found.Codes = []int{code}
	found.Text = cmp.Or(found.Text, body.Member("detail").Str)
	return response.Classify(found), true
}

// codeOfType returns the code for the name of an error's type, such as io.a2a.spec.TaskNotFoundError
// or https://a2a-protocol.org/errors/task-not-found.
func codeOfType(name string) (code int, ok bool) {
	if isType := strings.HasSuffix(name, "Error") || strings.Contains(name, "/"); !isType || strings.Contains(name, " ") {
		return 0, false
	}
	name = strings.ReplaceAll(name[strings.LastIndexAny(name, "./")+1:], "-", "")
	name = strings.TrimPrefix(strings.TrimSuffix(name, "Error"), "JSON")
	for code, reason := range reasons {
		if strings.EqualFold(name, strings.ReplaceAll(strings.TrimSuffix(reason, "_ERROR"), "_", "")) {
			return code, true
		}
	}
	return 0, false
}

// isError reports whether the object has the shape of an A2A error in the call's binding.
func isError(call *a2a.Call, object jsonscan.Value, wrapped bool) bool {
	code := object.Member("code")
	message := object.Member("message")
	switch {
	case !object.IsObject():
		return false
	case code.Int() == 0 && message.Str == "":
		return false // A zero value beside a result.
	case wrapped && call.Guessed:
		return code.IsNumber() && (code.Int() < 0 || object.Member("status").IsString())
	case wrapped:
		return code.IsNumber()
	case call.Dialect != REST || !message.IsString() || code.Exists() && !code.IsNumber():
		return false
	case code.Int() < 0:
		return true
	case call.Guessed && call.Version != a2a.V03:
		return false
	}
	for name := range object.Members {
		if !slices.Contains([]string{"code", "message", "data", "details"}, name) {
			return false
		}
	}
	return true
}

// errorClassEdits returns the edit that puts the class where the dialect's clients
// will find it, or none if only a header can carry it, or ErrNoPlace.
func errorClassEdits(call *a2a.Call, object jsonscan.Value, wrapped bool, reason string, class classify.Class) ([]jsonscan.Edit, error) {
	data := object.Member("data")
	details := object.Member("details")
	if data.IsObject() {
		edits, err := putClass(object, "data", class)
		if rpcstatus.DetailType(data) == rpcstatus.ErrorInfo {
			// Clients that know the type keep only its own fields.
			inMetadata, _ := putClass(data, "metadata", class) // The other place may do.
			edits = append(inMetadata, edits...)
		}
		return edits, err
	}
	for _, list := range []jsonscan.Value{data, details} {
		for _, detail := range list.Members {
			if rpcstatus.DetailType(detail) == rpcstatus.ErrorInfo {
				return putClass(detail, "metadata", class)
			}
		}
	}
	name := "data"
	list := data
	googleShaped := call.Dialect == REST && object.Member("code").Int() >= 0 && (wrapped || call.Version == a2a.V10)
	if !data.IsArray() && (details.IsArray() || googleShaped && data.IsNull()) {
		name = "details"
		list = details
	}
	info := errorInfo(reason, classObject(class))
	switch {
	case !list.IsArray() && !list.IsNull():
		return nil, a2a.ErrNoPlace
	case list.IsNull() && name == "data" && call.Version != a2a.V10:
		return putClass(object, "data", class)
	case call.Dialect == REST && !call.Activated():
		return nil, nil // A new ErrorInfo changes the exception that Python's REST client raises.
	case list.IsArray():
		return []jsonscan.Edit{list.Append(info)}, nil
	}
	return []jsonscan.Edit{object.Put(name, list, "["+info+"]")}, nil
}

func errorInfo(reason, metadata string) string {
	return `{"@type":"` + rpcstatus.TypePrefix + rpcstatus.ErrorInfo + `","reason":` + jsonscan.Quote(reason) +
		`,"domain":"` + a2a.ErrorDomain + `","metadata":` + metadata + `}`
}
