// Package directive turns a configuration into the handler of one a2a_failure directive. It is the only package that knows every option.
//
// Start with stages.go, which puts the stages in their order. This file makes what several of them share.
package directive

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/dryrun"
	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/relay"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
	"github.com/a2a-failure/caddy-a2a-failure/internal/webhook"
)

// Directive serves the requests of one directive.
type Directive struct {
	handler caddyhttp.MiddlewareHandler
	// onClose undoes what New has begun.
	onClose []func()

	// The stages share these. ledger is nil unless some option needs a store, and supervisor without retry.
	observer   *observe.Observer
	shared     *SharedState
	cards      *cardpatch.Handler
	ledger     *task.Ledger
	supervisor *recovery.Supervisor
	finder     affinity.Finder
	following  *follow.Options
	exiting    <-chan struct{}

	// A stage sets these as it is assembled, for the transport or for a stage further out.
	settings           *transport.Settings
	keepsLargeRequests bool
	// readInterval is how long a stream may be silent before its task is read.
	readInterval time.Duration
	isErrorText  func(text string) bool
	pushFilter   func() webhook.Filter
	editOwnError func(*stage.Event)
	// onRequest, unless nil, is told of every request, whether or not it is a call.
	onRequest func(context.Context)
}

// SharedState is what a directive has in common with the one that replaces it at a reload. The zero value is ready.
type SharedState struct {
	mu sync.Mutex
	// notes has the state of each stage, by its type.
	notes     stage.Notes
	heldBytes atomic.Int64
}

// sharedStateOf returns a stage's state, which starts as the zero value.
func sharedStateOf[State any](shared *SharedState) *State {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	state := stage.FindNote[State](&shared.notes)
	if state == nil {
		state = new(State)
		stage.AddNote(&shared.notes, state)
	}
	return state
}

// Dependencies are what a directive has besides its configuration.
type Dependencies struct {
	Observer *observe.Observer
	Shared   *SharedState
	// Store is needed if the configuration has a storing option, and Group and Route if that option is recover.
	Store task.Store
	Group *recovery.Group
	Route func() string
	// IsBalanced is set, perhaps later, if lb_policy a2a may follow. That keeps what it learns in Homes, and in GlobalStore or else Store, if there is one.
	IsBalanced  *atomic.Bool
	Homes       *affinity.Homes
	GlobalStore task.Store
	// Exiting is closed when the process begins to exit.
	Exiting <-chan struct{}
	// Jitter is for [recovery.Supervisor]. Only a test that must repeat exactly sets it.
	Jitter func(publicID string) float64
}

// New returns the Directive for a configuration. Close it when that configuration is unloaded.
func New(c *config.Config, deps Dependencies) (*Directive, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	d := &Directive{observer: deps.Observer, shared: deps.Shared, exiting: deps.Exiting}
	if err := errors.Join(d.makeSettings(c), d.makeCards(c)); err != nil {
		return nil, err
	}
	if err := d.openLedgers(c, deps); err != nil {
		return nil, err
	}
	if c.Retry != nil {
		d.makeSupervisor(c, deps)
	}
	if c.LogUnclassified {
		d.observer.SampleUnclassified()
	}
	d.readInterval = cmp.Or(c.ResumePatience(), follow.PlainPatience)
	d.following = &follow.Options{Patience: d.readInterval, OutwaitsSilence: c.Stall != 0, Progress: d.settings.Progress, MaxTask: c.BufferLimit(), Memory: d.settings.Memory}

	calls := &relay.Relay{Agent: d.assemble(c), Settings: d.settings, Cards: d.cards, Observer: d.observer}
	calls.EditOwnError = d.editOwnError
	calls.CallsForCards = c.Retry != nil && !c.DryRun
	switch {
	case c.Webhook:
		d.handler = &webhook.Handler{Settings: d.settings, Observer: d.observer, NewFilter: d.pushFilter}
	case c.DryRun:
		d.handler = rehearsal{calls}
	default:
		d.handler = calls
	}
	return d, nil
}

