package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestSDKAgentsPushAFailureThroughAMappedURL(t *testing.T) {
	t.Parallel()
	const key, token = "sk-live-0123456789abcdefghij", "the-receivers-own-token"
	for _, sdk := range sdks {
		if sdk == "js-0.2" {
			continue // It has no push notifications.
		}
		t.Run(sdk, func(t *testing.T) {
			pushed := make(chan string, 16)
			receiver := startMock(t, func(_ http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				pushed <- fmt.Sprint(r.URL, r.Header, string(body))
			})
			pushes := startCaddy(t, site("webhook\nredact all", receiver))
			proxy := startCaddy(t, site(fmt.Sprintf("redact all\nmap_push_url http://%s/hooks %s/hooks", receiver, pushes.URL), startAgent(t, sdk).HTTP))

			config := fmt.Sprintf(`{"url":"http://%s/hooks/7","token":%q}`, receiver, token)
			script := "fail " + rateLimited + " for " + key
			send := strings.Replace(modernSend(rand.Text(), script), `"params":{`, `"params":{"configuration":{"taskPushNotificationConfig":`+config+`},`, 1)
			headers := modernHeaders
			if strings.HasSuffix(sdk, "0.3") {
				headers = []string{"Content-Type", "application/json"}
				send = fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"configuration":{"pushNotificationConfig":%s},`+
					`"message":{"kind":"message","messageId":%q,"role":"user","parts":[{"kind":"text","text":%q}]}}}`, config, rand.Text(), script)
			}
			do(t, "POST", proxy.URL+"/rpc", send, headers...)

			push := awaitPushedFailure(t, pushed)
			contains(t, push, "/hooks/7", token, `"`+classKey+`":"transient"`)
			// The caller's own message, which is the agent's script, may be in the history.
			equal(t, "the secret is in "+push, strings.Contains(strings.ReplaceAll(push, script, ""), key), false)
			equal(t, "an unmapped URL", do(t, "POST", proxy.URL+"/rpc", strings.Replace(send, "/hooks/7", "/other", 1), headers...).outcome(), "invalid-request")
		})
	}
}

// awaitPushedFailure skips the pushes of a task's earlier states.
func awaitPushedFailure(t *testing.T, pushed <-chan string) (push string) {
	t.Helper()
	for ctx := testContext(t); !strings.Contains(push, `"failed"`) && !strings.Contains(push, "STATE_FAILED"); {
		select {
		case push = <-pushed:
		case <-ctx.Done():
			t.Fatal("no failure was pushed")
		}
	}
	return push
}
