package integration

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"google.golang.org/grpc/metadata"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/agent"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/caddy"
)

const idempotencyKey = "a2a-rust.com/idempotency-key"

// keyedMessage has its key last, and its id as that key.
func keyedMessage(id, script string) string {
	return fmt.Sprintf(`"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}],"metadata":{%q:%[1]q}}`, id, script, idempotencyKey)
}

func keyedSend(id, script string) string {
	return `{"jsonrpc":"2.0","method":"SendMessage","params":{` + keyedMessage(id, script) + `},"id":7}`
}

func keyedProto(t *testing.T, id, script string) *a2apb.SendMessageRequest {
	key, err := structpb.NewStruct(map[string]any{idempotencyKey: id})
	must(t, err)
	part := &a2apb.Part{Content: &a2apb.Part_Text{Text: script}}
	return &a2apb.SendMessageRequest{Message: &a2apb.Message{MessageId: id, Role: a2apb.Role_ROLE_USER, Parts: []*a2apb.Part{part}, Metadata: key}}
}

func modernContext(t *testing.T) context.Context {
	return metadata.AppendToOutgoingContext(testContext(t), "a2a-version", "1.0")
}

// testCopiesRunOnce sends 200 copies of a keyed message, and of one with no key, at once.
func testCopiesRunOnce(t *testing.T, proxies []*caddy.Process, agents []*agent.Process) {
	for _, send := range []func(id, script string) string{keyedSend, modernSend} {
		id, answers := rand.Text(), make([]reply, 200)
		var copies sync.WaitGroup
		for i := range answers {
			copies.Go(func() {
				answers[i] = fetch(rawClient, newRequest(testContext(t), "POST", proxies[i%2].URL+"/rpc", send(id, "held ok"), modernHeaders...))
			})
		}
		allRuns := func() (sum int) {
			for _, process := range agents {
				sum += runs(t, process, id)
			}
			return sum
		}
		eventually(t, "the run", func() bool { return allRuns() > 0 })
		for _, process := range agents {
			must(t, process.Release(testContext(t), id))
		}
		copies.Wait()
		taskID, _ := taskOfAnswer(answers[0])
		for _, answer := range answers {
			if shown, state := taskOfAnswer(answer); shown != taskID || state != "TASK_STATE_COMPLETED" {
				t.Fatalf("a copy got %s (%v), want the task %s", answer.body, answer.err, taskID)
			}
		}
		equal(t, "runs", allRuns(), 1)
	}
	equal(t, "repeats", metric(t, proxies[0], "repeats_total", `result="task"`)+metric(t, proxies[1], "repeats_total", `result="task"`), 2*199)
	equal(t, "the proxy's gets that were counted as calls", metric(t, proxies[0], "calls_total", `operation="get"`), 0)
}

func TestCopiesOfASendRunOnceOnSQLite(t *testing.T) {
	t.Parallel()
	agents := []*agent.Process{startAgent(t, "go-2"), startAgent(t, "go-2")}
	caddyfile := fmt.Sprintf("{\nstorage file_system %q\n}\n", t.TempDir()) + site("deduplicate", agents[0].HTTP+" "+agents[1].HTTP+" {\nlb_policy round_robin\n}")
	testCopiesRunOnce(t, []*caddy.Process{startCaddy(t, caddyfile), startCaddy(t, caddyfile)}, agents)
}

func TestAKeyHoldsAcrossBindingsButNotForOtherCredentials(t *testing.T) {
	t.Parallel()
	d, id := deploy(t, "go-2", "deduplicate"), rand.Text()
	post := func(path, body string, headers ...string) reply {
		return do(t, "POST", d.proxy.URL+"/billing"+path, body, append(headers, modernHeaders...)...)
	}
	taskID, _ := taskOfAnswer(post("/rpc", keyedSend(id, "ok")))
	equal(t, "over HTTP+JSON", gjson.Get(post("/rest/message:send", "{"+keyedMessage(id, "ok")+"}").body, "task.id").Str, taskID)
	contains(t, post("/rest/message:stream", "{"+keyedMessage(id, "ok")+"}").body, `data: {"task":{`, taskID)
	conn, answer := dial(t, d.proxy.Addr, insecure.NewCredentials()), new(a2apb.SendMessageResponse)
	must(t, conn.Invoke(modernContext(t), sendMessage, keyedProto(t, id, "ok"), answer))
	equal(t, "over gRPC", answer.GetTask().GetId(), taskID)

	for _, other := range []string{agent.Stranger, "Bearer neighbour"} {
		if got := post("/rpc", keyedSend(id, "ok"), "Authorization", other); strings.Contains(got.body, taskID) || !strings.Contains(got.body, `"error"`) {
			t.Errorf("%s got %s", other, got.body)
		}
	}
	equal(t, "runs", runs(t, d.agent, id), 1)

	equal(t, "a malformed key over HTTP+JSON", post("/rest/message:send", "{"+keyedMessage("short", "ok")+"}").StatusCode, http.StatusBadRequest)
	equal(t, "over gRPC", status.Code(conn.Invoke(modernContext(t), sendMessage, keyedProto(t, "short", "ok"), answer)).String(), "InvalidArgument")
	equal(t, "their runs", runs(t, d.agent, "short"), 0)
}

