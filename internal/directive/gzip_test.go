package directive

import (
	"cmp"
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

func zipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // A Builder cannot fail.
	_ = w.Close()
	return out.String()
}

// gzipCall is a call whose response is labelled gzip.
type gzipCall struct {
	body, accept string
	stream, cut  bool
}

// serve has the agent write the body in pieces of a size.
func (call gzipCall) serve(t *testing.T, size int) *httptest.ResponseRecorder {
	handler, err := New(new(config.Config), Dependencies{Observer: observe.New("test", zap.NewNop()), Shared: new(SharedState)})
	if err != nil {
		t.Fatal(err)
	}
	path, contentType := "/message:send", "application/json"
	if call.stream {
		path, contentType = "/message:stream", "text/event-stream"
	}
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(`{"message":{}}`))
	r.Header.Set("Accept-Encoding", cmp.Or(call.accept, "gzip"))
	r = caddyhttp.PrepareRequest(r, caddy.NewReplacer(), w, new(caddyhttp.Server))
	err = handler.ServeHTTP(w, r, caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Content-Encoding", "gzip")
		for p := range slices.Chunk([]byte(call.body), size) {
			if _, err := w.Write(p); err != nil {
				panic(http.ErrAbortHandler) // as reverse_proxy does
			}
		}
		if call.cut {
			panic(http.ErrAbortHandler)
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestAResponseInGzip(t *testing.T) {
	const (
		healthy = `{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"}}}`
		failed  = `{"task":{"id":"t","status":{"state":"TASK_STATE_FAILED"}}}`
		working = `data: {"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}}` + "\n\n"
		done    = "data: " + healthy + "\n\n"
		class   = `"a2a-rust.com/failure":"internal"`
		lost    = "The connection to the agent was lost."
	)
	whole, large := zipped(healthy), `{"task":{"artifacts":["`+strings.Repeat("x", 300<<10)+`"]}}`
	badSum := whole[:len(whole)-8] + "12345678"
	for name, c := range map[string]struct {
		gzipCall
		// The caller's body is want, and if more is set, goes on to contain that.
		want, more, encoding string
	}{
		"healthy":               {gzipCall{body: whole}, whole, "", "gzip"},
		"not accepted":          {gzipCall{body: whole, accept: "br"}, healthy, "", ""},
		"too large to hold":     {gzipCall{body: zipped(large)}, large, "", ""},
		"failed":                {gzipCall{body: zipped(failed)}, `{"task":`, class, ""},
		"not gzip":              {gzipCall{body: failed}, failed, "", "gzip"},
		"a bad checksum":        {gzipCall{body: badSum}, badSum, "", "gzip"},
		"short":                 {gzipCall{body: whole[:30]}, whole[:30], "", "gzip"},
		"cut":                   {gzipCall{body: whole[:30], cut: true}, `{"error":`, lost, ""},
		"a stream":              {gzipCall{body: zipped(working) + zipped(done), stream: true}, working + done, "", ""},
		"a stream that is cut":  {gzipCall{body: zipped(working), stream: true, cut: true}, working + "event: error", lost, ""},
		"a stream that decays":  {gzipCall{body: zipped(working) + done, stream: true}, working + "event: error", lost, ""},
		"garbage after its end": {gzipCall{body: zipped(done) + done, stream: true}, done, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int{1, 16, 1 << 20} {
				synctest.Test(t, func(t *testing.T) { // It fails if the decoder's coroutine is left behind.
					w := c.serve(t, size)
					rest, ok := strings.CutPrefix(w.Body.String(), c.want)
					if !ok || !strings.Contains(rest, c.more) || c.more == "" && rest != "" || w.Header().Get("Content-Encoding") != c.encoding {
						t.Errorf("in writes of %d: got %v %.400q", size, w.Header(), w.Body)
					}
				})
			}
		})
	}
}
