//go:build cluster

package integration

import (
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const (
	deployTasks    = 200
	deployReplicas = 3
	// A task is sent after each deployPace, and works for deployTaskTime.
	deployPace     = 50 * time.Millisecond
	deployTaskTime = 2 * time.Second
	dnsRefresh     = 200 * time.Millisecond
)

// rollout is two Caddys in front of agents that are replaced one by one. Each agent has its own loopback address.
type rollout struct {
	pgCluster
	drain string
	// resolver is the address of the DNS server, or "" if the Caddys are reloaded instead.
	resolver, port string
	proxies        []*caddy.Process

	mu sync.Mutex
	// listed are the agents that the Caddys are to use, and open has a channel for each task, which is closed at its end.
	listed []*agent.Process
	open   []chan struct{}
}

func (d *rollout) listedHosts() (hosts []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, process := range d.listed {
		hosts = append(hosts, process.HTTP)
	}
	return hosts
}

// ServeDNS implements [dns.Handler].
func (d *rollout) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	response := new(dns.Msg).SetReply(query)
	response.Authoritative = true
	for _, address := range d.listedHosts() {
		host, _, _ := net.SplitHostPort(address)
		response.Answer = append(response.Answer, &dns.A{Hdr: dns.RR_Header{Name: query.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(host)})
	}
	_ = w.WriteMsg(response) // Caddy asks again.
}

func (d *rollout) startResolver() {
	socket, err := new(net.ListenConfig).ListenPacket(d.Context(), "udp", "127.0.0.1:0")
	must(d, err)
	d.resolver = socket.LocalAddr().String()
	go func() { _ = dns.ActivateAndServe(nil, socket, d) }() // It ends when the socket is closed.
	d.Cleanup(func() { must(d, socket.Close()) })
}

func (d *rollout) caddyfile() string {
	upstreams := "to " + strings.Join(d.listedHosts(), " ")
	if d.resolver != "" {
		upstreams = fmt.Sprintf("dynamic a agents.test. %s {\nrefresh %s\nversions ipv4\nresolvers %s\n}", d.port, dnsRefresh, d.resolver)
	}
	options := d.drain + "\ndeduplicate\n" + recoverBlock(fmt.Sprintf("secret %q", clusterSecret))
	return storeOption(d.database.URL) + fmt.Sprintf(":{$PORT} {\na2a_failure {\n%s\n}\nreverse_proxy {\n%s\nlb_policy a2a\nlb_try_duration 1s\n}\n}", options, upstreams)
}

// replaceAll takes each agent off the list, and kills it: under drain once the tasks that it may have are over, and otherwise at once.
func (d *rollout) replaceAll() {
	for i, old := range d.agents[:deployReplicas] {
		time.Sleep(deployTaskTime / 2)
		d.mu.Lock()
		d.listed[i] = d.agents[deployReplicas+i]
		d.mu.Unlock()
		for _, proxy := range d.proxies {
			if d.resolver == "" {
				must(d, proxy.Reload(testContext(d), d.caddyfile()))
			}
			time.Sleep(dnsRefresh)
		}
		if d.drain != "" {
			d.mu.Lock()
			begun := slices.Clone(d.open)
			d.mu.Unlock()
			for _, ended := range begun {
				<-ended
			}
		}
		old.Kill()
	}
}

// runTask streams or polls one task through both Caddys, as a caller that repeats whatever may pass. It returns how the task ended.
func (d *rollout) runTask(number int) (end string) {
	messageID := rand.Text()
	body := strings.Replace(keyedSend(messageID, "held ok"), `"params":{`, `"params":{"configuration":{"returnImmediately":true},`, 1)
	isStream := number%4 == 0
	if isStream {
		body = strings.Replace(keyedSend(messageID, "held ok"), "SendMessage", "SendStreamingMessage", 1)
	}
	counted := make(chan int, 1)
	time.AfterFunc(deployTaskTime, func() {
		var total int
		for _, process := range d.agents {
			count, _ := process.Runs(d.Context(), messageID) // One that has been killed has no say.
			total += count
			_ = process.Release(d.Context(), messageID)
		}
		counted <- total
	})
	defer func() { end += fmt.Sprintf(" after %d runs", <-counted) }()
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); number++ {
		answer := d.call(d.proxies[number%len(d.proxies)].URL, body)
		taskID, _ := taskOfAnswer(answer)
		switch text := answer.body; {
		case strings.Contains(text, "TASK_STATE_COMPLETED"):
			return "completed"
		case strings.Contains(text, "TASK_STATE_FAILED"), strings.Contains(text, `"error"`) && !strings.Contains(text, `"transient"`):
			return "failed"
		case taskID != "" && !isStream:
			body = taskCall("GetTask", taskID)
		}
		time.Sleep(250 * time.Millisecond)
	}
	return "never ended"
}

func TestPostgresEndsEveryTaskThroughADeploy(t *testing.T) {
	for _, way := range []string{"reload", "DNS"} {
		for _, drain := range []string{"drain 1m", ""} {
			t.Run(way+" "+drain, func(t *testing.T) {
				t.Parallel()
				d := &rollout{pgCluster: pgCluster{T: t, database: startDatabase(t)}, drain: drain, port: "0"}
				for i := range 2 * deployReplicas {
					process, err := agent.Start(testContext(t), "go-2", fmt.Sprintf("127.0.0.%d:%s", 10+i, d.port))
					must(t, err)
					t.Cleanup(process.Kill)
					_, d.port, _ = net.SplitHostPort(process.HTTP)
					d.agents = append(d.agents, process)
				}
				d.listed = slices.Clone(d.agents[:deployReplicas])
				if way == "DNS" {
					d.startResolver()
				}
				d.proxies = []*caddy.Process{startCaddy(t, d.caddyfile()), startCaddy(t, d.caddyfile())}

				ends := map[string]int{}
				var callers sync.WaitGroup
				callers.Go(func() {
					for number := range deployTasks {
						ended := make(chan struct{})
						d.mu.Lock()
						d.open = append(d.open, ended)
						d.mu.Unlock()
						callers.Go(func() {
							defer close(ended)
							end := d.runTask(number)
							d.mu.Lock()
							defer d.mu.Unlock()
							ends[end]++
						})
						time.Sleep(deployPace)
					}
				})
				d.replaceAll()
				callers.Wait()

				t.Log(ends)
				if drain != "" {
					equal(t, "tasks that completed after one run", ends["completed after 1 runs"], deployTasks)
					return
				}
				equal(t, "some task was hit", ends["completed after 1 runs"] < deployTasks, true)
				for end := range ends {
					equal(t, "a task that is "+end+" has ended, and run at most once", !strings.HasPrefix(end, "never") && !strings.Contains(end, "2 runs"), true)
				}
			})
		}
	}
}
