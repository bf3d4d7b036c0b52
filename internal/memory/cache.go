package memory

import (
	"container/list"
	"sync"
	"time"
)

// Cache keeps values for a time, within a number of bytes. The oldest make room for a new one.
// The zero value is ready, and it is safe for concurrent use.
type Cache[Key comparable, Value any] struct {
	mu    sync.Mutex
	byKey map[Key]*list.Element
	// byAge holds *cached, oldest first.
	byAge list.List
	bytes int64
	// expiry frees the oldest value when that is due. It is nil while the cache is empty.
	expiry *time.Timer
}

type cached[Key comparable, Value any] struct {
	key     Key
	value   Value
	size    int
	expires time.Time
	lease   Lease
}

// Terms are those on which a [Cache] keeps a value. They may change at a reload.
type Terms struct {
	Lifetime time.Duration
	// Limit bounds the sizes of all values in the cache together.
	Limit int64
	// Pool, unless nil, counts the value too.
	Pool *Pool
}

// Add returns the keys that it has dropped to make room. It drops none for a value that cannot fit.
func (c *Cache[Key, Value]) Add(key Key, value Value, size int, terms Terms) (evicted []Key, fits bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(c.byKey[key])
	pool := terms.Pool
	if int64(size) > terms.Limit || pool != nil && pool.Used.Load()-c.bytes+int64(size) > pool.Limit {
		return nil, false
	}
	added := &cached[Key, Value]{key: key, value: value, size: size, expires: time.Now().Add(terms.Lifetime), lease: pool.Lease(0)}
	for c.bytes+int64(size) > terms.Limit || !added.lease.Resize(size) {
		if c.byAge.Len() == 0 {
			return evicted, false
		}
		evicted = append(evicted, c.remove(c.byAge.Front()))
	}
	if c.byKey == nil {
		c.byKey = map[Key]*list.Element{}
	}
	c.byKey[key] = c.byAge.PushBack(added)
	c.bytes += int64(size)
	if c.expiry == nil {
		c.expiry = time.AfterFunc(terms.Lifetime, c.removeExpired)
	}
	return evicted, true
}

// Get returns the zero value for a key that the cache does not have.
func (c *Cache[Key, Value]) Get(key Key) (value Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byKey[key]
	if element == nil {
		return value
	}
	return element.Value.(*cached[Key, Value]).value
}

// Delete frees a key's value, if there is one.
func (c *Cache[Key, Value]) Delete(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(c.byKey[key])
}

// Clear frees all values.
func (c *Cache[Key, Value]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.byAge.Len() > 0 {
		c.remove(c.byAge.Front())
	}
}

// IsEmpty reports whether the cache has no value.
func (c *Cache[Key, Value]) IsEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byAge.Len() == 0
}

func (c *Cache[Key, Value]) removeExpired() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.byAge.Len() > 0 {
		oldest := c.byAge.Front()
		left := time.Until(oldest.Value.(*cached[Key, Value]).expires)
		if left >= 0 {
			c.expiry.Reset(left + time.Nanosecond)
			return
		}
		c.remove(oldest)
	}
}

// remove takes nil too.
func (c *Cache[Key, Value]) remove(element *list.Element) (key Key) {
	if element == nil {
		return key
	}
	removed := c.byAge.Remove(element).(*cached[Key, Value])
	removed.lease.Release()
	c.bytes -= int64(removed.size)
	delete(c.byKey, removed.key)
	if c.byAge.Len() == 0 {
		c.expiry.Stop()
		c.expiry = nil
	}
	return removed.key
}
