package integration

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
)

func postEncoded(t *testing.T, url, encoding, body string) reply {
	return do(t, http.MethodPost, url, body, append([]string{"Content-Encoding", encoding}, modernHeaders...)...)
}

func TestACompressedSendRunsOnce(t *testing.T) {
	t.Parallel()
	d := deploy(t, "go-2", "deduplicate")
	rpc := d.proxy.URL + "/billing/rpc"
	for name, sendOf := range map[string]func(id, script string) string{"keyed": keyedSend, "with no key": modernSend} {
		id := rand.Text()
		body := sendOf(id, "ok")
		first := postEncoded(t, rpc, "gzip", zip(body))
		equal(t, name, first.outcome(), "success")
		for _, repeat := range []reply{postEncoded(t, rpc, "gzip", zip(body)), postEncoded(t, rpc, "identity", body)} {
			equal(t, name+": the repeat's task", gjson.Get(repeat.body, "result.task.id").Str, gjson.Get(first.body, "result.task.id").Str)
		}
		equal(t, name+": runs", runs(t, d.agent, id), 1)
	}
}

func TestACompressedCallIsRedactedOrRefused(t *testing.T) {
	t.Parallel()
	var arrivals atomic.Int64
	upstream := startMock(t, func(w http.ResponseWriter, _ *http.Request) {
		arrivals.Add(1)
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":7,"error":{"code":-32603,"message":"Rate limit reached for `+marker+`"}}`)
	})
	proxy := startCaddy(t, site("redact\nmax_buffer 64KiB", upstream))
	send := modernSend(rand.Text(), "ok")
	got := postEncoded(t, proxy.URL, "gzip", zip(send))
	contains(t, got.body, classMember("transient"), "Reference: ")
	equal(t, "the secret is shown", strings.Contains(got.body, marker), false)

	for _, path := range []string{"/", "/message:send"} {
		got = postEncoded(t, proxy.URL+path, "br", send)
		equal(t, "another encoding", fmt.Sprint(got.StatusCode, got.Header.Get("Accept-Encoding")), "415gzip")
		contains(t, got.body, "Content-Encoding", classMember("invalid-request"))
		got = postEncoded(t, proxy.URL+path, "gzip", zip(modernSend(rand.Text(), strings.Repeat("x", 1<<20))))
		equal(t, "too large", got.StatusCode, http.StatusRequestEntityTooLarge)
		contains(t, got.body, "max_buffer", classMember("invalid-request"))
	}
	equal(t, "requests that arrived", arrivals.Load(), 1)
}

func TestOtherCompressedRequestsArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	echo := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%s %d %x", r.Header.Get("Content-Encoding"), r.ContentLength, body)
	})
	var events strings.Builder
	for range 10_000 {
		fmt.Fprintf(&events, "%q,", rand.Text())
	}
	send := zip(modernSend(rand.Text(), "ok"))
	for options, bodies := range map[string][]string{
		"redact\ndeduplicate\nmax_buffer 64KiB": {
			zip(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`), zip(`{"events":[` + events.String() + `0]}`),
			zip("plain text"), "no gzip", send[:len(send)-4],
		},
		"retry":                        {send},
		"redact\ndeduplicate\ndry_run": {send},
	} {
		proxy := startCaddy(t, site(options, echo))
		for i, body := range bodies {
			isSame := postEncoded(t, proxy.URL, "gzip", body).body == fmt.Sprintf("gzip %d %x", len(body), body)
			equal(t, fmt.Sprintf("%q: request %d is the same", options, i), isSame, true)
		}
	}
}
