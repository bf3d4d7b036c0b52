package a2a

import "github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"

// This file says where a message has the URL of a push config.

var (
	urlInReceiver = tree.Places{tree.URL: nil}
	urlInConfig   = tree.Places{tree.URL: nil, tree.Receiver: urlInReceiver}
	// 0.3 has a list of configs as a bare array, which the tree takes for one of tasks.
	urlInPayload = joined(urlInConfig, tree.Places{
		tree.PushConfig: urlInConfig, tree.PushConfigs: urlInConfig, tree.Tasks: urlInConfig,
		tree.Configuration: {tree.PushConfig: urlInConfig, tree.Receiver: urlInReceiver},
	})
	urlInMessage = joined(urlInPayload, tree.Places{tree.Request: urlInPayload, tree.TaskRequest: urlInPayload, tree.Result: urlInPayload})
)

// EditPushURLs passes change the URL of each push config in a whole request, or in the answer to a call about push configs.
func EditPushURLs(root tree.Node, change func(url string) string) tree.Node {
	return root.EditAt(urlInMessage, func(node tree.Node) tree.Node {
		url := node.Text()
		if url == "" {
			return node
		}
		changed := change(url)
		if changed == url {
			return node
		}
		return node.WithText(changed)
	})
}
