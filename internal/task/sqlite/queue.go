package sqlite

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// queue hands jobs to one goroutine, all that are waiting at once. Writes share a commit that way, and
// a caller can stop waiting for a disk that hangs. The goroutine ends when there has been no job for a while.
type queue struct {
	// run does the jobs, and sets the error of each.
	run func([]*job)

	mu      sync.Mutex
	waiting []*job
	// wake is nil unless the goroutine is running.
	wake chan struct{}
}

type job struct {
	ctx  context.Context
	work func(*connection) error
	err  error
	done chan struct{}
}

const (
	// maxWaiting bounds what a disk that hangs can make the queue hold.
	maxWaiting = 10_000
	// idleLimit is how often the goroutine may end. It stays between calls, since SQLite needs a large stack, which takes time to grow.
	idleLimit = time.Second
)

var errQueueFull = errors.New("too many calls are waiting for the disk")

// do returns when the work is done or ctx has ended. In the second case the work may yet be done.
func (q *queue) do(ctx context.Context, work func(*connection) error) error {
	next := &job{ctx: ctx, work: work, done: make(chan struct{})}
	if err := q.add(next); err != nil {
		return err
	}
	select {
	case <-next.done:
		return next.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *queue) add(next *job) error {
	if err := next.ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxWaiting {
		return errQueueFull
	}
	q.waiting = append(q.waiting, next)
	if q.wake == nil {
		q.wake = make(chan struct{}, 1)
		go q.serve(q.wake)
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return nil
}

func (q *queue) serve(wake <-chan struct{}) {
	idle := time.NewTicker(idleLimit)
	defer idle.Stop()
	for {
		var mayEnd bool
		select {
		case <-wake:
		case <-idle.C:
			mayEnd = true
		}
		jobs := q.take(mayEnd)
		if mayEnd && len(jobs) == 0 {
			return
		}
		jobs = slices.DeleteFunc(jobs, func(abandoned *job) bool { return abandoned.ctx.Err() != nil })
		if len(jobs) > 0 {
			q.run(jobs)
		}
		for _, finished := range jobs {
			close(finished.done)
		}
	}
}

// take empties the queue. If the queue was empty and mayEnd is set, the goroutine must then end.
func (q *queue) take(mayEnd bool) []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	jobs := q.waiting
	q.waiting = nil
	if mayEnd && len(jobs) == 0 {
		q.wake = nil
	}
	return jobs
}
