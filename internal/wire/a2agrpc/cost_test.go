package a2agrpc

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// awkwardStruct has a long name, over a wide list, at the bottom of deep nesting.
func awkwardStruct(nameLength, width, depth int, element protoedit.Message) protoedit.Message {
	object := protoMember(strings.Repeat("n", nameLength)+"error", protoList(element, width))
	for range depth {
		object = protoMember("error", protoField(valueStruct, object))
	}
	return object
}

// grpcInputs puts a Struct in each place that is read, and repeats each field that may repeat.
func grpcInputs(object protoedit.Message, count int) []protoedit.Message {
	many := func(field protoedit.Message) protoedit.Message { return bytes.Repeat(field, count) }
	metadata := protoField(messageMetadata, object)
	return []protoedit.Message{
		protoField(numbersOf(a2a.V03).requestMessage, metadata),
		protoField(numbersOf(a2a.V10).requestMessage, metadata, protoField(messageTaskID, object)),
		failedProtoAnswer(metadata, object),
		failedProtoAnswer(protoField(messageParts, protoField(numbersOf(a2a.V10).partData, protoField(valueStruct, object))), nil),
		failedProtoAnswer(protoField(messageParts, protoField(numbersOf(a2a.V03).partData, protoField(dataPartStruct, object))), nil),
		failedProtoAnswer(protoField(messageParts, protoField(partText, many(protoedit.Message{0}))), nil),
		failedProtoAnswer(many(protoField(messageParts)), nil),
		failedProtoAnswer(many(protoField(messageMetadata)), nil),
		many(failedProtoAnswer(nil, nil)),
		many(failedProtoAnswer(protoField(messageMetadata, withStructField(nil, classify.Key, "internal")), nil)),
		protoDetail(rpcstatus.Struct, object),
		protoDetail(rpcstatus.ErrorInfo, many(protoField(infoMetadata))),
		protoDetail("google.rpc.BadRequest", many(protoField(1))),
		many(protoDetail("google.rpc.BadRequest", protoField(1))),
		protoField(rpcDetails, protoField(anyType, []byte("/"+rpcstatus.ErrorInfo)), many(protoField(anyValue))),
	}
}

// checkGRPCCost reads input as a request, as each kind of answer, and as a status.
func checkGRPCCost(t *testing.T, input protoedit.Message, version a2a.Version) {
	call := a2a.Call{Dialect: Dialect{}, Version: version, Operation: a2a.Send}
	alloctest.Check(t, len(input), 2, func() {
		readRequest(&call, input)
		if size := headerListSize(faultTrailers(&call, a2a.Fault{})); size > maxTrailers || call.Patience() < 0 {
			t.Errorf("got trailers of %d bytes, and a patience of %v", size, call.Patience())
		}
	})
	for _, operation := range []a2a.Operation{a2a.Stream, a2a.Get, a2a.List} {
		x := newResponse(version, operation)
		// A task of 6 bytes rightly becomes one of 170, so the output counts too.
		edited, _ := readMessage(x, input, nil)
		// The race detector multiplies what a list of tiny tasks allocates.
		alloctest.Check(t, len(input)+len(edited)/3, 128, func() { readMessage(x, input, nil) })
		if len(edited) > x.Limits.Max || !protoedit.Message(edited).Valid() {
			t.Errorf("%s: the edited message has %d bytes, valid: %t", operation, len(edited), protoedit.Message(edited).Valid())
		}
	}
	trailers := errorTrailers("busy", input)
	before := headerListSize(trailers)
	alloctest.Check(t, len(input), 64, func() { readStatus(newResponse(version, a2a.Send), trailers, false) })
	if after := headerListSize(trailers); after > max(before, maxTrailers) {
		t.Errorf("trailers grew from %d bytes to %d", before, after)
	}
}

func TestGRPCCostIsProportional(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	elements := []protoedit.Message{nil, protoNull, protoField(valueString), protoField(valueStruct), encodeProto(t, structpb.NewNumberValue(1))}
	for round := range len(elements) {
		object := awkwardStruct(random.IntN(20_000), random.IntN(50_000), random.IntN(2)*random.IntN(600)+random.IntN(5), elements[round])
		for _, input := range grpcInputs(object, 100<<(2*round)) {
			checkGRPCCost(t, input, a2a.Version(round%2)*a2a.V10)
		}
	}
}

func FuzzGRPCCost(f *testing.F) {
	for _, depth := range []int{3, 600} {
		for _, input := range grpcInputs(awkwardStruct(4000, 4000, depth, protoField(valueString)), 4*depth) {
			f.Add([]byte(input))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		checkGRPCCost(t, input, a2a.V03)
		checkGRPCCost(t, input, a2a.V10)
	})
}

func FuzzStructJSON(f *testing.F) {
	f.Add([]byte(awkwardStruct(100, 100, 100, protoNull)))
	f.Add([]byte(protoStruct(f, `{"a":[1.5,"\u0000",true,{"":{}}]}`)))
	f.Fuzz(func(t *testing.T, object []byte) {
		w := newJSONWriter(0, 1<<20)
		if w.object(object, 0); !w.full() && !json.Valid(w.out.Bytes()) {
			t.Fatalf("got %s", w.out.String())
		}
	})
}
