package task

import (
	"context"
	"encoding/json"
	"errors"
	"time"
	"unicode/utf8"
)

// Phase is where a task's latest attempt stands.
type Phase string

const (
	// Running says that CurrentID is the latest run.
	Running Phase = "running"
	// Waiting says that the run failed, and the next is due at Due.
	Waiting Phase = "waiting"
	// Starting says that a run is being sent. It is given up at Due.
	Starting Phase = "starting"
)

// Ending is why a task is not run again. It is empty until the recovery ends.
type Ending string

const (
	// Stopped allows no further run.
	Stopped Ending = "stopped"
	// Failed says that a caller has been told of the failure, so CurrentID is final.
	Failed Ending = "failed"
)

// Alias joins the id that a caller knows to the agent's id for the latest run.
type Alias struct {
	PublicID, CurrentID string
	// Upstream took the current run.
	Upstream string
	// Attempts is 0 if there is no record.
	Attempts int
	Phase    Phase
	Ending   Ending
	Due      time.Time
	// Waited is the sum of the waits so far.
	Waited time.Duration
	// Updated is set by [Store.Update].
	Updated time.Time
}

type aliasRecord struct {
	Version   int           `json:"version"`
	PublicID  string        `json:"public_id"`
	CurrentID string        `json:"current_id"`
	Upstream  string        `json:"upstream,omitempty"`
	Attempts  int           `json:"attempts"`
	Phase     Phase         `json:"phase"`
	Ending    Ending        `json:"ending,omitempty"`
	Due       time.Time     `json:"due,omitzero"`
	Waited    time.Duration `json:"waited_ns,omitempty"`
	Updated   time.Time     `json:"updated"`
}

var errInvalidAlias = errors.New("an alias needs ids in UTF-8, and a known phase and ending")

// Lookup returns a task's alias. A task with no record, or an expired one, is its own latest run.
func (s *Store) Lookup(ctx context.Context, publicID string) (Alias, error) {
	a := s.open(ctx, callLimit)
	defer a.close()
	return a.loadAlias(s.aliasKey(publicID), publicID)
}

// Update looks an alias up under the storage's lock, calls change on the caller's
// goroutine, and stores the result if change returns true. It returns the alias as
// it then is. If it fails after change, the result may be stored or not.
func (s *Store) Update(ctx context.Context, publicID string, change func(*Alias) bool) (Alias, error) {
	a, key := s.open(ctx, lockLimit), s.aliasKey(publicID)
	defer a.close()
	if err := a.lock(key); err != nil {
		return Alias{}, err
	}
	loaded, err := a.loadAlias(key, publicID)
	if err != nil {
		return Alias{}, err
	}
	alias := loaded
	if !change(&alias) {
		return loaded, nil
	}
	alias.PublicID, alias.Attempts = publicID, max(alias.Attempts, 1)
	alias.Due, alias.Updated = alias.Due.UTC(), time.Now().UTC()
	data, err := encodeAlias(alias)
	if err != nil {
		return Alias{}, s.fault(ctx, opStore, err)
	}
	if err := a.put(key, data); err != nil {
		return Alias{}, err
	}
	return alias, nil
}

func (a *access) loadAlias(key, publicID string) (Alias, error) {
	data, found, err := a.load(key)
	if err != nil {
		return Alias{}, err
	}
	if found {
		alias, err := decodeAlias(data)
		if err == nil && alias.PublicID != publicID {
			err = errOtherTask
		}
		if err != nil {
			return Alias{}, a.unreadable(key, err)
		}
		if !expired(alias.Updated, a.store.options.Keep) {
			return alias, nil
		}
	}
	return Alias{PublicID: publicID, CurrentID: publicID, Phase: Running}, nil
}

func expired(written time.Time, lifetime time.Duration) bool {
	return lifetime > 0 && time.Since(written) > lifetime
}

// valid refuses ids that are not UTF-8, because JSON would alter them.
func (a *Alias) valid() bool {
	return a.CurrentID != "" && utf8.ValidString(a.PublicID) && utf8.ValidString(a.CurrentID) &&
		a.Attempts > 0 && !a.Updated.IsZero() &&
		(a.Phase == Running || a.Phase == Waiting || a.Phase == Starting) &&
		(a.Ending == "" || a.Ending == Stopped || a.Ending == Failed)
}

func encodeAlias(a Alias) ([]byte, error) {
	if !a.valid() {
		return nil, errInvalidAlias
	}
	return json.Marshal(aliasRecord{formatVersion, a.PublicID, a.CurrentID, a.Upstream, a.Attempts, a.Phase, a.Ending, a.Due, a.Waited, a.Updated})
}

func decodeAlias(data []byte) (Alias, error) {
	r, err := decodeRecord[aliasRecord](data)
	if err != nil {
		return Alias{}, err
	}
	alias := Alias{r.PublicID, r.CurrentID, r.Upstream, r.Attempts, r.Phase, r.Ending, r.Due, r.Waited, r.Updated}
	if !alias.valid() {
		return Alias{}, errDamaged
	}
	return alias, nil
}
