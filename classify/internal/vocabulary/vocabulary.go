// Package vocabulary gives the words that each language has for the concepts in the built-in rules.
//
// Start with english.go, which the other languages follow.
package vocabulary

import "github.com/a2a-failure/caddy-a2a-failure/classify/internal/phrase"

// language maps a concept to its phrases, joined by |. English has every concept.
// All languages apply to every text, so a word must not mean something else in another.
type language map[string]string

var languages = []language{english, chinese, japanese, korean, german, spanish, french, portuguese, russian}

// idioms is the entry for phrases whose words are no evidence, since they are meant in another sense.
const idioms = "idioms"

// All merges the languages.
func All() phrase.Vocabulary {
	concepts := map[string]string{}
	for _, words := range languages {
		for concept, phrases := range words {
			if known := concepts[concept]; known != "" {
				phrases = known + "|" + phrases
			}
			concepts[concept] = phrases
		}
	}
	merged := phrase.Vocabulary{Concepts: concepts, Idioms: concepts[idioms]}
	delete(concepts, idioms)
	return merged
}
