package phrase

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func isDigit(c byte) bool        { return c-'0' < 10 }
func isLower(c byte) bool        { return c-'a' < 26 }
func isUpper(c byte) bool        { return c-'A' < 26 }
func isLetter(c byte) bool       { return isLower(c | 0x20) }
func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }
func isHex(c byte) bool          { return isDigit(c) || (c|0x20)-'a' < 6 }

// isSyllable reports whether r is of a script that does not put spaces round every word.
func isSyllable(r rune) bool {
	return r >= 0x3041 && r <= 0x30ff && r != '・' || r >= 0x3400 && r <= 0x9fff || r >= 0xac00 && r <= 0xd7a3
}

// isForeignLetter reports whether r continues a word, although it is not ASCII.
func isForeignLetter(r rune) bool {
	return r >= 0xc0 && r < 0x2000 && (unicode.IsLetter(r) || isAccent(r))
}

func isAccent(r rune) bool { return r >= 0x300 && r <= 0x36f }

// unaccented holds the plain letters for à to ÿ.
const unaccented = "aaaaaaaceeeeiiiidnooooo-ouuuuyty"

// appendFolded appends r in lower case and without its accent.
func appendFolded(w []byte, r rune) []byte {
	r = unicode.ToLower(r)
	switch {
	case r >= 'à' && r <= 'ÿ':
		return append(w, unaccented[r-'à'])
	case r == 'ß':
		return append(w, "ss"...)
	case r == 'ё':
		r = 'е'
	case r == 'й':
		r = 'и'
	case isAccent(r):
		return w
	}
	return utf8.AppendRune(w, r)
}

// firstRune decodes the rune that starts text, also from JSON's \u escape at any depth of quoting.
func firstRune(text string) (r rune, size int) {
	if text[0] != '\\' {
		return utf8.DecodeRuneInString(text)
	}
	extra := len(text) - len(strings.TrimLeft(text, `\`)) - 1
	r, size = escapedRune(text[extra:])
	return r, extra + size
}

// escapedRune decodes the \u escape that starts text. The size is zero if there is none.
func escapedRune(text string) (r rune, size int) {
	const length = len(`\u0000`)
	if len(text) < length || text[1] != 'u' || !isHex(text[2]) || !isHex(text[3]) || !isHex(text[4]) || !isHex(text[5]) {
		return 0, 0
	}
	code, _ := strconv.ParseUint(text[2:length], 16, 16) // The digits are checked above.
	return rune(code), length
}
