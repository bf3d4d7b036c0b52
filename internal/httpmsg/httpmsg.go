// Package httpmsg keeps an HTTP message's headers and trailers true of its body.
//
// Start with [BodyEdited], which takes out the headers that an edit makes untrue.
package httpmsg

import (
	"maps"
	"net/http"
	"reflect"
	"strings"
)

var (
	// validators vouch for a body's exact bytes.
	validators = []string{"Etag", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "Accept-Ranges"}
	// descriptors say what a body is.
	descriptors = []string{"Content-Length", "Content-Encoding", "Content-Language", "Content-Disposition", "Last-Modified", "Trailer"}
)

// Delete removes the headers with these canonical names.
func Delete(header http.Header, names ...string) {
	for _, name := range names {
		delete(header, name)
	}
}

// ContentType is header.Get("Content-Type"), less the work on a name that is canonical already.
func ContentType(header http.Header) string {
	if values := header["Content-Type"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// BodyEdited removes the headers that no longer hold once a body has been edited.
func BodyEdited(header http.Header) { Delete(header, validators...) }

// BodyReplaced removes every header that is about the body.
func BodyReplaced(header http.Header) {
	BodyEdited(header)
	Delete(header, descriptors...)
}

// Replace makes target hold what source does.
func Replace(target, source http.Header) {
	if reflect.ValueOf(target).UnsafePointer() != reflect.ValueOf(source).UnsafePointer() {
		clear(target)
		maps.Copy(target, source)
	}
}

// Encoding is a body's Content-Encoding, as far as it matters here.
type Encoding uint8

// The encodings. Only the first two can be read.
const (
	Identity Encoding = iota
	Gzip
	OtherEncoding
)

// EncodingOf returns the encoding that headers name.
func EncodingOf(header http.Header) Encoding {
	names := header["Content-Encoding"]
	switch {
	case len(names) > 1:
	case len(names) == 0, names[0] == "", strings.EqualFold(names[0], "identity"):
		return Identity
	case strings.EqualFold(names[0], "gzip"), strings.EqualFold(names[0], "x-gzip"):
		return Gzip
	}
	return OtherEncoding
}

// AcceptsGzip reads the lines of an Accept-Encoding. It errs towards no, which only costs the compression.
func AcceptsGzip(lines []string) bool {
	accepted := strings.Join(lines, ",")
	return strings.Contains(accepted, "gzip") && !strings.Contains(accepted, "q=0")
}

// TakeTrailers removes the trailers from a handler's header map, and returns them, or nil.
func TakeTrailers(header http.Header) (trailers http.Header) {
	take := func(key, name string) {
		if trailers == nil {
			trailers = http.Header{}
		}
		trailers[name] = header[key]
		delete(header, key)
	}
	for _, announced := range header["Trailer"] {
		for name := range strings.SplitSeq(announced, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			if header[name] != nil {
				take(name, name)
			}
		}
	}
	for key := range header {
		if name, ok := strings.CutPrefix(key, http.TrailerPrefix); ok {
			take(key, http.CanonicalHeaderKey(name))
		}
	}
	return trailers
}

// SendTrailers ends a response whose headers have been written.
func SendTrailers(w http.ResponseWriter, trailers http.Header) {
	if len(trailers) == 0 {
		return
	}
	// Unflushed, a short body would get a Content-Length, which leaves no room for trailers.
	_ = http.NewResponseController(w).Flush() // A caller that has disconnected needs none.
	for name, values := range trailers {
		// A handler that buffers its response has an announced trailer among its headers too.
		delete(w.Header(), name)
		w.Header()[http.TrailerPrefix+name] = values
	}
}
