package cardpatch

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-jose/go-jose/v4"
)

// maxCached bounds the signatures kept. An agent has a card or two for each host.
const maxCached = 256

const minRSABits = 2048

// Signer signs cards, each distinct one once. It is safe for concurrent use.
type Signer struct {
	signer jose.Signer

	mu    sync.Mutex
	cache map[[sha256.Size]byte][]byte
}

// NewSigner returns a Signer for a P-256, Ed25519 or RSA private key in PEM.
func NewSigner(keyPEM []byte, keyID string) (*Signer, error) {
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	algorithm, ok := algorithmFor(key)
	if !ok {
		return nil, errors.New("the key must be P-256, Ed25519, or RSA of at least 2048 bits")
	}
	// The JavaScript verifier insists on typ.
	options := new(jose.SignerOptions).WithType("JOSE").WithHeader("kid", keyID)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, options)
	if err != nil {
		return nil, fmt.Errorf("unusable key: %w", err)
	}
	return &Signer{signer: signer, cache: map[[sha256.Size]byte][]byte{}}, nil
}

func parseKey(keyPEM []byte) (crypto.PrivateKey, error) {
	for block, rest := pem.Decode(keyPEM); block != nil; block, rest = pem.Decode(rest) {
		switch block.Type {
		case "PRIVATE KEY":
			return x509.ParsePKCS8PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			return x509.ParseECPrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			return x509.ParsePKCS1PrivateKey(block.Bytes)
		}
	}
	return nil, errors.New("no unencrypted private key in PEM")
}

func algorithmFor(key crypto.PrivateKey) (jose.SignatureAlgorithm, bool) {
	switch key := key.(type) {
	case *ecdsa.PrivateKey:
		return jose.ES256, key.Curve == elliptic.P256()
	case ed25519.PrivateKey:
		return jose.EdDSA, true
	case *rsa.PrivateKey:
		return jose.RS256, key.N.BitLen() >= minRSABits
	}
	return "", false
}

func (s *Signer) sign(card []byte) ([]byte, error) {
	digest := sha256.Sum256(card)
	s.mu.Lock()
	defer s.mu.Unlock()
	signatures, known := s.cache[digest]
	if !known {
		var err error
		signatures, err = s.signatures(card)
		if err != nil {
			return nil, err
		}
		if len(s.cache) == maxCached {
			clear(s.cache)
		}
		s.cache[digest] = signatures
	}
	return withSignatures(card, signatures), nil
}

// signatures returns a JSON array with a detached JWS for each canonical form of card.
func (s *Signer) signatures(card []byte) ([]byte, error) {
	forms, err := signingForms(card)
	if err != nil {
		return nil, err
	}
	type signature struct {
		Protected string `json:"protected"`
		Signature string `json:"signature"`
	}
	var list []signature
	for _, form := range forms {
		jws, err := s.signer.Sign(form)
		if err != nil {
			return nil, err
		}
		detached, err := jws.DetachedCompactSerialize()
		if err != nil {
			return nil, err
		}
		protected, value, _ := strings.Cut(detached, "..")
		list = append(list, signature{protected, value})
	}
	return json.Marshal(list)
}
