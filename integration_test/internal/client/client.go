// Package client calls an A2A agent with an official SDK and reports what that
// SDK handed to its caller. It never looks at the wire, so a class in a [Result]
// is one that an application could read too.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
)

const (
	extensionURI = "https://a2a-rust.com/extensions/failure/v1"
	classKey     = "a2a-rust.com/failure"
)

// The values of [Request.Binding].
const (
	JSONRPC  = "JSONRPC"
	HTTPJSON = "HTTP+JSON"
	GRPC     = "GRPC"
)

// The values of [Request.Operation].
const (
	Send      = "send" // blocks until the task ends, unless NonBlocking
	Stream    = "stream"
	Subscribe = "subscribe"
	Get       = "get"
	Cancel    = "cancel"
	Card      = "card" // fetches the extended card
)

// Request describes one call.
type Request struct {
	// SDK is go-0.3, go-2, js-0.2, js-0.3 or js-1.
	SDK string `json:"sdk"`
	// Binding is one of [Bindings] for the SDK.
	Binding string `json:"binding"`
	// BaseURL is where the SDK resolves the agent card from; it may have a
	// path. The call goes to the interface that the card gives for Binding.
	BaseURL string `json:"baseUrl"`
	// Operation is Send, Stream, Subscribe, Get, Cancel or Card.
	Operation string `json:"operation"`
	// Text is the text of the message, for Send and Stream.
	Text string `json:"text"`
	// MessageID is the id of the message; a random one if empty.
	MessageID string `json:"messageId"`
	// TaskID names the task, for Subscribe, Get and Cancel.
	TaskID string `json:"taskId"`
	// Continues is the id of the task that the message belongs to, if any.
	Continues string `json:"continues,omitempty"`
	// NonBlocking makes a Send return as soon as there is a task.
	NonBlocking bool `json:"nonBlocking"`
	// Authorization is that header's value, if any. The card is fetched without it.
	Authorization string `json:"authorization"`
	// Activate requests the failure extension. The Go SDKs do so only if the
	// card declares it.
	Activate bool `json:"activate"`
	// PushURL is a webhook to configure with the message. Go SDKs only.
	PushURL string `json:"-"`
}

// caller makes calls at the same time, and records what the SDK returns or raises; its own error is Call's.
type caller func(context.Context, []Request, []recorder) error

// sdk is one SDK's client.
type sdk struct {
	bindings []string
	call     caller
	// verify is nil where cards cannot be verified.
	verify func(ctx context.Context, card, publicKeyPEM []byte) error
}

var sdks = map[string]sdk{
	"go-0.3": {bindings: []string{JSONRPC, GRPC}, call: concurrently(callV0)},
	"go-2":   {bindings: []string{JSONRPC, HTTPJSON, GRPC}, call: concurrently(callV2), verify: verifyV2},
	"js-0.2": {bindings: []string{JSONRPC}, call: callJS},
	"js-0.3": {bindings: []string{JSONRPC, HTTPJSON, GRPC}, call: callJS},
	"js-1":   {bindings: []string{JSONRPC, HTTPJSON, GRPC}, call: callJS, verify: verifyJS},
}

func concurrently(call func(context.Context, Request, *recorder) error) caller {
	return func(ctx context.Context, reqs []Request, recs []recorder) error {
		errs := make([]error, len(reqs))
		var calls sync.WaitGroup
		for i, req := range reqs {
			calls.Go(func() { errs[i] = call(ctx, req, &recs[i]) })
		}
		calls.Wait()
		return errors.Join(errs...)
	}
}

// Bindings returns the bindings that both the client and the agent of an SDK support.
func Bindings(sdk string) []string {
	return slices.Clone(sdks[sdk].bindings)
}

// Call makes one call. onEvent, if not nil, runs after
// each event of a stream, as it arrives.
//
// An error that the SDK raises for the operation is part of the Result. Call
// itself fails only if the call could not be made, as when the card does not
// resolve, or if ctx ends; the Result then holds what was seen until that point.
func Call(ctx context.Context, req Request, onEvent func()) (Result, error) {
	results, err := callAll(ctx, []Request{req}, func(Result) {
		if onEvent != nil {
			onEvent()
		}
	}, sdks[req.SDK].call)
	return results[0], err
}

// CallAll makes one or more calls with one SDK, at the same time. A JavaScript SDK is loaded only once for them.
func CallAll(ctx context.Context, reqs []Request) ([]Result, error) {
	return callAll(ctx, slices.Clone(reqs), nil, sdks[reqs[0].SDK].call)
}

func callAll(ctx context.Context, reqs []Request, onEvent func(Result), call caller) ([]Result, error) {
	sdk := reqs[0].SDK
	recs := make([]recorder, len(reqs))
	results := make([]Result, len(reqs))
	for i, req := range reqs {
		if req.SDK != sdk || !slices.Contains(Bindings(sdk), req.Binding) {
			return results, fmt.Errorf("no client for SDK %q and binding %q", req.SDK, req.Binding)
		}
		if !slices.Contains([]string{Send, Stream, Subscribe, Get, Cancel, Card}, req.Operation) {
			return results, fmt.Errorf("unknown operation %q", req.Operation)
		}
		reqs[i].MessageID = cmp.Or(req.MessageID, rand.Text())
		if req.Operation == Stream || req.Operation == Subscribe {
			recs[i].onEvent = onEvent
		}
	}

	err := call(ctx, reqs, recs)
	for i, rec := range recs {
		results[i] = rec.result
	}
	err = cmp.Or(ctx.Err(), err)
	if err != nil {
		return results, fmt.Errorf("%s client: %w", sdk, err)
	}
	return results, nil
}
