package frame

import (
	"slices"
	"sort"
	"sync"
	"unsafe"

	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// buffer holds the bytes of a message that have not been passed on. Its payload
// may be spread among framing bytes, as in an event with several data lines.
type buffer struct {
	raw  []byte
	runs []run
}

// run is a stretch of payload that starts at offset from, and stands at raw[at:].
type run struct {
	from     int64
	at, size int
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// The rare large buffer is kept out of the pool.
const maxPooled, maxPooledRuns = 2 * HoldLimit, 1 << 10

func (b *buffer) recycle() {
	if cap(b.raw) <= maxPooled && cap(b.runs) <= maxPooledRuns {
		b.raw = b.raw[:0]
		b.runs = b.runs[:0]
		buffers.Put(b)
	}
}

func (b *buffer) size() int { return cap(b.raw) + cap(b.runs)*int(unsafe.Sizeof(run{})) }

// appendPayload adds bytes whose first has the given offset in the payload.
func (b *buffer) appendPayload(p []byte, offset int64) {
	if last := len(b.runs) - 1; last >= 0 && b.runs[last].at+b.runs[last].size == len(b.raw) {
		b.runs[last].size += len(p)
	} else {
		b.runs = append(b.runs, run{offset, len(b.raw), len(p)})
	}
	b.raw = append(b.raw, p...)
}

// locate returns the run that holds a payload offset, and its index in raw.
func (b *buffer) locate(offset int64) (index, at int) {
	index = max(0, sort.Search(len(b.runs), func(i int) bool { return b.runs[i].from > offset })-1)
	r := b.runs[index]
	return index, r.at + min(int(offset-r.from), r.size)
}

// edited returns raw[:end] with the edits made to its payload.
func (b *buffer) edited(end int, edits []jsonscan.Edit) []byte {
	size := end
	for _, edit := range edits {
		size += len(edit.Text)
	}
	out := make([]byte, 0, size)
	done := 0
	for _, edit := range edits {
		first, from := b.locate(edit.From)
		last, to := b.locate(edit.To)
		out = append(append(out, b.raw[done:from]...), edit.Text...)
		for i := first; i < last; i++ { // A replaced value's framing stays.
			out = append(out, b.raw[b.runs[i].at+b.runs[i].size:b.runs[i+1].at]...)
		}
		done = to
	}
	return append(out, b.raw[done:end]...)
}

// discard forgets raw[:end].
func (b *buffer) discard(end int) {
	if end == 0 {
		return
	}
	if rest := b.raw[end:]; cap(b.raw) > maxPooled {
		b.raw = slices.Clone(rest)
	} else {
		b.raw = append(b.raw[:0], rest...)
	}
	b.runs = slices.DeleteFunc(b.runs, func(r run) bool { return r.at+r.size <= end })
	for i := range b.runs {
		r := &b.runs[i]
		gone := max(0, end-r.at)
		*r = run{r.from + int64(gone), r.at + gone - end, r.size - gone}
	}
}
