package a2ajson

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Get implements [a2a.Dialect].
func (b Binding) Get(call *a2a.Call, target url.URL, taskID string, history int) a2a.OwnRequest {
	if b == JSONRPC {
		return taskRPC(call, target, "get", "GetTask", fmt.Sprintf(`"id":%s,"historyLength":%d`, jsonscan.Quote(taskID), history))
	}
	query := taskRoute(call, &target, url.PathEscape(taskID))
	query.Set("historyLength", strconv.Itoa(history))
	target.RawQuery = query.Encode()
	return a2a.OwnRequest{Method: http.MethodGet, URL: target}
}

// Cancel implements [a2a.Dialect].
func (b Binding) Cancel(call *a2a.Call, target url.URL, taskID string) a2a.OwnRequest {
	if b == JSONRPC {
		return taskRPC(call, target, "cancel", "CancelTask", `"id":`+jsonscan.Quote(taskID))
	}
	target.RawQuery = taskRoute(call, &target, url.PathEscape(taskID)+":cancel").Encode()
	return a2a.OwnRequest{Method: http.MethodPost, URL: target}
}

// taskRPC returns a call of the method tasks/verb, which 1.0 knows by another name.
func taskRPC(call *a2a.Call, target url.URL, verb, method, params string) a2a.OwnRequest {
	if prefix, _ := cutTask(call, target.EscapedPath()); strings.Contains(call.Method, ":") {
		setPath(&target, prefix+"/tasks:"+verb) // A server with such routes has one for each method.
	}
	if call.Version != a2a.V10 {
		method = "tasks/" + verb
	}
	if call.Tenant != "" {
		params += `,"tenant":` + jsonscan.Quote(call.Tenant)
	}
	body := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":"%s","params":{%s}}`, cmp.Or(call.RequestID, "1"), method, params)
	return a2a.OwnRequest{Method: http.MethodPost, URL: target, Body: body}
}

// listParameters mean nothing to a get, and a strict agent would refuse them.
var listParameters = []string{"contextid", "status", "pagesize", "pagetoken", "statustimestampafter", "lastupdatedafter", "includeartifacts"}

// taskRoute points target at a segment under /tasks, and returns the query to send. The caller's may hold its key.
func taskRoute(call *a2a.Call, target *url.URL, segment string) url.Values {
	prefix, _ := cutTask(call, target.EscapedPath())
	isList := call.Operation == a2a.List
	if !call.Operation.Sends() && !isList || strings.Contains(call.Method, "/") {
		prefix, _ = cutLast(prefix)
	}
	setPath(target, prefix+"/tasks/"+segment)
	query := target.Query()
	if isList {
		maps.DeleteFunc(query, func(name string, _ []string) bool {
			return slices.Contains(listParameters, strings.ToLower(strings.ReplaceAll(name, "_", "")))
		})
	}
	query.Del("historyLength")
	query.Del("history_length")
	if call.Tenant != "" && !strings.Contains(prefix+"/", "/"+url.PathEscape(call.Tenant)+"/") {
		query.Set("tenant", call.Tenant)
	}
	return query
}

func setPath(target *url.URL, escaped string) {
	target.RawPath = escaped
	target.Path, _ = url.PathUnescape(escaped) // It was made by escaping.
}
