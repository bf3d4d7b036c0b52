package transport

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/sent"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// intake learns what call a request is, from its body as that is read ahead or
// sent on, and remembers what later handlers may change.
type intake struct {
	// mu guards reader, limits, words and guards, since the transport's goroutine may feed the reader.
	mu sync.Mutex
	// reader is nil if there is no more to learn than call and recognition.
	reader      a2a.RequestReader
	limits      frame.Limits
	call        a2a.Call
	recognition a2a.Recognition
	// words is nil unless the request's words are remembered.
	words *sent.Words
	// guards watch a request that flows. refusedBy is the first that has refused it, or nil.
	guards    []*guard
	refusedBy atomic.Pointer[guard]

	// isNamedInBody says that it takes the body to know the call.
	isNamedInBody bool
	// isAnswered says that an attempt has had its response, or has ended without one.
	isAnswered bool

	// outerHeader is the header of the caller's response.
	outerHeader    http.Header
	acceptEncoding []string
	isFromBrowser  bool
	isHTTP1        bool
}

// guard is what a stage has given to [stage.Exchange.WithholdIf].
type guard struct {
	isRefused func(*a2a.Call) bool
	refusal   func(*stage.Response) *stage.Event
}

// Open reads the start of the request, and gets it ready for its attempts. It reports false if the request has proved not to be A2A.
func (x *Exchange) Open(r *http.Request, detected a2a.Call) bool {
	settings := x.settings
	in := &x.intake
	body := &x.Request.Body
	limit := min(frame.HoldLimit, settings.MaxBuffer)
	if settings.KeepsLargeRequests() {
		limit = settings.MaxBuffer
	}
	in.begin(r, detected, settings, limit)
	body.Open(r, in, settings.Memory)
	body.SetDeadline(x.Deadline())
	readsAhead := body.Keeping() != a2a.Whole && mayReadAhead(r, detected, settings.OnlyListens)
	if readsAhead {
		body.ReadAhead(limit)
		delete(r.Header, "Expect") // Reading has answered it.
	}
	known, recognition := in.current()
	if in.reader != nil && body.Keeping() == a2a.Whole {
		in.reader.Close()
		in.reader = nil
		in.call = known
		in.recognition = recognition
	}
	isRecognised := recognition == a2a.Recognised
	if isRecognised && !settings.OnlyListens {
		detected.Dialect.Prepare(r.Header)
	}
	if !isRecognised || !known.Operation.Sends() {
		body.SetDeadline(time.Time{}) // The deadline is for sends, and must not end anyone else's upload.
	}
	x.Request.Rewind()
	if readsAhead && x.Request.Detached() {
		x.Isolate() // Placeholders on a detached request would find the body that we have read empty.
	}
	return recognition != a2a.NotA2A
}

func (in *intake) begin(r *http.Request, detected a2a.Call, settings *Settings, limit int) {
	detected.SeeksToEnd = settings.SeeksToEnd
	in.call = detected
	in.recognition = a2a.Recognised
	in.isNamedInBody = detected.Operation == ""
	in.isHTTP1 = r.ProtoMajor == 1
	in.acceptEncoding = r.Header["Accept-Encoding"]
	in.isFromBrowser = detected.Guessed && strings.HasPrefix(r.Header.Get("Accept"), "text/html")
	in.limits = frame.Limits{Max: limit, Memory: settings.Memory.Lease(frame.Allowance)}
	in.reader = detected.Dialect.ReadRequest(detected, r.Header, &in.limits)
	if settings.RemembersWords && (in.isNamedInBody || detected.Operation.Sends()) {
		in.words = new(sent.Words)
	}
}

// mayReadAhead is false where waiting for the body would delay someone else's
// protocol, such as a stream whose client speaks only when spoken to.
func mayReadAhead(r *http.Request, detected a2a.Call, onlyListens bool) bool {
	expects := r.Header["Expect"] != nil
	switch {
	case caddyhttp.IsIncremental(r.Header), onlyListens && expects, detected.Operation == a2a.Other:
		return false
	case detected.Operation != "", r.ContentLength > 0 && !expects:
		return true
	}
	mediaType, _, _ := strings.Cut(httpmsg.ContentType(r.Header), ";")
	return slices.Contains(oneDocumentTypes, strings.ToLower(strings.TrimSpace(mediaType)))
}

