package task

import (
	"context"
	"encoding/json"
)

// Reply is the message with which an agent has answered a new run, in place of a task. It must not be logged.
type Reply struct {
	// Encoded is the message as the binding named Binding has it.
	Binding string `json:"binding"`
	Encoded []byte `json:"encoded"`
	// ID and Text make it again for any other binding. Text is empty if the message has more than texts.
	ID   string `json:"id"`
	Text string `json:"text,omitempty"`
}

// replyID keeps a task's reply apart from its send.
func replyID(publicID string) string { return "\x00reply " + publicID }

// SaveReply keeps a task's reply in the way that [Ledger.Save] keeps a send, and for as long.
func (l *Ledger) SaveReply(ctx context.Context, publicID string, reply *Reply) {
	body, _ := json.Marshal(reply) // It has only texts and bytes.
	l.Save(ctx, replyID(publicID), Send{Body: body})
}

// Reply returns nil if a task's reply is gone, or is in the memory of another process.
func (l *Ledger) Reply(ctx context.Context, publicID string) (reply *Reply, err error) {
	saved, err := l.Saved(ctx, replyID(publicID))
	if saved == nil {
		return nil, err
	}
	err = json.Unmarshal(saved.Body, &reply)
	return reply, err
}
