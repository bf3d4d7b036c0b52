package integration

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	records "github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task/sqlite"

	"github.com/tidwall/gjson"
)

// taskAgent is a mock that keeps tasks, and the request that started each. It speaks 1.0 JSON-RPC.
// A message's first run has failed with a rate limit by the time that it is read, and later ones have completed.
// It refuses the gets of a caller with the header Stranger, but checks a send's message before its caller.
type taskAgent struct {
	addr string

	mu   sync.Mutex
	runs []mockRun
}

type mockRun struct {
	id, messageID, status string
	request               *http.Request
}

func startTaskAgent(t testing.TB) *taskAgent {
	a := new(taskAgent)
	a.addr = startMock(t, a.serve)
	return a
}

func (a *taskAgent) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	call := gjson.ParseBytes(body)
	method, messageID := call.Get("method").Str, call.Get("params.message.messageId").Str
	a.mu.Lock()
	defer a.mu.Unlock()
	answer := func(member string) { _, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,`+member+`}`) }
	refuse := func(code int) { answer(fmt.Sprintf(`"error":{"code":%d,"message":"No."}`, code)) }
	found := slices.IndexFunc(a.runs, func(run mockRun) bool { return run.id == call.Get("params.id").Str })
	switch {
	case method == "SendMessage" && messageID == "":
		refuse(-32602)
	case method == "SendMessage":
		run := mockRun{"task-" + rand.Text(), messageID, failedStatus(rateLimited, ""), r}
		if slices.ContainsFunc(a.runs, func(earlier mockRun) bool { return earlier.messageID == messageID }) {
			run.status = `{"state":"TASK_STATE_COMPLETED"}`
		}
		a.runs = append(a.runs, run)
		answer(`"result":{"task":{"id":"` + run.id + `","status":{"state":"TASK_STATE_SUBMITTED"}}}`)
	case r.Header.Get("Stranger") != "":
		w.WriteHeader(http.StatusForbidden)
	case method == "CancelTask":
		refuse(-32002)
	case found < 0:
		refuse(-32001)
	default:
		answer(`"result":{"id":"` + a.runs[found].id + `","status":` + a.runs[found].status + `}`)
	}
}

// started returns the requests that started a message's runs.
func (a *taskAgent) started(messageID string) (requests []*http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, run := range a.runs {
		if run.messageID == messageID {
			requests = append(requests, run.request)
		}
	}
	return requests
}

// caller makes 1.0 JSON-RPC calls under its own headers.
type caller struct {
	url     string
	headers []string
	client  *http.Client
}

func (c caller) post(t testing.TB, body string) reply {
	t.Helper()
	answer := fetch(cmp.Or(c.client, rawClient), newRequest(testContext(t), "POST", c.url, body, slices.Concat(modernHeaders, c.headers)...))
	must(t, answer.err)
	return answer
}

func (c caller) about(t testing.TB, method, taskID string) reply {
	t.Helper()
	return c.post(t, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{"id":%q}}`, method, taskID))
}

func (c caller) submit(t testing.TB) (messageID, taskID string) {
	t.Helper()
	messageID = rand.Text()
	answer := c.post(t, nonBlockingSend(messageID, "hello"))
	if taskID, _ = taskOfAnswer(answer); taskID == "" {
		t.Fatalf("the send got %s", answer.outcome())
	}
	return messageID, taskID
}

// pollToEnd returns the first answer that shows the task as ended. It takes "not found" for the wrong replica's.
func (c caller) pollToEnd(t testing.TB, taskID string) reply {
	t.Helper()
	for ticks := time.Tick(10 * time.Millisecond); ; <-ticks {
		answer := c.about(t, "GetTask", taskID)
		// A random balancer may miss the task's upstream with this get, and with each of the proxy's own.
		hasMissed := strings.Contains(answer.body, "-32001") || strings.Contains(answer.body, "current state could not be determined")
		if _, state := taskOfAnswer(answer); !isUnderWay(state) && !hasMissed {
			return answer
		}
	}
}

// storedItems counts those of the default name in the SQLite database under a storage's root.
func storedItems(t testing.TB, root string) (count int) {
	store := sqlite.Open(sqlite.Options{Root: root})
	defer store.CloseIdle()
	for _, kind := range records.Kinds() {
		items, err := store.List(testContext(t), records.Key{Name: "default", Kind: kind}, 10_000)
		must(t, err)
		count += len(items)
	}
	return count
}

// recoverBlock is a retry block with short waits, and these lines in its recover.
func recoverBlock(lines string) string {
	return retryBlock(quickRetry + "\nrecover {\n" + lines + "\n}")
}
