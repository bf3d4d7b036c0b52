package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplainUsesACaddyfilesRules(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "Caddyfile")
	must(t, os.WriteFile(file, []byte(`:8080 {
	handle /a/* {
		a2a_failure {
			name a
			rule policy-refusal {
				text "needs (sign-off|approval)"
			}
		}
	}
	handle /b/* {
		a2a_failure {
			name b
			builtin_rules off
		}
	}
}`), 0o600))
	for _, c := range []struct{ input, flags, want string }{
		{rateLimited, "--json", `{"class":"transient","source":"builtin","rule":"rate-limit"`},
		{"it needs approval", "--config " + file + " --name a", "class:   policy-refusal\nsource:  rule\nrule:    rule-1\nmatched: needs approval"},
		{rateLimited, "--config " + file + " --name b", "class:   internal\nsource:  default"},
	} {
		output, err := command(t, c.input, strings.Fields("a2a-failure explain "+c.flags)...)
		must(t, err)
		contains(t, output, c.want)
	}
	for flags, want := range map[string]string{"": "the input is empty", "--config " + file: "choose one with --name: a, b"} {
		output, err := command(t, "", strings.Fields("a2a-failure explain "+flags)...)
		equal(t, "fails", err != nil, true)
		contains(t, output, want)
	}
}

func TestAMistakeIsRefusedAtLoad(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]string{
		"retry {\nbakoff 1s\n}":             `it takes backoff, max_wait, budget, hold, idempotent, unexplained, recover, at -:4`,
		"card {\nsign no-such-key.pem k\n}": "no-such-key.pem: no such file",
		"card {\nsign go.mod k\n}":          "go.mod: no unencrypted private key",
	} {
		output, err := command(t, strings.Replace(site(options, "127.0.0.1:1"), "{$PORT}", "8080", 1), "validate", "--adapter", "caddyfile", "--config", "-")
		equal(t, "fails", err != nil, true)
		contains(t, output, want)
	}
}
