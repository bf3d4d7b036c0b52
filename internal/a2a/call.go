package a2a

import (
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
)

// Operation is what a call asks for. Its value is a metric label.
type Operation string

// The operations.
const (
	Send             Operation = "send"
	Stream           Operation = "stream"
	Get              Operation = "get"
	List             Operation = "list"
	Cancel           Operation = "cancel"
	Subscribe        Operation = "subscribe"
	PublicCard       Operation = "card"
	ExtendedCard     Operation = "extended_card"
	ReadPushConfig   Operation = "read_push_config"
	ChangePushConfig Operation = "change_push_config"
	Notification     Operation = "push"
	// Other is a method that we do not know, such as a later version's. It may do anything, and its response may have any shape.
	Other Operation = "other"
)

// Sends reports whether the operation gives the agent work to do.
func (o Operation) Sends() bool { return o == Send || o == Stream }

// Streams reports whether the caller expects a stream.
func (o Operation) Streams() bool { return o == Stream || o == Subscribe }

// ReturnsCard reports whether a successful response is an agent card.
func (o Operation) ReturnsCard() bool { return o == PublicCard || o == ExtendedCard }

// Repeatable reports whether a second such call changes nothing more than the first.
func (o Operation) Repeatable() bool { return !o.Sends() && o != ChangePushConfig && o != Other }

// MayShowManyTasks reports whether one response may be about more than one task.
func (o Operation) MayShowManyTasks() bool { return o == List || o == Other }

// Call is what a request says about itself.
type Call struct {
	// Dialect is as the request's line and headers suggest, until the body has said otherwise.
	Dialect Dialect
	Version Version
	// StatedVersion is the one that the request states, if any.
	StatedVersion StatedVersion
	// Operation is empty until the body has told it, if the path has not.
	Operation Operation
	// Method is the route as the dialect names it, where Operation does not tell all that the dialect needs.
	Method string
	// TaskID is the task that the request names, if any.
	TaskID string
	// MessageID is the id of a send's message, and ContextID the context that a send or a list names. Each is empty if the id is very long.
	MessageID, ContextID string
	// NamesContext says that a send's message joins a conversation.
	NamesContext bool
	// References are the first 16 tasks that a send's message refers to.
	References []string
	// Tenant is the one that the request's body names, if any.
	Tenant string
	// TenantPath is the start of a send's path, if that may name the tenant instead.
	TenantPath string
	// HasKey says that a send has an idempotency key. Key is that, if it is a string and could be read.
	HasKey bool
	Key    string
	// HasPush says that a send has a push config, or may have one where it could not be read.
	HasPush bool
	// SeeksToEnd asks for HasKey and HasPush even if the request is too large to read.
	SeeksToEnd bool
	// ReturnsAtOnce says that a send does not wait for its task's end.
	ReturnsAtOnce bool
	// Bound says that a send names a task or carries a push notification config.
	Bound bool
	// TrimsHistory says that a send sets historyLength, so its answer may not show all that the agent did.
	TrimsHistory  bool
	HistoryLength int
	// ReadsStatusOnly says that the call activates [RenewalOnlyURI], so that a get is answered without history or artifacts.
	ReadsStatusOnly bool
	// Ambiguous says that the request is malformed or repeats a member that
	// matters, so the agent may read it otherwise.
	Ambiguous bool
	// Timeout is how long the caller says that it will wait for this call, or zero.
	Timeout time.Duration
	// Remaining is how long its message says that the task may take, or zero.
	Remaining time.Duration
	// IsMetered says that its message grants the task a budget, which a second run would spend again.
	IsMetered bool
	// Guessed says that the path, such as /api/tasks/42, may be another API's.
	Guessed bool

	// RequestID is the JSON-RPC id, as it was written.
	RequestID string

	// activatedIn says which of extensionHeaders list the extension.
	activatedIn [len(extensionHeaders)]bool
}

// Own returns a get or a cancel that the proxy makes for this call's caller. A get asks for history messages.
func (c *Call) Own(operation Operation, taskID string, history int) *Call {
	return &Call{
		Dialect: c.Dialect, Version: c.Version, StatedVersion: c.StatedVersion, Operation: operation, TaskID: taskID,
		MessageID: c.MessageID, HistoryLength: history, RequestID: c.RequestID, activatedIn: c.activatedIn,
	}
}

