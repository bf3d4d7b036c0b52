package integration

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

// deployment is a real agent behind Caddy: its HTTP bindings under /billing, and gRPC at the root.
type deployment struct {
	sdk, binding string
	agent        *agent.Process
	proxy        *caddy.Process
}

func deploy(t *testing.T, sdk, options string) deployment {
	d := deployment{sdk: sdk, agent: startAgent(t, sdk)}
	d.proxy = startCaddy(t, d.caddyfile(options, d.agent.HTTP, d.agent.GRPC))
	return d
}

// caddyfile fetches the card from the agent, and sends calls to the given upstreams.
func (d deployment) caddyfile(options, httpUpstream, grpcUpstream string) string {
	const noGRPC = "127.0.0.1:1"
	return fmt.Sprintf(`{
	servers {
		protocols h1 h2c
	}
}
:{$PORT} {
	a2a_failure {
		card {
			map_url %s 127.0.0.1:{$PORT}
		}
		%s
	}
	handle_path /billing/* {
		reverse_proxy /.well-known/* %s
		reverse_proxy %s
	}
	handle {
		reverse_proxy h2c://%s
	}
}`, cmp.Or(d.agent.GRPC, noGRPC), options, d.agent.HTTP, httpUpstream, cmp.Or(grpcUpstream, noGRPC))
}

// eachBinding runs test for each binding of each SDK, with a deployment for each SDK.
func eachBinding(t *testing.T, options string, test func(*testing.T, deployment)) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			d := deploy(t, sdk, options)
			for _, d.binding = range client.Bindings(sdk) {
				t.Run(d.binding, func(t *testing.T) { test(t, d) })
			}
		})
	}
}

func (d deployment) request(operation, text string) client.Request {
	return client.Request{
		SDK: d.sdk, Binding: d.binding, BaseURL: d.proxy.URL + "/billing",
		Operation: operation, Text: text, MessageID: rand.Text(), Activate: true,
	}
}

func call(t *testing.T, request client.Request) client.Result {
	t.Helper()
	result, err := client.Call(testContext(t), request, nil)
	must(t, err)
	return result
}

// hidesErrorClass names the clients that hand their callers no details of an internal error.
func (d deployment) hidesErrorClass() bool {
	return d.sdk == "js-0.3" && d.binding == client.GRPC || d.sdk == "js-1" && d.binding == client.HTTPJSON
}

var sendAndStream = []string{client.Send, client.Stream}

func TestSDKClientsFindTheProxyAndReadClasses(t *testing.T) {
	eachBinding(t, "", func(t *testing.T, d deployment) {
		for _, operation := range sendAndStream {
			for script, want := range map[string]string{
				"ok":                    "",
				"fail":                  "internal",
				"fail " + rateLimited:   "transient",
				"throw " + rateLimited:  "transient",
				"throw " + outOfCredit:  "budget-exhausted",
				"marked policy-refusal": "policy-refusal",
			} {
				result := call(t, d.request(operation, script))
				equal(t, fmt.Sprintf("class of %s %q (%s)", operation, script, result.Error), result.Class, want)
				contains(t, result.URL, d.proxy.Addr)
				equal(t, "declared", slices.Contains(result.Extensions, extensionURI), true)
			}
		}

		sent := call(t, d.request(client.Send, "fail"))
		get := d.request(client.Get, "")
		get.TaskID = sent.TaskIDs[0]
		got := call(t, get)
		equal(t, "a later get", got.State+" "+got.Class+" "+got.Text, "failed internal The task failed.")

		if d.sdk != "js-0.2" { // It has no extended card.
			card := call(t, d.request(client.Card, ""))
			equal(t, "declared in the extended card "+card.Error, slices.Contains(card.Extensions, extensionURI), true)
		}
	})
}

func TestSDKErrorsKeepTheirType(t *testing.T) {
	eachBinding(t, "", func(t *testing.T, d deployment) {
		for _, c := range [][2]string{
			{client.Get, ""}, {client.Cancel, ""},
			{client.Send, "invalid"}, {client.Send, "throw boom"}, {client.Stream, "invalid"}, {client.Stream, "throw boom"},
		} {
			for _, activate := range []bool{false, true} {
				request := d.request(c[0], c[1])
				request.TaskID, request.Activate = "no-such-task", activate
				proxied := call(t, request)
				request.BaseURL, request.MessageID = "http://"+d.agent.HTTP, rand.Text()
				direct := call(t, request)
				equal(t, fmt.Sprint(c, " error type"), proxied.ErrorType, direct.ErrorType)
				if c[0] == client.Get && (d.sdk != "js-0.3" || d.binding == client.JSONRPC) { // Its other transports drop the details.
					equal(t, "class of a missing task", proxied.Class, "invalid-request")
				}
			}
		}
	})
}

