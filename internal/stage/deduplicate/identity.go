package deduplicate

import (
	"fmt"
	"regexp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/caller"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// minMessageID is the least length of a messageId that callers can be trusted not to use twice.
const minMessageID = 16

var keyFormat = regexp.MustCompile(`^[A-Za-z0-9_.:-]{16,255}$`)

// Identity is what a send shares with its repeats, and with no other.
type Identity struct {
	isKeyed bool
	// id names the claim. message and route are for [task.Claim].
	id, message, route string
	// formerID is what id was before the sender had an identity, or before per-attempt headers were left out of its credentials.
	formerID string
	// credentials is the digest of a keyed sender's credentials. isAnonymous says that nothing else tells that sender from others.
	credentials string
	isAnonymous bool
}

// keyed returns the identity of a send that has a key. ok is false if that is malformed.
func keyed(sender caller.Caller) (identity Identity, ok bool) {
	call := &sender.Call
	idOf := func(name string) string { return task.Digest(fmt.Sprintf("key %q %q %q", call.Tenant, name, call.Key)) }
	identity = Identity{
		isKeyed: true, id: idOf(sender.Identity), formerID: idOf(sender.User), message: task.Digest(call.MessageID),
		credentials: sender.CredentialsOnAnyBinding(), isAnonymous: sender.Identity == "",
	}
	if call.TenantPath != "" && call.Tenant == "" {
		identity.route = task.Digest(call.TenantPath)
	}
	return identity, keyFormat.MatchString(call.Key)
}

// canIdentify reports whether a send that has no key can be told from others.
func canIdentify(call *a2a.Call) bool { return len(call.MessageID) >= minMessageID && !call.Ambiguous }

// unkeyed returns the identity of such a send, whose message is given as JSON.
func unkeyed(sender caller.Caller, message string) (Identity, error) {
	sum, err := canonicalDigest(message)
	idOf := func(credentials string) string {
		return task.Digest(fmt.Sprintf("message %q %s %x", sender.Address, credentials, sum))
	}
	return Identity{id: idOf(sender.Credentials()), formerID: idOf(sender.FormerCredentials())}, err
}

// isOthers reports whether a claim on the same key may be another caller's.
func (i Identity) isOthers(claim task.Claim) bool { return i.isAnonymous && !i.hasCredentialsOf(claim) }

func (i Identity) hasCredentialsOf(claim task.Claim) bool {
	return claim.Credentials == "" || i.credentials == claim.Credentials || i.credentials == claim.WithCookies
}

// conflicts reports whether a claim has the same key for another message.
func (i Identity) conflicts(claim task.Claim) bool { return claim.Message != i.message }

// isOtherRoute reports whether a claim was made under another path, and so perhaps for another tenant.
func (i Identity) isOtherRoute(claim task.Claim) bool {
	return i.route != "" && claim.Route != "" && claim.Route != i.route
}
