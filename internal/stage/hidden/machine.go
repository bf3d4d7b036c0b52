package hidden

import (
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// maxError is the length past which no output is taken for an error.
const maxError = 8 << 10

const (
	// exception is the name of an exception's type, perhaps with its package.
	exception = `(?:[\w$]+\.)*[\w$]*(?:Error|Exception)`
	// caught is what an executor puts before the exception that it has caught. The list is closed, since "The log says: " is a quote.
	caught = `(?i:(?:sorry,? )?(?:(?:an? |i encountered an? )?(?:unexpected |internal |agent |llm |api )?(?:execution )?(?:error|exception)(?: has)?(?: occurred)?` +
		`(?: (?:while |during |in )?(?:processing|calling|running|executing|invoking|generating)(?: [\w]+){0,3})?|(?:agent |task |llm |model )?(?:execution |request |call )?failed))`
	lead   = `(?:(?:` + caught + `|` + exception + `)(?:: | - ))`
	prefix = `^` + lead + `{0,4}`
	status = `[45]\d\d`
	// rest is the end of an error's one line.
	rest = `[^\n]*$`
)

// withPayload matches what providers' clients put before the body of an error response.
var withPayload = regexp.MustCompile(prefix + `(?:Error code: ` + status + ` - |` + status + ` (?:[A-Z_]+\. )?|status_code: ` + status + `, model_name: \S+, body: |got status: ` + status + ` [\w ]*\. |(?:litellm\.\w+|\w+Exception)(?:: | - ))([{\[].*)(?:\n\nTroubleshooting URL: \S+)?$`)

// wholeErrors each match an error from its first character to its last.
var wholeErrors = []*regexp.Regexp{
	// Python's traceback, which may be a chain.
	regexp.MustCompile(prefix + `\n?(?:Traceback \(most recent call last\):\n  File "[^\n]*\n(?:[ \t][^\n]*\n)*[\w.]+(?:: [^\n]*)?` +
		`(?:\n\n(?:During handling of the above|The above exception was)[^\n]*\n\n|$))+$`),
	// JavaScript's, Java's and .NET's.
	regexp.MustCompile(prefix + `(?:Exception in thread "[^"]*" )?` + exception + `(?:(?: \[\w+\])?: [^\n]*)?` +
		`(?:\n[ \t]+at [^\n]*(?:\)|:\d+|line \d+)|\n[ \t]+\.\.\. \d+ more|\nCaused by: [^\n]*)+$`),
	regexp.MustCompile(prefix + `An error occurred \(\w+\) when calling the \w+ operation(?: \(reached max retries: \d+\))?: [^\n.]*\.?$`),
	regexp.MustCompile(prefix + `\[GoogleGenerativeAI Error\]: Error fetching from https://\S+ \[` + status + ` [\w ]+\]` + rest),
	regexp.MustCompile(prefix + `(?:Client|Server) error '` + status + ` [\w ]+' for url '\S+'(?:\nFor more information check: \S+)?$`),
	regexp.MustCompile(prefix + `litellm\.\w+: (?:\w+: )?\w+Exception - ` + rest),
	regexp.MustCompile(prefix + `Error code: ` + status + `$`),
	// Clients' fixed texts, which on their own could be an answer.
	regexp.MustCompile(`^` + lead + `{1,4}(?:Connection error\.|Request timed out\.|Request failed with status code ` + status + `|` + status + ` status code \(no body\))$`),
	regexp.MustCompile(`^` + lead + `{1,4}Failed after \d+ attempts\. Last error: ` + rest),
}

// IsMachineError reports whether a text is an error as a program writes it, with no word after it, and none before it but
// a lead-in that names an error. A notice that says only that the agent has had an error counts too.
func IsMachineError(text string) bool {
	text = strings.ReplaceAll(strings.TrimSpace(text), "\r\n", "\n")
	if len(text) > maxError || !mayBeError(text) {
		return false
	}
	if isWholeError(text) || ownNotice.MatchString(text) {
		return true
	}
	rest, leadIns := cutLeadIns(text)
	return leadIns != "" && (isWholeError("Error: "+rest) || blamesItself.MatchString(leadIns) && exceptionMessage.MatchString(rest))
}

func isWholeError(text string) bool {
	if match := withPayload.FindStringSubmatch(text); match != nil && isErrorBody(match[1]) {
		return true
	}
	return slices.ContainsFunc(wholeErrors, func(pattern *regexp.Regexp) bool { return pattern.MatchString(text) })
}

var errorSigns = []string{"rror", "RROR", "xception", "_code", "Traceback", "ailed", "went wrong"}

// mayBeError is false of most texts that have no machine's error in them, and so spares them the patterns.
func mayBeError(text string) bool {
	return slices.ContainsFunc(errorSigns, func(sign string) bool { return strings.Contains(text, sign) })
}

var errorMember = regexp.MustCompile(`['"](?:error|message|detail)['"]: ?`)

// isErrorBody takes JSON, and a dictionary as Python prints it.
func isErrorBody(body string) bool {
	if !errorMember.MatchString(body) {
		return false
	}
	return jsonscan.Check([]byte(body)) == nil || strings.HasPrefix(strings.TrimPrefix(body, "["), "{'") && strings.HasSuffix(strings.TrimSuffix(body, "]"), "}")
}
