package phrase

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Vocabulary is what patterns share.
type Vocabulary struct {
	// Concepts holds the phrases, joined by |, that @name stands for.
	Concepts map[string]string
	// Idioms holds phrases, joined by |, whose words match no pattern.
	Idioms string
}

// operators are the characters that have a meaning in a pattern.
const operators = "&!~+>|@#^$*"

type compiler struct {
	set      *Set
	phrases  trieBuilder
	words    splitter
	concepts map[string][][]wordID
	clauses  map[string]int32
	// sides counts those of all clauses so far.
	sides int32
}

// Compile builds the Set for patterns, and refuses one that is malformed.
func Compile(patterns []string, vocabulary Vocabulary) (*Set, error) {
	set := &Set{lexicon: newLexicon()}
	c := compiler{set: set, clauses: map[string]int32{}}
	concepts := map[string][][]wordID{}
	for name, source := range vocabulary.Concepts {
		err := c.eachPhrase(source, func(phrase []wordID) { concepts[name] = append(concepts[name], slices.Clone(phrase)) })
		if err != nil {
			return nil, fmt.Errorf("concept %s: %w", name, err)
		}
	}
	c.concepts = concepts // Only now, so that no concept can refer to another.

	var idioms trieBuilder
	if vocabulary.Idioms != "" {
		if err := c.eachPhrase(vocabulary.Idioms, func(phrase []wordID) { idioms.add(phrase, 0) }); err != nil {
			return nil, fmt.Errorf("idioms: %w", err)
		}
	}
	for _, source := range patterns {
		if err := c.addPattern(source); err != nil {
			return nil, fmt.Errorf("pattern %q: %w", source, err)
		}
	}
	set.lexicon.linkPrefixes()
	set.phrases = c.phrases.build(set.lexicon.size())
	set.idioms = idioms.build(set.lexicon.size())
	sides := c.sides
	set.scratch.New = func() any {
		return &search{set: set, latest: make([]span, sides), found: make([]span, len(set.clauses))}
	}
	return set, nil
}

func (c *compiler) addPattern(source string) error {
	var p pattern
	for part := range strings.SplitSeq(source, "&") {
		part, negated := strings.CutPrefix(strings.TrimSpace(part), "!")
		index, err := c.clause(part)
		switch {
		case err != nil:
			return err
		case negated:
			p.forbidden = append(p.forbidden, index)
		default:
			p.required = append(p.required, index)
		}
	}
	if len(p.required) == 0 {
		return errors.New("every clause is negated")
	}
	lead := &c.set.clauses[p.required[0]]
	lead.leads = append(lead.leads, narrow(len(c.set.patterns)))
	c.set.patterns = append(c.set.patterns, p)
	return nil
}

func (c *compiler) clause(source string) (int32, error) {
	if index, known := c.clauses[source]; known {
		return index, nil
	}
	operator := "~"
	maxGap := int32(nearGap)
	if i := strings.IndexAny(source, "+>"); i >= 0 {
		operator = source[i : i+1]
		maxGap = closeGap
	}
	sides := strings.Split(source, operator)
	index := narrow(len(c.set.clauses))
	if len(sides) > maxSides {
		return 0, fmt.Errorf("a clause has over %d sides", maxSides)
	}
	c.set.clauses = append(c.set.clauses, clause{firstSide: c.sides, sides: narrow(len(sides)), maxGap: maxGap, ordered: operator == ">"})
	c.set.allSides = append(c.set.allSides, 1<<len(sides)-1)
	c.sides += narrow(len(sides))
	for place, phrases := range sides {
		if err := c.eachPhrase(phrases, func(phrase []wordID) { c.phrases.add(phrase, side(index<<sideBits|narrow(place))) }); err != nil {
			return 0, err
		}
	}
	c.clauses[source] = index
	return index, nil
}

// eachPhrase reads phrases joined by |. The words that visit gets are valid until it returns.
func (c *compiler) eachPhrase(source string, visit func([]wordID)) error {
	buffer := make([]wordID, 0, 16)
	for phrase := range strings.SplitSeq(source, "|") {
		fields := strings.Fields(phrase)
		if strings.Trim(strings.TrimSpace(phrase), "^$ ") == "" {
			return errors.New("a phrase has no words")
		}
		if slices.Contains(fields[1:], "^") || slices.Contains(fields[:len(fields)-1], "$") {
			return fmt.Errorf("%q has ^ or $ inside it", phrase)
		}
		if err := c.expand(buffer, fields, visit); err != nil {
			return err
		}
	}
	return nil
}

// expand visits head followed by fields, once for each phrase of a concept among them.
func (c *compiler) expand(head []wordID, fields []string, visit func([]wordID)) error {
	if len(fields) == 0 {
		visit(head)
		return nil
	}
	name, isConcept := strings.CutPrefix(fields[0], "@")
	if !isConcept {
		longer, err := c.appendWords(head, fields[0])
		if err != nil {
			return err
		}
		return c.expand(longer, fields[1:], visit)
	}
	if c.concepts[name] == nil {
		return fmt.Errorf("unknown concept @%s", name)
	}
	for _, phrase := range c.concepts[name] {
		if err := c.expand(append(head, phrase...), fields[1:], visit); err != nil {
			return err
		}
	}
	return nil
}

// appendWords appends the words in a part of a phrase between spaces.
func (c *compiler) appendWords(ids []wordID, field string) ([]wordID, error) {
	switch field {
	case "#":
		return append(ids, anyNumber), nil
	case "^":
		return append(ids, startOfText), nil
	case "$":
		return append(ids, endOfField), nil
	}
	text, isPrefix := strings.CutSuffix(field, "*")
	if strings.ContainsAny(text, operators) {
		return nil, fmt.Errorf("misplaced operator in %q", field)
	}
	words := &c.words
	before := len(ids)
	words.reset(text)
	for w, ok := words.next(); ok; w, ok = words.next() {
		switch {
		case len(w.folded) >= maxWord:
			return nil, fmt.Errorf("%q is too long", field)
		case !isPrefix || w.to < len(text):
			ids = append(ids, c.set.lexicon.addWord(w.folded))
		case len(w.folded) < minPrefix:
			return nil, fmt.Errorf("%q is too short for a prefix", field)
		default:
			ids = append(ids, c.set.lexicon.addPrefix(w.folded))
		}
	}
	if len(ids) == before {
		return nil, fmt.Errorf("%q is no word", field)
	}
	return ids, nil
}
