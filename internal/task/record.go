package task

import "time"

// Record is what is known of a task's runs. A task with none is its own first run, which is running.
type Record struct {
	// PublicID is the id that the caller knows, and CurrentID the agent's for the current run.
	PublicID  string `json:"public_id"`
	CurrentID string `json:"current_id"`
	// PublicContext is the context id that the caller knows, and CurrentContext the agent's id for the current run's context.
	PublicContext  string `json:"public_context,omitempty"`
	CurrentContext string `json:"current_context,omitempty"`
	// MessageID tells the task from a later one to which the agent gives the same id.
	MessageID string `json:"message_id,omitempty"`
	// Upstream took the current run.
	Upstream string `json:"upstream,omitempty"`

	// LostTo, unless empty, says that the upstream has lost the current run, and is a digest of the caller who may know.
	LostTo string `json:"lost_to,omitempty"`

	// HasReplied says that the last run has answered with a message. Its Ending is Lost, since that run has no task.
	HasReplied bool `json:"has_replied,omitempty"`

	// HasWorked says that a status has shown work, which the task may no longer show once it has failed.
	HasWorked bool `json:"has_worked,omitempty"`

	// Run numbers the current run, from 0 for the one whose id is public. Latest
	// numbers the last that was claimed, which may not have named a task.
	Run    int `json:"run,omitempty"`
	Latest int `json:"latest,omitempty"`

	Tally
	Phase  Phase  `json:"phase"`
	Ending Ending `json:"ending,omitempty"`
	// Due is when the wait ends or, while a run is starting, when its claim lapses. While the task is being inspected, Due is when its run failed.
	Due time.Time `json:"due,omitzero"`
	// AwaitedUntil, unless zero, says that only a stream can start the next run, and when that stream is taken for dead unless it renews this.
	AwaitedUntil time.Time `json:"awaited_until,omitzero"`
	// Claimant identifies the call that started the latest run.
	Claimant string `json:"claimant,omitempty"`

	// Stopper identifies each cancel or the like that is on its way to the agent, with spaces
	// between. Unless the agent has refused them all by StopBy, they end the recovery.
	Stopper string    `json:"stopper,omitempty"`
	StopBy  time.Time `json:"stop_by,omitzero"`

	// The [Ledger] sets these. Updated is zero if the record is not stored.
	Updated time.Time `json:"updated"`
	Expires time.Time `json:"expires,omitzero"`
}

// Tally is how much of its limits a send has used.
type Tally struct {
	// Attempts counts the times that it was sent, and Accepted those that may have started the agent and have failed.
	Attempts int           `json:"attempts"`
	Accepted int           `json:"accepted,omitempty"`
	Waited   time.Duration `json:"waited_ns,omitempty"`
	// WasUnexplained and WasStalled say that the one new run which each allows has been had.
	WasUnexplained bool `json:"was_unexplained,omitempty"`
	WasStalled     bool `json:"was_stalled,omitempty"`
	// Deadline, unless zero, is when the operator or the caller gives the task up.
	Deadline time.Time `json:"deadline,omitzero"`
}

// NewRecord returns the record of a task that has none.
func NewRecord(publicID string) Record {
	return Record{PublicID: publicID, CurrentID: publicID, Phase: Running}
}

// IsStored reports whether the record has come from a store.
func (r Record) IsStored() bool { return !r.Updated.IsZero() }

// Phase is where a task's latest attempt stands.
type Phase string

const (
	// Running says that CurrentID is the latest run, and is not known to have failed.
	Running Phase = "running"
	// Inspecting says that the run failed at Due, and that its whole task has yet to be read.
	Inspecting Phase = "inspecting"
	// Waiting says that the run failed, and the next is due at Due.
	Waiting Phase = "waiting"
	// Starting says that a run is being sent. Its claimant renews Due until the agent has answered.
	Starting Phase = "starting"
)

// Ending is why a task is not run again. It is empty until the recovery ends.
type Ending string

const (
	// Stopped allows no further run, and leaves the current one to end as it will.
	Stopped Ending = "stopped"
	// Failed says that the current run's failure is final.
	Failed Ending = "failed"
	// Canceled says that the task was canceled while it awaited a new run.
	Canceled Ending = "canceled"
	// Lost says that a new run may have started, and that its id is unknown.
	Lost Ending = "lost"
)

// IsFinal reports whether what callers are shown can no longer change.
func (e Ending) IsFinal() bool { return e != "" && e != Stopped }
