package cardpatch

import (
	"net/http"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

var forwardedHeaders = []string{"X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Prefix"}

// reliance is how far a card's addresses rest on the forwarded headers.
type reliance uint8

const (
	independent reliance = iota
	// couldChange means that other values of them might give other addresses.
	couldChange
	// didChange means that this request's have.
	didChange
)

// relianceOf compares the addresses for a request with those that it would have without its forwarded headers.
func (p *Patcher) relianceOf(card Card, forwarded, direct cardRequest, fromTrustedProxy bool) reliance {
	if forwarded != direct {
		with, _, _ := p.addresses(card, forwarded)
		// The agent itself may have put the forwarded host in an address.
		hasHost := func(address string) bool {
			return forwarded.Host != direct.Host && strings.Contains(address, "//"+forwarded.Host)
		}
		if without, _, _ := p.addresses(card, direct); !slices.Equal(with, without) || p.PublicURL == nil && slices.ContainsFunc(with, hasHost) {
			return didChange
		}
	}
	if fromTrustedProxy && p.PublicURL == nil && !p.KeepURLs {
		return couldChange
	}
	return independent
}

// limitCaching keeps a cache from serving one caller's addresses to another.
func (r reliance) limitCaching(header http.Header) {
	if r == independent {
		return
	}
	if !httpmsg.Lists(header["Vary"], "*") {
		httpmsg.AddToList(header, "Vary", forwardedHeaders...)
	}
	if r != didChange {
		return
	}
	// Many shared caches ignore Vary.
	kept := slices.DeleteFunc(httpmsg.List(header["Cache-Control"]), func(directive string) bool {
		name, _, _ := strings.Cut(strings.ToLower(directive), "=")
		return name == "public" || name == "s-maxage"
	})
	header["Cache-Control"] = []string{strings.Join(kept, ", ")}
	httpmsg.AddToList(header, "Cache-Control", "private")
}
