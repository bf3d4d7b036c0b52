package mask

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// examples maps each text to its masked form, with # for a secret, or to "" if the text must stay.
var examples = map[string]string{
	"Incorrect API key provided: sk-proj-abc***xyz.":                 "Incorrect API key provided: #",
	"use sk-ant-abcdefgh or AKIAABCDEFGHIJKLMNOP":                    "use # or #",
	`{"password": "two words", "city": "Oslo"}`:                      `{"password": "#", "city": "Oslo"}`,
	"Authorization: Bearer abc.def.ghi refused":                      "Authorization: Bearer # refused",
	"cannot reach postgres://app:hunter2@db/main now":                "cannot reach postgres://# now",
	"app:hunter2@db.example.com refused":                             "# refused",
	"dial 10.0.3.7:5432 and fd12:3456::1 and redis-main:6379 failed": "dial # and # and # failed",
	"billing.prod.svc.cluster.local is unknown, as is localhost":     "# is unknown, as is #",
	"Pool(host='vault', port=443)":                                   "Pool(host='#', port=443)",
	"getaddrinfo ENOTFOUND vault":                                    "getaddrinfo ENOTFOUND #",
	"no such file: '/srv/app/secret.txt' or ~/.aws/config":           "no such file: '#' or #",
	`denied C:\Users\app\key.pem today`:                              "denied # today",
	"in organization org-a1B2c3D4 and account 123456789012":          "in organization # and account #",
	"user_id=4711 may not use arn:aws:iam::1:role/x":                 "user_id=# may not use #",
	`login failed for user "app" at Data Source=sql01;`:              `login failed for user "#" at Data Source=#;`,
	"mail someone@example.com":                                       "mail #",
	"bad value [SQL: SELECT * FROM users]":                           "bad value [SQL: #",
	"Authorization: Token abcdefghijkl refused":                      "Authorization: Token # refused",
	"Authorization: Basic dTpw":                                      "Authorization: Basic #",
	`{'authorization': 'abcdefgh', 'passphrase': 'x y'}`:             `{'authorization': '#', 'passphrase': '#'}`,
	`{'api_key': b'abcdef', 'token': ['abcdef']}`:                    `{'api_key': b'#', 'token': ['#']}`,
	"the password is hunter2 and secret 's3cr3t!' has expired":       "the password is # and secret '#' has expired",
	"Cookie: a=b; session=abcdef":                                    "Cookie: #",
	`https:\/\/app:pw@db\/main or \/srv\/app`:                        `https:\/\/# or #`,
	`in </srv/a> {/srv/b}\n/srv/c /données/clé`:                      `in <#> {#}\n# #`,
	"dial 2001:db8::1 or [::1]:8080":                                 "dial # or #",
	"use glpat-abcdEFGH_ijkl or ya29.a0Af-H6_SMB":                    "use # or #",
	"lookup vault on 10.0.0.2:53 or lookup db: no such host":         "lookup # on # or lookup #: no such host",

	`Command '['psql', '--password', 'hunter2', '-h']' failed`:                        `Command '['psql', '--password', '#', '-h']' failed`,
	"tool --api-key abcdef --password 'hunter' failed":                                "tool --api-key # --password '#' failed",
	"mysql -u root -phunter shop, then mysql -p hunter":                               "mysql -u root -p# shop, then mysql -p #",
	`['mysqldump', '-phunter'] or sshpass -p 'hunter' ssh`:                            `['mysqldump', '-p#'] or sshpass -p '#' ssh`,
	`curl -u app:hunter -s, or ["curl", "--user", "app:hunter"]`:                      `curl -u app:# -s, or ["curl", "--user", "app:#"]`,
	`get(auth=('app', 'two words')) or HTTPBasicAuth("app", "hunter")`:                `get(auth=('app', '#')) or HTTPBasicAuth("app", "#")`,
	`{'DB_PASS': 'two words', \"dbPass\":\"hunter\"} DB_PASS=hunter`:                  `{'DB_PASS': '#', \"dbPass\":\"#\"} DB_PASS=#`,
	"SSN 123-45-6789 or 123 45 6789 is taken":                                         "SSN # or # is taken",
	`[('Cookie', 'sid=abc; b=c'), (b'x-api-key', b'abcdef'), ('Accept', 'text')]`:     `[('Cookie', '#'), (b'x-api-key', b'#'), ('Accept', 'text')]`,
	"Invalid API key: departure_date, and invalid key: a1b2c3":                        "Invalid API key: #, and invalid key: #",
	"Invalid input at /srv/0/x or /proc/1/environ, and /uploads/acme/report":          "Invalid input at # or #, and #",
	"Invalid file at /uploads/acme/report or /uploads/7/a.pdf":                        "Invalid file at # or #",
	"Invalid input at /items/0/quantity":                                              "",
	"Invalid profile at /address/city. Missing value at /passengers/0/departureDate":  "",
	"Invalid key: sk_live_abcdefghij":                                                 "Invalid key: #",
	"Permission denied: '/efs/tenants/acme/1/keys'":                                   "Permission denied: '#'",
	`['--password', 'correct horse', '--token', '-Xy7'] or mysql -p'my own pw' -h`:    `['--password', '#', '--token', '#'] or mysql -p'#' -h`,
	`curl -su admin:hunter [('DB_PASS', 'hunter')] {'DB_PASS': 12345}`:                `curl -su admin:# [('DB_PASS', '#')] {'DB_PASS': #}`,
	"Invalid key: address_line1":                                                      "",
	"Invalid key: departure_date":                                                     "",
	"Unknown key: 'returnDate', missing key: trip.end.":                               "",
	"--password is required, and the first pass: failed to bypass: x":                 "",
	"Missing fields: ['password', 'email'], authors: ['A', 'B']":                      "",
	"Basic authentication is required, and bearer instruments are refused":            "",
	"The password is too short: a password is 8 characters, and a secret 32-byte":     "",
	"The lookup failed, as std::bad_alloc did":                                        "",
	"maxOutputTokens=8192 is too many for additionalProperties/0":                     "",
	"The date 2026-12-31 is past, and 1048576 bytes of application/json are too many": "",
	"gpt-4o-mini-2024-07-18 takes 128000 tokens, from 10:30 to 11:45, and/or less":    "",
	"InvalidParameterCombinationException: width must be between 1 and 4096":          "",
}

