// Package cutter is a relay in front of an agent that cuts chosen streams, as a network or a
// platform would. All other calls pass through it. It speaks HTTP/1 and, for gRPC, h2c.
package cutter

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"
)

// Cut says where and how a stream ends.
type Cut struct {
	// After is the number of whole events that pass.
	After int
	// Inside lets half of the next event pass too.
	Inside bool
	// Clean ends the response properly. Otherwise the connection or the HTTP/2 stream is broken.
	Clean bool
	// Numbered gives each server-sent event that passes an id line.
	Numbered bool
	// Then, if set, runs just before the stream ends.
	Then func()
}

func (c Cut) String() string {
	how := "broken"
	where := fmt.Sprint("after event ", c.After)
	if c.Clean {
		how = "closed"
	}
	if c.Inside {
		where = fmt.Sprint("inside event ", c.After+1)
	}
	return how + " " + where
}

type plan struct {
	Cut
	made chan struct{}
}

// Relay is a running relay.
type Relay struct {
	// Addr is its loopback ip:port.
	Addr string

	server     *httptest.Server
	http1, h2c *http.Transport

	mu    sync.Mutex
	agent string
	plans map[string]*plan
}

// Start relays to the agent at a host:port until [Relay.Close].
func Start(agent string) *Relay {
	r := &Relay{
		agent: agent, plans: map[string]*plan{},
		http1: &http.Transport{DisableCompression: true},
		h2c:   &http.Transport{DisableCompression: true, Protocols: new(http.Protocols)},
	}
	r.h2c.Protocols.SetUnencryptedHTTP2(true)
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.server.Config.Protocols = new(http.Protocols)
	r.server.Config.Protocols.SetHTTP1(true)
	r.server.Config.Protocols.SetUnencryptedHTTP2(true)
	r.Addr = r.server.Listener.Addr().String()
	r.server.Start()
	return r
}

// Close stops the relay.
func (r *Relay) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
	r.http1.CloseIdleConnections()
	r.h2c.CloseIdleConnections()
}

// Plan cuts the response to the next request that has key in its path or body.
// made is closed at the cut, and stays open if the stream ends before it.
func (r *Relay) Plan(key string, cut Cut) (made <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plans[key] = &plan{cut, make(chan struct{})}
	return r.plans[key].made
}

// MoveTo sends later calls to another agent, as if the first had restarted.
func (r *Relay) MoveTo(agent string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agent = agent
}

// route returns where a request goes, and its plan if it has one.
func (r *Relay) route(request string) (agent string, p *plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, p := range r.plans {
		if strings.Contains(request, key) {
			delete(r.plans, key)
			return r.agent, p
		}
	}
	return r.agent, nil
}

func (r *Relay) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	agent, p := r.route(request.URL.Path + string(body))
	request = request.Clone(request.Context())
	request.URL.Scheme = "http"
	request.URL.Host = agent
	request.RequestURI = ""
	request.Body = http.NoBody
	request.ContentLength = int64(len(body))
	request.TransferEncoding = nil
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	transport := r.http1
	if request.ProtoMajor == 2 {
		transport = r.h2c
	}
	if p != nil {
		p.cut(w, request, transport)
		return
	}
	proxy := httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, ErrorLog: log.New(io.Discard, "", 0)}
	if strings.Contains(request.URL.Path, "/.well-known/") {
		proxy.ModifyResponse = r.pointCardHere
	}
	proxy.ServeHTTP(w, request)
}

// pointCardHere keeps a client that follows the card from going round the relay.
func (r *Relay) pointCardHere(response *http.Response) error {
	card, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	_ = response.Body.Close() // It has been read.
	card = bytes.ReplaceAll(card, []byte(response.Request.URL.Host), []byte(r.Addr))
	response.Body = io.NopCloser(bytes.NewReader(card))
	response.Header.Set("Content-Length", strconv.Itoa(len(card)))
	return nil
}

// cut passes on the start of a stream. The agent loses its connection too.
func (p *plan) cut(w http.ResponseWriter, request *http.Request, transport http.RoundTripper) {
	response, err := transport.RoundTrip(request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = response.Body.Close() }()
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	pass := func(piece []byte) {
		// If the caller has left, the next read fails.
		_, _ = w.Write(piece)
		_ = http.NewResponseController(w).Flush()
	}
	pass(nil)

	isGRPC := strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc")
	stream := bufio.NewReader(response.Body)
	next := nextEvent
	if isGRPC {
		next = nextMessage
	}
	for i := 0; i < p.After || i == p.After && p.Inside; i++ {
		event, err := next(stream)
		if err != nil {
			pass(event)
			return
		}
		if p.Numbered && !isGRPC {
			event = append(fmt.Appendf(nil, "id: %d\n", i), event...)
		}
		if i == p.After {
			event = event[:len(event)/2]
		}
		pass(event)
	}

	if p.Then != nil {
		p.Then()
	}
	close(p.made)
	if !p.Clean {
		panic(http.ErrAbortHandler)
	}
	if isGRPC {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}
