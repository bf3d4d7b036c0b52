package a2agrpc

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

const (
	grpcStatus  = frame.GRPCStatus
	grpcMessage = "Grpc-Message"
	grpcDetails = "Grpc-Status-Details-Bin"
)

// Field numbers of google.rpc.Status, Any and ErrorInfo. An agent's status is read without the
// generated types, which allocate for each repeated field and reject it whole for one invalid string.
const (
	rpcDetails                           = 3
	anyType, anyValue                    = 1, 2
	infoReason, infoDomain, infoMetadata = 1, 2, 3
)

const (
	// maxTrailers is gRPC's default limit on a block of headers or trailers.
	// Past it, a client reports RESOURCE_EXHAUSTED in place of the status.
	maxTrailers = 8 << 10
	// headerRoom is kept for what we and Caddy add to a trailers-only response.
	headerRoom = 1 << 10
	// maxDecodedDetails bounds the bytes of a status that go through protojson, which allocates for each field.
	maxDecodedDetails = 16 << 10
)

// trailersFullError counts as [a2a.ErrTooLarge], though the limit is not max_buffer.
type trailersFullError struct{}

func (trailersFullError) Error() string { return "the class does not fit in 8 KiB of gRPC trailers" }

func (trailersFullError) Is(target error) bool { return target == a2a.ErrTooLarge }

// readStatus reads the trailers that end a gRPC response, and adds the class
// to them if they are an error. trailersOnly says that they are the whole response.
func readStatus(response *a2a.Response, trailers http.Header, trailersOnly bool) a2a.Event {
	number, err := strconv.ParseInt(trailers.Get(grpcStatus), 10, 32)
	if err != nil || number == 0 {
		return a2a.Event{} // It says that the call has ended, not that the task has.
	}
	text := statusText(trailers)
	status := newStatus(code.Code(number), text)
	if encoded := trailers.Get(grpcDetails); len(encoded) > response.Limits.Max {
		return unreadStatus(a2a.ErrTooLarge)
	} else if encoded != "" {
		status, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil || !status.Valid() {
			return unreadStatus(a2a.ErrProtobuf)
		}
	}

	details, ok := detailsJSON(status, response.Limits.Max)
	if !ok {
		return unreadStatus(a2a.ErrTooLarge)
	}
	object := fmt.Sprintf(`{"code":%d,"status":"%s","message":%s,"details":%s}`, number, code.Code(number), jsonscan.Quote(text), details)
	found := evidence.OfError(jsonscan.Parse(object, 0), rpcstatus.HTTP(code.Code(number)))
	pushback, forbidsRetry := readPushback(trailers)
	found.RetryAfter = max(found.RetryAfter, pushback)
	asHTTP := *response
	if trailersOnly {
		asHTTP.Status = found.Status // The gRPC status is the whole response, so it stands for the HTTP status.
	}
	failure := asHTTP.Classify(found)
	failure.ForbidsRetry = forbidsRetry
	event := a2a.Event{Progress: a2a.Settled, Failures: []a2a.Failure{failure}, Trailers: trailers}
	if found.Declared != nil {
		return event
	}
	limit := maxTrailers
	if trailersOnly {
		limit -= headerRoom
	}
	status, event.Failures[0].NoPlace = addMetadata(response.Call, status, [][2]string{{classify.Key, string(failure.Class)}})
	// The message in the details cannot be shortened: grpcio-status requires it to equal grpc-message.
	if !setDetails(trailers, status, limit) {
		event.Problem = trailersFullError{}
	}
	return event
}

// readPushback reads the server's word on a retry. As in gRPC's own clients, anything but a wait forbids one.
func readPushback(trailers http.Header) (wait time.Duration, forbidsRetry bool) {
	values := trailers[frame.GRPCPushback]
	if len(values) == 0 {
		return 0, false
	}
	milliseconds, err := strconv.ParseUint(values[0], 10, 32)
	if err != nil || len(values) > 1 {
		return 0, true
	}
	return time.Duration(milliseconds) * time.Millisecond, false
}

func statusText(trailers http.Header) string {
	text := trailers.Get(grpcMessage)
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return text
}

func unreadStatus(problem error) a2a.Event {
	return a2a.Event{Piece: frame.Piece{Problem: problem}, Progress: a2a.Settled, IsFailing: true}
}

// setDetails puts a google.rpc.Status in the trailers, unless that would take them past limit.
func setDetails(trailers http.Header, status protoedit.Message, limit int) (fits bool) {
	const perField = 32 // as HTTP/2 counts a header list
	size := len(grpcDetails) + base64.RawStdEncoding.EncodedLen(len(status)) + perField
	for name, values := range trailers {
		for _, value := range values {
			if name != grpcDetails {
				size += len(name) + len(value) + perField
			}
		}
	}
	if size > limit {
		return false
	}
	trailers.Set(grpcDetails, base64.RawStdEncoding.EncodeToString(status))
	return true
}

