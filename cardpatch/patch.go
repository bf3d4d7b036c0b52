// Package cardpatch rewrites an agent card for the proxy in front of the
// agent: it declares the failure extension, points the interfaces at the proxy,
// and never leaves a broken signature.
//
// Start with [Handler], which serves a card, and then [Patcher], which edits the card.
//
// # Corner cases
//
// A "capabilities" that is no object, or an "extensions" that is no list, is replaced only if it is null or empty. If the
// extension cannot be declared and no URL changes, the card keeps its signatures, whatever the options.
//
// A card passes untouched if it has over 1,024 interfaces, or if its new URLs would add over 256 KiB. A patched card has its own strong
// ETag, and If-None-Match and HEAD are answered for it. How a public card was patched is remembered for a minute, in up to 2 MiB for each handler.
//
// A path alone moves under the mount or the public URL, and stays if there is neither. An address with the request's origin but not its mount
// moves under the mount if it starts as the agent's card path does, like Mastra's /api. An address that is under the public base already stays.
//
// An address changes from https to http only if no proxy in front can have ended TLS. So the address must name its port, the port
// must be the one that Caddy listens on unless the host is loopback, and no X-Forwarded-Proto or Forwarded may say https.
// A warning names the first eight interfaces that stay, and counts the rest.
//
// # Signatures
//
// ES256 is randomised, so several Caddys give one card different ETags. Each distinct card is signed once, with one signature for each distinct form among these:
//
//   - a2a-go 2.7 verifies RFC 8785 over the card as it is served.
//   - @a2a-js/sdk 1.3 leaves out unknown fields, defaults and empty values. A card from its resolver also lacks securitySchemes.
//   - Python 1.1 is like JavaScript, but has \u escapes, and writes 3 as 3.0.
//   - Python 0.3 leaves out its own defaults and empty values, and has \u escapes. From 0.3.24 it keeps false and 1.0, and before that it drops false and 0.
//   - Section 8.4.1 of A2A 1.0 is RFC 8785 without unknown fields and defaults. A field that the schema marks required or optional stays, and so does an empty object.
//
// The first two forms are tested with their SDKs, and Python 0.3's against payloads recorded from 0.3.24 and later. The others have met no real verifier.
package cardpatch

