package a2ajson

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

type method struct {
	operation a2a.Operation
	version   a2a.Version
}

var jsonRPCMethods = map[string]method{
	"tasks/send":                 {a2a.Send, a2a.V01},
	"tasks/sendSubscribe":        {a2a.Stream, a2a.V01},
	"tasks/pushNotification/get": {a2a.ReadPushConfig, a2a.V01},
	"tasks/pushNotification/set": {a2a.ChangePushConfig, a2a.V01},

	"message/send":                        {a2a.Send, a2a.V03},
	"message/stream":                      {a2a.Stream, a2a.V03},
	"tasks/get":                           {a2a.Get, a2a.V03},
	"tasks/list":                          {a2a.List, a2a.V03},
	"tasks/cancel":                        {a2a.Cancel, a2a.V03},
	"tasks/resubscribe":                   {a2a.Subscribe, a2a.V03},
	"agent/getAuthenticatedExtendedCard":  {a2a.ExtendedCard, a2a.V03},
	"tasks/pushNotificationConfig/get":    {a2a.ReadPushConfig, a2a.V03},
	"tasks/pushNotificationConfig/list":   {a2a.ReadPushConfig, a2a.V03},
	"tasks/pushNotificationConfig/set":    {a2a.ChangePushConfig, a2a.V03},
	"tasks/pushNotificationConfig/delete": {a2a.ChangePushConfig, a2a.V03},

	"SendMessage":                      {a2a.Send, a2a.V10},
	"SendStreamingMessage":             {a2a.Stream, a2a.V10},
	"GetTask":                          {a2a.Get, a2a.V10},
	"ListTasks":                        {a2a.List, a2a.V10},
	"CancelTask":                       {a2a.Cancel, a2a.V10},
	"SubscribeToTask":                  {a2a.Subscribe, a2a.V10},
	"GetExtendedAgentCard":             {a2a.ExtendedCard, a2a.V10},
	"GetTaskPushNotificationConfig":    {a2a.ReadPushConfig, a2a.V10},
	"ListTaskPushNotificationConfigs":  {a2a.ReadPushConfig, a2a.V10},
	"ListTaskPushNotificationConfig":   {a2a.ReadPushConfig, a2a.V10}, // as .NET spells it
	"CreateTaskPushNotificationConfig": {a2a.ChangePushConfig, a2a.V10},
	"DeleteTaskPushNotificationConfig": {a2a.ChangePushConfig, a2a.V10},
}

// sendRoutes are the path endings of a send. Some servers take a JSON-RPC body there.
var sendRoutes = map[string]a2a.Operation{
	"message:send": a2a.Send, "message:stream": a2a.Stream, "message/send": a2a.Send, "message/stream": a2a.Stream,
}

// Detect implements [a2a.Dialect].
func (b Binding) Detect(r *http.Request) (a2a.Call, bool) {
	switch {
	case b == Push, strings.HasPrefix(httpmsg.ContentType(r.Header), "application/grpc"):
		return a2a.Call{}, false
	case b == REST:
		return detectREST(r)
	}
	return a2a.Call{Dialect: JSONRPC}, r.Method == http.MethodPost && r.ContentLength != 0
}

