package frame

import (
	"encoding/binary"
	"math"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// A gRPC frame starts with a compression flag and a length.
const (
	GRPCHeaderSize = 5
	plainFlag      = 0
	compressedFlag = 1
)

// GRPCStatus is the trailer that ends a gRPC response. In an error with no body it is a header.
const GRPCStatus = "Grpc-Status"

// GRPCPushback comes with an error's status, and says whether and when the call may be repeated.
const GRPCPushback = "Grpc-Retry-Pushback-Ms"

// GRPCStatusHeaders are all that hold a call's status.
var GRPCStatusHeaders = []string{GRPCStatus, "Grpc-Message", "Grpc-Status-Details-Bin", GRPCPushback}

// GRPCFramer frames gRPC messages. An edit changes the length that precedes a
// message, so a message is either buffered whole or not read.
type GRPCFramer struct {
	input
	Limits *Limits

	buffered []byte
	// passing is how many more bytes go on unread.
	passing int64
}

// Next implements [Framer]. A Whole piece is one frame, for [GRPCMessage].
func (f *GRPCFramer) Next() (Piece, bool) {
	if f.buffered == nil {
		f.Limits.Memory.Release()
	}
	for len(f.rest) > 0 {
		if f.passing > 0 {
			return f.pass(), true
		}
		if piece, ok := f.collect(); ok {
			piece.Bytes = f.buffered
			f.buffered = nil
			return piece, true
		}
	}
	switch how := f.takeEnding(); {
	case (how == Cut || how == Closed) && f.passing > 0:
		f.remainder = Torn
	case how == open, len(f.buffered) == 0:
	case how == Cut, how == Closed:
		f.remainder = Dropped
	default:
		return Piece{Kind: LastPart, Bytes: f.buffered, Problem: ErrMalformed}, true
	}
	return Piece{}, false
}

func (f *GRPCFramer) pass() Piece {
	piece := Piece{Kind: Part, Bytes: f.take(int(min(int64(len(f.rest)), f.passing)))}
	f.passing -= int64(len(piece.Bytes))
	if f.passing == 0 {
		piece.Kind = LastPart
	}
	return piece
}

// collect buffers more of a frame, and reports whether what is buffered is to be passed on.
func (f *GRPCFramer) collect() (Piece, bool) {
	if !f.fill(GRPCHeaderSize) {
		return Piece{}, false
	}
	size := GRPCHeaderSize + int64(binary.BigEndian.Uint32(f.buffered[1:]))
	problem := ErrTooLarge
	switch {
	case f.buffered[0] > compressedFlag:
		size = math.MaxInt64
		problem = ErrMalformed
	case size-GRPCHeaderSize > int64(f.Limits.Max):
	case f.grow(int(size)):
		return Piece{Kind: Whole}, f.fill(int(size))
	default:
		problem = memory.ErrSpent
	}
	f.passing = size - int64(len(f.buffered))
	return Piece{Kind: Part, Problem: problem}, true
}

// grow makes room for the input that belongs to the frame, if max_memory allows it.
func (f *GRPCFramer) grow(frameSize int) bool {
	need := min(len(f.buffered)+len(f.rest), frameSize)
	if need <= cap(f.buffered) {
		return true
	}
	size := min(2*need, frameSize)
	if !f.Limits.Memory.Resize(size) {
		return false
	}
	f.buffered = append(make([]byte, 0, size), f.buffered...)
	return true
}

// fill moves input to the buffer, and reports whether that has reached size.
func (f *GRPCFramer) fill(size int) bool {
	f.buffered = append(f.buffered, f.take(min(len(f.rest), max(0, size-len(f.buffered))))...)
	return len(f.buffered) >= size
}

// GRPCFrame returns an uncompressed frame. Compression is chosen message by message, so any stream may have one.
func GRPCFrame(message []byte) []byte {
	frame := append(make([]byte, 0, GRPCHeaderSize+len(message)), plainFlag)
	return append(binary.BigEndian.AppendUint32(frame, uint32(len(message))), message...) //nolint:gosec // max_buffer is at most 1 GiB.
}

// GRPCMessage returns the message in exactly one frame, decompressed up to limits.Max.
// limits.Memory grows to cover the frame and the decompressed message.
func GRPCMessage(frame []byte, encoding string, limits *Limits) ([]byte, error) {
	if len(frame) < GRPCHeaderSize || frame[0] > compressedFlag ||
		int64(binary.BigEndian.Uint32(frame[1:])) != int64(len(frame)-GRPCHeaderSize) {
		return nil, ErrMalformed
	}
	if frame[0] == plainFlag {
		return frame[GRPCHeaderSize:], nil
	}
	if encoding != "gzip" {
		return nil, ErrEncoding
	}
	return Gunzipped(frame[GRPCHeaderSize:], limits)
}
