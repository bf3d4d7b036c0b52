// Package relay sees a request through from start to end. [Relay.ServeHTTP] detects
// what it is, and call.serve has the steps of a call.
package relay

import (
	"cmp"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/dialects"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/dedupe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/redact"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stall"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Relay serves the requests of one directive.
type Relay struct {
	classifier *classify.Classifier
	cards      *cardpatch.Handler
	observer   *observe.Observer
	memory     *memory.Pool
	deadline   time.Duration
	// callerPlaceholder names the placeholder whose value is a caller's identity.
	callerPlaceholder string
	// patience is zero if streams are not resumed.
	patience time.Duration
	resuming resume.Options
	// holdTime is how long opening events may be held.
	holdTime   time.Duration
	maxBuffer  int
	dryRun     bool
	webhook    bool
	idempotent bool
	// recovers says that recover is configured, even if only for a dry run.
	recovers bool
	// supervisor is nil without retry.
	supervisor *recovery.Supervisor
	// stall and hidden are nil without their options.
	stall  *stall.Watcher
	hidden *hidden.Judge
	// redactor is nil without redact, and in a dry run.
	redactor *redact.Redactor
	// deduper is nil without deduplicate. forRepeats goes with it, and only follows tasks.
	deduper    *dedupe.Deduper
	forRepeats *Relay
	// outwaitsSilence says that a working task is followed however long it stands still.
	outwaitsSilence bool
	// ledger is nil unless some option needs a store.
	ledger *task.Ledger
	// onClose undoes what New has begun.
	onClose []func()
	// exiting is closed when the process begins to exit.
	exiting <-chan struct{}
	// isBalanced says that lb_policy a2a may follow.
	isBalanced *atomic.Bool
	finder     affinity.Finder
}

// Lasting is the state of a directive that outlives a reload. The zero value is ready.
type Lasting struct {
	gate       recovery.Gate
	heldBytes  atomic.Int64
	references recent.Table[struct{}]
	stalls     stall.Clock
	sends      dedupe.Lasting
}

// Surroundings is what a directive has besides its configuration.
type Surroundings struct {
	Observer *observe.Observer
	Lasting  *Lasting
	// Store and Sweeper are needed if the configuration has a storing option, and Group and Route if that is recover.
	Store   task.Store
	Sweeper *task.Sweeper
	Group   *recovery.Group
	Route   func() string
	// IsBalanced is set, perhaps later, if lb_policy a2a may follow. That needs Homes, and uses Shared if there is a global store.
	IsBalanced *atomic.Bool
	Homes      *affinity.Homes
	Shared     task.Store
	// Exiting is closed when the process begins to exit.
	Exiting <-chan struct{}
	// Jitter is for [recovery.Supervisor]. Only a test that must repeat exactly sets it.
	Jitter func(publicID string) float64
}

// New returns the Relay for a configuration. Close it when that is unloaded.
func New(c *config.Config, around Surroundings) (*Relay, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	observer := around.Observer
	rl := &Relay{
		observer: observer, maxBuffer: c.BufferLimit(), dryRun: c.DryRun, webhook: c.Webhook, patience: c.ResumePatience(),
		callerPlaceholder: c.CallerPlaceholder(),
		memory:            &memory.Pool{Used: &around.Lasting.heldBytes, Limit: c.MemoryLimit(), Gauge: observer.HeldBytes()},
	}
	rl.resuming = resume.Options{MaxTask: rl.maxBuffer, Memory: rl.memory}
	rl.cards = &cardpatch.Handler{MaxBuffer: rl.maxBuffer, Memory: rl.memory, DryRun: c.DryRun, Warn: observer.WarnOnce}
	var err error
	if rl.classifier, err = c.Classifier(); err != nil {
		return nil, err
	}
	if c.Recovers() {
		if rl.resuming.Progress, err = c.Retry.Recover.ProgressPatterns(); err != nil {
			return nil, err
		}
	}
	rl.hidden = hidden.NewJudge(c.HiddenFailures, rl.classifier, rl.resuming.Progress)
	if rl.cards.Patcher, err = c.Card.Patcher(); err != nil {
		return nil, err
	}
	if c.Card != nil {
		rl.cards.Paths = c.Card.Paths
	}
	if c.LogUnclassified {
		observer.SampleUnclassified()
	}
	if !c.DryRun {
		rl.deadline = time.Duration(c.Deadline)
	}
	rl.isBalanced, rl.finder.Homes, rl.exiting = around.IsBalanced, around.Homes, around.Exiting
	if around.Shared != nil {
		rl.finder.Ledger = &task.Ledger{Options: task.Options{Store: around.Shared, Name: c.AgentName(), Keep: c.KeepTime(), OnFault: observer.StorageFault}}
	}
	if err := rl.openLedger(c, around); err != nil {
		return nil, err
	}
	if c.Redact != nil && !c.DryRun {
		rl.redactor = &redact.Redactor{All: c.Redact.All, Logged: &around.Lasting.references, Log: observer.Redacted}
		if c.HiddenFailures {
			rl.redactor.IsError = hidden.IsMachineError
		}
	}
	if c.Deduplicate != nil {
		rl.deduper = &dedupe.Deduper{Window: c.Deduplicate.WindowTime(), Ledger: rl.ledger, Memory: rl.memory, Lasting: &around.Lasting.sends}
		rl.cards.Patcher.Idempotency = true
		rl.forRepeats = &Relay{
			classifier: rl.classifier, observer: observer, memory: rl.memory, maxBuffer: rl.maxBuffer, deadline: rl.deadline, resuming: rl.resuming,
			patience: cmp.Or(rl.patience, plainPatience), outwaitsSilence: true, exiting: rl.exiting,
		}
	}
	if rl.outwaitsSilence = c.Stall != 0; c.Stall != 0 {
		rl.stall = &stall.Watcher{Limit: time.Duration(c.Stall), Clock: &around.Lasting.stalls, Ledger: rl.ledger, OnStall: observer.Stalled}
	}
	if c.Retry != nil {
		rl.superviseRetries(c, around)
	}
	return rl, nil
}

func (rl *Relay) openLedger(c *config.Config, around Surroundings) (err error) {
	if c.StoringOption() == "" {
		return nil
	}
	options := task.Options{
		Store: around.Store, Name: c.AgentName(), Keep: c.KeepTime(), Pool: rl.memory, OnFault: rl.observer.StorageFault, OnEviction: rl.observer.Evicted,
	}
	if c.Recovers() {
		options.Secret, options.Memory = c.Retry.Recover.Secret, &around.Group.Sends
	}
	if rl.ledger, err = task.NewLedger(options); err == nil {
		rl.onClose = append(rl.onClose, around.Sweeper.Add(rl.ledger))
	}
	return err
}

func (rl *Relay) superviseRetries(c *config.Config, around Surroundings) {
	s := &recovery.Supervisor{Policy: c.Retry.Policy(), ReadPolicy: c.Retry.ReadPolicy(), Gate: &around.Lasting.gate, Exiting: around.Exiting, Jitter: around.Jitter}
	s.Budget.Percent, s.Budget.Floor = c.Retry.Budget()
	rl.supervisor, rl.holdTime, rl.idempotent, rl.recovers = s, c.Retry.HoldTime(), c.Retry.Idempotent, c.Retry.Recover != nil
	rl.onClose = append(rl.onClose, rl.observer.WatchGate(s.Gate))
	if !s.Policy.CanWait() {
		rl.observer.WarnOnce("nothing will be retried, because the first backoff is too long for max_wait")
	}
	if rl.recovers && !rl.dryRun {
		s.Ledger, s.Group, s.Route = rl.ledger, around.Group, around.Route
		s.Group.Join(s)
		rl.onClose = append(rl.onClose, func() { s.Group.Leave(s) })
	}
}

// Close says that the directive has left the configuration. Its open calls go on.
func (rl *Relay) Close() {
	for _, undo := range rl.onClose {
		undo()
	}
}

func (rl *Relay) retries() bool { return rl.supervisor != nil && !rl.dryRun }

// reveals reports whether some option looks for failures that the agent does not report.
func (rl *Relay) reveals() bool { return rl.stall != nil || rl.hidden != nil }

func (rl *Relay) routes() bool { return rl.isBalanced != nil && rl.isBalanced.Load() }

func (rl *Relay) storesTasks() bool { return rl.supervisor != nil && rl.supervisor.Group != nil }

// ServeHTTP hands a request to the handler for its kind, or straight to next if it is not A2A.
func (rl *Relay) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !rl.dryRun {
		takeOverRetries(r.Context())
	}
	if rl.webhook {
		return rl.serveWebhook(w, r, next)
	}
	if rl.cards.Matches(r) {
		if call, ok := dialects.PublicCard(r); ok {
			return rl.servePublicCard(w, r, next, call)
		}
	}
	if detected, ok := dialects.Detect(r); ok {
		return newCall(rl, w, r, next).handle(w, r, detected)
	}
	return passOn(w, r, next)
}

