package a2agrpc

import (
	"bytes"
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
		_, _ = fmt.Fprintf(others, "%d %d %d %s", field.Number, field.Varint, len(field.Value), field.Value) // A hash does not fail.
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

// keyEntry is how the idempotency key's entry in a Struct begins.
var keyEntry = protoedit.Message(nil).WithString(mapKey, a2a.IdempotencyKey)

// maxSoughtRatio bounds the work that a compressed message can cause. gzip cannot reach it on anything but a run of one byte.
const maxSoughtRatio = 500

// keySeeker looks for that in a frame as it flows.
type keySeeker struct {
	// gunzip is nil if the frame is not compressed.
	gunzip *frame.Gunzip
	// tail is the end of what has been searched, and allowance how much more may be.
	tail      []byte
	allowance int
	found     bool
}

func newKeySeeker(start []byte) *keySeeker {
	s := new(keySeeker)
	if start[0] != 0 {
		s.gunzip = frame.NewGunzip()
	}
	s.finds(start[min(frame.GRPCHeaderSize, len(start)):])
	return s
}

// finds reports whether the frame has had the key so far.
func (s *keySeeker) finds(p []byte) bool {
	if s.gunzip == nil {
		s.search(p)
		return s.found
	}
	if s.allowance < 0 {
		return s.found
	}
	s.allowance += maxSoughtRatio * len(p)
	for s.gunzip.Feed(p); !s.found && s.allowance >= 0; {
		chunk, err := s.gunzip.Next()
		if err != nil {
			s.allowance = -1
		}
		if chunk == nil {
			break
		}
		s.allowance -= len(chunk)
		s.search(chunk)
	}
	return s.found
}

func (s *keySeeker) search(p []byte) {
	size := len(keyEntry)
	s.tail = append(s.tail, p[:min(size, len(p))]...)
	s.found = s.found || bytes.Contains(s.tail, keyEntry) || bytes.Contains(p, keyEntry)
	if len(p) > size {
		s.tail = append(s.tail[:0], p[len(p)-size:]...)
	} else {
		s.tail = append(s.tail[:0], s.tail[max(0, len(s.tail)-size):]...)
	}
}

func (s *keySeeker) close() {
	if s.gunzip != nil {
		s.gunzip.Close()
		s.allowance = -1
	}
}
