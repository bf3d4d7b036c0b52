package jsonscan

import "github.com/a2a-failure/caddy-a2a-failure/internal/view"

// These keep an index smaller than its document. A smaller or a deeper container is read through to find its end.
const (
	minIndexed    = 128
	maxIndexDepth = 8
)

// Index knows where a document's large objects and arrays end, so that a [Cursor] can step over one without reading it.
// A nil Index knows of none.
type Index struct {
	document string
	// spans are in the order of their starts.
	spans []span
	// firstSpans has, for each block of minIndexed bytes, the position in spans of the first that starts in that block or later.
	firstSpans []int
	// opened has the position in spans of the open container at each depth, while the document is scanned.
	opened [maxIndexDepth]int
}

// span has the offsets of a container in the document.
type span struct{ from, to int }

// NewIndex checks a document as [Check] does. The index is nil for a document so small that it needs none.
func NewIndex(document string) (*Index, error) {
	if len(document) < minIndexed*maxIndexDepth {
		return nil, Check(view.Bytes(document))
	}
	var s Scanner
	s.Reset(nil, nil)
	s.index = &Index{document: document}
	_ = s.Scan(view.Bytes(document)) // Finish repeats the error.
	s.index.findFirstSpans()
	return s.index, s.Finish()
}

func (x *Index) findFirstSpans() {
	x.firstSpans = make([]int, len(x.document)/minIndexed+1)
	var position int
	for block := range x.firstSpans {
		for position < len(x.spans) && x.spans[position].from < block*minIndexed {
			position++
		}
		x.firstSpans[block] = position
	}
}

func (x *Index) open(depth, from int) {
	if x != nil && depth < maxIndexDepth {
		x.opened[depth] = len(x.spans)
		x.spans = append(x.spans, span{from: from})
	}
}

func (x *Index) close(depth, to int) {
	if x == nil || depth >= maxIndexDepth {
		return
	}
	position := x.opened[depth]
	x.spans[position].to = to
	if to-x.spans[position].from < minIndexed {
		x.spans = x.spans[:position]
	}
}

// sizeOf returns the size of the container with which a text begins. It returns zero if the index
// lacks that container, as it does for any text that is no slice of the document itself.
func (x *Index) sizeOf(text string) int {
	if x == nil || len(text) < minIndexed || text[0] != '{' && text[0] != '[' {
		return 0
	}
	from, isWithin := view.Offset(x.document, text)
	if !isWithin {
		return 0
	}
	// The spans that start in one block lie within each other, so there are at most maxIndexDepth.
	for _, s := range x.spans[x.firstSpans[from/minIndexed]:] {
		switch {
		case s.from == from:
			return min(s.to-from, len(text))
		case s.from > from:
			return 0
		}
	}
	return 0
}
