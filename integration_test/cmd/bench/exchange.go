package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// exchange is a load as bytes. It plays both the caller and the agent.
type exchange struct {
	load
	verb, path                string
	requestType, responseType string
	request                   []byte
	// idOffset is where the request has its message's id, or -1.
	idOffset  int
	responses [][]byte
	isGRPC    bool
}

var lastID atomic.Int64

func newID() []byte { return fmt.Appendf(nil, "%s%012d", taskID[:len(taskID)-12], lastID.Add(1)) }

// startAgent serves HTTP/1.1 and h2c.
func (x *exchange) startAgent() *httptest.Server {
	server := httptest.NewUnstartedServer(x)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	return server
}

// site returns a Caddyfile with the directive, and with any options of reverse_proxy, in front of the agents.
func (x *exchange) site(directive, proxyOptions string, agents ...*httptest.Server) string {
	global := ""
	scheme := "http"
	if x.isGRPC {
		global = "{\nservers {\nprotocols h1 h2c\n}\n}\n"
		scheme = "h2c"
	}
	upstreams := ""
	for _, agent := range agents {
		upstreams += fmt.Sprintf(" %s://%s", scheme, agent.Listener.Addr())
	}
	return fmt.Sprintf("%s:{$PORT} {\n%s\nreverse_proxy%s {\n%s\n}\n}", global, directive, upstreams, proxyOptions)
}

func (x *exchange) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Content-Type", x.responseType)
	if x.operation != stream && !x.isGRPC {
		w.Header().Set("Content-Length", strconv.Itoa(len(x.responses[0])))
	}
	id := newID()
	for number, response := range x.responses {
		if number > 0 {
			time.Sleep(x.pause)
		}
		if x.idOffset >= 0 {
			// The ids of the task and of its context are near the start, so the rest need not be copied.
			start := response[:min(len(response), 4*kilobyte)]
			renamed := bytes.Replace(bytes.Replace(start, []byte(taskID), id, 1), []byte(contextID), id, 1)
			_, _ = w.Write(renamed)
			response = response[len(start):]
		}
		_, _ = w.Write(response)
		if x.operation == stream {
			_ = http.NewResponseController(w).Flush()
		}
	}
	if x.isGRPC {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}
}

var (
	httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}
	grpcClient = &http.Client{Transport: &http.Transport{Protocols: onlyH2C(), DisableCompression: true}}
)

func onlyH2C() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

// call makes the call through a proxy, and copies its answer to w.
func (x *exchange) call(ctx context.Context, proxyURL string, w io.Writer) error {
	body := x.request
	if x.idOffset >= 0 {
		body = bytes.Clone(body)
		copy(body[x.idOffset:], newID())
	}
	request, err := http.NewRequestWithContext(ctx, x.verb, proxyURL+x.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", x.requestType)
	request.Header.Set("Accept-Encoding", "gzip")
	request.Header.Set("A2A-Version", "1.0")
	client := httpClient
	if x.isGRPC {
		client = grpcClient
		request.Header.Set("Te", "trailers")
		request.ContentLength = -1 // gRPC clients state no length.
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(w, response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || x.isGRPC && response.Trailer.Get("Grpc-Status") != "0") {
		return fmt.Errorf("%s: %s, %v", x.name, response.Status, response.Trailer)
	}
	return err
}

// check makes sure that the module does its work on this load, so that no figure is that of an error or of a bypass.
func (x *exchange) check(ctx context.Context, proxyURL string) error {
	var answer bytes.Buffer
	if err := x.call(ctx, proxyURL, &answer); err != nil {
		return err
	}
	isPatched := bytes.Contains(answer.Bytes(), []byte(classify.URI))
	switch mustBePatched := x.hasFailure || x.operation == getCard; {
	case isPatched != mustBePatched:
		return errors.New(x.name + ": the extension is missing, or is in a healthy answer")
	case !isPatched && answer.Len() != len(bytes.Join(x.responses, nil)):
		return errors.New(x.name + ": a healthy answer has changed")
	}
	return nil
}
