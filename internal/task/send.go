package task

import (
	"context"
	"net/http"
	"time"
)

const sendLifetime = time.Hour

// Send is the request that started a task. It holds a prompt and credentials, so it must not be logged.
type Send struct {
	Method, Host, URL string
	Header            http.Header
	Body              []byte
	// Attempts is the number of runs that the send had had when it was saved.
	Attempts int
	// Sender is who made it, as package attempt encodes that. Format 1 has none.
	Sender []byte
	// Upstream took the run that the caller was told of.
	Upstream string
}

// Save keeps a copy of send for an hour, and says where: "storage" if there is a secret
// and the storage takes it, or else "memory", or "" if it does not fit there.
func (s *Store) Save(ctx context.Context, publicID string, send Send) (where string) {
	key := s.sendKey(publicID)
	if s.sealer != nil && s.storeSend(ctx, key, send) == nil {
		s.options.Memory.forget(key)
		return "storage"
	}
	if s.options.Memory.put(key, send, s.options.Pool) {
		return "memory"
	}
	return ""
}

func (s *Store) storeSend(ctx context.Context, key string, send Send) error {
	data, err := seal(s.sealer, key, send, time.Now().UTC())
	if err != nil {
		return s.fault(ctx, opStore, err)
	}
	a := s.open(ctx, callLimit)
	defer a.close()
	// An unreadable record may belong to a later release, or to a replica with another secret.
	if _, err := a.loadSend(key); err != nil {
		return err
	}
	return a.put(key, data)
}

// Saved returns a copy of a task's send, or nil if there is none or it is over an hour old.
func (s *Store) Saved(ctx context.Context, publicID string) (*Send, error) {
	key := s.sendKey(publicID)
	if send := s.options.Memory.get(key); send != nil || s.sealer == nil {
		return send, nil
	}
	a := s.open(ctx, callLimit)
	defer a.close()
	return a.loadSend(key)
}

func (a *access) loadSend(key string) (*Send, error) {
	data, found, err := a.load(key)
	if !found {
		return nil, err
	}
	send, saved, err := unseal(a.store.sealer, key, data)
	if err != nil {
		return nil, a.unreadable(key, err)
	}
	if expired(saved, sendLifetime) {
		return nil, nil
	}
	return send, nil
}

// Forget deletes a task's send, if there is one.
func (s *Store) Forget(ctx context.Context, publicID string) {
	key := s.sendKey(publicID)
	s.options.Memory.forget(key)
	if s.sealer != nil {
		a := s.open(ctx, callLimit)
		defer a.close()
		_ = a.delete(key) // The fault has been reported, and a sweep deletes the record later.
	}
}
