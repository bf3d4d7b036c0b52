package evidence

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// gatherer collects evidence from the JSON around a failure. What it keeps is
// bounded, and its work is in proportion to that JSON.
type gatherer struct {
	classify.Evidence
	details clippedLines
}

const (
	// maxDetailDepth keeps the walk linear. Providers' errors are shallower.
	maxDetailDepth = 10
	// maxLabelRatio is how many times longer than an element a list's name may
	// be, and still be repeated before it.
	maxLabelRatio = 8
	// maxDistinct bounds a failure's codes, and its reasons.
	maxDistinct = 64
)

// echoNames hold what the caller sent, which is no evidence of why it failed.
var echoNames = []string{"input", "request", "params", "prompt", "messages", "history", "arguments", "args", "@type", "domain"}

func (g *gatherer) evidence() classify.Evidence {
	g.Details = g.details.String()
	return g.Evidence
}

// declared takes the agent's own class from a map, unless one has been found.
func (g *gatherer) declared(metadata jsonscan.Value) {
	if token := metadata.Key(classify.Key); g.Declared == nil && token.IsString() {
		g.Declared = new(token.Str)
	}
}

// metadata reads only the members that are about a failure, since a task's
// metadata also holds settings, usage and whatever the caller put there.
func (g *gatherer) metadata(metadata jsonscan.Value) {
	if !metadata.IsObject() {
		return
	}
	g.codes(metadata)
	g.values(metadata, false)
	// kagent's text is canned, and may name the wrong cause.
	g.TextIsCanned = g.TextIsCanned || metadata.Key("kagent_error_detail").Str != ""
}

func (g *gatherer) dataPart(data jsonscan.Value) {
	g.codes(data)
	g.codes(data.Member("data")) // 0.3's ProtoJSON wraps the data once more.
	g.values(data, true)
}

func (g *gatherer) codes(object jsonscan.Value) {
	if !object.IsObject() {
		return
	}
	for name, value := range object.Members {
		if name == "error" {
			name = "code"
			value = value.Member("code")
		}
		if name != "code" && name != "errorCode" && name != "error_code" {
			continue
		}
		if code, err := strconv.Atoi(scalarText(value)); err == nil {
			g.Codes = appendDistinct(g.Codes, code)
		}
	}
}

// appendDistinct adds an item that is new. In a full list it replaces the last.
func appendDistinct[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list[:min(len(list), maxDistinct-1)], item)
}

// values writes a line for each scalar in v that is wanted, or is under a name that suggests a failure.
func (g *gatherer) values(v jsonscan.Value, wanted bool) { g.walk(&listLabel{}, v, wanted, 0) }

func (g *gatherer) walk(label *listLabel, v jsonscan.Value, wanted bool, depth int) {
	switch {
	case v.IsString(), v.IsNumber() && label.name != "":
		if wanted {
			g.details.add(label.before(v), scalarText(v))
		}
	case depth == maxDetailDepth:
	case v.IsArray():
		for _, element := range v.Members {
			g.walk(label, element, wanted, depth+1)
		}
	case v.IsObject():
		for name, value := range v.Members {
			if name == classify.Key || slices.Contains(echoNames, name) {
				continue
			}
			aboutFailure := NamesFailure(name)
			// Other names are left out: "rate_limit": 100 is a setting, not a cause.
			if !aboutFailure && name != "type" && name != "status" && name != "limit" && name != "quota_limit_value" {
				name = ""
			}
			g.walk(&listLabel{name: name}, value, wanted || aboutFailure, depth+1)
		}
	}
}

// listLabel is a member's name, which its value's elements share.
type listLabel struct {
	name string
	used bool
}

// before returns the name to write before a scalar. A long one is not repeated
// before short elements, since the details would grow as the product of the two.
func (l *listLabel) before(scalar jsonscan.Value) string {
	if l.used && len(l.name) > maxLabelRatio*(len(scalar.Raw)+1) {
		return ""
	}
	l.used = true
	return l.name
}

// scalarText writes 429.0 as 429, but not 1e300 as 301 digits.
func scalarText(v jsonscan.Value) string {
	if size := math.Abs(v.Num); size > 1e20 || size > 0 && size < 1e-20 {
		return v.Raw
	}
	return v.String()
}

// NamesFailure reports whether a member of this name may tell why a task failed.
func NamesFailure(name string) bool {
	name = strings.ToLower(name)
	for _, ending := range []string{"code", "reason", "cause", "detail", "details"} {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	for _, word := range []string{"error", "exception", "failure", "retry_after", "retryafter", "retry-after", "retrydelay"} {
		if strings.Contains(name, word) {
			return true
		}
	}
	return false
}
