package attempt

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2"
)

// What reverse_proxy records of a response, before handle_response can change it.
const (
	statusPlaceholder  = "http.reverse_proxy.status_code"
	latencyPlaceholder = "http.reverse_proxy.upstream.latency"
)

// trips follows the round trips that later handlers make in one attempt. There
// may be several: forward_auth, lb_retries and handle_response each add one.
type trips struct {
	trace    httptrace.ClientTrace
	replacer *caddy.Replacer
	// callHasBody says that the call has a body, so that a round trip without a body belongs to something else.
	callHasBody bool
	// latencyBefore is the latency that an outer forward_auth has left, whose status does not belong to this attempt.
	latencyBefore time.Duration
	// body is nil unless stale connections are avoided.
	body *watchedBody

	// mu is shared with the transport's goroutines.
	mu     sync.Mutex
	latest trip
	// sentEarlier says that a trip before the latest may have started the agent.
	sentEarlier bool
}

type trip struct {
	stage   stage
	hasBody bool
	// stale is the connection, if it has been idle for long. discarded says that we have closed it unused.
	stale     net.Conn
	discarded bool
	// wrote says that the request has begun to leave.
	wrote bool
}

// stage is how far a round trip has come.
type stage uint8

const (
	// untraced means that no HTTP transport has been used.
	untraced stage = iota
	dialing
	connected
	answered
	// released means that the response ended by its framing, so the connection can be used again.
	released
)

// follow returns a context under which the HTTP transport reports to t.
func (t *trips) follow(ctx context.Context, callHasBody bool) context.Context {
	t.callHasBody = callHasBody
	t.trace = httptrace.ClientTrace{
		GetConn:              t.begin,
		GotConn:              t.connect,
		WroteHeaderField:     t.noteField,
		GotFirstResponseByte: func() { t.reach(answered) },
		PutIdleConn:          func(error) { t.reach(released) },
	}
	return httptrace.WithClientTrace(ctx, &t.trace)
}

// readReplacer makes t read the request's own replacer, which outer handlers may have used already.
func (t *trips) readReplacer(replacer *caddy.Replacer) {
	t.replacer = replacer
	t.latencyBefore = placeholder[time.Duration](replacer, latencyPlaceholder)
}

func (t *trips) begin(string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest.stage >= connected {
		status := t.latestStatus()
		refused := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
		t.sentEarlier = t.sentEarlier || !refused && !t.latestWasAuth()
	}
	t.latest = trip{stage: dialing}
}

func (t *trips) connect(info httptrace.GotConnInfo) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest.stage = max(t.latest.stage, connected)
	t.latest.stale = staleConn(info)
}

func (t *trips) reach(s stage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest.stage = max(t.latest.stage, s)
}

func (t *trips) noteField(name string, values []string) {
	// HTTP/1 frames a body with one of these. Later versions report the method instead.
	framesBody := name == "Content-Length" || name == "Transfer-Encoding" || name == ":method" && values[0] != http.MethodGet
	if !framesBody && name != "Host" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closeIfStale(name) {
		t.latest = trip{stage: dialing, discarded: true}
	}
	if !t.latest.discarded {
		t.latest.hasBody = t.latest.hasBody || framesBody
		t.latest.wrote = true
	}
}

// latestStatus returns the upstream's own status in the latest trip, or zero.
func (t *trips) latestStatus() int {
	isNew := t.latest.stage >= answered ||
		t.latest.stage == untraced && placeholder[time.Duration](t.replacer, latencyPlaceholder) != t.latencyBefore
	if !isNew {
		return 0
	}
	return placeholder[int](t.replacer, statusPlaceholder)
}

// latestWasAuth reports whether the latest trip looks like forward_auth's: a GET that succeeded.
func (t *trips) latestWasAuth() bool { return !t.latest.hasBody && t.latestStatus()/100 == 2 }

// delivery is what the trips say of the call.
type delivery struct {
	// sent says that the call may have reached an upstream.
	sent bool
	// traced says that the HTTP transport was used, so that !sent is proof.
	traced bool
	// status is the upstream's own, or zero if a trip that carried the call got none.
	status int
}

func (t *trips) delivery() delivery {
	t.mu.Lock()
	defer t.mu.Unlock()
	stage := t.latest.stage
	d := delivery{traced: stage != untraced}
	if t.sentEarlier {
		d.sent = true
	} else if !d.traced || !t.callHasBody || !t.latestWasAuth() {
		d.status = t.latestStatus()
		d.sent = stage >= connected || d.status != 0
	}
	return d
}

// framed reports whether the response did not end by closing its connection.
func (t *trips) framed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest.stage == released || t.latest.stage < connected
}

func placeholder[T any](replacer *caddy.Replacer, key string) (value T) {
	if replacer != nil {
		found, _ := replacer.Get(key)
		value, _ = found.(T)
	}
	return value
}
