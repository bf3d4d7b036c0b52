// Command bench measures what the module costs beside plain reverse_proxy, in
// the same binary and the same run. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

var (
	rounds    = flag.Int("rounds", 7, "rounds for each load; the median is reported")
	roundTime = flag.Duration("round", 2*time.Second, "the length of a round")
	only      = flag.String("only", "", "run only the part cpu, policy, memory, outage or stores, or the load small, medium, failed, stream, paced, paced-status, poll or first-send")
	profile   = flag.String("profile", "", "write the module's CPU profile of the last round to this `file`")
	option    = flag.String("option", "", "measure the CPU only of the directives whose name ends in this `text`")
)

func main() {
	flag.Parse()
	if flag.NArg() != 1 || *rounds < 1 {
		fmt.Fprintln(os.Stderr, "usage: bench [flags] CADDY")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(binary string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()

	b := bench{binary: binary, agent: startUpstream()}
	defer b.agent.Close()
	fmt.Printf("%s/%s, %d CPUs, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	var errs []error
	if !slices.Contains([]string{"policy", "memory", "outage", "stores"}, *only) {
		errs = append(errs, b.cpu(ctx))
	}
	if *only == "" || *only == "policy" {
		errs = append(errs, b.policy(ctx))
	}
	if *only == "" || *only == "memory" {
		errs = append(errs, b.memory(ctx))
	}
	if *only == "" || *only == "outage" {
		errs = append(errs, b.outage(ctx))
	}
	if *only == "" || *only == "stores" {
		errs = append(errs, b.stores(ctx))
	}
	return errors.Join(errs...)
}

// The directives that are compared.
const (
	plain      = ""
	classes    = "a2a_failure"
	withRetry  = "a2a_failure {\nretry\n}"
	withResume = "a2a_failure {\nresume\n}"
	// withRecover uses the default store.
	withRecover = "a2a_failure {\nretry {\nrecover\n}\n}"
)

func withOption(option string) string { return "a2a_failure {\n" + option + "\n}" }

type bench struct {
	binary string
	agent  *upstream
}

func (b bench) start(ctx context.Context, directive string) (*caddy.Process, error) {
	return caddy.Start(ctx, b.binary, b.site(directive))
}

func (b bench) site(directive string) string {
	return fmt.Sprintf(":{$PORT} {\n%s\nreverse_proxy %s\n}", directive, b.agent.Listener.Addr())
}
