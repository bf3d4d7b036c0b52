package provider

import (
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// format is one provider's wire format.
type format interface {
	isToolResult(message string) bool
	// rejection returns the error response for a fault, if the provider reports it as one.
	rejection(Fault) (rejection, bool)
	document(turn) string
	stream(turn) eventStream
}

type rejection struct {
	status int
	body   string
}

// eventStream is a streamed answer, with one event in words for each word.
type eventStream struct {
	opening string
	words   []string
	closing string
}

// turn is one answer of the model.
type turn struct {
	fault Fault
	// toolArguments is a JSON object if the model calls a tool.
	toolName, toolArguments string
}

func (t turn) callsTool() bool { return t.toolArguments != "" }

func (t turn) words() []string {
	words := strings.SplitAfter(Answer, " ")
	switch {
	case t.callsTool(), t.fault == SafetyStop, t.fault == ContentFilter:
		return nil
	case t.fault == TokenLimit:
		return words[:2]
	}
	return words
}

func (t turn) text() string { return strings.Join(t.words(), "") }

// stopReasons are a provider's names for why an answer ends.
type stopReasons struct{ done, tool, safety, tokens string }

func (t turn) stopReason(names stopReasons) string {
	switch {
	case t.callsTool():
		return names.tool
	case t.fault == SafetyStop:
		return names.safety
	case t.fault == TokenLimit:
		return names.tokens
	}
	return names.done
}

// newID returns an id. LangChain takes two messages with one id for the same message.
func newID(prefix string) string { return prefix + rand.Text() }

const gatewayPage = "<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body>\r\n<center><h1>502 Bad Gateway</h1></center>\r\n</body>\r\n</html>\r\n"

func respond(w http.ResponseWriter, r *http.Request, api format, answer turn, streamed bool, pause time.Duration) {
	w.Header().Set("Content-Type", "application/json")
	rejected, isRejected := api.rejection(answer.fault)
	switch {
	case isRejected:
		w.WriteHeader(rejected.status)
		send(w, rejected.body)
	case answer.fault == BadGateway:
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusBadGateway)
		send(w, gatewayPage)
	case answer.fault == Reset:
		reset(w)
	case streamed:
		w.Header().Set("Content-Type", "text/event-stream")
		events := api.stream(answer)
		send(w, events.opening)
		for i, word := range events.words {
			if i > 0 {
				wait(r, pause)
			}
			if i == 2 && answer.fault == Cut {
				panic(http.ErrAbortHandler)
			}
			send(w, word)
		}
		send(w, events.closing)
	default:
		wait(r, pause*time.Duration(len(answer.words())-1))
		body := api.document(answer)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if answer.fault == Cut {
			send(w, body[:len(body)/2])
			panic(http.ErrAbortHandler)
		}
		send(w, body)
	}
}

// send ignores errors, which mean that the agent has disconnected.
func send(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func wait(r *http.Request, pause time.Duration) {
	select {
	case <-time.After(pause):
	case <-r.Context().Done():
	}
}

// reset closes the connection with a TCP reset.
func reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err) // The server speaks only HTTP/1.
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
