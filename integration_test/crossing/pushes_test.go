package crossing

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	callersURL = "https://receiver.test/hooks/7?k=v"
	mappedURL  = "http://caddy.test/pushes/7?k=v"
	otherURL   = "https://receiver.test.other.test/hooks/the-receivers-secret"
)

// sendWithPush makes a blocking send whose push config follows its message. Its body comes a little at a time.
func (c *caller) sendWithPush(text, url string) *answer {
	var config string
	switch receiver := fmt.Sprintf(`{"url":%q,"token":"the-receivers-token"}`, url); {
	case url == "":
	case c.namesKinds():
		config = `"pushNotificationConfig":` + receiver + ","
	case c.isOld():
		config = `"pushNotification":` + receiver + ","
	default:
		config = `"taskPushNotificationConfig":` + receiver + ","
	}
	params := strings.NewReplacer("Refund my order.", text, `"configuration":{`, `"configuration":{`+config).Replace(c.sendParams("{}", true))
	method, target, body := c.request(send, "", params)
	return c.exchange(send, method, target, iotest.HalfReader(bytes.NewReader(body)))
}

// echoesPushConfigs makes the agent answer each new push config with that config.
func (a *agent) echoesPushConfigs() {
	a.intercept = func(call *agentCall) *response {
		if call.operation != setPush {
			return nil
		}
		return a.success(setPush, whole(a.encode(setPush, cmp.Or(call.params.Get("config").Raw, call.params.Raw))))
	}
}

func (c *caller) requirePushTo(o operation, url string) {
	c.t.Helper()
	calls := c.agent.callsOf(o)
	if len(calls) != 1 || !strings.Contains(calls[0].params.Raw, `"`+url+`"`) || !strings.Contains(calls[0].params.Raw, "the-receivers-token") {
		c.t.Fatalf("the agent did not get one %s for %s: %s", o, url, c.answers[len(c.answers)-1])
	}
}

func TestAPushConfigIsMappedOnItsWayAndBack(t *testing.T) {
	for _, o := range []options{{mapsPushes}, {mapsPushes, redact, recovers, deduplicate, balanced}} {
		onEveryBinding(t, "in a send "+o.String(), o, []script{answers}, func(_ *testing.T, c *caller) {
			c.require(c.sendWithPush("Hello.", callersURL), completed, 1)
			c.requirePushTo(send, mappedURL)
		})
		onEveryBinding(t, "on its own "+o.String(), o, []script{answers}, func(t *testing.T, c *caller) {
			c.agent.echoesPushConfigs()
			c.start()
			got := c.setPush(callersURL)
			c.requirePushTo(setPush, mappedURL)
			if !strings.Contains(got.String(), callersURL) || strings.Contains(got.String(), "caddy.test") {
				t.Errorf("got %s", got)
			}
		})
	}
	onEveryBinding(t, "another URL", options{mapsPushes}, []script{answers}, func(_ *testing.T, c *caller) {
		c.require(c.sendWithPush("Hello.", otherURL), completed, 1)
		c.requirePushTo(send, otherURL)
	})
}

func TestAListOfPushConfigsIsMappedBack(t *testing.T) {
	old := `{"taskId":"t","pushNotificationConfig":{"url":"` + mappedURL + `"}}`
	for _, test := range []struct{ method, target, request, answer string }{
		{http.MethodPost, "/", `{"jsonrpc":"2.0","id":1,"method":"tasks/pushNotificationConfig/list","params":{"id":"t"}}`, `{"jsonrpc":"2.0","id":1,"result":[` + old + `]}`},
		{http.MethodGet, "/v1/tasks/t/pushNotificationConfigs", "", `[` + old + `]`},
		{http.MethodGet, "/v1/tasks/t/pushNotificationConfigs", "", `{"configs":[` + old + `]}`},
		{http.MethodGet, "/tasks/t/pushNotificationConfigs", "", `{"configs":[{"taskId":"t","url":"` + mappedURL + `"}]}`},
	} {
		a := &agent{binding: bindings[0]}
		a.intercept = func(*agentCall) *response { return a.success(get, whole([]byte(test.answer))) }
		got := newSite(t, options{mapsPushes}, a).newCaller().exchange(get, test.method, test.target, strings.NewReader(test.request))
		if want := strings.Replace(test.answer, mappedURL, callersURL, 1); string(got.body) != want {
			t.Errorf("got %s, want %s", got.body, want)
		}
	}
}

func TestUnderRedactAPushConfigMustBeMapped(t *testing.T) {
	const refused = "error invalid-request"
	long := strings.Repeat("long ", 4*maxBuffer)
	for _, o := range []options{{redact}, {redact, mapsPushes}, {redact, mapsPushes, deduplicate, recovers}} {
		onEveryBinding(t, "in a send "+o.String(), o, []script{answers}, func(t *testing.T, c *caller) {
			c.require(c.sendWithPush("Hello.", otherURL), refused, 0)
			logged := fmt.Sprint(c.logs.FilterMessageSnippet("refused a push config").All())
			if !strings.Contains(logged, "map_push_url https://receiver.test.other.test <") || strings.Contains(logged, "secret") {
				t.Errorf("logged %s", logged)
			}
		})
		onEveryBinding(t, "on its own "+o.String(), o, []script{answers}, func(_ *testing.T, c *caller) {
			c.require(c.setPush(otherURL), refused, 0)
		})
		onEveryBinding(t, "too large to hold "+o.String(), o, []script{answers}, func(_ *testing.T, c *caller) {
			c.require(c.sendWithPush(long, callersURL), refused, 0)
			c.require(c.sendWithPush(long+"pushNotificationConfig", ""), completed, 1)
		})
	}
}
