package hidden

import (
	"regexp"
	"strings"
)

// This file knows the words with which an agent reports its own error, as opposed to quoting another's.

const (
	maxLeadIns     = 3
	maxLeadInWords = 10
)

var (
	// leadIn matches some words up to a colon, perhaps in bold or after a symbol.
	leadIn     = regexp.MustCompile(`^[\p{So}\x{FE0F}* ]{0,6}(\pL[\pL\d ,.'’!_()-]{0,90}?)\**(?::\**\s+| - )`)
	namesError = regexp.MustCompile(`(?i)error|exception|fail(ed|ure)|went wrong`)
	// reportsOnOthers matches a lead-in such as "The error in your log is" or "The build failed", after which an error is a healthy answer.
	reportsOnOthers = regexp.MustCompile(`(?i)\b(logs?|says?|said|is|are|was|here|this|that|these|found|first|last|latest|top|common|example|sample|typical|` +
		`expected|original|full|exact|raw|actual|reported|means?|shows?|sees?|saw|like|message|output|you|line|cause|` +
		`tests?|builds?|jobs?|checks?|lint|deploy\w*|compil\w+|scripts?|commands?|pipelines?|migrations?|backups?|steps?)\b`)
	// theRequest is the caller's, which a lead-in may name without quoting.
	theRequest = regexp.MustCompile(`(?i)\b(your|the|this|that) (request|message|query|question|task)\b|\bthere was\b`)

	// blamesItself matches a lead-in that is surely an executor's, so that even a plain message after it is an exception's.
	blamesItself     = regexp.MustCompile(`(?i)\b(agent|llm|model|invocation|streaming|processing|encountered)\b|^an (unexpected )?error occurred$`)
	exceptionMessage = regexp.MustCompile(`^(?:` + exception + `: [^\n.]*\.?|'\w+' object (?:has no attribute|is not) [^\n.]*|name '\w+' is not defined|` +
		`Cannot read properties of \w+ \(reading '[^']*'\)|fetch failed|All connection attempts failed|connect E[A-Z]+ \S+|\[Errno -?\d+\] [^\n.]*|` +
		status + ` (?:Rate limit reached|You exceeded your current quota|Incorrect API key provided|This model's maximum context length)[^\n]*)$`)

	ownNotice = regexp.MustCompile(`(?i)^(?:(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|apologies|unfortunately|oops)[,.!]? (?:but )?)?` +
		`(?:(?:I|we|the agent)(?:['’]ve| have| has)? (?:encountered|ran into|run into|experienced|hit) an (?:unexpected |internal )?error|` +
		`an (?:unexpected |internal |unknown )?error (?:has )?occurred|there was an (?:unexpected |internal )?error|something went wrong)` +
		`(?: (?:while |when |during |in )?(?:processing|handling|trying to process|generating|answering)(?: (?:your|the|this|that|a) (?:request|message|query|question|task|response))?)?` +
		`[.!]?(?: Please try again(?: later)?[.!]?)?$`)
)

// cutLeadIns takes off the start of a text the lead-ins that name an error, and any brackets around the whole.
func cutLeadIns(text string) (rest, leadIns string) {
	rest = text
	if inner, isOpened := strings.CutPrefix(text, "["); isOpened && strings.HasSuffix(inner, "]") {
		rest = strings.TrimSuffix(inner, "]")
	}
	for range maxLeadIns {
		match := leadIn.FindStringSubmatch(rest)
		if match == nil || !isLeadIn(match[1]) || leadIns != "" && startsError.MatchString(rest) {
			break
		}
		leadIns = strings.TrimSpace(leadIns + " " + match[1])
		rest = rest[len(match[0]):]
	}
	return rest, leadIns
}

// startsError matches the start of an error that looks like a further lead-in.
var startsError = regexp.MustCompile(`^(?:` + exception + `\b[^ ]|Error code|An error occurred \(|Failed after|(?:Client|Server) error ')`)

func isLeadIn(words string) bool {
	return strings.Count(words, " ") < maxLeadInWords && namesError.MatchString(words) && !reportsOnOthers.MatchString(theRequest.ReplaceAllString(words, ""))
}
