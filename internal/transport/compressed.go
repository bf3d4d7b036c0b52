package transport

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file decodes a compressed JSON request, which would otherwise get past the stages unrecognised.

var errNoKnownCall = errors.New("the request is no call that we know")

// Decode decompresses a call, if the settings ask for plain requests. It returns the refusal of a request that may be a call and cannot be read.
func (x *Exchange) Decode(r *http.Request, detected a2a.Call) (refusal *stage.Event) {
	isCompressed := x.settings.DecodesRequests && httpmsg.EncodingOf(r.Header) != httpmsg.Identity && r.ContentLength != 0
	if !isCompressed || detected.Dialect.Expects(new(detected)) == frame.GRPC || !mayReadAhead(r, detected, false) {
		return nil
	}
	empty := boundedBuffer{limit: x.settings.MaxBuffer, memory: x.settings.Memory.Lease(holdAllowance)}
	x.decoded = &decodedRequest{zipped: empty, plain: empty}
	known, err := x.decoded.decode(r, detected)
	if err == nil {
		return nil
	}
	x.setCall(known)
	return refuseUndecoded(x.NewResponse(&x.Call), err)
}

// holdAllowance is how much of a compressed body is kept without counting toward max_memory.
const holdAllowance = 32 << 10

// decodedRequest holds both forms of a body. Release it when the request has ended.
type decodedRequest struct {
	zipped, plain boundedBuffer
	reader        a2a.RequestReader
}

// decode makes a compressed call a plain one, and leaves any other request as it was. It
// returns an error for one that may be a call and cannot be read, with what is known of that call.
func (d *decodedRequest) decode(r *http.Request, detected a2a.Call) (a2a.Call, error) {
	d.reader = detected.Dialect.ReadRequest(detected, r.Header, nil)
	if d.reader == nil {
		return detected, nil
	}
	defer d.reader.Close()
	if httpmsg.EncodingOf(r.Header) != httpmsg.Gzip {
		if detected.Operation == "" && !strings.Contains(strings.ToLower(httpmsg.ContentType(r.Header)), "json") {
			return detected, nil
		}
		return detected, a2a.ErrEncoding
	}
	unzipped, err := gzip.NewReader(io.TeeReader(r.Body, &d.zipped))
	if err == nil {
		_, err = io.Copy(d, unzipped) //nolint:gosec // Both buffers are bounded.
	}
	delete(r.Header, "Expect") // Reading has answered it.
	call, recognition := d.reader.Call()
	body := io.MultiReader(&d.zipped.bytes, r.Body)
	isUnheld := errors.Is(err, a2a.ErrTooLarge) || errors.Is(err, memory.ErrSpent)
	switch {
	case isUnheld && (recognition == a2a.Recognised || recognition == a2a.Undecided):
		return call, err
	case err == nil && recognition == a2a.Recognised:
		body = &d.plain.bytes
		r.ContentLength = int64(d.plain.bytes.Len())
		r.TransferEncoding = nil
		httpmsg.BodyReplaced(r.Header)
		r.Header.Set("Content-Length", strconv.Itoa(d.plain.bytes.Len()))
	}
	r.Body = io.NopCloser(body) // The server closes its own.
	return call, nil
}

// Write takes the decoded bytes.
func (d *decodedRequest) Write(p []byte) (int, error) {
	d.reader.Scan(p)
	if call, recognition := d.reader.Call(); recognition == a2a.NotA2A || call.Operation == a2a.Other {
		return 0, errNoKnownCall
	}
	return d.plain.Write(p)
}

func (d *decodedRequest) release() {
	d.zipped.memory.Release()
	d.plain.memory.Release()
}

// boundedBuffer keeps the write that goes past its bounds too, since a request that proves to be another API's needs every byte.
type boundedBuffer struct {
	bytes  bytes.Buffer
	limit  int
	memory memory.Lease
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.bytes.Write(p)
	switch {
	case b.bytes.Len() > b.limit:
		return len(p), a2a.ErrTooLarge
	case !b.memory.Resize(b.bytes.Cap()):
		return len(p), memory.ErrSpent
	}
	return len(p), nil
}

// refuseUndecoded answers a call for which [decodedRequest.decode] has returned an error.
func refuseUndecoded(response *stage.Response, cause error) *stage.Event {
	refuse := func(class classify.Class, status int, text string) *stage.Event {
		verdict := classify.Verdict{Class: class, Source: classify.SourceProxy, Rule: stage.Unreadable.Rule, Outcome: classify.NotStarted}
		return response.Error(a2a.Failure{Verdict: verdict, Text: text + " Nothing was run."}, status)
	}
	switch {
	case errors.Is(cause, memory.ErrSpent):
		return refuse(classify.Transient, http.StatusServiceUnavailable, "The proxy's max_memory has no room to decode the request now.")
	case errors.Is(cause, a2a.ErrEncoding):
		response.Header.Set("Accept-Encoding", "gzip")
		return refuse(classify.InvalidRequest, http.StatusUnsupportedMediaType, "The proxy cannot read the request's Content-Encoding. Use gzip, or none.")
	}
	return refuse(classify.InvalidRequest, http.StatusRequestEntityTooLarge, "A compressed request must fit the proxy's max_buffer once it is decoded.")
}
