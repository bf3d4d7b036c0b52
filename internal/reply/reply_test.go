package reply_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
)

// dialect expects one format, and encodes every error alike.
type dialect struct {
	a2a.Dialect
	format frame.Format
}

func (d dialect) Expects(*a2a.Call) frame.Format { return d.format }
func (dialect) ErrorEvent() string               { return "error" }
func (dialect) Error(_ *a2a.Call, fault a2a.Fault) a2a.EncodedError {
	return a2a.EncodedError{Status: fault.Status, Body: []byte("ours"), Trailers: http.Header{frame.GRPCStatus: {"14"}}}
}

// caller notes each status, with its headers, and each write.
type caller struct {
	*httptest.ResponseRecorder
	notes []string
	err   error
}

func (c *caller) WriteHeader(status int) { c.notes = append(c.notes, fmt.Sprint(status)+c.fields("")) }

func (c *caller) Write(p []byte) (int, error) {
	c.notes = append(c.notes, string(p))
	return len(p), c.err
}

func (c *caller) fields(prefix string) (text string) {
	for _, name := range slices.Sorted(maps.Keys(c.Header())) {
		if values := c.Header()[name]; len(values) > 0 && strings.HasPrefix(name, prefix) {
			text += " " + name + "=" + values[0]
		}
	}
	return text
}

func newReply(expects frame.Format) (*reply.Reply, *caller) {
	r, w := new(reply.Reply), &caller{ResponseRecorder: httptest.NewRecorder()}
	r.Init(w, &a2a.Call{Dialect: dialect{format: expects}, Operation: a2a.Send})
	return r, w
}

type step func(*reply.Reply)

func begin(format frame.Format) step {
	return func(r *reply.Reply) {
		header := http.Header{"Content-Length": {"9"}, "Content-Type": {"theirs"}, "Etag": {"e"}, "Vary": {"v"}}
		r.Begin(&a2a.Response{Call: &a2a.Call{Operation: a2a.Send}, Status: http.StatusOK, Header: header, Format: format})
	}
}

func event(kind frame.Kind, text string, failures ...a2a.Failure) *a2a.Event {
	return &a2a.Event{Piece: frame.Piece{Kind: kind, Bytes: []byte(text), Changed: failures != nil}, Failures: failures}
}

func write(kind frame.Kind, text string, failures ...a2a.Failure) step {
	return func(r *reply.Reply) { r.Write(event(kind, text, failures...)) }
}

var failure = a2a.Failure{Verdict: classify.Verdict{Class: classify.Transient}, IsError: true}

func fail(status int) step {
	return func(r *reply.Reply) { r.Fail(a2a.Fault{Failure: failure, Status: status}) }
}

