package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const (
	idleStreams = 2000
	// A large send is just within the default max_buffer.
	largeSends, largeSendSize = 200, 4_000_000
)

func (b bench) memory(ctx context.Context) error {
	fmt.Printf("\n%-44s %12s %12s %12s\n", "peak growth of the process", "plain", "a2a_failure", "with retry")
	for _, c := range []struct {
		name string
		load func(context.Context, *caddy.Process, string) error
	}{
		{"one 300 MB failed task, status last", large("status-last/300", 1)},
		{"a stream with one 100 MB event", large("event/100", 1)},
		{"sixteen 30 MB at once, status last", large("status-last/30", 16)},
		{"sixteen 30 MB at once, failed status first", large("status-first/30", 16)},
		{"a 300 MB answer that is not read", b.unread},
		{"2,000 idle streams", idle},
		{"200 sends of 4 MB at once, all failing", b.simultaneousSends},
	} {
		var growth [3]float64
		for i, directive := range []string{plain, bare.directive(), retry.directive()} {
			var err error
			growth[i], err = b.growth(ctx, directive, c.load)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		fmt.Printf("%-44s %9.1f MB %9.1f MB %9.1f MB\n", c.name, growth[0], growth[1], growth[2])
	}
	var heap [3]float64
	for i, directive := range []string{plain, bare.directive(), retry.directive()} {
		var err error
		heap[i], err = b.idleHeap(ctx, directive)
		if err != nil {
			return fmt.Errorf("idle streams after large sends: %w", err)
		}
	}
	fmt.Printf("\nlive heap\n%-44s %9.1f MB %9.1f MB %9.1f MB\n", "200 idle streams that began with 4 MB", heap[0], heap[1], heap[2])
	return nil
}

func (b bench) growth(ctx context.Context, directive string, load func(context.Context, *caddy.Process, string) error) (float64, error) {
	proxy, err := b.start(ctx, directive)
	if err != nil {
		return 0, err
	}
	defer proxy.Stop()
	// The first call maps code and builds tables, which is no cost of the load.
	if err := fetchFailure(ctx, proxy.URL+"/failed", "", directive); err != nil {
		return 0, err
	}
	before := resident(proxy, "VmRSS")
	err = load(ctx, proxy, directive)
	return resident(proxy, "VmHWM") - before, err
}

// large fetches failed tasks at once, and fails if the module leaves one without its class.
func large(path string, callers int) func(context.Context, *caddy.Process, string) error {
	return func(ctx context.Context, proxy *caddy.Process, directive string) error {
		return atOnce(callers, func(int) error { return fetchFailure(ctx, proxy.URL+"/large/"+path, "", directive) })
	}
}

func atOnce(callers int, call func(caller int) error) error {
	errs := make([]error, callers)
	var group sync.WaitGroup
	for i := range callers {
		group.Go(func() { errs[i] = call(i) })
	}
	group.Wait()
	return errors.Join(errs...)
}

func fetchFailure(ctx context.Context, url, attachment, directive string) error {
	body, err := postWith(ctx, url, attachment)
	if err != nil {
		return err
	}
	var seen classFinder
	_, err = io.Copy(&seen, body)
	if err == nil && seen.found != (directive != plain) {
		err = errors.New("the answer was not classified")
	}
	return errors.Join(err, body.Close())
}

// simultaneousSends has the agent answer only once it has every send, so that all are in flight together.
func (b bench) simultaneousSends(ctx context.Context, proxy *caddy.Process, directive string) error {
	attachment := strings.Repeat("x", largeSendSize)
	b.agent.expected.Add(largeSends)
	return atOnce(largeSends, func(int) error { return fetchFailure(ctx, proxy.URL+"/together", attachment, directive) })
}

// idleHeap returns how far the live heap has grown, in MB, while streams that began with large sends are idle.
func (b bench) idleHeap(ctx context.Context, directive string) (float64, error) {
	proxy, err := b.start(ctx, directive)
	if err != nil {
		return 0, err
	}
	defer proxy.Stop()
	before, err := proxy.LiveHeap(ctx)
	if err != nil {
		return 0, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	attachment := strings.Repeat("x", largeSendSize)
	err = atOnce(largeSends, func(int) error {
		body, err := postWith(ctx, proxy.URL+"/idle", attachment)
		if err == nil {
			_, err = io.ReadFull(body, make([]byte, len(submittedEvent+chunkEvent)))
		}
		return err
	})
	after, heapErr := proxy.LiveHeap(ctx)
	return (after - before) / 1e6, errors.Join(err, heapErr)
}

// classFinder looks for the class without keeping the answer.
type classFinder struct {
	tail  []byte
	found bool
}

func (f *classFinder) Write(p []byte) (int, error) {
	const class = `"a2a-rust.com/failure":"budget-exhausted"`
	f.tail = append(f.tail, p...)
	f.found = f.found || bytes.Contains(f.tail, []byte(class))
	f.tail = append(f.tail[:0], f.tail[max(0, len(f.tail)-len(class)):]...)
	return len(p), nil
}

// unread shows that a caller who does not read stops the agent, rather than filling a buffer.
func (b bench) unread(ctx context.Context, proxy *caddy.Process, _ string) error {
	start := b.agent.sent.Load()
	body, err := post(ctx, proxy.URL+"/large/status-last/300")
	if err != nil {
		return err
	}
	time.Sleep(time.Second) // long enough to send it all, were nothing in the way
	if sent := b.agent.sent.Load() - start; sent > 50e6 {
		err = fmt.Errorf("the agent was let send %d bytes", sent)
	}
	return errors.Join(err, body.Close())
}

func idle(ctx context.Context, proxy *caddy.Process, _ string) error {
	for range idleStreams {
		body, err := post(ctx, proxy.URL+"/idle")
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		if _, err := io.ReadFull(body, make([]byte, len(submittedEvent+chunkEvent))); err != nil {
			return err
		}
	}
	return nil
}
