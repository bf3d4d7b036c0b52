package a2agrpc

import (
	"encoding/base64"
	"maps"
	"net/http"
	"path"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
	"github.com/a2a-failure/caddy-a2a-failure/internal/wire/a2ajson"
)

// EditError implements [a2a.Dialect].
func (Dialect) EditError(response *a2a.Response, event *a2a.Event, edit a2a.ErrorEdit) {
	if response.Format != frame.GRPC {
		a2ajson.REST.EditError(response, event, edit) // It is a gateway's HTTP error.
		return
	}
	trailers := event.Trailers
	number, _ := strconv.ParseInt(trailers.Get(grpcStatus), 10, 32) // The decoder has read both.
	old, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(trailers.Get(grpcDetails), "="))
	text := edit.Text(statusText(trailers))
	if edit.Detail == nil {
		replaceText(trailers, append(newStatus(code.Code(number), text), protoedit.Message(old).Only(rpcDetails)...), text)
		return
	}

	text = trailerText(text)
	bare := newStatus(code.Code(number), text)
	status := withEditedDetails(bare, old, edit)
	failure := event.Error()
	class := [][2]string{{classify.Key, string(failure.Class)}}
	if failure.Source != classify.SourceAgent {
		status, _ = addMetadata(response.Call, status, class) // Whatever was in the way has gone.
	}
	trailers.Set(grpcMessage, escapeText(text))
	trailers.Del(grpcDetails)
	fits := setDetails(trailers, status, maxTrailers-headerRoom)
	if !fits {
		status, _ = addMetadata(response.Call, bare, class)
		setDetails(trailers, status, maxTrailers-headerRoom)
	}
}

// replaceText leaves the trailers as they are if the new text would not fit.
func replaceText(trailers http.Header, status protoedit.Message, text string) {
	edited := trailers.Clone()
	edited.Set(grpcMessage, escapeText(text))
	fits := setDetails(edited, status, maxTrailers-headerRoom)
	if fits {
		maps.Copy(trailers, edited)
	}
}

// withEditedDetails adds to a status what an edit keeps of another's details. Those of a type that is not known are dropped.
func withEditedDetails(status, old protoedit.Message, edit a2a.ErrorEdit) protoedit.Message {
	details, _ := detailsJSON(old, maxDecodedDetails) // More would not fit in the trailers.
	for _, detail := range jsonscan.Parse(details, 0).Members {
		var kept anypb.Any
		err := protojson.Unmarshal([]byte(edit.Detail("details", detail)), &kept)
		if err == nil && (path.Base(kept.GetTypeUrl()) != rpcstatus.Struct || len(kept.GetValue()) > 0) {
			status = status.With(rpcDetails, merged(nil, &kept))
		}
	}
	return status
}
