package a2ajson

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/scrub"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/httpmsg"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// Redact implements [a2a.Dialect].
func (b Binding) Redact(response *a2a.Response, event *a2a.Event, redactions a2a.Redactions) error {
	if event.Error() == nil {
		dropEarlyCause(response, event)
	}
	if len(event.Failures) == 0 {
		return nil
	}
	data := dataOf(response, event.Bytes)
	err := jsonscan.Check(data)
	body := string(data)
	switch failure := event.Error(); {
	case failure != nil && strings.TrimSpace(body) == "":
		return nil
	case failure != nil && (err != nil || failure.Foreign):
		body = redactPage(response, body, err == nil, redactions.For(failure.TaskID))
	case failure != nil:
		body = redactError(jsonscan.Parse(body, 0), redactions.For(failure.TaskID), true)
	case err != nil:
		return err
	default:
		body = jsonscan.Apply(body, b.taskEdits(response.Call, jsonscan.Parse(body, 0), redactions))
	}
	event.Bytes, event.Changed = withData(response, event.Bytes, body), true
	return nil
}

// redactPage is for an error that is not A2A's. Markup is never kept, since it hides stack frames from the patterns.
func redactPage(response *a2a.Response, body string, isJSON bool, r *a2a.Redaction) string {
	switch root := jsonscan.Parse(body, 0); {
	case isJSON && root.IsObject():
		return redactError(root, r, false)
	case isJSON, strings.Contains(body, "</"), strings.Contains(httpmsg.ContentType(response.Header), "html"):
		body = r.Sentence
	default:
		body = r.Words(body)
	}
	if response.Format != frame.Events && response.Header != nil {
		response.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	return body
}

var statusName = regexp.MustCompile(`^[A-Z_]{1,24}$`)

// redactError is for an error object, and for the body around one.
func redactError(object jsonscan.Value, r *a2a.Redaction, isA2A bool) string {
	var kept []string
	for name, value := range object.Members {
		_, isType := codeOfType(value.Str)
		var raw string
		switch lower := strings.ToLower(name); {
		case lower == "error" && value.IsObject():
			raw = redactError(value, r, isA2A)
		case isA2A && (lower == "jsonrpc" || lower == "id"), lower == "status" && statusName.MatchString(value.Str), isType && (lower == "error" || lower == "type"):
			raw = value.Raw
		case value.IsString() && (lower == "message" || lower == "error" || lower == "detail"):
			raw = jsonscan.Quote(r.Words(value.Str))
		default:
			raw = scrub.Member(name, value, r)
		}
		if raw != "" {
			kept = append(kept, jsonscan.Quote(name)+":"+raw)
		}
	}
	if len(kept) == 0 {
		kept = append(kept, `"message":`+jsonscan.Quote(r.Sentence))
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// taskEdits looks wherever the reader does, in every copy of a member.
func (b Binding) taskEdits(call *a2a.Call, root jsonscan.Value, redactions a2a.Redactions) (edits []jsonscan.Edit) {
	if b != JSONRPC || call.Operation == a2a.Other {
		edits = resultEdits(call, root, redactions)
	}
	if b == JSONRPC || call.Operation == a2a.Other {
		// A root that has failed loses any result, as it does every member that is not a task's.
		if edits != nil && (isFailed(root) || wrapsFailure(root)) {
			return edits
		}
		for result := range root.Named("result") {
			edits = append(edits, resultEdits(call, result, redactions)...)
		}
	}
	return edits
}

func resultEdits(call *a2a.Call, result jsonscan.Value, redactions a2a.Redactions) (edits []jsonscan.Edit) {
	var parents []jsonscan.Value
	switch {
	case isFailed(result):
		parents = []jsonscan.Value{result}
	case wrapsFailure(result):
		parents = wrappedIn(result)
		edits = onlyMembers(result, wrapperMembers)
	default:
		for _, list := range append(slices.Collect(result.Named("tasks")), result) {
			for _, listed := range list.Members {
				if list.IsArray() {
					parents = append(parents, listed)
				}
			}
		}
	}
	for _, parent := range parents {
		if isFailed(parent) {
			edits = append(edits, redactParent(call, parent, redactions.For(cmp.Or(parent.Member("taskId", "task_id").Str, parent.Member("id").Str)))...)
		}
	}
	return edits
}

func wrappedIn(result jsonscan.Value) []jsonscan.Value {
	return slices.Collect(result.Named("task", "statusUpdate", "status_update"))
}

func wrapsFailure(result jsonscan.Value) bool {
	return slices.ContainsFunc(wrappedIn(result), isFailed)
}

// These are the members that A2A has up to 1.0, as plainName writes them. A later version may put a failure's words in any other.
var (
	wrapperMembers = []string{"task", "statusupdate"}
	parentMembers  = []string{"id", "taskid", "contextid", "sessionid", "kind", "status", "history", "artifacts", "metadata", "final"}
	// entryMembers are those of a message or an artifact.
	entryMembers = append([]string{"parts", "content", "metadata", "name", "description", "append", "lastchunk"}, plainMembers...)
)

func onlyMembers(object jsonscan.Value, known []string) []jsonscan.Edit {
	return object.Remove(func(name string, _ jsonscan.Value) bool { return !slices.Contains(known, plainName(name)) })
}

func isFailed(parent jsonscan.Value) bool {
	state, _ := readState([]byte(parent.Member("status").Member("state").Raw))
	return state == a2a.Failed
}

// plainName makes one of the ways in which a member's name may be written.
func plainName(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "") }

func redactParent(call *a2a.Call, parent jsonscan.Value, r *a2a.Redaction) (edits []jsonscan.Edit) {
	message := evidence.StatusMessage(parent.Member("status"))
	failureID, parts := messageID(message), message.Member("parts", "content").Raw
	redactEach := func(entries jsonscan.Value, isFailure func(jsonscan.Value) bool) {
		for _, entry := range entries.Members {
			switch {
			case !entry.IsObject():
			case isFailure(entry):
				edits = append(edits, entry.Replace(redactMessage(entry, r)))
			default:
				edits = append(edits, onlyMembers(entry, entryMembers)...)
			}
		}
	}
	for name, value := range parent.Members {
		switch plainName(name) {
		case "status":
			edits = append(edits, value.Replace(redactStatus(call, value, r)))
		case "history":
			redactEach(value, func(entry jsonscan.Value) bool {
				return r.CoversEntry(readMessage(entry), failureID, parts != "" && entry.Member("parts", "content").Raw == parts)
			})
		case "artifacts":
			redactEach(value, func(artifact jsonscan.Value) bool { return r.CoversArtifact(readMessage(artifact).Text) })
		case "metadata":
			edits = append(edits, value.Replace(redactMetadata(value, r)))
		}
	}
	return append(edits, onlyMembers(parent, parentMembers)...)
}

// redactMetadata keeps the members that do not speak of the failure. Metadata that is no object may be only its words.
func redactMetadata(metadata jsonscan.Value, r *a2a.Redaction) string {
	if !metadata.IsObject() {
		return "null"
	}
	return scrub.Metadata(metadata, r)
}

func redactStatus(call *a2a.Call, status jsonscan.Value, r *a2a.Redaction) string {
	kept := []string{`"state":` + cmp.Or(status.Member("state").Raw, "null")}
	name, message := "message", failureMessage(call, &parent{hasContext: true}, r.Failure, r.Sentence)
	if old := evidence.StatusMessage(status); old.IsObject() {
		if message = redactMessage(old, r); !status.Member("message").Exists() {
			name = "update"
		}
		if kept := jsonscan.Parse(message, 0); !kept.Member("metadata").Key(classify.Key).Exists() {
			edits, _ := classEdits(kept, r.Failure.Class) // Whatever was in the way has gone.
			message = jsonscan.Apply(message, edits)
		}
	}
	if kept = append(kept, `"`+name+`":`+message); status.Member("timestamp").Exists() {
		kept = append(kept, `"timestamp":`+status.Member("timestamp").Raw)
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// plainMembers are those of a message or an artifact that have no words.
var plainMembers = []string{"kind", "role", "messageid", "taskid", "contextid", "artifactid", "index", "referencetaskids", "extensions"}

// redactMessage is for an artifact too.
func redactMessage(message jsonscan.Value, r *a2a.Redaction) string {
	var kept []string
	for name, value := range message.Members {
		raw := ""
		switch lower := plainName(name); {
		case slices.Contains(plainMembers, lower):
			raw = value.Raw
		case lower == "parts", lower == "content":
			raw = redactParts(value, message.Member("kind").Exists(), r)
		case lower == "metadata":
			raw = scrub.Object(value, r)
		case lower == "error" && value.IsString():
			raw = jsonscan.Quote(r.Words(value.Str))
		case lower == "error", lower == "name", lower == "description":
			raw = scrub.Member(name, value, r)
		}
		if raw != "" {
			kept = append(kept, jsonscan.Quote(name)+":"+raw)
		}
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// redactParts makes one of the texts, since a secret may be spread over several. Files never stay.
func redactParts(parts jsonscan.Value, hasKind bool, r *a2a.Redaction) string {
	var text strings.Builder
	var kept []string
	tag := map[bool]string{true: `"kind":"text",`}[hasKind]
	for _, part := range parts.Members {
		for _, name := range []string{"kind", "type"} {
			if part.Member(name).Exists() {
				tag = `"` + name + `":"text",`
			}
		}
		text.WriteString(part.Member("text").Str)
		if data := scrub.Object(part.Member("data"), r); data != "{}" && len(kept) < maxKeptParts {
			kept = append(kept, `{`+strings.Replace(tag, `"text"`, `"data"`, 1)+`"data":`+data+`}`)
		}
	}
	return "[" + strings.Join(append([]string{`{` + tag + `"text":` + jsonscan.Quote(r.Words(text.String())) + `}`}, kept...), ",") + "]"
}

const maxKeptParts = 16

var (
	failureSigns = regexp.MustCompile(`(?i)fail|error|exception|traceback|"state"\s*:\s*4`)
	failedState  = regexp.MustCompile(`(?i)"state"\s*:\s*("(task_state_)?failed"|4)`)
	healthySigns = regexp.MustCompile(`"state"\s*:|"artifact(Update)?"\s*:`)
)

// MayHideFailure implements [a2a.Dialect].
func (Binding) MayHideFailure(unread []byte, wasHealthy bool) (mayHide, isHealthy bool) {
	isHealthy = wasHealthy || healthySigns.Match(unread)
	return failedState.Match(unread) || !isHealthy && failureSigns.Match(unread), isHealthy
}