func TestWhatIsMasked(t *testing.T) {
	for text, want := range examples {
		if want == "" {
			want = text
		}
		if got := strings.ReplaceAll(Secrets(text), "[redacted]", "#"); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestStackFramesAreDropped(t *testing.T) {
	for text, want := range map[string]string{
		"Traceback (most recent call last):\n  File \"a.py\", line 3, in run\n    check(secret)\n    ^^^^^\nValueError: no such city": "ValueError: no such city",
		"Error: no such city\n    at run (file:///a.js:1:2)\n    at async main (b.js:3:4)":                                            "Error: no such city",
		"Error: no such city at run (a.js:1:2) at Main.go (Main.java:3)":                                                              "Error: no such city",
		"no such city\n\ngoroutine 7 [running]:\nmain.run(0x1)\n\t/src/a.go:12 +0x1d\n":                                               "no such city",
		`{"stack":"Error: x\n    at run (node:internal/x:3:4)\n    at /a.js:1:2"}`:                                                    `{"stack":"Error: x"}`,
		"Meet me at noon (or at 1:30)": "Meet me at noon (or at 1:30)",
	} {
		if got := WithoutFrames(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestACallersOwnIDStaysUnlessItWouldShieldASecret(t *testing.T) {
	const id = "0b9f3c1e-7a52-4d18-9e63-c8a1f4d2b7e5"
	for text, want := range map[string]string{
		"Task not found: " + id + " in /srv/app/tasks": "Task not found: " + id + " in [redacted]",
		"token: " + id + "hunter2":                     "token: [redacted]",
	} {
		if got := Except(text, []string{"", id}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNoGuardRulesOutAMatch(t *testing.T) {
	texts := slices.Sorted(maps.Keys(examples))
	texts = append(texts, "to\u212Aen=abc \u017Fecret: '\xff'", "  File \"a.py\", line 3\n\tat run (a.js:1:2)\ngoroutine 1 [", "+47 123 456 789 1:2:3:4:5:6")
	random := rand.New(rand.NewPCG(1, 2))
	var matches, ruledOut int
	for range 5000 {
		var text string
		for range 1 + random.IntN(3) {
			source := texts[random.IntN(len(texts))]
			from := random.IntN(len(source))
			text += source[from : from+1+random.IntN(len(source)-from)]
		}
		for _, p := range slices.Concat(secrets, frames, []pattern{longWord}) {
			if !p.mayMatch(folded(text)) {
				ruledOut++
			}
			// A guard is most likely to be wrong about a text that is only the match.
			for _, match := range p.FindAllString(text, -1) {
				matches++
				if !p.mayMatch(folded(match)) {
					t.Fatalf("the guard of %s rules out %q", p, match)
				}
			}
		}
	}
	if matches < 1000 || ruledOut < 100_000 {
		t.Errorf("there were only %d matches, and %d searches were ruled out", matches, ruledOut)
	}
}

func TestNoSecretLosesItsLabelAtACut(t *testing.T) {
	const edge = 80
	for _, filler := range []string{"and so on ", "and so on.\n", "等等"} {
		for _, secret := range []string{
			"password: hunter", "password:\n\n  hunter", `{'password': 'correct horse hunter'}`, "auth=(\n'app',\n'hunter')", "Cookie: a=b; c=d; e=hunter",
			"lookup hunter: no such host", "-----BEGIN PRIVATE KEY-----\nabc\ndef\nhunter\n-----END PRIVATE KEY-----",
		} {
			padding := strings.Repeat(filler, 3*reach/len(filler))
			for _, cut := range []int{edge, edge + reach} {
				for size := cut - len(secret) - 2; size <= cut; size++ {
					text := padding[:size] + " " + secret + " " + padding + " " + secret + " " + padding[:size]
					if got := Ends(text, edge, Secrets); strings.Contains(got, "hunter") || len(got) < edge {
						t.Fatalf("%q, %d bytes from each end, gave %q", secret, size, got)
					}
				}
			}
		}
	}
}

func BenchmarkMask(b *testing.B) {
	for name, unit := range map[string]string{
		"prose": "Rate limit reached in organization org-a1B2c3D4 at https://api.example.com/v1 for /srv/app/main.py, so wait. ", "one word": "a.a-1:/key=",
	} {
		for _, size := range []int{1 << 10, 10 << 10, 100 << 10} {
			text := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s/%dB", name, len(text)), func(b *testing.B) {
				for b.Loop() {
					Secrets(WithoutFrames(text))
				}
			})
		}
	}
}
