// Command bench measures what the module costs beside plain reverse_proxy, in
// the same binary and the same run. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

var (
	rounds      = flag.Int("rounds", 3, "rounds for each load; the median is reported")
	roundTime   = flag.Duration("round", time.Second, "the length of a round")
	only        = flag.String("only", "", "run only the `part` cpu, policy, memory, outage or stores")
	onlyBinding = flag.String("binding", "", "measure the CPU only over JSON-RPC, HTTP+JSON or gRPC")
	profile     = flag.String("profile", "", "write the module's CPU profile of the last round to this `file`")
	rowPattern  = new(regexp.Regexp)
)

func main() {
	flag.TextVar(rowPattern, "row", regexp.MustCompile(""), "measure the CPU only of the rows that match this `regexp`")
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

	keyFile, err := writeSigningKey()
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(keyFile) }()
	b := bench{binary: binary, keyFile: keyFile, agent: startUpstream()}
	defer b.agent.Close()
	fmt.Printf("%s/%s, %d CPUs, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	var errs []error
	for _, part := range []struct {
		name string
		run  func(context.Context) error
	}{{"cpu", b.cpu}, {"policy", b.policy}, {"memory", b.memory}, {"outage", b.outage}, {"stores", b.stores}} {
		if *only == "" || *only == part.name {
			errs = append(errs, part.run(ctx))
		}
	}
	return errors.Join(errs...)
}

// writeSigningKey returns the name of a temporary file with a new P-256 key.
func writeSigningKey() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "bench-key-")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), file.Close())
}

// plain stands in place of the directive in the Caddy that is the yardstick.
const plain = ""

type bench struct {
	binary, keyFile string
	agent           *upstream
}

func (b bench) start(ctx context.Context, directive string) (*caddy.Process, error) {
	return caddy.Start(ctx, b.binary, b.site(directive))
}

func (b bench) site(directive string) string {
	return fmt.Sprintf(":{$PORT} {\n%s\nreverse_proxy %s\n}", directive, b.agent.Listener.Addr())
}
