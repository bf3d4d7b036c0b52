package classify

import (
	"strconv"
	"strings"
	"time"
)

// hintPrefixes are the words before a wait that a server asks for. "Retrying in"
// is not among them: that is a client reporting its own backoff.
var hintPrefixes = []struct {
	words string
	// unit applies to a number that has none. Zero means that the text must name one.
	unit time.Duration
}{
	{"again in", 0},
	{"again after", 0},
	{"retry in", 0},
	{"resets in", 0},
	{"reset in", 0},
	{"reset after", 0},
	{"clears_in", time.Second},
	{"resets_in_seconds", time.Second},
	{"please wait", 0},
	{"retry after", time.Second},
	{"retry-after", time.Second},
	{"retry_after", time.Second},
	{"retryafter", time.Second},
	{"retry-after-ms", time.Millisecond},
	{"retry_after_ms", time.Millisecond},
	{"retrydelay", 0},
	{"retry_delay { seconds", time.Second},
	{"retry_delay {\n  seconds", time.Second},
}

// hintStarts marks the first two letters of each of hintPrefixes, in either case.
var hintStarts = func() (starts [32][32]bool) {
	for _, prefix := range hintPrefixes {
		starts[prefix.words[0]&31][prefix.words[1]&31] = true
	}
	return starts
}()

// maxHintBytes is longer than any way to write a wait.
const maxHintBytes = 64

var hintUnits = map[string]time.Duration{
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": 24 * time.Hour, "day": 24 * time.Hour,
}

// maxHint keeps absurd waits from overflowing.
const maxHint = 365 * 24 * time.Hour

func (e *Evidence) waitHint() time.Duration { return max(waitHint(e.Text), waitHint(e.Details)) }

// waitHint returns the longest wait that the text asks for, or zero.
func waitHint(text string) (longest time.Duration) {
	for _, space := range []string{"\u00a0", "\u202f"} { // no-break spaces
		text = strings.ReplaceAll(text, space, " ")
	}
	for at := 0; at+1 < len(text); at++ {
		if !hintStarts[text[at]&31][text[at+1]&31] {
			continue
		}
		for _, prefix := range hintPrefixes {
			end := at + len(prefix.words)
			if end > len(text) || text[end-1]|0x20 != prefix.words[len(prefix.words)-1] || !strings.EqualFold(text[at:end], prefix.words) {
				continue
			}
			rest := strings.TrimLeft(text[end:], " :='\"\\~")
			rest = strings.ToLower(rest[:min(len(rest), maxHintBytes)])
			longest = max(longest, leadingDuration(rest, prefix.unit))
		}
	}
	return longest
}

// leadingDuration reads "1.2s", "9m38.016s", "2 hours 5 minutes" and the like.
func leadingDuration(text string, bareUnit time.Duration) time.Duration {
	var total float64
	for range 4 { // days to seconds
		rest := strings.TrimLeft(text, "0123456789.")
		amount, err := strconv.ParseFloat(strings.TrimSuffix(text[:len(text)-len(rest)], "."), 64)
		if err != nil {
			break
		}
		rest = strings.TrimPrefix(rest, " ")
		text = strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyz")
		name := rest[:len(rest)-len(text)]
		unit, named := hintUnits[name]
		if !named {
			unit, named = hintUnits[strings.TrimSuffix(name, "s")]
		}
		if !named {
			// A number followed by - or : is a date or a time of day.
			if total == 0 && !strings.HasPrefix(rest, "-") && !strings.HasPrefix(rest, ":") {
				total = amount * float64(bareUnit)
			}
			break
		}
		total += amount * float64(unit)
		text = strings.TrimPrefix(text, " ")
	}
	return time.Duration(min(total, float64(maxHint)) + 0.5)
}
