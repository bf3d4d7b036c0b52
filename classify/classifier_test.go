package classify

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
)

func TestParseAcceptsThreeNamingStyles(t *testing.T) {
	for _, name := range []string{"policy-refusal", "policy_refusal", "PolicyRefusal"} {
		if class, err := Parse(name); class != PolicyRefusal || err != nil {
			t.Errorf("Parse(%q) = %q, %v", name, class, err)
		}
	}
	if _, err := Parse("temporary"); err == nil || !strings.Contains(err.Error(), "transient") {
		t.Errorf("the error does not list the classes: %v", err)
	}
}

func TestFromMetadataReadsTheWire(t *testing.T) {
	for value, want := range map[any]string{"transient": "transient true", "Transient": "internal true", "": "internal true", 4: " false", nil: " false"} {
		if class, ok := FromMetadata(map[string]any{Key: value}); fmt.Sprint(class, " ", ok) != want {
			t.Errorf("%v: got %q %v, want %s", value, class, ok, want)
		}
	}
	if _, ok := FromMetadata(map[string]string(nil)); ok {
		t.Error("found a class in no metadata")
	}
}

func TestOrderOfEvidence(t *testing.T) {
	classifier := Classifier{Rules: []Rule{
		{Class: PolicyRefusal, Texts: []*regexp.Regexp{regexp.MustCompile("^ours")}, Statuses: []int{418}},
		{Class: BudgetExhausted, Codes: []int{-32602}, Fields: []Field{{"error.data.kind", regexp.MustCompile("^cap$")}}},
		{Class: Transient, Texts: []*regexp.Regexp{regexp.MustCompile("hiccup")}},
	}}
	status := func(status int, text string) Evidence { return Evidence{IsError: true, Status: status, Text: text} }
	gateway := func(status int, text string, effect Effect) Evidence {
		return Evidence{IsError: true, Foreign: true, Status: status, Text: text, Effect: effect}
	}
	for i, c := range []struct {
		evidence Evidence
		want     string
	}{
		{Evidence{Declared: new("internal"), Text: "hiccup"}, "internal agent"},
		{Evidence{Declared: new("novel")}, "internal agent"},
		{status(418, "ours"), "policy-refusal rule"},
		{status(418, "not ours"), "invalid-request code"},
		{Evidence{Details: "error: hiccup"}, "transient rule"},
		{Evidence{IsError: true, Codes: []int{-32602}, JSON: `{"data":{"kind":"cap"}}`}, "budget-exhausted rule"},
		{Evidence{IsError: true, Codes: []int{-32602}, Text: "rate limit"}, "invalid-request code"},
		{Evidence{Codes: []int{7, -32602}, Text: "rate limit"}, "transient builtin"},
		{Evidence{Codes: []int{7, -32602}}, "invalid-request code"},
		{Evidence{Codes: []int{503}}, "internal default"},
		{Evidence{IsError: true, Reasons: []Reason{{"a2a-protocol.org", "TASK_NOT_FOUND"}}}, "invalid-request code"},
		{Evidence{IsError: true, Reasons: []Reason{{"example.com", "TASK_NOT_FOUND"}}}, "internal default"},
		{Evidence{IsError: true, Status: 503, Reasons: []Reason{{}, halted}}, "policy-refusal code"},
		{Evidence{IsError: true, Status: 424, Codes: []int{-32055}}, "internal builtin"},
		{Evidence{IsError: true, Status: 409, Codes: []int{-32054}, Text: "Session busy, please retry"}, "transient builtin"},
		{Evidence{IsError: true, Status: 409, Codes: []int{-32054}, Text: "It already exists"}, "invalid-request code"},
		{Evidence{IsError: true, Codes: []int{-32603}, Text: "Internal error"}, "internal code"},
		{Evidence{IsError: true, Codes: []int{-32603}, RetryInfo: true}, "transient code"},
		{Evidence{Text: "Rate limit: wait and try again", Details: "detail: the credit balance is too low"}, "budget-exhausted builtin"},
		{Evidence{Text: "Rate limit: wait and try again", Details: "detail: odd", TextIsCanned: true}, "internal default"},

		{status(401, "Invalid API key"), "invalid-request code"},
		{status(500, "Invalid API key"), "internal builtin"},
		{status(401, "Authentication required"), "invalid-request code"},
		{Evidence{IsError: true, Codes: []int{-32000}, Text: "Authentication required"}, "invalid-request builtin"},
		{Evidence{IsError: true, Codes: []int{-32603}, Text: "Authorization failed"}, "policy-refusal builtin"},
		{status(404, "Not found"), "invalid-request code"},
		{status(429, "Limit exceeded"), "transient code not started"},
		{status(500, "Limit exceeded"), "budget-exhausted builtin"},
		{Evidence{Codes: []int{-32004}, Text: "That is not allowed"}, "invalid-request code"},
		{gateway(500, "500 Internal Server Error", RunsAgain), "internal code"},
		{gateway(500, "<h1>Internal Server Error</h1> The server encountered an internal error. Either the server is overloaded or there is an error in the application.", RunsAgain), "internal code"},
		{status(402, ""), "budget-exhausted code"},
		{status(403, "Forbidden"), "policy-refusal code"},
		{status(408, ""), "transient code"},
		{status(529, ""), "transient code"},
		{status(500, "Internal Server Error"), "internal code"},
		{status(429, "429 Too Many Requests"), "transient code not started"},
		{status(503, "503 Service Unavailable"), "transient code not started"},
		{status(503, "the limit resets soon"), "transient code not started"},
		{status(429, "rate_limit_exceeded"), "transient builtin"},

		{status(504, "the request timed out"), "budget-exhausted code unknown"},
		{Evidence{IsError: true, Status: 502, Reasons: []Reason{{protocolDomain, "INVALID_AGENT_RESPONSE"}}, Effect: NoEffect}, "internal code"},
		{Evidence{IsError: true, Status: 502, Codes: []int{-32006}, Effect: RunsAgainHarmlessly}, "internal code"},
		{status(501, "NotImplementedError"), "invalid-request code"},
		{gateway(501, "", RunsAgain), "internal code"},
		{status(429, "grpc: received message after decompression larger than max 4194304"), "invalid-request code"},
		{status(429, "Sent message larger than max (9 vs. 4)"), "invalid-request code"},
		{status(429, "gRPC message exceeds maximum size 4194304: 5000000"), "invalid-request code"},
		{status(429, "Received message exceeds the maximum configured message size."), "invalid-request code"},
		{status(429, "This message exceeds the maximum request rate"), "transient builtin"},
		{status(502, "rate_limit_exceeded"), "transient builtin"},
		{gateway(502, "rate_limit_exceeded", RunsAgain), "internal code unknown"},
		{gateway(502, "hiccup", RunsAgain), "internal code unknown"},
		{gateway(502, "", RunsAgainHarmlessly), "transient code unknown"},
		{gateway(503, "connection reset by peer", RunsAgain), "internal code unknown"},
		{status(503, "error reading from server: EOF"), "internal code unknown"},
		{status(503, "upstream request timeout"), "budget-exhausted code unknown"},
		{Evidence{IsError: true, Status: 503, Codes: []int{-32603}, Text: "the model: ECONNRESET"}, "transient builtin"},
		{status(500, "the model: ECONNRESET"), "transient builtin"},
		{gateway(500, "proxy error: socket hang up", RunsAgain), "internal code unknown"},
		{gateway(503, "upstream prematurely closed connection", RunsAgain), "internal code unknown"},
		{gateway(524, "the request timed out", RunsAgain), "budget-exhausted code unknown"},
		{gateway(504, "", RunsAgainHarmlessly), "budget-exhausted code unknown"},
		{gateway(504, "hiccup", RunsAgainHarmlessly), "transient rule unknown"},
		{gateway(504, "", NoEffect), "transient code unknown"},
	} {
		v := classifier.Classify(c.evidence)
		got := fmt.Sprint(v.Class, " ", v.Source, map[Outcome]string{NotStarted: " not started", Unknown: " unknown"}[v.Outcome])
		if got != c.want {
			t.Errorf("case %d, %+v: got %s by %s, want %s", i, c.evidence, got, v.Rule, c.want)
		}
	}
}

