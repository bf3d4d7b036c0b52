package mask

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is a regular expression with a guard. Go's matcher tries every position of a text, so the guard rules most texts out first.
// A guard is derived from its expression, and so cannot drift from that expression.
type pattern struct {
	*regexp.Regexp
	mayMatch guard
}

// guard reports false only if no match is possible in a text, which it gets from [folded].
type guard func(text string) bool

func compile(expressions ...string) (patterns []pattern) {
	for _, expression := range expressions {
		compiled := regexp.MustCompile(expression)
		parsed, _ := syntax.Parse(expression, syntax.Perl) // It has just been compiled.
		patterns = append(patterns, pattern{compiled, guardOf(parsed)})
	}
	return patterns
}

// notASCII stands for each other character in a folded text.
const notASCII = 0

// folded returns a text with one byte for each character, and its letters in one case.
func folded(text string) string { return strings.Map(fold, text) }

func fold(r rune) rune {
	if r >= utf8.RuneSelf {
		r = unicode.SimpleFold(r) // The Kelvin sign and the long s are cases of ASCII letters.
	}
	switch {
	case r >= utf8.RuneSelf:
		return notASCII
	case 'A' <= r && r <= 'Z':
		return r + 'a' - 'A'
	}
	return r
}

func guardOf(expression *syntax.Regexp) guard {
	switch expression.Op {
	case syntax.OpLiteral:
		literal := folded(string(expression.Rune))
		return func(text string) bool { return strings.Contains(text, literal) }
	case syntax.OpAlternate:
		guards := guardsOf(expression.Sub)
		return func(text string) bool {
			return slices.ContainsFunc(guards, func(mayMatch guard) bool { return mayMatch(text) })
		}
	case syntax.OpRepeat, syntax.OpPlus, syntax.OpCapture, syntax.OpConcat:
		if expression.Op == syntax.OpRepeat && expression.Min == 0 {
			break
		}
		guards := guardsOf(expression.Sub)
		for _, run := range shapeOf(expression) {
			if len(run) > 1 {
				guards = append(guards, run.guard())
			}
		}
		return func(text string) bool {
			return !slices.ContainsFunc(guards, func(mayMatch guard) bool { return !mayMatch(text) })
		}
	}
	return func(string) bool { return true }
}

func guardsOf(expressions []*syntax.Regexp) (guards []guard) {
	for _, expression := range expressions {
		guards = append(guards, guardOf(expression))
	}
	return guards
}

// run is a series of characters that every match has. Each is given as the pairs that bound its ranges, as in a [syntax.Regexp].
type run [][]rune

// shapeOf returns the runs of an expression in order. The first begins each match and the last ends it, so either may be empty.
func shapeOf(expression *syntax.Regexp) []run {
	switch expression.Op {
	case syntax.OpLiteral:
		var literal run
		for _, r := range expression.Rune {
			literal = append(literal, []rune{r, r})
		}
		return []run{literal}
	case syntax.OpCharClass:
		return []run{{expression.Rune}}
	case syntax.OpWordBoundary:
		return []run{nil}
	case syntax.OpCapture, syntax.OpConcat:
		return joined(expression.Sub)
	case syntax.OpPlus:
		return slices.Concat(joined(expression.Sub), joined(expression.Sub))
	case syntax.OpRepeat:
		least := joined(slices.Repeat(expression.Sub, expression.Min))
		if expression.Max == expression.Min {
			return least
		}
		return slices.Concat(least, least) // A match begins with the least number of repeats, and also ends with that number.
	}
	return []run{nil, nil}
}

func joined(expressions []*syntax.Regexp) []run {
	runs := []run{nil}
	for _, expression := range expressions {
		next := shapeOf(expression)
		last := len(runs) - 1
		runs[last] = slices.Concat(runs[last], next[0])
		runs = append(runs, next[1:]...)
	}
	return runs
}

// guard looks for the run by the shift-and method: bit n of its state says that the latest n+1 characters fit the run's start.
func (r run) guard() guard {
	r = r[:min(len(r), 64)]
	var places [utf8.RuneSelf]uint64
	for place, ranges := range r {
		for bounds := range slices.Chunk(ranges, 2) {
			for c := bounds[0]; c <= min(bounds[1], utf8.RuneSelf); c++ {
				places[fold(c)] |= 1 << place
			}
			if bounds[1] >= utf8.RuneSelf {
				for _, c := range []byte{notASCII, 'k', 's'} {
					places[c] |= 1 << place
				}
			}
		}
	}
	found := uint64(1) << (len(r) - 1)
	return func(text string) bool {
		var state uint64
		for i := 0; i < len(text) && state&found == 0; i++ {
			state = (state<<1 | 1) & places[text[i]%utf8.RuneSelf]
		}
		return state&found != 0
	}
}
