//go:build soak

package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

var soakTime = flag.Duration("soak", 3*time.Minute, "how long the soak test runs")

// soak is mixed traffic under faults.
type soak struct {
	*testing.T
	proxy *caddy.Process
	mock  *mockAgent
	// agent is only asked for its runs, at the address that each restart takes over.
	agent *agent.Process
	// faults is odd while one is being made. A call that overlaps none must go exactly to plan.
	faults                       atomic.Int64
	calls, undisturbed, departed atomic.Int64
	// recoveredStreams and recoveredPolls count the tasks that succeeded in a second run.
	recoveredStreams, recoveredPolls atomic.Int64
}

// route is one way for a caller to reach the proxy.
type route struct {
	url    string
	client *http.Client
}

func TestSoak(t *testing.T) {
	process := startAgent(t, newestSDK)
	s := &soak{T: t, mock: startMockAgent(t), agent: process}
	tlsLine, tlsConfig := tlsDirective(t)
	const pacing = "backoff 1ms 4ms\nbudget 1000% 1000"
	body := fmt.Sprintf(`encode gzip
handle_path /recover/* {
	a2a_failure {
		%[2]s
	}
	reverse_proxy %[3]s
}
handle {
	a2a_failure {
		max_buffer 1MiB
		%[1]s
	}
	handle_path /real/* {
		reverse_proxy %[3]s
	}
	reverse_proxy %[4]s
}
`, retryBlock(pacing), retryBlock(pacing+"\nrecover {\nsecret "+strconv.Quote(clusterSecret)+"\n}"), process.HTTP, s.mock.addr)
	config := ":{$PORT} {\n" + body + "}\n:{$PORT2} {\n" + tlsLine + "\n" + body + "}"
	s.proxy = startCaddy(t, config)
	routes := []route{
		{s.proxy.URL, &http.Client{Transport: &http.Transport{}}},
		{"https://" + s.proxy.Addr2, &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig.Clone()}}},
		{"https://" + s.proxy.Addr2, &http.Client{Transport: &http.Transport{TLSClientConfig: tlsConfig.Clone(), ForceAttemptHTTP2: true}}},
	}
	for _, r := range routes { // TLS, HTTP/2 and the rules build their tables on first use.
		s.mockCall(rand.New(rand.NewPCG(0, 0)), r, "mark-first.")
		r.client.CloseIdleConnections()
	}
	goroutines, _ := s.usage()

	// Go keeps the memory of as many goroutines as it has ever had, so only the heap's growth after a first load shows a leak.
	_, heap := s.loadAndRest(process, routes, config, *soakTime/3, goroutines)
	goroutinesAfter, heapAfter := s.loadAndRest(startAgentAt(t, newestSDK, process.HTTP), routes, config, *soakTime*2/3, goroutines)
	t.Logf("%d calls, of which %d overlapped no fault and %d were left; %d faults; goroutines %.0f to %.0f; heap %.1f to %.1f MB",
		s.calls.Load(), s.undisturbed.Load(), s.departed.Load(), s.faults.Load()/2, goroutines, goroutinesAfter, heap, heapAfter)
	equal(t, "many calls were held to the plan", s.undisturbed.Load() > s.calls.Load()/5, true)
	t.Logf("%d streams and %d polled tasks were recovered", s.recoveredStreams.Load(), s.recoveredPolls.Load())
	equal(t, "streams and polled tasks were recovered", s.recoveredStreams.Load() > 0 && s.recoveredPolls.Load() > 0, true)
	equal(t, "goroutines are back", goroutinesAfter <= goroutines, true)
	equal(t, "the heap is back, within 2 MB", heapAfter <= heap+2, true)
}

