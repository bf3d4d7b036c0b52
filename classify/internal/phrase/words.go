package phrase

import (
	"strings"
	"unicode/utf8"
)

// word is one word of a text.
type word struct {
	// folded is in lower case and has no accents. It is valid until the next word.
	folded   []byte
	from, to int
	// number is also true of an amount with its unit, and of a UUID.
	number bool
	// syllable is true of a character of Chinese, Japanese or Korean, each of which counts as a word.
	syllable bool
	after    gap
}

// gap is what separates a word from the one before.
type gap uint8

const (
	space  gap = iota
	pause      // a colon, or the end of a sentence
	border     // the end of a line or of a JSON field
)

const escape = 0x1b

// maxWord is longer, in bytes, than any word of a pattern.
const maxWord = 48

// wholeNames are not split, or "type": "error" in a provider's JSON would match TypeError,
// and OpenAI would be two words.
var wholeNames = []string{
	"TypeError", "NameError", "KeyError", "IndexError", "ReferenceError", "SyntaxError",
	"OpenAI", "OpenRouter", "DeepSeek", "GitHub", "GitLab", "WebSocket", "OAuth",
}

// splitter cuts a text into words. rate_limit, RateLimit and "rate limit"
// all give the same two. It skips text that refers to code rather than a cause:
// stack frames, quoted source lines, URLs, paths and the names of settings.
type splitter struct {
	text string
	at   int
	gap  gap
	// frameIndent is the indentation of the last Python frame, or -1. The lines
	// indented further below it are source code.
	frameIndent int
	buffer      [maxWord + utf8.UTFMax]byte
}

func (s *splitter) reset(text string) {
	s.text = text
	s.at = 0
	s.gap = space
	s.frameIndent = -1
	s.skipFrames()
}

func (s *splitter) next() (w word, ok bool) {
	for !ok && s.at < len(s.text) {
		switch c := s.text[s.at]; {
		case c == ' ':
			s.at++
		case isAlphanumeric(c):
			w, ok = s.spelledWord()
		case c >= utf8.RuneSelf:
			w, ok = s.foreignWord()
		case c == '\n' || c == '\\':
			if r, _ := escapedRune(s.text[s.at:]); c == '\\' && r >= utf8.RuneSelf {
				w, ok = s.foreignWord()
			} else {
				s.skipEscape()
			}
		case c == escape:
			// A terminal's colour code ends in a letter, which is not part of the next word.
			s.at = len(s.text) - len(strings.TrimPrefix(strings.TrimLeft(s.text[s.at+1:], "[;0123456789"), "m"))
		case c == '/' && s.startsPath():
			s.skipToken()
		default:
			s.at++
			s.gap = max(s.gap, gapOf(c, s.text[s.at:]))
		}
	}
	w.after = s.gap
	s.gap = space
	return w, ok
}

func gapOf(mark byte, rest string) gap {
	switch {
	case mark == ',' && startsField(rest):
		return border
	case mark == ':' || mark == ';' || mark == '.' && strings.HasPrefix(rest, " "):
		return pause
	}
	return space
}

// startsField reports whether text starts with a quoted name and a colon.
func startsField(text string) bool {
	at := 0
	for at < len(text) && (text[at] == ' ' || text[at] == '\\' || text[at] == '{') {
		at++
	}
	if at == len(text) || text[at] != '"' && text[at] != '\'' {
		return false
	}
	return endsFieldName(skipName(text[at+1:]))
}

func skipName(text string) string {
	for text != "" && (isAlphanumeric(text[0]) || text[0] == '_' || text[0] == '-' || text[0] == '@') {
		text = text[1:]
	}
	return text
}

func endsFieldName(rest string) bool {
	at := 0
	for at < len(rest) && (rest[at] == '\\' || rest[at] == '"' || rest[at] == '\'') {
		at++
	}
	return at > 0 && at < len(rest) && rest[at] == ':'
}

