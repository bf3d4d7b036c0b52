package transport

import (
	"errors"
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/caller"
	"github.com/a2a-failure/caddy-a2a-failure/internal/observe"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Exchange is one caller's HTTP request, over all of its attempts. It implements [stage.Exchange].
type Exchange struct {
	// Call has no Operation until the request has proved to be A2A. It changes only under the lock.
	Call a2a.Call
	// Request has the lock that guards the live request and the caller's response. No stage ever runs under it.
	Request attempt.Request

	settings *Settings
	output   Output
	record   *observe.Call
	started  time.Time
	intake   intake
	decoded  *decodedRequest
	// identity says who the caller is. It is empty if that is unknown, or if no stage asks.
	identity string
	// keepers counts the stages that may yet send the body again.
	keepers int
	// first saves most calls an allocation.
	first run
}

// Init must come before any other use.
func (x *Exchange) Init(settings *Settings, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler, output Output, record *observe.Call) {
	x.settings = settings
	x.output = output
	x.record = record
	x.started = time.Now()
	x.intake.outerHeader = w.Header()
	x.Request.Init(w, r, next)
}

// Close frees the request.
func (x *Exchange) Close() {
	x.lingerIfUnfinished()
	x.Request.Body.End()
	x.intake.close()
	if x.decoded != nil {
		x.decoded.release()
	}
}

// Started implements [stage.Exchange].
func (x *Exchange) Started() time.Time { return x.started }

// Deadline implements [stage.Exchange].
func (x *Exchange) Deadline() time.Time {
	// A request whose method is still to come may prove to be a send.
	if x.settings.Deadline == 0 || x.Call.Operation != "" && !x.Call.Operation.Sends() {
		return time.Time{}
	}
	return x.started.Add(x.settings.Deadline)
}

// Isolate implements [stage.Exchange].
func (x *Exchange) Isolate() bool {
	if x.Request.Isolated() {
		return true
	}
	if !x.Request.Isolate() {
		x.settings.Warn("retry and resume are off: this version of Caddy keeps a request's routing state in a way that cannot be reset")
		return false
	}
	if x.settings.CallerPlaceholder != "" {
		x.identity = x.Request.Placeholder(x.settings.CallerPlaceholder) // Later handlers may change what it reads.
	}
	return true
}

// IsIsolated implements [stage.Exchange].
func (x *Exchange) IsIsolated() bool { return x.Request.Isolated() }

// Body implements [stage.Exchange].
func (x *Exchange) Body() stage.Body {
	known, _ := x.intake.current()
	body := &x.Request.Body
	return stage.Body{Keeping: body.Keeping(), Length: x.Request.Length(), IsReleased: body.Released(), IsStarved: x.intake.isStarved(), HasKey: known.HasKey}
}

// KeepBody implements [stage.Exchange]. Only the first call of release counts.
func (x *Exchange) KeepBody() (release func()) {
	x.keepers++
	var isReleased bool
	return func() {
		if !isReleased {
			isReleased = true
			x.keepers--
			x.releaseUnlessKept()
		}
	}
}

func (x *Exchange) releaseUnlessKept() {
	if x.keepers == 0 {
		x.Request.Body.Release()
	}
}

// AwaitBody implements [stage.Exchange].
func (x *Exchange) AwaitBody() {
	x.Request.Body.Await()
	x.Recognize()
}

// DrainBody implements [stage.Exchange].
func (x *Exchange) DrainBody() {
	x.Request.Body.Drain()
	x.Recognize()
}

// WithholdIf implements [stage.Exchange].
func (x *Exchange) WithholdIf(isRefused func(*a2a.Call) bool, refusal func(*stage.Response) *stage.Event) {
	x.intake.addGuard(&guard{isRefused, refusal})
}

// WasSent implements [stage.Exchange].
func (x *Exchange) WasSent(text string) bool { return x.intake.wasSent(text) }

// Caller implements [stage.Exchange].
func (x *Exchange) Caller() caller.Caller {
	request := &x.Request
	return caller.Caller{
		Identity: x.identity, User: request.User(), Certificate: request.ClientCertificate(),
		Call: x.Call, Address: request.Address(), Target: request.URL(), Header: request.Header(),
	}
}

var errNotKept = errors.New("the request was not kept")

// Tree implements [stage.Exchange].
func (x *Exchange) Tree() (tree.Node, error) {
	request, isKept := x.Request.Copy()
	if !isKept {
		return tree.Node{}, errNotKept
	}
	return x.Call.Dialect.ParseRequest(&x.Call, request.Body, request.Header)
}

// MessageJSON implements [stage.Exchange].
func (x *Exchange) MessageJSON() (string, error) {
	request, isKept := x.Request.Copy()
	if !isKept {
		return "", errNotKept
	}
	limits := x.settings.NewResponse(&x.Call).Limits
	defer limits.Memory.Release()
	return x.Call.Dialect.MessageJSON(&x.Call, request.Body, request.Header, &limits)
}

// drainLimit is the default of [stage.Response.Drain].
const drainLimit = time.Second

// NewResponse implements [stage.Exchange].
func (x *Exchange) NewResponse(call *a2a.Call) *stage.Response {
	response := &stage.Response{Response: x.settings.NewResponse(call)}
	response.Header = x.copyOuterHeader()
	x.closeIfUnfinished(response.Header)
	return response
}

// copyOuterHeader returns the headers that outer handlers have set. It is empty once they have been sent.
func (x *Exchange) copyOuterHeader() http.Header {
	if x.output.Committed() {
		return http.Header{}
	}
	x.Request.Lock()
	defer x.Request.Unlock()
	return x.intake.outerHeader.Clone()
}

// Flush implements [stage.Exchange].
func (x *Exchange) Flush() { x.output.Flush() }
