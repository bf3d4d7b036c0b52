package upstream

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

var errStrayed = errors.New("the balancer did not choose the upstream that has the task")

// Answer is the result of a call. At most one of Error and Problem is set. Release it after use.
type Answer struct {
	Task a2a.Content
	// Failed is the task's failure, if it has failed.
	Failed *a2a.Failure
	// Body and Response are what the task was read from.
	Body     []byte
	Response *a2a.Response
	// IsPatched says that the task's status is the proxy's.
	IsPatched bool
	// Trimmed says that the task's history was not asked for.
	Trimmed bool

	// Error is the agent's, or the fault on the way to it.
	Error *a2a.Failure
	// Problem is why the response could not be read.
	Problem error

	// Status and Header are the response's, if there was one.
	Status int
	Header http.Header

	Upstream string
	// Strayed says that this upstream did not take the run, and knows nothing of it.
	Strayed bool

	// showedWork says that the task had work which a patch or a redaction may have taken out.
	showedWork bool
	memory     *memory.Lease
}

// HasTask reports whether the agent has shown the task.
func (a *Answer) HasTask() bool { return a.Error == nil && a.Problem == nil }

// IsNotFound reports whether the agent has said that it has no such task.
func (a *Answer) IsNotFound() bool { return a.Error != nil && a.Error.NotFound }

// WasAllowed reports whether the agent lets the caller read the task, whether or not we could.
func (a *Answer) WasAllowed() bool {
	return a.HasTask() || errors.Is(a.Problem, a2a.ErrTooLarge) || errors.Is(a.Problem, memory.ErrSpent)
}

// IsWorthRepeating reports whether the same call may well succeed later.
func (a *Answer) IsWorthRepeating() bool {
	return a.Strayed || errors.Is(a.Problem, memory.ErrSpent) || a.Error != nil && a.Error.Class.Retryable()
}

// RetryAfter returns the wait that the agent asks for before that.
func (a *Answer) RetryAfter() time.Duration {
	if a.Error == nil {
		return 0
	}
	return a.Error.Wait
}

// Patch puts the task in another state.
func (a *Answer) Patch(patch a2a.Patch) error {
	body, err := a.Response.Call.Dialect.Patch(a.Response, a.Body, patch)
	if err != nil {
		return err
	}
	a.showedWork = a.showedWork || a.Task.ShowsToolCall()
	if err := a.replace(body); err != nil {
		return err
	}
	if a.Failed = nil; patch.State == a2a.Failed {
		a.Failed = &patch.Failure
	}
	return nil
}

// Redact takes the words out of a failed task. If it cannot, the answer has no task.
func (a *Answer) Redact(redaction *a2a.Redaction) {
	a.showedWork = a.ShowsWork()
	event := a2a.Event{Piece: frame.Piece{Bytes: a.Body}, Failures: []a2a.Failure{*a.Failed}}
	if a.Problem = a.Response.Call.Dialect.Redact(a.Response, &event, a2a.Redactions{"": redaction}); a.Problem == nil {
		a.Problem = a.replace(event.Bytes)
	}
	if a.Problem != nil {
		a.Failed = nil
	}
}

// DropEarlyCause is Redact for a task that has not failed.
func (a *Answer) DropEarlyCause() {
	event := a2a.Event{Piece: frame.Piece{Bytes: a.Body}}
	a.Problem = a.Response.Call.Dialect.Redact(a.Response, &event, nil)
	if a.Problem == nil && event.Changed {
		a.Problem = a.replace(event.Bytes)
	}
}

func (a *Answer) replace(body []byte) error {
	task, err := a.Response.Call.Dialect.ReadContent(a.Response, body)
	if err == nil {
		a.Body, a.Task, a.IsPatched = body, task, true
	}
	return err
}

// ShowsWork reports whether the task has something that a new run would repeat, or had before the proxy changed the task.
func (a *Answer) ShowsWork() bool {
	return a.showedWork || a.Task.ShowsWork(a.Failed, a.Response.Progress)
}

