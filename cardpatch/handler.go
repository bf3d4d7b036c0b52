package cardpatch

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// Handler patches the cards that later handlers serve. It is the module's own
// wiring; other programs need only [Patcher].
type Handler struct {
	Patcher *Patcher
	// Paths are the path endings at which a card is served, besides the well-known ones.
	Paths     []string
	MaxBuffer int
	Memory    *memory.Pool
	// DryRun serves each card as it came, and still gives the warnings.
	DryRun bool
	Warn   func(message string)

	remembered memory.Cache[patchInput, *patchOutcome]
}

// conditionalHeaders could make the agent respond with less than its whole card.
var conditionalHeaders = []string{"If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since", "If-Range", "Range"}

// Matches reports whether r fetches a public card. It also goes by the path
// that the caller asked for, since a rewrite may come before us.
func (h *Handler) Matches(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	original := originalPath(r)
	matches := func(ending string) bool {
		return strings.HasSuffix(r.URL.Path, ending) || strings.HasSuffix(original, ending)
	}
	return Directory(r.URL.Path) != r.URL.Path || Directory(original) != original || slices.ContainsFunc(h.Paths, matches)
}

// Serve runs next for a call that may return a card. current gives the call as far as it is known, since
// its method may come late in the body. problem is why the card passed unread, if it did.
func (h *Handler) Serve(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, current func() a2a.Call) (problem, err error) {
	call := new(current())
	f := &fetch{
		handler: h, call: call, host: r.Host, byGET: r.Method != http.MethodPost,
		ifNoneMatch: r.Header["If-None-Match"], acceptsGzip: httpmsg.AcceptsGzip(r.Header["Accept-Encoding"]),
	}
	f.buffer = buffer{w: w, call: call, current: current, dryRun: h.DryRun, limits: frame.Limits{Max: h.MaxBuffer, Memory: h.Memory.Lease(frame.Allowance)}}
	defer f.buffer.close()
	if !h.DryRun && call.Operation.ReturnsCard() {
		call.Dialect.Prepare(r.Header)
		if f.byGET {
			httpmsg.Delete(r.Header, conditionalHeaders...)
		}
		if r.Method == http.MethodHead {
			r = r.WithContext(r.Context())
			r.Method = http.MethodGet // Only the card itself can give its length and ETag.
		}
	}
	f.request = r
	err = next.ServeHTTP(&f.buffer, r)
	if body, ok := f.buffer.take(); ok {
		return f.send(body), err
	}
	return f.buffer.problem, err
}

// fetch is one request for a card. It implements [a2a.CardEditor].
type fetch struct {
	handler *Handler
	call    *a2a.Call
	// request is read once the agent has responded, when later handlers have made its URL the upstream's.
	request *http.Request
	buffer  buffer
	input   patchInput
	outcome patchOutcome

	// What the caller sent, before any handler changed it.
	host               string
	ifNoneMatch        []string
	byGET, acceptsGzip bool
}

func (f *fetch) EditJSON(card []byte) []byte {
	parsed, ok := ParseCard(card)
	if !ok {
		return nil
	}
	patcher := f.handler.Patcher
	f.outcome.reliance = patcher.relianceOf(parsed, f.input.forwarded, f.input.direct, f.input.isFromTrustedProxy)
	return f.keepWarnings(patcher.patch(parsed, f.input.forwarded))
}

func (f *fetch) EditProto(card []byte, version a2a.Version) []byte {
	return f.keepWarnings(f.handler.Patcher.patchProto(card, version, f.input.forwarded))
}

func (f *fetch) keepWarnings(result patchResult) []byte {
	f.outcome.warnings = result.Warnings
	return result.Card
}

// send patches a whole response, and sends it.
func (f *fetch) send(original []byte) (problem error) {
	w := f.buffer.w
	status := f.buffer.status
	header := f.buffer.w.Header()
	problem = f.patch(original)
	for _, warning := range f.outcome.warnings {
		f.handler.Warn(warning)
	}
	if f.handler.DryRun {
		return problem
	}
	patched := f.outcome.body
	edited := patched
	if edited == nil && f.input.encoding == httpmsg.Gzip && !f.acceptsGzip {
		edited, _ = f.decode(original) // The patch has met the same problem, if there is one.
	}
	body := original
	trailers := httpmsg.TakeTrailers(header)
	if edited != nil {
		body = edited
		httpmsg.BodyEdited(header)
		httpmsg.BodyEdited(trailers)
		httpmsg.Delete(header, "Content-Encoding", "Content-Length")
	}
	if len(trailers) == 0 && len(body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(body))) // HEAD needs it stated.
	}
	if f.byGET && status == http.StatusOK {
		f.outcome.reliance.limitCaching(header)
		if patched != nil {
			header.Set("Etag", f.outcome.etag)
			header.Del("Last-Modified") // The card now depends on our configuration too.
		}
		if f.notModified(header) {
			status = http.StatusNotModified
			body = nil
			header.Del("Content-Length")
		}
	}
	f.buffer.limits.Memory.Charge(len(original) + len(patched))
	w.WriteHeader(status)
	_, _ = w.Write(body) // The caller has disconnected, so the error is of no use.
	httpmsg.SendTrailers(w, trailers)
	return problem
}

func (f *fetch) decode(body []byte) ([]byte, error) {
	if f.input.encoding == httpmsg.Gzip {
		return frame.Gunzipped(body, &f.buffer.limits)
	}
	return body, nil
}

func etagOf(card []byte) string {
	digest := sha256.Sum256(card)
	return `"` + base64.RawURLEncoding.EncodeToString(digest[:18]) + `"`
}

// notModified evaluates the caller's If-None-Match, which was removed from the upstream request.
func (f *fetch) notModified(header http.Header) bool {
	etag := strings.TrimPrefix(header.Get("Etag"), "W/")
	for candidate := range strings.SplitSeq(strings.Join(f.ifNoneMatch, ","), ",") {
		candidate = strings.TrimPrefix(strings.TrimSpace(candidate), "W/")
		if candidate == "*" || candidate == etag && etag != "" {
			return true
		}
	}
	return false
}
