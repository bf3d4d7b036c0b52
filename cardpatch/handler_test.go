package cardpatch

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory/memorytest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

func zipped(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text)) // A Builder cannot fail.
	_ = w.Close()
	return out.String()
}

const plainCard = `{"name":"a","url":"http://localhost:9999/rpc"}`

var patchedCard = string(new(Patcher).patchJSON([]byte(plainCard), cardRequest{Scheme: "http", Host: "example.com", Path: wellKnown, UpstreamPath: wellKnown}).Card)

// cardExchange is a request for a card, and the agent's response.
type cardExchange struct {
	method                   string
	request, header, trailer http.Header
	status                   int
	body                     string
	dryRun                   bool
}

type servedCard struct {
	status          int
	header, trailer http.Header
	body            string
	upstream        *http.Request
	warnings        []string
	problem         error
}

func serveCard(t *testing.T, exchange cardExchange) (got servedCard) {
	h := Handler{Patcher: new(Patcher), MaxBuffer: 1 << 20, Memory: memorytest.NewPool(0), DryRun: exchange.dryRun}
	h.Warn = func(message string) { got.warnings = append(got.warnings, message) }
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), exchange.method, wellKnown, nil)
	if maps.Copy(r.Header, exchange.request); len(exchange.body) > h.MaxBuffer {
		h.Memory.Limit = 4 << 20
	}
	agent := caddyhttp.HandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		got.upstream = r
		w.Header().Set("Etag", `"agent"`)
		maps.Copy(w.Header(), exchange.header)
		w.WriteHeader(cmp.Or(exchange.status, http.StatusOK))
		for p := range slices.Chunk([]byte(exchange.body), 1+len(exchange.body)/20) {
			_, err := w.Write(p)
			if err = errors.Join(err, http.NewResponseController(w).Flush()); err != nil {
				return err
			}
		}
		maps.Copy(w.Header(), exchange.trailer)
		return nil
	})
	problem, err := h.Serve(w, r, agent, func() a2a.Call { return a2a.Call{Dialect: a2ajson.REST, Operation: a2a.PublicCard} })
	if err != nil || h.Memory.Used.Load() != 0 {
		t.Errorf("got %v, with %d bytes still counted", err, h.Memory.Used.Load())
	}
	response := w.Result()
	defer func() { _ = response.Body.Close() }()
	got.status, got.header, got.trailer, got.body, got.problem = w.Code, response.Header, response.Trailer, w.Body.String(), problem
	return got
}

func TestWhichResponsesAreEdited(t *testing.T) {
	gzipped, acceptsGzip := http.Header{"Content-Encoding": {"gzip"}}, http.Header{"Accept-Encoding": {"gzip"}}
	for name, c := range map[string]struct {
		cardExchange
		want    string // empty if the response passes untouched
		problem error
	}{
		"a card":                 {cardExchange{body: plainCard}, patchedCard, nil},
		"already patched":        {cardExchange{body: patchedCard}, "", nil},
		"an error":               {cardExchange{body: plainCard, status: 404}, "", nil},
		"past max_buffer":        {cardExchange{body: plainCard + strings.Repeat(" ", 1<<20)}, "", frame.ErrTooLarge},
		"past max_memory":        {cardExchange{body: plainCard + strings.Repeat(" ", frame.Allowance)}, "", memory.ErrSpent},
		"gzip":                   {cardExchange{body: zipped(plainCard), header: gzipped, request: acceptsGzip}, patchedCard, nil},
		"gzip with no change":    {cardExchange{body: zipped(patchedCard), header: gzipped, request: acceptsGzip}, "", nil},
		"gzip that is not taken": {cardExchange{body: zipped(patchedCard), header: gzipped}, patchedCard, nil},
		"gzip past max_memory":   {cardExchange{body: zipped(plainCard + strings.Repeat(" ", frame.Allowance)), header: gzipped}, "", memory.ErrSpent},
		"gzip in name only":      {cardExchange{body: plainCard, header: gzipped}, "", frame.ErrEncoding},
		"brotli":                 {cardExchange{body: plainCard, header: http.Header{"Content-Encoding": {"br"}}}, "", frame.ErrEncoding},
	} {
		for _, c.dryRun = range []bool{false, true} {
			got, edited := serveCard(t, c.cardExchange), c.want != "" && !c.dryRun
			body, encoding := c.body, c.header.Get("Content-Encoding")
			if edited {
				body, encoding = c.want, ""
			}
			if got.body != body || got.status != cmp.Or(c.status, 200) || !errors.Is(got.problem, c.problem) ||
				got.header.Get("Content-Encoding") != encoding || (got.header.Get("Etag") != `"agent"`) != edited ||
				edited && got.header.Get("Content-Length") != strconv.Itoa(len(body)) {
				t.Errorf("%s, dry run %t: got %d %v %.80q, %v", name, c.dryRun, got.status, got.header, got.body, got.problem)
			}
		}
	}
}