func TestOnlyTheEndsOfALongTextAreRead(t *testing.T) {
	filler := strings.Repeat("and so on ", 2000)
	for text, want := range map[string]Class{
		"overloaded " + filler + filler: Transient,
		filler + filler + "overloaded":  Transient,
		filler + "overloaded " + filler: Internal,
	} {
		if got := new(Classifier).Classify(Evidence{Text: text}).Class; got != want {
			t.Errorf("with the cause at %d: got %s, want %s", strings.Index(text, "overloaded"), got, want)
		}
	}
}

func TestAFieldIsDecodedOnceForAllRules(t *testing.T) {
	var classifier Classifier
	for i := range 50 {
		classifier.Rules = append(classifier.Rules, Rule{Class: PolicyRefusal, Fields: []Field{{"message", regexp.MustCompile(fmt.Sprintf("^case %d:", i))}}})
	}
	document := `{"message":"case 49:` + strings.Repeat(`\nabcdef`, 1<<17) + `"}`
	var verdict Verdict
	alloctest.Check(t, len(document), 4, func() { verdict = classifier.Classify(Evidence{JSON: document}) })
	if verdict.Rule != "rule-50" {
		t.Errorf("got %+v", verdict)
	}
}

var hints = map[string]time.Duration{
	"Please try again in 644ms.":                         644 * time.Millisecond,
	"try again in 9m38.016s. Need more?":                 9*time.Minute + 38016*time.Millisecond,
	"Try\u00a0again\u00a0in\u00a020\u202fseconds":        20 * time.Second,
	"Try again in 20\u00a0seconds":                       20 * time.Second,
	"Please retry after 1 minute 5 seconds.":             65 * time.Second,
	"Please retry in 38.8s":                              38800 * time.Millisecond,
	`{\"retryDelay\": \"26s\"}, or retry after 3`:        26 * time.Second,
	"'retry-after-ms': '1500'":                           1500 * time.Millisecond,
	"Resets in 3 days":                                   72 * time.Hour,
	"try again in 99999999999999999999999h":              maxHint,
	"Retrying in 4 seconds":                              0,
	"retry after 2026-01-02T03:04:05Z":                   0,
	"try again in 5 different ways, or again in a while": 0,
}

