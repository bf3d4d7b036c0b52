package a2ajson

import (
	"net/url"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// RetargetURL implements [a2a.Dialect].
func (b Binding) RetargetURL(call *a2a.Call, target url.URL, changes a2a.Retargeting) url.URL {
	if b == REST && !call.Operation.Sends() {
		retargetPath(call, &target, changes.TaskIDs)
		retargetQuery(&target, changes.ContextID)
	}
	return target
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
