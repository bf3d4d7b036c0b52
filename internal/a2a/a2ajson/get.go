package a2ajson

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Get implements [a2a.Dialect].
func (b Binding) Get(call *a2a.Call, target url.URL, taskID string, history int) a2a.OwnRequest {
	prefix, _ := cutTask(call, target.EscapedPath())
	if b == JSONRPC {
		if strings.Contains(call.Method, ":") {
			setPath(&target, prefix+"/tasks:get") // A server with such routes has one for each method.
		}
		method, tenant := "tasks/get", ""
		if call.Version == a2a.V10 {
			method = "GetTask"
		}
		if call.Tenant != "" {
			tenant = `,"tenant":` + jsonscan.Quote(call.Tenant)
		}
		return a2a.OwnRequest{Method: http.MethodPost, URL: target, Body: fmt.Appendf(nil,
			`{"jsonrpc":"2.0","id":%s,"method":"%s","params":{"id":%s,"historyLength":%d%s}}`,
			cmp.Or(call.RequestID, "1"), method, jsonscan.Quote(taskID), history, tenant)}
	}
	if !call.Operation.Sends() || strings.Contains(call.Method, "/") {
		prefix, _ = cutLast(prefix)
	}
	setPath(&target, prefix+"/tasks/"+url.PathEscape(taskID))
	// The caller's query may hold its key.
	query := target.Query()
	query.Del("history_length")
	if query.Set("historyLength", strconv.Itoa(history)); call.Tenant != "" && !strings.Contains(prefix+"/", "/"+url.PathEscape(call.Tenant)+"/") {
		query.Set("tenant", call.Tenant)
	}
	target.RawQuery = query.Encode()
	return a2a.OwnRequest{Method: http.MethodGet, URL: target}
}

func setPath(target *url.URL, escaped string) {
	target.RawPath = escaped
	target.Path, _ = url.PathUnescape(escaped) // It was made by escaping.
}
