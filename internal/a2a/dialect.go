// Package a2a describes calls and their responses in terms that do not depend on
// A2A's version or binding. Each binding is a [Dialect], in a package under wire.
//
// It also has the edits that more than one option makes, each written once over a [tree.Node].
// Start with [Call] and [Event], and then [ReadContent] and [Patch].
package a2a

import (
	"net/http"
	"net/url"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Dialect is one binding of A2A, in all its versions. It holds every method
// name, state, JSON path and field number that the binding has.
type Dialect interface {
	// Detect reads a request's line and headers. The call has no Operation if only its body can tell.
	Detect(r *http.Request) (call Call, ok bool)
	// ReadRequest returns a reader that completes the call from its body, or nil if the body adds nothing.
	ReadRequest(call Call, header http.Header, limits *frame.Limits) RequestReader
	// MessageJSON returns a whole send's message as JSON, in a form that is only for telling whether two are the same.
	MessageJSON(call *Call, body []byte, header http.Header, limits *frame.Limits) (string, error)
	// Prepare changes a request's headers so that the response can be read.
	Prepare(header http.Header)

	// Expects returns the format in which the caller expects a successful response.
	Expects(call *Call) frame.Format
	// FormatOf returns the format that a response has.
	FormatOf(status int, header http.Header) frame.Format
	// ReadResponse returns a decoder that reads a response's events and adds the class to each failure.
	ReadResponse(response *Response) Decoder
	// EditCard returns a whole response body with its card edited, or nil if there is no change.
	EditCard(call *Call, body []byte, header http.Header, limits *frame.Limits, editor CardEditor) ([]byte, error)

	// Parse returns the tree of one whole message of a response, as its decoder returned the message.
	Parse(response *Response, message []byte) (tree.Node, error)
	// Frame returns that message again, with an edited tree.
	Frame(response *Response, message []byte, root tree.Node) []byte
	// EditError changes an error of the agent's that has been read whole. In gRPC, a text that does not fit the trailers is left as it was.
	EditError(response *Response, event *Event, edit ErrorEdit)
	// ParseRequest and FrameRequest are the same for a request's whole body. The root is absent if the call needs no body and has none.
	ParseRequest(call *Call, body []byte, header http.Header) (tree.Node, error)
	FrameRequest(body []byte, root tree.Node) []byte
	// RetargetURL replaces the ids in a request's path and query.
	RetargetURL(call *Call, target url.URL, changes Retargeting) url.URL

	// EncodeUpdate returns an event of the proxy's own, framed for the call's stream.
	EncodeUpdate(call *Call, update Update) []byte
	// EncodeAnswer returns a task or a message as the answer to a send, or as an event of its stream.
	EncodeAnswer(call *Call, kind ContentKind, encoded string) []byte
	// Get returns a request that reads a task, with up to history of its messages, where a call to target would.
	Get(call *Call, target url.URL, taskID string, history int) OwnRequest
	// Cancel returns a request that cancels a task, where a call to target would.
	Cancel(call *Call, target url.URL, taskID string) OwnRequest
	// MayHideFailure reports whether some bytes that could not be read may be, or be part of, a failure.
	// wasHealthy is the isHealthy of the bytes before them in their message.
	MayHideFailure(unread []byte, wasHealthy bool) (mayHide, isHealthy bool)
	// EmptyTask returns the response to a get of a task that has only its ids, and is working.
	EmptyTask(call *Call, taskID, contextID string) []byte

	// Error encodes an error of the proxy's own.
	Error(call *Call, fault Fault) EncodedError
	// ErrorEvent returns the name that a server-sent event with an error needs, if any.
	ErrorEvent() string
	// ReportsCuts reports whether the caller of a stream is better served by an error of ours than by a cut connection.
	ReportsCuts(call *Call) bool
}

// ErrorEdit is a change to an error, in any binding.
type ErrorEdit struct {
	// Text returns what stands for the error's message.
	Text func(text string) string
	// Detail returns what stands for a member other than the message and the codes, as JSON, or "" to drop that member.
	// If Detail is nil, those members stay as they are, and so does a body that is no A2A error. If not, whatever cannot
	// be read is dropped, and a page of markup counts as an empty text.
	Detail func(name string, value jsonscan.Value) string
}

// RequestReader completes a [Call] from the request's body as it passes.
type RequestReader interface {
	Scan(p []byte)
	// Call returns the call as far as the body has told it.
	Call() (Call, Recognition)
	// Stop frees what the reader has besides memory. It may still be fed.
	Stop()
	// Close frees the reader, which must not be used again.
	Close()
}

// Recognition says whether a request is an A2A call.
type Recognition uint8

const (
	// Undecided means that the rest of the body will tell.
	Undecided Recognition = iota
	// Unlikely is Undecided after signs of another protocol.
	Unlikely
	// Recognised means that it is a call, and its Operation is known.
	Recognised
	// NotA2A means that it is not.
	NotA2A
)

// Decoder turns a response's body into events. After each Feed, and after End,
// call Next until it returns nil.
type Decoder interface {
	// Feed lends p to the decoder until Next returns nil.
	Feed(p []byte)
	// End says how the body stopped. The decoder may add a class to the trailers.
	End(how frame.Ending, trailers http.Header)
	// Next returns an event that is valid until the next call.
	Next() *Event
	// StopHolding passes on what is buffered of a document, and the rest as it comes.
	StopHolding()
	// Remainder says what End did to the message in progress.
	Remainder() frame.Remainder
	// Close frees the decoder, which must not be used again.
	Close()
}

// ChunkDecoder is a [Decoder] that knows a stream's commonest event without decoding it.
type ChunkDecoder interface {
	// IsChunk reports whether p is exactly one event that would decode as the one before
	// did, to an artifact update that needs no edit. If so, p need not be fed.
	IsChunk(p []byte) bool
}

// CardEditor edits a card in either encoding. Each method returns nil for no change.
type CardEditor interface {
	EditJSON(card []byte) []byte
	EditProto(card []byte, version Version) []byte
}

// EncodedError is a [Fault] in a dialect's encoding.
type EncodedError struct {
	// Status is the HTTP status to send it under, if none has been sent.
	Status int
	// Body is one line of JSON. gRPC has Trailers instead.
	Body     []byte
	Trailers http.Header
}

// Unread is the [Decoder] for a response that passes as it is. The zero value is ready.
type Unread struct {
	frame.OpaqueFramer
	event Event
}

// End implements [Decoder].
func (d *Unread) End(how frame.Ending, _ http.Header) { d.OpaqueFramer.End(how) }

// Next implements [Decoder].
func (d *Unread) Next() *Event {
	piece, ok := d.OpaqueFramer.Next()
	if !ok {
		return nil
	}
	d.event = Event{Piece: piece}
	return &d.event
}

// StopHolding implements [Decoder].
func (*Unread) StopHolding() {}

// Close implements [Decoder].
func (*Unread) Close() {}
