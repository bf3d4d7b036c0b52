package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const workers = 8

// options are the lines of a directive, under the name that the table shows.
type options struct{ name, lines string }

var (
	bare           = options{"none", ""}
	retry          = options{"retry", "retry"}
	recovery       = options{"recover", "retry {\nrecover\n}"}
	resume         = options{"resume", "resume"}
	deduplicate    = options{"deduplicate", "deduplicate"}
	redact         = options{"redact", "redact"}
	stall          = options{"stall", "stall 10m"}
	hiddenFailures = options{"hidden_failures", "hidden_failures"}
	advise         = options{"advise", "advise"}
	mapPushURL     = options{"map_push_url", "map_push_url https://hooks.example.com/ https://pushes.example.com/"}
	allFive        = options{"all five", "resume\ndeduplicate\nredact\nstall 10m\nhidden_failures"}
	signCards      = options{"sign", "card {\nsign {$SIGNING_KEY} bench\n}"}
)

func (o options) directive() string { return "a2a_failure {\n" + o.lines + "\n}" }

// rows has each load, with the options under which it is measured.
var rows = []struct {
	load    load
	options []options
}{
	{smallAnswer, []options{bare, advise, mapPushURL, redact, retry, stall, hiddenFailures, deduplicate, allFive}},
	{smallFailed, []options{bare, redact}},
	{smallPoll, []options{recovery, stall}},
	{answer64KB, []options{hiddenFailures}},
	{answer300KB, []options{bare}},
	{answer3MB, []options{bare}},
	{answer5MB, []options{bare}},
	{chunkBurst, []options{bare, hiddenFailures}},
	{statusBurst, []options{bare, recovery}},
	{pacedChunks, []options{bare, resume, hiddenFailures}},
	{pacedStatuses, []options{recovery}},
	{traceback, []options{redact}},
	{fileSend, []options{hiddenFailures, allFive}},
	{taskList, []options{bare, allFive}},
	{longHistory, []options{stall}},
	{largeCard, []options{bare, signCards}},
	{tableSend(200), []options{allFive}},
	{tableSend(2000), []options{allFive}},
	{tableAnswer(200), []options{allFive}},
	{tableAnswer(2000), []options{allFive}},
	{toolCalls(20), []options{allFive}},
	{toolCalls(200), []options{allFive}},
	{manyArtifacts(20), []options{allFive}},
	{manyArtifacts(200), []options{allFive}},
	{foreignFailure(1), []options{bare}},
	{foreignFailure(10), []options{bare}},
}

// sample is one proxy's round.
type sample struct{ cpu, p50 time.Duration }

func (b bench) cpu(ctx context.Context) error {
	fmt.Printf("\n%-52s", "CPU ratio (plain CPU, p50 ratio)")
	for _, binding := range bindings {
		fmt.Printf(" %-25s", binding)
	}
	fmt.Println()
	for _, row := range rows {
		for _, options := range row.options {
			name := row.load.name + " | " + options.name
			if !rowPattern.MatchString(name) {
				continue
			}
			fmt.Printf("%-52s", name)
			for _, binding := range bindings {
				cell, err := b.cell(ctx, row.load, options, binding)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", name, binding, err)
				}
				fmt.Printf(" %-25s", cell)
			}
			fmt.Println()
		}
	}
	return nil
}

// cell measures one load under one binding, unless that binding is left out.
func (b bench) cell(ctx context.Context, l load, o options, via binding) (string, error) {
	if *onlyBinding != "" && *onlyBinding != string(via) || l.operation == getCard && via != jsonRPC {
		return "", nil
	}
	x, err := via.encode(l)
	if err != nil {
		return "", err
	}
	agent := x.startAgent()
	defer agent.Close()
	var pairs [][2]sample
	for range *rounds {
		pair, err := b.round(ctx, [2]string{x.site(plain, "", agent), x.site(o.directive(), "", agent)}, x)
		if err != nil {
			return "", err
		}
		pairs = append(pairs, pair)
	}
	return fmt.Sprintf("%5.2fx (%.0f µs, %.2fx)",
		median(pairs, func(p [2]sample) float64 { return float64(p[1].cpu) / float64(p[0].cpu) }),
		median(pairs, func(p [2]sample) float64 { return float64(p[0].cpu) / 1e3 }),
		median(pairs, func(p [2]sample) float64 { return float64(p[1].p50) / float64(p[0].p50) })), nil
}

func median[T any](results []T, value func(T) float64) float64 {
	var values []float64
	for _, result := range results {
		values = append(values, value(result))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// round starts both proxies afresh, so that neither keeps a lucky start.
func (b bench) round(ctx context.Context, caddyfiles [2]string, x *exchange) (samples [2]sample, err error) {
	var proxies [2]*caddy.Process
	for i, caddyfile := range caddyfiles {
		proxies[i], err = caddy.Start(ctx, b.binary, caddyfile, "SIGNING_KEY="+b.keyFile)
		if err != nil {
			return samples, err
		}
		defer proxies[i].Stop()
	}
	if err := x.check(ctx, proxies[1].URL); err != nil {
		return samples, err
	}
	if _, err := loadBoth(ctx, proxies, x, *roundTime/4); err != nil { // a warm-up
		return samples, err
	}
	var profiling sync.WaitGroup
	var profileErr error
	if *profile != "" {
		profiling.Go(func() { profileErr = saveProfile(ctx, proxies[1]) })
	}
	samples, err = loadBoth(ctx, proxies, x, *roundTime)
	profiling.Wait()
	return samples, errors.Join(err, profileErr)
}

func saveProfile(ctx context.Context, proxy *caddy.Process) error {
	content, err := proxy.Admin(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", roundTime.Seconds()))
	if err != nil {
		return err
	}
	return os.WriteFile(*profile, []byte(content), 0o600)
}

// loadBoth loads the proxies at the same time, so that the machine's noise falls on
// both. Each caller takes them in turn, so that both get the same rate of calls.
func loadBoth(ctx context.Context, proxies [2]*caddy.Process, x *exchange, length time.Duration) (samples [2]sample, err error) {
	var mu sync.Mutex
	var latencies [2][]time.Duration
	var group sync.WaitGroup
	before := [2]time.Duration{cpuTime(proxies[0]), cpuTime(proxies[1])}
	end := time.Now().Add(length)
	for worker := range 2 * workers {
		group.Go(func() {
			for i := worker % 2; time.Now().Before(end); i = 1 - i {
				start := time.Now()
				callErr := x.call(ctx, proxies[i].URL, io.Discard)
				mu.Lock()
				latencies[i] = append(latencies[i], time.Since(start))
				err = errors.Join(err, callErr)
				mu.Unlock()
				if callErr != nil {
					return
				}
			}
		})
	}
	group.Wait()
	for i, all := range latencies {
		used := cpuTime(proxies[i]) - before[i]
		if used <= 0 || len(all) == 0 {
			return samples, errors.Join(err, errors.New("no CPU time could be read from /proc"))
		}
		slices.Sort(all)
		samples[i] = sample{used / time.Duration(len(all)), all[len(all)/2]}
	}
	return samples, err
}
