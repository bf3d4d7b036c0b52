package a2agrpc

import (
	"bytes"
	"encoding/base64"
	"net/http"
	"path"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/scrub"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

// Redact implements [a2a.Dialect].
func (Dialect) Redact(response *a2a.Response, event *a2a.Event, redactions a2a.Redactions) error {
	if response.Format != frame.GRPC {
		return a2ajson.REST.Redact(response, event, redactions)
	}
	if failure := event.Error(); failure != nil {
		redactStatus(response.Call, event.Trailers, redactions.For(failure.TaskID))
		return nil
	}
	message, err := decodedMessage(response, event.Bytes)
	if err != nil {
		return err
	}
	if bytes.Contains(message, []byte(a2a.EarlyCausePrefix)) {
		if changed := withoutEarlyCause(response.Call.Version, shapeOf(response.Call, message))(message); changed != nil {
			message = changed
			event.Bytes = frame.GRPCFrame(message)
			event.Changed = true
		}
	}
	if len(event.Failures) == 0 {
		return nil
	}
	redact := func(isTask bool) func(protoedit.Message) protoedit.Message {
		return func(encoded protoedit.Message) protoedit.Message {
			if p, _ := parseParent(encoded, isTask); p.state == a2a.Failed { // The decoder has reported a malformed one.
				return p.redacted(response.Call.Version, redactions.For(string(encoded.Get(parentID))))
			}
			return encoded
		}
	}
	operation := shapeOf(response.Call, message)
	if operation == a2a.Get || operation == a2a.Cancel {
		message = redact(true)(message)
	} else if message = rewritten(message, responseTask, redact(true)); operation != a2a.List {
		message = rewritten(message, responseStatusUpdate, redact(false))
	}
	if operation.Sends() || operation == a2a.Subscribe {
		message = message.Only(responseTask, responseStatusUpdate)
	}
	event.Bytes, event.Changed = frame.GRPCFrame(message), true
	return nil
}

// MayHideFailure implements [a2a.Dialect]. The decoder has looked at the start of a frame that it could not read.
func (Dialect) MayHideFailure([]byte, bool) (mayHide, isHealthy bool) { return false, false }

func (p *parent) redacted(version a2a.Version, r *a2a.Redaction) protoedit.Message {
	fields := numbersOf(version)
	message := failureMessage(string(p.encoded.Get(parentID)), r.Sentence)
	if p.message != nil {
		message = redactMessage(p.message, version, r)
	}
	if structField(message.Merged(messageMetadata), classify.Key).Number == 0 {
		message = messageWithClass(message, r.Failure)
	}
	status := p.encoded.Get(parentStatus).Only(statusState, statusTime).With(statusMessageField, message)
	parent := p.encoded.Rewrite(parentStatus, func(protoedit.Message) protoedit.Message { return status })
	// A later version may put the failure's words in any field that this one does not have.
	metadata, known := fields.eventMetadata, []protowire.Number{parentID, parentContextID, parentStatus, eventFinal}
	if p.isTask {
		metadata = taskMetadata
		known = []protowire.Number{parentID, parentContextID, parentStatus, taskArtifacts, taskHistory}
		failureID, parts := string(p.message.Get(messageID)), p.message.Only(messageParts)
		parent = rewritten(parent, taskHistory, func(entry protoedit.Message) protoedit.Message {
			if !r.CoversEntry(viewMessage(entry, version), failureID, len(parts) > 0 && bytes.Equal(entry.Only(messageParts), parts)) {
				return entry.Only(messageID, messageContextID, messageTaskID, messageRole, messageParts, messageMetadata, messageExtensions, messageReferences)
			}
			return redactMessage(entry, version, r)
		})
		parent = rewritten(parent, taskArtifacts, func(artifact protoedit.Message) protoedit.Message {
			if !r.CoversArtifact(viewParts(artifact, fields.artifactParts, fields.artifactMetadata, version).Text) {
				return artifact.Only(artifactID, fields.artifactName, fields.artifactDescription, fields.artifactParts, fields.artifactMetadata, fields.artifactExtensions)
			}
			return append(artifact.Only(artifactID), redactParts(artifact, fields.artifactParts, version, r)...)
		})
	}
	return rewritten(parent.Only(append(known, metadata)...), metadata, func(object protoedit.Message) protoedit.Message { return redactMetadata(object, r) })
}

func redactMessage(message protoedit.Message, version a2a.Version, r *a2a.Redaction) protoedit.Message {
	kept := message.Only(messageID, messageContextID, messageTaskID, messageRole, messageExtensions, messageReferences)
	kept = append(kept, redactParts(message, messageParts, version, r)...)
	if metadata := message.Merged(messageMetadata); metadata != nil {
		kept = kept.With(messageMetadata, structOf(scrub.Object(jsonscan.Parse(structJSON(metadata), 0), r)))
	}
	return kept
}

const maxKeptParts = 16

// redactParts returns the fields that stand for a message's or an artifact's parts.
func redactParts(owner protoedit.Message, parts protowire.Number, version a2a.Version, r *a2a.Redaction) protoedit.Message {
	number, wrapper := numbersOf(version).partData, protowire.Number(dataPartStruct)
	if version == a2a.V10 {
		wrapper = valueStruct
	}
	var text strings.Builder
	var kept protoedit.Message
	count := 0
	for part := range owner.Each(parts) {
		text.Write(part.Get(partText))
		if object := part.Get(number).Get(wrapper); object != nil && count < maxKeptParts {
			if data := scrub.Object(jsonscan.Parse(structJSON(object), 0), r); data != "{}" {
				kept, count = kept.With(parts, protoedit.Message(nil).With(number, protoedit.Message(nil).With(wrapper, structOf(data)))), count+1
			}
		}
	}
	words := strings.ToValidUTF8(r.Words(text.String()), "")
	return append(protoedit.Message(nil).With(parts, protoedit.Message(nil).WithString(partText, words)), kept...)
}

// maxRebuilt is the most JSON that is made a Struct again, which takes about 100 bytes for each value.
const maxRebuilt = 256 << 10

// structOf returns an empty Struct for JSON that it cannot take.
func structOf(json string) protoedit.Message {
	var object structpb.Struct
	if len(json) > maxRebuilt || protojson.Unmarshal([]byte(json), &object) != nil {
		return protoedit.Message{}
	}
	return merged(protoedit.Message{}, &object)
}

// redactMetadata keeps the bytes of each member that does not speak of the failure.
func redactMetadata(object protoedit.Message, r *a2a.Redaction) protoedit.Message {
	kept := protoedit.Message{}
	for entry := range object.Each(structFields) {
		member := protoedit.Message(nil).With(structFields, entry)
		json := structJSON(member)
		if scrubbed := scrub.Metadata(jsonscan.Parse(json, 0), r); scrubbed != json {
			member = structOf(scrubbed)
		}
		kept = append(kept, member...)
	}
	return kept
}

// redactStatus writes an error's trailers anew. Details of a type that is not known are dropped.
func redactStatus(call *a2a.Call, trailers http.Header, r *a2a.Redaction) {
	number, _ := strconv.ParseInt(trailers.Get(grpcStatus), 10, 32) // The decoder has read both.
	old, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(trailers.Get(grpcDetails), "="))
	words := trailerText(r.Words(statusText(trailers)))
	status := newStatus(code.Code(number), words)
	details, _ := detailsJSON(old, maxDecodedDetails) // More would not fit in the trailers.
	for _, detail := range jsonscan.Parse(details, 0).Members {
		var kept anypb.Any
		if protojson.Unmarshal([]byte(scrub.Value(detail, r)), &kept) == nil && (path.Base(kept.GetTypeUrl()) != rpcstatus.Struct || len(kept.GetValue()) > 0) {
			status = status.With(rpcDetails, merged(nil, &kept))
		}
	}
	pairs := [][2]string{{classify.Key, string(r.Failure.Class)}}
	if r.Failure.Source != classify.SourceAgent {
		status, _ = addMetadata(call, status, pairs) // Whatever was in the way has gone.
	}
	trailers.Set(grpcMessage, escapeText(words))
	if trailers.Del(grpcDetails); !setDetails(trailers, status, maxTrailers-headerRoom) {
		status, _ = addMetadata(call, newStatus(code.Code(number), words), pairs)
		setDetails(trailers, status, maxTrailers-headerRoom)
	}
}
