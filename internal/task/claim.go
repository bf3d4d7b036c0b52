package task

import (
	"context"
	"time"
)

// Claim says that a send has been made, and what came of it. It has only ids and digests. The zero value is none.
type Claim struct {
	// Owner identifies the call that made the send.
	Owner string `json:"owner"`
	// Message is the digest of a keyed send's messageId, and Route that of a path which may name its tenant.
	Message string `json:"message,omitempty"`
	Route   string `json:"route,omitempty"`
	// Credentials is a digest of those of a keyed sender, and WithCookies is the same
	// with the cookies that its answer set. A claim that has no Credentials is for everyone who can name it.
	Credentials string     `json:"credentials,omitempty"`
	WithCookies string     `json:"with_cookies,omitempty"`
	State       ClaimState `json:"state"`
	// Due is when a pending claim lapses. Its owner keeps putting that off.
	Due time.Time `json:"due,omitzero"`
	// TaskID is the id that the caller was given, and Upstream took its run.
	TaskID   string `json:"task_id,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	// HasFailed says that the send itself was shown its task's failure.
	HasFailed bool `json:"failed,omitempty"`
	// HasSession says that the task can be found only in a session, whose id is not stored.
	HasSession bool `json:"has_session,omitempty"`
}

// ClaimState is what came of a send.
type ClaimState string

// The states.
const (
	Pending ClaimState = "pending"
	// NamedTask has a TaskID.
	NamedTask ClaimState = "task"
	// Replied was answered with a message, which is not stored.
	Replied ClaimState = "message"
	// Unknown may have run.
	Unknown ClaimState = "unknown"
)

// Claim returns the claim that has an id, or the zero Claim.
func (l *Ledger) Claim(ctx context.Context, id string, limit time.Duration) (Claim, error) {
	return readEntry[Claim](ctx, l, KeyOf(l.Name, Claims, id), limit)
}

// UpdateClaim is [Ledger.Update] for a claim, which then lasts for lifetime. To change one to none deletes it.
func (l *Ledger) UpdateClaim(ctx context.Context, id string, limit, lifetime time.Duration, change func(Claim) Claim) (Claim, error) {
	return updateEntry(ctx, l, KeyOf(l.Name, Claims, id), limit, lifetime, change)
}
