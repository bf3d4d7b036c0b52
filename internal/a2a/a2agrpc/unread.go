package a2agrpc

import (
	"bytes"
	"compress/gzip"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// peekSize is how much of a frame that cannot be held is looked at. Encoders write a status before the artifacts and the history.
const peekSize = 16 << 10

// peek gathers the start of such a frame, and reports false while it waits for more.
func (d *decoder) peek(piece frame.Piece) bool {
	if d.hasPeeked {
		d.event, d.hasPeeked = a2a.Event{Piece: piece}, piece.Kind == frame.Part
		return true
	}
	if d.start = append(d.start, piece.Bytes...); piece.Problem != nil {
		d.startProblem = piece.Problem
	}
	if len(d.start) < peekSize && piece.Kind == frame.Part {
		return false
	}
	piece.Bytes, piece.Problem, d.start, d.hasPeeked = d.start, d.startProblem, nil, piece.Kind == frame.Part
	d.event = a2a.Event{Piece: piece, IsFailing: !startsHealthy(d.response.Call, piece.Bytes)}
	return true
}

// startsHealthy reports whether the start of a frame shows that it is no failure.
func startsHealthy(call *a2a.Call, start []byte) bool {
	if len(start) < frame.GRPCHeaderSize {
		return false
	}
	message := start[frame.GRPCHeaderSize:]
	if start[0] != 0 {
		zipped, err := gzip.NewReader(bytes.NewReader(message))
		if err != nil {
			return false
		}
		message, _ = io.ReadAll(io.LimitReader(zipped, peekSize)) // Its end is missing.
	}
	switch operation := call.Operation; {
	case operation == a2a.List:
		return false
	case operation.Sends(), operation == a2a.Subscribe:
		if startOf(message, responseMessage) != nil || startOf(message, responseArtifactUpdate) != nil {
			return true
		}
		message = append(startOf(message, responseTask), startOf(message, responseStatusUpdate)...)
	case operation != a2a.Get && operation != a2a.Cancel:
		return true
	}
	state := protoedit.Message(startOf(message, parentStatus)).Varint(statusState)
	return state != 0 && state != stateFailed
}

// startOf returns as much of a length-delimited field as a message that was cut short has.
func startOf(message []byte, want protowire.Number) []byte {
	for {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			return nil
		}
		if length, size := protowire.ConsumeVarint(message[tagSize:]); number == want && kind == protowire.BytesType && size > 0 {
			rest := message[tagSize+size:]
			return bytes.Clone(rest[:min(length, uint64(len(rest)))])
		}
		_, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		message = message[size:]
	}
}
