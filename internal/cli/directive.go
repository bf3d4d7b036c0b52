package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/config"
)

// loadDirective returns the directive in a Caddyfile or JSON configuration
// whose rules are to be used. With no file, it is the default one.
func loadDirective(file, name string) (config.Config, error) {
	if file == "" {
		if name != "" {
			return config.Config{}, errors.New("--name needs --config")
		}
		return config.Config{}, nil
	}
	_, directives, err := loadConfig(file)
	if err != nil {
		return config.Config{}, err
	}
	var candidates []config.Config
	var names []string
	for _, directive := range directives {
		names = append(names, directive.AgentName())
		if name == "" || name == directive.AgentName() {
			candidates = append(candidates, directive)
		}
	}
	switch known := strings.Join(names, ", "); {
	case len(names) == 0:
		return config.Config{}, fmt.Errorf("%s has no %s directive", file, config.HandlerName)
	case len(candidates) == 0:
		return config.Config{}, fmt.Errorf("%s has no directive named %q; it has %s", file, name, known)
	case slices.ContainsFunc(candidates, func(c config.Config) bool { return !sameRules(c, candidates[0]) }):
		return config.Config{}, fmt.Errorf("the directives in %s have different rules; choose one with --name: %s", file, known)
	}
	return candidates[0], candidates[0].Check()
}

// loadConfig returns a Caddyfile or JSON configuration as JSON, and its directives.
func loadConfig(file string) (document gjson.Result, directives []config.Config, err error) {
	text, err := os.ReadFile(file) //nolint:gosec // The user names the file.
	if err == nil && !json.Valid(text) {
		text, _, err = caddyconfig.GetAdapter("caddyfile").Adapt(text, map[string]any{"filename": file})
	}
	if err != nil {
		return document, nil, err
	}
	document = gjson.ParseBytes(text)
	for _, handler := range findHandlers(document) {
		var directive config.Config
		if err := json.Unmarshal([]byte(handler), &directive); err != nil {
			return document, nil, fmt.Errorf("%s: %w", file, err)
		}
		directives = append(directives, directive)
	}
	return document, directives, nil
}

func findHandlers(value gjson.Result) (handlers []string) {
	if value.IsObject() && value.Get("handler").Str == config.HandlerName {
		return []string{value.Raw}
	}
	if value.Type == gjson.JSON {
		for _, inner := range value.ForEach {
			handlers = append(handlers, findHandlers(inner)...)
		}
	}
	return handlers
}

func sameRules(a, b config.Config) bool {
	return reflect.DeepEqual(a.Rules, b.Rules) && (a.BuiltinRules == "off") == (b.BuiltinRules == "off")
}
