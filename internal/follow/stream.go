package follow

import (
	"cmp"
	"regexp"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Options are a directive's settings for the streams that it follows.
type Options struct {
	// Patience is how long a task may stand still, or be out of reach, before its stream is given up.
	Patience time.Duration
	// OutwaitsSilence says that a working task is followed however long it stands still, because another limit bounds the wait.
	OutwaitsSilence bool
	// Progress matches the operator's own progress texts.
	Progress []*regexp.Regexp
	// MaxTask is the size of the largest task that can be read, which bounds the artifacts worth remembering.
	MaxTask int
	Memory  *memory.Pool
}

// PlainPatience stands in for resume's patience where that option is off.
const PlainPatience = time.Minute

// Keep-alives stop after this many times the patience, so that the caller's own timeout can end a stream that is stuck.
const keepAlivePatiences = 10

// KeepAliveUntil returns how long a caller gets keep-alives if its agent has been silent since a time.
func (o *Options) KeepAliveUntil(silentSince time.Time) time.Time {
	if o.OutwaitsSilence {
		return stage.Forever
	}
	return silentSince.Add(keepAlivePatiences * o.Patience)
}

// maxUnreadStatus is small enough not to count toward max_memory.
const maxUnreadStatus = 2 << 10

// Stream keeps track of what a stream's caller has been sent. It lasts over the runs of the caller's task.
type Stream struct {
	// Summary has what the events of the current run have said.
	stage.Summary
	// SilentSince is when the current run began, or last sent an event. IsMidEvent says that the run last sent only a part of an event.
	SilentSince time.Time
	IsMidEvent  bool

	// hasHiddenWork says that the current run has done something which its gets may not show.
	hasHiddenWork bool

	options *Options
	seen    *seen
	// unreadStatus is the latest status update if seen has not noted that update, and otherwise has no bytes.
	unreadStatus stage.Event
}

// NewStream returns the stream of a caller who has been sent nothing.
func NewStream(options *Options, call *a2a.Call) *Stream {
	return &Stream{options: options, seen: newSeen(options, call), SilentSince: time.Now()}
}

// StreamOf returns the stream that a response has been noted in, or nil. response may be nil.
func StreamOf(response *stage.Response) *Stream {
	if response == nil {
		return nil
	}
	return stage.FindNote[Stream](&response.Notes)
}

// Attach lets [StreamOf] find the stream from a response.
func (s *Stream) Attach(response *stage.Response) {
	if StreamOf(response) == nil {
		stage.AddNote(&response.Notes, s)
	}
}

// NewRun says that the events from now on are of another run of the task.
func (s *Stream) NewRun() {
	s.Summary = stage.Summary{}
	s.hasHiddenWork = false
	s.SilentSince = time.Now()
	s.unreadStatus.Bytes = nil
	s.seen.newRun()
}

// Release stops counting what is remembered toward max_memory.
func (s *Stream) Release() { s.seen.release() }

// IsEndedBy reports whether a task has come to an end that the stream should have told its caller of.
func (s *Stream) IsEndedBy(task *a2a.Content) bool {
	s.noteUnreadStatus()
	return s.seen.isEndedBy(task)
}

// Pass takes an event of a stream on its way to the caller, and has the caller kept alive after it.
// It rewrites the opening events of a later run, since a caller gets one task event and no step back to submitted.
func (s *Stream) Pass(event *stage.Event) {
	if event.HasMessage() {
		s.noteMessage(event)
	}
	s.Note(event)
	s.hasHiddenWork = s.hasHiddenWork || event.HidesWork
	s.IsMidEvent = event.Kind == frame.Part
	if event.Kind != frame.Filler {
		s.SilentSince = time.Now()
	}
	event.KeepAliveUntil = s.options.KeepAliveUntil(s.SilentSince)
}

func (s *Stream) noteMessage(event *stage.Event) {
	isFailure := len(event.Failures) > 0
	if event.Kind == frame.Whole && event.Problem == nil && !isFailure {
		if s.canLeaveUnread(event) {
			if len(s.unreadStatus.Bytes) > 0 {
				s.seen.messages.count++ // That one will never be read.
			}
			s.unreadStatus = stage.Event{Event: a2a.Event{Piece: frame.Piece{Bytes: append(s.unreadStatus.Bytes[:0], event.Bytes...)}}, Response: event.Response}
			return
		}
		isChunk := s.seen.noteChunk(event.Bytes)
		if isChunk {
			return
		}
	}
	if event.Progress != a2a.Unstated || event.Kind != frame.Whole {
		s.noteUnreadStatus()
	}
	content, err := event.Content()
	if err != nil {
		s.seen.lose()
		return
	}
	if !event.Response.Renames() {
		// The decoder does not look for the ids in every kind of event.
		event.TaskID = cmp.Or(event.TaskID, content.TaskID)
		event.ContextID = cmp.Or(event.ContextID, content.ContextID)
	}
	if event.Response.PublicID != "" && s.seen.hasEvents {
		s.continueWith(event, content)
	}
	// A failure may be withheld. If it is not, nothing follows it.
	if len(event.Bytes) > 0 && !isFailure {
		s.seen.note(content)
	}
}

// canLeaveUnread reports whether a status update need not be read yet. Once some status text has been output, only the last before a cut matters.
func (s *Stream) canLeaveUnread(event *stage.Event) bool {
	return event.StatusOnly && len(event.Bytes) <= maxUnreadStatus && s.seen.hasStatusOutput() && !event.Response.IsOwn && event.Response.PublicID == ""
}

func (s *Stream) noteUnreadStatus() {
	if len(s.unreadStatus.Bytes) == 0 {
		return
	}
	content, err := s.unreadStatus.Content()
	if err == nil && content.Kind == a2a.StatusContent {
		s.seen.note(content)
	} else {
		s.seen.lose() // Any artifacts in it would be noted after the events that followed.
	}
	s.unreadStatus.Bytes = s.unreadStatus.Bytes[:0]
}

// continueWith makes an event of a later run fit what the caller has had. It may leave the event no bytes, or those of several.
func (s *Stream) continueWith(event *stage.Event, content *a2a.Content) {
	if content.Kind != a2a.TaskContent {
		if content.Submitted {
			event.Bytes = nil
		}
		return
	}
	missing, err := s.seen.missing(content)
	if err != nil {
		return
	}
	call := event.Response.Call
	event.Bytes = nil
	for update := range missing {
		if update.Kind != a2a.StatusContent || !content.Submitted {
			event.Bytes = append(event.Bytes, call.Dialect.EncodeUpdate(call, update)...)
		}
	}
}
