// Package recovery decides when a task is run again, and sees that through.
//
// [Step] is the state machine, and the only code that changes a record. A [Supervisor] performs
// its effects: through a [Series] for the runs that a call makes itself, and through a [Task] for a
// call about a task that exists. A [Gate] paces the new runs. None of them knows HTTP or Caddy.
//
// It promises that a run is sent only after its claim has been stored. Start with [Step], and then effects.go.
//
// # What gets a record
//
// A task gets one when it is first read as failed, shows work in a working status, gives a subscriber or a streamed repeat output, or is
// canceled, continued or given a push config. With idempotent and no secret, a task also gets one if it ends on a Caddy that lacks its
// send, so that it is never taken for lost. Each new task clears any record under its ids, since agents may reuse them.
//
// If a record cannot be read, another run may have followed a failure that is transient or gives no cause, a task that is not found, or,
// with stall and idempotent, a canceled task. Only those answers become unknown-run.
//
// # Time
//
// A polled task's max_wait counts from its failed status's timestamp, or else from when this Caddy last saw the run alive. The gate counts a run as healthy
// once it makes output, or lasts longer than recent failures took. A message that names a context has only one more run to use. So after five
// failures in a row, such messages go only when no other task can: one at a time, up to 10 s apart.
//
// # When the store fails
//
// If a record cannot be written, no run starts, and a get is answered with unknown-run, as is a stream after max_wait. If a new run cannot be recorded, its
// stream is delayed by at most 30 s at its start and at its end, the write is tried for 10 minutes, and a get may meanwhile show run-lost. If an end cannot be
// recorded, the answer passes, and with idempotent the task may be run again if it is then lost. A send that cannot be stored is saved in memory.
package recovery

import (
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/task"
	"github.com/a2a-failure/caddy-a2a-failure/retry"
)

// EventKind says what has happened to a task.
type EventKind uint8

const (
	// RunFailed says that a run has failed. It is fed again until the output asks for nothing more.
	RunFailed EventKind = iota
	// StillStarting says that the agent has yet to answer a new run.
	StillStarting
	// RunStarted says that a new run has named its task.
	RunStarted
	// RunFinished says that a run has ended other than by failing, or waits for input.
	RunFinished
	// OutputDelivered says that a subscriber or a streamed repeat is being sent a run's output.
	OutputDelivered
	// StreamClosed says that the stream which runs the task again is gone.
	StreamClosed
	// StopAsked says that a cancel, a push config or a send that continues the task is about to go to the agent.
	StopAsked
	// StopRefused says that the agent has not taken that call.
	StopRefused
	// StopAnswered says that it has.
	StopAnswered
	// TaskCreated says that the agent has given the id to a new task.
	TaskCreated
	// OperatorStopped says that an operator has ended the recovery.
	OperatorStopped
	// WorkSeen says that a working status has had a tool call, or text other than progress.
	WorkSeen
	// StillWaiting says that the stream which will start the next run is open.
	StillWaiting
	// RunReplied says that a new run has answered with a message, and not with a task.
	RunReplied
)

// Event is one thing that has happened to a task.
type Event struct {
	Kind EventKind
	// Run is the run that it is about, as [task.Record] numbers them.
	Run int
	// By identifies the call that reports it.
	By string
	// Where is set by RunStarted, RunReplied and TaskCreated, and by a RunFailed that knows.
	Where Location
	// Failure is set for RunFailed. For StopAnswered it is set if the current run has failed.
	Failure Failure
	// Reply is set for RunReplied.
	Reply *task.Reply
	// HasWorked says that the answer which started a run shows work already.
	HasWorked bool
	// Began is when a run that has failed did, if that is known.
	Began time.Time
	// Origin is nil unless the call has the send, and so could run the task again.
	Origin *Origin

	// IsFromStream says that the call is the task's own stream, so that no other call has the send.
	IsFromStream bool
	// Admitted says that the [Gate] lets a new run start.
	Admitted bool
	// StreamIsOpen says that this process has the task's own stream, which will see the failure too.
	StreamIsOpen bool
	// Yielded says that such a stream on another replica has had the time to record the failure.
	Yielded bool
	// IsCancel says that the stop is a cancel.
	IsCancel bool
	// PublicContext is the one that a new task's caller has named, if the agent knows it by another id.
	PublicContext string
}

