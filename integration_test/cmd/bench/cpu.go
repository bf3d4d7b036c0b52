package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const workers = 8

type load struct {
	name, path string
	// target is zero if the load has none.
	target float64
}

var loads = []load{
	{"success, 1 KB", "/small", 1.10},
	{"success, 64 KB", "/medium", 1.15},
	{"failed, 1 KB, built-in rule", "/failed", 1.25},
	{"burst of 100 artifact chunks", "/stream", 1.25},
	{"100 artifact chunks, paced", "/paced", 1.05},
	pacedStatus,
}

var (
	small       = load{name: "success, 1 KB", path: "/small"}
	poll        = load{name: "a healthy poll, 1 KB", path: "/poll"}
	paced       = load{name: "100 artifact chunks, paced", path: "/paced"}
	pacedStatus = load{name: "100 status messages, paced", path: "/paced-status"}
)

// configs are the directives that are measured, each under its loads.
var configs = []struct {
	name, directive string
	loads           []load
}{
	{"a2a_failure", classes, loads},
	{"a2a_failure with retry", withRetry, loads},
	{"a2a_failure with resume", withResume, []load{{"100 artifact chunks, paced", "/paced", 1.10}, pacedStatus}},
	{"a2a_failure with recover", withRecover, []load{{"a healthy poll, 1 KB", "/poll", 1.30}}},
	{"a2a_failure with stall", withOption("stall 1h"), []load{small, poll, paced}},
	{"with hidden_failures", withOption("hidden_failures"), []load{small, {name: "success, 64 KB", path: "/medium"}, poll, paced}},
	{"a2a_failure with redact", withOption("redact"), []load{small, {name: "failed, 1 KB, built-in rule", path: "/failed"}}},
	{"a2a_failure with deduplicate", withOption("deduplicate"), []load{{"a first send, 1 KB", "/" + firstSend, 4}}},
	{"with retry and unexplained", withOption("retry {\nunexplained\n}"), []load{small}},
}

// sample is one proxy's round.
type sample struct{ cpu, p50, p99 time.Duration }

func (b bench) cpu(ctx context.Context) error {
	for _, config := range configs {
		if !strings.HasSuffix(config.name, *option) {
			continue
		}
		fmt.Printf("\n%-30s %12s %12s %8s %8s %8s %8s\n", config.name, "plain CPU", "our CPU", "ratio", "target", "p50", "p99")
		for _, load := range config.loads {
			if *only != "" && *only != "cpu" && "/"+*only != load.path {
				continue
			}
			var pairs [][2]sample
			for range *rounds {
				pair, err := b.round(ctx, [2]string{b.site(plain), b.site(config.directive)}, load.path)
				if err != nil {
					return err
				}
				pairs = append(pairs, pair)
			}
			target := "none"
			if load.target != 0 {
				target = fmt.Sprintf("%.2fx", load.target)
			}
			fmt.Printf("%-30s %9.0f µs %9.0f µs %7.2fx %8s %7.2fx %7.2fx\n", load.name,
				median(pairs, func(p [2]sample) float64 { return float64(p[0].cpu) / 1e3 }),
				median(pairs, func(p [2]sample) float64 { return float64(p[1].cpu) / 1e3 }),
				median(pairs, func(p [2]sample) float64 { return float64(p[1].cpu) / float64(p[0].cpu) }), target,
				median(pairs, func(p [2]sample) float64 { return float64(p[1].p50) / float64(p[0].p50) }),
				median(pairs, func(p [2]sample) float64 { return float64(p[1].p99) / float64(p[0].p99) }))
		}
	}
	return nil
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
func (b bench) round(ctx context.Context, caddyfiles [2]string, path string) (samples [2]sample, err error) {
	var proxies [2]*caddy.Process
	for i, caddyfile := range caddyfiles {
		proxies[i], err = caddy.Start(ctx, b.binary, caddyfile)
		if err != nil {
			return samples, err
		}
		defer proxies[i].Stop()
	}
	if _, err := loadBoth(ctx, proxies, path, *roundTime/4); err != nil { // a warm-up
		return samples, err
	}
	var profiling sync.WaitGroup
	var profileErr error
	if *profile != "" {
		profiling.Go(func() { profileErr = saveProfile(ctx, proxies[1]) })
	}
	samples, err = loadBoth(ctx, proxies, path, *roundTime)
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
func loadBoth(ctx context.Context, proxies [2]*caddy.Process, path string, length time.Duration) (samples [2]sample, err error) {
	var mu sync.Mutex
	var latencies [2][]time.Duration
	var group sync.WaitGroup
	before := [2]time.Duration{cpuTime(proxies[0]), cpuTime(proxies[1])}
	end := time.Now().Add(length)
	for worker := range 2 * workers {
		group.Go(func() {
			for i := worker % 2; time.Now().Before(end); i = 1 - i {
				start := time.Now()
				callErr := fetch(ctx, proxies[i].URL+path, io.Discard)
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
		samples[i] = sample{used / time.Duration(len(all)), all[len(all)/2], all[len(all)*99/100]}
	}
	return samples, err
}
