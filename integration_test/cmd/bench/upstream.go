package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	taskID    = "3f1c2a9e-7b64-4d05-9c1e-5a8b0d2f6e47"
	ids       = `"contextId":"8d2e4b70-1c3a-4f96-b5d8-0e7a9c6f2b13"`
	timestamp = `"timestamp":"2026-01-15T10:30:00.123456Z"`
	opening   = `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"` + taskID + `",` + ids + `,`
	closing   = `}}}`
	userTurn  = `{"messageId":"b6a1f3c8-52d7-4e09-8a4b-7c1d9e0f3a62","role":"ROLE_USER","parts":[{"text":"Summarise last quarter's invoices."}]}`

	working   = `"status":{"state":"TASK_STATE_WORKING",` + timestamp + `}`
	completed = `"status":{"state":"TASK_STATE_COMPLETED",` + timestamp + `}`
	// No retry follows this failure, so that a call is one attempt with retry on too.
	failed = `"status":{"state":"TASK_STATE_FAILED","message":{"messageId":"c4e8a2d6-0b19-4735-9f6c-3d5e7a1b8c90","role":"ROLE_AGENT","parts":[{"text":` +
		`"Error code: 429 - {'error': {'message': 'You exceeded your current quota, please check your plan and billing details.', 'type': 'insufficient_quota', 'param': None, 'code': 'insufficient_quota'}}"` +
		`}]},` + timestamp + `}`

	line = `The invoices of the quarter are listed below, each with its customer, date and amount due.\n`
)

func prose(size int) string { return strings.Repeat(line, max(size, 0)/len(line)) }

func artifact(text string) string {
	return `{"artifactId":"5e9c7a31-d4f2-4b68-a0e3-1f8b6c2d9a75","parts":[{"text":"` + text + `"}]}`
}

// task is an answer of about size bytes.
func task(status string, size int) string {
	head := opening + status + `,"history":[` + userTurn + `],"artifacts":[`
	return head + artifact(prose(size-len(head)-len(artifact("")))) + "]" + closing
}

// polledTask answers a get, whose result is the task itself.
var polledTask = strings.TrimSuffix(strings.Replace(task(working, 1<<10), `{"task":`, "", 1), "}")

func event(payload string) string {
	return `data: {"jsonrpc":"2.0","id":1,"result":` + payload + "}\n\n"
}

var (
	submittedEvent = event(`{"task":{"id":"` + taskID + `",` + ids + `,"status":{"state":"TASK_STATE_SUBMITTED"}}}`)
	chunkEvent     = appendedChunk(0)
	completedEvent = event(`{"statusUpdate":{"taskId":"` + taskID + `",` + ids + `,` + completed + `}}`)
)

// words differ in text and length from one event to the next, as a model's do.
func words(event int) string { return line[event%40:][:4+event%17] }

// appendedChunk streams an answer as parts of one artifact.
func appendedChunk(number int) string {
	return event(`{"artifactUpdate":{"taskId":"` + taskID + `",` + ids + `,"artifact":` + artifact(words(number)) + `,"append":true}}`)
}

// statusChunk streams it as status messages, each with an id of its own.
func statusChunk(number int) string {
	message := fmt.Sprintf(`{"messageId":"c4e8a2d6-0b19-4735-9f6c-%012d","role":"ROLE_AGENT","parts":[{"text":"%s"}]}`, number, words(number))
	return event(`{"statusUpdate":{"taskId":"` + taskID + `",` + ids + `,"status":{"state":"TASK_STATE_WORKING","message":` + message + `,` + timestamp + `}}}`)
}

// upstream is an agent with a canned answer for each path.
type upstream struct {
	*httptest.Server
	// sent counts the bytes of large answers that the proxy has taken.
	sent atomic.Int64
	// expected counts the sends that have yet to arrive before /together answers any.
	expected sync.WaitGroup
}