func (c *call) handle(w http.ResponseWriter, r *http.Request, detected a2a.Call) error {
	rl, next := c.relay, c.request.Next
	defer c.close()
	if rl.mustDecode(r, detected) {
		decoded := rl.newDecodedRequest()
		defer decoded.release()
		if known, err := decoded.decode(r, detected); err != nil {
			refuseUndecoded(c, w, known, err)
			return nil
		}
	}
	if !c.open(w, r, detected) {
		return c.request.PassOn()
	}
	if !c.recognize() || c.a2a.Operation.ReturnsCard() {
		c.request.Next = c.patchingCards(next)
	}
	if rl.deduper != nil {
		if isAnswered, err := deduplicate(c); isAnswered {
			return err
		}
	}
	if rl.dryRun {
		return (&dryRun{call: c}).serve(w)
	}
	return c.serve(c.newRun())
}

// passOn serves a request that is not A2A.
func passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	observe.NoCall(r.Context())
	return next.ServeHTTP(w, r)
}

// requestLimit is how much of a request is kept.
func (rl *Relay) requestLimit() int {
	if rl.retries() || rl.routes() || rl.deduper != nil && !rl.dryRun {
		return rl.maxBuffer
	}
	return min(frame.HoldLimit, rl.maxBuffer)
}

func (rl *Relay) newResponse(call *a2a.Call, status int, header http.Header) a2a.Response {
	return a2a.Response{
		Call: call, Status: status, Header: header, Classifier: rl.classifier, Progress: rl.resuming.Progress, Idempotent: rl.idempotent,
		Limits: frame.Limits{Hold: min(frame.HoldLimit, rl.maxBuffer), Max: rl.maxBuffer, Memory: rl.memory.Lease(frame.Allowance)},
	}
}
