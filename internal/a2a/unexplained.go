package a2a

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
)

// maxUnexplained leaves room for a web server's own error page.
const maxUnexplained = 1 << 10

// fixedWords make up what SDKs and web servers say in place of a cause.
var fixedWords = strings.Fields(`a an the has was is be to while during of in and or error errors internal server unexpected unknown unhandled exception
	occurred encountered agent task request execution executing processing process complete your failed failure something went wrong
	unable either overloaded there application status code reason message detail type title none null statuscode we re sorry but stack details`)

// boilerplate matches what a web framework's stock error has besides words: markup, the members that only identify the request, and Spring Boot's page.
var boilerplate = regexp.MustCompile(`(?s)<[^<>]*>|"(?i:timestamp|path|instance|request_?id|trace_?id)"\s*:\s*"[^"]*"|"https://(?:tools\.ietf\.org|www\.rfc-editor\.org)/[^"]*"|` +
	`"about:blank"|Error id [\da-f-]+|Whitelabel Error Page.*There was an unexpected error`)

func (r *Response) isBare(e *classify.Evidence, verdict classify.Verdict) bool {
	isJudged := verdict.Class != classify.Internal || verdict.Source == classify.SourceAgent || verdict.Source == classify.SourceRule
	return !isJudged && verdict.Outcome == classify.Answered && r.UpstreamStatus == 0 &&
		(e.Status <= http.StatusOK || e.Status == http.StatusInternalServerError)
}

// IsUnexplained reports whether the agent has given the failure no words, or none but an SDK's fixed text.
func (f *Failure) IsUnexplained() bool {
	if !f.isBare || len(f.Text) > maxUnexplained {
		return false
	}
	isSeparator := func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(boilerplate.ReplaceAllString(f.Text, " ")), isSeparator) {
		// A word that begins with a digit is a code, or a part of a time.
		if !unicode.IsDigit(rune(word[0])) && !slices.Contains(fixedWords, word) {
			return false
		}
	}
	return true
}
