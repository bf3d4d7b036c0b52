package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	caddycore "github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
)

// restReplica speaks 0.3 HTTP+JSON, which no Go SDK does. It has the tasks whose ids begin with its name, and another API under /api.
type restReplica struct {
	name, addr string
	calls      atomic.Int32
	isSick     atomic.Bool
}

func startRESTReplicas(t *testing.T) (a, b, c *restReplica) {
	a, b, c = &restReplica{name: "a"}, &restReplica{name: "b"}, &restReplica{name: "c"}
	for _, replica := range []*restReplica{a, b, c} {
		replica.addr = startMock(t, replica.serve)
	}
	return a, b, c
}

func (m *restReplica) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/health" {
		if m.isSick.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return
	}
	m.calls.Add(1)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Replica", m.name)
	body, _ := io.ReadAll(r.Body)
	task := `{"id":%q,"contextId":"talk-` + m.name + `","status":{"state":"TASK_STATE_WORKING"}}`
	switch id, _, _ := strings.Cut(path.Base(r.URL.Path), ":"); {
	case id == "missing":
		http.NotFound(w, r)
	case strings.HasPrefix(r.URL.Path, "/api/"):
		_, _ = fmt.Fprintf(w, `{"id":%q,"status":"open","got":%d}`, id, len(body))
	case id == "message":
		_, _ = fmt.Fprintf(w, `{"task":`+task+`}`, m.name+rand.Text())
	case strings.HasPrefix(id, m.name):
		_, _ = fmt.Fprintf(w, task, id)
	default:
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, `{"code":-32001,"message":"Task not found"}`)
	}
}

// servedBy returns the replica that answered a get of a task, or else the class of the error.
func servedBy(t *testing.T, url, taskID string) string {
	t.Helper()
	answer := do(t, "GET", url+"/v1/tasks/"+taskID, "")
	if answer.StatusCode == http.StatusOK {
		return answer.Header.Get("Replica")
	}
	return answer.outcome()
}

func TestAffinityOnOldHTTPJSONInProcess(t *testing.T) {
	t.Parallel()
	a, b, c := startRESTReplicas(t)
	// An upstream that is listed twice gets twice the work.
	proxy := inProcess(t, balancedSite("", "a2a round_robin", a.addr, a.addr, b.addr, c.addr))
	equal(t, "a task that none has", servedBy(t, proxy.url, "z1"), "invalid-request")
	equal(t, "calls to each", fmt.Sprint(a.calls.Load(), b.calls.Load(), c.calls.Load()), "1 1 1")
	equal(t, "a task that one has", servedBy(t, proxy.url, "c1"), "c")
	others := a.calls.Load() + b.calls.Load()
	for range 3 {
		equal(t, "a cancel", do(t, "POST", proxy.url+"/v1/tasks/c1:cancel", "{}").Header.Get("Replica"), "c")
		turn := `{"message":{"messageId":"m","contextId":"talk-c","role":"ROLE_USER","content":[{"text":"hello"}]}}`
		equal(t, "a later turn", do(t, "POST", proxy.url+"/v1/message:send", turn, "Content-Type", "application/json").Header.Get("Replica"), "c")
	}
	equal(t, "calls to the others", a.calls.Load()+b.calls.Load(), others)
}