// loadAndRest makes calls and faults, kills the agent, and returns Caddy's usage once it is idle.
func (s *soak) loadAndRest(process *agent.Process, routes []route, config string, duration time.Duration, restingGoroutines float64) (goroutines, heap float64) {
	earlier := s.calls.Load()
	running, stop := context.WithTimeout(s.Context(), duration)
	defer stop()
	var callers sync.WaitGroup
	for worker := range 9 {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(worker), 1))
			for i := 0; running.Err() == nil && !s.Failed(); i++ {
				switch r, mark := routes[worker%3], fmt.Sprintf("mark-%d-%d-%d.", earlier, worker, i); i % 10 {
				case 0, 5:
					s.realCall(r, mark)
				case 3:
					s.recoveredStream(random, r, mark)
				case 8:
					s.recoveredPoll(random, r, mark)
				default:
					s.mockCall(random, r, mark)
				}
			}
		})
	}
	ticks := time.Tick(2 * time.Second)
	for round := 0; running.Err() == nil && !s.Failed(); round++ {
		<-ticks
		s.faults.Add(1)
		switch round % 3 {
		case 0:
			s.mock.server.CloseClientConnections()
		case 1:
			process.Kill()
			process = startAgentAt(s.T, newestSDK, process.HTTP)
		default:
			must(s, s.proxy.Reload(testContext(s), config))
		}
		<-time.After(750 * time.Millisecond) // After a reload, net/http closes idle connections for up to 500 ms.
		s.faults.Add(1)
	}
	callers.Wait()
	if lines := s.proxy.Log.Find(`"level":"error"`); s.Failed() {
		s.Logf("Caddy's last errors:\n%s", strings.Join(lines[max(0, len(lines)-20):], "\n"))
	}

	for _, r := range routes {
		r.client.CloseIdleConnections()
	}
	s.mock.server.CloseClientConnections()
	process.Kill()
	goroutines, heap = s.usage()
	for tries := 0; goroutines > restingGoroutines && tries < 10; tries++ {
		<-ticks
		goroutines, heap = s.usage()
	}
	return goroutines, heap
}

// usage returns Caddy's goroutines, and its live heap in MB.
func (s *soak) usage() (goroutines, heap float64) {
	goroutines, err := s.proxy.Metric(s.Context(), "go_goroutines")
	must(s, err)
	var profile string
	for range 2 { // A pool lets go at the second collection.
		profile, err = s.proxy.Admin(s.Context(), "/debug/pprof/heap?gc=1&debug=1")
		must(s, err)
	}
	_, figure, _ := strings.Cut(profile, "# HeapAlloc = ")
	_, err = fmt.Sscan(figure, &heap)
	must(s, err)
	return goroutines, heap / 1e6
}

// send reports whether the call overlapped no fault. No answer may carry another call's mark.
func (s *soak) send(r route, request *http.Request, mark string) (answer reply, undisturbed bool) {
	before := s.faults.Load()
	answer = fetch(r.client, request)
	undisturbed = before%2 == 0 && s.faults.Load() == before && request.Context().Err() == nil
	if s.calls.Add(1); undisturbed {
		s.undisturbed.Add(1)
	}
	if answer.err == nil && strings.Count(answer.body, "mark-") != strings.Count(answer.body, mark) {
		s.Errorf("%s got someone else's answer: %.500s", mark, answer.body)
	}
	return answer, undisturbed
}

// sometimesLeave returns a context that ends within 20 ms for one caller in ten.
func (s *soak) sometimesLeave(ctx context.Context, random *rand.Rand) (context.Context, context.CancelFunc) {
	if random.IntN(10) > 0 {
		return context.WithCancel(ctx)
	}
	s.departed.Add(1)
	return context.WithTimeout(ctx, time.Duration(random.IntN(20))*time.Millisecond)
}

