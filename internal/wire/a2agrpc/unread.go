package a2agrpc

import (
	"bytes"
	"compress/gzip"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// peekSize is how much of a frame that cannot be held is looked at. Encoders write a status before the artifacts and the history.
const peekSize = 16 << 10

// peek gathers the start of such a frame, and reports false while it waits for more.
func (d *decoder) peek(piece frame.Piece) bool {
	if d.hasPeeked {
		d.event = a2a.Event{Piece: piece}
		d.hasPeeked = piece.Kind == frame.Part
		return true
	}
	d.start = append(d.start, piece.Bytes...)
	if piece.Problem != nil {
		d.startProblem = piece.Problem
	}
	if len(d.start) < peekSize && piece.Kind == frame.Part {
		return false
	}
	piece.Bytes = d.start
	piece.Problem = d.startProblem
	d.start = nil
	d.hasPeeked = piece.Kind == frame.Part
	d.event = a2a.Event{Piece: piece}
	d.readStart(piece.Bytes)
	if d.response.Redacts {
		d.classifyStart(piece.Bytes)
	}
	return true
}

// classifyStart gives the event the failure that its frame begins with, for whatever will stand in for that frame.
func (d *decoder) classifyStart(start []byte) {
	parent, _ := parentAtStart(d.response.Call, start)
	if stateAtStart(parent) != tree.Failed {
		return
	}
	status := protoedit.Message(startOf(parent, parentStatus))
	if !status.Valid() {
		status = protoedit.Message(nil).WithVarint(statusState, tree.Failed) // Its words go on past the start.
	}
	task := protoedit.Message(nil).WithString(parentID, d.event.TaskID).With(parentContextID, startOf(parent, parentContextID)).With(parentStatus, status)
	var read a2a.Event
	readParents(d.response, task, wholeMessage, &read, nil)
	d.event.Failures = read.Failures
	d.event.ContextID = read.ContextID
}

// readStart completes the event of a frame that cannot be read whole, from the start of that frame.
func (d *decoder) readStart(start []byte) {
	parent, isHealthy := parentAtStart(d.response.Call, start)
	state := stateAtStart(parent)
	d.event.IsFailing = !isHealthy && (state == 0 || state == tree.Failed)
	if d.event.TaskID == "" && state != 0 {
		d.event.TaskID = string(protoedit.Message(parent).Get(parentID))
	}
}

func stateAtStart(parent []byte) uint64 {
	return protoedit.Message(startOf(parent, parentStatus)).Varint(statusState)
}

// parentAtStart returns as much of a task or a status event as the start of a frame has.
// isHealthy says instead that the frame has something which cannot be a failure.
func parentAtStart(call *a2a.Call, start []byte) (parent []byte, isHealthy bool) {
	if len(start) < frame.GRPCHeaderSize {
		return nil, false
	}
	message := start[frame.GRPCHeaderSize:]
	if start[0] != 0 {
		zipped, err := gzip.NewReader(bytes.NewReader(message))
		if err != nil {
			return nil, false
		}
		message, _ = io.ReadAll(io.LimitReader(zipped, peekSize)) // Its end is missing.
	}
	switch operation := call.Operation; {
	case operation == a2a.List:
		return nil, false
	case operation == a2a.Get, operation == a2a.Cancel:
		return message, false
	case operation == a2a.Other:
		for _, parent := range [][]byte{message, startOf(message, responseTask), startOf(message, responseStatusUpdate)} {
			if stateAtStart(parent) == tree.Failed {
				return parent, false
			}
		}
		return nil, true
	case !operation.Sends() && operation != a2a.Subscribe:
		return nil, true
	case startOf(message, responseMessage) != nil, startOf(message, responseArtifactUpdate) != nil:
		return nil, true
	}
	return append(startOf(message, responseTask), startOf(message, responseStatusUpdate)...), false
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

// MayHideFailure implements [a2a.Dialect]. The decoder has looked at the start of a frame that it could not read.
func (Dialect) MayHideFailure([]byte, bool) (mayHide, isHealthy bool) { return false, false }
