// Package sent remembers what a caller has written, so that an answer which quotes the caller is not taken for an error.
//
// It keeps only hashes, in a fixed size. Start with [Words].
package sent

import (
	"strings"
	"unicode/utf8"

	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// setBits is the size of a [Words]. One that a huge message has filled has every text, which leaves the answer healthy.
const setBits = 1 << 16

// Words remembers the pairs of words that a caller has sent, in a fixed size. It ignores all that
// lies between words, so it can be fed a request as JSON or protobuf encodes it. The zero value is empty.
type Words struct {
	pairs [setBits / 64]uint64
	words wordReader
}

// Scan adds the next bytes of a request.
func (s *Words) Scan(p []byte) { s.words.scan(view.String(p), s.add) }

func (s *Words) add(pair uint32) { s.pairs[pair/64] |= 1 << (pair % 64) }

// AddText adds a whole text.
func (s *Words) AddText(text string) { textPairs(text, s.add) }

// Has reports whether a text was sent. It allows for some pairs that an encoding has changed.
func (s *Words) Has(text string) bool {
	var all, missing int
	textPairs(text, func(pair uint32) {
		all++
		if s.pairs[pair/64]&(1<<(pair%64)) == 0 {
			missing++
		}
	})
	return missing <= all/4
}

// wordReader has the hashes of the last word and of the one in progress, or zero.
type wordReader struct {
	last, current uint32
	isEscaped     bool
}

func textPairs(text string, yield func(uint32)) {
	var words wordReader
	words.scan(text, yield)
	words.scan(" ", yield)
}

// margin is how much is read on either side of prose.
const margin = 128

// scan leaves out what lies far from any prose, such as the content of a file, which would only fill the set.
func (w *wordReader) scan(text string, yield func(uint32)) {
	for text != "" {
		prose := indexOfProse(text)
		if prose > 2*margin {
			w.scanAll(text[:margin], yield)
			text = text[prose-margin:]
		}
		size := min(len(text), 2*margin)
		w.scanAll(text[:size], yield)
		text = text[size:]
	}
}

// indexOfProse returns the index of the first space that stands amid ASCII, which few do in a binary file, or else the text's length.
func indexOfProse(text string) int {
	const reach = 4
	for from := 0; ; {
		distance := strings.IndexByte(text[from:], ' ')
		if distance < 0 {
			return len(text)
		}
		space := from + distance
		var bits byte
		for _, c := range view.Bytes(text[max(space-reach, 0):min(space+reach+1, len(text))]) {
			bits |= c
		}
		if bits < utf8.RuneSelf {
			return space
		}
		from = space + 1
	}
}

func (w *wordReader) scanAll(text string, yield func(uint32)) {
	const spread = 0x9E3779B1
	for i := range len(text) {
		c := text[i]
		wasEscaped := w.isEscaped
		w.isEscaped = c == '\\'
		switch {
		case !wasEscaped && ('a' <= c|' ' && c|' ' <= 'z' || '0' <= c && c <= '9'):
			w.current = (w.current + uint32(c)) * spread
		case w.current != 0:
			if w.last != 0 {
				yield((w.last>>1 ^ w.current) * spread / (1 << 32 / setBits))
			}
			w.last = w.current
			w.current = 0
		}
	}
}
