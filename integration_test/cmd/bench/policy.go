package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
)

// policy measures what lb_policy a2a adds to the bare directive, in front of three replicas.
func (b bench) policy(ctx context.Context) error {
	var upstreams string
	handler := replicaHandler()
	for range 3 {
		replica := httptest.NewServer(handler)
		defer replica.Close()
		upstreams += " " + replica.Listener.Addr().String()
	}
	site := func(directive, policy string) string {
		return fmt.Sprintf(":{$PORT} {\n%s\nreverse_proxy%s {\nlb_policy %s\n}\n}", directive, upstreams, policy)
	}
	fmt.Printf("\n%-30s %12s %12s %8s %8s\n", "lb_policy a2a, CPU ratio", "bare", "with it", "added", "target")
	for _, load := range []load{{"a send, 1 KB", "/small", 0.10}, {"a get, 1 KB", "/poll", 0.10}} {
		ratios := make([][2]float64, *rounds)
		for round := range ratios {
			for i, policy := range []string{"random", "a2a"} {
				pair, err := b.round(ctx, [2]string{site(plain, "random"), site(classes, policy)}, load.path)
				if err != nil {
					return err
				}
				ratios[round][i] = float64(pair[1].cpu) / float64(pair[0].cpu)
			}
		}
		bare := median(ratios, first)
		with := median(ratios, second)
		fmt.Printf("%-30s %11.2fx %11.2fx %+8.2f %+8.2f\n", load.name, bare, with, with-bare, load.target)
	}
	return nil
}

func first(pair [2]float64) float64  { return pair[0] }
func second(pair [2]float64) float64 { return pair[1] }

// replicaHandler gives each send a new task and context, so that the policy has both to learn.
func replicaHandler() http.HandlerFunc {
	var sends atomic.Int64
	head, tail, _ := strings.Cut(task(completed, 1<<10), taskID+`",`+ids)
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		body := polledTask
		if r.URL.Path != "/poll" {
			number := sends.Add(1)
			body = fmt.Sprintf(`%s%036d","contextId":"c%035d"%s`, head, number, number, tail)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = io.WriteString(w, body)
	}
}
