// Package frame cuts a body into messages, and passes every other byte on as it
// came. It has one framer for each way of carrying messages: a JSON document,
// server-sent events and gRPC frames. It knows nothing of what they mean.
//
// Start with [Framer]. message.go has the buffering that the JSON framers share.
//
// A failed status is held with the rest of its task, where its id and metadata may be. Past max_buffer, the task is classified on what was seen. A list is held for up to 256 failed tasks.
package frame

import (
	"errors"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// HoldLimit is how much of a message is buffered before it starts to flow, when
// no retry needs it whole.
const HoldLimit = 256 << 10

// Allowance is how much of a message is buffered without counting toward max_memory.
// It fits one step of a message that flows, and a failure of ordinary length.
const Allowance = 128 << 10

// Why a message is passed on unread.
var (
	ErrTooLarge  = errors.New("larger than max_buffer")
	ErrEncoding  = errors.New("an encoding that cannot be read")
	ErrMalformed = errors.New("malformed gRPC message")
)

// Format is how a body carries its messages.
type Format uint8

// The formats. Opaque is a body that is not read at all.
const (
	Opaque Format = iota
	Document
	Events
	GRPC
)

// CarriesMany reports whether a body of this format can have more than one message.
func (f Format) CarriesMany() bool { return f != Opaque && f != Document }

// Limits bounds what a framer buffers.
type Limits struct {
	// Hold is how much of a JSON message is buffered before it starts to flow.
	Hold int
	// Max bounds what must be read whole: a gRPC message, or a value that an [Editor] waits on.
	Max int
	// Memory counts the buffers toward max_memory.
	Memory memory.Lease
}

// Kind says what a Piece is.
type Kind uint8

const (
	// Whole is one message.
	Whole Kind = iota
	// Filler lies between messages, like an SSE comment.
	Filler
	// Part is a stretch of a message that is too large to buffer, or cannot be read.
	Part
	// LastPart ends such a message.
	LastPart
)

// Piece is a stretch of the body, ready to be sent.
type Piece struct {
	Kind Kind
	// Bytes is valid until the next call to the framer.
	Bytes []byte
	// Changed says that a whole message was edited, or that one in parts may be.
	Changed bool
	// Problem is why some of the message could not be read.
	Problem error
}

// Ending is how a body stopped.
type Ending uint8

const (
	open Ending = iota
	// Clean is an end that HTTP's own framing confirms.
	Clean
	// Closed is an end without an error, which may yet be a dropped connection.
	Closed
	// Cut is a broken connection.
	Cut
)

// Remainder is what an ending did to the message in progress.
type Remainder uint8

const (
	// None means that every message was passed on.
	None Remainder = iota
	// Dropped means that half a message was discarded, so another can follow.
	Dropped
	// Torn means that half a message has been passed on.
	Torn
)

// Framer takes a body in writes of any size. After each Feed, and after End,
// call Next until it reports false.
type Framer interface {
	// Feed lends p to the framer until Next reports false.
	Feed(p []byte)
	End(how Ending)
	Next() (Piece, bool)
	// Remainder is known once Next has reported false after End.
	Remainder() Remainder
}

// input is what a framer has been fed and has not yet consumed.
type input struct {
	rest []byte
	// ending is open again once the end has been handled.
	ending    Ending
	remainder Remainder
}

// Feed implements [Framer].
func (in *input) Feed(p []byte) { in.rest = p }

// End implements [Framer].
func (in *input) End(how Ending) { in.ending = how }

// Remainder implements [Framer].
func (in *input) Remainder() Remainder { return in.remainder }

// take consumes n bytes.
func (in *input) take(n int) (p []byte) {
	p = in.rest[:n]
	in.rest = in.rest[n:]
	if len(in.rest) == 0 {
		in.rest = nil
	}
	return p
}

// takeEnding returns the ending once, and open at any other time.
func (in *input) takeEnding() (how Ending) {
	how = in.ending
	in.ending = open
	return how
}

// OpaqueFramer passes a body on unread. The zero value is ready.
type OpaqueFramer struct{ input }

// Next implements [Framer].
func (f *OpaqueFramer) Next() (Piece, bool) {
	if len(f.rest) > 0 {
		return Piece{Kind: Part, Bytes: f.take(len(f.rest))}, true
	}
	how := f.takeEnding()
	if how == Cut {
		f.remainder = Torn
	}
	return Piece{Kind: LastPart}, how == Clean || how == Closed
}