func TestWhatTheCallerGets(t *testing.T) {
	const (
		document, events, grpc, whole = frame.Document, frame.Events, frame.GRPC, frame.Whole

		untouched = "200 Content-Length=9 Content-Type=theirs Etag=e Vary=v"
		streamed  = "200 Content-Type=theirs Vary=v"
		ownStream = "200 Cache-Control=no-cache Content-Type=text/event-stream Vary=v"
	)
	keepAlive, cut := (*reply.Reply).KeepAlive, (*reply.Reply).CloseAfterCut
	end := func(r *reply.Reply) { r.Close(http.Header{"Digest": {"d"}, "Sum": {"s"}}) }
	retried := func(r *reply.Reply) { r.Attempts, r.RetryAfter = 2, 1100*time.Millisecond }
	hint := func(r *reply.Reply) { r.Inform(http.StatusEarlyHints, http.Header{"Link": {"l"}}) }
	abandon := func(r *reply.Reply) { r.Abandon(499) }
	for name, c := range map[string]struct {
		format         frame.Format
		steps          []step
		want, trailers string
	}{
		"document":         {document, []step{write(whole, "{}"), end}, untouched + "|{}", " Trailer:Digest=d Trailer:Sum=s"},
		"document unsent":  {document, []step{(*reply.Reply).Flush}, "", ""},
		"document empty":   {document, []step{cut, write(whole, "late")}, untouched, ""},
		"document hinted":  {document, []step{hint, write(whole, "{}"), hint}, "103 Link=l|" + untouched + "|{}", ""},
		"document retried": {document, []step{retried, cut}, "200 Content-Length=9 Content-Type=theirs Etag=e Failure-Attempts=2 Retry-After=2 Vary=v", ""},
		"document edited": {document, []step{write(whole, "{}", failure), end},
			"200 Content-Length=2 Content-Type=theirs Failure-Class=transient Vary=v|{}", " Trailer:Sum=s"},
		"document edited in parts": {document, []step{write(frame.Part, "{", failure), write(frame.LastPart, "}")}, streamed + "|{|}", ""},
		"document replaced": {document, []step{fail(502), write(whole, "late"), end},
			"502 Content-Type=application/json Failure-Class=transient Vary=v|ours", ""},
		"document abandoned": {document, []step{abandon, end}, "499", ""},

		"events":         {events, []step{write(whole, "a", failure), write(whole, "b"), abandon}, streamed + "|a|b", ""},
		"events batched": {events, []step{func(r *reply.Reply) { r.StartBatch(100) }, write(whole, "a"), write(whole, "b"), end}, streamed + "|ab", " Trailer:Sum=s"},
		"events failed":  {events, []step{write(whole, "a"), fail(502)}, streamed + "|a|event: error\n|data: |ours\n\n", ""},
		"events with a byte order mark": {events, []step{write(whole, "\ufeffa"), begin(events), write(whole, "\ufeffb")},
			streamed + "|\ufeffa|b", ""},
		"events failed under 200": {events, []step{begin(document), fail(200)}, ownStream + "|event: error\n|data: |ours\n\n", ""},
		"events from a document": {events, []step{begin(document), keepAlive, write(frame.Part, "{\r\n"), write(frame.LastPart, "}")},
			ownStream + "|: keep-alive\n|data: |{  |}\n\n", ""},

		"grpc cut":      {grpc, []step{write(whole, "a"), cut}, streamed + "|a", " Trailer:Grpc-Status=0"},
		"grpc failed":   {grpc, []step{write(whole, "a"), fail(200)}, streamed + "|a", " Trailer:Grpc-Status=14"},
		"grpc replaced": {grpc, []step{fail(200)}, "200 Content-Type=application/grpc Failure-Class=transient Vary=v", " Trailer:Grpc-Status=14"},
	} {
		r, w := newReply(c.format)
		begin(c.format)(r)
		for _, step := range c.steps {
			step(r)
		}
		if got, trailers := strings.Join(w.notes, "|"), w.fields(http.TrailerPrefix); got != c.want || trailers != c.trailers {
			t.Errorf("%s:\n got %q and %q\nwant %q and %q", name, got, trailers, c.want, c.trailers)
		}
	}
}

func TestWhatEachShapeCarries(t *testing.T) {
	page, unread := event(frame.Whole, "<html>", a2a.Failure{Foreign: true}), event(frame.Whole, "{")
	unread.Problem = frame.ErrTooLarge
	for name, c := range map[string]struct {
		expects, response frame.Format
		committed         bool
		event             *a2a.Event
		want              bool
	}{
		"a page, uncommitted":      {frame.Events, frame.Document, false, page, true},
		"a page in a stream":       {frame.Events, frame.Document, true, page, false},
		"JSON in a stream":         {frame.Events, frame.Document, true, event(frame.Whole, "{}", failure), true},
		"unread JSON in a stream":  {frame.Events, frame.Document, true, unread, false},
		"no body in a stream":      {frame.Events, frame.Document, true, event(frame.Whole, ""), false},
		"opaque bytes in a stream": {frame.Events, frame.Opaque, true, event(frame.Part, "x"), false},
		"a gRPC error":             {frame.GRPC, frame.GRPC, false, event(frame.Whole, "", failure), true},
		"a page in place of gRPC":  {frame.GRPC, frame.Document, false, page, false},
		"a redirect for gRPC":      {frame.GRPC, frame.Opaque, false, event(frame.Part, "x"), true},
	} {
		r, _ := newReply(c.expects)
		if begin(c.response)(r); c.committed {
			r.KeepAlive()
		}
		if got := r.Carries(c.event); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestNothingIsWrittenAfterAFailedWrite(t *testing.T) {
	r, w := newReply(frame.Events)
	w.err = io.ErrClosedPipe
	for _, step := range []step{begin(frame.Events), write(frame.Whole, "a"), write(frame.Whole, "b"), (*reply.Reply).KeepAlive} {
		step(r)
	}
	if !errors.Is(r.Err(), w.err) || !slices.Equal(w.notes[1:], []string{"a"}) || w.Flushed {
		t.Errorf("got %q, %v", w.notes, r.Err())
	}
}
