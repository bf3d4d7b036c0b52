package caddyfile

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

const secret = "hush-hush-hush-hush-hush-hush-32"

func inRetry(lines string) string { return "a2a_failure {\nretry {\n" + lines + "\n}\n}" }

func TestRecoverHasAJSONEquivalent(t *testing.T) {
	const storage = `"storage":{"module":"file_system","root":"/a"}`
	for lines, want := range map[string]string{
		"recover": `{"recover":{}}`,
		"recover {\nprogress ^Step\nprogress \"% done$\"\n}":                   `{"recover":{"progress":["^Step","% done$"]}}`,
		"recover {\nstorage file_system /a\nsecret " + secret + "\n}":          `{"recover":{` + storage + `,"secret":"` + secret + `"}}`,
		"recover {\nstorage file_system {\nroot /a\n}\nkeep 1s\n}\nidempotent": `{"idempotent":true,"recover":{` + storage + `,"keep":1000000000}}`,
	} {
		parsed, err := parse(inRetry(lines))
		if got, _ := json.Marshal(parsed.Retry); err != nil || string(got) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", lines, got, err, want)
		}
	}
}

func TestRecoverChangesTheDefaultsInAnyOrder(t *testing.T) {
	for lines, first := range map[string]time.Duration{"recover": time.Second, "backoff 2s\nrecover": 2 * time.Second, "recover\nbackoff 2s": 2 * time.Second} {
		c, err := parse(inRetry(lines))
		if err != nil {
			t.Fatal(err)
		}
		want := retry.Policy{Attempts: 10, FirstBackoff: first, MaxBackoff: 30 * time.Second, MaxWait: 2 * time.Minute}
		if c.Retry.Policy() != want || c.ResumePatience() != time.Minute || c.Retry.Recover.KeepTime() != 720*time.Hour {
			t.Errorf("%q: got %+v, patience %v, keep %v", lines, c.Retry.Policy(), c.ResumePatience(), c.Retry.Recover.KeepTime())
		}
	}
}

func TestAMistakeInRecoverNamesItsLineAndNotTheSecret(t *testing.T) {
	for _, c := range []struct{ lines, line, want string }{
		{"hold 1s\nrecover {\nkeep 1h\n}", "4", "combined with hold"},
		{"recover\nhold 1s", "4", "combined with hold"},
		{"recover\nrecover", "4", "only once"},
		{"recover " + secret, "3", "no argument"},
		{"secret " + secret, "3", "belongs in `recover { }`"},
		{"recover {\nidempotent\n}", "4", "belongs in `retry { }`"},
		{"recover {\nsecret=" + secret + "\n}", "4", "storage, secret, keep"},
		{"recover {\nsecret " + secret[1:] + "\n}", "4", "32 characters"},
		{"recover {\nsecret " + secret + " hush\n}", "4", "quotes"},
		{"recover {\nsecret\n" + secret + "\n}", "4", "`secret <text>`"},
		{"recover {\nsecret {http." + secret + "}\n}", "4", "{env.NAME}"},
		{"recover {\nkeep " + secret + "\n}", "4", "positive duration"},
		{"recover {\nkeep 0s\n}", "4", "positive duration"},
		{"recover {\nprogress a\nprogress (\n}", "5", "not a regular expression"},
		{"recover {\nstorage\n}", "4", "`storage <module>`"},
		{"recover {\nstorage tape\n}", "4", "not registered"},
		{"recover {\nstorage file_system {\nsize 1\n}\n}", "5", "size"},
	} {
		_, err := parse(inRetry(c.lines))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasSuffix(err.Error(), "Caddyfile:"+c.line) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %q at line %s", c.lines, err, c.want, c.line)
		}
	}
}