// IsNewSend reports whether the call starts a task of its own, which nothing but its response is tied to.
func (c *Call) IsNewSend() bool { return c.Operation.Sends() && !c.Bound }

// MayStream reports whether the caller expects a stream, or has yet to say what it expects.
func (c *Call) MayStream() bool { return c.Operation == "" || c.Operation.Streams() }

// WithUnknownMethod returns what can be said of a call that states its version, and has no method that we know.
func (c *Call) WithUnknownMethod() Call {
	return Call{
		Dialect: c.Dialect, Version: c.StatedVersion.Family(), StatedVersion: c.StatedVersion, Operation: Other,
		RequestID: c.RequestID, Guessed: true, activatedIn: c.activatedIn,
	}
}

const maxReferences = 16

// AddReference adds a task to References, if there is room.
func (c *Call) AddReference(id []byte) {
	if len(id) > 0 && len(c.References) < maxReferences {
		c.References = append(c.References, string(id))
	}
}

var extensionHeaders = [...]string{"A2a-Extensions", "X-A2a-Extensions"}

// RenewalOnlyURI is a2a-rust's extension for a get that asks only for a task's ids and status.
const RenewalOnlyURI = "https://a2a-rust.com/extensions/lease/v1/renewal-only"

// AskForWholeTask takes [RenewalOnlyURI] out of a request's headers.
func AskForWholeTask(header http.Header) {
	for _, name := range extensionHeaders {
		httpmsg.RemoveFromList(header, name, RenewalOnlyURI)
	}
}

// ReadActivation notes the extensions that a request's headers list.
func (c *Call) ReadActivation(header http.Header) {
	for i, name := range extensionHeaders {
		c.activatedIn[i] = lists(header[name], classify.URI)
		c.ReadsStatusOnly = c.ReadsStatusOnly || lists(header[name], RenewalOnlyURI)
	}
}

// Activate lists the extension in a request's headers.
func Activate(header http.Header) {
	for _, name := range extensionHeaders {
		header.Set(name, classify.URI)
	}
}

// Activated reports whether the caller asked for the extension.
func (c *Call) Activated() bool { return c.activatedIn != [len(extensionHeaders)]bool{} }

// ActivationHeaders returns the names of the headers in which it did.
func (c *Call) ActivationHeaders() (names []string) {
	for i, name := range extensionHeaders {
		if c.activatedIn[i] {
			names = append(names, name)
		}
	}
	return names
}

// EchoActivation lists the extension in each header in which the caller did.
func (c *Call) EchoActivation(response http.Header) {
	for i, name := range extensionHeaders {
		if !c.activatedIn[i] || lists(response[name], classify.URI) {
			continue
		}
		// One line, because some clients read only the first.
		list := classify.URI
		if others := strings.Join(response[name], ", "); others != "" {
			list = others + ", " + list
		}
		response.Set(name, list)
	}
}

// Effect says what sending the call again would do.
func (c *Call) Effect(idempotent bool) classify.Effect {
	switch {
	case c.Operation.Repeatable():
		return classify.NoEffect
	case idempotent:
		return classify.RunsAgainHarmlessly
	}
	return classify.RunsAgain
}

// Patience returns the shorter of Timeout and Remaining, or zero if the caller has stated neither.
func (c *Call) Patience() time.Duration {
	if c.Timeout == 0 || c.Remaining == 0 {
		return max(c.Timeout, c.Remaining)
	}
	return min(c.Timeout, c.Remaining)
}

// lists compares exactly, since an extension is named by a URI.
func lists(lines []string, extension string) bool {
	for _, line := range lines {
		for uri := range strings.SplitSeq(line, ",") {
			if strings.TrimSpace(uri) == extension {
				return true
			}
		}
	}
	return false
}

// Under this key, a message's metadata may say how long its caller will wait, and what else the task may use.
const (
	BudgetKey       = "a2a-rust.com/budget"
	RemainingMember = "remainingMs"
	MetersMember    = "meters"
)

// ReadRemaining takes the value of [RemainingMember].
func (c *Call) ReadRemaining(milliseconds gjson.Result) {
	isNumber := milliseconds.Type == gjson.Number ||
		milliseconds.Str != "" && strings.Trim(milliseconds.Str, "0123456789") == ""
	if isNumber {
		c.Remaining = max(1, time.Duration(max(0, min(milliseconds.Float(), math.MaxInt32))*float64(time.Millisecond)))
	}
}
