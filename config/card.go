package config

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
)

// Card configures how agent cards are patched. A patched card declares the
// failure extension, and its interface addresses point at this proxy.
type Card struct {
	// Path suffixes at which the agent serves a card, besides the well-known
	// ones. Each starts with `/` and has no wildcard or query.
	Paths []string `json:"paths,omitempty"`

	// The base URL at which callers reach the agent through this proxy, such as
	// `https://agents.example.com/billing`. Placeholders are not supported.
	// Default: the request's scheme, host and stripped path prefix.
	PublicURL string `json:"public_url,omitempty"`

	// Replaces the start of the interface addresses in a card, including gRPC addresses.
	// The first entry that matches is used.
	MapURLs []Mapping `json:"map_urls,omitempty"`

	// If true, only the addresses that match `map_urls` are changed. Cannot be
	// combined with `public_url`.
	KeepURLs bool `json:"keep_urls,omitempty"`

	// What to do with a signed card: `keep` passes it through unchanged, and
	// `strip` patches it and removes its signatures. Cannot be combined with
	// `sign`. Default: `keep`.
	Signed string `json:"signed,omitempty"`

	// Signs patched cards with this key, replacing the agent's signatures.
	Sign *Sign `json:"sign,omitempty"`
}

// Mapping replaces a prefix of an interface address.
type Mapping struct {
	// The prefix as the agent publishes it, such as `http://10.0.0.5:9000`. Required.
	From string `json:"from"`

	// The prefix to publish instead. Required.
	To string `json:"to"`
}

// Sign configures the key that signs cards.
type Sign struct {
	// The path of a PEM file with a P-256, Ed25519 or RSA private key. It is
	// read when the configuration is loaded. Required.
	KeyFile string `json:"key_file"`

	// The key ID, by which verifiers find the public key. Required.
	KeyID string `json:"kid"`
}

// Patcher validates the options, reads the signing key if there is one, and
// builds the card patcher. A nil Card gives the defaults.
func (c *Card) Patcher() (*cardpatch.Patcher, error) {
	patcher, err := c.options()
	if err != nil || c == nil || c.Sign == nil {
		return patcher, err
	}
	key, err := os.ReadFile(c.Sign.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("sign: %w", err)
	}
	patcher.Signer, err = cardpatch.NewSigner(key, c.Sign.KeyID)
	if err != nil {
		return nil, fmt.Errorf("sign: %s: %w", c.Sign.KeyFile, err)
	}
	return patcher, nil
}

func (c *Card) options() (*cardpatch.Patcher, error) {
	if c == nil {
		return new(cardpatch.Patcher), nil
	}
	switch {
	case c.Signed != "" && c.Signed != "keep" && c.Signed != "strip":
		return nil, fmt.Errorf("signed must be keep or strip, not %q", c.Signed)
	case c.Sign != nil && c.Signed != "":
		return nil, errors.New("sign replaces a card's signatures, so use either sign or signed")
	case c.Sign != nil && (c.Sign.KeyFile == "" || c.Sign.KeyID == ""):
		return nil, errors.New("sign needs a PEM key file and a kid")
	case c.KeepURLs && c.PublicURL != "":
		return nil, errors.New("keep_urls leaves public_url nothing to do, so use one or the other")
	}
	for _, path := range c.Paths {
		if !strings.HasPrefix(path, "/") || strings.ContainsAny(path, "*?") {
			return nil, fmt.Errorf("a card path starts with / and has no wildcard or query, unlike %q", path)
		}
	}
	patcher := &cardpatch.Patcher{KeepURLs: c.KeepURLs, StripSignatures: c.Signed == "strip"}
	for _, m := range c.MapURLs {
		if m.From == "" || m.To == "" {
			return nil, errors.New("map_url needs an address to map from and one to map to")
		}
		patcher.Mappings = append(patcher.Mappings, cardpatch.Mapping(m))
	}
	if c.PublicURL != "" {
		if strings.Contains(c.PublicURL, "{") {
			return nil, errors.New("public_url takes no placeholder; for an environment variable in a Caddyfile, write {$NAME}")
		}
		base, err := url.Parse(c.PublicURL)
		if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" ||
			base.User != nil || strings.ContainsAny(c.PublicURL, "?#") {
			return nil, fmt.Errorf("public_url must be like https://agents.example.com/billing, not %q", c.PublicURL)
		}
		patcher.PublicURL = base
	}
	return patcher, nil
}
