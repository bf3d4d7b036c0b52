package directive

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
)

// growingAgent has one task, which gains 2 KB each second until slowTime has passed. It cuts a stream after the first event.
type growingAgent struct {
	began time.Time
	// growsIn is "history" or "artifacts".
	growsIn string
	// pulled counts the bytes of its answers to gets.
	pulled atomic.Int64
}

func (a *growingAgent) task(historyLength int) string {
	age := min(time.Since(a.began), slowTime)
	messages := []string{asked}
	var written []string
	for second := range int(age.Seconds()) {
		text := strings.Repeat("Some words. ", 160)
		if a.growsIn == "history" {
			messages = append(messages, fmt.Sprintf(`{"messageId":"m%d","role":"ROLE_AGENT","parts":[{"text":%q}]}`, second, text))
		} else {
			written = append(written, artifactOf(fmt.Sprint(second), text))
		}
	}
	state := "WORKING"
	if age == slowTime {
		state = "COMPLETED"
	}
	return taskOf(sceneTask, state, "", history(messages[max(0, len(messages)-historyLength):]...), artifacts(written...))
}

func (a *growingAgent) serve(w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	request := gjson.ParseBytes(body)
	answer := func(result string) string {
		return `{"jsonrpc":"2.0","id":` + request.Get("id").Raw + `,"result":` + result + `}`
	}
	switch request.Get("method").Str {
	case methodStream:
		return thenCut(streams(sse(answer(`{"task":`+a.task(1)+`}`))))(w, r)
	case methodSend:
		return responds(http.StatusOK, "", answer(`{"task":`+a.task(1)+`}`))(w, r)
	}
	task := a.task(int(request.Get("params.historyLength").Int()))
	a.pulled.Add(int64(len(task)))
	return responds(http.StatusOK, "", answer(task))(w, r)
}

// make bench prints this test's figures.
func TestOwnGetsCostTheAgentLittle(t *testing.T) {
	for _, c := range []struct {
		name, method, growsIn string
		callers               int
		// most is in multiples of the final task.
		most float64
	}{
		{"a waiting repeat", methodBlocking, "history", 1, 5},
		{"a waiting repeat", methodBlocking, "artifacts", 1, 5},
		{"ten waiting repeats", methodBlocking, "history", 10, 12},
		{"ten waiting repeats", methodBlocking, "artifacts", 10, 14},
		{"a followed stream", methodStream, "history", 1, 15},
		{"a followed stream", methodStream, "artifacts", 1, 15},
	} {
		synctest.Test(t, func(t *testing.T) {
			agent := &growingAgent{began: time.Now(), growsIn: c.growsIn}
			relay := newTestRelay(t, resumeOn)
			if c.method == methodBlocking {
				relay = newTestRelay(t, dedupeOn)
				callRPC(t.Context(), relay, agent.serve, methodSend, longID, func(heard) {})
			}
			var callers sync.WaitGroup
			for range c.callers {
				callers.Go(func() {
					var last heard
					var received int
					callRPC(t.Context(), relay, agent.serve, c.method, longID, func(h heard) {
						last = h
						received += strings.Count(h.text, "Some words.")
					})
					if last.state != stateCompleted || received != 160*int(slowTime.Seconds()) {
						t.Errorf("%s ended as %q, with %d sentences", c.name, last.state, received)
					}
				})
			}
			callers.Wait()
			late := time.Since(agent.began) - slowTime
			final := len(agent.task(1000))
			multiple := float64(agent.pulled.Load()) / float64(final)
			t.Logf("%s, growing in %s: %.1f times the final task of %d KB, answered %.0f s after its end", c.name, c.growsIn, multiple, final>>10, late.Seconds())
			if multiple > c.most || late > 30*time.Second {
				t.Errorf("want at most %.0f times, and 30 s", c.most)
			}
		})
	}
}
