// Command demo shows what a caller gets from a legacy agent, directly and
// through Caddy. It fails if the proxy does not do what it says.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/cutter"
)

const (
	sdk          = "go-0.3"
	extensionURI = "https://a2a-rust.com/extensions/failure/v1"
	caddyfile    = `{
	servers {
		protocols h1 h2c
	}
}
:{$PORT} {
	a2a_failure {
		stall 1s
		hidden_failures
		deduplicate
		retry 3 {
			backoff 250ms 1s
			recover
		}
		card {
			map_url {$AGENT_GRPC} 127.0.0.1:{$PORT}
		}
	}
	@grpc protocol grpc
	reverse_proxy @grpc h2c://{$AGENT_GRPC}
	reverse_proxy {$AGENT}
}`
)

// scenes give the agent's script, and what its caller is to get through the proxy.
var scenes = []struct{ title, script, want string }{
	{"The prompt is too long", "fail This model's maximum context length is 8192 tokens.", "failed, budget-exhausted, 1 run"},
	{"429: the credit is spent", "throw Error code: 429 - {'code': 'insufficient_quota'}", "error, budget-exhausted, 1 run"},
	{"429: a rate limit that lasts", "throw Error code: 429 - {'code': 'rate_limit_exceeded'}", "error, transient, 3 runs"},
	{"429: a rate limit that passes", "once throw Error code: 429 - {'code': 'rate_limit_exceeded'}", "completed, 2 runs"},
	{"A false success: no answer", "answer", "failed, internal, 1 run"},
	{"A false success: a 429 as the answer", "caught", "failed, transient, 3 runs"},
}

func main() {
	agent.RunIfAsked()
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: demo CADDY")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	legacy, err := agent.Start(ctx, sdk, "")
	if err != nil {
		return err
	}
	defer legacy.Kill()
	network := cutter.Start(legacy.HTTP)
	defer network.Close()
	proxy, err := caddy.Start(ctx, binary, caddyfile, "AGENT="+network.Addr, "AGENT_GRPC="+legacy.GRPC)
	if err != nil {
		return err
	}
	defer proxy.Stop()

	d := demo{binary: binary, agent: legacy, network: network, table: tabwriter.NewWriter(os.Stdout, 0, 0, 4, ' ', 0), urls: [2]string{"http://" + network.Addr, proxy.URL}}
	fmt.Printf("\nAn unchanged agent on a2a-go v0.3.15, behind `a2a_failure` with `recover`, `stall`, `hidden_failures` and `deduplicate`.\n\n")
	_, _ = fmt.Fprintf(d.table, "\tDIRECTLY\tTHROUGH CADDY\n")
	errs := []error{
		d.row(ctx, "The card points to", proxy.URL+"/rpc", d.cardURL),
		d.row(ctx, "It declares the extension", "yes", d.declared),
	}
	for _, scene := range scenes {
		errs = append(errs, d.row(ctx, scene.title, scene.want, func(ctx context.Context, url string) (string, error) { return d.outcome(ctx, url, scene.script) }))
	}
	errs = append(errs, d.row(ctx, "A polled task hits a rate limit", "completed, same task id, 2 runs", d.polling(rateLimitedOnce)))
	errs = append(errs, d.row(ctx, "A task is stuck", "failed, budget-exhausted, 1 run", d.polling("stuck")))
	errs = append(errs, d.row(ctx, "The caller times out, and sends again", "completed, 1 run", d.resend))
	errs = append(errs, d.row(ctx, "The stream is cut midway", "completed, \"one two final\", 1 run", d.cutStream))
	errs = append(errs, d.row(ctx, "caddy a2a-failure check", "passes", d.check))
	errs = append(errs, d.table.Flush(), d.showStatus(ctx, proxy))
	return errors.Join(errs...)
}

// showStatus prints what an operator would see of the scenes.
func (d demo) showStatus(ctx context.Context, proxy *caddy.Process) error {
	status, err := exec.CommandContext(ctx, d.binary, "a2a-failure", "status", "--address", proxy.AdminAddress()).Output() //nolint:gosec // The user names the binary.
	fmt.Printf("\n$ caddy a2a-failure status\n%s", status)
	if err == nil && !strings.Contains(string(status), "transient/rate-limit") {
		err = errors.New("the status does not show the rate limit")
	}
	return err
}

