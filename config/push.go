package config

import (
	"fmt"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/pushurl"
)

// PushMapping replaces the start of the URL in a push notification config.
type PushMapping struct {
	// The start of the URL as callers give it, such as `https://app.example.com/hooks`. It matches
	// a URL with the same scheme, host and port, whose path is the same or lies below. Required.
	From string `json:"from"`

	// The start of the URL that the agent is to push to instead. Required.
	To string `json:"to"`
}

// PushURLs returns `map_push_urls`, parsed.
func (c *Config) PushURLs() (urls pushurl.Map, err error) {
	for _, line := range c.MapPushURLs {
		var mapping pushurl.Mapping
		mapping.From, err = pushurl.ParsePrefix(line.From)
		if err != nil {
			return nil, fmt.Errorf("map_push_url cannot map from %q: %w", line.From, err)
		}
		mapping.To, err = pushurl.ParsePrefix(line.To)
		if err != nil {
			return nil, fmt.Errorf("map_push_url cannot map to %q: %w", line.To, err)
		}
		isAmbiguous := func(earlier pushurl.Mapping) bool {
			return earlier.From.IsSame(mapping.From) || earlier.To.IsSame(mapping.To)
		}
		if slices.ContainsFunc(urls, isAmbiguous) {
			return nil, fmt.Errorf("map_push_url %s %s repeats a URL of an earlier line; give each receiver its own path, so that answers can be mapped back", line.From, line.To)
		}
		urls = append(urls, mapping)
	}
	return urls, nil
}
