package a2agrpc

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

func newResponse(version a2a.Version, operation a2a.Operation) *a2a.Response {
	call := &a2a.Call{Dialect: Dialect{}, Version: version, Operation: operation}
	return &a2a.Response{Call: call, Classifier: new(classify.Classifier), Limits: frame.Limits{Max: 4 << 20}, Status: http.StatusOK}
}

func protoField(number protowire.Number, parts ...[]byte) protoedit.Message {
	return protoedit.Message(nil).With(number, slices.Concat(parts...))
}

func protoMember(key string, value protoedit.Message) protoedit.Message {
	return protoField(structFields, protoField(mapKey, []byte(key)), protoField(mapValue, value))
}

func protoList(element protoedit.Message, length int) protoedit.Message {
	return protoField(valueList, bytes.Repeat(protoField(listValues, element), length))
}

var protoNull = protoedit.Message(nil).WithVarint(valueNull, 0)

func encodeProto(t testing.TB, message proto.Message) protoedit.Message {
	encoded, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func protoStruct(t testing.TB, text string) protoedit.Message {
	object := new(structpb.Struct)
	if err := protojson.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return encodeProto(t, object)
}

// failedProtoAnswer is an answer with one failed task. A nil message is left out.
func failedProtoAnswer(message, metadata protoedit.Message) protoedit.Message {
	status := protoedit.Message(nil).WithVarint(statusState, 4)
	if message != nil {
		status = status.With(statusMessageField, message)
	}
	task := protoField(parentStatus, status)
	if metadata != nil {
		task = task.With(taskMetadata, metadata)
	}
	return protoField(responseTask, task)
}

func protoDetail(typeName string, value protoedit.Message) protoedit.Message {
	return protoField(rpcDetails, protoField(anyType, []byte(rpcstatus.TypePrefix+typeName)), protoField(anyValue, value))
}

func errorTrailers(message string, details protoedit.Message) http.Header {
	trailers := http.Header{grpcStatus: {"14"}, grpcMessage: {message}}
	if details != nil {
		trailers.Set(grpcDetails, base64.RawStdEncoding.EncodeToString(details))
	}
	return trailers
}

func headerListSize(header http.Header) (size int) {
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(value) + 32
		}
	}
	return size
}

func decodeDetails(t *testing.T, trailers http.Header) (encoded protoedit.Message, decoded *status.Status) {
	encoded, err := base64.RawStdEncoding.DecodeString(trailers.Get(grpcDetails))
	if decoded = new(status.Status); err != nil || proto.Unmarshal(encoded, decoded) != nil {
		t.Fatalf("unreadable details in %v", trailers)
	}
	return encoded, decoded
}

func assertSameJSON(t *testing.T, got, want string) {
	t.Helper()
	var gotValue, wantValue any
	if json.Unmarshal([]byte(got), &gotValue) != nil || json.Unmarshal([]byte(want), &wantValue) != nil || !reflect.DeepEqual(gotValue, wantValue) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestAStructIsWrittenAsProtoJSON(t *testing.T) {
	for _, want := range []string{
		`{"n":[0,-1,429,0.5,1e21,1e-7,123456789012],"b":[true,false],"":null,"e":[{},[],""]}`,
		`{"a\"\\{":"é😀\n\t\u0000\u001f<[","nested":[[{"a":[{"b":{}}]}]]}`,
	} {
		w := newJSONWriter(0, 1<<10)
		w.object(protoStruct(t, want), 0)
		assertSameJSON(t, w.out.String(), want)
	}
}

func TestDetailsAreWrittenAsProtoJSON(t *testing.T) {
	for _, detail := range []proto.Message{
		&errdetails.ErrorInfo{Reason: "R", Domain: "d", Metadata: map[string]string{"a": "", "b": "\""}},
		&errdetails.ErrorInfo{},
		&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)},
		&structpb.Struct{Fields: map[string]*structpb.Value{"code": structpb.NewNumberValue(429)}},
	} {
		packed, err := anypb.New(detail)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := detailsJSON(encodeProto(t, &status.Status{Details: []*anypb.Any{packed, packed}}), 1<<10)
		assertSameJSON(t, got, "["+protojson.Format(packed)+","+protojson.Format(packed)+"]")
	}
}

func TestPatienceOverGRPC(t *testing.T) {
	for remaining, want := range map[*structpb.Value]time.Duration{
		structpb.NewNumberValue(1500): 1500 * time.Millisecond, structpb.NewStringValue("20"): 20 * time.Millisecond,
		structpb.NewNumberValue(-5): 1, structpb.NewStringValue("soon"): 0, structpb.NewNumberValue(math.NaN()): 0, structpb.NewNullValue(): 0,
	} {
		budget := protoMember(a2a.BudgetKey, protoField(valueStruct, protoMember(a2a.RemainingMember, encodeProto(t, remaining))))
		request := protoField(numbersOf(a2a.V10).requestMessage, protoField(messageMetadata, protoMember("x", protoList(protoNull, 1e6)), budget))
		call := a2a.Call{Dialect: Dialect{}, Version: a2a.V10, Operation: a2a.Send}
		alloctest.Check(t, len(request), 0, func() { readRequest(&call, request) })
		if call.Patience() != want {
			t.Errorf("remainingMs %v: got %v, want %v", remaining, call.Patience(), want)
		}
	}
}

