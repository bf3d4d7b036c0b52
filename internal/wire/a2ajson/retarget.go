package a2ajson

import (
	"bytes"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Retarget implements [a2a.Dialect].
func (b Binding) Retarget(call *a2a.Call, request a2a.OwnRequest, _ http.Header, changes a2a.Retargeting) (a2a.OwnRequest, error) {
	if b == REST && !call.Operation.Sends() {
		retargetPath(call, &request.URL, changes.TaskIDs)
		retargetQuery(&request.URL, changes.ContextID)
		if len(bytes.TrimSpace(request.Body)) == 0 {
			return request, nil
		}
	}
	if err := jsonscan.Check(request.Body); err != nil {
		return a2a.OwnRequest{}, err
	}
	body, t := string(request.Body), retargeter{call: call, Retargeting: changes}
	if root := jsonscan.Parse(body, 0); b == JSONRPC {
		for params := range root.Named("params") {
			t.params(params)
		}
	} else {
		t.params(root)
	}
	if len(t.edits) > 0 {
		request.Body = []byte(jsonscan.Apply(body, t.edits))
	}
	return request, nil
}

// retargeter collects the edits to a request's body.
type retargeter struct {
	call *a2a.Call
	a2a.Retargeting
	edits []jsonscan.Edit
}

func (t *retargeter) params(params jsonscan.Value) {
	if t.idNamesTask(params) {
		t.members(params, "id")
	}
	t.members(params, "taskId", "task_id")
	if !t.call.Operation.Sends() {
		t.names(params)
		t.context(params)
		for config := range params.Named("config") {
			t.names(config)
		}
		return
	}
	for message := range params.Named("message", "request") {
		t.message(message)
	}
	for configuration := range params.Named("configuration") {
		for config := range configuration.Named("taskPushNotificationConfig", "task_push_notification_config") {
			t.members(config, "taskId", "task_id")
		}
	}
}

// idNamesTask reports whether the member id is a task's, and not a push config's.
func (t *retargeter) idNamesTask(params jsonscan.Value) bool {
	switch call := t.call; {
	case call.Version == a2a.V01:
		return true
	case call.Operation == a2a.ReadPushConfig, call.Operation == a2a.ChangePushConfig:
		return call.Dialect == JSONRPC && call.Version == a2a.V03 && params.Member("taskId", "task_id").IsNull()
	default:
		return !call.Operation.Sends()
	}
}

func (t *retargeter) message(message jsonscan.Value) {
	t.members(message, "taskId", "task_id")
	for references := range message.Named("referenceTaskIds", "reference_task_ids") {
		for _, id := range references.Members {
			t.id(id)
		}
	}
	t.context(message)
	if old := message.Member("metadata").Key(a2a.BudgetKey).Member(a2a.RemainingMember); old.Exists() && t.Remaining != 0 {
		left := strconv.FormatInt(t.Remaining.Milliseconds(), 10)
		if old.IsString() {
			left = jsonscan.Quote(left)
		}
		t.edits = append(t.edits, old.Replace(left))
	}
}

func (t *retargeter) context(owner jsonscan.Value) {
	for old := range owner.Named("contextId", "context_id") {
		if old.Str != "" && t.ContextID != "" {
			t.edits = append(t.edits, old.Replace(jsonscan.Quote(t.ContextID)))
		}
	}
}

func (t *retargeter) members(object jsonscan.Value, names ...string) {
	for id := range object.Named(names...) {
		t.id(id)
	}
}

func (t *retargeter) id(old jsonscan.Value) {
	if id, ok := t.TaskIDs[old.Str]; ok && old.IsString() {
		t.edits = append(t.edits, old.Replace(jsonscan.Quote(id)))
	}
}

func (t *retargeter) names(object jsonscan.Value) {
	for name := range object.Named("name", "parent") {
		before, old, after := taskname.Split(name.Str)
		if id, ok := t.TaskIDs[old]; ok && before != "" {
			t.edits = append(t.edits, name.Replace(jsonscan.Quote(before+id+after)))
		}
	}
}

// retargetPath replaces the id in a route under /tasks/{id}, and keeps the way the rest is escaped.
func retargetPath(call *a2a.Call, target *url.URL, ids map[string]string) {
	path := target.EscapedPath()
	prefix, segment := cutTask(call, path)
	old, _ := url.PathUnescape(segment) // EscapedPath returns only valid escapes.
	if call.Operation == a2a.Cancel || call.Operation == a2a.Subscribe {
		old = old[:max(0, strings.LastIndexByte(old, ':'))]
	}
	id, ok := ids[old]
	if !ok || !strings.HasSuffix(prefix, "/tasks") {
		return
	}
	end := len(prefix) + len("/")
	for range len(old) {
		if path[end] == '%' {
			end += len("XX")
		}
		end++
	}
	setPath(target, prefix+"/"+url.PathEscape(id)+path[end:])
}

// retargetQuery replaces the context by which a list is filtered.
func retargetQuery(target *url.URL, contextID string) {
	query := target.Query()
	for _, name := range []string{"contextId", "context_id"} {
		if query.Has(name) && contextID != "" {
			query.Set(name, contextID)
			target.RawQuery = query.Encode()
		}
	}
}

// cutTask returns the segment of a route under /tasks/{id} that has the id, and what precedes it.
func cutTask(call *a2a.Call, path string) (prefix, segment string) {
	prefix, segment = cutLast(strings.TrimSuffix(path, "/"))
	if call.Operation != a2a.ReadPushConfig && call.Operation != a2a.ChangePushConfig {
		return prefix, segment
	}
	if outer, parent := cutLast(prefix); parent == pushConfigs {
		prefix = outer
	}
	return cutLast(prefix)
}