func TestWaitHints(t *testing.T) {
	for text, want := range hints {
		if got := waitHint(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
	if wait := new(Classifier).Classify(Evidence{Text: "No such user. Try again in 5s."}).Wait; wait != 0 {
		t.Errorf("a failure that is not transient has the wait %v", wait)
	}
}

func FuzzClassify(f *testing.F) {
	for text := range hints {
		f.Add(text)
	}
	f.Add("Traceback\\n  File \\\"a\\\"\\n    x\n\tat y \\u00 /p 限流 http://a TypeErrorX\\")
	f.Add(strings.Repeat(`{"cause":[`, 200) + `{"` + strings.Repeat("n", 8000) + `error":[` + strings.Repeat("1,", 4000) + `1]}` + strings.Repeat("]}", 200))
	f.Add(strings.Repeat(`rate limit, retry after \\\\`, 1000))
	withRules := Classifier{Rules: []Rule{
		{Class: PolicyRefusal, Fields: []Field{{"error.cause.#.cause", regexp.MustCompile("^no$")}}},
		{Class: PolicyRefusal, Texts: []*regexp.Regexp{regexp.MustCompile("(?i)needs.*approval")}},
	}}
	f.Fuzz(func(t *testing.T, text string) {
		alloctest.Check(t, len(text), 128, func() {
			withRules.Classify(Evidence{IsError: true, Status: 503, Text: text, Details: text, JSON: text})
		})
		first, second := new(Classifier).Classify(Evidence{Text: text}), new(Classifier).Classify(Evidence{Text: text})
		if first != second || fromToken(string(first.Class)) != first.Class || first.Wait < 0 || first.Wait > maxHint {
			t.Fatalf("got %+v, and then %+v", first, second)
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	const failure = `Error code: 429 - {'error': {'message': 'Rate limit reached for the model on tokens per min (TPM): Limit 30000, Used 29500. Please try again in 1.2s.', 'type': 'tokens', 'code': 'rate_limit_exceeded'}}`
	for _, copies := range []int{1, 10, 100} {
		text := strings.Repeat(failure, copies)
		b.Run(fmt.Sprint(len(text), "B"), func(b *testing.B) {
			for b.Loop() {
				new(Classifier).Classify(Evidence{Text: text})
			}
		})
	}
}

func TestProtocolErrorsFollowTheExtensionsTable(t *testing.T) {
	for _, c := range []struct {
		code   int
		reason string
		want   Class
	}{
		{-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", Internal},
		{-32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", Internal},
		{-32004, "UNSUPPORTED_OPERATION", InvalidRequest},
		{-32010, "TASK_GENERATION_MISMATCH", InvalidRequest},
	} {
		for _, e := range []Evidence{{Codes: []int{c.code}}, {Status: 400, Reasons: []Reason{{Domain: protocolDomain, Name: c.reason}}}} {
			e.IsError = true
			e.Text = "This operation is not supported."
			if got := new(Classifier).Classify(e); got.Class != c.want || got.Rule != "protocol-code" {
				t.Errorf("%+v is %+v, want %s", e, got, c.want)
			}
		}
	}
}
