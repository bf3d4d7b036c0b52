package caddyfile

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	_ "github.com/caddyserver/caddy/v2/modules/filestorage"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
)

const everyOption = `a2a_failure {
	name billing
	deadline 90s
	max_buffer 1MiB
	dry_run
	builtin_rules off
	rule PolicyRefusal {
		text "needs approval"
		code -32000 7
		status 403
		field metadata.kind ^hold$
	}
	rule transient {
		text busy
	}
	card {
		path /card /card.json
		public_url https://example.com/billing
		map_url a:1 b:2
		sign key.pem k1
	}
	retry 5 {
		backoff 1s 4s
		max_wait 1m
		budget 12.5% 0
		hold 2s
		idempotent
	}
}`

func parse(text string) (config.Config, error) {
	tokens, err := caddyfile.Tokenize([]byte(text), "Caddyfile")
	if err != nil {
		return config.Config{}, err
	}
	return Parse(caddyfile.NewDispenser(tokens))
}

func TestEveryOptionHasAJSONEquivalent(t *testing.T) {
	for text, want := range map[string]string{
		"a2a_failure":                                          `{}`,
		"a2a_failure {\nretry\n}":                              `{"retry":{}}`,
		"a2a_failure {\nwebhook\n}":                            `{"webhook":true}`,
		"a2a_failure {\ncard {\n}\nname x\n}":                  `{"name":"x","card":{}}`,
		"a2a_failure {\ncard {\nkeep_urls\nsigned strip\n}\n}": `{"card":{"keep_urls":true,"signed":"strip"}}`,
		"a2a_failure {\nmax_memory 2KiB\nmax_buffer 1KiB\n}":   `{"max_buffer":1024,"max_memory":2048}`,
		"a2a_failure {\nresume\n}":                             `{"resume":{}}`,
		"a2a_failure {\nresume 1s\n}":                          `{"resume":{"patience":1000000000}}`,
		everyOption: `{"name":"billing","deadline":90000000000,"max_buffer":1048576,"dry_run":true,"builtin_rules":"off",` +
			`"rules":[{"class":"PolicyRefusal","text":["needs approval"],"code":[-32000,7],"status":[403],"fields":[{"path":"metadata.kind","regexp":"^hold$"}]},{"class":"transient","text":["busy"]}],` +
			`"card":{"paths":["/card","/card.json"],"public_url":"https://example.com/billing","map_urls":[{"from":"a:1","to":"b:2"}],"sign":{"key_file":"key.pem","kid":"k1"}},` +
			`"retry":{"attempts":5,"backoff":1000000000,"max_backoff":4000000000,"max_wait":60000000000,"budget_percent":12.5,"budget_floor":0,"hold":2000000000,"idempotent":true}}`,
	} {
		parsed, err := parse(text)
		if got, _ := json.Marshal(parsed); err != nil || string(got) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", text, got, err, want)
		}
	}
}

