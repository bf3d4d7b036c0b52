package deduplicate

import (
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// This file keeps in memory what the store must not have: the answers that were messages, which no get can read again,
// and the sessions in which tasks were started.

const (
	// replyShare is the part of max_memory that replies may take: a quarter.
	replyShare = 4
	// sessionShare is the part that sessions may take: a sixteenth.
	sessionShare = 16
	// replyOverhead estimates the structures around a reply, and messageOverhead those around each of its messages.
	replyOverhead, messageOverhead = 320, 16
)

// keepReplies keeps the messages that answered a claim's send, for repeats with these credentials.
func (d *Deduper) keepReplies(owner, credentials string, messages []string) {
	key := owner + credentials
	size := replyOverhead + len(key)
	for _, message := range messages {
		size += messageOverhead + len(message)
	}
	if len(messages) > 0 {
		d.Shared.replies.Add(key, messages, size, memory.Terms{Lifetime: d.Window, Limit: d.Memory.Limit / replyShare, Pool: d.Memory})
	}
}

// replies returns the messages that answered a send, or nil if they are gone or are another caller's.
func (d *Deduper) replies(held task.Claim, credentials string) []string {
	return d.Shared.replies.Get(held.Owner + credentials)
}

// keepSession keeps the session that the answer to a claim's send began, for the gets of repeats with these credentials.
func (d *Deduper) keepSession(owner, credentials string, session httpmsg.Session) {
	key := owner + credentials
	terms := memory.Terms{Lifetime: d.Window, Limit: d.Memory.Limit / sessionShare, Pool: d.Memory}
	d.Shared.sessions.Add(key, session, replyOverhead+len(key)+session.Size(), terms)
}

// session returns an empty session if the send's is gone, or is another caller's.
func (d *Deduper) session(held task.Claim, credentials string) httpmsg.Session {
	return d.Shared.sessions.Get(held.Owner + credentials)
}
