package hidden

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/evidence"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// The rules' names, and the words of a status that has none of the agent's.
const (
	ruleEmpty    = "empty-answer"
	ruleError    = "error-as-answer"
	ruleFiltered = "filtered-answer"
	ruleLimited  = "limit-before-answer"

	textEmpty    = "The task ended with no answer."
	textFiltered = "A content filter stopped the answer."
	textLimited  = "The task reached a limit before it had an answer."
)

// Judge is one directive's settings.
type Judge struct {
	// progress matches the operator's own progress texts.
	progress []*regexp.Regexp
	// isOn is hidden_failures. hasRules says that some rule is for completed tasks.
	isOn, hasRules bool
}

// NewJudge returns the judge for the option hidden_failures, if isOn, and for the classifier's rules about completed tasks.
func NewJudge(isOn bool, classifier *classify.Classifier, progress []*regexp.Regexp) *Judge {
	hasRules := slices.ContainsFunc(classifier.Rules, func(rule classify.Rule) bool { return rule.Completed })
	return &Judge{progress, isOn, hasRules}
}

// newOutput starts on a response's task.
func (j *Judge) newOutput(response *a2a.Response) *output {
	return &output{judge: j, response: response}
}

// outputOf returns the output of a task that has been read whole.
func (j *Judge) outputOf(response *a2a.Response, task *a2a.Content) *output {
	whole := j.newOutput(response)
	whole.add(task)
	return whole
}

// failure returns the one that a completed task with this output hides, or nil. Its Text is for the caller.
func (o *output) failure() *a2a.Failure {
	verdict, text, ok := o.verdict()
	if !ok {
		return nil
	}
	isError := o.isError()
	isByRule := verdict.Source == classify.SourceRule
	hasOtherData := o.hasData
	if _, isByText := o.byRule(nil); isByRule && !isByText {
		hasOtherData = o.hasOtherData || len(o.data) > 1 // The one data part is the failure.
	}
	// An operator's rule may have matched one text among others that report work.
	isUnmatched := func(text string) bool {
		return verdict.Matched == "" || !strings.Contains(text, strings.TrimSuffix(verdict.Matched, "…"))
	}
	hasOtherText := isByRule && !isError && (o.isLong || slices.ContainsFunc(o.texts(), isUnmatched))
	return &a2a.Failure{Verdict: verdict, Text: text, IsHidden: true, HasOtherOutput: hasOtherData || hasOtherText, FromOutput: isByRule || isError}
}

// showsCause reports whether a completed task has signs of a failure, other than a lack of output.
func (o *output) showsCause() bool {
	verdict, _, ok := o.verdict()
	return ok && (verdict.Rule != ruleEmpty || a2a.NamesFailure(o.metadata+o.status))
}

// asError returns the failure that output which has no task is, or nil.
func (o *output) asError() *a2a.Failure {
	if !o.judge.isOn || !o.isError() {
		return nil
	}
	verdict, text := o.errorVerdict()
	return &a2a.Failure{Verdict: verdict, Text: text, IsHidden: true, IsError: true, Answer: a2a.InternalError}
}

// asReply is asError for a reply, to which the operator's rules apply too.
func (o *output) asReply() *a2a.Failure {
	verdict, isMatched := o.byRule(o.data)
	if !isMatched {
		return o.asError()
	}
	text := strings.Join(slices.Concat(o.texts(), o.data), "\n")
	return &a2a.Failure{Verdict: verdict, Text: text, IsHidden: true, IsError: true, Answer: a2a.InternalError}
}

// byRule tries the operator's rules on the texts, and on some data parts. A field's path reaches the last of those.
func (o *output) byRule(data []string) (verdict classify.Verdict, isMatched bool) {
	if !o.judge.hasRules {
		return verdict, false
	}
	found := o.evidence()
	found.Text = strings.Join(slices.Concat(o.texts(), data), "\n")
	if len(data) > 0 {
		last := data[len(data)-1]
		found.Codes = append(found.Codes, evidence.OfData(last).Codes...)
		found.JSON = strings.TrimSuffix(found.JSON, "}") + `,"data":` + last + "}"
	}
	return o.response.Classifier.ClassifyCompleted(found)
}

func (o *output) verdict() (verdict classify.Verdict, text string, ok bool) {
	verdict, ok = o.byRule(o.data)
	if ok {
		return verdict, a2a.FailureText, true
	}
	switch {
	case !o.judge.isOn:
	case o.stop.kind == filtered:
		return o.stop.verdict(classify.PolicyRefusal, ruleFiltered), textFiltered, true
	case o.isError():
		verdict, text = o.errorVerdict()
		return verdict, text, true
	case !o.isEmpty():
	case o.stop.kind == limited:
		return o.stop.verdict(classify.BudgetExhausted, ruleLimited), textLimited, true
	default:
		return o.classify(o.evidence(), ruleEmpty), textEmpty, true
	}
	return verdict, "", false
}

func (o *output) errorVerdict() (classify.Verdict, string) {
	text := strings.Join(o.texts(), "\n")
	return o.classify(classify.Evidence{Text: text}, ruleError), text
}

func (o *output) evidence() classify.Evidence {
	found := evidence.OfStatus(jsonscan.Parse(cmp.Or(o.status, "{}"), 0), o.metadata, len(o.response.Classifier.Rules) > 0)
	found.Text = ""
	found.Declared = nil
	return found
}

// classify names a failure that no rule knows by how it was found.
func (o *output) classify(found classify.Evidence, rule string) classify.Verdict {
	verdict := o.response.Classifier.Classify(found)
	if verdict.Source == classify.SourceDefault {
		verdict.Source = classify.SourceProxy
		verdict.Rule = rule
	}
	return verdict
}

// isSure reports whether a failure stands whatever other output its task has.
func isSure(failure *a2a.Failure) bool { return failure.Rule == ruleFiltered }

// failureWith is failure for a response that may lack some of its task, once that has been read whole.
func (o *output) failureWith(whole *output) *a2a.Failure {
	stored := whole.failure()
	if stored == nil || o.outweighs(stored) {
		return nil
	}
	if seen := o.failure(); seen != nil && stored.Rule == ruleEmpty {
		return seen // An event has told the cause.
	}
	return stored
}

// outweighs reports whether this output makes a task healthy, in which other output shows a failure.
// Some agents do not store all that they stream.
func (o *output) outweighs(failure *a2a.Failure) bool {
	return !isSure(failure) && failure.Source != classify.SourceRule && !o.isEmpty() && !o.isError()
}