func TestAMistakeNamesItsLineAndWhatIsAllowed(t *testing.T) {
	for _, c := range []struct{ block, line, want string }{
		{"retries 3", "2", "it takes name, caller, deadline, max_buffer"},
		{"name", "2", "`name <label>`"},
		{"name a\nname b", "3", "only once"},
		{"dry_run yes", "2", "dry_run takes no argument"},
		{"idempotent", "2", "belongs in `retry { }`"},
		{"retry {\ndeadline 1s\n}", "3", "belongs in `a2a_failure { }`"},
		{"retry {\nattempts 3\n}", "3", "`retry <attempts>`"},
		{"deadline {env.LIMIT}", "2", "{$NAME}"},
		{"card {\npublic_url {env.URL}\n}", "3", "{$NAME}"},
		{"dry_run {\nx\n}", "3", "takes no block"},
		{"deadline 30", "2", "such as 500ms"},
		{"deadline 0s", "2", "positive"},
		{"max_buffer lots", "2", "1KiB to 1GiB"},
		{"max_buffer 4", "2", "1KiB to 1GiB"},
		{"max_memory lots", "2", "such as 256MiB"},
		{"max_memory 1MiB\nname x", "2", "at least max_buffer, which is 4.0 MiB"},
		{"max_memory 8MiB\nmax_buffer 9MiB", "2", "at least max_buffer"},
		{"resume soon", "2", "such as 500ms"},
		{"webhook\nresume", "3", "no stream to resume"},
		{"builtin_rules no", "2", "on or off"},
		{"rule temporary {\ntext x\n}", "2", "invalid-request, transient"},
		{"rule transient", "2", "at least one of"},
		{"rule transient {\ntext two words\n}", "3", "quotes"},
		{"rule transient {\ntext (\n}", "3", "regular expression"},
		{"rule transient {\ntext x\nstatus 200\n}", "4", "400 to 599"},
		{"rule transient {\ntext (\n}\nrule internal {\ntext x\n}", "3", "rule 1: text"},
		{"rule transient {\ntext x\n}\nrule internal\nrule internal {\ntext x\n}", "5", "rule 2: a rule needs"},
		{"rule transient {\ncode E42\n}", "3", "whole number"},
		{"card {\npath card.json\n}", "3", "starts with /"},
		{"card {\npublic_url example.com\n}", "3", "https://agents.example.com"},
		{"card {\nsigned yes\n}", "3", "keep or strip"},
		{"card {\nsigned strip\nsign k.pem k\n}", "4", "either sign or signed"},
		{"card {\nkeep_urls\npublic_url https://a.example\n}", "4", "one or the other"},
		{"caller X-User", "2", "one placeholder"},
		{"caller user:{http.request.header.X-User}", "2", "one placeholder"},
		{"caller {env.USER}", "2", "the same for all callers"},
		{"retry 0", "2", "1 to 100"},
		{"retry 101 {\nhold 1s\n}", "2", "1 to 100"},
		{"retry {\nbackoff 2s 1s\n}", "3", "at least its first"},
		{"retry {\nbudget NaN\n}", "3", "percentage"},
		{"retry {\nbudget 20% -1\n}", "3", "floor"},
		{"webhook\nretry", "3", "no retry, card or deadline"},
	} {
		_, err := parse("a2a_failure {\n" + c.block + "\n}")
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.HasSuffix(err.Error(), "Caddyfile:"+c.line) {
			t.Errorf("%q: got %v, want %q at line %s", c.block, err, c.want, c.line)
		}
	}
	if _, err := parse("a2a_failure retry"); err == nil {
		t.Error("an option outside a block was taken")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyOption)
	f.Add("a2a_failure {\nretry {\nrecover {\nstorage file_system {\nroot /a\n}\nsecret " + secret + "\nkeep 1h\n}\n}\n}")
	f.Add("a2a_failure {\nrule transient {\n" + strings.Repeat("text x\nfield a b\n", 1000) + "}\n}")
	f.Add("a2a_failure {\nrule transient {\ntext " + strings.Repeat("x", 4000) + "\n}\ncard {\n" + strings.Repeat("map_url a b\npath /a\n", 1000) + "}\n}")
	f.Add("a2a_failure {\nretry {\nbudget 1e9\n}\n} }")
	long := strings.Repeat("n", 4000)
	f.Add("a2a_failure {\nname " + long + "\n" + strings.Repeat("rule transient {\ntext x\n}\n", 500) +
		"rule internal {\nfield " + long + " " + strings.Repeat("(", 200) + strings.Repeat(")", 200) + "\ncode" + strings.Repeat(" 1", 2000) + "\n}\n}")
	f.Add("a2a_failure {\n" + strings.Repeat("card {\n", 2000))
	f.Fuzz(func(t *testing.T, text string) {
		var parsed config.Config
		var err error
		alloctest.Check(t, len(text), 1024, func() { parsed, err = parse(text) })
		if err != nil {
			return
		}
		var decoded config.Config
		encoded, err := json.Marshal(parsed)
		if err == nil {
			err = json.Unmarshal(encoded, &decoded)
		}
		if err == nil {
			err = decoded.Check()
		}
		if err != nil {
			t.Fatalf("the Caddyfile loads, and its JSON does not: %v", err)
		}
	})
}
