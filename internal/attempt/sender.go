package attempt

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// sender is all that later handlers can learn of a request besides its line, headers and body.
// It is stored with saved sends, in gob, which keeps the types of vars and text that is not UTF-8.
type sender struct {
	Proto, RemoteAddr           string
	OriginalMethod, OriginalURI string
	TLS                         *senderTLS
	Vars                        map[string]value
	// Placeholders has the values that later handlers asked the outer handlers for.
	Placeholders map[string]value
}

type senderTLS struct {
	Version, CipherSuite uint16
	Protocol, ServerName string
	Certificates         [][]byte
}

// value is a var or a placeholder, to which Caddy gives no type.
type value struct {
	Known bool
	Value any
}

func init() {
	// These are what a JSON configuration makes of a var that is a list or an object.
	gob.Register([]any{})
	gob.Register(map[string]any{})
}

const startTimeVar = "start_time"

// isAboutThisRequest reports whether Caddy sets a var anew for each request or round trip.
func isAboutThisRequest(name string) bool {
	return name == startTimeVar || name == "uuid" || name == caddyhttp.MatcherErrorVarKey || strings.HasPrefix(name, "reverse_proxy.") //nolint:staticcheck // Caddy still sets it.
}

// notePlaceholder remembers an outer handler's answer for [Request.Sender].
func (o *original) notePlaceholder(key string, answer any, known bool) {
	switch answer.(type) {
	case nil, string, bool, int, float64:
	default:
		answer = caddy.ToString(answer)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.placeholders == nil {
		o.placeholders = map[string]value{}
	}
	o.placeholders[key] = value{known, answer}
}

// Sender encodes who made an isolated request: its address, TLS state and vars, and the outer
// placeholders that its attempts have read. It fails on a var of a type that cannot be stored.
func (rq *Request) Sender() ([]byte, error) {
	o := rq.original
	s := sender{Proto: o.request.Proto, RemoteAddr: o.request.RemoteAddr, Vars: map[string]value{}}
	if first, ok := o.request.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		s.OriginalMethod = first.Method
		s.OriginalURI = first.URL.RequestURI()
	}
	if state := o.request.TLS; state != nil {
		s.TLS = &senderTLS{Version: state.Version, CipherSuite: state.CipherSuite, Protocol: state.NegotiatedProtocol, ServerName: state.ServerName}
		for _, certificate := range state.PeerCertificates {
			s.TLS.Certificates = append(s.TLS.Certificates, certificate.Raw)
		}
	}
	for name, v := range o.vars {
		if !isAboutThisRequest(name) {
			s.Vars[name] = value{true, v}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	s.Placeholders = o.placeholders
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(s)
	return encoded.Bytes(), err
}

// User returns the user that an outer handler has authenticated, or "".
func (rq *Request) User() string { return rq.Placeholder("http.auth.user.id") }

// Placeholder returns an isolated request's value for a placeholder, or "". Once an attempt
// has run, the value shows what later handlers have made of the request.
func (rq *Request) Placeholder(name string) string {
	value, _ := rq.original.outerProviders.GetString(name)
	return value
}

// ClientCertificate returns the one that an isolated request came with, or nil.
func (rq *Request) ClientCertificate() []byte {
	if state := rq.original.request.TLS; state != nil && len(state.PeerCertificates) > 0 {
		return state.PeerCertificates[0].Raw
	}
	return nil
}

// ErrUnknownPlaceholder means that a restored request was not sent, because a later
// handler wanted to know something about its sender that had not been saved.
var ErrUnknownPlaceholder = errors.New("a later handler asked for a placeholder that the first run had not read")

// Restored is an earlier request, made again for one attempt. It shares nothing with the request
// that it was restored from but the later handlers, and may outlive it.
type Restored struct {
	Request
	ctx     context.Context
	cancel  context.CancelFunc
	attempt atomic.Pointer[Attempt]
	refused atomic.Bool
}

// Restore returns own as a request from the sender that [Request.Sender] encoded, for the
// handlers that follow this isolated request's.
func (rq *Request) Restore(own Own, encodedSender []byte) (*Restored, error) {
	var s sender
	if err := gob.NewDecoder(bytes.NewReader(encodedSender)).Decode(&s); err != nil {
		return nil, fmt.Errorf("reading a saved sender: %w", err)
	}
	r := &http.Request{Proto: s.Proto, RemoteAddr: s.RemoteAddr}
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(s.Proto)
	own.apply(r)
	originalURL, err := url.ParseRequestURI(s.OriginalURI)
	if err == nil && s.TLS != nil {
		r.TLS, err = s.TLS.state()
	}
	if err != nil {
		return nil, errors.New("a saved sender's URL or certificate is malformed") // The cause may quote them.
	}

	o := rq.original
	restored := new(Restored)
	var ctx context.Context
	ctx, restored.cancel = context.WithCancel(context.Background())
	for _, key := range []any{http.ServerContextKey, http.LocalAddrContextKey} {
		ctx = context.WithValue(ctx, key, o.request.Context().Value(key))
	}
	w := nowhere{}
	replacer := caddy.NewReplacer()
	statics := replacer.WithoutFile()
	r = caddyhttp.PrepareRequest(r.WithContext(ctx), replacer, w, o.server)
	ctx = context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, http.Request{
		Method: s.OriginalMethod, URL: originalURL, RequestURI: s.OriginalURI, RemoteAddr: s.RemoteAddr,
	})
	*r = *r.WithContext(context.WithValue(ctx, routeGroupsKey, maps.Clone(o.groups)))
	for name, saved := range s.Vars {
		caddyhttp.SetVar(ctx, name, saved.Value)
	}
	replacer.Map(func(key string) (any, bool) {
		saved, wasRead := s.Placeholders[key]
		if !wasRead && !strings.HasPrefix(key, proxyPlaceholders) {
			restored.refuseUnlessSent()
		}
		return saved.Value, saved.Known
	})
	restored.ctx = r.Context()
	restored.Init(w, r, rq.Next)
	restored.replacer = statics // An attempt reads it under a lock that refuseUnlessSent takes.
	return restored, nil
}

func (s *senderTLS) state() (*tls.ConnectionState, error) {
	certificates, err := x509.ParseCertificates(bytes.Join(s.Certificates, nil))
	return &tls.ConnectionState{
		HandshakeComplete: true, Version: s.Version, CipherSuite: s.CipherSuite,
		NegotiatedProtocol: s.Protocol, ServerName: s.ServerName, PeerCertificates: certificates,
	}, err
}

// Context returns the request's context, which ends with Close.
func (r *Restored) Context() context.Context { return r.ctx }

// Run makes the attempt under ctx, which must descend from [Restored.Context].
func (r *Restored) Run(ctx context.Context, a *Attempt, sink Sink) error {
	a.isRestored = true
	r.attempt.Store(a)
	a.Run(ctx, &r.Request, sink)
	if r.refused.Load() {
		return ErrUnknownPlaceholder
	}
	return nil
}

// Close ends the request.
func (r *Restored) Close() { r.cancel() }

func (r *Restored) refuseUnlessSent() {
	if a := r.attempt.Load(); a != nil && !a.trips.delivery().sent {
		r.refused.Store(true)
		r.cancel() // No transport sends a request whose context has ended.
	}
}

// nowhere stands for the response to a caller that is not there.
type nowhere struct{}

func (nowhere) Header() http.Header         { return http.Header{} }
func (nowhere) Write(p []byte) (int, error) { return len(p), nil }
func (nowhere) WriteHeader(int)             {}
