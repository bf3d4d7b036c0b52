package reply

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

const (
	attemptsHeader    = "Failure-Attempts"
	allowOriginHeader = "Access-Control-Allow-Origin"
	exposeHeader      = "Access-Control-Expose-Headers"
)

// passedHeader returns the response's own headers, corrected for a body that starts with first.
func (r *Reply) passedHeader(first *a2a.Event) http.Header {
	header := r.header
	format := r.response.Format
	if r.call.Operation == "" {
		return header
	}
	r.edited = first.Changed || format.CarriesMany()
	if r.edited {
		httpmsg.BodyEdited(header)
		header["Content-Length"] = nil
		if format == frame.Document && first.Kind == frame.Whole && header["Trailer"] == nil {
			header["Content-Length"] = []string{strconv.Itoa(len(first.Bytes))}
		}
	}
	if r.isOneFailure(first) {
		header[a2a.ClassHeader] = []string{string(first.Failures[0].Class)}
	}
	r.addCallHeaders(header)
	return header
}

// isOneFailure reports whether the event is the whole response, and a failure. A list or a stream is not.
func (r *Reply) isOneFailure(first *a2a.Event) bool {
	if first.Kind != frame.Whole || len(first.Failures) != 1 || r.response.Format == frame.Events {
		return false
	}
	return first.Failures[0].IsError || r.call.Operation != a2a.List && !r.response.IsStream()
}

// addCallHeaders adds what every response says of the call as a whole.
func (r *Reply) addCallHeaders(header http.Header) {
	r.call.EchoActivation(header)
	if attempts := max(r.Attempts, r.Runs); attempts > 1 {
		header.Set(attemptsHeader, strconv.Itoa(attempts))
	}
	if r.RetryAfter > 0 && r.RetryAfter > a2a.RetryAfter(header) {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(r.RetryAfter.Seconds()))))
	}
}

// exposeToBrowsers lets a page read the headers that we have added, if the response allows its origin.
func (r *Reply) exposeToBrowsers(header http.Header) {
	if header[allowOriginHeader] == nil || r.call.Operation == "" {
		return
	}
	// With credentials, a browser takes * for a name.
	if httpmsg.Lists(header[exposeHeader], "*") && header["Access-Control-Allow-Credentials"] == nil {
		return
	}
	names := append(r.call.ActivationHeaders(), a2a.ClassHeader, attemptsHeader)
	if r.RetryAfter > 0 {
		names = append(names, "Retry-After")
	}
	httpmsg.AddToList(header, exposeHeader, slices.DeleteFunc(names, func(name string) bool { return header[name] == nil })...)
}

// ownHeader returns headers for a body of ours. The attempt's are kept where
// they are not about its body, since a browser needs its CORS headers.
func (r *Reply) ownHeader(contentType string) http.Header {
	header := maps.Clone(r.header)
	httpmsg.BodyReplaced(header)
	if header[allowOriginHeader] == nil {
		for name, values := range r.withCORS {
			if strings.HasPrefix(name, "Access-Control-") || name == "Vary" {
				header[name] = values
			}
		}
	}
	header.Set("Content-Type", contentType)
	r.addCallHeaders(header)
	return header
}

func (r *Reply) faultHeader(contentType string, fault a2a.Fault) http.Header {
	header := r.ownHeader(contentType)
	header.Set(a2a.ClassHeader, string(fault.Class))
	return header
}