func (d *Directive) makeSettings(c *config.Config) (err error) {
	d.settings = &transport.Settings{
		MaxBuffer: c.BufferLimit(), Idempotent: c.Retry != nil && c.Retry.Idempotent, OnlyListens: c.DryRun, Warn: d.observer.WarnOnce,
		Memory:             &memory.Pool{Used: &d.shared.heldBytes, Limit: c.MemoryLimit(), Gauge: d.observer.HeldBytes()},
		KeepsLargeRequests: func() bool { return d.keepsLargeRequests || d.finder.IsInUse() },
	}
	if !c.DryRun {
		d.settings.Deadline = time.Duration(c.Deadline)
	}
	d.settings.Classifier, err = c.Classifier()
	if err == nil && c.Recovers() {
		d.settings.Progress, err = c.Retry.Recover.ProgressPatterns()
	}
	return err
}

func (d *Directive) makeCards(c *config.Config) (err error) {
	d.cards = &cardpatch.Handler{MaxBuffer: c.BufferLimit(), Memory: d.settings.Memory, DryRun: c.DryRun, Warn: d.observer.WarnOnce}
	if c.Card != nil {
		d.cards.Paths = c.Card.Paths
	}
	d.cards.Patcher, err = c.Card.Patcher()
	return err
}

func (d *Directive) openLedgers(c *config.Config, deps Dependencies) (err error) {
	options := task.Options{Name: c.AgentName(), Keep: c.KeepTime(), OnFault: d.observer.StorageFault}
	d.finder = affinity.Finder{Homes: cmp.Or(deps.Homes, new(affinity.Homes)), IsBalanced: deps.IsBalanced}
	options.Store = deps.GlobalStore
	if c.StoringOption() != "" {
		options.Store = cmp.Or(deps.GlobalStore, deps.Store)
	}
	if options.Store != nil {
		d.finder.Ledger = &task.Ledger{Options: options}
	}
	if c.Recovers() {
		options.Secret, err = c.Retry.Recover.ExpandedSecret()
	}
	if err != nil || c.StoringOption() == "" {
		return err
	}
	d.onClose = append(d.onClose, d.observer.WatchStore())
	options.Store = deps.Store
	options.Pool = d.settings.Memory
	options.OnEviction = d.observer.Evicted
	if c.Recovers() {
		options.Memory = &deps.Group.Sends
	}
	d.ledger, err = task.NewLedger(options)
	return err
}

func (d *Directive) makeSupervisor(c *config.Config, deps Dependencies) {
	s := &recovery.Supervisor{
		Policy: c.Retry.Policy(), ReadPolicy: c.Retry.ReadPolicy(), HasRecover: c.Recovers(),
		Gate: sharedStateOf[recovery.Gate](d.shared), Exiting: deps.Exiting, Jitter: deps.Jitter,
	}
	s.Budget.Percent, s.Budget.Floor = c.Retry.Budget()
	d.supervisor = s
	d.onClose = append(d.onClose, d.observer.WatchGate(s.Gate))
	if !s.Policy.CanWait() {
		d.observer.WarnOnce("nothing will be retried, because the first backoff is too long for max_wait")
	}
	if c.Recovers() && !c.DryRun {
		s.Ledger = d.ledger
		s.Group = deps.Group
		s.Route = deps.Route
		s.Group.Join(s)
		d.onClose = append(d.onClose, func() { s.Group.Leave(s) })
	}
}

// Close says that the directive has left the configuration. Its open calls go on.
func (d *Directive) Close() {
	for _, undo := range d.onClose {
		undo()
	}
}

// ServeHTTP implements [caddyhttp.MiddlewareHandler].
func (d *Directive) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if d.onRequest != nil {
		d.onRequest(r.Context())
	}
	return d.handler.ServeHTTP(w, r, next)
}

// rehearsal is the handler under dry_run. Cards have a dry run of their own, and other requests need none.
type rehearsal struct{ calls *relay.Relay }

func (h rehearsal) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if h.calls.MayBeCall(r) {
		return dryrun.Serve(w, r, next, h.calls)
	}
	return h.calls.ServeHTTP(w, r, next)
}
