package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// startForgetfulAgent answers each request, but for one that drops chooses by its connection's
// idle time. That one it reads, and then closes the connection, as an idle timeout would at that instant.
func startForgetfulAgent(t *testing.T, drops func(idle time.Duration) bool) (addr string, requests *atomic.Int32) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	requests = new(atomic.Int32)
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		reader := bufio.NewReader(conn)
		for answered := (time.Time{}); ; answered = time.Now() {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			body, _ := io.ReadAll(request.Body)
			if requests.Add(1); !answered.IsZero() && drops(time.Since(answered)) {
				return
			}
			answer := fmt.Sprintf(`{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"metadata":{"sent":%s}}}`, body)
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(answer), answer)
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String(), requests
}

func TestASendIsNotLostOnAStaleConnection(t *testing.T) {
	t.Parallel()
	const idleTimeout = 1200 * time.Millisecond
	const replaced = `{"message":"replaced"}`
	for handler, sent := range map[string]string{"": restSend, "request_body {\nmax_size 1MB\n}": restSend, "request_body {\nset `" + replaced + "`\n}": replaced} {
		agent, requests := startForgetfulAgent(t, func(idle time.Duration) bool { return idle >= idleTimeout })
		proxy := startCaddy(t, fmt.Sprintf(":{$PORT} {\nroute {\na2a_failure {\nretry\n}\n%s\nreverse_proxy %s\n}\n}", handler, agent))
		do(t, "POST", proxy.URL+"/message:send", restSend)
		time.Sleep(idleTimeout) // The connection's age is what is tested.
		answer := do(t, "POST", proxy.URL+"/message:send", restSend)
		contains(t, answer.body, "TASK_STATE_COMPLETED", sent)
		equal(t, "attempts", answer.Header.Get("Failure-Attempts"), "")
		equal(t, "requests", requests.Load(), 2)
	}
}

func TestASendThatWasWrittenIsNotRepeatedForItsIdempotencyKey(t *testing.T) {
	t.Parallel()
	agent, requests := startForgetfulAgent(t, func(time.Duration) bool { return true })
	proxy := startCaddy(t, site("retry", agent))
	do(t, "POST", proxy.URL+"/message:send", restSend)
	contains(t, do(t, "POST", proxy.URL+"/message:send", restSend, "Idempotency-Key", "a").body, `"outcome":"unknown"`)
	equal(t, "requests", requests.Load(), 2)
}
