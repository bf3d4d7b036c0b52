// Package mask hides what has the form of a secret in a text, for a caller or for the log. Its time is linear in the text.
//
// Start with [Secrets].
package mask

import (
	"regexp"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

// secrets are the parts of a text that may be a credential, identify someone, or describe the agent's machine. $1 and $2 are kept.
// Each is a pattern of its own, since a search for one alternative could otherwise read far ahead after each match of another.
var secrets = compile(
	`()-----BEGIN [A-Z ]+-----[\w+/=\s\\]*(?:-----END [A-Z ]+-----)?`,
	`(?i)\b([a-z][a-z0-9+.-]{0,30}:\\*/\\*/)(?:[^\s"'<>\\]|\\+/)+`,
	`(?i)(\[(?:SQL|parameters): )[^\n]*`,
	`(?i)\b(authorization\\*["']?\s*[:=]\s*\\*["']?(?:bearer|basic|token|api-?key) +)[\w.~+/=-]+`,
	`(?i)\b(data source=|user id=|for user ["'])[^\s"';]+`,
	// These are a command's arguments, as a shell has them or as a list. A quoted one may have spaces.
	labelledOption+beforeQuoted+`)`+quoted,
	labelledOption+` +)`+unquoted,
	shortLoginFlag+`(?:`+beforeQuoted+`|\\*["']))`+quoted,
	shortLoginFlag+` *)`+unquoted,
	userFlag+`(?:`+beforeQuoted+`|[ =]*)[^\s"':\\]{1,100}:)`+unquoted,
	// These are the second of a pair: a user and a password, or a name and its value.
	`(?i)(auth(?:entication)?\\*["']?\s*[=:]?\s*[(\[]\s*b?\\*["'][^\n"']{0,100}["'],\s*b?\\*["'])[^\n"'\\]+`,
	`(?i)(["'](?:(?:set-)?cookie|(?:proxy-)?authorization|[\w-]{1,30}-(?:key|token|secret))\\*["'],\s*b?\\*["'])[^\n"'\\]+`,
	`((?:[_.-](?i:pass|pw)|[a-z]Pass|\bPASS|["']pass)\\*["']?\s*[:=]\s*b?\\*["'])[^\n"'\\]+`,
	`(?i)(\(b?\\*["'][\w-]{0,30}(?:password|passwd|pass|secret|token)\\*["'],\s*b?\\*["'])[^\n"'\\]+`,
	`((?:[_.-](?i:pass|pw)|[a-z]Pass|\bPASS)\\*["']?\s*[:=]\s*|\bpass=)[^\s"',;&\\\[}]+`,
	`(?i)\b(cookie: *)\w[^\n"'\\]*`,
	// In a sentence, "basic" is followed by an ordinary word.
	`\b((?:Bearer|BEARER) +)[\w.~+/=-]{8,}`,
	`\b((?i:bearer|basic) +)[\w.~+/=-][a-z]*[A-Z\d_~+/=][\w.~+/=-]{4,}`,
	`(?i)((?:key|token|secret|password|passwd|pwd|passphrase|authorization|cookie|signature|credentials?|host|hostname|server|dsn)(?: provided)?\\*["']?(?:\s*=|:)\s*\[?b?\\*["'])[^\n"'\\]+`,
	`(?i)((?:key|token|secret|password|passwd|pwd|cookie|signature)(?: provided)?\\*["']?\s*[:=]\s*|(?:host|hostname|server|dsn)=)(?:[^\s"',;&\\\[b]|b[^\s"',;&\\\[])[^\s"',;&\\\[]*`,
	// In a sentence, only a mix of letters and digits tells a password from "is too short".
	`(?i)\b((?:password|passphrase|secret) (?:is |was )?["']?)[^\s"']*(?:[a-z][^\s"'a-z\d-]?\d|\d[a-z])[^\s"']*`,
	`()\b`+vendorPrefix+`[\w*-]{6,}|\b(?:AKIA|ASIA|AIza|eyJ|ya29\.)[\w.-]{8,}`,
	`()\barn:aws[^\s"']+|\b(?:projects|subscriptions|organizations|accounts)/[\w./-]+`,
	`(?i)\b((?:account|organi[sz]ation|org|project|tenant|subscription|workspace|customer|user)(?:[ _-]?(?:id|number))?\\*["']?\s*[:=#]?\s*\\*["']?)[a-z_-]{0,40}\d[\w-]{3,}`,
	`()[\w.+-]+(?::[^\s@:]+)?@[\w-]+(?:\.[\w-]+)+`,
	`()\b(?:\d{1,3}\.){3}\d{1,3}(?::\d+)?\b|\b(?:[0-9a-fA-F]{1,4}:){4,7}[0-9a-fA-F]{1,4}\b|\bf[cde][0-9a-f]{2}:[0-9a-f:]{2,}`,
	`()\[[0-9a-fA-F]{0,4}:[0-9a-fA-F]{0,4}:[0-9a-fA-F:]+\]:\d+|\b[23][0-9a-f]{3}(?::[0-9a-f]{1,4}){1,5}::[0-9a-f:]*`,
	`(?i)()\b(?:[\w-]+\.){1,8}(?:internal|local|localdomain|lan|corp|intra|intranet|svc|consul|private|amazonaws|windows\.net)\b[\w.:-]*|\blocalhost\b(?::\d+)?`,
	`(?i)()\b[a-z][\w.-]{2,100}:\d{3,5}\b`,
	`((?:ENOTFOUND|EAI_AGAIN|(?:tcp|udp)[46]?: lookup|resolve host:?|host name) "?)[\w.-]+`,
	`(lookup )[\w.-]+( on [\d\[]|: no such host)`,
	`(^|\\[nt]|[\s"'(\[{<=:,`+"`"+`])(?:~|\.{1,2})?(?:\\?/[\pL\w.@~+-]+){2,}/?`,
	`()\b[A-Za-z]:[\\/][^\s"']+|\\\\[\w.-]+\\[^\s"']+`,
	`()\b\d{3}[ -]\d{2}[ -]\d{4}\b|\b\d{9,}\b|\+\d(?:[ .-]?\d){7,14}\b|\b\d{3,4}(?:[ .-]\d{3,4}){2,3}\b`,
)

const vendorPrefix = `(?:sk|pk|rk|gh[opsu]|github_pat|xox[abprs]|glpat|hf|gsk|xai|org|proj|acct|cus)[-_]`

// The first three open the group that is kept.
const (
	labelledOption = `(?i)(--[\w-]{0,30}(?:password|passwd|pass|token|secret|key)`
	shortLoginFlag = `(\b(?:mysql\w*|mariadb[\w-]*|mongo\w*|sshpass|redis-cli|docker[\s"',\\]+login)\b[^\n]{0,200}?[\s"']-[pa]`
	userFlag       = `([\s"'](?:-[a-zA-Z]{0,5}[uU]|--(?:proxy-)?user)`
	// beforeQuoted lies between an option and a value in quotes.
	beforeQuoted = `(?:\\*["'],\s*b?| +)\\*["']`
	quoted       = `[^\n"'\\,\]][^\n"'\\]*`
	// unquoted is a value, and not the next option.
	unquoted = `[^\s"'\\,\[-][^\s"'\\]*`
)

var (
	// longWord may be a key or an id, if it has a digit in a long run. An exception's name has no digit, and a model's no such run.
	longWord = compile(`[\w+/=-]{16,}`)[0]
	// setting is a name and a small number, as in maxOutputTokens=8192.
	setting = regexp.MustCompile(`^(?:[a-z]{2,}[A-Z_]?)+[=/]\d{1,7}$`)
	longRun = regexp.MustCompile(`[A-Za-z0-9]{11}`)
)

// Secrets hides what has the form of a secret. It cannot tell a prompt's prose from an error's.
func Secrets(text string) string {
	subject := subjectOf(text)
	for _, secret := range secrets {
		subject.maskMatches(secret, isNeededByCaller)
	}
	subject.maskMatches(longWord, func(before, word string) bool {
		isRandom := strings.ContainsAny(word, "0123456789") && longRun.MatchString(word) && !setting.MatchString(word)
		return !isRandom || isFieldPointer(before, word)
	})
	return subject.text
}

// subject is a text, and its form for the guards.
type subject struct{ text, folded string }

func subjectOf(text string) subject { return subject{text, folded(text)} }

// maskMatches masks each match of a pattern, but for its first two groups. isSpared gets a match and the text before it.
func (s *subject) maskMatches(pattern pattern, isSpared func(before, match string) bool) {
	if !pattern.mayMatch(s.folded) {
		return
	}
	text := s.text
	var masked strings.Builder
	var copied int
	for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
		from := at[0]
		to := at[1]
		if len(at) > 3 && at[3] >= 0 {
			from = at[3]
		}
		if len(at) > 4 && at[4] >= 0 {
			to = at[4]
		}
		if !isSpared(text[max(0, from-maxLeadIn):from], text[from:to]) {
			masked.WriteString(text[copied:from])
			masked.WriteString(Masked)
			copied = to
		}
	}
	if copied > 0 {
		*s = subjectOf(masked.String() + text[copied:])
	}
}

