package frame

import (
	"slices"

	"github.com/a2a-failure/caddy-a2a-failure/internal/memory"
)

// message is one JSON message on its way through. The editor sees its payload
// alone, and the edits are mapped back onto the buffer here.
type message struct {
	editor Editor
	limits *Limits

	// pending has been added, and is not yet in the buffer.
	pending     []byte
	pendingRole role
	// buffer is nil between messages, so that an idle stream holds nothing.
	buffer *buffer
	// scanned is how much payload the editor has seen.
	scanned int64

	state   state
	changed bool
	// relief is how much has been given up to make room for pending.
	relief relief

	// The last piece covered buffer.raw[:sent]. If it was edited, tail is its unedited rest, still to be returned.
	sent int
	tail []byte
}

type role uint8

const (
	framing role = iota
	payload
)

type state uint8

const (
	// buffering has passed nothing on.
	buffering state = iota
	// flowing passes on whatever the editor no longer needs.
	flowing
	// releaseDue is flowing, with bytes to pass on before more are taken.
	releaseDue
	// ended has returned its last piece.
	ended
)

// relief is a step towards less memory, in the order in which they are tried.
type relief uint8

const (
	noRelief relief = iota
	startedFlowing
	shedLongValues
	gaveUpEditing
)

// step is the most that is scanned before the limits are checked again.
const step = 32 << 10

// add takes the message's next bytes. Call next until it reports false.
func (m *message) add(p []byte, r role) {
	m.pending = p
	m.pendingRole = r
}

// next buffers the pending bytes, and returns each part that can be passed on meanwhile.
func (m *message) next() (Piece, bool) {
	if m.tail != nil {
		piece := Piece{Kind: Part, Bytes: m.tail, Changed: true}
		m.tail = nil
		return piece, true
	}
	m.forgetSent()
	for m.state != releaseDue {
		if len(m.pending) == 0 {
			return Piece{}, false
		}
		m.bufferStep()
	}
	m.state = flowing
	return m.release(Part), true
}

// forgetSent frees what the last piece was made of.
func (m *message) forgetSent() {
	switch {
	case m.state == ended:
		if m.buffer != nil {
			m.buffer.recycle()
		}
		m.buffer = nil
		m.scanned = 0
		m.sent = 0
		m.state = buffering
		m.changed = false
		m.editor.Reset()
		m.limits.Memory.Release()
	case m.sent > 0:
		m.buffer.discard(m.sent)
		m.sent = 0
	}
}

func (m *message) bufferStep() {
	if m.buffer == nil {
		m.buffer = buffers.Get().(*buffer)
	}
	n := min(len(m.pending), m.room())
	if !m.grow(n) && m.relief < gaveUpEditing {
		m.relieve()
		return
	}
	p := m.pending[:n]
	m.pending = m.pending[n:]
	m.relief = noRelief
	if len(m.pending) == 0 {
		m.pending = nil
	}
	if m.pendingRole == payload {
		m.buffer.appendPayload(p, m.scanned)
		m.scan(p)
	} else {
		m.buffer.raw = append(m.buffer.raw, p...)
		if m.state != buffering && len(m.buffer.raw) > 2*m.limits.Max {
			m.editor.GiveUp() // The editor bounds only the payload that it waits on, and not the framing around that payload.
		}
	}
	if m.state != buffering || m.editor.Need() == Nothing {
		m.flow(ErrTooLarge)
		m.state = releaseDue
	}
}

// room returns how many bytes may be taken next. While the message is buffered, it
// stops at fixed offsets, so the outcome is the same however the bytes were cut.
func (m *message) room() int {
	size := len(m.buffer.raw)
	limit := m.limits.Hold
	need := m.editor.Need()
	if need == UpToMax {
		limit = m.limits.Max
	}
	if size >= limit || size%step == 0 && need == Crowded {
		m.flow(ErrTooLarge)
	}
	if m.state != buffering {
		return step
	}
	return min(limit-size, step-size%step)
}

func (m *message) flow(why error) {
	if m.state == buffering {
		m.state = flowing
		m.changed = m.editor.Flow(why)
	}
}

