package upstream

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/dialects"
	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
)

var (
	errNotKept     = errors.New("the request was not kept")
	errNoNewSend   = errors.New("the saved request is no new send")
	errOtherCaller = errors.New("the send was saved without its sender, and the reader has other credentials")
)

// Save returns the caller's request, with all that is needed to send it again as that caller.
func (c *Client) Save(run Run) (task.Send, error) {
	request, ok := c.Request.Copy()
	if !ok {
		return task.Send{}, errNotKept
	}
	sender, err := c.Request.Sender()
	header := request.Header.Clone()
	httpmsg.AddCookies(header, run.SetCookies)
	return task.Send{
		Method: request.Method, Host: request.Host, URL: request.URL.RequestURI(), Header: header, Body: request.Body,
		Sender: sender, Upstream: run.Upstream, MessageID: a2a.Storable(c.Call.MessageID), Credentials: [2]string{c.Credentials(), c.Credentials(run.SetCookies...)},
	}, err
}

// Resend is a saved send that is ready to be made again. It may outlive the caller that loaded it.
type Resend struct {
	// Call is the send's, which may have come over another binding than that caller's.
	Call a2a.Call

	client *Client
	saved  *task.Send
	target url.URL
	sender []byte
}

// Load prepares a saved send. It fails unless the new run can be made as the send's own sender.
func (c *Client) Load(saved *task.Send) (*Resend, error) {
	target, err := url.ParseRequestURI(saved.URL)
	if err != nil {
		return nil, errNoNewSend
	}
	call, ok := dialects.Detect(&http.Request{Method: saved.Method, URL: target, Header: saved.Header, ContentLength: int64(len(saved.Body))})
	if !ok {
		return nil, errNoNewSend
	}
	if reader := call.Dialect.ReadRequest(call, saved.Header, &frame.Limits{Max: c.NewResponse(&call).Limits.Max}); reader != nil {
		reader.Scan(saved.Body)
		call, _ = reader.Call()
		reader.Close()
	}
	if !call.Operation.Sends() || call.Bound {
		return nil, errNoNewSend
	}
	resend := &Resend{Call: call, client: c, saved: saved, target: *target, sender: saved.Sender}
	if saved.Sender != nil {
		return resend, nil
	}
	// Format 1 has no sender. A reader can stand in for it only if it is the same caller.
	sent := credentials{call: call, target: *target, header: saved.Header}
	if sent.headerText(isAnonymous) != "" {
		sent.user = c.Request.User() // The same headers give the same user.
	}
	if sent.digest(isAnonymous) != c.credentials(nil).digest(isAnonymous) {
		return nil, errOtherCaller
	}
	resend.sender, err = c.Request.Sender()
	return resend, err
}

// Prepare returns the function that makes the send, with these changes and by this route. An error from either means that nothing was sent.
func (r *Resend) Prepare(changes a2a.Retargeting, route *affinity.Route, limit time.Duration) (send func() (*Answer, error), err error) {
	saved := r.saved
	request, err := r.Call.Dialect.Retarget(&r.Call, a2a.OwnRequest{Method: saved.Method, URL: r.target, Body: saved.Body}, saved.Header, changes)
	if err != nil {
		return nil, err
	}
	header := saved.Header.Clone()
	a2a.RemoveTimeout(header) // It was for the first call, which has long been answered.
	restored, err := r.client.Request.Restore(attempt.Own{Method: saved.Method, Host: saved.Host, URL: request.URL, Header: header, Body: request.Body}, r.sender)
	if err != nil {
		return nil, err
	}
	return func() (*Answer, error) {
		defer restored.Close()
		defer time.AfterFunc(limit, restored.Close).Stop()
		sink, try := r.client.newCollector(&r.Call), &attempt.Attempt{Header: http.Header{}, AvoidStale: true}
		if err := restored.Run(affinity.With(restored.Context(), route), try, sink); err != nil {
			sink.response.Limits.Memory.Release()
			return nil, err
		}
		return sink.answer(restored.Context(), try), nil
	}, nil
}
