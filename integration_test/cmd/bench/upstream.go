package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

func event(payload string) string { return "data: " + result(payload) + "\n\n" }

var (
	submittedEvent = event(submitted)
	chunkEvent     = event(appendedChunk(0))
	failedAnswer   = result(smallFailed.answers[0])
)

// upstream is the agent for the figures of memory. It has a canned answer for each path.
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
	mux.HandleFunc("/failed", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, failedAnswer) })
	mux.HandleFunc("/idle", func(w http.ResponseWriter, r *http.Request) {
		emit(w, submittedEvent+chunkEvent)
		<-r.Context().Done()
	})
	mux.HandleFunc("/together", func(w http.ResponseWriter, _ *http.Request) {
		u.expected.Done()
		u.expected.Wait()
		_, _ = io.WriteString(w, failedAnswer)
	})
	mux.HandleFunc("/large/{shape}/{megabytes}", u.large)
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		mux.ServeHTTP(w, r)
	}))
	return u
}

// emit flushes each event, as the SDKs do.
func emit(w http.ResponseWriter, event string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, event)
	_ = http.NewResponseController(w).Flush()
}

// large answers with a failed task that has megabytes of history.
func (u *upstream) large(w http.ResponseWriter, r *http.Request) {
	const closing = "}}}"
	head := `{"jsonrpc":"2.0","id":1,"result":{"task":{"id":"` + taskID + `",` + ids + `,"history":[{"role":"ROLE_USER","parts":[{"text":"`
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

// post makes a send, and leaves its body to be read and closed.
func post(ctx context.Context, url string) (io.ReadCloser, error) { return postWith(ctx, url, "") }

func postWith(ctx context.Context, url, attachment string) (io.ReadCloser, error) {
	method := "SendMessage"
	if strings.Contains(url, "idle") || strings.Contains(url, "event") {
		method = "SendStreamingMessage"
	}
	head := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"message":` + userTurn
	tail := `}}`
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
