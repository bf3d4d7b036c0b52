package a2ajson

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// PossibleCalls returns calls that between them can read any JSON response, for
// when the request is not at hand.
func PossibleCalls() []a2a.Call {
	return []a2a.Call{
		{Dialect: JSONRPC, Operation: a2a.Send},
		{Dialect: REST, Operation: a2a.Send},
		{Dialect: JSONRPC, Operation: a2a.List},
		{Dialect: REST, Operation: a2a.List},
	}
}

// AsResponse puts a status that stands alone into a task, and returns any other input as it is.
func AsResponse(input []byte) []byte {
	if jsonscan.Check(input) == nil {
		if root := jsonscan.Parse(string(input), 0); root.Member("state").IsString() && !root.Member("status").Exists() {
			return []byte(`{"status":` + root.Raw + `}`)
		}
	}
	return input
}

// MentionsState reports whether text that is not JSON may be a damaged task.
func MentionsState(text []byte) bool { return bytes.Contains(text, []byte(`"state"`)) }

// ReadLoose classifies input that is not a whole response: an A2A error without its
// envelope or status, or else the text of a failed task. isEnvelope is true if the
// input is a result or a list after all, and so has no failure.
func ReadLoose(response *a2a.Response, input []byte) (failure a2a.Failure, isEnvelope bool) {
	response.Call = &a2a.Call{Dialect: REST, Operation: a2a.Send}
	if jsonscan.Check(input) == nil {
		root := jsonscan.Parse(string(input), 0)
		if root.Member("jsonrpc").Exists() && root.Member("result").Exists() || root.Member("tasks").IsArray() {
			return a2a.Failure{}, true
		}
		if failure, _, ok := readError(response, root, false); ok && root.Member("code").Int() < 0 {
			return failure, false
		}
	}
	// sjson fails only on a bad path.
	status, _ := sjson.Set(`{"state":"failed"}`, "message.parts.0.text", string(input))
	return response.Classify(evidence.OfStatus(jsonscan.Parse(status, 0), "", true)), false
}

// GetTaskRequest returns a request that reads the call's task through an HTTP interface at base,
// with the extension activated.
func GetTaskRequest(ctx context.Context, call a2a.Call, base string) (*http.Request, error) {
	target, err := url.Parse(base)
	if err != nil {
		return nil, err
	}
	if call.Dialect == JSONRPC {
		if _, last := cutLast(target.Path); sendRoutes[last] != "" {
			call.Method = last
		}
	} else {
		// Get takes the address of a send, and puts the task's beside it.
		path := strings.TrimSuffix(target.EscapedPath(), "/")
		if call.Tenant != "" {
			path += "/" + url.PathEscape(call.Tenant)
		}
		if call.Version != a2a.V10 {
			path += "/v1"
		}
		setPath(target, path+"/message:send")
	}
	call.Operation = a2a.Send
	get := call.Dialect.Get(&call, *target, call.TaskID, 0)
	request, err := http.NewRequestWithContext(ctx, get.Method, get.URL.String(), bytes.NewReader(get.Body))
	if err != nil {
		return nil, err
	}
	if get.Body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if call.Version == a2a.V10 {
		request.Header.Set("A2A-Version", "1.0")
	}
	a2a.Activate(request.Header)
	return request, nil
}
