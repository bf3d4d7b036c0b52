package transport

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/caller"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/dialects"
)

// This file saves a send, and makes it ready to be sent again as its own sender.

var (
	errNoNewSend   = errors.New("the saved request is no new send")
	errOtherCaller = errors.New("the send was saved without its sender, and the reader has other credentials")
)

// Save implements [stage.Exchange].
func (x *Exchange) Save(session httpmsg.Session) (task.Send, error) {
	request, isKept := x.Request.Copy()
	if !isKept {
		return task.Send{}, errNotKept
	}
	sender, err := x.Request.Sender()
	plain := x.Caller()
	inSession := plain.InSession(session)
	return task.Send{
		Method: request.Method, Host: request.Host, URL: request.URL.RequestURI(), Header: inSession.Header, Body: request.Body,
		Sender: sender, MessageID: a2a.Storable(x.Call.MessageID), Credentials: [2]string{plain.Credentials(), inSession.Credentials()},
	}, err
}

// savedSend implements [stage.SavedSend].
type savedSend struct {
	reader *Exchange
	call   a2a.Call
	send   *task.Send
	target url.URL
	sender []byte
}

// Load implements [stage.Exchange].
func (x *Exchange) Load(send *task.Send) (stage.SavedSend, error) {
	target, err := url.ParseRequestURI(send.URL)
	if err != nil {
		return nil, errNoNewSend
	}
	call, isCall := dialects.Detect(&http.Request{Method: send.Method, URL: target, Header: send.Header, ContentLength: int64(len(send.Body))})
	if !isCall {
		return nil, errNoNewSend
	}
	if reader := call.Dialect.ReadRequest(call, send.Header, &frame.Limits{Max: x.settings.MaxBuffer}); reader != nil {
		reader.Scan(send.Body)
		call, _ = reader.Call()
		reader.Close()
	}
	if !call.Operation.Sends() || call.Bound {
		return nil, errNoNewSend
	}
	saved := &savedSend{reader: x, call: call, send: send, target: *target, sender: send.Sender}
	if send.Sender != nil {
		return saved, nil
	}
	// Format 1 has no sender. A reader can stand in for the sender only if it is the same caller.
	if !x.Caller().MayHaveSent(caller.Caller{Call: call, Target: *target, Header: send.Header}) {
		return nil, errOtherCaller
	}
	saved.sender, err = x.Request.Sender()
	return saved, err
}

func (s *savedSend) Call() *a2a.Call { return &s.call }

func (s *savedSend) Prepare(changes a2a.Retargeting) (stage.Resend, error) {
	send := s.send
	request, err := changes.Apply(&s.call, a2a.OwnRequest{Method: send.Method, URL: s.target, Body: send.Body}, send.Header)
	if err != nil {
		return nil, err
	}
	header := send.Header.Clone()
	a2a.RemoveTimeout(header) // It was for the first call, which has long been answered.
	return s.reader.Request.Restore(attempt.Own{Method: send.Method, Host: send.Host, URL: request.URL, Header: header, Body: request.Body}, s.sender)
}
