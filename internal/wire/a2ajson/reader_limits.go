package a2ajson

import (
	"unsafe"

	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// This file has the reader's part in keeping a message within its limits.

const (
	// maxBufferedFindings is how many failures a list may have before it flows. Each
	// costs far more than the few bytes that the agent needs to report it.
	maxBufferedFindings = 256
	// maxBufferedRenames is how many bytes the edits of task ids may take before their message flows.
	maxBufferedRenames = 1 << 20
	// alwaysKept is the length of a status, an error or metadata that is read even when max_memory is spent.
	alwaysKept = 16 << 10
)

func (r *reader) Need() frame.Need {
	switch {
	case r.expecting == anError:
		return frame.UpToMax
	// An event that is no JSON may yet be named an error.
	case r.syntax == frame.Invalid && r.response.Format != frame.Events && !r.response.Redacts, r.response.Call.Guessed && r.isAnotherAPIs():
		return frame.Nothing
	case len(r.findings) > maxBufferedFindings && !r.response.Redacts, r.renames.size() > maxBufferedRenames:
		return frame.Crowded
	}
	return frame.UpToHold
}

// isAnotherAPIs reports whether a whole document has had nothing of A2A in it.
func (r *reader) isAnotherAPIs() bool {
	return r.response.Format == frame.Document && r.scanner.Complete() && len(r.findings) == 0 && !r.healthy
}

// Flow promises no edit where it can, since the body's length and digests then still hold.
func (r *reader) Flow(why error) (mayChange bool) {
	r.tooLarge = why
	if r.expecting == anError {
		r.dropWhole()
	}
	operation := r.response.Call.Operation
	if r.Need() == frame.Nothing || len(r.findings) == 0 && (r.healthy && !r.renames.active() && !operation.MayShowManyTasks() || operation.ReturnsCard()) {
		r.mode = frozen
		return false
	}
	r.mode = flowing
	return true
}

// Shed classifies each failed status on what has been seen, and drops every long value.
func (r *reader) Shed() {
	r.tooLarge = memory.ErrSpent
	oldest := r.scanner.Offset() - alwaysKept
	r.scanner.ForgetBefore(oldest)
	if r.errorFrom >= 0 && r.errorFrom < oldest {
		r.endError(nil)
	}
	for i := range r.depth {
		p := &r.parents[i]
		r.settle(p)
		p.holding = p.holding && p.statusFrom >= oldest
		if len(p.metadata) > alwaysKept {
			p.metadata = ""
		}
	}
}

func (r *reader) GiveUp() {
	r.mode = frozen
	r.note(r.tooLarge)
}

func (r *reader) dropWhole() {
	r.whole = nil
	r.expecting = aLongError
	r.note(r.tooLarge)
}

func (r *reader) Held() int {
	held := r.scanner.Held() + cap(r.whole) + r.findingBytes + r.renames.size()
	for i := range r.depth {
		p := &r.parents[i]
		held += len(p.status) + len(p.metadata) + len(p.history.errorText)
	}
	return held
}

func (r *reader) addFinding(f finding) {
	r.findings = append(r.findings, f)
	r.findingBytes += f.size()
}

func (r *reader) dropFindings() {
	r.findings = nil
	r.findingBytes = 0
}

func (f *finding) size() int {
	size := int(unsafe.Sizeof(*f)) + len(f.failure.Text)
	for _, edit := range f.edits {
		size += len(edit.Text)
	}
	return size
}
