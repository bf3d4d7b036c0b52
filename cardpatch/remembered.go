package cardpatch

import (
	"bytes"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// This file remembers how public cards were patched. The agent is still asked each time, and an extended card is never remembered.

var rememberedTerms = memory.Terms{Lifetime: time.Minute, Limit: 2 << 20}

// patchInput is all that goes into a patch, but for the handler's own settings.
type patchInput struct {
	// original is the response's whole body, in its encoding.
	original string
	encoding httpmsg.Encoding
	// forwarded and direct describe the request, with its forwarded headers and without.
	forwarded, direct  cardRequest
	isFromTrustedProxy bool
}

// patchOutcome is what has come of a response's body. Nothing changes it once it is remembered.
type patchOutcome struct {
	// body and etag are empty if the card is to pass as it came.
	body     []byte
	etag     string
	warnings []string
	reliance reliance
}

// size allows for the cache's own entry. A request's strings count, since the caller chooses their length.
func (in patchInput) size(outcome *patchOutcome) int {
	size := 1<<10 + len(in.original) + len(outcome.body) + in.forwarded.size() + in.direct.size()
	for _, warning := range outcome.warnings {
		size += len(warning)
	}
	return size
}

func (r cardRequest) size() int {
	return len(r.Host) + len(r.Path) + len(r.UpstreamPath) + len(r.Upstream)
}

// clone returns a request that keeps no larger string alive, such as the query that followed its path.
func (r cardRequest) clone() cardRequest {
	for _, text := range []*string{&r.Scheme, &r.Host, &r.Path, &r.UpstreamPath} {
		*text = strings.Clone(*text)
	}
	return r
}

// patch sets the outcome for a response's body.
func (f *fetch) patch(original []byte) (problem error) {
	header := f.buffer.w.Header()
	input := &f.input
	input.original = view.String(original)
	input.encoding = httpmsg.EncodingOf(header)
	input.forwarded, input.direct = requestsOf(f.request, f.host)
	input.isFromTrustedProxy = isFromTrustedProxy(f.request)
	if known := f.handler.remembered.Get(*input); known != nil && f.call.Operation == a2a.PublicCard {
		f.outcome = *known
		return nil
	}
	plain, problem := f.decode(original)
	if len(plain) > 0 {
		f.outcome.body, problem = f.call.Dialect.EditCard(f.call, plain, header, &f.buffer.limits, f)
	}
	if f.outcome.body != nil {
		f.outcome.etag = etagOf(f.outcome.body)
	}
	if problem == nil && f.call.Operation == a2a.PublicCard {
		f.remember()
	}
	return problem
}

func (f *fetch) remember() {
	input := f.input
	outcome := f.outcome
	input.original = strings.Clone(input.original)
	input.forwarded = input.forwarded.clone()
	input.direct = input.direct.clone()
	outcome.body = bytes.Clone(outcome.body)
	f.handler.remembered.Add(input, &outcome, input.size(&outcome), rememberedTerms)
}
