// Package phrase looks for many word patterns in one pass over a text.
//
// A pattern is made of phrases, which match whole words in any letter case,
// tense or identifier style, and with or without accents:
//
//	rate limit             these words in a row; also RateLimited, rate_limits
//	timeout exceeded       a number or an id may stand between two words
//	überlast*              any word that starts so
//	limit #                # is any number
//	^ 429, terminated $    ^ is the start of the text, $ the end of a line or JSON field
//	credit|balance         either phrase
//	@money                 any phrase of this concept
//	credit ~ low           both sides within seven words, in either order
//	limit + reached        within two words, in either order
//	task > timed out       within two words, in this order
//	jsonrpc & code 32700   both clauses, anywhere
//	quota & !per minute    the first clause, and nowhere the second
//
// Only & reaches into another line or JSON field, and + and > also stop at a
// colon or a sentence's end.
//
// Start with [Compile].
package phrase

import (
	"slices"
	"sync"
)

// Distances are in half words, since a word of Chinese, Japanese or Korean has about two characters.
const (
	wordWidth   = 2
	nearGap     = 7 * wordWidth
	closeGap    = 2 * wordWidth
	pauseWidth  = closeGap + 1
	borderWidth = 8 * nearGap
)

// Set is a compiled list of patterns. It is safe for concurrent use.
type Set struct {
	lexicon         lexicon
	phrases, idioms trie
	// allSides has a bit for each side of each clause.
	allSides []uint8
	clauses  []clause
	patterns []pattern
	scratch  sync.Pool
}

// clause is a part of a pattern between two &. Equal clauses are shared.
type clause struct {
	firstSide, sides int32
	maxGap           int32
	ordered          bool
	// leads lists the patterns that start with this clause.
	leads []int32
}

// side is one operand of a clause: the clause's index, and in the lowest bits its place there.
type side int32

const sideBits, maxSides = 3, 1 << 3

func (s side) clause() int32 { return int32(s >> sideBits) }
func (s side) place() int32  { return int32(s & (maxSides - 1)) }

// pattern holds indexes into Set.clauses.
type pattern struct{ required, forbidden []int32 }

// Match is a pattern's first occurrence.
type Match struct {
	// Pattern is an index into the list given to Compile.
	Pattern int
	// From and To bound the words in the text.
	From, To int
}

// span locates words in half words and in bytes. The zero value means none.
type span struct{ start, end, from, to int32 }

// token is a word as the tries know it.
type token struct {
	span
	exact, prefix wordID
	number        bool
}

// hit is an occurrence of the phrase that ends at a node.
type hit struct {
	span
	node nodeID
}

// search is the state of one Find.
type search struct {
	set    *Set
	words  splitter
	tokens []token
	// absent has a bit for each side of each clause that the text has not shown.
	absent  []uint8
	hits    []hit
	latest  []span // by clause.firstSide and a side's place
	found   []span // by clause
	touched []int32
	matched []int32
}

// Find returns the patterns that occur in text, in the order of their list.
// The text must be under 16 MiB.
func (set *Set) Find(text string) []Match {
	s := set.scratch.Get().(*search)
	s.absent = append(s.absent[:0], set.allSides...)
	s.read(text)
	for i := range s.tokens {
		s.walk(&set.idioms, root, i, i)
	}
	for i := range s.tokens {
		s.walk(&set.phrases, root, i, i)
	}
	// A common word is in dozens of clauses, and nearly all of them lack their other side.
	for _, hit := range s.hits {
		for _, side := range set.phrases.sidesAt(hit.node) {
			if s.absent[side.clause()] == 0 {
				s.record(side, hit.span)
			}
		}
	}
	matches := s.matches()

	for _, index := range s.touched {
		s.latest[index] = span{}
	}
	for _, index := range s.matched {
		s.found[index] = span{}
	}
	s.words.text = ""
	s.hits = s.hits[:0]
	s.touched = s.touched[:0]
	s.matched = s.matched[:0]
	set.scratch.Put(s)
	return matches
}

