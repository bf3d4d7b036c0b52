package a2a

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/taskname"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
)

// Retargeting is the changes that point a request at the current runs of its tasks, and its pushes at the operator's site.
type Retargeting struct {
	// TaskIDs has the agent's ids, by those that the caller knows.
	TaskIDs map[string]string
	// ContextID, unless empty, replaces the context that the request names.
	ContextID string
	// Remaining, unless zero, replaces the time that a send's message says is left.
	Remaining time.Duration
	// PushURLs has the URLs that the agent is to push to, by those that the caller has given.
	PushURLs map[string]string
}

// IsZero reports whether there is nothing to change.
func (r Retargeting) IsZero() bool {
	return len(r.TaskIDs) == 0 && r.ContextID == "" && r.Remaining == 0 && len(r.PushURLs) == 0
}

// The places that a retargeting may change, in a send and in any other request.
var (
	placesInSend = tree.Places{
		tree.ID: nil, tree.TaskID: nil,
		tree.Message:       {tree.TaskID: nil, tree.References: nil, tree.ContextID: nil, tree.Metadata: nil},
		tree.Configuration: {tree.PushConfig: {tree.TaskID: nil}},
	}
	placesInRequest = tree.Places{tree.ID: nil, tree.TaskID: nil, tree.ContextID: nil, tree.ResourceName: nil, tree.PushConfig: {tree.ResourceName: nil}}
)

// Apply returns a call's whole request, uncompressed, with the changes. It does not modify request.
func (r Retargeting) Apply(call *Call, request OwnRequest, header http.Header) (OwnRequest, error) {
	root, err := call.Dialect.ParseRequest(call, request.Body, header)
	if err != nil {
		return OwnRequest{}, err
	}
	places := placesInRequest
	if call.Operation.Sends() {
		places = placesInSend
	}
	root = EditParameters(root, func(parameters tree.Node) tree.Node {
		return parameters.EditAt(places, func(node tree.Node) tree.Node {
			if node.Field == tree.ID && parameters.Field != tree.TaskRequest {
				return node
			}
			return r.change(node)
		})
	})
	if len(r.PushURLs) > 0 {
		root = EditPushURLs(root, func(url string) string { return cmp.Or(r.PushURLs[url], url) })
	}
	request.Body = call.Dialect.FrameRequest(request.Body, root)
	request.URL = call.Dialect.RetargetURL(call, request.URL, r)
	return request, nil
}

// EditParameters passes change the parameters of a request, without their envelope.
func EditParameters(root tree.Node, change func(tree.Node) tree.Node) tree.Node {
	if root.Field == tree.Envelope {
		return root.EditAt(tree.Places{tree.Request: nil, tree.TaskRequest: nil}, change)
	}
	return change(root)
}

func (r Retargeting) change(node tree.Node) tree.Node {
	switch node.Field {
	case tree.Metadata:
		return r.withRemaining(node)
	case tree.ContextID:
		if node.Text() == "" || r.ContextID == "" {
			return node
		}
		return node.WithText(r.ContextID)
	}
	replacement, isReplaced := replaceTaskID(node.Field, node.Text(), func(old string) string { return r.TaskIDs[old] })
	if !isReplaced {
		return node
	}
	return node.WithText(replacement)
}

// replaceTaskID replaces the id in a text, which is a task's id or a resource name. replace returns "" to keep an id.
func replaceTaskID(field tree.Field, text string, replace func(old string) string) (replaced string, isReplaced bool) {
	var before, after string
	if field == tree.ResourceName {
		before, text, after = taskname.Split(text)
		if before == "" {
			return "", false
		}
	}
	id := replace(text)
	if text == "" || id == "" || id == text {
		return "", false
	}
	return before + id + after, true
}

func (r Retargeting) withRemaining(metadata tree.Node) tree.Node {
	if r.Remaining == 0 {
		return metadata
	}
	budget := metadata.Entry(BudgetKey)
	old := budget.Entry(RemainingMember)
	if !old.Exists() {
		return metadata
	}
	milliseconds := strconv.FormatInt(r.Remaining.Milliseconds(), 10)
	left := old.WithJSON(milliseconds)
	if old.Shape == tree.String {
		left = old.WithText(milliseconds)
	}
	return metadata.SetEntry(BudgetKey, budget.SetEntry(RemainingMember, left))
}
