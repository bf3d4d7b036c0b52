package classify

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Rule is an operator's rule. It applies when all of its conditions hold.
type Rule struct {
	Class Class
	// Completed says that the rule is for [Classifier.ClassifyCompleted] alone.
	Completed bool
	// Texts must each match the failure's text or its details.
	Texts []*regexp.Regexp
	// Codes, unless empty, must hold one of the failure's codes.
	Codes []int
	// Statuses, unless empty, must hold the error's status.
	Statuses []int
	Fields   []Field
}

// Field is a condition on the value at a gjson path.
type Field struct {
	Path    string
	Pattern *regexp.Regexp
}

func (r Rule) match(e *Evidence, fields fieldCache) (matched string, ok bool) {
	var found []string
	if len(r.Statuses) > 0 {
		if !slices.Contains(r.Statuses, e.Status) {
			return "", false
		}
		found = append(found, strconv.Itoa(e.Status))
	}
	if len(r.Codes) > 0 {
		i := slices.IndexFunc(e.Codes, func(code int) bool { return slices.Contains(r.Codes, code) })
		if i < 0 {
			return "", false
		}
		found = append(found, strconv.Itoa(e.Codes[i]))
	}
	for _, field := range r.Fields {
		value := fields.get(field, e)
		if !value.exists || !field.Pattern.MatchString(value.text) {
			return "", false
		}
		found = append(found, excerpt(value.text))
	}
	for _, pattern := range r.Texts {
		text := e.Text
		span := pattern.FindStringIndex(text)
		if span == nil && e.Details != "" {
			text = e.Details
			span = pattern.FindStringIndex(text)
		}
		if span == nil {
			return "", false
		}
		found = append(found, excerpt(text[span[0]:span[1]]))
	}
	return strings.Join(found, " … "), true
}

// fieldCache holds one failure's fields by path, so that a large value is
// decoded once however many rules ask for it.
type fieldCache map[string]fieldValue

type fieldValue struct {
	text   string
	exists bool
}

func (c fieldCache) get(f Field, e *Evidence) fieldValue {
	value, known := c[f.Path]
	if !known {
		found := f.lookup(e)
		value = fieldValue{clip(found.String()), found.Exists()}
		c[f.Path] = value
	}
	return value
}

// lookup accepts an error's path with or without the "error." prefix.
func (f Field) lookup(e *Evidence) gjson.Result {
	value := gjson.Get(e.JSON, f.Path)
	if inner, ok := strings.CutPrefix(f.Path, "error."); ok && e.IsError && !value.Exists() {
		return gjson.Get(e.JSON, inner)
	}
	return value
}