// oneDocumentTypes are what clients call a JSON-RPC request. The last is curl's default.
var oneDocumentTypes = []string{
	"application/json", "application/a2a+json", "application/json-rpc", "application/jsonrequest", "text/json", "text/plain",
	"application/x-www-form-urlencoded",
}

// Scan implements [attempt.Tap].
func (in *intake) Scan(p []byte) (keep bool) {
	if in.reader == nil {
		return true
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reader.Scan(p)
	if in.words != nil {
		in.words.Scan(p)
	}
	call, recognition := in.reader.Call()
	if len(in.guards) > 0 && recognition != a2a.NotA2A {
		in.askGuards(call, in.guards...)
	}
	return recognition == a2a.Undecided || recognition == a2a.Recognised && call.Operation != a2a.Other
}

// Refuses implements [attempt.Tap].
func (in *intake) Refuses() bool { return in.refusedBy.Load() != nil }

func (in *intake) addGuard(added *guard) {
	in.mu.Lock()
	in.guards = append(in.guards, added)
	in.mu.Unlock()
	call, _ := in.current()
	in.askGuards(call, added)
}

func (in *intake) askGuards(call a2a.Call, guards ...*guard) {
	for _, asked := range guards {
		if asked.isRefused(&call) {
			in.refusedBy.CompareAndSwap(nil, asked)
		}
	}
}

func (in *intake) wasSent(text string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.words != nil && in.words.Has(text)
}

// current returns the call as far as the body has told it. It may be called on any goroutine.
func (in *intake) current() (a2a.Call, a2a.Recognition) {
	if in.reader == nil {
		return in.call, in.recognition
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.reader.Call()
}

// isStarved reports whether max_memory kept the request from being decoded.
func (in *intake) isStarved() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.limits.Memory.Refused()
}

// close stops counting what is held of the request.
func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.reader != nil && in.call.SeeksToEnd {
		in.reader.Stop()
	}
	in.limits.Memory.Release()
	in.limits.Memory = memory.Lease{}
}

// CallSoFar returns the call as far as the body has told it. Unlike [Exchange.Call], it may be used on any goroutine.
func (x *Exchange) CallSoFar() a2a.Call {
	call, _ := x.intake.current()
	return call
}

// Recognize brings the call up to date with the body so far, and reports whether the request is known to be A2A.
func (x *Exchange) Recognize() bool {
	wasKnown := x.Call.Operation != ""
	if wasKnown && x.intake.reader == nil {
		return true
	}
	known, recognition := x.intake.current()
	if recognition != a2a.Recognised {
		if recognition == a2a.NotA2A || known.StatedVersion == "" || !x.intake.isAnswered {
			return wasKnown
		}
		// The body has not shown a method in time, but the request has said that it is A2A.
		known = known.WithUnknownMethod()
	}
	x.setCall(known)
	return true
}

func (x *Exchange) setCall(call a2a.Call) {
	if x.Call.Operation == "" && call.Operation != "" {
		x.record.Recognised(&call)
	}
	x.Request.Lock()
	defer x.Request.Unlock()
	x.Call = call
}

// finishUpload reads the rest of a call that no upstream took. Our error needs
// its id, which may come last, and a retry needs all of it.
func (x *Exchange) finishUpload(ended *attempt.Attempt) {
	in := &x.intake
	keeping := x.Request.Body.Keeping()
	if keeping == a2a.Whole || x.settings.OnlyListens {
		return
	}
	known, recognition := in.current()
	mayBeStream := known.Operation == a2a.Other && x.Request.Length() < 0
	hasID := recognition == a2a.Recognised && (in.isNamedInBody || known.Dialect != in.call.Dialect) && !mayBeStream
	if _, isFault := ended.Fault(); isFault && !ended.Sent() && (keeping == a2a.SoFar || hasID) {
		x.Request.Body.Drain()
	}
}

// closeIfUnfinished keeps net/http from waiting for the rest of an upload before it sends the response.
func (x *Exchange) closeIfUnfinished(header http.Header) {
	if x.intake.isHTTP1 && x.Request.Body.Unfinished() {
		header.Set("Connection", "close")
	}
}

// lingerIfUnfinished gives a caller that is still uploading the time to read a response which closes its connection.
func (x *Exchange) lingerIfUnfinished() {
	if x.intake.isHTTP1 && x.Request.Body.Unfinished() && x.intake.outerHeader.Get("Connection") == "close" {
		x.Request.Linger()
	}
}
