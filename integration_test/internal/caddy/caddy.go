// Package caddy runs a built Caddy as a subprocess on free loopback ports.
package caddy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Process is a running Caddy.
type Process struct {
	// Addr and Addr2 are the host:port of {$PORT} and {$PORT2} in its Caddyfile.
	Addr, Addr2 string
	// URL is Addr over plain HTTP.
	URL string
	// Log is all that it has printed.
	Log *Log

	admin string
	cmd   *exec.Cmd
	home  string
	stop  sync.Once
}

// globalOptions keep a test's Caddy on loopback, and off the machine's trust store.
const globalOptions = `{
	default_bind 127.0.0.1
	persist_config off
	skip_install_trust
	auto_https disable_redirects
`

func withGlobalOptions(caddyfile string) string {
	for line := range strings.Lines(caddyfile) {
		if line == "{\n" {
			return strings.Replace(caddyfile, line, globalOptions, 1)
		}
		if content := strings.TrimSpace(line); content != "" && content[0] != '#' {
			break
		}
	}
	return globalOptions + "}\n" + caddyfile
}

// Start runs binary with a Caddyfile, and waits until it serves. env holds
// further NAME=value pairs, in whose values $PORT is the first port.
func Start(ctx context.Context, binary, caddyfile string, env ...string) (p *Process, err error) {
	// Another process may take a port between our finding it free and Caddy's binding it.
	for range 3 {
		p, err = start(ctx, binary, caddyfile, env)
		if err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	return p, err
}

func start(ctx context.Context, binary, caddyfile string, env []string) (*Process, error) {
	ports, err := FreePorts(3)
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp("", "caddy-")
	if err != nil {
		return nil, err
	}
	p := &Process{Addr: "127.0.0.1:" + ports[0], Addr2: "127.0.0.1:" + ports[1], admin: "127.0.0.1:" + ports[2], home: home, Log: newLog()}
	p.URL = "http://" + p.Addr
	p.cmd = exec.Command(binary, "run", "--adapter", "caddyfile", "--config", "-") //nolint:noctx // It runs until Stop.
	p.cmd.Stdin = strings.NewReader(withGlobalOptions(caddyfile))
	p.cmd.Env = append(os.Environ(), "PORT="+ports[0], "PORT2="+ports[1], "CADDY_ADMIN="+p.admin,
		"XDG_DATA_HOME="+filepath.Join(home, "data"), "XDG_CONFIG_HOME="+filepath.Join(home, "config"))
	for _, pair := range env {
		p.cmd.Env = append(p.cmd.Env, strings.ReplaceAll(pair, "$PORT", ports[0]))
	}
	output, err := p.cmd.StderrPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	go p.Log.follow(output)
	if _, err := p.Log.Await(ctx, "serving initial configuration"); err != nil {
		p.Stop()
		return nil, fmt.Errorf("caddy did not start: %w\n%s", err, p.Log)
	}
	return p, nil
}

// Stop kills the process and removes its files. It may be called more than once.
func (p *Process) Stop() {
	p.stop.Do(func() {
		_ = p.cmd.Process.Kill() // It may have ended by itself.
		<-p.Log.ended
		_ = p.cmd.Wait()
		_ = os.RemoveAll(p.home)
	})
}

// Exit asks the process to exit, and waits until it has.
func (p *Process) Exit(ctx context.Context) error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.Log.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Reload loads a Caddyfile, even if it is the running one.
func (p *Process) Reload(ctx context.Context, caddyfile string) error {
	const stopped = "stopped previous server"
	earlier := len(p.Log.Find(stopped))
	if _, err := p.ask(ctx, http.MethodPost, "/load", withGlobalOptions(caddyfile)); err != nil {
		return err
	}
	if _, err := p.Log.await(ctx, earlier, stopped); err != nil {
		return err
	}
	// Until the old servers have closed their listeners, a new connection may be reset.
	// Each is shut down by a goroutine of its own, which no log line follows.
	for {
		stacks, err := p.Admin(ctx, "/debug/pprof/goroutine?debug=2")
		if err != nil || !stillListening(stacks) {
			return err
		}
	}
}

// stillListening reports whether a server's shutdown has yet to come to its wait for open requests.
func stillListening(stacks string) bool {
	for stack := range strings.SplitSeq(stacks, "\n\n") {
		if strings.Contains(stack, "caddyhttp.(*App).stop") && !strings.Contains(stack, "[select") && !strings.Contains(stack, "[sync.WaitGroup.Wait") {
			return true
		}
	}
	return false
}

// Admin returns a page of the admin endpoint, such as /metrics.
func (p *Process) Admin(ctx context.Context, path string) (string, error) {
	return p.ask(ctx, http.MethodGet, path, "")
}

func (p *Process) ask(ctx context.Context, method, path, body string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+p.admin+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "text/caddyfile")
	request.Header.Set("Cache-Control", "must-revalidate")
	request.Close = true // A reload replaces the admin server.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, page)
	}
	return string(page), err
}

// Metric sums the series of a metric that have all the given label="value" pairs.
func (p *Process) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	page, err := p.Admin(ctx, "/metrics")
	for line := range strings.Lines(page) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		matches := series == name || strings.HasPrefix(series, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(series, label)
		}
		if number, err := strconv.ParseFloat(value, 64); matches && err == nil {
			sum += number
		}
	}
	return sum, err
}

// LiveHeap collects the garbage, and returns the bytes that are left.
func (p *Process) LiveHeap(ctx context.Context) (float64, error) {
	// A sync.Pool is emptied only by the second collection.
	for range 2 {
		if _, err := p.Admin(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return 0, err
		}
	}
	return p.Metric(ctx, "go_memstats_heap_alloc_bytes")
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// The ports that FreePorts gives lie below those that the system picks for port 0.
const firstPort, portCount = 10_000, 20_000

// portsTried starts at another place in each process.
var portsTried = func() *atomic.Int64 {
	tried := new(atomic.Int64)
	tried.Store(int64(os.Getpid()) * 997)
	return tried
}()

// FreePorts returns loopback ports that nothing listens on, and that it has not returned before.
// Caddy binds with SO_REUSEPORT, so two that were given one port would both start, and share its calls.
func FreePorts(count int) (ports []string, err error) {
	for range portCount {
		port := strconv.FormatInt(firstPort+portsTried.Add(1)%portCount, 10)
		var listener net.Listener
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		ports = append(ports, port)
		err = listener.Close()
		if err != nil || len(ports) == count {
			break
		}
	}
	return ports, err
}

// AdminAddress is the host:port of the admin API.
func (p *Process) AdminAddress() string { return p.admin }
