package relay

import (
	"maps"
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
	"github.com/a2a-failure/caddy-a2a-failure/internal/hidden"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// intake learns what call a request is, from its body as that is read ahead or
// sent on, and remembers what later handlers may change.
type intake struct {
	request *attempt.Request
	// mu guards reader and limits, since the transport's goroutine may feed them.
	mu sync.Mutex
	// reader is nil if there is no more to learn than call and recognition.
	reader      a2a.RequestReader
	limits      frame.Limits
	call        a2a.Call
	recognition a2a.Recognition
	// refusesKey says that the request flows, so that an idempotency key in it could not be honoured. isRefused says that it has had one.
	refusesKey bool
	isRefused  atomic.Bool
	// isAnswered says that an attempt has had its response, or has ended without one. The request's lock guards it.
	isAnswered bool
	// namedInBody says that it takes the body to know the call.
	namedInBody bool
	// sent is nil unless an answer may be taken for an error. mu guards what it holds.
	sent *hidden.Sent

	// outerHeader is the header of the caller's response.
	outerHeader    http.Header
	acceptEncoding []string
	fromBrowser    bool
	isHTTP1        bool
}

// open reads the start of the request, and gets it ready for its attempts. It
// reports false if the request has proved not to be A2A.
func (c *call) open(w http.ResponseWriter, r *http.Request, detected a2a.Call) bool {
	rl, in, body := c.relay, &c.intake, &c.request.Body
	detected.SeeksKey = rl.deduper != nil && !rl.dryRun
	in.call, in.recognition, in.namedInBody = detected, a2a.Recognised, detected.Operation == ""
	in.outerHeader, in.isHTTP1 = w.Header(), r.ProtoMajor == 1
	in.acceptEncoding, in.fromBrowser = r.Header["Accept-Encoding"], detected.Guessed && strings.HasPrefix(r.Header.Get("Accept"), "text/html")
	in.limits = frame.Limits{Max: rl.requestLimit(), Memory: rl.memory.Lease(frame.Allowance)}
	in.reader = detected.Dialect.ReadRequest(detected, r.Header, &in.limits)
	if rl.hidden != nil && (in.namedInBody || detected.Operation.Sends()) {
		in.sent = new(hidden.Sent)
	}
	body.Open(r, in, rl.memory)
	body.SetDeadline(c.deadline())
	readsAhead := body.Keeping() != attempt.Whole && mayReadAhead(r, detected, rl.dryRun)
	if readsAhead {
		body.ReadAhead(rl.requestLimit())
		delete(r.Header, "Expect") // Reading has answered it.
	}
	known, recognition := in.current()
	if in.reader != nil && body.Keeping() == attempt.Whole {
		in.reader.Close()
		in.reader, in.call, in.recognition = nil, known, recognition
	}
	recognised := recognition == a2a.Recognised
	if recognised && !rl.dryRun {
		detected.Dialect.Prepare(r.Header)
	}
	if !recognised || !known.Operation.Sends() {
		body.SetDeadline(time.Time{}) // The deadline is for sends, and must not end anyone else's upload.
	}
	c.request.Rewind()

	mayRetry := rl.retries() && recognition != a2a.NotA2A
	mayResume := rl.patience != 0 && !rl.dryRun && (known.Operation.Streams() || recognition == a2a.Undecided)
	mayRecover := rl.storesTasks() && recognised && known.Version != a2a.V01
	if rl.routes() && recognition != a2a.NotA2A {
		c.router = &router{call: c}
	}
	maySearch := c.router != nil && known.TaskID != "" && !rl.dryRun
	mayReveal := rl.reveals() && !rl.dryRun && recognition != a2a.NotA2A
	mayBeRepeat := rl.deduper != nil && recognised && known.Operation.Sends()
	// Placeholders on a detached request would find the body that we have read empty.
	if mayResume || mayRecover || mayReveal || mayBeRepeat || maySearch || mayRetry && body.Keeping() >= attempt.SoFar || readsAhead && c.request.Detached() {
		if !c.request.Isolate() && (mayRetry || mayResume) {
			mayRetry = false
			rl.observer.WarnOnce("retry and resume are off: this version of Caddy keeps a request's routing state in a way that cannot be reset")
		}
	}
	if (mayRecover || rl.deduper != nil) && c.request.Isolated() {
		c.identity = c.request.Placeholder(rl.callerPlaceholder) // Later handlers may change what it reads.
	}
	if mayRetry {
		c.retrier = newRetrier(c)
	}
	if mayRetry && mayRecover {
		c.recovery = &underRecovery{call: c}
	}
	if c.recovery != nil || rl.reveals() || rl.redactor != nil || mayBeRepeat {
		in.acceptEncoding = nil // An answer may have to be read and patched, so it is never passed on in gzip.
	}
	return recognition != a2a.NotA2A
}

// mayReadAhead is false where waiting for the body would delay someone else's
// protocol, such as a stream whose client speaks only when spoken to.
func mayReadAhead(r *http.Request, detected a2a.Call, dryRun bool) bool {
	expects := r.Header["Expect"] != nil
	switch {
	case caddyhttp.IsIncremental(r.Header), dryRun && expects, detected.Operation == a2a.Other:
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
	if in.reader.Scan(p); in.sent != nil {
		in.sent.Scan(p)
	}
	call, recognition := in.reader.Call()
	if in.refusesKey && call.HasKey && recognition != a2a.NotA2A {
		in.isRefused.Store(true)
	}
	return recognition == a2a.Undecided || recognition == a2a.Recognised && call.Operation != a2a.Other
}

func (in *intake) wasSent(text string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.sent != nil && in.sent.Has(text)
}

// Refuses implements [attempt.Tap].
func (in *intake) Refuses() bool { return in.isRefused.Load() }

// refuseKey has the rest of a request withheld once it shows a key. It reports true instead if it has shown one.
func (in *intake) refuseKey() (hasKey bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	call, _ := in.reader.Call()
	in.refusesKey = !call.HasKey
	return call.HasKey
}

func (in *intake) current() (a2a.Call, a2a.Recognition) {
	if in.reader == nil {
		return in.call, in.recognition
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.reader.Call()
}

// starved reports whether max_memory kept the request from being decoded.
func (in *intake) starved() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.limits.Memory.Refused()
}

// close stops counting what is held of the request.
func (in *intake) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.reader != nil && in.call.SeeksKey {
		in.reader.Stop()
	}
	in.limits.Memory.Release()
	in.limits.Memory = memory.Lease{}
}

// recognize brings the call up to date with the body so far, and reports whether it is known to be A2A.
func (c *call) recognize() bool {
	if c.through != nil {
		return true // A repeat's body is whole, and it has since changed the call.
	}
	known, recognition := c.intake.current()
	if recognition != a2a.Recognised && recognition != a2a.NotA2A && known.StatedVersion != "" && c.intake.isAnswered {
		// The body has not shown a method in time, but the request has said that it is A2A.
		known = known.WithUnknownMethod()
		recognition = a2a.Recognised
	}
	if recognition != a2a.Recognised {
		return c.a2a.Operation != ""
	}
	if c.a2a.Operation == "" {
		if c.record.Recognised(&known); c.retrier != nil {
			c.relay.supervisor.Gate.CountCall(c.started)
		}
	}
	if c.a2a = known; c.retrier != nil {
		c.retrier.describe()
	}
	return true
}

// finishUpload reads the rest of a call that no upstream took. Our error needs
// its id, which may come last, and a retry needs all of it.
func (in *intake) finishUpload(run *run) {
	body := &in.request.Body
	keeping := body.Keeping()
	if keeping == attempt.Whole {
		return
	}
	known, recognition := in.current()
	mayBeStream := known.Operation == a2a.Other && in.request.Length() < 0
	hasID := (in.namedInBody || known.Dialect != in.call.Dialect) && !mayBeStream
	if _, isFault := run.attempt.Fault(); isFault && !run.attempt.Sent() && !run.call.relay.dryRun &&
		(keeping == attempt.SoFar || recognition == a2a.Recognised && hasID) {
		body.Drain()
	}
	in.request.Lock()
	defer in.request.Unlock()
	if run.state == awaiting {
		in.closeIfUnfinished(run.attempt.Header)
	}
}

// headerWith returns the outer handlers' header with that of a response to an own call, which may be nil.
func (in *intake) headerWith(own http.Header) http.Header {
	header := in.outerHeader.Clone()
	maps.Copy(header, own)
	httpmsg.Delete(header, frame.GRPCStatusHeaders...)
	return header
}

// closeIfUnfinished keeps net/http from waiting for the rest of an upload before it sends the response.
func (in *intake) closeIfUnfinished(header http.Header) {
	if in.isHTTP1 && in.request.Body.Unfinished() {
		header.Set("Connection", "close")
	}
}

// lingerIfUnfinished gives a caller that is still uploading the time to read a response which closes its connection.
func (in *intake) lingerIfUnfinished() {
	if in.isHTTP1 && in.request.Body.Unfinished() && in.outerHeader.Get("Connection") == "close" {
		in.request.Linger()
	}
}