// detailsJSON returns the details that can be evidence, as a ProtoJSON array; ok is false if that is past limit.
func detailsJSON(status protoedit.Message, limit int) (details string, ok bool) {
	w := newJSONWriter(len(status), limit)
	decodable := maxDecodedDetails
	w.raw("[")
	for detail := range status.Each(rpcDetails) {
		if w.full() {
			break
		}
		name := path.Base(string(detail.Get(anyType)))
		value := detail.Get(anyValue)
		switch {
		case name == rpcstatus.Struct:
			w.separate()
			w.raw(`{"@type":"` + rpcstatus.TypePrefix + rpcstatus.Struct + `","value":`)
			w.object(value, 0)
			w.raw("}")
		case name == rpcstatus.ErrorInfo && value.Valid():
			// It may hold the agent's own class, so it is read whatever its size.
			w.separate()
			writeErrorInfo(w, value)
		case name == "google.rpc.Status":
			// A detail that holds others could nest so deep as to take seconds to decode.
		case strings.HasPrefix(name, "google.rpc.") && len(detail) <= decodable:
			decodable -= len(detail)
			if text, err := protojson.Marshal(&anypb.Any{TypeUrl: string(detail.Get(anyType)), Value: value}); err == nil {
				w.separate()
				w.out.Write(text)
			}
		}
	}
	w.raw("]")
	return w.out.String(), !w.full()
}

func writeErrorInfo(w *jsonWriter, info protoedit.Message) {
	w.raw(`{"@type":"` + rpcstatus.TypePrefix + rpcstatus.ErrorInfo + `"`)
	if reason := info.Get(infoReason); len(reason) > 0 {
		w.raw(`,"reason":`)
		w.quote(reason)
	}
	if domain := info.Get(infoDomain); len(domain) > 0 {
		w.raw(`,"domain":`)
		w.quote(domain)
	}
	if info.Get(infoMetadata) != nil {
		w.raw(`,"metadata":`)
		w.entries(info, infoMetadata, w.quote)
	}
	w.raw("}")
}

// merged returns a copy of encoded with the fields of addition. Decoders merge messages that are
// concatenated, so the agent's own bytes are never decoded. The strings in addition must be UTF-8.
func merged(encoded protoedit.Message, addition proto.Message) protoedit.Message {
	out, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend(slices.Clip(encoded), addition) // Only invalid UTF-8 fails.
	return out
}

// newStatus encodes a google.rpc.Status with no details.
func newStatus(statusCode code.Code, message string) protoedit.Message {
	return merged(nil, &statuspb.Status{Code: int32(statusCode), Message: strings.ToValidUTF8(message, "\uFFFD")})
}

// addMetadata puts pairs in the first ErrorInfo of a google.rpc.Status. For 0.3
// it also puts them in a Struct, the only detail that a2a-go 0.3 hands on.
// noPlace says that the Struct has another value under the class's key, and was left as it is.
func addMetadata(call *a2a.Call, status protoedit.Message, pairs [][2]string) (changed protoedit.Message, noPlace bool) {
	status = upsertDetail(status, rpcstatus.ErrorInfo, func(info protoedit.Message) protoedit.Message {
		addition := &errdetails.ErrorInfo{Metadata: make(map[string]string, len(pairs))}
		if info == nil {
			// A new one has no reason, because clients choose an error's type by the
			// reason if there is one, and by the code if not.
			addition.Domain = a2a.ErrorDomain
		}
		for _, pair := range pairs {
			addition.Metadata[pair[0]] = pair[1]
		}
		return merged(info, addition)
	})
	if call.Version == a2a.V10 {
		return status, false
	}
	status = upsertDetail(status, rpcstatus.Struct, func(object protoedit.Message) protoedit.Message {
		noPlace = classKeyIsTaken(object)
		if noPlace {
			return object
		}
		for _, pair := range pairs {
			object = withStructField(object, pair[0], pair[1])
		}
		return object
	})
	return status, noPlace
}

// upsertDetail changes the first detail of a type, or adds one.
func upsertDetail(status protoedit.Message, typeName string, change func(protoedit.Message) protoedit.Message) protoedit.Message {
	found := false
	changed := status.Rewrite(rpcDetails, func(detail protoedit.Message) protoedit.Message {
		if found || !detail.Valid() || !detail.Get(anyValue).Valid() || !strings.HasSuffix(string(detail.Get(anyType)), "/"+typeName) {
			return nil
		}
		found = true
		return detail.Upsert(anyValue, change)
	})
	if found {
		return changed
	}
	return merged(status, &statuspb.Status{Details: []*anypb.Any{{TypeUrl: rpcstatus.TypePrefix + typeName, Value: change(nil)}}})
}
