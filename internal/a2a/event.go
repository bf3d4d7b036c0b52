package a2a

import (
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
)

// Event is one message of a response, or a stretch of a large one, and what it says.
type Event struct {
	// Piece has the bytes to send, with the class added to each failure.
	frame.Piece
	TaskID string
	// ContextID is the agent's id for the context. It is sure to be set only if the response renames ids, or has WatchContext.
	ContextID string
	Progress  Progress
	// State is that of the event's task or status. In a list, Ended has the tasks whose state is terminal instead.
	State State
	Ended []EndedTask
	// Output is an artifact, or an agent's message other than the failure.
	Output bool
	// StatusOnly says that the event has the shape of a status update: a working status with a message, a taskId and no id.
	StatusOnly bool
	// NotFinal says that the event's state is an end, but that it says that the stream goes on.
	NotFinal bool
	Failures []Failure
	// IsFailing says that a message which flows, or has a problem, has shown itself to be a failure.
	IsFailing bool
	// Trailers hold the failure, if it is a gRPC status.
	Trailers http.Header
	// FaultStatus, unless zero, says that the event has no bytes and stands for an
	// error of the proxy's own: its one failure, under this HTTP status.
	FaultStatus int
}

// EndedTask is a task in a list.
type EndedTask struct {
	ID    string
	State State
}

// maxEnded bounds the memory that a list of tiny tasks can take. The specification allows 100 tasks on a page.
const maxEnded = 1000

// NoteState takes the state of a task or a status in a call's response.
func (e *Event) NoteState(call *Call, taskID []byte, state State) {
	switch {
	case call.Operation != List:
		e.State = state
	case state.IsTerminal() && len(e.Ended) < maxEnded:
		e.Ended = append(e.Ended, EndedTask{string(taskID), state})
	}
}

// Progress is how far a message says that the call has come.
type Progress uint8

const (
	// Unstated is a message with no state, such as an artifact.
	Unstated Progress = iota
	// Running is a task that is submitted or working.
	Running
	// Replied is a message from the agent, which ends a call that has no task.
	Replied
	// Interrupted is a task that waits for its caller.
	Interrupted
	// Settled is a terminal state, or an error.
	Settled
)

// After returns how far a stream has come once it has had one more event.
// continuing says that the call continues a task.
func (p Progress) After(event *Event, continuing bool) Progress {
	switch {
	case event.Progress == Interrupted && p == Unstated && continuing:
		return Running // It is the task as it was before this call.
	case event.Progress == Running, event.Progress > Replied, p == Unstated:
		return event.Progress
	case p == Interrupted && event.Output:
		return Running
	}
	return p
}

// Done reports whether nothing more need come.
func (p Progress) Done() bool { return p >= Replied }

// State is a task's state, as far as it matters here.
type State uint8

// The states. Working includes submitted, and Waiting is for input or authentication.
const (
	NoState State = iota
	Working
	Failed
	Waiting
	Completed
	Canceled
	Rejected
)

// StateOf reads the TaskState enum, whose numbers all versions share.
func StateOf(number uint64) State {
	switch number {
	case tree.Completed:
		return Completed
	case tree.Failed:
		return Failed
	case tree.Canceled:
		return Canceled
	case tree.InputRequired, tree.AuthRequired:
		return Waiting
	case tree.Rejected:
		return Rejected
	}
	return Working
}

// Number is the reverse of [StateOf], for the states that the proxy writes: working, completed, failed and canceled.
func (s State) Number() uint64 {
	switch s {
	case Completed:
		return tree.Completed
	case Failed:
		return tree.Failed
	case Canceled:
		return tree.Canceled
	}
	return tree.Working
}

// Progress returns how far a task in this state has come.
func (s State) Progress() Progress {
	switch s {
	case Working:
		return Running
	case Waiting:
		return Interrupted
	}
	return Settled
}

// IsTerminal reports whether a task in this state will never change again.
func (s State) IsTerminal() bool { return s != NoState && s.Progress() == Settled }

// AgentMessages remembers enough of a history to tell whether the agent said
// anything but its failure, which some SDKs repeat there.
type AgentMessages struct {
	firstID string
	count   int
	differ  bool
}

// Add notes a message of the agent's by its id.
func (m *AgentMessages) Add(id []byte) {
	m.count++
	if m.count == 1 {
		m.firstID = string(id)
	}
	m.differ = m.differ || m.firstID != string(id)
}

// Besides reports whether there is a message other than the failure.
func (m *AgentMessages) Besides(failureID string) bool {
	return m.count > 0 && (m.differ || m.firstID == "" || m.firstID != failureID)
}

// Failure returns the event's first failure, or nil.
func (e *Event) Failure() *Failure {
	if len(e.Failures) == 0 {
		return nil
	}
	return &e.Failures[0]
}

// Error returns the error that the event is, or nil.
func (e *Event) Error() *Failure {
	if len(e.Failures) > 0 && e.Failures[0].IsError {
		return &e.Failures[0]
	}
	return nil
}