func TestAKeyIsScopedByTenantAndUser(t *testing.T) {
	t.Parallel()
	var sends atomic.Int64
	upstream := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		task := `{"id":"a-task-with-a-long-id","contextId":"c","status":{"state":"TASK_STATE_COMPLETED"}}`
		if r.Method == http.MethodPost {
			sends.Add(1)
			task = `{"task":` + task + `}`
		}
		_, _ = io.WriteString(w, task)
	})
	hash, err := command(t, "", "hash-password", "--plaintext", "pw", "--bcrypt-cost", "4")
	must(t, err)
	proxy := startCaddy(t, fmt.Sprintf(":{$PORT} {\nbasic_auth {\na %s\nb %[1]s\n}\na2a_failure {\ndeduplicate\n}\nreverse_proxy %s\n}", strings.TrimSpace(hash), upstream))
	id := rand.Text()
	for range 2 {
		for _, c := range [][3]string{{"a", "/one", ""}, {"b", "/one", ""}, {"a", "/two", ""}, {"a", "/one", `"tenant":"three",`}} {
			request := newRequest(testContext(t), "POST", proxy.URL+c[1]+"/message:send", "{"+c[2]+keyedMessage(id, "ok")+"}", modernHeaders...)
			request.SetBasicAuth(c[0], "pw")
			contains(t, fetch(rawClient, request).body, "TASK_STATE_COMPLETED")
		}
		equal(t, "sends", sends.Load(), 4)
	}
}

func TestAKeyedSendThatCannotBeHeldNeverArrivesWhole(t *testing.T) {
	t.Parallel()
	d := deploy(t, "go-2", "deduplicate\nmax_buffer 64KiB")
	noise := make([]byte, 100<<10)
	_, _ = rand.Read(noise)
	large := fmt.Sprintf("%x", noise)
	post := func(body string) reply { return do(t, "POST", d.proxy.URL+"/billing/rpc", body, modernHeaders...) }
	id := rand.Text()
	keyFirst := fmt.Sprintf(`{"jsonrpc":"2.0","method":"SendMessage","params":{%s,"metadata":{"file":%q}},"id":7}`, keyedMessage(id, "ok"), large)
	for _, body := range []string{keyedSend(id, large), keyFirst} {
		contains(t, post(body).body, `"id":7`, "-32602", "max_buffer", classMember("invalid-request"))
	}
	conn := dial(t, d.proxy.Addr, insecure.NewCredentials())
	for script, options := range map[string][]grpc.CallOption{
		large: nil, large + " ": {grpc.UseCompressor(gzip.Name)}, strings.Repeat("a few words ", 20_000): {grpc.UseCompressor(gzip.Name)},
	} {
		request := keyedProto(t, id, script)
		contains(t, fmt.Sprint(conn.Invoke(modernContext(t), sendMessage, request, new(a2apb.SendMessageResponse), options...)), "InvalidArgument", "max_buffer")
		request.Message.MessageId, request.Message.Metadata = rand.Text(), nil
		must(t, conn.Invoke(modernContext(t), sendMessage, request, new(a2apb.SendMessageResponse), options...))
	}
	equal(t, "runs", runs(t, d.agent, id), 0)
	equal(t, "one with no key", post(modernSend(rand.Text(), large)).outcome(), "success")
}

func TestAKeyedSendThatIsUploadedSlowlyRunsOnce(t *testing.T) {
	t.Parallel()
	d, id := deploy(t, "go-2", "deduplicate"), rand.Text()
	for range 2 {
		body := keyedSend(id, "ok")
		rest, late := io.Pipe()
		time.AfterFunc(1200*time.Millisecond, func() {
			_, err := io.WriteString(late, body[80:])
			late.CloseWithError(err)
		})
		request := newRequest(testContext(t), "POST", d.proxy.URL+"/billing/rpc", body, modernHeaders...)
		request.Body, request.GetBody = io.NopCloser(io.MultiReader(bytes.NewBufferString(body[:80]), rest)), nil
		equal(t, "the answer", fetch(rawClient, request).outcome(), "success")
	}
	equal(t, "runs", runs(t, d.agent, id), 1)
}

func TestADryRunCountsRepeatsAndDeclaresNothing(t *testing.T) {
	t.Parallel()
	process, id := startAgent(t, "go-2"), rand.Text()
	proxy := startCaddy(t, site("dry_run\ndeduplicate", process.HTTP))
	for _, body := range []string{keyedSend(id, "ok"), keyedSend(id, "ok"), modernSend(id, "ok"), modernSend(id, "ok"), keyedSend("short", "ok")} {
		equal(t, "the answer", do(t, "POST", proxy.URL+"/rpc", body, modernHeaders...).outcome(), "success")
	}
	equal(t, "runs", runs(t, process, id), 4)
	equal(t, "repeats", metric(t, proxy, "repeats_total"), 2)
	equal(t, "declared", strings.Contains(do(t, "GET", proxy.URL+"/.well-known/agent-card.json", "").body, idempotencyURI), false)
}
