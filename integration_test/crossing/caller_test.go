package crossing

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// This file has the caller, which makes calls and sums up what they show.

const (
	messageID    = "the-callers-own-message"
	failureURI   = "https://a2a-rust.com/extensions/failure/v1"
	classPath    = `a2a-rust\.com/failure`
	keyMember    = `"a2a-rust.com/idempotency-key":"the-callers-own-key"`
	keepAlive    = ": keep-alive\n"
	callPatience = 100500 * time.Millisecond
)

// The ends of a call, besides a task's states. A failed task or an error is followed by its class, if it has one.
const (
	noAnswer   = "no answer"
	unreadable = "unreadable"
	cut        = "cut"
	anError    = "error"
)

type caller struct {
	*site
	binding
	header http.Header
	// metadata is that of the caller's message.
	metadata string
	// answers has those of all calls so far.
	answers []*answer
}

func (s *site) newCaller() *caller {
	b := s.agent.binding
	header := http.Header{"Content-Type": {b.contentType(send)}, "A2a-Extensions": {failureURI}, "Authorization": {"Bearer ann"}, "X-User": {"ann"}}
	if !b.isOld() {
		header.Set("A2a-Version", b.version)
	}
	return &caller{site: s, binding: b, header: header, metadata: "{" + keyMember + "}"}
}

// answer is what one call has shown.
type answer struct {
	// at is when the call ended.
	at              time.Time
	status          int
	header, trailer http.Header
	body            []byte
	// end is the last state, or how else the call ended.
	end string
	// text is the artifact's, as a client would put it together.
	text    string
	taskIDs []string
}

// String has all that the caller got, with gRPC's details decoded.
func (a *answer) String() string {
	return fmt.Sprintf("%d %v %s %v %s", a.status, a.header, a.body, a.trailer, a.grpcDetails())
}

func (a *answer) grpcField(name string) string {
	return cmp.Or(a.trailer.Get(name), a.header.Get(name))
}

func (a *answer) grpcDetails() []byte {
	details, _ := base64.RawStdEncoding.DecodeString(a.grpcField("Grpc-Status-Details-Bin"))
	return details
}

// start makes a send that does not wait for its task.
func (c *caller) start() *answer { return c.call(send, "", c.sendParams(c.metadata, false)) }

// do makes a blocking send, a streamed one, or a call about the first run's task.
func (c *caller) do(o operation) *answer {
	if o.sends() {
		return c.call(o, "", c.sendParams(c.metadata, true))
	}
	return c.call(o, runID(1), "")
}

func (c *caller) setPush(url string) *answer {
	return c.call(setPush, runID(1), c.pushParams(runID(1), url))
}

// poll gets the task until it has come to an end, or the caller's patience has.
func (c *caller) poll() *answer {
	giveUp := time.Now().Add(callPatience)
	for pause := time.Second; ; pause = min(pause+time.Second, 10*time.Second) {
		answer := c.do(get)
		if answer.end != working || time.Now().After(giveUp) {
			return answer
		}
		time.Sleep(pause)
	}
}

func (c *caller) call(o operation, taskID, params string) *answer {
	method, target, body := c.request(o, taskID, params)
	return c.exchange(o, method, target, bytes.NewReader(body))
}

// exchange makes any request, and reads its response as that of an operation.
func (c *caller) exchange(o operation, method, target string, body io.Reader) *answer {
	// A context with a deadline would reach reverse_proxy as a timeout, which a caller that leaves does not.
	ctx, leave := context.WithCancel(c.t.Context())
	defer leave()
	defer time.AfterFunc(callPatience, leave).Stop()
	r := httptest.NewRequestWithContext(ctx, method, target, body)
	maps.Copy(r.Header, c.header.Clone())
	recorder := httptest.NewRecorder()
	isCut := c.serve(recorder, r)
	result := recorder.Result()
	a := &answer{at: time.Now(), status: result.StatusCode, header: result.Header, trailer: result.Trailer, body: recorder.Body.Bytes(), end: noAnswer}
	c.read(o, a)
	if isCut && ctx.Err() == nil {
		a.end = cut
	}
	c.answers = append(c.answers, a)
	return a
}

var classInDetails = regexp.MustCompile(`(?s)a2a-rust\.com/failure\x12.(transient|invalid-request|policy-refusal|budget-exhausted|internal)`)

func (c *caller) read(o operation, a *answer) {
	switch contentType := a.header.Get("Content-Type"); {
	case contentType == "application/grpc":
		c.readFrames(o, a)
	case contentType == "text/event-stream":
		for line := range strings.Lines(string(a.body)) {
			if data, isData := strings.CutPrefix(line, "data: "); isData {
				a.note(data)
			}
		}
	case len(a.body) > 0:
		a.note(string(a.body))
	}
}

func (c *caller) readFrames(o operation, a *answer) {
	for rest := a.body; len(rest) >= grpcHeaderSize; {
		end := grpcHeaderSize + int(binary.BigEndian.Uint32(rest[1:]))
		if end > len(rest) {
			break
		}
		a.note(fromProto(c.rpc(o).Output(), rest[grpcHeaderSize:end]))
		rest = rest[end:]
	}
	if status := a.grpcField("Grpc-Status"); status != "" && status != "0" {
		a.end = anError
		if match := classInDetails.FindSubmatch(a.grpcDetails()); match != nil {
			a.end += " " + string(match[1])
		}
	}
}

// note takes in one message of any binding, as JSON.
func (a *answer) note(json string) {
	if !gjson.Valid(json) {
		a.end = unreadable
		return
	}
	object := gjson.Parse(json)
	for _, wrapper := range []string{"result", "error", "tasks.0", "task", "statusUpdate", "artifactUpdate"} {
		if inner := object.Get(wrapper); inner.IsObject() {
			object = inner
		}
	}
	if object.Get("code").Exists() {
		var class string
		for _, place := range []string{"data", "data.0.metadata", "details.0.metadata"} {
			class = cmp.Or(class, object.Get(place+"."+classPath).Str)
		}
		a.end = strings.TrimSpace(anError + " " + class)
		return
	}
	if id := cmp.Or(object.Get("taskId").Str, object.Get("id").Str); !slices.Contains(a.taskIDs, id) {
		a.taskIDs = append(a.taskIDs, id)
	}
	if artifact := object.Get("artifact"); artifact.Exists() && object.Get("append").Bool() {
		a.text += textOf(artifact)
	} else if artifact.Exists() {
		a.text = textOf(artifact)
	} else if artifact = object.Get("artifacts.0"); artifact.Exists() {
		a.text = textOf(artifact)
	}
	if status := object.Get("status"); status.Exists() {
		state := stateSpellings.Replace(strings.ToLower(status.Get("state").Str))
		a.end = strings.TrimSpace(state + " " + status.Get("message.metadata."+classPath).Str)
	}
}

var stateSpellings = strings.NewReplacer("task_state_", "", "_", "-", "cancelled", canceled)

func textOf(artifact gjson.Result) (text string) {
	for _, part := range artifact.Get("parts").Array() {
		text += part.Get("text").Str
	}
	return text
}
