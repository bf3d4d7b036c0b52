// Package sent remembers what a caller has written, so that an answer which quotes the caller is not taken for an error.
//
// It keeps only hashes, in a fixed size. Start with [Words].
package sent

// setBits is the size of a [Words]. One that a huge message has filled has every text, which leaves the answer healthy.
const setBits = 1 << 16

// Words remembers the pairs of words that a caller has sent, in a fixed size. It ignores all that
// lies between words, so it can be fed a request as JSON or protobuf encodes it. The zero value is empty.
type Words struct {
	pairs [setBits / 64]uint64
	words wordReader
}

// Scan adds the next bytes of a request.
func (s *Words) Scan(p []byte) { scanPairs(&s.words, p, s.add) }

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
	scanPairs(&words, text, yield)
	scanPairs(&words, " ", yield)
}

func scanPairs[T string | []byte](w *wordReader, text T, yield func(uint32)) {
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
