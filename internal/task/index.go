package task

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// sealedLifetime allows for the sweep that deletes a sealed send after it has expired.
const sealedLifetime = sendLifetime + 70*time.Minute

// SendIndex has the sends that this process has saved under one name: all of those in memory, and the sizes of
// the sealed ones. Each directive may use half of its max_memory for either. The zero value is ready,
// it is safe for concurrent use, and it passes from one configuration to the next.
type SendIndex struct {
	mu     sync.Mutex
	byKey  map[Key]*list.Element
	shares map[shareKey]*share
}

// shareKey identifies a directive by the counter of its max_memory.
type shareKey struct {
	owner    *atomic.Int64
	isSealed bool
}

type share struct {
	// byAge holds *indexed, oldest first.
	byAge list.List
	bytes int64
}

type indexed struct {
	key Key
	// send is nil if it is sealed.
	send    *Send
	size    int
	expires time.Time
	share   *share
	lease   memory.Lease
}

// add returns the sends that it has dropped to make room. It drops none for one that cannot fit.
func (x *SendIndex) add(entry *indexed, pool *memory.Pool) (evicted []Key, fits bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeExpired()
	x.remove(x.byKey[entry.key])
	if x.byKey == nil {
		x.byKey, x.shares = map[Key]*list.Element{}, map[shareKey]*share{}
	}
	owner := shareKey{pool.Used, entry.send == nil}
	if x.shares[owner] == nil {
		x.shares[owner] = new(share)
	}
	own, size, limit := x.shares[owner], int64(entry.size), pool.Limit/2
	if entry.share, entry.expires = own, time.Now().Add(sealedLifetime); !owner.isSealed {
		entry.lease, entry.expires = pool.Lease(0), time.Now().Add(sendLifetime)
	}
	if size > limit || !owner.isSealed && pool.Used.Load()-own.bytes+size > pool.Limit {
		return nil, false
	}
	for own.bytes+size > limit || !entry.lease.Resize(entry.size) {
		if own.byAge.Len() == 0 {
			return evicted, false
		}
		evicted = append(evicted, x.remove(own.byAge.Front()))
	}
	x.byKey[entry.key] = own.byAge.PushBack(entry)
	own.bytes += size
	return evicted, true
}

func (x *SendIndex) get(key Key) *Send {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeExpired()
	if element := x.byKey[key]; element != nil && element.Value.(*indexed).send != nil {
		return element.Value.(*indexed).send.clone()
	}
	return nil
}

func (x *SendIndex) forget(key Key) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.remove(x.byKey[key])
}

// DropBefore frees the sends that expire before a time.
func (x *SendIndex) DropBefore(limit time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeBefore(limit)
}

func (x *SendIndex) removeExpired() { x.removeBefore(time.Now()) }

func (x *SendIndex) removeBefore(limit time.Time) {
	for owner, own := range x.shares {
		for own.byAge.Len() > 0 && own.byAge.Front().Value.(*indexed).expires.Before(limit) {
			x.remove(own.byAge.Front())
		}
		if own.byAge.Len() == 0 {
			delete(x.shares, owner)
		}
	}
}

func (x *SendIndex) remove(element *list.Element) Key {
	if element == nil {
		return Key{}
	}
	entry := element.Value.(*indexed)
	entry.share.byAge.Remove(element)
	entry.share.bytes -= int64(entry.size)
	entry.lease.Release()
	delete(x.byKey, entry.key)
	return entry.key
}