func startUpstream() *upstream {
	u := new(upstream)
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/small": task(completed, 1<<10), "/medium": task(completed, 64<<10), "/failed": task(failed, 1<<10),
		"/poll": polledTask,
	} {
		length := strconv.Itoa(len(body))
		content := []byte(body)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Content-Length", length)
			_, _ = w.Write(content)
		})
	}
	mux.HandleFunc("/stream", hundredEvents(appendedChunk, 0))
	// As with a model's tokens, the proxy gets each event in a read of its own.
	mux.HandleFunc("/paced", hundredEvents(appendedChunk, 2*time.Millisecond))
	mux.HandleFunc("/paced-status", hundredEvents(statusChunk, 2*time.Millisecond))
	mux.HandleFunc("/idle", func(w http.ResponseWriter, r *http.Request) {
		emit(w, submittedEvent+chunkEvent)
		<-r.Context().Done()
	})
	mux.HandleFunc("/together", func(w http.ResponseWriter, _ *http.Request) {
		u.expected.Done()
		u.expected.Wait()
		_, _ = io.WriteString(w, task(failed, 1<<10))
	})
	mux.HandleFunc("/large/{shape}/{megabytes}", u.large)
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mux.ServeHTTP(w, r)
	}))
	return u
}

// hundredEvents streams a task, with a pause before each event but the first.
func hundredEvents(chunk func(number int) string, pause time.Duration) http.HandlerFunc {
	var chunks []string
	for number := range 98 {
		chunks = append(chunks, chunk(number))
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		emit(w, submittedEvent)
		for _, chunk := range chunks {
			time.Sleep(pause)
			emit(w, chunk)
		}
		time.Sleep(pause)
		emit(w, completedEvent)
	}
}

// emit flushes each event, as the SDKs do.
func emit(w http.ResponseWriter, event string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, event)
	_ = http.NewResponseController(w).Flush()
}

// large answers with a failed task that has megabytes of history.
func (u *upstream) large(w http.ResponseWriter, r *http.Request) {
	head := opening + `"history":[{"role":"ROLE_USER","parts":[{"text":"`
	tail := `"}]}],` + failed + closing
	switch r.PathValue("shape") {
	case "status-first":
		head = strings.Replace(head, `"history"`, failed+`,"history"`, 1)
		tail = `"}]}]` + closing
	case "event":
		w.Header().Set("Content-Type", "text/event-stream")
		head = "data: " + head
		tail += "\n\n"
	}
	megabytes, _ := strconv.Atoi(r.PathValue("megabytes"))
	block := []byte(prose(50_000))
	_, _ = io.WriteString(w, head)
	for size := 0; size < megabytes*1_000_000; size += len(block) {
		if _, err := w.Write(block); err != nil {
			return
		}
		u.sent.Add(int64(len(block)))
	}
	_, _ = io.WriteString(w, tail)
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// post makes a send or a poll, and leaves its body to be read and closed.
// firstSend ends the path of a small send whose message is new each time.
const firstSend = "first-send"

func post(ctx context.Context, url string) (io.ReadCloser, error) { return postWith(ctx, url, "") }

func postWith(ctx context.Context, url, attachment string) (io.ReadCloser, error) {
	method := "SendMessage"
	if strings.Contains(url, "stream") || strings.Contains(url, "paced") || strings.Contains(url, "idle") || strings.Contains(url, "event") {
		method = "SendStreamingMessage"
	}
	head := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"message":` + userTurn
	tail := `}}`
	if strings.HasSuffix(url, firstSend) {
		head = strings.Replace(head, `"messageId":"`, `"messageId":"`+rand.Text(), 1)
		url = strings.TrimSuffix(url, firstSend) + "small"
	}
	if strings.HasSuffix(url, "/poll") {
		head = `{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"` + taskID + `"`
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(head+tail))
	if err != nil {
		return nil, err
	}
	if attachment != "" {
		head += `,"metadata":{"file":"`
		tail = `"}` + tail
		request.Body = io.NopCloser(io.MultiReader(strings.NewReader(head), strings.NewReader(attachment), strings.NewReader(tail)))
		request.ContentLength = int64(len(head) + len(attachment) + len(tail))
		request.GetBody = nil
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept-Encoding", "gzip")
	request.Header.Set("A2A-Version", "1.0")
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return response.Body, nil
}

// fetch makes a call, and copies its answer to w.
func fetch(ctx context.Context, url string, w io.Writer) error {
	body, err := post(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	_, err = io.Copy(w, body)
	return err
}
