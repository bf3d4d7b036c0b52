package directive

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/tasktest"
)

// This file has the simulation's replicas, and the faults that they meet.

var errInjected = errors.New("an injected fault")

// hazards are the chances of a death and of a storage fault, at each step.
type hazards struct{ death, fault float64 }

// cluster is three replicas on one storage, in front of one agent.
type cluster struct {
	t       *testing.T
	config  config.Config
	storage tasktest.Store
	agent   fakeAgent

	seed uint64

	mu       sync.Mutex
	hazards  hazards
	replicas [3]*process
	deaths   int
	faults   int
}

// chance returns a number in [0, 1) that depends only on the seed, the time and what it is for.
// A shared generator would depend on the order in which goroutines that wake together run.
func (c *cluster) chance(purpose string) float64 {
	sum := sha256.Sum256(fmt.Append(nil, c.seed, time.Now().UnixNano(), purpose))
	return float64(binary.LittleEndian.Uint64(sum[:])>>11) / (1 << 53)
}

func (c *cluster) intN(n int, purpose string) int { return int(c.chance(purpose) * float64(n)) }

func (c *cluster) upTo(most time.Duration, purpose string) time.Duration {
	return 1 + time.Duration(c.chance(purpose)*float64(most))
}

// strikes reports whether a hazard comes about, and counts it.
func (c *cluster) strikes(chance *float64, count *int, purpose string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chance(purpose) >= *chance {
		return false
	}
	*count++
	return true
}

func (c *cluster) calm() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hazards = hazards{}
}

// pick returns a replica, restarted if it had died, and now and then reloaded.
func (c *cluster) pick(home int) (*process, *Directive) {
	c.mu.Lock()
	defer c.mu.Unlock()
	slot := &c.replicas[c.intN(len(c.replicas), "replica")]
	// Without a secret only the replica that took a send can run it again, so most calls go there.
	if c.config.Recovers() && c.config.Retry.Recover.Secret == "" && c.intN(5, "home") > 0 {
		slot = &c.replicas[home%len(c.replicas)]
	}
	if *slot == nil || (*slot).isDead() {
		*slot = &process{Store: &c.storage, cluster: c}
		(*slot).around = newDependencies(c.t, *slot, zap.NewNop())
		(*slot).life, (*slot).end = context.WithCancel(c.t.Context())
	}
	p := *slot
	if old := p.relay; old == nil || c.intN(50, "reload") == 0 {
		p.relay = newRelayIn(c.t, c.config, p.around)
		if s := p.relay.supervisor; s != nil {
			s.Jitter = func(publicID string) float64 { return c.chance("jitter" + publicID) }
		}
		if old != nil {
			old.Close()
		}
	}
	return p, p.relay
}

// process is a replica from its start to its death, and the storage as it sees it.
type process struct {
	task.Store
	cluster *cluster
	around  Dependencies
	relay   *Directive
	life    context.Context
	end     context.CancelFunc
}

func (p *process) isDead() bool { return p.life.Err() != nil }

// survives may kill the process.
func (p *process) survives(j *job) bool {
	if c := p.cluster; !p.isDead() && c.strikes(&c.hazards.death, &c.deaths, "death") {
		j.note("its replica dies")
		p.end()
	}
	return !p.isDead()
}

// step makes one call to the store, and returns when that is done or ctx has ended. The call may still take effect then.
func (p *process) step(ctx context.Context, what string, call func(context.Context) error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() { done <- p.travelToStore(context.WithoutCancel(ctx), what, call) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// travelToStore makes a call that may be slow, hang, fail, or take effect and report a failure.
func (p *process) travelToStore(ctx context.Context, what string, call func(context.Context) error) error {
	c, j := p.cluster, ctx.Value(jobKey{}).(*job)
	var failsBefore, failsAfter bool
	purpose := j.messageID + what
	delay := c.upTo(20*time.Millisecond, purpose)
	if c.strikes(&c.hazards.fault, &c.faults, purpose+"fault") {
		failsBefore, failsAfter = c.intN(3, purpose+"before") == 0, c.intN(2, purpose+"after") == 0
		if !failsBefore && !failsAfter || c.intN(4, purpose+"slow") == 0 {
			delay = time.Second + c.upTo(5*time.Second, purpose)
		}
	}
	// If this were under a request's mutex, a keep-alive would wait for that, and stop synctest's clock for good.
	time.Sleep(delay)
	if !p.survives(j) || failsBefore {
		j.note(what + " fails")
		return errInjected
	}
	err := call(ctx)
	if !p.survives(j) || failsAfter {
		j.note(what + " is done, but reports a failure")
		return errInjected
	}
	return err
}

// tokens are random, and would differ in a replay.
var tokens = regexp.MustCompile(`"(claimant|stopper|owner)":"[A-Z2-7]+",`)

func kindOf(key string) string { return path.Base(path.Dir(key)) }

func (p *process) Get(ctx context.Context, key task.Key) ([]byte, error) {
	var value []byte
	if err := p.step(ctx, "a load from "+string(key.Kind), func(ctx context.Context) (err error) {
		value, err = p.Store.Get(ctx, key)
		return err
	}); err != nil {
		return nil, err
	}
	return value, nil
}

func (p *process) Swap(ctx context.Context, key task.Key, old []byte, item task.Item) (bool, error) {
	var isSwapped bool
	err := p.step(ctx, "a store in "+string(key.Kind), func(ctx context.Context) (err error) {
		isSwapped, err = p.Store.Swap(ctx, key, old, item)
		if isSwapped && key.Kind == task.Records {
			ctx.Value(jobKey{}).(*job).note("stores " + tokens.ReplaceAllString(string(item.Value), ""))
		}
		return err
	})
	return err == nil && isSwapped, err
}

func (p *process) Delete(ctx context.Context, key task.Key) (bool, error) {
	var existed bool
	err := p.step(ctx, "a delete from "+string(key.Kind), func(ctx context.Context) (err error) {
		existed, err = p.Store.Delete(ctx, key)
		return err
	})
	return err == nil && existed, err
}

// network is the way to the agent. A request that has left arrives even if its process dies.
func (p *process) network(j *job) caddyhttp.HandlerFunc {
	// Each call has its own delays, so that two which hear of one event do not go on in step.
	c, call := p.cluster, fmt.Sprint(j.messageID, time.Since(j.started))
	travel := func() {
		if c.intN(10, call+"far") == 0 {
			time.Sleep(c.upTo(3*time.Second, call))
		}
		time.Sleep(c.upTo(50*time.Millisecond, call))
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		if !p.survives(j) {
			return caddyhttp.Error(http.StatusBadGateway, errInjected)
		}
		if travel(); c.intN(30, "refusal") == 0 {
			return responds(http.StatusServiceUnavailable, "1", "")(w, r)
		}
		return c.agent.serve(w, r, func() bool {
			travel()
			return p.survives(j) && c.intN(50, "cut") != 0
		})
	}
}
