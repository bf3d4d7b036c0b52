//go:build frameworks

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/framework"
	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/provider"
)

var (
	wordPattern = regexp.MustCompile(`[a-z]{4,}`)
	// ownSentence is the proxy's, whose common words an error may have too.
	ownSentence = regexp.MustCompile(`"[^"]*Reference: [0-9a-f]{12}"`)
	// protocolWords are in a failure's JSON whatever its cause.
	protocolWords = wordPattern.FindAllString(`agent error failed failure message code data details metadata reason domain type google googleapis internal
		transient budget exhausted policy refusal invalid request extensions https rust protocol`, -1)
)

func testRedactedFailures(t *testing.T, agents []frameworkAgent) {
	redacting := behindOneCaddyEach(t, agents, strings.Replace(documentedCaddyfile(t, "Hidden failures"), "hidden_failures", "redact all", 1))
	eachAgent(t, agents, func(t *testing.T, agent frameworkAgent) {
		behind := redacting[slices.IndexFunc(redacting, func(other frameworkAgent) bool { return other.String() == agent.String() })]
		for _, operation := range trialOperations {
			healthy, _ := behind.run(t, operation, provider.Script{Tool: true})
			equal(t, "a healthy answer", healthy.Text(), provider.Answer)
			for _, failure := range modelFailures {
				if !failure.appliesTo(agent) || failure.fault == provider.ToolLoop {
					continue
				}
				script := provider.Script{Fault: failure.fault, Tool: failure.afterTool}
				plain, _ := agent.run(t, operation, script)
				got, _ := behind.run(t, operation, script)
				equal(t, fmt.Sprint(failure, " by ", operation), got.State+" "+got.Class, plain.State+" "+plain.Class)
				if words := leakedWords(plain, got, healthy); len(words) > 0 {
					t.Errorf("%s by %s: %q are in %s", failure, operation, words, got.Wire)
				}
			}
		}
	})
}

// leakedWords returns the words of a failure that are still on the wire, and that are in no healthy answer.
func leakedWords(plain, redacted, healthy *framework.Outcome) []string {
	failure := gjson.ParseBytes(plain.Failure)
	text := failure.Get("message.parts.#.text").Raw + failure.Get("message").Str
	wire := wordPattern.FindAllString(strings.ToLower(ownSentence.ReplaceAllString(redacted.Wire, "")), -1)
	return slices.DeleteFunc(wordPattern.FindAllString(strings.ToLower(text), -1), func(word string) bool {
		return !slices.Contains(wire, word) || slices.Contains(protocolWords, word) || strings.Contains(strings.ToLower(healthy.Wire), word)
	})
}