// Except is Secrets, but leaves the caller's own ids, which look like keys.
func Except(text string, ids []string) string {
	masked := Secrets(text)
	for _, id := range ids {
		// Only as a word of its own: within a URL or a path, it would shield what follows.
		if before, after, found := strings.Cut(text, " "+id); found && !a2a.MayBeReused(id) && Secrets(before+" ")+Secrets(id)+Secrets(after) == masked {
			return Secrets(before+" ") + id + Secrets(after)
		}
	}
	return masked
}

// frames match the stack traces of Python, JavaScript, Java, .NET and Go, also where their lines have been joined.
var frames = compile(
	`(?m)^[ \t|+]*(?:Exception Group )?Traceback \(most recent call last\):[ \t]*\r?\n?|^(?:During handling of the above|The above exception was)[^\n]*\n?`,
	`(?m)^[ \t|]*File "[^\n]*\n?(?:^(?:[ \t]*\|)?[ \t]{4}[^\n]*\n?)*`,
	`(?m)^[ \t]+(?:at [^\n]*|\.\.\. \d+ more[^\n]*)\n?`,
	`(?m)^goroutine \d+ \[[^\n]*\n?|^[^\s][^\n]*\n\t[^\n]*\.go:\d+[^\n]*\n?`,
	`\\+n {2,}at [^\\"\n]*`,
	`File "[^"\n]{1,300}", line \d+(?:, in \S+)?|\sat (?:async |new )?[\w.$<>]{1,200} ?\([^()\n]{0,300}\.[a-z]{1,5}(?::\d+){1,2}\)`,
)

// WithoutFrames takes the stack traces out of a text.
func WithoutFrames(text string) string {
	stripped := subjectOf(text)
	for _, frame := range frames {
		if frame.mayMatch(stripped.folded) {
			stripped = subjectOf(frame.ReplaceAllString(stripped.text, ""))
		}
	}
	if stripped.text == text {
		return text
	}
	return strings.TrimSpace(stripped.text)
}

// Masked stands for a secret.
const Masked = "[redacted]"