type demo struct {
	binary string
	agent  *agent.Process
	// network lies between the agent and all its callers.
	network *cutter.Relay
	// urls are the agent's and the proxy's.
	urls  [2]string
	table *tabwriter.Writer
}

// row shows what look sees at each URL.
func (d demo) row(ctx context.Context, title, want string, look func(context.Context, string) (string, error)) error {
	direct, directErr := look(ctx, d.urls[0])
	proxied, err := look(ctx, d.urls[1])
	if err == nil && proxied != want {
		err = fmt.Errorf("%s: got %q, want %q", title, proxied, want)
	}
	_, printErr := fmt.Fprintf(d.table, "%s\t%s\t%s\n", title, direct, proxied)
	return errors.Join(directErr, err, printErr)
}

func send(ctx context.Context, url, messageID, script string) (client.Result, error) {
	return client.Call(ctx, client.Request{SDK: sdk, Binding: client.JSONRPC, BaseURL: url, Operation: client.Send, MessageID: messageID, Text: script}, nil)
}

func (demo) cardURL(ctx context.Context, url string) (string, error) {
	result, err := send(ctx, url, "", "ok")
	return result.URL, err
}

func (demo) declared(ctx context.Context, url string) (string, error) {
	result, err := send(ctx, url, "", "ok")
	if slices.Contains(result.Extensions, extensionURI) {
		return "yes", err
	}
	return "no", err
}

func (d demo) outcome(ctx context.Context, url, script string) (string, error) {
	messageID := rand.Text()
	result, err := send(ctx, url, messageID, script)
	if err != nil {
		return "", err
	}
	return d.withRuns(ctx, messageID, describe(result))
}

// resend gives up on a slow send, and makes it again.
func (d demo) resend(ctx context.Context, url string) (string, error) {
	const patience = 300 * time.Millisecond
	messageID := rand.Text()
	impatient, giveUp := context.WithTimeout(ctx, patience)
	defer giveUp()
	if _, err := send(impatient, url, messageID, "held ok"); !errors.Is(err, context.DeadlineExceeded) {
		return "", errors.Join(errors.New("the first send did not time out"), err)
	}
	time.AfterFunc(patience, func() { _ = d.agent.Release(ctx, messageID) }) // Otherwise the second times out too.
	result, err := send(ctx, url, messageID, "held ok")
	if err != nil {
		return "", err
	}
	return d.withRuns(ctx, messageID, describe(result))
}

// describe names how a call ended, and the class of a failure.
func describe(result client.Result) []string {
	words := []string{result.State}
	if result.ErrorType != "" {
		words[0] = "error"
	}
	if result.Class != "" {
		words = append(words, result.Class)
	} else if result.State != "completed" {
		words = append(words, "no class")
	}
	return words
}

// cutStream breaks the connection after the first of four chunks.
func (d demo) cutStream(ctx context.Context, url string) (string, error) {
	request := client.Request{SDK: sdk, Binding: client.JSONRPC, BaseURL: url, Operation: client.Stream, MessageID: rand.Text(), Text: "chunks"}
	made := d.network.Plan(request.MessageID, cutter.Cut{After: 3})
	result, err := client.Call(ctx, request, nil)
	if err != nil {
		return "", err
	}
	select {
	case <-made:
	default:
		return "", errors.New("the stream was not cut")
	}
	if result.ErrorType != "" {
		result.State = "error"
	}
	var parts []string
	for _, artifact := range result.Artifacts {
		parts = append(parts, artifact.Parts...)
	}
	return d.withRuns(ctx, request.MessageID, []string{result.State, strconv.Quote(strings.Join(parts, " "))})
}

// withRuns ends a list of words with how often the agent ran a message.
func (d demo) withRuns(ctx context.Context, messageID string, words []string) (string, error) {
	runs, err := d.agent.Runs(ctx, messageID)
	count := fmt.Sprint(runs, " runs")
	if runs == 1 {
		count = "1 run"
	}
	return strings.Join(append(words, count), ", "), err
}

func (d demo) check(ctx context.Context, url string) (string, error) {
	err := exec.CommandContext(ctx, d.binary, "a2a-failure", "check", url).Run() //nolint:gosec // The user names the binary.
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		return "fails", nil
	}
	return "passes", err
}