func (s *search) read(text string) {
	s.words.reset(text)
	last := token{span: span{start: 1, end: 1}, exact: startOfText}
	s.tokens = append(s.tokens[:0], last)
	for {
		w, ok := s.words.next()
		start := last.end
		switch {
		case !ok || w.after == border && last.exact != startOfText:
			s.tokens = append(s.tokens, token{span: span{start, start, last.to, last.to}, exact: endOfField})
			start += borderWidth
		case w.after == pause:
			start += pauseWidth
		}
		if !ok {
			return
		}
		last = token{span: span{start, start + wordWidth, narrow(w.from), narrow(w.to)}, number: w.number}
		if w.syllable {
			last.end = start + wordWidth/2
		}
		last.exact, last.prefix = s.set.lexicon.find(w.folded)
		s.tokens = append(s.tokens, last)
	}
}

// walk extends the phrase that starts at the token first, and has reached node, by the token next.
func (s *search) walk(t *trie, node nodeID, first, next int) {
	if next == len(s.tokens) {
		return
	}
	word := &s.tokens[next]
	if word.exact != unknownWord {
		s.arrive(t, t.child(node, word.exact), first, next)
	}
	for prefix := word.prefix; prefix != unknownWord; prefix = s.set.lexicon.shorter[prefix] {
		s.arrive(t, t.child(node, prefix), first, next)
	}
	if !word.number {
		return
	}
	s.arrive(t, t.child(node, anyNumber), first, next)
	// A number is never the last token.
	if after := &s.tokens[next+1]; node != root && !after.number && after.exact != endOfField && after.start == word.end &&
		s.tokens[next-1].exact != startOfText {
		s.walk(t, node, first, next+1)
	}
}

func (s *search) arrive(t *trie, node nodeID, first, last int) {
	if node == root {
		return
	}
	a := s.tokens[first]
	b := s.tokens[last]
	s.walk(t, node, first, last+1)
	switch sides := t.sidesAt(node); {
	case len(sides) == 0:
	case t == &s.set.idioms:
		for i := first; i <= last; i++ {
			s.tokens[i] = token{span: s.tokens[i].span}
		}
	default:
		s.hits = append(s.hits, hit{span{a.start, b.end, a.from, b.to}, node})
		for _, side := range sides {
			s.absent[side.clause()] &^= 1 << side.place()
		}
	}
}

// record notes a side's newest occurrence, and whether it completes its clause.
func (s *search) record(side side, newest span) {
	index := side.clause()
	c := &s.set.clauses[index]
	at := c.firstSide + side.place()
	switch old := s.latest[at]; {
	case s.found[index].start != 0, old.start == newest.start && old.end >= newest.end:
		return
	case old.start == 0:
		s.touched = append(s.touched, at)
	}
	s.latest[at] = newest
	whole := newest
	previous := span{}
	for _, other := range s.latest[c.firstSide : c.firstSide+c.sides] {
		// Each side beyond two widens the distance allowed between the outer ones.
		if other.start == 0 || newest.start-other.end > c.maxGap*c.sides/2 || c.ordered && other.start < previous.end {
			return
		}
		whole.from = min(whole.from, other.from)
		whole.to = max(whole.to, other.to)
		previous = other
	}
	s.found[index] = whole
	s.matched = append(s.matched, index)
}

func (s *search) matches() (matches []Match) {
	isFound := func(clause int32) bool { return s.found[clause].start != 0 }
	isMissing := func(clause int32) bool { return !isFound(clause) }
	for _, lead := range s.matched {
		for _, index := range s.set.clauses[lead].leads {
			p := &s.set.patterns[index]
			if slices.ContainsFunc(p.required, isMissing) || slices.ContainsFunc(p.forbidden, isFound) {
				continue
			}
			whole := s.found[lead]
			for _, clause := range p.required {
				whole.from = min(whole.from, s.found[clause].from)
				whole.to = max(whole.to, s.found[clause].to)
			}
			if matches == nil {
				matches = make([]Match, 0, 8)
			}
			matches = append(matches, Match{int(index), int(whole.from), int(whole.to)})
		}
	}
	slices.SortFunc(matches, func(a, b Match) int { return a.Pattern - b.Pattern })
	return matches
}
