package crossing

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// This file has agents and platforms that keep their tasks in unusual ways.

const sessionHeader = "X-Amzn-Bedrock-Agentcore-Runtime-Session-Id"

// inSessions makes the agent find a task only in the session that the answer to its send has named.
func (a *agent) inSessions() {
	a.header = http.Header{sessionHeader: {"the-session"}}
	a.intercept = func(call *agentCall) *response {
		if call.operation.sends() || call.header.Get(sessionHeader) == "the-session" {
			return nil
		}
		return a.refusal(taskNotFound, "Task not found")
	}
}

func TestOwnGetsStayInTheSessionOfTheFirstAnswer(t *testing.T) {
	o := options{recovers, idempotent, deduplicate}
	onEveryBinding(t, "a cut stream", o, []script{answers}, func(_ *testing.T, c *caller) {
		c.agent.inSessions()
		c.agent.setFault(cuts, stream)
		c.requireWhole(c.do(stream), 1)
	})
	for _, operation := range []operation{get, send, subscribe} {
		onEveryBinding(t, "a "+string(operation)+" outside the session", o, []script{answers}, func(_ *testing.T, c *caller) {
			c.agent.inSessions()
			c.start()
			if operation == get {
				time.Sleep(runTime)
			}
			c.requireWhole(c.do(operation), 1)
		})
	}
	onEveryBinding(t, "a repeat at a Caddy that lacks the session", o, []script{answers}, func(_ *testing.T, c *caller) {
		c.agent.inSessions()
		other := c.peer(o)
		c.metadata = "{}"
		other.metadata = "{}"
		await := c.streamAside()
		time.Sleep(time.Millisecond)
		other.require(other.do(stream), "error internal", 1)
		await()
	})
}

func (c *caller) requireWhole(got *answer, runs int) {
	c.t.Helper()
	c.require(got, completed, runs)
	if got.text != wholeAnswer {
		c.t.Errorf("the answer is %q", got.text)
	}
}

// renamesHistory makes the agent give the messages in a history new ids on every get.
func (a *agent) renamesHistory() {
	var gets int
	a.editGet = func(task string) string {
		gets++
		before, history, _ := strings.Cut(task, `"history":`)
		return before + `"history":` + strings.ReplaceAll(history, `"messageId":"`, fmt.Sprintf(`"messageId":"get-%d-`, gets))
	}
}

var markedWords = regexp.MustCompile(`<\w+>`)

func TestAStreamGetsEachMessageOnceThoughItsIDsChange(t *testing.T) {
	for name, said := range map[string]string{"distinct": "<a> <b> <c> <d> <e> <f>", "repeated": "<a> <b> <a> <a> <b> <a>"} {
		for cutAfter := range 5 {
			var says script
			for i, word := range strings.Fields(said) {
				says = append(says, step{at: time.Duration(i+1) * 900 * time.Millisecond, state: working, text: word})
			}
			says = slices.Insert(says, cutAfter, step{at: says[cutAfter].at - time.Millisecond, text: "An artifact, after which the stream is cut."})
			says = append(says, step{at: 8 * time.Second, state: completed, text: "<end>"})
			onEveryBinding(t, fmt.Sprint(name, " ", cutAfter), options{resume}, []script{says}, func(t *testing.T, c *caller) {
				c.agent.renamesHistory()
				c.agent.setFault(cuts, stream)
				got := c.do(stream)
				c.require(got, completed, 1)
				if heard := strings.Join(markedWords.FindAllString(string(got.body), -1), " "); heard != said+" <end>" {
					t.Errorf("the caller got %s", heard)
				}
			})
		}
	}
}

func TestStallGoesByContent(t *testing.T) {
	const stalled = "failed budget-exhausted"
	onEveryBinding(t, "ids that change", options{stall}, []script{{{at: time.Second, state: working, text: "Thinking..."}}}, func(_ *testing.T, c *caller) {
		c.agent.renamesHistory()
		c.start()
		c.require(c.poll(), stalled, 1)
	})
	var beats script
	for second := range 60 {
		beats = append(beats, step{at: time.Duration(second) * time.Second, state: working, text: "Thinking..."})
	}
	beats = append(beats, step{at: time.Minute, state: completed})
	for name, prepare := range map[string]func(*agent){"the same words again": func(*agent) {}, "under ids that change": (*agent).renamesHistory} {
		onEveryBinding(t, name, options{stall}, []script{beats}, func(_ *testing.T, c *caller) {
			prepare(c.agent)
			c.start()
			c.require(c.poll(), completed, 1)
		})
	}
	for name, test := range map[string]struct {
		parts [2]string
		end   string
	}{
		"a text in another order":  {[2]string{`{"text":"ab"}`, `{"text":"ba"}`}, completed},
		"parts in another order":   {[2]string{`{"text":"a"},{"text":"b"}`, `{"text":"b"},{"text":"a"}`}, completed},
		"a list in another order":  {[2]string{`{"data":{"data":{"ranks":[1,2]}}}`, `{"data":{"data":{"ranks":[2,1]}}}`}, completed},
		"members in another order": {[2]string{`{"data":{"data":{"a":1,"b":2}}}`, `{"data":{"data":{"b":2,"a":1}}}`}, stalled},
	} {
		onEveryBinding(t, name, options{stall}, []script{{{at: time.Minute, state: completed}}}, func(_ *testing.T, c *caller) {
			var gets int
			c.agent.editGet = func(task string) string {
				gets++
				return strings.Replace(task, `"history":`, `"artifacts":[{"artifactId":"a","parts":[`+test.parts[gets%2]+`]}],"history":`, 1)
			}
			c.start()
			c.require(c.poll(), test.end, 1)
		})
	}
}

func TestMessagesThatHaveOnlyDataAreToldApart(t *testing.T) {
	says := script{{text: "An artifact, after which the stream is cut."}}
	for _, word := range []string{"<a>", "<b>", "<c>"} {
		says = append(says, step{at: time.Second, state: working, text: word})
	}
	says[len(says)-1].state = inputRequired
	onEveryBinding(t, "after a cut", options{resume}, []script{says}, func(t *testing.T, c *caller) {
		c.agent.editGet = func(task string) string {
			return regexp.MustCompile(`"text":("<\w>")`).ReplaceAllString(task, `"data":{"data":{"word":$1}}`)
		}
		c.agent.setFault(cuts, stream)
		if heard := strings.Join(markedWords.FindAllString(string(c.do(stream).body), -1), " "); heard != "<a> <b> <c>" {
			t.Errorf("the caller got %s", heard)
		}
	})
}

func TestAQuestionThatHasBeenAnsweredDoesNotEndAStreamThoughIDsChange(t *testing.T) {
	goesOn := script{{state: inputRequired, text: "Which order?"}, answers[0], answers[1], answers[2]}
	onEveryBinding(t, "after a cut", options{resume}, []script{goesOn}, func(_ *testing.T, c *caller) {
		turn := c.message("the-second-turn", "user", "This one.", `"taskId":"`+runID(1)+`"`)
		c.agent.renamesHistory()
		rename := c.agent.editGet
		c.agent.editGet = func(task string) string { return rename(strings.TrimSuffix(task, "]}") + "," + turn + "]}") }
		c.agent.intercept = func(call *agentCall) *response {
			if call.operation != stream {
				return nil
			}
			task := c.agent.taskOf(call)
			return c.agent.success(stream, func() ([]byte, error) { return c.encode(stream, task.event(2)), io.ErrUnexpectedEOF })
		}
		c.requireWhole(c.call(stream, "", `{"message":`+turn+`}`), 1)
	})
}
