package task

import (
	"bytes"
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
	// Sender says who made the send, in package attempt's encoding. Format 1 has none.
	Sender []byte
	// Route identifies the directive that took it, among those of its name.
	Route string
	// Upstream took the run that the caller was told of, and ContextID is that run's context.
	Upstream, ContextID string
	MessageID           string
	// Credentials are digests of the sender's credentials, outside and in the session that its answer began.
	Credentials [2]string
	// Tally is as of that run, and Saved is about when it began.
	Tally Tally
	Saved time.Time
}

// Place is where a send is kept. Its value is a metric label.
type Place string

// The places.
const (
	InStorage Place = "storage"
	InMemory  Place = "memory"
	Nowhere   Place = "nowhere"
)

// Save keeps a copy of send for an hour: in the store if there is a secret and the store takes it, or else in memory if it fits.
func (l *Ledger) Save(ctx context.Context, publicID string, send Send) Place {
	u := l.begin(ctx, QuickLimit)
	key := KeyOf(l.Name, Sends, publicID)
	defer u.cancel()
	send.Saved = time.Now().UTC()
	if l.sealer != nil && u.storeSend(key, send) {
		return InStorage
	}
	evicted, fits := l.Memory.add(key, send.clone(), len(key.Digest)+send.size(), l.Pool)
	for range evicted {
		l.OnEviction(InMemory)
	}
	if !fits {
		return Nowhere
	}
	return InMemory
}

func (u use) storeSend(key Key, send Send) (stored bool) {
	// An unreadable send may belong to a later release, or to a replica with another secret.
	_, old, err := u.send(key)
	if err != nil {
		return false
	}
	send = send.shifted(u.Store.ClockOffset())
	data, err := seal(u.sealer, key, send)
	if u.fault("store", err) != nil {
		return false
	}
	evicted, fits := u.Memory.add(key, nil, len(data), u.Pool)
	for _, key := range evicted {
		// It is gone already if another replica has seen its task end. After a fault, a sweep deletes it.
		if existed, _ := u.delete(key); existed {
			u.OnEviction(InStorage)
		}
	}
	if fits {
		stored, _ = u.swap(key, old, Item{data, send.Saved.Add(sendLifetime)}) // The fault has been reported.
	}
	return stored
}

// Saved returns a copy of a task's send, or nil if there is none or it is over an hour old.
func (l *Ledger) Saved(ctx context.Context, publicID string) (*Send, error) {
	key := KeyOf(l.Name, Sends, publicID)
	if send := l.Memory.get(key); send != nil || l.sealer == nil {
		return send, nil
	}
	u := l.begin(ctx, QuickLimit)
	defer u.cancel()
	send, _, err := u.send(key)
	return send, err
}

func (u use) send(key Key) (send *Send, data []byte, err error) {
	data, err = u.get(key)
	if data == nil {
		return nil, nil, err
	}
	send, err = unseal(u.sealer, key, data)
	if err != nil {
		return nil, nil, u.unreadable(key, err)
	}
	*send = send.shifted(-u.Store.ClockOffset())
	if time.Since(send.Saved) > sendLifetime {
		send = nil
	}
	return send, data, nil
}

// Forget deletes a task's send, if there is one.
func (l *Ledger) Forget(ctx context.Context, publicID string) {
	key := KeyOf(l.Name, Sends, publicID)
	l.Memory.forget(key)
	if l.sealer != nil {
		u := l.begin(ctx, QuickLimit)
		defer u.cancel()
		_, _ = u.delete(key) // The fault has been reported, and a sweep deletes the send later.
	}
}

func (s Send) clone() *Send {
	s.Header = s.Header.Clone()
	s.Body = bytes.Clone(s.Body)
	return &s
}

// These estimate what the structures around a send's bytes take.
const (
	sendOverhead   = 512
	headerOverhead = 64
)

func (s Send) size() int {
	size := sendOverhead + len(s.Method) + len(s.Host) + len(s.URL) + len(s.Body) + len(s.Sender)
	for name, values := range s.Header {
		size += len(name)
		for _, value := range values {
			size += headerOverhead + len(value)
		}
	}
	return size
}