func detectREST(r *http.Request) (a2a.Call, bool) {
	call := a2a.Call{Dialect: REST, Version: a2a.V10}
	prefix, last := cutSegment(strings.TrimSuffix(r.URL.EscapedPath(), "/"))
	get := r.Method == http.MethodGet
	post := r.Method == http.MethodPost
	getOrHead := get || r.Method == http.MethodHead
	switch {
	case post && sendRoutes[last] != "":
		call.Operation = sendRoutes[last]
		call.Method = last
	case post && strings.HasSuffix(prefix, "/message") && sendRoutes["message/"+last] != "" && r.ContentLength != 0:
		// Many other APIs have this path, so it takes the body to make it a call.
		call.Method = "message/" + last
		prefix = strings.TrimSuffix(prefix, "/message")
	case last == "extendedAgentCard" && getOrHead:
		call.Operation = a2a.ExtendedCard
	case last == "authenticatedExtendedCard" && strings.HasSuffix(prefix, "/agent") && getOrHead:
		return a2a.Call{Dialect: REST, Version: a2a.V03, Operation: a2a.ExtendedCard}, true
	case last == "card" && strings.HasSuffix(prefix, "/v1") && getOrHead:
		call.Operation = a2a.ExtendedCard
		call.Guessed = true
	case get && last == "tasks":
		query := r.URL.Query()
		call.Operation = a2a.List
		call.Guessed = true
		call.ContextID = cmp.Or(query.Get("contextId"), query.Get("context_id"))
	default:
		prefix = detectTaskRoute(&call, r.Method, prefix, last)
	}
	if call.Operation == "" && call.Method == "" {
		return detectUnknownRoute(r, last)
	}
	switch version := a2a.VersionOf(r); {
	case version != "":
		call.Guessed = false
		call.Version = version.Family()
	case strings.HasSuffix(prefix, "/v1"):
		call.Version = a2a.V03
	}
	if call.Version == a2a.V10 && call.Method != "" {
		call.TenantPath = prefix + "/"
	}
	return call, true
}

// detectUnknownRoute recognises a request that states its version and cannot be JSON-RPC. last is the end of its path.
func detectUnknownRoute(r *http.Request, last string) (a2a.Call, bool) {
	call := a2a.Call{Dialect: REST, StatedVersion: a2a.VersionOf(r)}
	// A custom verb may take a stream, whose first bytes must not be waited for. Agno has such routes for JSON-RPC's task methods.
	hasVerb := strings.Contains(last, ":") && !strings.HasPrefix(last, "tasks:")
	mayBeJSONRPC := r.Method == http.MethodPost && r.ContentLength != 0 && !hasVerb
	if call.StatedVersion == "" || mayBeJSONRPC || r.Method == http.MethodHead || r.Method == http.MethodOptions {
		return a2a.Call{}, false
	}
	return call.WithUnknownMethod(), true
}

const pushConfigs = "pushNotificationConfigs"

// detectTaskRoute reads the routes under /tasks/{id}, and returns what precedes them.
func detectTaskRoute(call *a2a.Call, httpMethod, prefix, last string) string {
	get := httpMethod == http.MethodGet
	post := httpMethod == http.MethodPost
	if outer, parent := cutSegment(prefix); parent == pushConfigs {
		prefix = outer
		last = parent
	}
	var operation a2a.Operation
	id := last
	switch {
	case last == pushConfigs && get:
		operation = a2a.ReadPushConfig
		prefix, id = cutSegment(prefix)
	case last == pushConfigs && (post || httpMethod == http.MethodDelete):
		operation = a2a.ChangePushConfig
		prefix, id = cutSegment(prefix)
	case post && strings.HasSuffix(last, ":cancel"):
		operation = a2a.Cancel
		id = strings.TrimSuffix(last, ":cancel")
	case (get || post) && strings.HasSuffix(last, ":subscribe"):
		operation = a2a.Subscribe
		id = strings.TrimSuffix(last, ":subscribe")
	case get:
		operation = a2a.Get
	}
	prefix, collection := cutSegment(prefix)
	if collection == "tasks" {
		call.Operation = operation
		call.TaskID = id
		call.Guessed = last != pushConfigs
	}
	return prefix
}

// cutSegment is cutLast for an escaped path, in which a task's id may have a slash. It unescapes the segment.
func cutSegment(escaped string) (rest, last string) {
	rest, last = cutLast(escaped)
	last, _ = url.PathUnescape(last) // EscapedPath returns only valid escapes.
	return rest, last
}

// cutLast splits off a path's last segment.
func cutLast(path string) (rest, last string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}