func (s *soak) mockCall(random *rand.Rand, r route, mark string) {
	e := exchange{dialect: []dialect{jsonRPC, rest}[random.IntN(2)], operation: bothSends[random.IntN(2)], headers: activated}
	for range random.IntN(3) {
		e.steps = append(e.steps, []step{rateLimit, refuses, throws(rateLimited)}[random.IntN(3)])
	}
	history := `,"history":[{"role":"ROLE_USER","parts":[{"text":"` + mark + strings.Repeat("x", []int{0, 0, 0, 70_000, 1_500_000}[random.IntN(5)]) + mark + `"}]}]`
	want, last := "budget-exhausted", failsWith(outOfCredit, history)
	if random.IntN(3) > 0 {
		want, last = "success", func(t turn) { t.end(`{"state":"TASK_STATE_COMPLETED"}`, history) }
	}
	e.steps = append(e.steps, last)
	request, received := s.mock.prepare(s, r.url, e)
	ctx, leave := s.sometimesLeave(request.Context(), random)
	defer leave()

	answer, undisturbed := s.send(r, request.WithContext(ctx), mark)
	attempts, _ := strconv.Atoi(answer.Header.Get("Failure-Attempts"))
	executions := len(received())
	switch {
	case executions > len(e.steps), answer.err == nil && executions > max(attempts, 1):
		s.Errorf("%s ran %d times, in %d attempts", mark, executions, attempts)
	case undisturbed:
		got := fmt.Sprint(answer.err, answer.outcome(), strings.Count(answer.body, mark), executions, max(attempts, 1))
		equal(s, mark, got, fmt.Sprint(nil, want, 2, len(e.steps), len(e.steps)))
	}
}

func (s *soak) realCall(r route, mark string) {
	request := newRequest(s.Context(), "POST", r.url+"/real/rpc", modernSend(mark, "once fail overloaded"), modernHeaders...)
	if answer, undisturbed := s.send(r, request, mark); undisturbed {
		equal(s, mark, fmt.Sprint(answer.outcome(), answer.Header.Get("Failure-Attempts"), strings.Contains(answer.body, mark)), "success2true")
	}
}

// recoveredStream fails after its caller has the task's id.
func (s *soak) recoveredStream(random *rand.Rand, r route, mark string) {
	ctx, leave := s.sometimesLeave(s.Context(), random)
	defer leave()
	before := s.faults.Load()
	body := strings.Replace(modernSend(mark, "once fail overloaded"), "SendMessage", "SendStreamingMessage", 1)
	answer, undisturbed := s.send(r, newRequest(ctx, "POST", r.url+"/recover/rpc", body, modernHeaders...), mark)
	if s.ranTwice(mark, answer, undisturbed, before) {
		s.recoveredStreams.Add(1)
	}
	ids := map[string]bool{}
	for _, match := range taskIDMember.FindAllStringSubmatch(answer.body, -1) {
		ids[match[1]] = true
	}
	if len(ids) > 1 || undisturbed && len(ids) == 0 {
		s.Errorf("%s saw %d task ids: %s", mark, len(ids), answer.body)
	}
}

var taskIDMember = regexp.MustCompile(`"(?:id|taskId)":"([^"]+)"`)

// recoveredPoll follows a non-blocking send with gets, until the task ends or a call fails.
func (s *soak) recoveredPoll(random *rand.Rand, r route, mark string) {
	bounded, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	ctx, leave := s.sometimesLeave(bounded, random)
	defer leave()
	before, url := s.faults.Load(), r.url+"/recover"
	answer, undisturbed := s.send(r, newRequest(ctx, "POST", url+"/rpc", nonBlockingSend(mark, "once fail overloaded"), modernHeaders...), mark)
	publicID, state := taskOfAnswer(answer)
	for ticks := time.Tick(5 * time.Millisecond); isUnderWay(state); <-ticks {
		var shownID string
		answer, undisturbed = s.send(r, pollRequest(ctx, url, publicID), mark)
		if shownID, state = taskOfAnswer(answer); state != "" {
			equal(s, mark+" task id", shownID, publicID)
		}
	}
	equal(s, mark+" was polled for a minute", bounded.Err() != nil, false)
	if s.ranTwice(mark, answer, undisturbed, before) {
		s.recoveredPolls.Add(1)
	}
}

// ranTwice checks the last answer about a message that fails once. faultsBefore is from when it was sent.
func (s *soak) ranTwice(mark string, answer reply, undisturbed bool, faultsBefore int64) bool {
	executions, err := s.agent.Runs(s.Context(), mark)
	if executions > 2 {
		s.Errorf("%s ran %d times", mark, executions)
	}
	if undisturbed && s.faults.Load() == faultsBefore {
		equal(s, mark, fmt.Sprint(answer.err, err, answer.outcome(), executions), fmt.Sprint(nil, nil, "success", 2))
	}
	return executions == 2 && answer.outcome() == "success"
}
