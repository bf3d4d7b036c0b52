package config

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

const stateCompleted = "completed"

// Rule assigns a class to the failures that meet all of its conditions. It needs
// at least one of `text`, `code`, `status` and `fields`.
type Rule struct {
	// The class to assign: `invalid-request`, `transient`, `policy-refusal`,
	// `budget-exhausted` or `internal`. Required.
	Class string `json:"class"`

	// Which tasks the rule is for: `failed`, which includes errors, or `completed`. A completed task
	// that matches is shown as failed, and `text` is matched against the start of its output. Default: `failed`.
	State string `json:"state,omitempty"`

	// RE2 regular expressions, each of which must match the failure's text or details.
	Text []string `json:"text,omitempty"`

	// Error codes, one of which must be the error's code, or appear in a failed
	// task's metadata or data parts.
	Code []int `json:"code,omitempty"`

	// HTTP statuses from 400 to 599, one of which must be the error's status, or
	// the HTTP equivalent of its gRPC code. A failed task has no status.
	Status []int `json:"status,omitempty"`

	// Conditions on values in the failure's JSON, all of which must hold.
	Fields []Field `json:"fields,omitempty"`
}

// Field is a condition on one value in a failure's JSON.
type Field struct {
	// The gjson path of the value. For a task or an event it starts with
	// `status.` or `metadata.`, or with `data.` for a completed task's last data part.
	// For an error it starts inside the error object, as in `data.kind`. Required.
	Path string `json:"path"`

	// The RE2 regular expression that the value must match. If empty, the value
	// only has to exist.
	Regexp string `json:"regexp"`
}

// Classifier builds the classifier that the configuration describes.
func (c *Config) Classifier() (*classify.Classifier, error) {
	rules, err := c.compileRules(0)
	if err != nil {
		return nil, err
	}
	return &classify.Classifier{Rules: rules, NoBuiltin: c.BuiltinRules == "off"}, nil
}

func (c *Config) compileRules(first int) (rules []classify.Rule, err error) {
	for i := first; i < len(c.Rules); i++ {
		compiled, err := c.Rules[i].compile()
		if err != nil {
			return nil, inRule(i+1, err)
		}
		rules = append(rules, compiled)
	}
	return rules, nil
}

// Check returns the first error in the rule. number is the rule's position in
// `rules`, from 1, and appears in the message.
func (r Rule) Check(number int) error {
	_, err := r.compile()
	return inRule(number, err)
}

func inRule(number int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rule %d: %w", number, err)
}

func (r Rule) compile() (classify.Rule, error) {
	class, err := classify.Parse(r.Class)
	if err != nil {
		return classify.Rule{}, err
	}
	if len(r.Text)+len(r.Code)+len(r.Status)+len(r.Fields) == 0 {
		return classify.Rule{}, errors.New("a rule needs at least one of text, code, status and field")
	}
	if r.State != "" && r.State != "failed" && r.State != stateCompleted {
		return classify.Rule{}, fmt.Errorf("state must be completed or failed, not %q", r.State)
	}
	if r.State == stateCompleted && len(r.Status) > 0 {
		return classify.Rule{}, errors.New("a completed task has no HTTP status, so state completed cannot be combined with status")
	}
	for _, status := range r.Status {
		if status < 400 || status > 599 {
			return classify.Rule{}, fmt.Errorf("status must be from 400 to 599, not %d", status)
		}
	}
	rule := classify.Rule{Class: class, Completed: r.State == stateCompleted, Codes: r.Code, Statuses: r.Status}
	for _, text := range r.Text {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return classify.Rule{}, fmt.Errorf("text must be an RE2 regular expression: %w", err)
		}
		rule.Texts = append(rule.Texts, pattern)
	}
	for _, field := range r.Fields {
		if field.Path == "" {
			return classify.Rule{}, errors.New("field needs a gjson path")
		}
		pattern, err := regexp.Compile(field.Regexp)
		if err != nil {
			return classify.Rule{}, fmt.Errorf("field must end in an RE2 regular expression: %w", err)
		}
		rule.Fields = append(rule.Fields, classify.Field{Path: field.Path, Pattern: pattern})
	}
	return rule, nil
}
