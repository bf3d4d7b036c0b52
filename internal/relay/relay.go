// Package relay sees a request through from start to end. [Relay.ServeHTTP] detects
// what it is, and call.serve has the steps of a call.
package relay

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/certmagic"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/dialects"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/resume"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

// Relay serves the requests of one directive.
type Relay struct {
	classifier *classify.Classifier
	cards      *cardpatch.Handler
	observer   *observe.Observer
	memory     *memory.Pool
	deadline   time.Duration
	// patience is zero if streams are not resumed.
	patience   time.Duration
	resuming   resume.Options
	maxBuffer  int
	dryRun     bool
	webhook    bool
	idempotent bool
	// retries is nil if there are to be none.
	retries *retrySettings
	// rehearsed stands in for retries in a dry run.
	rehearsed *retrySettings
	// recovers says that recover is configured. tasks is nil all the same in a dry run.
	recovers bool
	tasks    *task.Store
	streams  *sync.Map
}

// New returns the Relay for a configuration. The budget may be older than it.
func New(c *config.Config, observer *observe.Observer, budget *Budget, storage certmagic.Storage) (*Relay, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	rl := &Relay{
		observer: observer, maxBuffer: c.BufferLimit(), dryRun: c.DryRun, webhook: c.Webhook, idempotent: c.Retry != nil && c.Retry.Idempotent,
		patience: c.ResumePatience(),
		memory:   &memory.Pool{Used: &budget.heldBytes, Limit: c.MemoryLimit(), Gauge: observer.HeldBytes()},
	}
	rl.cards = &cardpatch.Handler{MaxBuffer: rl.maxBuffer, Memory: rl.memory, DryRun: c.DryRun, Warn: observer.WarnOnce}
	var err error
	if rl.classifier, err = c.Classifier(); err != nil {
		return nil, err
	}
	if rl.cards.Patcher, err = c.Card.Patcher(); err != nil {
		return nil, err
	}
	if c.Card != nil {
		rl.cards.Paths = c.Card.Paths
	}
	if c.LogUnclassified {
		observer.SampleUnclassified()
	}
	if c.Retry != nil {
		rl.retries = &retrySettings{policy: c.Retry.Policy(), hold: c.Retry.HoldTime(), budget: &budget.retries}
		rl.retries.percent, rl.retries.floor = c.Retry.Budget()
		if !rl.retries.policy.CanWait() {
			observer.WarnOnce("nothing will be retried, because the first backoff is too long for max_wait")
		}
	}
	rl.recovers = c.Retry != nil && c.Retry.Recover != nil
	if rl.resuming = (resume.Options{MaxTask: rl.maxBuffer, Memory: rl.memory}); rl.recovers {
		if rl.resuming.Progress, err = c.Retry.Recover.ProgressPatterns(); err != nil {
			return nil, err
		}
	}
	if c.DryRun {
		rl.retries, rl.rehearsed = nil, rl.retries
		return rl, nil
	}
	if rl.deadline = time.Duration(c.Deadline); rl.recovers {
		rl.streams, rl.tasks = &budget.streams, task.NewStore(task.Options{
			Storage: storage, Name: c.AgentName(), Secret: c.Retry.Recover.Secret, Keep: c.Retry.Recover.KeepTime(),
			Memory: &budget.sends, Pool: rl.memory, OnFault: observer.StorageFault,
		})
	}
	return rl, nil
}

// StartSweeping removes expired records, if there are any to keep, until ctx ends.
func (rl *Relay) StartSweeping(ctx context.Context) {
	if rl.tasks != nil {
		go rl.tasks.SweepRegularly(ctx)
	}
}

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
		return rl.serveCall(w, r, next, detected)
	}
	return passOn(w, r, next)
}

func (rl *Relay) serveCall(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, detected a2a.Call) error {
	c := &call{relay: rl, ctx: r.Context(), started: time.Now()}
	c.keepAlive.call = c
	c.request.Init(w, r, next)
	c.reply.Init(w, &c.a2a)
	c.record.Begin(c.ctx, rl.observer)
	defer c.close()
	if !c.open(w, r, detected) {
		return c.request.PassOn()
	}
	if !c.recognise() || c.a2a.Operation.ReturnsCard() {
		c.request.Next = c.patchingCards(next)
	}
	if rl.dryRun {
		return c.watch(w)
	}
	return c.serve()
}

// close runs after a panic too, so that no timer outlives the response.
func (c *call) close() {
	c.request.Lock()
	c.keepAlive.stop()
	c.lingerIfUnfinished()
	c.request.Unlock()
	if c.recovery != nil {
		_ = c.endOwnRecovery(false) // The store has logged and counted the fault.
	}
	if c.task.seen != nil {
		c.task.seen.Release()
	}
	c.keptMemory.Release()
	c.request.Body.End()
	c.intake.close()
	c.record.End()
}

// passOn serves a request that is not A2A.
func passOn(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	observe.NoCall(r.Context())
	return next.ServeHTTP(w, r)
}

// requestLimit is how much of a request is kept.
func (rl *Relay) requestLimit() int {
	if rl.retries != nil {
		return rl.maxBuffer
	}
	return min(frame.HoldLimit, rl.maxBuffer)
}

func (rl *Relay) newResponse(call *a2a.Call, status int, header http.Header) a2a.Response {
	return a2a.Response{
		Call: call, Status: status, Header: header, Classifier: rl.classifier, Idempotent: rl.idempotent,
		Limits: frame.Limits{Hold: min(frame.HoldLimit, rl.maxBuffer), Max: rl.maxBuffer, Memory: rl.memory.Lease(frame.Allowance)},
	}
}
