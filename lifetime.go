package a2afailure

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/directive"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"
)

// pool keeps each value while some configuration uses it. Caddy provisions a new
// configuration before it cleans up the old one, so the values outlive a reload.
var pool = caddy.NewUsagePool()

// positionKey is the same for a directive before and after a reload that does not move it.
type positionKey struct {
	listen, agent string
	// ordinal counts the server's earlier directives with the same agent name.
	ordinal int
}

// takenKey marks a position as taken in one configuration, whose servers are its own.
type takenKey struct {
	server *caddyhttp.Server
	positionKey
}

// groupKey is the name of directives that have recover.
type groupKey string

// leases are one directive's uses of the pool.
type leases struct{ releases []func() error }

func lease[Key comparable](l *leases, key Key) {
	l.releases = append(l.releases, func() error {
		_, err := pool.Delete(key)
		return err
	})
}

func (l *leases) release() (err error) {
	if l != nil {
		for _, release := range l.releases {
			err = errors.Join(err, release())
		}
	}
	return err
}

// sharedState returns the gate and the memory count of the directive being provisioned under ctx. They survive
// a reload in which the directive keeps its listen addresses, its name, and its place among the directives of that name.
func (l *leases) sharedState(ctx context.Context, agent string) *directive.SharedState {
	taken := takenKey{positionKey: positionKey{agent: agent}}
	if server, ok := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); ok {
		taken.server = server
		taken.listen = strings.Join(server.Listen, " ")
	}
	for _, isTaken := pool.References(taken); isTaken; _, isTaken = pool.References(taken) {
		taken.ordinal++
	}
	pool.LoadOrStore(taken, struct{}{})
	sharedState, _ := pool.LoadOrStore(taken.positionKey, new(directive.SharedState))
	lease(l, taken)
	lease(l, taken.positionKey)
	return sharedState.(*directive.SharedState)
}

// homesKey is a directive's name.
type homesKey string

// homes returns what the directives of one name have learned of their upstreams.
func (l *leases) homes(name string) *affinity.Homes {
	homes, _ := pool.LoadOrStore(homesKey(name), new(affinity.Homes))
	lease(l, homesKey(name))
	return homes.(*affinity.Homes)
}

// boardKey is a directive's name.
type boardKey string

// board returns what has lately happened at the directives of one name.
func (l *leases) board(name string) *observe.Board {
	board, _ := pool.LoadOrStore(boardKey(name), new(observe.Board))
	lease(l, boardKey(name))
	return board.(*observe.Board)
}

// balancedKey is a server of one configuration.
type balancedKey struct{ server *caddyhttp.Server }

// isBalanced returns the flag that says whether the server being provisioned under ctx has lb_policy a2a anywhere.
func (l *leases) isBalanced(ctx context.Context) *atomic.Bool {
	server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	flag, _ := pool.LoadOrStore(balancedKey{server}, new(atomic.Bool))
	lease(l, balancedKey{server})
	return flag.(*atomic.Bool)
}

// pooledGroup lasts for as long as some directive of its name has recover.
type pooledGroup struct {
	recovery.Group
	name string
	// store and keep are those of the directive that joined last.
	store task.Store
	keep  time.Duration
}

func (l *leases) group(name string, store task.Store, keep time.Duration) *recovery.Group {
	value, _ := pool.LoadOrStore(groupKey(name), &pooledGroup{name: name})
	lease(l, groupKey(name))
	group := value.(*pooledGroup)
	group.store = store
	group.keep = keep
	return &group.Group
}

// exitGrace is how long an exit waits for the runs that polls have just started to be recorded.
const exitGrace = 5 * time.Second

// Destruct implements [caddy.Destructor].
func (g *pooledGroup) Destruct() error {
	if caddy.Exiting() {
		g.Close(exitGrace)
		return nil
	}
	g.Close(0)
	if isServing.Load() { // Otherwise the configuration was only being validated.
		go warnOfLiveRecords(g.store, g.name, g.keep)
	}
	return nil
}

func warnOfLiveRecords(store task.Store, name string, keep time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if task.HasLiveRecords(ctx, store, name, keep) {
		caddy.Log().Named("http.handlers."+config.HandlerName).Warn("recover is gone while its records are live, so the tasks that it "+
			"has run again now read as failed; to keep them and run no more, keep the name and use `retry 1 { recover }`", zap.String("agent", name))
	}
}

var (
	// exiting is closed when the process begins to exit.
	exiting     = make(chan struct{})
	beginToExit = sync.OnceFunc(func() { close(exiting) })
	// isServing says that some configuration with the directive has started.
	isServing atomic.Bool
)

// watchLifecycle follows the configuration being provisioned under ctx. Caddy cleans it up only
// after the last request has ended, which is too late to end a wait.
func (h *Handler) watchLifecycle(ctx caddy.Context, global task.Store) error {
	if ctx.Value(caddyhttp.ServerCtxKey) == nil {
		return nil // A Go program is provisioning the handler by itself, and may have no storage.
	}
	watcher := lifecycle{name: h.AgentName(), store: global, own: h.database}
	if files, isFiles := ctx.Storage().(*certmagic.FileStorage); global == nil && isFiles {
		watcher.root = files.Path // Any other storage has no records of ours.
	}
	return subscribe(ctx, watcher, "started", "stopping")
}

// subscribe has a handler told of the events of the configuration being provisioned under ctx.
func subscribe(ctx caddy.Context, handler caddyevents.Handler, events ...string) error {
	if ctx.Value(caddyhttp.ServerCtxKey) == nil {
		return nil // A Go program is provisioning a module by itself, and may have no apps.
	}
	app, err := ctx.App("events")
	if err != nil {
		return err
	}
	return app.(*caddyevents.App).Subscribe(&caddyevents.Subscription{Events: events, Handlers: []caddyevents.Handler{handler}})
}

// lifecycle implements [caddyevents.Handler].
type lifecycle struct {
	name string
	// The name's records are by default in store, or else in the SQLite database under root. Both may be unset.
	store task.Store
	root  string
	// own is the SQLite database that the directive uses, or nil.
	own *database
}

func (l lifecycle) Handle(_ context.Context, event caddy.Event) error {
	if event.Name() == "stopping" {
		if caddy.Exiting() {
			beginToExit()
		}
		return nil
	}
	isServing.Store(true)
	if l.own != nil {
		l.own.start()
	}
	// After a restart, only the default store can tell that recover has been taken away.
	if _, recovers := pool.References(groupKey(l.name)); !recovers {
		go l.warnOfLiveRecords()
	}
	return nil
}

func (l lifecycle) warnOfLiveRecords() {
	switch {
	case l.store != nil:
		warnOfLiveRecords(l.store, l.name, config.DefaultKeep)
	case l.root != "":
		store := sqlite.Open(sqlite.Options{Root: l.root})
		defer store.CloseIdle()
		warnOfLiveRecords(store, l.name, config.DefaultKeep)
	}
}
