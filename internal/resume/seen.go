// Package resume finishes a stream that was cut. It keeps track of what the caller has
// been sent, and works out which events would bring it up to date with its task.
package resume

import (
	"hash/maphash"
	"iter"
	"regexp"
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

var seed = maphash.MakeSeed()

func hash(text string) uint64 { return maphash.String(seed, text) }

func combine(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }

// Options are a directive's settings for [Seen].
type Options struct {
	// Progress matches the operator's own progress texts.
	Progress []*regexp.Regexp
	// MaxTask is the size of the largest task that can be read, which bounds the artifacts worth remembering.
	MaxTask int
	Memory  *memory.Pool
}

// Seen is what a caller has been sent of its task, as counts and hashes.
type Seen struct {
	options *Options
	// hasEvents says that there has been an event of any kind.
	hasEvents bool
	// status identifies the latest one, and stage is the furthest that any has come.
	status uint64
	stage  stage
	// isNotFinal says that the agent has sent that status as one after which the stream goes on.
	isNotFinal bool
	artifacts  artifacts
	messages   messages
}

// stage orders the states, so that a get which lags the stream takes no step back.
type stage uint8

const (
	submitted stage = iota
	working
	ended
)

func stageOf(content *a2a.Content) stage {
	switch {
	case content.Submitted:
		return submitted
	case content.State.IsTerminal():
		return ended
	}
	return working
}

// NewSeen returns a caller that has been sent nothing. isNewTask says that the task has no artifacts yet.
func NewSeen(options *Options, isNewTask bool) *Seen {
	return &Seen{options: options, artifacts: artifacts{
		knowsAll: isNewTask, limit: options.MaxTask / minArtifactSize, memory: options.Memory.Lease(artifactsAllowance),
	}}
}

// Release stops counting what is remembered toward max_memory.
func (s *Seen) Release() { s.artifacts.memory.Release() }

// NewRun says that the events from now on are of another run of the task.
func (s *Seen) NewRun() {
	s.messages, s.artifacts.fromGets, s.stage = messages{}, false, min(s.stage, working)
}

// Lose says that the caller has had an event which could not be read. Each artifact will be replaced.
func (s *Seen) Lose() {
	s.hasEvents, s.messages.lost = true, true
	s.artifacts.forget()
}

// Note records an event that the caller gets.
func (s *Seen) Note(event *a2a.Content) {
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

func (s *Seen) noteStatus(event *a2a.Content) {
	s.status, s.stage, s.isNotFinal = hash(event.StatusKey), max(s.stage, stageOf(event)), event.NotFinal
	for entry := range event.History {
		s.messages.note(entry)
	}
	if event.State == a2a.Working {
		s.messages.noteSaid(event.Message, s.options.Progress)
	} else {
		s.messages.note(event.Message)
	}
}

// NoteChunk is Note for an event that only appends more text, as the last one given to Note did.
// It reports false for any other.
func (s *Seen) NoteChunk(message []byte) bool { return s.artifacts.noteChunk(message) }

// HasStatusOutput reports whether the caller has been sent status text of this run that is not progress.
func (s *Seen) HasStatusOutput() bool { return s.messages.hasOutput }

// IsEndedBy reports whether a task has come to an end that its stream should have told the caller of.
func (s *Seen) IsEndedBy(task *a2a.Content) bool {
	// A task that was continued may still show the question that the caller has just answered.
	return task.State.IsTerminal() || task.State == a2a.Waiting && hash(task.StatusKey) != s.status && !isAnswered(task)
}

// Missing returns the events that the caller lacks. Each must be noted before the next is asked for.
// It fails if no events can give the caller the task's whole answer.
func (s *Seen) Missing(task *a2a.Content) (iter.Seq[a2a.Update], error) {
	if s.artifacts.fromGets = true; !s.hasEvents {
		return func(yield func(a2a.Update) bool) { yield(a2a.Update{Kind: a2a.TaskContent, Task: task}) }, nil
	}
	// Now that the stream is gone, the caller lacks as its last a status that was not final.
	isEnd := s.IsEndedBy(task) || s.isNotFinal && task.State == a2a.Waiting && !isAnswered(task)
	claimsAnswer := isEnd && (task.State == a2a.Completed || task.State == a2a.Waiting)
	earlier, found := s.messages.after(task)
	hasGap := !found && s.messages.hasOutput
	hasAnswer := task.State == a2a.Completed && task.HasArtifacts() // Its statuses were then only remarks.
	switch {
	case s.artifacts.overflowed:
		return nil, ErrTooManyArtifacts
	case hasGap && claimsAnswer && !hasAnswer:
		return nil, ErrMissingOutput
	}
	isNews := task.State == a2a.Working && !hasGap && stageOf(task) >= s.stage &&
		hash(task.StatusKey) != s.status && !s.messages.wasSent(task.Message) &&
		!slices.ContainsFunc(earlier, func(message a2a.Message) bool { return message.ID == task.Message.ID })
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
		if isEnd || isNews && (task.Message.Exists() || s.stage == submitted) {
			yield(a2a.Update{Kind: a2a.StatusContent, Task: task})
		}
	}, nil
}
