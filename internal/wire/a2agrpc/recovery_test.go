package a2agrpc

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/wiretest"
)

// The field numbers here are written out from the a2a.proto of each version, so that they check the constants.

func text(number protowire.Number, value string) protoedit.Message {
	return protoField(number, []byte(value))
}

func varint(number protowire.Number, value uint64) protoedit.Message {
	return protoedit.Message(nil).WithVarint(number, value)
}

func join(fields ...protoedit.Message) protoedit.Message { return slices.Concat(fields...) }

func responseTo(version a2a.Version, method string) *a2a.Response {
	response := newResponse(version, methods[method])
	response.Call.Method = method
	return response
}

// shape is a method's message for a task id.
type shape struct {
	version a2a.Version
	method  string
	message protoedit.Message
}

func responsesAbout(id string) []shape {
	message := join(text(1, "run"), text(3, id), protoField(5, text(1, "run")))
	event := join(text(1, id), protoField(3, varint(1, 2), protoField(2, message)))
	task := join(event, protoField(4, text(1, "run")), protoField(5, message), protoField(5, text(3, "")), protoField(5, message))
	config03, config10 := text(1, "tasks/"+id+"/pushNotificationConfigs/run"), join(text(1, "run"), text(2, "run"), text(3, id))
	return []shape{
		{a2a.V03, "GetTask", task},
		{a2a.V10, "SendMessage", protoField(1, task)},
		{a2a.V10, "SendMessage", protoField(2, message)},
		{a2a.V03, "TaskSubscription", protoField(3, event)},
		{a2a.V10, "SendStreamingMessage", protoField(4, text(1, id), protoField(3, text(1, "run")))},
		{a2a.V03, "GetTaskPushNotificationConfig", config03},
		{a2a.V03, "ListTaskPushNotificationConfig", protoField(1, config03)},
		{a2a.V10, "CreateTaskPushNotificationConfig", config10},
		{a2a.V10, "ListTaskPushNotificationConfigs", protoField(1, config10)},
	}
}

func TestThePublicIDReplacesTaskIDs(t *testing.T) {
	want := responsesAbout("public")
	for i, c := range responsesAbout("run") {
		response := responseTo(c.version, c.method)
		response.PublicID = "public"
		got, event := readMessage(response, c.message, nil)
		if !bytes.Equal(got, want[i].message) || event.TaskID != "run" && (event.Progress == a2a.Running || c.method == "SendStreamingMessage") {
			t.Errorf("%s: task %q\n got %q\nwant %q", c.method, event.TaskID, got, want[i].message)
		}
		if again, _ := readMessage(response, want[i].message, nil); again != nil {
			t.Errorf("%s: the public id was edited", c.method)
		}
	}
}

func TestAFailureGetsItsClassAndThePublicID(t *testing.T) {
	response := responseTo(a2a.V10, "GetTask")
	response.PublicID = "public"
	got, event := readMessage(response, join(text(1, "run"), protoField(3, varint(1, 4))), nil)
	if task := protoedit.Message(got); string(task.Get(1)) != "public" || !listsExtension(task.Get(3).Get(2)) || event.Failures[0].TaskID != "run" {
		t.Errorf("got %q, %+v", got, event)
	}
}

func TestThePublicIDGrowsAMessageByAtMostMaxBuffer(t *testing.T) {
	response := responseTo(a2a.V10, "GetTask")
	response.PublicID, response.Limits.Max = strings.Repeat("p", 1<<10), 64<<10
	if got, event := readMessage(response, bytes.Repeat(protoField(5, text(3, "r")), 1<<10), nil); got != nil || !errors.Is(event.Problem, a2a.ErrTooLarge) {
		t.Errorf("got %d bytes, %v", len(got), event.Problem)
	}
}

func requestsAbout(id string, context protoedit.Message) []shape {
	tenant, name := text(1, "tenant"), "tasks/"+id
	config, message := text(1, name+"/pushNotificationConfigs/run"), join(text(1, "run"), text(3, id), text(8, id), text(8, "other"), context)
	return []shape{
		{a2a.V03, "SendMessage", protoField(1, message)},
		{a2a.V03, "CancelTask", text(1, name)},
		{a2a.V03, "DeleteTaskPushNotificationConfig", config},
		{a2a.V03, "ListTaskPushNotificationConfig", text(1, name)},
		{a2a.V03, "CreateTaskPushNotificationConfig", join(text(1, name), text(2, "run"), protoField(3, config))},
		{a2a.V10, "SendMessage", join(tenant, protoField(2, message), protoField(3, protoField(2, text(3, id))))},
		{a2a.V10, "SendStreamingMessage", join(tenant, protoField(2, context, text(3, id), text(8, id), text(8, "other")))},
		{a2a.V10, "GetTask", join(tenant, text(2, id))},
		{a2a.V10, "CancelTask", join(tenant, text(2, id))},
		{a2a.V10, "GetTaskPushNotificationConfig", join(tenant, text(2, id), text(3, "run"))},
		{a2a.V10, "DeleteTaskPushNotificationConfig", join(tenant, text(2, id), text(3, "run"))},
		{a2a.V10, "CreateTaskPushNotificationConfig", join(tenant, text(2, "run"), text(3, id))},
		{a2a.V10, "ListTaskPushNotificationConfigs", join(text(1, id), text(4, "tenant"))},
	}
}

