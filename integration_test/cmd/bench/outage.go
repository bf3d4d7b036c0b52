package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const (
	outageStreams = 1000
	outageLength  = 20 * time.Second
	// A run takes healthyRunTime and is silent until its end, or fails after failingRunTime.
	healthyRunTime, failingRunTime = 12 * time.Second, 200 * time.Millisecond
	restartGoal                    = 40 * time.Second
	rateLimited                    = `"status":{"state":"TASK_STATE_FAILED","message":{"messageId":"f","role":"ROLE_AGENT","parts":[{"text":"Rate limit reached."}]}}`
)

// failingAgent fails each run that begins in the outage, which starts with its first.
type failingAgent struct {
	ends       func() time.Time
	failedRuns atomic.Int64
	mu         sync.Mutex
	// restarts has how long after the outage each healthy run began.
	restarts []time.Duration
}

func (a *failingAgent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	takes := failingRunTime
	status := rateLimited
	if late := time.Since(a.ends()); late < 0 {
		a.failedRuns.Add(1)
	} else {
		takes = healthyRunTime
		status = completed
		a.mu.Lock()
		a.restarts = append(a.restarts, late)
		a.mu.Unlock()
	}
	id := rand.Text()
	contextID := rand.Text()
	emit(w, event(fmt.Sprintf(`{"task":{"id":%q,"contextId":%q,%s}}`, id, contextID, working)))
	select {
	case <-time.After(takes):
		emit(w, event(fmt.Sprintf(`{"statusUpdate":{"taskId":%q,"contextId":%q,%s}}`, id, contextID, status)))
	case <-r.Context().Done():
	}
}

// outage sends many streams at once to an agent that is failing, behind recover with its defaults.
func (b bench) outage(ctx context.Context) error {
	agent := &failingAgent{ends: sync.OnceValue(func() time.Time { return time.Now().Add(outageLength) })}
	server := httptest.NewServer(agent)
	defer server.Close()
	proxy, err := caddy.Start(ctx, b.binary, fmt.Sprintf(":{$PORT} {\n%s\nreverse_proxy %s\n}", recovery.directive(), server.Listener.Addr()))
	if err != nil {
		return err
	}
	defer proxy.Stop()

	var completions atomic.Int64
	var callers sync.WaitGroup
	for range outageStreams {
		callers.Go(func() {
			if completes(ctx, proxy.URL) {
				completions.Add(1)
			}
		})
	}
	callers.Wait()

	slices.Sort(agent.restarts)
	inTime, _ := slices.BinarySearch(agent.restarts, restartGoal)
	fmt.Printf("\n%d streams with %v runs, sent into an outage of %v\n", outageStreams, healthyRunTime, outageLength)
	fmt.Printf("%-44s %9d\n", "completed", completions.Load())
	fmt.Printf("%-44s %9d\n", fmt.Sprint("restarted within ", restartGoal, " of its end"), inTime)
	fmt.Printf("%-44s %9.2f\n", "runs for each during it", float64(agent.failedRuns.Load())/outageStreams)
	if count := len(agent.restarts); count > 0 {
		fmt.Printf("%-44s %7.1f s\n", "the last restart, after its end", agent.restarts[count-1].Seconds())
	}
	return ctx.Err()
}

func completes(ctx context.Context, url string) bool {
	const send = `{"jsonrpc":"2.0","id":1,"method":"SendStreamingMessage","params":{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"Go."}]}}}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(send))
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return err == nil && strings.Contains(string(body), "TASK_STATE_COMPLETED")
}
