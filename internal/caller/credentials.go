// Package caller tells one caller from another: by its identity if it has one, and otherwise by all that may be a credential.
//
// It returns only digests, so that no credential is stored. They are stored, so the text that each covers must keep its form.
//
// Start with [Caller.Credentials].
package caller

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Caller is all that may tell the sender of a request from another.
type Caller struct {
	// Identity is the value of the caller option, and User is Caddy's authenticated user. Either may be empty.
	Identity, User string
	// Certificate is the TLS client's certificate.
	Certificate []byte
	Call        a2a.Call
	// Address tells the request's agent from others, besides Target. It is the host name and the mount.
	Address string
	Target  url.URL
	Header  http.Header
}

// InSession returns the caller as it is once it sends back what a response has asked it to.
func (c Caller) InSession(session httpmsg.Session) Caller {
	c.Header = c.Header.Clone()
	session.AddTo(c.Header)
	return c
}

// Credentials returns a digest that is the same for all of one caller's calls to one path and tenant, over one binding.
func (c Caller) Credentials() string {
	if c.Identity == "" {
		return c.digest(isAnonymous)
	}
	get := c.asGet()
	return task.Digest(fmt.Sprintf("identity %q %q %q %q", c.Identity, get.URL.EscapedPath(), get.URL.Query()["tenant"], get.Body))
}

// FormerCredentials returns the digest that stands for the caller in items which were stored with
// no identity, and before headers were recognised by their kind. Such items keep their meaning until they expire.
func (c Caller) FormerCredentials() string { return c.digest(isListedAsAnonymous) }

// CredentialsOnAnyBinding is Credentials without the identity, and without all that a binding puts in the path or the body.
func (c Caller) CredentialsOnAnyBinding() string {
	query := c.Target.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.EqualFold(name, a2a.VersionHeader) })
	return task.Digest(fmt.Sprintf("%q %q %q%s", c.User, c.Certificate, query.Encode(), c.headerText(isAnonymous)))
}

// MayHaveSent reports whether the caller has the credentials of an earlier request, of which only the line and the headers are known.
func (c Caller) MayHaveSent(earlier Caller) bool {
	if earlier.headerText(isAnonymous) != "" {
		earlier.User = c.User // The same headers give the same user.
	}
	return earlier.digest(isAnonymous) == c.digest(isAnonymous)
}

// asGet returns a get by the same caller, which has the mount, the tenant and the query in one form whatever the call was.
func (c Caller) asGet() a2a.OwnRequest {
	c.Call.RequestID = ""
	return c.Call.Dialect.Get(&c.Call, c.Target, "task", 0)
}

func (c Caller) headerText(isLeftOut func(name string) bool) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.Header)) {
		if !isLeftOut(name) {
			fmt.Fprintf(&text, " %q %q", name, c.Header[name])
		}
	}
	return text.String()
}

func (c Caller) digest(isLeftOut func(name string) bool) string {
	get := c.asGet()
	return task.Digest(fmt.Sprintf("%q %q %q %q%s", c.User, c.Certificate, get.URL.RequestURI(), get.Body, c.headerText(isLeftOut)))
}
