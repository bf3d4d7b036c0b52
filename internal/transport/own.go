package transport

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// This file makes the proxy's own calls. They go through the later handlers as a caller's would, and
// each is made as the caller that it is for. Nothing of an answer flows, so it is one event.

func (x *Exchange) makeOwnCall(ctx context.Context, request *stage.Request, yield func(*stage.Event) bool) {
	sink := &collector{response: x.responseTo(request), maxMemory: x.settings.Memory.Limit}
	defer sink.response.Limits.Memory.Release()
	try := &attempt.Attempt{Header: http.Header{}}
	if request.Resend != nil {
		try.AvoidStale = true
		if err := request.Resend.(*attempt.Restored).Run(ctx, try, sink); err != nil {
			sink.problem = fmt.Errorf("%w: %w", stage.ErrNotSent, err)
		}
	} else {
		try.Own = x.ownRequest(request)
		try.EditHeader = editOwnHeader
		try.Run(ctx, &x.Request, sink)
	}
	yield(sink.event(ctx, try))
}

// ownRequest returns a get or a cancel, for the same address as the caller's request.
func (x *Exchange) ownRequest(request *stage.Request) *attempt.Own {
	x.Request.Lock()
	call := x.Call
	x.Request.Unlock()
	var own a2a.OwnRequest
	if request.Call.Operation == a2a.Cancel {
		own = call.Dialect.Cancel(&call, x.Request.URL(), request.AgentTaskID())
	} else {
		own = call.Dialect.Get(&call, x.Request.URL(), request.AgentTaskID(), request.Call.HistoryLength)
		request.Record.OwnGet()
	}
	return &attempt.Own{Method: own.Method, URL: own.URL, Body: own.Body, Session: request.Session}
}

func editOwnHeader(header http.Header) {
	a2a.AskForWholeTask(header)
	a2a.RemoveTimeout(header) // It was for the caller's own call.
}

// collector is an attempt's sink that keeps the whole response.
type collector struct {
	response stage.Response
	// maxMemory is the most that an answer could ever be granted.
	maxMemory int64
	body      []byte
	problem   error
}

func (*collector) Inform(int, http.Header) {}

func (*collector) Flush() error { return nil }

func (s *collector) Begin(status int, header http.Header) {
	s.response.Status = status
	s.response.Header = maps.Clone(header)
	s.response.Format = s.response.Call.Dialect.FormatOf(status, header)
}

func (s *collector) Write(p []byte) error {
	size := len(s.body) + len(p)
	limits := &s.response.Limits
	if size > limits.Max || int64(stage.CopiesOfATask*size-frame.Allowance) > s.maxMemory {
		s.problem = a2a.ErrTooLarge
		return s.problem
	}
	isGranted := limits.Memory.Resize(stage.CopiesOfATask * size)
	if !isGranted {
		s.problem = memory.ErrSpent
		s.body = nil
		limits.Memory.Release() // At once, so that the other answers that are growing can finish.
		return s.problem
	}
	s.body = append(s.body, p...)
	return s.problem
}

// event reads what an attempt that has ended wrote.
func (s *collector) event(ctx context.Context, try *attempt.Attempt) *stage.Event {
	response := &s.response
	status := cmp.Or(response.Status, try.Status(), http.StatusInternalServerError)
	response.Upstream = try.Upstream()
	response.UpstreamStatus = try.UpstreamStatus(status)
	response.IsSent = try.Sent()
	_, isFault := try.Fault()
	switch {
	case s.problem != nil && response.Status >= http.StatusBadRequest:
		return s.unreadable(a2a.ErrNoContent) // It was no task that was too large.
	case s.problem != nil:
		return s.unreadable(s.problem)
	case try.Aborted, isFault, response.Status == 0 && ctx.Err() != nil:
		fault := classify.ConnectionLost
		if !response.IsSent {
			fault = classify.Unreachable
		}
		// Whether a new run that was lost may be followed by another is for its record to say.
		return response.Error(a2a.Failure{Verdict: fault.Verdict(response.Call.Effect(false))}, http.StatusBadGateway)
	case response.Status == 0:
		response.Status = status
		return response.Error(response.ClassifyForeign("", ""), status)
	}
	return s.decode(httpmsg.TakeTrailers(try.Header))
}

func (s *collector) unreadable(problem error) *stage.Event {
	return &stage.Event{Event: a2a.Event{Piece: frame.Piece{Problem: problem}}, Response: &s.response}
}

func (s *collector) decode(trailers http.Header) *stage.Event {
	if httpmsg.EncodingOf(s.response.Header) == httpmsg.Gzip {
		var err error
		s.body, err = frame.Gunzipped(s.body, &s.response.Limits)
		if err != nil {
			return s.unreadable(err)
		}
	}
	if format := s.response.Format; format == frame.Opaque || format == frame.Events {
		return s.unreadable(a2a.ErrNoContent)
	}
	// The body is counted already, so the decoder gets a lease with no bound, and never lets the message flow.
	reading := s.response.Response
	reading.Limits.Memory = memory.Lease{}
	reading.Limits.Hold = len(s.body) + 1
	decoder := reading.Call.Dialect.ReadResponse(&reading)
	defer decoder.Close()
	decoder.Feed(s.body)
	decoder.End(frame.Clean, trailers)
	answer := &stage.Event{Response: &s.response}
	answer.Bytes = s.body
	for decoded := decoder.Next(); decoded != nil; decoded = decoder.Next() {
		if decoded.Error() == nil && (decoded.Kind != frame.Whole || len(decoded.Bytes) == 0) {
			continue
		}
		answer.Event = *decoded
		answer.Problem = nil // A task that could not be given its class can still be read.
		answer.Bytes = s.body
		if decoded.Changed {
			answer.Bytes = bytes.Clone(decoded.Bytes)
		}
		if decoded.Error() != nil {
			break
		}
	}
	return answer
}