func TestARequestNamesItsTask(t *testing.T) {
	for _, c := range requestsAbout("t", nil) {
		call := responseTo(c.version, c.method).Call
		readRequest(call, c.message)
		if call.TaskID != "t" || (call.Tenant == "tenant") != (c.version == a2a.V10) || slices.Equal(call.References, []string{"t", "other"}) != call.Operation.Sends() {
			t.Errorf("%s: got %+v", c.method, call)
		}
	}
}

func TestRetarget(t *testing.T) {
	want := requestsAbout("next", text(2, "c"))
	for i, c := range requestsAbout("run", text(2, "first")) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(c.message); err != nil || w.Close() != nil {
			t.Fatal("gzip failed")
		}
		compressed := frame.GRPCFrame(packed.Bytes())
		compressed[0] = 1
		for _, body := range [][]byte{frame.GRPCFrame(c.message), compressed} {
			request := a2a.OwnRequest{Body: slices.Clone(body)}
			got, err := (a2a.Retargeting{TaskIDs: map[string]string{"run": "next"}, ContextID: "c"}).Apply(responseTo(c.version, c.method).Call, request, http.Header{encodingHeader: {"gzip"}})
			if !bytes.Equal(got.Body, frame.GRPCFrame(want[i].message)) || !bytes.Equal(request.Body, body) {
				t.Errorf("%s: %v\n got %q\nwant %q", c.method, err, got.Body, want[i].message)
			}
		}
	}
}

func TestAFailedTaskIsPatchedToWorking(t *testing.T) {
	failure, user, kept := text(1, "f"), protoField(5, text(1, "u")), protoMember("topic", protoNull)
	failed := join(text(1, "t"), protoField(3, varint(1, 4), protoField(2, failure)), user, protoField(5, failure), protoField(6, protoMember("adk_ERROR", protoNull), kept))
	want := frame.GRPCFrame(join(text(1, "t"), protoField(3, varint(1, 2)), user, protoField(6, kept)))
	response := responseTo(a2a.V10, "GetTask")
	if got, err := wiretest.Patch(response, frame.GRPCFrame(failed), a2a.Patch{State: a2a.Working}); !bytes.Equal(got, want) {
		t.Errorf("%v\n got %q\nwant %q", err, got, want)
	}
	if _, err := wiretest.Patch(response, frame.GRPCFrame(text(1, "t")), a2a.Patch{}); !errors.Is(err, a2a.ErrNoStatus) {
		t.Errorf("a working task: got %v", err)
	}
}

func TestWhatATasksMessagesShow(t *testing.T) {
	fourth := join(text(1, "d"), protoField(5, text(1, "a"), text(4, ""))) // metadata in 0.3, and data in 1.0
	user := func(id string) protoedit.Message {
		return protoField(5, text(1, id), varint(4, 1), protoField(5, text(2, "")))
	}
	for i, c := range []struct {
		version                    a2a.Version
		task                       protoedit.Message
		submitted, tool, continued bool
	}{
		{a2a.V03, protoField(3, varint(1, 1), protoField(2, fourth)), true, false, false},
		{a2a.V10, protoField(3, varint(1, 2), protoField(2, fourth)), false, true, false},
		{a2a.V10, join(protoField(3, varint(1, 4), protoField(2, fourth)), protoField(5, fourth)), false, false, false},
		{a2a.V10, join(protoField(3, varint(1, 4)), protoField(5, fourth)), false, true, false},
		{a2a.V03, join(protoField(3, varint(1, 2)), user("a"), user("a"), user("b")), false, false, true},
		{a2a.V03, protoField(3, varint(1, 2), protoField(2, protoField(6, protoMember("tool_name", text(3, "pay"))))), false, true, false},
	} {
		content, err := wiretest.Content(responseTo(c.version, "GetTask"), frame.GRPCFrame(c.task))
		if err != nil || content.Submitted != c.submitted || content.ShowsToolCall() != c.tool || content.IsContinued() != c.continued {
			t.Errorf("case %d: got %+v, %v", i, content, err)
		}
	}
}

func TestWhatIsLeftOfRemainingIsPassedOn(t *testing.T) {
	send := protoField(2, protoField(6, protoMember(a2a.BudgetKey, protoField(5, protoMember(a2a.RemainingMember, text(3, "9000"))))))
	call := responseTo(a2a.V10, "SendMessage").Call
	got, err := (a2a.Retargeting{Remaining: time.Second}).Apply(call, a2a.OwnRequest{Body: frame.GRPCFrame(send)}, nil)
	if readRequest(call, got.Body[5:]); err != nil || call.Remaining != time.Second {
		t.Errorf("got %v and %v", call.Remaining, err)
	}
}

func TestAFailedTaskIsPatchedToAnUnknownOutcome(t *testing.T) {
	response := responseTo(a2a.V10, "GetTask")
	failure := a2a.Failure{Verdict: classify.Verdict{Class: classify.Internal, Outcome: classify.Unknown}, Text: "Lost."}
	patched, err := wiretest.Patch(response, frame.GRPCFrame(join(text(1, "t"), protoField(3, varint(1, 4)))), a2a.Patch{State: a2a.Failed, Failure: failure})
	if err != nil {
		t.Fatal(err)
	}
	got, err := wiretest.Content(response, patched)
	if err != nil || got.State != a2a.Failed || got.Message.Text != "Lost." || got.Message.Metadata[0] != `{"a2a-rust.com/failure":"internal","outcome":"unknown"}` {
		t.Errorf("got %+v and %v", got.Message, err)
	}
}
