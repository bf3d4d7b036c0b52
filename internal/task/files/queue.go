package files

import "sync"

// keyQueue lines up the goroutines that want one key. The storage's lock would
// keep them apart too, but the file lock is tried only once a second.
type keyQueue struct {
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	// turn is full while somebody has the key.
	turn    chan struct{}
	members int
}

// join returns the channel to send on to take the key, and to receive from to
// give it up. Each join needs a leave.
func (q *keyQueue) join(key string) chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines == nil {
		q.lines = map[string]*line{}
	}
	l := q.lines[key]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1)}
		q.lines[key] = l
	}
	l.members++
	return l.turn
}

func (q *keyQueue) leave(key string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[key]
	l.members--
	if l.members == 0 {
		delete(q.lines, key)
	}
}
