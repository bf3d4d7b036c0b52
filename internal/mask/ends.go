package mask

import "strings"

// reach is how far beyond an end [Ends] looks for the rest of a line.
const reach = 2 << 10

// Ends returns up to edge bytes from each end of a long text, as hide has masked them. It returns all of a shorter text.
//
// Only the ends are masked, which bounds the time. Each end is masked with the rest of its lines and cut afterwards, so that no secret loses its label.
func Ends(text string, edge int, hide func(string) string) string {
	if len(text) <= 2*edge {
		return hide(text)
	}
	headEnd, isHeadWhole := endOfLine(text, edge)
	tailStart, isTailWhole := startOfStatement(text, len(text)-edge)
	if headEnd >= tailStart {
		masked := hide(text)
		if len(masked) <= 2*edge {
			return masked
		}
		return joinEnds(masked, masked, edge)
	}
	head := hide(text[:headEnd])
	tail := hide(text[tailStart:])
	// Next to a cut within a line, a secret may have gone unrecognised.
	if !isHeadWhole {
		head = head[:max(0, len(head)-reach/2)]
	}
	if !isTailWhole {
		tail = tail[min(len(tail), reach/2):]
	}
	return joinEnds(head, tail, edge)
}

func joinEnds(head, tail string, edge int) string {
	return strings.ToValidUTF8(head[:min(len(head), edge)]+" … "+tail[max(0, len(tail)-edge):], "")
}

// endOfLine returns the end of the line that has an index, or else the furthest index within reach.
func endOfLine(text string, at int) (end int, isFound bool) {
	limit := min(len(text), at+reach)
	distance := strings.IndexByte(text[at:limit], '\n')
	if distance < 0 {
		return limit, limit == len(text)
	}
	return at + distance, true
}

// startOfStatement returns the last line start up to an index whose line cannot continue a secret, or else the furthest index within reach.
func startOfStatement(text string, at int) (start int, isFound bool) {
	limit := max(0, at-reach)
	before := text[limit:at]
	if strings.Contains(text[limit:], "-----") { // The lines of a key in PEM have no label but the first.
		before = ""
	}
	for {
		lineBreak := strings.LastIndexByte(before, '\n')
		if lineBreak < 0 {
			return limit, limit == 0
		}
		previous := strings.TrimSpace(before[:lineBreak])
		isLabel := previous == "" || strings.ContainsAny(previous[len(previous)-1:], `:=,([#"'`)
		if !isLabel {
			return limit + lineBreak + 1, true
		}
		before = previous
	}
}
