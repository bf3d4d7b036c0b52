package mask

import (
	"regexp"
	"slices"
	"strings"
)

// This file knows the words that have the form of a secret, and that a caller needs in order to mend its request.

// maxLeadIn is how much of the text before a word is looked at.
const maxLeadIn = 80

func isNeededByCaller(before, word string) bool {
	return isFieldPointer(before, word) || isFieldName(before, word) || isVerbAfterOption(before, word)
}

var (
	// A field's name has words, and neither the digits nor the random capitals of a key.
	fieldName = regexp.MustCompile(`^[a-z]{1,20}(?:[_.][a-z]{1,20}|[A-Z][a-z]{1,20}){0,6}(?:_?\d)?[.)]?$`)
	// keyPrefix begins a vendor's key, which may well have no digit.
	keyPrefix = regexp.MustCompile(`^` + vendorPrefix)
	// In "Invalid API key: ", the word before "key" says that it is a secret one.
	aboutField = regexp.MustCompile(`(?i)\b(?:(?:invalid|unknown|unexpected|unrecogni[sz]ed|unsupported|missing|required|duplicate|extra) key|unexpected token): *\\*["']?$`)
)

// isFieldName recognises the name in "Invalid key: departure_date".
func isFieldName(before, word string) bool {
	return fieldName.MatchString(word) && !keyPrefix.MatchString(word) && aboutField.MatchString(before)
}

var (
	// A pointer has names and indexes, and no file's extension. A full stop may end its sentence.
	pointer      = regexp.MustCompile(`^/[A-Za-z_]{1,32}(?:/(?:[A-Za-z_][A-Za-z_-]{0,31}\d?|\d{1,3}))+\.?$`)
	pointerIndex = regexp.MustCompile(`/\d+\b`)
	aboutValue   = regexp.MustCompile(`(?i)\b(?:(?:invalid|validation|expected|required|missing|schema)\b[^.\n]* at|field|property|pointer|instancePath)\\*["']?:? *\\*["']?$`)
	aboutFile    = regexp.MustCompile(`(?i)\b(?:file|director|folder|ENOENT|EACCES|open|mount)`)
	// rootDirectories begin the paths of machines and containers.
	rootDirectories = strings.Fields(`app apps bin boot build code data dev etc home lib media mnt nix opt private proc root run sbin secrets snap src srv
		storage sys tmp Users usr var Volumes work workspace`)
)

// isFieldPointer tells a JSON pointer, as in "Invalid input at /items/0/quantity", from a file's path.
func isFieldPointer(before, word string) bool {
	if !pointer.MatchString(word) || aboutFile.MatchString(before) {
		return false
	}
	root, _, _ := strings.Cut(word[1:], "/")
	isContent := root == "data" && pointerIndex.MatchString(word) // That is also a common name for a request's content.
	return aboutValue.MatchString(before) && (isContent || !slices.Contains(rootDirectories, root))
}

var optionInSentence = regexp.MustCompile(`--[\w-]+ $`)

// isVerbAfterOption recognises "--password is required".
func isVerbAfterOption(before, word string) bool {
	return slices.Contains([]string{"is", "was", "must", "requires", "and", "or"}, word) && optionInSentence.MatchString(before)
}
