package recovery

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Group is what the directives of one name share in a process, as they share their records. It lasts over reloads,
// wherever the directives move in the configuration. The zero value is ready, and it is safe for concurrent use.
type Group struct {
	// Sends has the sends that this process has saved.
	Sends task.SendIndex
	// streams has the upstream of each task whose own stream is open, by its public id.
	streams sync.Map
	// alive has the Unix time at which each task was last read as running.
	alive recent.Table[int64]
	// claims counts the runs that are being started.
	claims atomic.Int64

	mu      sync.Mutex
	members []*Supervisor
	// attempts has the most that the members on each route allowed when one last left.
	attempts map[string]int
}

// Join adds a directive of a configuration that is being loaded.
func (g *Group) Join(s *Supervisor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = append(g.members, s)
}

// Leave removes a directive. Its open calls go on, but make no more attempts than the directive that has taken its place allows.
func (g *Group) Leave(s *Supervisor) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(member *Supervisor) bool { return member == s })
	g.attempts = map[string]int{}
	for _, member := range g.members {
		g.attempts[member.Route()] = max(g.attempts[member.Route()], member.Policy.Attempts)
	}
	s.hasLeft.Store(true)
}

// attemptsAfter returns what is allowed to a directive that has left. If none has its route, any may be its successor.
func (g *Group) attemptsAfter(s *Supervisor) (most int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if attempts, found := g.attempts[s.Route()]; found {
		return attempts
	}
	for _, attempts := range g.attempts {
		most = max(most, attempts)
	}
	return most
}

// isSameDirective reports whether a send that one directive took may be made through another's later handlers.
func (g *Group) isSameDirective(sent string, reader func() string) bool {
	g.mu.Lock()
	isAlone := len(g.members) <= 1
	g.mu.Unlock()
	return isAlone || sent == "" || sent == reader()
}

// Close frees the saved sends, once no member is left. It waits up to limit for the runs that are being started to be recorded.
func (g *Group) Close(limit time.Duration) {
	g.Sends.Clear()
	for giveUp := time.Now().Add(limit); g.claims.Load() > 0 && time.Now().Before(giveUp); {
		time.Sleep(gatePause)
	}
}
