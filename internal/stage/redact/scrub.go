package redact

import (
	"regexp"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/rpcstatus"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
	"github.com/a2a-failure/caddy-a2a-failure/internal/mask"
)

// This file takes a failure's words out of free-form JSON: metadata, data parts and the details of an error.

const (
	// maxDepth keeps the work linear. What is deeper is dropped.
	maxDepth = 12
	// maxMasked is the most JSON whose words stay. Of more, only what clients act on does.
	maxMasked = 64 << 10
)

var (
	stackName  = regexp.MustCompile(`(?i:(^|[^a-z])(stack|trace(back)?$|frames$))|Stack|Trace(back)?$`)
	secretName = regexp.MustCompile(`(?i)(key|token|secret|password|passwd|passphrase|pwd|(^|[_.-])(pass|pw|auth|ssn)|authorization|cookie|signature|credentials?|host|hostname|` +
		`(account|organi[sz]ation|org|project|subscription|workspace|customer|user)_?(id|number)?)$`)
	codeName        = regexp.MustCompile(`(?i)code$|^status$`)
	failureCodeName = regexp.MustCompile(`(?i)^code$|err|exception|fail|status|exit|reason`)
	waitName        = regexp.MustCompile(`(?i)^retry[_-]?(after|delay)`)
	idName          = regexp.MustCompile(`(?i)^(task|context|message)_?id$`)
	number          = regexp.MustCompile(`^"?-?\d{1,8}(\.\d{1,9})?m?s?"?$`)
	token           = regexp.MustCompile(`^"[\w./-]{1,128}"$`)
)

// scrubValue returns what stays of a value that is all about a failure, or "" if nothing does.
func scrubValue(v jsonscan.Value, r *redaction) string {
	return scrubberFor(v, r).value(v, 0)
}

// scrubObject is scrubValue for a value that must stay an object.
func scrubObject(v jsonscan.Value, r *redaction) string {
	if kept := scrubValue(v, r); strings.HasPrefix(kept, "{") {
		return kept
	}
	return "{}"
}

// scrubMember is scrubValue for an object's member, whose name may tell what it is.
func scrubMember(name string, v jsonscan.Value, r *redaction) string {
	return scrubberFor(v, r).member(name, v, false, 0)
}

type scrubber struct{ mask func(string) string }

func scrubberFor(v jsonscan.Value, r *redaction) scrubber {
	if len(v.Raw) > maxMasked {
		return scrubber{}
	}
	return scrubber{r.Mask}
}

func (s scrubber) value(v jsonscan.Value, depth int) string {
	var kept []string
	switch {
	case depth == maxDepth, v.IsObject() && rpcstatus.DetailType(v) == "google.rpc.DebugInfo":
		return ""
	case v.IsArray():
		for _, element := range v.Members {
			if raw := s.value(element, depth+1); raw != "" {
				kept = append(kept, raw)
			}
		}
		return s.enclose("[", kept, "]")
	case v.IsObject():
		return s.object(v, depth)
	case s.mask == nil:
		return ""
	case v.IsString():
		return jsonscan.Quote(s.mask(v.Str))
	}
	return v.Raw
}

func (s scrubber) object(v jsonscan.Value, depth int) string {
	detailType := rpcstatus.DetailType(v)
	isInfo := detailType == rpcstatus.ErrorInfo || detailType == "" && v.Member("reason").IsString() && v.Member("domain").IsString()
	if s.mask == nil && detailType != "" && !isInfo && detailType != rpcstatus.RetryInfo && detailType != rpcstatus.Struct {
		return ""
	}
	var kept []string
	for name, value := range v.Members {
		if raw := s.member(name, value, isInfo, depth+1); raw != "" {
			kept = append(kept, jsonscan.Quote(name)+":"+raw)
		}
	}
	return s.enclose("{", kept, "}")
}

func (s scrubber) enclose(open string, kept []string, end string) string {
	if len(kept) == 0 && s.mask == nil {
		return ""
	}
	return open + strings.Join(kept, ",") + end
}

func (s scrubber) member(name string, v jsonscan.Value, inErrorInfo bool, depth int) string {
	isWord := name == classify.Key || name == "@type" || idName.MatchString(name) || inErrorInfo && (name == "reason" || name == "domain")
	switch {
	case isWord && token.MatchString(v.Raw), name == a2a.OutcomeKey && v.Str == a2a.OutcomeUnknown,
		(codeName.MatchString(name) || waitName.MatchString(name)) && number.MatchString(v.Raw):
		return v.Raw
	case stackName.MatchString(name):
		return ""
	case s.mask != nil && s.mask(name) != name:
		return "" // Two masked names could be the same, which strict parsers reject.
	case s.mask != nil && secretName.MatchString(name) && !v.IsObject():
		return `"` + mask.Masked + `"`
	case s.mask == nil && name != "metadata" && name != "value" && name != "error" && name != "data" && name != "details":
		return "" // Even a name may be a secret.
	}
	return s.value(v, depth)
}

// speaksOfFailure reports whether a member of a task's or an event's metadata is about its failure.
func speaksOfFailure(name string, v jsonscan.Value, r *redaction) bool {
	isOtherCode := codeName.MatchString(name) && !failureCodeName.MatchString(name) // such as a postal one
	return name != classify.Key && (evidence.NamesFailure(name) && !isOtherCode || stackName.MatchString(name) || v.IsString() && r.isCopy(v.Str))
}

// scrubEntry returns a member of a task's or an event's metadata, less what speaks of the failure, or "". Every other byte stays.
func scrubEntry(name string, v jsonscan.Value, r *redaction, depth int) string {
	if depth == maxDepth || speaksOfFailure(name, v, r) {
		return scrubMember(name, v, r)
	}
	var edits []jsonscan.Edit
	container := jsonscan.Parse(v.Raw, 0)
	dropped := map[int64]bool{}
	for innerName, inner := range container.Members {
		kept := scrubEntry(innerName, inner, r, depth+1)
		if kept == "" {
			dropped[inner.Offset()] = true
		} else if kept != inner.Raw {
			edits = append(edits, inner.Replace(kept))
		}
	}
	if len(edits)+len(dropped) == 0 {
		return v.Raw
	}
	edits = append(edits, container.Remove(func(_ string, inner jsonscan.Value) bool { return dropped[inner.Offset()] })...)
	return jsonscan.Apply(v.Raw, edits)
}