func TestAMessageIsEditedOnlyIfItStaysWithinMaxBuffer(t *testing.T) {
	x := newResponse(a2a.V10, a2a.List)
	huge := bytes.Repeat(failedProtoAnswer(nil, nil), 500_000)
	alloctest.Check(t, len(huge), 0, func() {
		if edited, report := readMessage(x, huge, nil); edited != nil || report.Failures != nil || !errors.Is(report.Problem, a2a.ErrTooLarge) {
			t.Errorf("got %d bytes, %d failures, %v", len(edited), len(report.Failures), report.Problem)
		}
	})

	list := slices.Concat(failedProtoAnswer(nil, nil), failedProtoAnswer(protoField(messageParts, protoField(partText, []byte("overloaded"))), nil))
	want, _ := readMessage(x, list, nil)
	x.Limits.Max = len(want)
	if edited, report := readMessage(x, list, nil); !bytes.Equal(edited, want) || len(report.Failures) != 2 || report.Problem != nil {
		t.Errorf("at the limit, got %q, %+v", edited, report)
	}
	x.Limits.Max--
	if edited, report := readMessage(x, list, nil); edited != nil || !errors.Is(report.Problem, a2a.ErrTooLarge) {
		t.Errorf("past the limit, got %q, %+v", edited, report)
	}
}

func TestAValueUnderTheClassKeyOfAStructIsKept(t *testing.T) {
	for value, kept := range map[string]bool{`{"a":1}`: true, `[null]`: true, `0`: true, `false`: true, `null`: false, `{}`: false, `[]`: false} {
		object := protoStruct(t, `{"`+classify.Key+`":`+value+`}`)
		// The second, empty occurrence of the metadata is merged with the first.
		edited, report := readMessage(newResponse(a2a.V10, a2a.Send), failedProtoAnswer(protoField(messageMetadata, object).With(messageMetadata, nil), nil), nil)
		if (edited == nil) != kept || len(report.Failures) != 1 || report.Failures[0].NoPlace != kept {
			t.Errorf("%s in a message: got %q, %+v", value, edited, report)
		}

		trailers := errorTrailers("busy", protoDetail(rpcstatus.Struct, object))
		report = readStatus(newResponse(a2a.V03, a2a.Send), trailers, true)
		_, decoded := decodeDetails(t, trailers)
		if details := decoded.GetDetails(); bytes.Equal(details[0].GetValue(), object) != kept || report.Failures[0].NoPlace != kept ||
			!bytes.Contains(details[1].GetValue(), []byte(classify.Transient)) {
			t.Errorf("%s in a detail: got %v, %+v", value, decoded, report)
		}
	}
}

func TestTheClassNeverTakesTrailersPastTheLimit(t *testing.T) {
	for _, c := range []struct {
		message, other     int
		trailersOnly, fits bool
	}{{2800, 0, true, true}, {3200, 0, false, true}, {3200, 0, true, false}, {4200, 0, false, false}, {10, 7900, false, false}} {
		for _, version := range []a2a.Version{a2a.V03, a2a.V10} {
			trailers := errorTrailers(strings.Repeat("x", c.message), nil)
			trailers.Set("X-Other", strings.Repeat("y", c.other))
			report := readStatus(newResponse(version, a2a.Send), trailers, c.trailersOnly)
			_, decoded := decodeDetails(t, trailers)
			if len(report.Failures) != 1 || report.Failures[0].Class != classify.Transient || errors.Is(report.Problem, a2a.ErrTooLarge) == c.fits ||
				(trailers[grpcDetails] != nil) != c.fits || c.fits && len(decoded.GetMessage()) != c.message || headerListSize(trailers) > 8192 {
				t.Errorf("%+v: got %d bytes, %v", c, headerListSize(trailers), report.Problem)
			}
		}
	}
}

func TestOurOwnErrorLeavesOutATaskIDThatWouldBreakIt(t *testing.T) {
	fault := a2a.Fault{Failure: a2a.Failure{Verdict: classify.Verdict{Class: classify.Internal, Outcome: classify.Unknown}, Text: "x"}, Status: 502}
	for id, kept := range map[string]bool{"task-1": true, strings.Repeat("t", 4000): false, strings.Repeat("t", 1<<20): false, "\xff\xfe": false} {
		trailers := faultTrailers(&a2a.Call{Dialect: Dialect{}, Operation: a2a.Send, TaskID: id}, fault)
		details, _ := decodeDetails(t, trailers)
		if has := func(s string) bool { return bytes.Contains(details, []byte(s)) }; has(id) != kept || !has(classify.Key) || !has("unknown") || headerListSize(trailers) > 8192 {
			t.Errorf("an id of %d bytes: got %.200q", len(id), details)
		}
	}
}

func TestAGRPCSendIsBoundByItsTaskOrItsPushConfig(t *testing.T) {
	for _, version := range []a2a.Version{a2a.V03, a2a.V10} {
		n := numbersOf(version)
		for request, want := range map[string]bool{
			string(protoedit.Message(nil).With(n.requestMessage, protoedit.Message(nil).WithString(messageID, "m"))):     false,
			string(protoedit.Message(nil).With(n.requestMessage, protoedit.Message(nil).WithString(messageTaskID, "t"))): true,
			string(protoedit.Message(nil).With(n.requestConfig, protoedit.Message(nil).With(configPush, nil))):           true,
		} {
			call := a2a.Call{Dialect: Dialect{}, Version: version, Operation: a2a.Send}
			if readRequest(&call, []byte(request)); call.Bound != want || call.Ambiguous {
				t.Errorf("%q: got %+v", request, call)
			}
		}
	}
}
