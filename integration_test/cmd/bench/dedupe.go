package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

// firstSends measures what deduplicate adds to a send that is no repeat. The two proxies take turns, one call at a time.
func (b bench) firstSends(ctx context.Context, databaseURL string) error {
	const sends = 1000
	x, err := jsonRPC.encode(smallAnswer)
	if err != nil {
		return err
	}
	agent := x.startAgent()
	defer agent.Close()
	fmt.Printf("\n%-30s %12s %12s %12s %12s\n", "a first send, deduplicate", "bare p50", "with it", "added", "added p99")
	for _, store := range []struct{ name, option string }{{"SQLite", ""}, {"PostgreSQL", "{\na2a_failure {\nstore postgres " + databaseURL + "\n}\n}\n"}} {
		var proxies [2]*caddy.Process
		var times [2][]float64
		for i, caddyfile := range []string{x.site(bare.directive(), "", agent), store.option + x.site(deduplicate.directive(), "", agent)} {
			proxy, err := caddy.Start(ctx, b.binary, caddyfile)
			if err != nil {
				return err
			}
			defer proxy.Stop()
			proxies[i] = proxy
		}
		for i := range 2 * sends {
			start := time.Now()
			if err := x.call(ctx, proxies[i%2].URL, io.Discard); err != nil {
				return err
			}
			times[i%2] = append(times[i%2], time.Since(start).Seconds()*1e3)
		}
		without := slices.Sorted(slices.Values(times[0]))
		with := slices.Sorted(slices.Values(times[1]))
		const p50, p99 = sends / 2, sends * 99 / 100
		fmt.Printf("%-30s %9.2f ms %9.2f ms %9.2f ms %9.2f ms\n", store.name, without[p50], with[p50], with[p50]-without[p50], with[p99]-without[p99])
	}
	return nil
}
