package deduplicate

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"regexp"
	"slices"
	"strings"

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

// container is an array or an object that is being hashed.
type container struct {
	// elements is nil for an object, which has members, and the name of the one that is being read.
	elements hash.Hash
	members  []string
	name     *string
}

// canonicalDigest ignores layout, escapes, the order of members, and the time that a caller says is left.
// Unlike a canonical form, it takes linear time however deep the JSON is.
func canonicalDigest(text string) ([]byte, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	stack := []container{{elements: sha256.New()}}
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return stack[0].elements.Sum(nil), nil
		} else if err != nil {
			return nil, err
		}
		var value string
		switch token {
		case json.Delim('['):
			stack = append(stack, container{elements: sha256.New()})
			continue
		case json.Delim('{'):
			stack = append(stack, container{})
			continue
		case json.Delim(']'), json.Delim('}'):
			value = stack[len(stack)-1].digest()
			stack = stack[:len(stack)-1]
		default:
			value = fmt.Sprintf("%T %v", token, token)
		}
		stack[len(stack)-1].add(value)
	}
}

func (c *container) add(value string) {
	switch {
	case c.elements != nil:
		_, _ = fmt.Fprintf(c.elements, "%d %s", len(value), value) // A hash does not fail.
	case c.name == nil:
		c.name = &value
	case *c.name == "string "+a2a.BudgetKey:
		c.name = nil
	default:
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %s%s", len(*c.name), *c.name, value))
		c.members = append(c.members, string(sum[:]))
		c.name = nil
	}
}

func (c *container) digest() string {
	if c.elements != nil {
		return "array " + string(c.elements.Sum(nil))
	}
	slices.Sort(c.members)
	return "object " + task.Digest(strings.Join(c.members, ""))
}
