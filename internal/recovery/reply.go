package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// This file is about a new run that answers with a message. No get can read that from the agent, so the proxy keeps it.

// ReplyOf joins the messages that have answered a call. It takes out their ids of a task and a context, which are not the caller's.
func ReplyOf(call *a2a.Call, messages ...tree.Node) *task.Reply {
	var parts []tree.Node
	for _, message := range messages {
		for part := range message.Each(tree.Parts) {
			parts = append(parts, part)
		}
	}
	joined := messages[0].SetAll(tree.Parts, parts...).Filter(func(member tree.Member) bool {
		return member.Field != tree.ContextID && member.Field != tree.TaskID
	})
	message := a2a.ReadMessage(joined)
	reply := &task.Reply{Binding: bindingOf(call), Encoded: []byte(joined.Raw), ID: message.ID}
	if !message.HasData {
		reply.Text = message.Text
	}
	return reply
}

func bindingOf(call *a2a.Call) string { return fmt.Sprintf("%T %[1]v %v", call.Dialect, call.Version) }

// Reply returns the message that has answered the task's last run, as a call's binding can show it. It reports false if that message is not available.
func (t *Task) Reply(ctx context.Context, call *a2a.Call) (message a2a.Message, isAvailable bool, err error) {
	reply, err := t.Ledger.Reply(ctx, t.record.PublicID)
	switch {
	case errors.Is(err, task.ErrUnreadable):
		return message, false, nil
	case reply == nil:
		return message, false, err
	case reply.Binding == bindingOf(call):
		return a2a.Message{Encoded: string(reply.Encoded)}, true, nil
	}
	return a2a.Message{ID: reply.ID, Text: reply.Text}, reply.Text != "", nil
}
