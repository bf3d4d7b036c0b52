package caller

import (
	"slices"
	"strings"
)

// This file knows the request headers that say nothing of who a caller is. Any other header may be a credential.

// anonymousHeaders are about transport, tracing or negotiation. Stored digests depend on this list, so add new names below it.
var anonymousHeaders = []string{
	"Connection", "Content-Digest", "Content-Encoding", "Content-Length", "Expect", "Forwarded", "Grpc-Encoding", "Grpc-Timeout",
	"Idempotency-Key", "Incremental", "Keep-Alive", "Priority", "Te", "Trailer", "Transfer-Encoding", "Via",
	"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Proto", "X-Real-Ip",

	"B3", "Baggage", "Cf-Ray", "Grpc-Trace-Bin", "Sentry-Trace", "Traceparent", "Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id",
	"X-B3-Flags", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Spanid", "X-B3-Traceid", "X-Cloud-Trace-Context", "X-Correlation-Id", "X-Request-Id",

	"A2a-Extensions", "A2a-Version", "Accept", "Accept-Encoding", "Accept-Language", "Cache-Control", "Content-Type", "Grpc-Accept-Encoding",
	"If-Modified-Since", "If-None-Match", "Last-Event-Id", "Pragma", "Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "User-Agent", "X-A2a-Extensions",
}

// perAttemptEndings are the last words of headers that change with each attempt, whoever's prefix they have.
var perAttemptEndings = []string{
	// These count the attempts.
	"attempt", "attempts", "attempt-count", "attempt-number", "retry", "retries", "retry-count", "retry-number", "sdk-request",
	// These give a time.
	"request-start", "queue-start", "request-time", "timeout", "timeout-ms", "deadline",
	// These identify a request or a trace.
	"request-id", "requestid", "correlation-id", "correlationid", "invocation-id", "log-id",
	"trace-id", "traceid", "span-id", "spanid", "span-context", "trace-context", "traceparent", "tracestate",
	// These give the address that the attempt came from.
	"client-ip", "clientip", "connecting-ip", "socketip", "external-address", "viewer-address",
}

// perAttemptStarts are the first words of vendors' headers that only trace a request.
var perAttemptStarts = []string{
	"x-datadog", "newrelic", "x-newrelic-transaction", "x-amz-cf-id", "x-azure-ref", "x-azure-requestchain", "request-context",
	"x-dynatrace", "x-instana", "ot-tracer", "sw8", "x-vercel-id",
}

func isListedAsAnonymous(name string) bool { return slices.Contains(anonymousHeaders, name) }

// isAnonymous takes a header's canonical name.
func isAnonymous(name string) bool {
	if isListedAsAnonymous(name) {
		return true
	}
	words := "-" + strings.ToLower(name) + "-"
	return slices.ContainsFunc(perAttemptEndings, func(ending string) bool { return strings.HasSuffix(words, "-"+ending+"-") }) ||
		slices.ContainsFunc(perAttemptStarts, func(start string) bool { return strings.HasPrefix(words, "-"+start+"-") })
}