// Location is a run as the agent knows it.
type Location struct{ TaskID, ContextID, Upstream string }

// Failure is how a run has failed.
type Failure struct {
	Verdict classify.Verdict
	// At is when, or zero for now.
	At   time.Time
	Work retry.Work
	// Obstacle, unless empty, is why this call cannot send again.
	Obstacle retry.Reason
	// RetryReason, unless empty, is why the operator wants a new run although the failure is not transient.
	RetryReason retry.Reason
	// IsWordless says that the task gives no cause. Its stream may have given one.
	IsWordless bool
	// IsRefusal says that the agent turned the send down, and started nothing.
	IsRefusal bool
	// IsContinued says that the task has had a second message from its user.
	IsContinued bool
	// TaskIsGone says that the upstream which took the run no longer has its task.
	TaskIsGone bool
	// LostTo is set if a poll has found the task lost. It goes into the [task.Record].
	LostTo string
}

// IsRetryable reports whether the failure is of a kind that a new run may follow.
func (f *Failure) IsRetryable() bool { return f.Verdict.Class.Retryable() || f.RetryReason != "" }

// IsPermanent reports whether no call can have taken the failure for one that will pass.
func (f *Failure) IsPermanent() bool { return !f.IsRetryable() && !f.IsWordless }

// Origin is the call that started a task.
type Origin struct {
	Kind         retry.Kind
	MessageID    string
	ContextID    string
	NamesContext bool
	IsMetered    bool
	// IsPlain says that the send is only retried, and never waits out an outage.
	IsPlain bool
	// Tally is as of the run whose id is public.
	Tally task.Tally
}

// Show is what a caller is to be shown of a run that has failed.
type Show uint8

const (
	// AsItIs is for an event that is no failure.
	AsItIs Show = iota
	// ShowWorking hides the failure, since a new run is awaited or has replaced this one.
	ShowWorking
	// ShowFailure is final.
	ShowFailure
	// ShowEarlierFailure is the failure of the run before, since the agent has refused this one.
	ShowEarlierFailure
	// ShowCanceled is final.
	ShowCanceled
	// ShowLost is an internal failure whose outcome is unknown.
	ShowLost
	// ShowReply is a completed task with the message that has answered a new run.
	ShowReply
)

// Effect is what the call that reported an event is to do next.
type Effect uint8

// The effects. After any but Nothing and Start, the event is fed again.
const (
	Nothing Effect = iota
	// Inspect reads the whole task, for [Failure.Work].
	Inspect
	// Yield gives a stream on another replica a moment.
	Yield
	// Wait lasts until the record's Due, or until another call has moved the task on.
	Wait
	// AskGate sets [Event.Admitted] if the gate allows.
	AskGate
	// Start sends the new run.
	Start
)

// Result is how a recovery ended. Its value is a metric label.
type Result string

// The results. ResultStopped is by a cancel, a push config, a send that continues the task, or a caller that left.
const (
	ResultSuccess Result = "success"
	ResultFailure Result = "failure"
	ResultStopped Result = "stopped"
)

// Output is what follows from an event.
type Output struct {
	Show Show
	Do   Effect
	// IsStale says that the event was about a run that has been replaced, and was dropped.
	IsStale bool
	// IsJudged says that this step has taken up a run's failure.
	IsJudged bool
	// Decision has a Reason if this step decided for or against a new run.
	Decision retry.Decision
	// Result is set by the step that ends a recovery.
	Result Result
}