func (s *splitter) foreignWord() (word, bool) {
	r, size := firstRune(s.text[s.at:])
	if isForeignLetter(r) {
		return s.spelledWord()
	}
	s.at += size
	if r == '。' || r == '：' || r == '；' {
		s.gap = max(s.gap, pause)
	}
	return word{folded: utf8.AppendRune(s.buffer[:0], r), from: s.at - size, to: s.at, syllable: true}, isSyllable(r)
}

// spelledWord reads a word of an alphabet, or a number.
func (s *splitter) spelledWord() (word, bool) {
	w := word{from: s.at, number: isDigit(s.text[s.at]), folded: s.buffer[:0]}
	if startsUUID(s.text[s.at:]) {
		s.at += uuidLength
		w.to = s.at
		w.number = true
		return w, true
	}
	whole := s.wholeName()
	for s.at < len(s.text) {
		c := s.text[s.at]
		if c >= utf8.RuneSelf || c == '\\' {
			r, size := firstRune(s.text[s.at:])
			if !isForeignLetter(r) {
				break
			}
			s.at += size
			if len(w.folded) < maxWord {
				w.folded = appendFolded(w.folded, r)
			}
			continue
		}
		if !isLower(c) && s.at > w.from && s.at >= w.from+whole && (whole > 0 || !s.continuesWord(w.number)) {
			break
		}
		s.at++
		if len(w.folded) < maxWord {
			w.folded = append(w.folded, c|0x20) // This changes no digit, point or comma.
		}
	}
	w.to = s.at
	rest := s.text[s.at:]
	if strings.HasPrefix(rest, "://") {
		s.skipToken()
		return word{}, false
	}
	if isSetting(w.folded, rest) {
		w.folded = w.folded[:0]
	}
	return w, true
}

const uuidLength = 36

func startsUUID(text string) bool {
	if len(text) < uuidLength || text[8] != '-' {
		return false
	}
	for i := range uuidLength {
		if isDash := i == 8 || i == 13 || i == 18 || i == 23; isDash != (text[i] == '-') || !isDash && !isHex(text[i]) {
			return false
		}
	}
	return true
}

// wholeName returns the length of the one of wholeNames that starts here, if any.
func (s *splitter) wholeName() int {
	if !isUpper(s.text[s.at]) {
		return 0
	}
	for _, name := range wholeNames {
		if name[0] != s.text[s.at] || !strings.HasPrefix(s.text[s.at:], name) {
			continue
		}
		// UnsupportedTypeError is no TypeError, but AzureOpenAI is OpenAI.
		inName := s.at > 0 && isLetter(s.text[s.at-1]) && !strings.HasSuffix(s.text[:s.at], `\n`)
		if !inName || !strings.HasSuffix(name, "Error") {
			return len(name)
		}
	}
	return 0
}

func (s *splitter) continuesWord(inNumber bool) bool {
	c := s.text[s.at]
	before := s.text[s.at-1]
	var after byte
	if s.at+1 < len(s.text) {
		after = s.text[s.at+1]
	}
	switch {
	case isUpper(c): // camelCase, and the end of an acronym as in APIError
		return (isDigit(before) || isUpper(before) || before >= utf8.RuneSelf) && (!isLower(after) || before >= utf8.RuneSelf)
	case c == '.' || c == ',':
		return inNumber && isDigit(before) && isDigit(after)
	}
	return isAlphanumeric(c)
}

// isSetting reports whether a word is part of the name of a parameter or a field, and
// so tells of no failure, as in timeout=30, "blocked": false or "limit_source": "pool".
func isSetting(folded []byte, rest string) bool {
	if rest == "" || rest[0] == ' ' {
		return false
	}
	switch string(folded) {
	case "timeout", "limit", "limits", "ratelimit", "overloaded", "throttle", "throttling", "temporary", "transient":
		rest = skipName(rest[:min(len(rest), maxWord)])
	case "block", "blocks", "blocked", "filter", "filters", "filtered", "flagged", "jailbreak":
	default:
		return false
	}
	return strings.HasPrefix(rest, "=") || endsFieldName(rest)
}
