package main

import (
	"context"
	"fmt"
	"net/http/httptest"
)

// policy measures what lb_policy a2a adds to the bare directive, in front of three replicas.
func (b bench) policy(ctx context.Context) error {
	fmt.Printf("\n%-30s %12s %12s %8s\n", "lb_policy a2a, CPU ratio", "bare", "with it", "added")
	for _, load := range []load{smallAnswer, smallPoll} {
		x, err := jsonRPC.encode(load)
		if err != nil {
			return err
		}
		var replicas []*httptest.Server
		for range 3 {
			replica := x.startAgent()
			defer replica.Close()
			replicas = append(replicas, replica)
		}
		ratios := make([][2]float64, *rounds)
		for round := range ratios {
			for i, policy := range []string{"lb_policy random", "lb_policy a2a"} {
				pair, err := b.round(ctx, [2]string{x.site(plain, "lb_policy random", replicas...), x.site(bare.directive(), policy, replicas...)}, x)
				if err != nil {
					return err
				}
				ratios[round][i] = float64(pair[1].cpu) / float64(pair[0].cpu)
			}
		}
		without := median(ratios, first)
		with := median(ratios, second)
		fmt.Printf("%-30s %11.2fx %11.2fx %+8.2f\n", load.name, without, with, with-without)
	}
	return nil
}

func first(pair [2]float64) float64  { return pair[0] }
func second(pair [2]float64) float64 { return pair[1] }
