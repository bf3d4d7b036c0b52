// Package task keeps what a task needs between calls: its record, the send that started it,
// and the alias of its context. It changes none of them on its own; that is for package recovery.
//
// Each change is one compare-and-swap, and later releases must open the samples in testdata. Start with [Ledger] and [Store].
package task

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/url"
	"strings"
	"time"
)

// Store holds encoded items for every process that shares it. Each method returns soon after its
// context ends, even if the storage hangs, so a write that has failed may still take effect.
type Store interface {
	// Get returns nil if there is no such item. It may return one that has expired.
	Get(ctx context.Context, key Key) ([]byte, error)
	// Swap stores item if the key's value is still old, or if old is nil and there is none. An item with no value deletes old.
	Swap(ctx context.Context, key Key, old []byte, item Item) (swapped bool, err error)
	Delete(ctx context.Context, key Key) (existed bool, err error)
	// List returns up to limit items that have the key's name and kind and a later digest, in the order of their digests.
	List(ctx context.Context, after Key, limit int) ([]Listed, error)
	// Sweep deletes the items that have expired.
	Sweep(ctx context.Context) error
	// ClockOffset returns how far the store's clock is ahead of this machine's, as of the latest Get or List.
	// Every stored time is by the store's clock, so that machines whose clocks differ agree on leases and expiry.
	ClockOffset() time.Duration
}

// ErrLock is wrapped by the error of a store that could not get its turn to write.
var ErrLock = errors.New("could not lock")

// Item is an encoded value of some [Kind].
type Item struct {
	Value   []byte
	Expires time.Time
}

// Listed is an item's digest and value.
type Listed struct {
	Digest string
	Value  []byte
}

// Kind says what an item is.
type Kind string

// The kinds, by their names in a key.
const (
	Records  Kind = "aliases"
	Sends    Kind = "sends"
	Contexts Kind = "contexts"
	// Homes say which upstream has a context.
	Homes Kind = "homes"
	// Stalls say which runs have been given up for standing still.
	Stalls Kind = "stalls"
	// Claims say which sends have been made.
	Claims Kind = "claims"
	// Stories say what happened to each task that failed. Actives are the few that are being recovered.
	Stories Kind = "stories"
	Actives Kind = "active"
)

// Kinds lists them.
func Kinds() []Kind { return []Kind{Records, Sends, Contexts, Homes, Stalls, Claims, Stories, Actives} }

// Key names an item.
type Key struct {
	// Name is the directive's name.
	Name string
	Kind Kind
	// Digest is the digest of the id that the caller knows.
	Digest string
}

// KeyOf returns the key for an id, which may be any text.
func KeyOf(name string, kind Kind, id string) Key { return Key{name, kind, Digest(id)} }

// Digest returns a text's SHA-256 in hexadecimal.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Root begins every path.
const Root = "a2a_failure"

// Dir returns what the paths of a name's items of one kind begin with.
func Dir(name string, kind Kind) string {
	segment := url.QueryEscape(name)
	if name == "." || name == ".." {
		segment = strings.Repeat("%2E", len(name))
	}
	return Root + "/" + segment + "/" + string(kind)
}

// Path returns the key as a store has it, which is also where a Caddy storage had the item's file. A sealed send is bound to its path.
func (k Key) Path() string { return Dir(k.Name, k.Kind) + "/" + k.Digest }
