package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/js"
)

// Process is a running agent.
type Process struct {
	// HTTP is the host:port of the card, JSON-RPC and HTTP+JSON.
	HTTP string
	// GRPC is the host:port of plaintext gRPC, or "" if the SDK has none.
	GRPC string

	kill   context.CancelFunc
	exited chan struct{}
}

// Start launches the agent of an SDK and waits until it is ready. listen is the
// loopback ip:port for HTTP; "" picks a free port, as gRPC always does.
//
// ctx bounds only the wait. The agent runs until [Process.Kill], or until the
// calling process ends. The Go agents need [RunIfAsked].
func Start(ctx context.Context, sdk, listen string) (*Process, error) {
	lifetime, kill := context.WithCancel(context.WithoutCancel(ctx))
	p := &Process{kill: kill, exited: make(chan struct{})}

	cmd, err := command(lifetime, sdk, cmp.Or(listen, anyLoopbackPort))
	if err == nil {
		err = p.launch(ctx, cmd)
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("starting the %s agent: %w", sdk, err)
	}
	return p, nil
}

func command(ctx context.Context, sdk, listen string) (*exec.Cmd, error) {
	if address, err := netip.ParseAddrPort(listen); err != nil || !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("%q is not a loopback ip:port", listen)
	}
	if strings.HasPrefix(sdk, "js-") {
		return js.Command(ctx, "agent.js", "--sdk", sdk, "--listen", listen)
	}
	if _, ok := goSDKs[sdk]; !ok {
		return nil, errors.New("unknown SDK")
	}
	// Without this check the program would go on launching copies of itself.
	if _, isAgent := os.LookupEnv(requestVariable); isAgent {
		return nil, errors.New("main or TestMain must call agent.RunIfAsked first")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self) //nolint:gosec // It is this very program.
	cmd.Env = append(os.Environ(), requestVariable+"="+sdk+" "+listen)
	return cmd, nil
}

// launch starts cmd and reads the addresses that it prints.
func (p *Process) launch(ctx context.Context, cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	// cmd holds the pipe open until Wait returns or this process ends.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}

	stopWatching := context.AfterFunc(ctx, p.kill)
	var ready addresses
	err = json.NewDecoder(stdout).Decode(&ready)
	if !stopWatching() {
		err = ctx.Err()
	}
	if err != nil {
		p.kill()
		return errors.Join(fmt.Errorf("waiting for its addresses: %w", err), cmd.Wait())
	}

	p.HTTP = ready.HTTP
	p.GRPC = ready.GRPC
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Being killed is the normal end, and a crash shows on stderr.
	}()
	return nil
}

// Kill ends the agent with SIGKILL and waits until it is gone. It may be called
// more than once, from any goroutine.
func (p *Process) Kill() {
	p.kill()
	<-p.exited
}

// Release lets every held execution of a message go on, now and later.
func (p *Process) Release(ctx context.Context, messageID string) error {
	resp, err := p.ask(ctx, http.MethodPost, releasePath, messageID)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("releasing a message: %s", resp.Status)
	}
	return errors.Join(err, resp.Body.Close())
}

func (p *Process) ask(ctx context.Context, method, path, messageID string) (*http.Response, error) {
	query := url.Values{runsParameter: {messageID}}
	target := url.URL{Scheme: "http", Host: p.HTTP, Path: path, RawQuery: query.Encode()}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(req)
}

// Runs returns how many times the agent has executed a message.
func (p *Process) Runs(ctx context.Context, messageID string) (int, error) {
	resp, err := p.ask(ctx, http.MethodGet, runsPath, messageID)
	if err != nil {
		return 0, err
	}
	var runs int
	_, err = fmt.Fscan(resp.Body, &runs)
	err = errors.Join(err, resp.Body.Close())
	if err != nil {
		return 0, fmt.Errorf("reading the run count (%s): %w", resp.Status, err)
	}
	return runs, nil
}