// relieve takes the next step towards less memory, when max_memory has no more.
func (m *message) relieve() {
	m.relief++
	switch m.relief {
	case startedFlowing:
		m.flow(memory.ErrSpent)
	case shedLongValues:
		m.editor.Shed()
	default:
		m.editor.GiveUp()
	}
	m.buffer.runs = slices.Clone(m.buffer.runs)
	if len(m.buffer.raw) > 0 {
		m.state = releaseDue
	}
}

// grow sizes the buffer for n more bytes, if max_memory allows it.
func (m *message) grow(n int) bool {
	b := m.buffer
	need := len(b.raw) + n
	size := cap(b.raw)
	if need > size {
		size = m.grownSize(need)
	}
	others := b.size() - cap(b.raw) + m.editor.Held()
	if !m.limits.Memory.Resize(others + size) {
		// A pooled buffer may be far larger than this message needs.
		size = need + need/8
		if size >= cap(b.raw) && need <= cap(b.raw) || !m.limits.Memory.Resize(others+size) {
			return false
		}
	}
	if size != cap(b.raw) {
		b.raw = append(make([]byte, 0, size), b.raw...)
	}
	return true
}

// grownSize takes few steps to a large buffer, since each leaves the last as garbage.
func (m *message) grownSize(need int) int {
	most := m.limits.Max + 2*step
	switch {
	case need <= HoldLimit+step: // A message that begins to flow takes one step more, and its buffer must still fit the pool.
		return min(2*need, HoldLimit+step)
	case need > most:
		return need + need/8
	case 8*need > most:
		return most
	}
	return 4 * need
}

// scan shows the editor payload, which need not be in the buffer.
func (m *message) scan(p []byte) {
	m.editor.Scan(p)
	m.scanned += int64(len(p))
}

// whole returns a small message that has come at once, and whose payload is raw[from:to].
func (m *message) whole(raw []byte, from, to int) Piece {
	m.editor.ScanWhole(raw[from:to])
	m.state = ended
	_, edits, problem := m.editor.Take()
	if len(edits) == 0 {
		return Piece{Bytes: raw, Problem: problem}
	}
	b := buffer{raw: raw, runs: []run{{0, from, to - from}}}
	return Piece{Bytes: b.edited(len(raw), edits), Changed: true, Problem: problem}
}

// finish returns the rest of a message that has JSON.
func (m *message) finish() Piece {
	if m.state == buffering && m.buffer != nil && m.editor.Rewind() {
		m.scanAgain()
	}
	m.editor.Finish()
	return m.end(Whole)
}

// scanAgain shows the editor the buffered payload. The gaps between its runs are the breaks between data lines.
func (m *message) scanAgain() {
	m.scanned = 0
	for _, r := range m.buffer.runs {
		for m.scanned < r.from {
			m.scan(newline)
		}
		m.scan(m.buffer.raw[r.at : r.at+r.size])
	}
}

func (m *message) end(kind Kind) Piece {
	if m.state != buffering {
		kind = LastPart
	}
	if m.buffer == nil {
		m.buffer = buffers.Get().(*buffer)
	}
	m.state = ended
	return m.release(kind)
}

// release returns all that the editor no longer needs, with its edits made.
func (m *message) release(kind Kind) Piece {
	upTo, edits, problem := m.editor.Take()
	b := m.buffer
	m.sent = len(b.raw)
	if kind == Part && upTo != All {
		_, m.sent = b.locate(upTo)
	}
	if len(edits) == 0 {
		return Piece{Kind: kind, Bytes: b.raw[:m.sent], Changed: m.changed, Problem: problem}
	}
	copied := m.sent
	if kind == Part { // What follows the last edit may be megabytes, and is not copied.
		_, copied = b.locate(edits[len(edits)-1].To)
		if copied < m.sent {
			m.tail = b.raw[copied:m.sent]
		}
	}
	edited := b.edited(copied, edits)
	m.changed = true
	m.limits.Memory.Charge(b.size() + m.editor.Held() + cap(edited)) // A slow caller keeps the copy alive.
	return Piece{Kind: kind, Bytes: edited, Changed: true, Problem: problem}
}