func TestSDKClientsSeeOneTaskSucceedAfterARetry(t *testing.T) {
	eachBinding(t, retryBlock(quickRetry), func(t *testing.T, d deployment) {
		for _, operation := range sendAndStream {
			for _, script := range []string{"throw " + rateLimited, "fail " + rateLimited, "marked transient"} {
				request := d.request(operation, "once "+script)
				result := call(t, request)
				equal(t, operation+" "+script, fmt.Sprint(result.State, result.Error, len(result.TaskIDs), runs(t, d.agent, request.MessageID)), "completed1 2")
			}
			for script, want := range map[string]string{"throw " + outOfCredit: "budget-exhausted", "output-fail " + rateLimited: "transient"} {
				request := d.request(operation, "once "+script)
				equal(t, operation+" "+script, call(t, request).Class, want)
				equal(t, "runs", runs(t, d.agent, request.MessageID), 1)
			}
		}
	})
}

func TestSDKClientsOutlastAWaitWithKeepAlives(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			d := deploy(t, sdk, retryBlock(quickRetry))
			var group sync.WaitGroup
			for _, d.binding = range client.Bindings(sdk) {
				request := d.request(client.Stream, "once fail Rate limit reached. Try again in 2.2s.")
				group.Go(func() {
					result, err := client.Call(testContext(t), request, nil)
					equal(t, request.Binding, fmt.Sprint(result.State, result.Error, len(result.TaskIDs), err), "completed1 <nil>")
				})
			}
			group.Wait()
		})
	}
}

func TestSDKClientsReadAnAgentKilledMidStream(t *testing.T) {
	t.Parallel()
	for _, sdk := range sdks {
		for _, binding := range client.Bindings(sdk) {
			t.Run(sdk+"/"+binding, func(t *testing.T) {
				d := deploy(t, sdk, retryBlock(quickRetry))
				d.binding = binding
				result, err := client.Call(testContext(t), d.request(client.Stream, "hang"), d.agent.Kill)
				must(t, err)
				contains(t, result.Error, "The connection to the agent was lost.")
				equal(t, "the last state", result.State, "working")
				if !d.hidesErrorClass() {
					equal(t, "class", result.Class, "internal")
				}
				equal(t, "retries", len(d.proxy.Log.Find(`"msg":"retrying"`)), 0)
			})
		}
	}
}

func TestSDKClientsReadAnAgentThatIsDown(t *testing.T) {
	eachBinding(t, "", func(t *testing.T, d deployment) {
		// Only the card can still be had.
		d.proxy = startCaddy(t, d.caddyfile("", closedAddress(t), closedAddress(t)))
		for _, operation := range sendAndStream {
			result := call(t, d.request(operation, "ok"))
			contains(t, result.Error, "The agent could not be reached.")
			if !d.hidesErrorClass() {
				equal(t, operation+" class", result.Class, "transient")
			}
		}
	})
}

func TestSDKAgentRestartedDuringABackoffEndsInSuccess(t *testing.T) {
	t.Parallel()
	d := deploy(t, newestSDK, "retry 100 {\nbackoff 100ms 100ms\nbudget 100% 1000\n}")
	d.agent.Kill()
	answers := make(chan reply)
	go func() {
		answers <- fetch(rawClient, newRequest(testContext(t), "POST", d.proxy.URL+"/billing/rpc", modernSend("patient", "ok"), modernHeaders...))
	}()
	awaitLog(t, d.proxy, `"msg":"retrying"`, `"reason":"not_started"`)
	restarted := startAgentAt(t, newestSDK, d.agent.HTTP)
	contains(t, (<-answers).body, "TASK_STATE_COMPLETED")
	equal(t, "runs", runs(t, restarted, "patient"), 1)
}

var modernHeaders = []string{"Content-Type", "application/json", "A2A-Version", "1.0"}

// modernSend is a 1.0 JSON-RPC send of a script.
func modernSend(messageID, script string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]}}}`, messageID, script)
}

func taskCall(method, taskID string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"id":%q}}`, method, taskID)
}

// sendWith is a healthy blocking send whose message has a further member.
func sendWith(member, value, messageID string) string {
	return strings.Replace(modernSend(messageID, "ok"), `"messageId"`, fmt.Sprintf(`%q:%q,"messageId"`, member, value), 1)
}
