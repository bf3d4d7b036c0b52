package follow

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

var seed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(seed, text) }

func combine(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

func statusKey(content *a2a.Content) uint64 {
	return combine(hash(content.Said), hash(content.Message.ID))
}

// seen is what a caller has been sent of its task, as counts and hashes.
type seen struct {
	options *Options
	// sentID is the id of the caller's own message, if the call is a send.
	sentID string
	// hasEvents says that there has been an event of any kind.
	hasEvents bool
	// status identifies the latest one, and phase is the furthest that any has come.
	status uint64
	phase  phase
	// isNotFinal says that the agent has sent that status as one after which the stream goes on.
	isNotFinal bool
	artifacts  artifacts
	messages   messages
}

// phase orders the states, so that a get which lags the stream takes no step back.
type phase uint8

const (
	submitted phase = iota
	working
	ended
)

func phaseOf(content *a2a.Content) phase {
	switch {
	case content.Submitted:
		return submitted
	case content.State.IsTerminal():
		return ended
	}
	return working
}

// newSeen returns a caller that has been sent nothing.
func newSeen(options *Options, call *a2a.Call) *seen {
	return &seen{options: options, sentID: call.MessageID, artifacts: artifacts{
		knowsAll: call.IsNewSend(), limit: options.MaxTask / minArtifactSize, memory: options.Memory.Lease(artifactsAllowance),
	}}
}

// release stops counting what is remembered toward max_memory.
func (s *seen) release() { s.artifacts.memory.Release() }

// newRun says that the events from now on are of another run of the task.
func (s *seen) newRun() {
	s.messages = messages{}
	s.artifacts.fromGets = false
	s.phase = min(s.phase, working)
}

// lose says that the caller has had an event which could not be read. Each artifact will be replaced.
func (s *seen) lose() {
	s.hasEvents = true
	s.messages.lost = true
	s.artifacts.forget()
}

// note records an event that the caller gets.
func (s *seen) note(event *a2a.Content) {
	switch event.Kind {
	case a2a.OtherContent:
		return
	case a2a.MessageContent:
		s.messages.noteSaid(event.Message, s.options.Progress)
	case a2a.TaskContent, a2a.StatusContent:
		s.noteStatus(event)
	}
	s.artifacts.note(event, s.hasEvents)
	s.hasEvents = true
}

func (s *seen) noteStatus(event *a2a.Content) {
	s.status = statusKey(event)
	s.phase = max(s.phase, phaseOf(event))
	s.isNotFinal = event.NotFinal
	s.messages.noteHistory(event)
	if event.State == a2a.Working {
		s.messages.noteSaid(event.Message, s.options.Progress)
	} else {
		s.messages.note(event.Message)
	}
}

// noteChunk is Note for an event that only appends more text, as the last one given to note did.
// It reports false for any other.
func (s *seen) noteChunk(message []byte) bool { return s.artifacts.noteChunk(message) }

// hasStatusOutput reports whether the caller has been sent status text of this run that is not progress.
func (s *seen) hasStatusOutput() bool { return s.messages.hasOutput }

// isEndedBy reports whether a task has come to an end that its stream should have told the caller of.
func (s *seen) isEndedBy(task *a2a.Content) bool {
	// A task that was continued may still show the question that the caller has just answered.
	return task.State.IsTerminal() || task.State == a2a.Waiting && statusKey(task) != s.status && !s.isAnswered(task)
}

// isAnswered reports whether the question in a task's status is followed by a message of the user's.
func (s *seen) isAnswered(task *a2a.Content) (answered bool) {
	// Where ids hold still, the same words under another id are a new question.
	goesByContent := s.sentID != ""
	for entry := range task.History {
		goesByContent = goesByContent && entry.ID != s.sentID
	}
	asked := false
	for entry := range task.History {
		if entry.FromUser {
			answered = asked
		} else if task.Message.Exists() && (keyOf(entry) == keyOf(task.Message) || goesByContent && isCopy(entry, task.Message)) {
			asked = true
			answered = false
		}
	}
	return answered
}

// missing returns the events that the caller lacks. Each must be noted before the next is asked for.
// It fails if no events can give the caller the task's whole answer.
func (s *seen) missing(task *a2a.Content) (iter.Seq[a2a.Update], error) {
	s.artifacts.fromGets = true
	if !s.hasEvents {
		return func(yield func(a2a.Update) bool) { yield(a2a.Update{Kind: a2a.TaskContent, Task: task}) }, nil
	}
	// Now that the stream is gone, the caller lacks as its last a status that was not final.
	isEnd := s.isEndedBy(task) || s.isNotFinal && task.State == a2a.Waiting && !s.isAnswered(task)
	claimsAnswer := isEnd && (task.State == a2a.Completed || task.State == a2a.Waiting)
	earlier, found := s.messages.after(task)
	hasGap := !found && s.messages.hasOutput
	hasAnswer := task.State == a2a.Completed && task.HasArtifacts() // Its statuses were then only remarks.
	switch {
	case s.artifacts.overflowed:
		return nil, errTooManyArtifacts
	case hasGap && claimsAnswer && !hasAnswer:
		return nil, errMissingOutput
	}
	// A status that only has the words of the last message may be its copy under another id. If not, a later get will tell.
	isAmongEarlier := slices.ContainsFunc(earlier, func(message a2a.Message) bool { return message.ID == task.Message.ID }) ||
		len(earlier) > 0 && isCopy(earlier[len(earlier)-1], task.Message)
	isNews := task.State == a2a.Working && !hasGap && phaseOf(task) >= s.phase &&
		statusKey(task) != s.status && !s.messages.wasSent(task.Message) && !isAmongEarlier
	return func(yield func(a2a.Update) bool) {
		for _, message := range earlier {
			if !yield(a2a.Update{Kind: a2a.StatusContent, Task: task, Earlier: message}) {
				return
			}
		}
		if task.State == a2a.Working || isEnd {
			for update := range s.artifacts.missing(task, isEnd, claimsAnswer) {
				if !yield(update) {
					return
				}
			}
		}
		if isEnd || isNews && (task.Message.Exists() || s.phase == submitted) {
			yield(a2a.Update{Kind: a2a.StatusContent, Task: task})
		}
	}, nil
}
