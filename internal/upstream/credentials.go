package upstream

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

// This file tells one caller from another: by its identity if it has one, and otherwise by all that may be a credential.

// Credentials returns a digest that is the same for all of one caller's calls to one path and tenant, over one binding.
// The calls may carry the cookies in setCookies, which are Set-Cookie lines.
func (c *Client) Credentials(setCookies ...string) string {
	credentials := c.credentials(setCookies)
	if c.Identity == "" {
		return credentials.digest(isAnonymous)
	}
	get := credentials.asGet()
	return task.Digest(fmt.Sprintf("identity %q %q %q %q", c.Identity, get.URL.EscapedPath(), get.URL.Query()["tenant"], get.Body))
}

// FormerCredentials returns the digest that stands for the caller in items which were stored with
// no identity, and before headers were recognised by their kind. Such items keep their meaning until they expire.
func (c *Client) FormerCredentials() string { return c.credentials(nil).digest(isListedAsAnonymous) }

// CredentialsOnAnyBinding is Credentials without the identity, and without all that a binding puts in the path or the body.
func (c *Client) CredentialsOnAnyBinding(setCookies ...string) string {
	credentials := c.credentials(setCookies)
	query := credentials.target.Query()
	maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.EqualFold(name, a2a.VersionHeader) })
	return task.Digest(fmt.Sprintf("%q %q %q%s", credentials.user, credentials.certificate, query.Encode(), credentials.headerText(isAnonymous)))
}

// credentials are all that may tell one caller from another.
type credentials struct {
	// user is Caddy's authenticated user, and certificate the TLS client's.
	user        string
	certificate []byte
	call        a2a.Call
	target      url.URL
	header      http.Header
}

func (c *Client) credentials(setCookies []string) credentials {
	header := c.Request.Header()
	if len(setCookies) > 0 {
		header = header.Clone()
		httpmsg.AddCookies(header, setCookies)
	}
	return credentials{c.Request.User(), c.Request.ClientCertificate(), c.Call, c.Request.URL(), header}
}

// asGet returns a get by the same caller, which has the mount, the tenant and the query in one form whatever the call was.
func (c credentials) asGet() a2a.OwnRequest {
	c.call.RequestID = ""
	return c.call.Dialect.Get(&c.call, c.target, "task", 0)
}

func (c credentials) headerText(isLeftOut func(name string) bool) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.header)) {
		if !isLeftOut(name) {
			fmt.Fprintf(&text, " %q %q", name, c.header[name])
		}
	}
	return text.String()
}

// digest is stored, so the text that it covers must keep its form.
func (c credentials) digest(isLeftOut func(name string) bool) string {
	get := c.asGet()
	return task.Digest(fmt.Sprintf("%q %q %q %q%s", c.user, c.certificate, get.URL.RequestURI(), get.Body, c.headerText(isLeftOut)))
}
