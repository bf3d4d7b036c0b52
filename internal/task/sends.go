package task

import (
	"bytes"
	"container/list"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// These estimate what the structures around a send's bytes take.
const (
	sendOverhead   = 512
	headerOverhead = 64
)

// Sends holds saved sends in memory. The zero value is ready. It is safe for
// concurrent use, and may pass from one configuration's [Store] to the next.
type Sends struct {
	mu    sync.Mutex
	byKey map[string]*list.Element
	// byAge holds *keptSend, oldest first.
	byAge list.List
	bytes int64
}

type keptSend struct {
	key   string
	send  *Send
	saved time.Time
	size  int
	lease memory.Lease
}

// Clear drops every send, and returns its bytes to the pool.
func (m *Sends) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.byAge.Len() > 0 {
		m.remove(m.byAge.Front())
	}
}

func (m *Sends) put(key string, send Send, pool *memory.Pool) bool {
	kept := &keptSend{key: key, size: len(key) + send.size(), lease: pool.Lease(0)}
	size := int64(kept.size)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeExpired()
	m.remove(m.byKey[key])
	if pool != nil {
		// The other half is for calls in flight. Nothing is evicted for a send that cannot fit.
		share := pool.Limit / 2
		if size > share || pool.Used.Load()-m.bytes+size > pool.Limit {
			return false
		}
		for m.bytes+size > share || !kept.lease.Resize(kept.size) {
			if m.byAge.Len() == 0 {
				return false
			}
			m.remove(m.byAge.Front())
		}
	}
	if m.byKey == nil {
		m.byKey = map[string]*list.Element{}
	}
	kept.send, kept.saved = send.clone(), time.Now()
	m.byKey[key] = m.byAge.PushBack(kept)
	m.bytes += size
	return true
}

func (m *Sends) get(key string) *Send {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeExpired()
	if element := m.byKey[key]; element != nil {
		return element.Value.(*keptSend).send.clone()
	}
	return nil
}

func (m *Sends) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeExpired()
	m.remove(m.byKey[key])
}

func (m *Sends) sweep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeExpired()
}

func (m *Sends) removeExpired() {
	for m.byAge.Len() > 0 && expired(m.byAge.Front().Value.(*keptSend).saved, sendLifetime) {
		m.remove(m.byAge.Front())
	}
}

func (m *Sends) remove(element *list.Element) {
	if element == nil {
		return
	}
	kept := m.byAge.Remove(element).(*keptSend)
	delete(m.byKey, kept.key)
	m.bytes -= int64(kept.size)
	kept.lease.Release()
}

func (s Send) clone() *Send {
	s.Header, s.Body = s.Header.Clone(), bytes.Clone(s.Body)
	return &s
}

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