func TestACardKeepsItsTrailersButNotItsDigest(t *testing.T) {
	got := serveCard(t, cardExchange{body: plainCard, header: http.Header{"Trailer": {"Sum, Digest"}}, trailer: http.Header{"Sum": {"1"}, "Digest": {"d"}}})
	if got.body != patchedCard || !maps.EqualFunc(got.trailer, http.Header{"Sum": {"1"}}, slices.Equal) ||
		got.header["Sum"] != nil || got.header["Content-Length"] != nil {
		t.Errorf("got %v %q %v", got.header, got.body, got.trailer)
	}
}

func TestConditionsAreEvaluatedOnThePatchedCard(t *testing.T) {
	etag := serveCard(t, cardExchange{body: plainCard}).header.Get("Etag")
	for condition, want := range map[string]int{etag: 304, `"other", W/` + etag: 304, "*": 304, `"agent"`: 200} {
		got := serveCard(t, cardExchange{method: http.MethodHead, body: plainCard, request: http.Header{"If-None-Match": {condition}, "Range": {"bytes=0-1"}}})
		if sent := got.upstream; got.status != want || sent.Method != http.MethodGet || sent.Header["If-None-Match"] != nil || sent.Header["Range"] != nil {
			t.Errorf("%s: got %d, after %s %v", condition, got.status, sent.Method, sent.Header)
		}
	}
}

func TestADryRunWarnsAndLeavesTheRequestAlone(t *testing.T) {
	const stray = `{"name":"a","url":"https://other.example.org/"}`
	request := http.Header{"If-None-Match": {"*"}, "Accept-Encoding": {"br"}}
	got := serveCard(t, cardExchange{body: stray, request: request, dryRun: true})
	if got.status != 200 || got.body != stray || len(got.warnings) != 1 || !maps.EqualFunc(got.upstream.Header, request, slices.Equal) {
		t.Errorf("got %+v, after %v", got, got.upstream.Header)
	}
}

func TestARememberedCardIsServedOnlyForWhatWentIntoIt(t *testing.T) {
	newHandler := func() *Handler {
		return &Handler{Patcher: new(Patcher), MaxBuffer: 1 << 20, Memory: memorytest.NewPool(0), Warn: func(string) {}}
	}
	fetch := func(h *Handler, operation a2a.Operation, target, prefix, card string) string {
		w := httptest.NewRecorder()
		ctx := context.WithValue(t.Context(), caddyhttp.VarsCtxKey, map[string]any{caddyhttp.TrustedProxyVarKey: true})
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil)
		r.Header.Set("X-Forwarded-Prefix", prefix)
		agent := caddyhttp.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) error {
			_, err := w.Write([]byte(card))
			return err
		})
		problem, err := h.Serve(w, r, agent, func() a2a.Call { return a2a.Call{Dialect: a2ajson.REST, Operation: operation} })
		if problem != nil || err != nil {
			t.Fatalf("got %s (%v, %v)", w.Body, problem, err)
		}
		return fmt.Sprint(w.Header(), w.Body)
	}
	const target = "http://localhost:1" + wellKnown
	used := newHandler()
	fetch(used, a2a.ExtendedCard, target, "", plainCard)
	if !used.remembered.IsEmpty() {
		t.Error("an extended card was remembered")
	}
	answers := map[string]bool{}
	requests := []struct{ target, prefix, card string }{
		{target, "", plainCard},
		{"http://localhost:2" + wellKnown, "", plainCard},
		{"https://localhost:1" + wellKnown, "", plainCard},
		{target, "/billing", plainCard},
		{target, "", strings.Replace(plainCard, `"a"`, `"b"`, 1)},
	}
	for _, r := range slices.Repeat(requests, 2) {
		want := fetch(newHandler(), a2a.PublicCard, r.target, r.prefix, r.card)
		answers[want] = true
		if got := fetch(used, a2a.PublicCard, r.target, r.prefix, r.card); got != want {
			t.Errorf("%v:\n got %s\nwant %s", r, got, want)
		}
	}
	if len(answers) != len(requests) || used.remembered.IsEmpty() {
		t.Errorf("the requests have only %d distinct answers, or none was remembered", len(answers))
	}
}
