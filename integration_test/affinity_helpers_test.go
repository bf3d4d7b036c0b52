package integration

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

// agentPool is the replicas of one agent, which share nothing.
type agentPool []*agent.Process

func startAgentPool(t *testing.T, sdk string) agentPool {
	return agentPool{startAgent(t, sdk), startAgent(t, sdk), startAgent(t, sdk)}
}

// caddyfile has the directive with its options, and these lines in each reverse_proxy.
func (p agentPool) caddyfile(options, balancing string) string {
	var plain, grpc string
	for _, replica := range p {
		plain, grpc = plain+" "+replica.HTTP, grpc+" h2c://"+replica.GRPC
	}
	return fmt.Sprintf(`{
	debug
	servers {
		protocols h1 h2c
	}
}
:{$PORT} {
	log
	respond /mark/* 204
	a2a_failure {
		%[1]s
	}
	@grpc header Content-Type application/grpc*
	reverse_proxy @grpc %[3]s {
		%[2]s
	}
	reverse_proxy %[4]s {
		%[2]s
	}
}`, options, balancing, grpc, plain)
}

// poolProxy is a Caddy whose log tells which replicas it has asked.
type poolProxy struct {
	*caddy.Process
	pool agentPool
	seen int
	// recovers says that a cancel or a continuing send is preceded by a get.
	recovers bool
}

func (p agentPool) behind(t *testing.T, options, balancing string) *poolProxy {
	return &poolProxy{Process: startCaddy(t, p.caddyfile(options, balancing)), pool: p, recovers: strings.Contains(options, "recover")}
}

// asked returns the replicas that have been chosen since it was last called, in order, as in "021".
func (p *poolProxy) asked(t *testing.T) (replicas string) {
	t.Helper()
	mark := "/mark/" + rand.Text()
	do(t, "GET", p.URL+mark, "")
	awaitLog(t, p.Process, mark)
	lines := p.Log.Find(`"msg":"selected upstream"`)
	for _, line := range lines[p.seen:] {
		dial := gjson.Get(line, "dial").Str
		replicas += fmt.Sprint(slices.IndexFunc(p.pool, func(a *agent.Process) bool { return a.HTTP == dial || a.GRPC == dial }))
	}
	p.seen = len(lines)
	return replicas
}

// askedOnly checks that the latest calls, with any gets of the proxy's own, went to one replica.
func (p *poolProxy) askedOnly(t *testing.T, what, replica string) {
	t.Helper()
	if asked := p.asked(t); asked == "" || strings.Trim(asked, replica) != "" {
		t.Errorf("%s went to %q, not only to %s", what, asked, replica)
	}
}

// ran returns the replica of each of a message's runs.
func (p agentPool) ran(t *testing.T, messageID string) (replicas string) {
	t.Helper()
	for i, replica := range p {
		replicas += strings.Repeat(fmt.Sprint(i), runs(t, replica, messageID))
	}
	return replicas
}

// placedTask is a task, and the replica that has it.
type placedTask struct{ id, contextID, replica string }

func (p *poolProxy) start(t *testing.T, b wireBinding, method, script string) placedTask {
	t.Helper()
	p.asked(t)
	answer := b.call(t, p.Addr, wireCall{method: method, messageID: rand.Text(), script: script})
	if answer.member("id") == "" {
		t.Fatalf("the send got %v", answer)
	}
	return placedTask{answer.member("id"), answer.member("contextId"), p.asked(t)}
}

func sortedText(text string) string { return string(slices.Sorted(slices.Values([]rune(text)))) }

func (a wireAnswer) isNotFound() bool {
	return strings.Contains(strings.ToLower(a.err), "task not found") && strings.Contains(a.err, "invalid-request")
}

func (a wireAnswer) isTransient() bool { return strings.Contains(a.err, "transient") }