func TestAffinityRepeatsASendOnlyAfterNotFoundInProcess(t *testing.T) {
	t.Parallel()
	a, _, _ := startRESTReplicas(t)
	const continued = `{"message":{"messageId":"m","taskId":"a1","role":"ROLE_USER","content":[{"text":"hello"}]}}`
	answersWith := func(status int) string {
		return startMock(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
	}
	for _, c := range []struct {
		name, first string
		sends       int32
	}{
		{"a refused connection", closedAddress(t), 1},
		{"429", answersWith(http.StatusTooManyRequests), 0},
		{"503", answersWith(http.StatusServiceUnavailable), 0},
		{"a web server's 404", answersWith(http.StatusNotFound), 0},
		{"a lost connection", startMock(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), 0},
	} {
		a.calls.Store(0)
		proxy := inProcess(t, balancedSite("", "a2a first", c.first, a.addr))
		do(t, "POST", proxy.url+"/v1/message:send", continued, "Content-Type", "application/json")
		equal(t, "sends to the next upstream after "+c.name, a.calls.Load(), c.sends)
	}
}

func TestAffinityLeavesOtherRequestsToTheFallback(t *testing.T) {
	t.Parallel()
	a, b, c := startRESTReplicas(t)
	proxy := startCaddy(t, balancedSite("", "a2a round_robin", a.addr, b.addr, c.addr))
	for _, request := range [][3]string{
		{"GET", "/api/page"}, {"GET", "/api/tasks/42"}, {"GET", "/api/tasks/missing"}, {"GET", "/.well-known/agent-card.json"},
		{"POST", "/api/orders", `{"item":"` + strings.Repeat("x", 1<<20) + `"}`},
	} {
		var replicas string
		for range 3 {
			answer := do(t, request[0], proxy.URL+request[1], request[2], "Content-Type", "application/json")
			replicas += answer.Header.Get("Replica")
			if strings.HasPrefix(request[1], "/api/") {
				equal(t, request[1], answer.body, do(t, request[0], "http://"+a.addr+request[1], request[2]).body)
			}
		}
		equal(t, request[1]+" went to", sortedText(replicas), "abc")
	}
	must(t, proxy.Exit(testContext(t)))
	equal(t, "warnings", len(proxy.Log.Find("used its fallback")), 0)
}

func TestAffinityWithoutTheDirectiveIsItsFallbackAndWarnsOnce(t *testing.T) {
	t.Parallel()
	a, b, c := startRESTReplicas(t)
	proxy := startCaddy(t, fmt.Sprintf(":{$PORT} {\nreverse_proxy %s %s %s {\n%s\n}\n}\n", a.addr, b.addr, c.addr, inTurn))
	var replicas string
	for range 6 {
		replicas += do(t, "GET", proxy.URL+"/v1/tasks/a1", "").Header.Get("Replica")
	}
	equal(t, "the gets went to", sortedText(replicas), "aabbcc")
	must(t, proxy.Exit(testContext(t)))
	equal(t, "warnings", len(proxy.Log.Find(`"level":"warn"`, "used its fallback")), 1)
}

func TestAffinityInADryRunAsksOneUpstreamAndChangesNoAnswer(t *testing.T) {
	t.Parallel()
	a, b, _ := startRESTReplicas(t)
	proxy := inProcess(t, balancedSite("dry_run", "a2a first", a.addr, b.addr))
	equal(t, "the answer", do(t, "GET", proxy.url+"/v1/tasks/b1", "").body, `{"code":-32001,"message":"Task not found"}`)
	do(t, "GET", proxy.url+"/v1/tasks/b1/pushNotificationConfigs", "")
	equal(t, "calls to each", fmt.Sprint(a.calls.Load(), b.calls.Load()), "2 0")
}

func TestAffinityHeedsActiveHealthChecks(t *testing.T) {
	t.Parallel()
	a, b, c := startRESTReplicas(t)
	proxy := startCaddy(t, balancedSite("", "a2a first\nhealth_uri /health\nhealth_interval 50ms", a.addr, b.addr, c.addr))
	equal(t, "while all is well", servedBy(t, proxy.URL, "b1"), "b")
	b.isSick.Store(true)
	for ctx := testContext(t); servedBy(t, proxy.URL, "b1") == "b"; {
		must(t, ctx.Err())
	}
	calls := b.calls.Load()
	equal(t, "a known task", servedBy(t, proxy.URL, "b1"), "transient")
	equal(t, "an unknown one", servedBy(t, proxy.URL, "b2"), "transient")
	equal(t, "another replica's", servedBy(t, proxy.URL, "c1"), "c")
	equal(t, "calls to the sick replica", b.calls.Load(), calls)
	b.isSick.Store(false)
	for ctx := testContext(t); servedBy(t, proxy.URL, "b2") != "b"; {
		must(t, ctx.Err())
	}
}

// listedUpstreams is a source of dynamic upstreams. Each lookup takes the next of its lists, and the last is kept.
type listedUpstreams struct{}

var upstreamLists struct {
	sync.Mutex
	next [][]*restReplica
}

func init() { caddycore.RegisterModule(listedUpstreams{}) }

func (listedUpstreams) CaddyModule() caddycore.ModuleInfo {
	return caddycore.ModuleInfo{ID: "http.reverse_proxy.upstreams.listed", New: func() caddycore.Module { return new(listedUpstreams) }}
}

func (listedUpstreams) UnmarshalCaddyfile(*caddyfile.Dispenser) error { return nil }

func (listedUpstreams) GetUpstreams(*http.Request) (pool []*reverseproxy.Upstream, _ error) {
	upstreamLists.Lock()
	defer upstreamLists.Unlock()
	for _, replica := range upstreamLists.next[0] {
		pool = append(pool, &reverseproxy.Upstream{Dial: replica.addr})
	}
	if len(upstreamLists.next) > 1 {
		upstreamLists.next = upstreamLists.next[1:]
	}
	return pool, nil
}

func TestAffinityFollowsDynamicUpstreamsInProcess(t *testing.T) {
	t.Parallel()
	a, b, c := startRESTReplicas(t)
	proxy := inProcess(t, balancedSite("", "a2a first\ndynamic listed"))
	list := func(next ...[]*restReplica) {
		upstreamLists.Lock()
		defer upstreamLists.Unlock()
		upstreamLists.next = next
	}
	list([]*restReplica{a, b, c}, []*restReplica{b, c})
	equal(t, "with a pool that shrinks in the search", servedBy(t, proxy.url, "c1"), "c")
	list([]*restReplica{b, a, c})
	equal(t, "in another order", servedBy(t, proxy.url, "c1"), "c")
	equal(t, "calls to each", fmt.Sprint(a.calls.Load(), b.calls.Load(), c.calls.Load()), "1 1 2")
	list([]*restReplica{a, b})
	equal(t, "once its upstream has left", servedBy(t, proxy.url, "c1"), "invalid-request")
	list(nil)
	equal(t, "with none", servedBy(t, proxy.url, "c1"), "transient")
}
