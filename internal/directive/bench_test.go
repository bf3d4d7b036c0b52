package directive

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/a2a-failure/caddy-a2a-failure/config"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
)

// discard is a caller that keeps nothing.
type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkCall measures one call without the network. "none" is the harness alone.
func BenchmarkCall(b *testing.B) {
	const ids = `"3f1c2a9e-7b64-4d05-9c1e-5a8b0d2f6e47","contextId":"8d2e4b70-1c3a-4f96-b5d8-0e7a9c6f2b13"`
	const message = `{"messageId":"b6a1f3c8-52d7-4e09-8a4b-7c1d9e0f3a62","role":"ROLE_USER","parts":[{"text":"Summarise last quarter's invoices."}]}`
	const quota = `Error code: 429 - {'error': {'message': 'You exceeded your current quota, please check your plan and billing details.', 'type': 'insufficient_quota', 'param': None}}`
	task := func(status string) []byte {
		return []byte(`{"jsonrpc":"2.0","id":1,"result":{"task":{"id":` + ids + `,"status":` + status + `,"history":[` + message +
			`],"artifacts":[{"artifactId":"a","parts":[{"text":"` + strings.Repeat(`Some prose of the answer.\n`, 20) + `"}]}]}}}`)
	}
	const chunk = `data: {"jsonrpc":"2.0","id":1,"result":{"artifactUpdate":{"taskId":` + ids +
		`,"artifact":{"artifactId":"5e9c7a31-d4f2-4b68-a0e3-1f8b6c2d9a75","parts":[{"text":"a few words "}]},"append":true}}}` + "\n\n"
	for _, load := range []struct {
		name, contentType string
		body              []byte
	}{
		{"success", "application/json", task(`{"state":"TASK_STATE_COMPLETED"}`)},
		{"failed", "application/json", task(`{"state":"TASK_STATE_FAILED","message":{"messageId":"f","role":"ROLE_AGENT","parts":[{"text":"` + quota + `"}]}}`)},
		{"events", "text/event-stream", []byte(strings.Repeat(chunk, 100))},
	} {
		agent := caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
			_, _ = io.Copy(io.Discard, struct{ io.Reader }{r.Body})
			w.Header()["Content-Type"] = []string{load.contentType}
			_, err := w.Write(load.body)
			return err
		})
		for _, option := range []string{"none", "bare", "retry"} {
			relay, err := New(&config.Config{Retry: map[string]*config.Retry{"retry": {}}[option]}, Dependencies{Observer: observe.New("test", zap.NewNop()), Shared: new(SharedState)})
			if err != nil {
				b.Fatal(err)
			}
			const body = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":` + message + `}}`
			template, server := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/", strings.NewReader(body)), new(caddyhttp.Server)
			b.Run(load.name+"/"+option, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					w := discard{}
					r := caddyhttp.PrepareRequest(template, caddy.NewReplacer(), w, server)
					if r.Body = io.NopCloser(strings.NewReader(body)); option == "none" {
						err = agent(w, r)
					} else {
						err = relay.ServeHTTP(w, r, agent)
					}
					if err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
