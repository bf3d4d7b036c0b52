package deduplicate

import (
	"container/list"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

const (
	// replyShare is the part of max_memory that replies may take: a quarter.
	replyShare = 4
	// replyOverhead estimates the structures around a reply, and messageOverhead those around each of its messages.
	replyOverhead, messageOverhead = 320, 16
)

// replies are the answers that were messages, which no get can read again. The zero value is ready.
type replies struct {
	mu    sync.Mutex
	byKey map[string]*list.Element
	// byAge holds *reply, oldest first.
	byAge list.List
	size  int
	// expiry frees the oldest when it is due.
	expiry *time.Timer
}

type reply struct {
	key      string
	messages []string
	expires  time.Time
	size     int
	lease    memory.Lease
}

// add drops the oldest to make room.
func (r *replies) add(key string, messages []string, window time.Duration, pool *memory.Pool) {
	added := &reply{key: key, messages: messages, expires: time.Now().Add(window), size: replyOverhead + len(key), lease: pool.Lease(0)}
	for _, message := range messages {
		added.size += messageOverhead + len(message)
	}
	limit := int(pool.Limit / replyShare)
	if len(messages) == 0 || added.size > limit {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.size+added.size > limit {
		r.removeOldest()
	}
	if !added.lease.Resize(added.size) {
		return
	}
	if r.byKey == nil {
		r.byKey = map[string]*list.Element{}
	}
	if r.byKey[key], r.size = r.byAge.PushBack(added), r.size+added.size; r.expiry == nil {
		r.expiry = time.AfterFunc(window, r.removeExpired)
	}
}

func (r *replies) get(key string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if element := r.byKey[key]; element != nil {
		return element.Value.(*reply).messages
	}
	return nil
}

func (r *replies) removeExpired() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.expiry = nil; r.byAge.Len() > 0; r.removeOldest() {
		if left := time.Until(r.byAge.Front().Value.(*reply).expires); left > 0 {
			r.expiry = time.AfterFunc(left, r.removeExpired)
			return
		}
	}
}

func (r *replies) removeOldest() {
	oldest := r.byAge.Remove(r.byAge.Front()).(*reply)
	oldest.lease.Release()
	r.size -= oldest.size
	delete(r.byKey, oldest.key)
}