import (
	"net/url"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// Patcher patches cards. The zero value has the default behaviour.
type Patcher struct {
	// PublicURL is the base at which callers reach the proxy. If nil, it is derived from the request.
	PublicURL *url.URL
	// Mappings come before any other rule for an address.
	Mappings []Mapping
	// KeepURLs leaves alone every address that Mappings does not name.
	KeepURLs bool
	// StripSignatures patches a signed card rather than passing it untouched.
	StripSignatures bool
	// Signer, if set, signs each patched card in place of its old signatures.
	Signer *Signer
	// Idempotency declares the idempotency extension too.
	Idempotency bool
}

// cardRequest is how a card was asked for.
type cardRequest struct {
	// Scheme and Host are as the caller saw them.
	Scheme, Host string
	// mayBeHTTPS says that a proxy in front may have ended TLS, whatever Scheme says.
	mayBeHTTPS bool
	// HostIsOurs says that Host cannot be one that the caller made up.
	HostIsOurs bool
	// Path is the path that the caller asked for, and UpstreamPath the one that the agent was asked for.
	Path, UpstreamPath string
	// Upstream is the host and port that the card came from, if known.
	Upstream string
}

// patchResult is a patched card.
type patchResult struct {
	// Card is nil if the original is to be served.
	Card []byte
	// Warnings tell the operator what was left undone, and how to fix it.
	Warnings []string
}

const (
	warnSigned = "the agent card is signed, so it passes unpatched and callers may go round the proxy; " +
		"in card { }, `signed strip` patches it and removes the signatures, and `sign <key file> <kid>` signs it anew"
	warnUnknownHost = "an agent card was not signed, because the request's host is not one that the site is configured for; " +
		"set public_url in card { }"
	warnSignedProto = "the agent card is signed, and one served over gRPC cannot be signed anew, so it passes unpatched"
	warnOverfull    = "the agent card has over 1,024 interfaces, so it passes unpatched"
	warnGrowth      = "an agent card passed unpatched, because its public addresses would add over 256 KiB to it; " +
		"the request's host or path may be very long"
	warnNoPlace = "the agent card does not declare the failure extension, because its capabilities is not an object " +
		"or its capabilities.extensions is not a list; that value is kept as it is"
)

func (p *Patcher) patch(card Card, request cardRequest) patchResult {
	d := p.draft(card, request)
	switch {
	case p.Signer == nil:
		return p.patchUnsigned(d, warnSigned)
	case d.pastBounds, card.NoPlace && card.Signed && !d.changes:
		return patchResult{Warnings: d.warnings}
	case p.PublicURL == nil && !p.KeepURLs && !request.HostIsOurs:
		return p.giveUpSigning(d, warnUnknownHost)
	}
	signed, err := p.Signer.sign(card.rewrite(d.urls, d.missing))
	if err != nil {
		return p.giveUpSigning(d, "an agent card was not signed: "+err.Error())
	}
	return patchResult{Card: signed, Warnings: d.warnings}
}

// draft is what a patch would do to a card, signatures aside.
type draft struct {
	card           Card
	urls, warnings []string
	missing        []extension
	// changes says that there is something to patch; pastBounds, that the card must pass untouched.
	changes, pastBounds bool
}

func (p *Patcher) draft(card Card, request cardRequest) draft {
	urls, warnings, ok := p.addresses(card, request)
	missing := p.undeclared(card)
	if !ok {
		return draft{card: card, warnings: warnings, pastBounds: true}
	}
	if card.NoPlace {
		warnings = append(warnings, warnNoPlace)
	}
	sameURLs := slices.EqualFunc(card.Interfaces, urls, func(i Interface, url string) bool { return i.URL == url })
	return draft{card: card, urls: urls, missing: missing, warnings: warnings, changes: !sameURLs || len(missing) > 0}
}

// extension is a card's entry for an extension. Neither string needs escaping.
type extension struct{ uri, description string }

// undeclared returns the extensions that are to be added to a card.
func (p *Patcher) undeclared(card Card) (missing []extension) {
	if !card.Declared && !card.NoPlace {
		missing = append(missing, extension{classify.URI, extensionDescription})
	}
	if p.Idempotency && !card.declaresIdempotency && !card.NoPlace {
		missing = append(missing, extension{a2a.IdempotencyURI, "A send that is repeated with the same idempotency key runs once."})
	}
	return missing
}

// giveUpSigning serves a card as if there were no Signer, and says why.
func (p *Patcher) giveUpSigning(d draft, why string) patchResult {
	result := p.patchUnsigned(d)
	result.Warnings = append(result.Warnings, why)
	return result
}

// patchProto patches a card that came over gRPC. A signature covers a card's
// JSON, which only the full schema could produce, so it is never signed.
func (p *Patcher) patchProto(raw []byte, version a2a.Version, request cardRequest) patchResult {
	card, ok := parseProtoCard(raw, version)
	if !ok {
		return patchResult{}
	}
	if p.Signer != nil {
		return p.patchUnsigned(p.draft(card, request), warnSignedProto)
	}
	return p.patchUnsigned(p.draft(card, request), warnSigned)
}

// patchUnsigned patches a card that needs it, unless that would break its
// signature. Then the warnings are ifSigned.
func (p *Patcher) patchUnsigned(d draft, ifSigned ...string) patchResult {
	switch {
	case !d.changes:
		return patchResult{Warnings: d.warnings}
	case !d.card.Signed || p.StripSignatures:
		return patchResult{Card: d.card.rewrite(d.urls, d.missing), Warnings: d.warnings}
	}
	return patchResult{Warnings: ifSigned}
}
