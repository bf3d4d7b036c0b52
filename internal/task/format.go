package task

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

// formatVersion is in every item. Later releases must open the samples in testdata.
const formatVersion = 2

// ErrUnreadable reports an item that is damaged, of an unknown version, for
// another task, or sealed with another secret.
var ErrUnreadable = errors.New("unreadable record")

// ErrDamaged is the [ErrUnreadable] of an item that no release could read.
var ErrDamaged = fmt.Errorf("%w: it is damaged", ErrUnreadable)

var (
	errUnknownVersion = fmt.Errorf("%w: its format version is unknown", ErrUnreadable)
	errOtherTask      = fmt.Errorf("%w: it is for another task", ErrUnreadable)
	errOtherSecret    = fmt.Errorf("%w: it is damaged, or sealed with another secret", ErrUnreadable)
	errInvalid        = errors.New("a record needs ids in UTF-8, and a known phase and ending")
)

type storedRecord struct {
	Version int `json:"version"`
	Record
}

type storedSend struct {
	Version int `json:"version"`
	// Saved lets a sweep delete the send without the secret.
	Saved time.Time `json:"saved"`
	// Sealed is a nonce, and then the encryption of a sendHead, a newline and the body.
	Sealed []byte `json:"sealed"`
}

// storedContext leads from a context's id to the agent's id for it, or to its upstream.
type storedContext struct {
	Version   int       `json:"version"`
	PublicID  string    `json:"public_id"`
	CurrentID string    `json:"current_id"`
	Expires   time.Time `json:"expires"`
}

// decode reads the version first, since another version may give a field
// another type. It drops the JSON errors, which can quote the item.
func decode[Stored storedRecord | storedSend | storedContext | storedEntry](data []byte) (stored Stored, err error) {
	var head struct {
		Version json.RawMessage `json:"version"`
	}
	switch {
	case json.Unmarshal(data, &head) != nil || head.Version == nil:
		return stored, ErrDamaged
	case string(head.Version) != "1" && string(head.Version) != "2":
		return stored, errUnknownVersion
	case json.Unmarshal(data, &stored) != nil:
		return stored, ErrDamaged
	}
	return stored, nil
}

// decodeRecord gives a record of format 1, which states no expiry, the lifetime keep.
func decodeRecord(data []byte, keep time.Duration) (Record, error) {
	stored, err := decode[storedRecord](data)
	r := stored.Record
	if err == nil && !r.valid() {
		err = ErrDamaged
	}
	if stored.Version == 1 {
		r.Accepted = r.Attempts
		r.Expires = r.Updated.Add(keep)
		if r.Phase == Starting {
			r.Latest = 1
		}
	}
	return r, err
}

func encodeRecord(r Record) ([]byte, error) {
	if !r.valid() {
		return nil, errInvalid
	}
	r.Due = r.Due.UTC()
	r.AwaitedUntil = r.AwaitedUntil.UTC()
	r.Deadline = r.Deadline.UTC()
	r.StopBy = r.StopBy.UTC()
	return json.Marshal(storedRecord{formatVersion, r})
}

// valid refuses ids that are not UTF-8, because JSON would alter them.
func (r Record) valid() bool {
	return r.CurrentID != "" && r.IsStored() && utf8.ValidString(r.PublicID+" "+r.CurrentID+" "+r.PublicContext+" "+r.CurrentContext) &&
		slices.Contains([]Phase{Running, Inspecting, Waiting, Starting}, r.Phase) &&
		slices.Contains([]Ending{"", Stopped, Failed, Canceled, Lost}, r.Ending)
}

func decodeSend(data []byte) (storedSend, error) {
	stored, err := decode[storedSend](data)
	if err == nil && (stored.Saved.IsZero() || len(stored.Sealed) == 0) {
		err = ErrDamaged
	}
	return stored, err
}

func decodeContext(data []byte) (storedContext, error) {
	stored, err := decode[storedContext](data)
	if err == nil && (stored.CurrentID == "" || stored.Expires.IsZero()) {
		err = ErrDamaged
	}
	return stored, err
}

// Lifetime returns how long an item of this kind lasts, where records last for keep.
func (k Kind) Lifetime(keep time.Duration) time.Duration {
	if k == Sends {
		return sendLifetime
	}
	return keep
}

// Expiry returns when an encoded item expires. keep is the lifetime of a record that states none.
func (k Kind) Expiry(data []byte, keep time.Duration) (time.Time, error) {
	switch k {
	case Sends:
		stored, err := decodeSend(data)
		return stored.Saved.Add(sendLifetime), err
	case Contexts, Homes:
		stored, err := decodeContext(data)
		return stored.Expires, err
	case Stalls, Claims, Stories, Actives:
		stored, err := decodeEntry(data)
		return stored.Expires, err
	}
	record, err := decodeRecord(data, keep)
	return record.Expires, err
}