// Release stops counting the answer toward max_memory.
func (a *Answer) Release() { a.memory.Release() }

// collector is an attempt's sink that keeps the whole response.
type collector struct {
	response  a2a.Response
	maxMemory int64
	body      []byte
	problem   error
}

func (c *Client) newCollector(call *a2a.Call) *collector {
	return &collector{response: c.NewResponse(call), maxMemory: c.MaxMemory}
}

func (*collector) Inform(int, http.Header) {}

func (*collector) Flush() error { return nil }

func (s *collector) Begin(status int, header http.Header) {
	s.response.Status, s.response.Header = status, maps.Clone(header)
	s.response.Format = s.response.Call.Dialect.FormatOf(status, header)
}

// copiesOfATask is how often a task is in memory at once: as it came, as text, and as an event.
const copiesOfATask = 3

func (s *collector) Write(p []byte) error {
	switch size, limits := len(s.body)+len(p), &s.response.Limits; {
	case size > limits.Max, int64(copiesOfATask*size-frame.Allowance) > s.maxMemory:
		s.problem = a2a.ErrTooLarge
	case !limits.Memory.Resize(copiesOfATask * size):
		s.problem, s.body = memory.ErrSpent, nil
		limits.Memory.Release() // At once, so that the others that are growing can finish.
	default:
		s.body = append(s.body, p...)
	}
	return s.problem
}

// answer reads what an attempt that has ended wrote.
func (s *collector) answer(ctx context.Context, try *attempt.Attempt) *Answer {
	answer := &Answer{memory: &s.response.Limits.Memory, Problem: s.problem, Status: s.response.Status, Header: s.response.Header, Upstream: try.Upstream()}
	status := cmp.Or(s.response.Status, try.Status(), http.StatusInternalServerError)
	s.response.UpstreamStatus = try.UpstreamStatus(status)
	switch _, isFault := try.Fault(); {
	case answer.Problem != nil:
		if status >= http.StatusBadRequest {
			answer.Problem = a2a.ErrNoContent // It was no task that was too large.
		}
	case try.Aborted, isFault, s.response.Status == 0 && ctx.Err() != nil:
		fault := classify.ConnectionLost
		if !try.Sent() {
			fault = classify.Unreachable
		}
		answer.Error = &a2a.Failure{Verdict: fault.Verdict(s.response.Call.Effect(false)), IsError: true}
	case s.response.Status == 0:
		s.response.Status = status
		answer.Error = new(s.response.ClassifyForeign("", ""))
	default:
		s.decode(answer, httpmsg.TakeTrailers(try.Header))
	}
	return answer
}

func (s *collector) decode(answer *Answer, trailers http.Header) {
	if httpmsg.EncodingOf(s.response.Header) == httpmsg.Gzip {
		if s.body, answer.Problem = frame.Gunzipped(s.body, &s.response.Limits); answer.Problem != nil {
			return
		}
	}
	if format := s.response.Format; format == frame.Opaque || format == frame.Events {
		answer.Problem = a2a.ErrNoContent
		return
	}
	// The body is counted already, so the decoder gets a lease with no bound.
	response := s.response
	response.Limits.Memory = memory.Lease{}
	decoder := response.Call.Dialect.ReadResponse(&response)
	defer decoder.Close()
	decoder.Feed(s.body)
	decoder.End(frame.Clean, trailers)
	for event := decoder.Next(); event != nil; event = decoder.Next() {
		if failure := event.Error(); failure != nil {
			answer.Error, answer.Failed = new(*failure), nil
			return
		}
		if len(event.Failures) > 0 {
			answer.Failed = new(event.Failures[0])
		}
	}
	answer.Body, answer.Response = s.body, &response
	if answer.Task, answer.Problem = response.Call.Dialect.ReadContent(&response, s.body); answer.Problem != nil {
		answer.Failed = nil
	}
}
