package a2agrpc

import (
	"crypto/sha256"
	"fmt"
	"math"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// This file has what tells whether a send is a repeat.

// MessageJSON implements [a2a.Dialect]. Only a Struct is written out, since a map may come in any order.
func (Dialect) MessageJSON(call *a2a.Call, body []byte, header http.Header, limits *frame.Limits) (string, error) {
	request, err := frame.GRPCMessage(body, header.Get(encodingHeader), limits)
	if err != nil {
		return "", err
	}
	fields := numbersOf(call.Version)
	message := protoedit.Message(request).Get(fields.requestMessage)
	w := newJSONWriter(0, math.MaxInt)
	others := sha256.New()
	writeOther := func(field protoedit.Field) {
		_, _ = fmt.Fprintf(others, "%d %d %d ", field.Number, field.Varint, len(field.Value)) // A hash does not fail.
		others.Write(field.Value)
	}
	w.raw("[")
	w.object(message.Merged(messageMetadata), 0)
	for field := range message.Fields {
		if field.Number != messageParts && field.Number != messageMetadata {
			writeOther(field)
		}
	}
	for part := range message.Each(messageParts) {
		writeOther(protoedit.Field{Number: messageParts})
		for field := range part.Fields {
			switch field.Number {
			case fields.partMetadata:
				w.separate()
				w.object(field.Value, 0)
			case fields.partData:
				w.separate()
				w.data(call.Version, field.Value)
			default:
				writeOther(field)
			}
		}
	}
	return fmt.Sprintf(`%s,"%x"]`, w.out.Bytes(), others.Sum(nil)), nil
}
