package directive

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// padding makes each task that is written to it longer than max_buffer.
type padding struct {
	http.ResponseWriter
	size int
}

func (p padding) Write(message []byte) (int, error) {
	long := `"note":"` + strings.Repeat("a", p.size) + `","contextId"`
	_, err := p.ResponseWriter.Write(bytes.Replace(message, []byte(`"contextId"`), []byte(long), 1))
	return len(message), err
}

func TestAFailedTaskTooLargeToHoldIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newStorageRig(t, "")
		id := r.call(methodSend, "fails").taskID
		time.Sleep(2 * runTime)

		var got heard
		callRPC(t.Context(), r.relay, func(w http.ResponseWriter, request *http.Request) error {
			return r.agent.serve(padding{w, r.relay.settings.MaxBuffer}, request, func() bool { return true })
		}, methodGet, id, func(h heard) { got = h })
		if got.state != stateFailed || got.taskID != id {
			t.Errorf("the large get gave %q for %q", got.state, got.taskID)
		}
		if states := r.poll(id); !slices.Equal(states, []string{stateFailed}) || r.agent.runs("fails") != 1 {
			t.Errorf("later gets gave %q, after %d runs", states, r.agent.runs("fails"))
		}
	})
}
