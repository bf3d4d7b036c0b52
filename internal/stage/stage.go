// Package stage has the one interface through which a call reaches its agent, and what travels over that interface.
//
// Each option is a package below this one, with an [Agent] that wraps the next. The innermost Agent, in package
// transport, runs Caddy's later handlers. A stage imports no other stage, no encoding and nothing of Caddy's.
// It is sequential code: it gets one event at a time, and never from a timer, so it needs no lock for a call's own state.
//
// A stage keeps these rules:
//
//   - It yields every event that it does not mean to change, hold or replace. That includes every [Signal].
//   - It changes only its own copy of a [Request].
//   - If it edits events, it calls [Request.WillEdit].
//   - It makes its own gets and cancels with a [Client] of the next stage.
//   - To act when no event comes, it sets an [Alarm], and acts on the [Tick] that follows.
//
// Start with [Agent], [Request] and [Event]. Package report is the shortest stage, and package directive assembles them all.
package stage

import (
	"context"
	"iter"
)

// Agent answers a call.
type Agent interface {
	// Do returns the events of the answer, each of which is valid until the next is asked for. The last is an [End], or an
	// error of the proxy's own. Whoever stops the loop early gives up the rest; see [Response.Drain].
	Do(ctx context.Context, request Request) iter.Seq[*Event]
}

// Forward yields all events, and reports whether they were all taken.
func Forward(events iter.Seq[*Event], yield func(*Event) bool) bool {
	for event := range events {
		if !yield(event) {
			return false
		}
	}
	return true
}

// Notes hold what a stage must remember from one use of [Agent.Do] to a later one. A note is found by its type,
// so a stage that does not export that type keeps the note to itself.
type Notes struct{ notes []any }

// AddNote adds a note.
func AddNote[Note any](notes *Notes, note *Note) { notes.notes = append(notes.notes, note) }

// FindNote returns the note of a type, or nil.
func FindNote[Note any](notes *Notes) *Note {
	for _, note := range notes.notes {
		if found, isWanted := note.(*Note); isWanted {
			return found
		}
	}
	return nil
}
