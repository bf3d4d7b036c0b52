package task

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// sealedLifetime allows for the sweep that deletes a sealed send after it has expired.
const sealedLifetime = sendLifetime + 10*time.Minute

// SendIndex has the sends that this process has saved under one name: all of those in memory, and the sizes of
// the sealed ones. Each directive may use half of its max_memory for either. The zero value is ready,
// it is safe for concurrent use, and it passes from one configuration to the next.
type SendIndex struct {
	mu     sync.Mutex
	shares map[share]*memory.Cache[Key, *Send]
}

// share identifies a directive by the counter of its max_memory.
type share struct {
	owner    *atomic.Int64
	isSealed bool
}

// add takes nil for a send that is sealed. It returns the sends that it has dropped to make room.
func (x *SendIndex) add(key Key, send *Send, size int, pool *memory.Pool) (evicted []Key, fits bool) {
	x.forget(key)
	x.mu.Lock()
	defer x.mu.Unlock()
	own := share{pool.Used, send == nil}
	if x.shares == nil {
		x.shares = map[share]*memory.Cache[Key, *Send]{}
	}
	if x.shares[own] == nil {
		x.shares[own] = new(memory.Cache[Key, *Send])
	}
	terms := memory.Terms{Lifetime: sendLifetime, Limit: pool.Limit / 2, Pool: pool}
	if own.isSealed {
		terms.Lifetime = sealedLifetime
		terms.Pool = nil
	}
	return x.shares[own].Add(key, send, size, terms)
}

func (x *SendIndex) get(key Key) *Send {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, cache := range x.shares {
		if send := cache.Get(key); send != nil {
			return send.clone()
		}
	}
	return nil
}

func (x *SendIndex) forget(key Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for owner, cache := range x.shares {
		cache.Delete(key)
		if cache.IsEmpty() {
			delete(x.shares, owner)
		}
	}
}

// Clear frees all sends.
func (x *SendIndex) Clear() {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, cache := range x.shares {
		cache.Clear()
	}
}
