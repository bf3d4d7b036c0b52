package hidden

import (
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// stop is why metadata says that the model stopped.
type stop struct {
	kind   stopKind
	reason string
}

type stopKind uint8

const (
	unstated stopKind = iota
	// ordinary is any reason but those below.
	ordinary
	limited
	filtered
)

// Names and reasons are compared in lower case, without separators.
var (
	reasonName = regexp.MustCompile(`(^|[./:])(adk|llm|model|native|raw)?(finish|stop|block)reason$`)
	// A moderation agent's verdict on someone else's text may have the same words, so only the reasons that providers give count.
	filterReasons = []string{
		"contentfilter", "contentfiltered", "safety", "imagesafety", "prohibitedcontent", "blocklist", "spii", "recitation", "refusal", "guardrailintervened", "tripwire",
	}
	limitReasons = []string{"length", "maxtokens", "maxoutputtokens", "modelcontextwindowexceeded", "toolcalls", "maxsteps", "maxturns"}

	separators = strings.NewReplacer("_", "", "-", "", " ", "")
)

// maxReasonDepth keeps the search linear in the metadata's size.
const maxReasonDepth = 4

func normalized(name string) string { return separators.Replace(strings.ToLower(name)) }

// lastStop returns the last reason in some metadata, since an earlier step's may have been got over.
func lastStop(value jsonscan.Value, depth int) (last stop) {
	if depth == maxReasonDepth || !value.IsObject() && !value.IsArray() {
		return last
	}
	for name, member := range value.Members {
		found := lastStop(member, depth+1)
		if member.IsString() && member.Str != "" && reasonName.MatchString(normalized(name)) {
			found = stopOf(member.Str)
		}
		if found.kind != unstated {
			last = found
		}
	}
	return last
}

func stopOf(reason string) stop {
	switch word := normalized(reason); {
	case slices.Contains(filterReasons, word):
		return stop{filtered, reason}
	case slices.Contains(limitReasons, word):
		return stop{limited, reason}
	}
	return stop{kind: ordinary}
}

func (s stop) verdict(class classify.Class, rule string) classify.Verdict {
	return classify.Verdict{Class: class, Source: classify.SourceProxy, Rule: rule, Matched: s.reason}
}
