package crossing

import (
	"strings"
	"time"
)

// This file has what an agent may do, and what the docs then promise its caller.

const (
	// secret is planted in the words of every failure.
	secret        = "hunter2"
	rateLimit     = "Rate limit reached for " + secret
	providerError = `Error code: 429 - {'error': {'message': '` + rateLimit + `'}}`

	runTime = 2900 * time.Millisecond
)

var (
	largeText = strings.Repeat("long ", maxBuffer/4)

	answers       = script{{at: time.Second, text: "Your order "}, {at: 2 * time.Second, text: "is refunded."}, {at: runTime, state: completed}}
	answersAtSize = script{{at: time.Second, text: largeText}, {at: runTime, state: completed}}
	hitsLimit     = step{at: runTime, state: failed, text: rateLimit}
)

const wholeAnswer = "Your order is refunded."

// promise is how the caller's operation ends, and how often the agent has then run.
type promise struct {
	end  string
	runs int
}

type behaviour struct {
	name    string
	scripts []script
	fault   fault
	// text is the whole answer of a task that completes, if it is not wholeAnswer.
	text string
	// isHealthy says that the caller must get the agent's own bytes.
	isHealthy bool
	promise   func(c crossing) promise
}

// crossing is one case of the table.
type crossing struct {
	options
	binding
	operation
	*behaviour
}

// canRunAgain reports whether the options can give the operation a new run. Only recover does once the caller has the task's id.
func (c crossing) canRunAgain() bool {
	if c.sends() {
		return c.retries()
	}
	return c.has(recovers) && c.operation != list
}

// failsOnce is the promise for an agent whose first run fails with this class, and whose second would answer.
func (c crossing) failsOnce(class string, mayRunAgain bool) promise {
	if mayRunAgain && c.canRunAgain() {
		return promise{completed, 2}
	}
	return promise{failed + " " + class, 1}
}

// losesConnection is the promise for a call that the agent has taken, and has not answered.
func (c crossing) losesConnection() promise {
	switch {
	case !c.sends():
		return promise{"error transient", 1}
	case c.has(idempotent):
		return promise{"error transient", attempts}
	}
	return promise{"error internal", 1}
}

var behaviours = []*behaviour{
	{
		name: "answers", scripts: []script{answers}, isHealthy: true,
		promise: func(crossing) promise { return promise{completed, 1} },
	},
	{
		name: "answers past max_buffer", scripts: []script{answersAtSize}, text: largeText, isHealthy: true,
		promise: func(c crossing) promise {
			if c.has(redact) && c.operation == list && c.protocol == gRPC {
				return promise{"error internal", 1} // Such a list may hide failures, and is refused.
			}
			return promise{completed, 1}
		},
	},
	{
		name: "asks", scripts: []script{{{at: runTime, state: inputRequired, text: "Which order?"}}}, isHealthy: true,
		promise: func(crossing) promise { return promise{inputRequired, 1} },
	},
	{
		name: "fails once", scripts: []script{{hitsLimit}, answers},
		promise: func(c crossing) promise { return c.failsOnce("transient", true) },
	},
	{
		name: "fails always", scripts: []script{{hitsLimit}},
		promise: func(c crossing) promise {
			if c.canRunAgain() {
				return promise{"failed transient", attempts}
			}
			return promise{"failed transient", 1}
		},
	},
	{
		name: "rejects the input", scripts: []script{{{at: runTime, state: failed, text: "Invalid input: password=" + secret}}, answers},
		promise: func(c crossing) promise { return c.failsOnce("invalid-request", false) },
	},
	{
		name: "fails with no words", scripts: []script{{{at: runTime, state: failed}}, answers},
		promise: func(c crossing) promise { return c.failsOnce("internal", c.has(unexplained)) },
	},
	{
		name: "fails after progress", scripts: []script{{{at: time.Second, state: working, text: "Looking it up..."}, hitsLimit}, answers},
		promise: func(c crossing) promise {
			// Only recover tells progress from output.
			return c.failsOnce("transient", c.has(recovers) || c.has(idempotent) && c.operation == send)
		},
	},
	{
		name: "fails after a sentence", scripts: []script{{{at: time.Second, state: working, text: "Refund of $500 has been issued."}, hitsLimit}, answers},
		promise: func(c crossing) promise { return c.failsOnce("transient", c.has(idempotent) && !c.streams()) },
	},
	{
		name: "fails after output", scripts: []script{{answers[0], hitsLimit}, answers},
		promise: func(c crossing) promise { return c.failsOnce("transient", c.has(idempotent) && !c.streams()) },
	},
	{
		name:    "gives its cause early",
		scripts: []script{{{at: time.Second, state: working, metadata: `{"adk_error_message":"` + rateLimit + `"}`}, hitsLimit}, answers},
		promise: func(c crossing) promise { return c.failsOnce("transient", true) },
	},
	{
		name: "fails past max_buffer", scripts: []script{{answersAtSize[0], hitsLimit}, answers},
		promise: func(c crossing) promise {
			switch {
			case c.streams():
				return promise{"failed transient", 1} // The failure is an event of its own.
			case c.protocol == gRPC && !c.has(redact):
				return promise{failed, 1} // A gRPC message is edited whole or not at all.
			case c.has(redact) && c.operation == list:
				return promise{"error internal", 1}
			case c.has(redact) && c.operation != get:
				return promise{"error transient", 1}
			}
			return promise{"failed transient", 1}
		},
	},
	{
		name: "hides a failure", scripts: []script{{{at: time.Second, text: providerError}, {at: runTime, state: completed}}, answers},
		promise: func(c crossing) promise {
			if !c.has(hiddenFailures) {
				return promise{completed, 1}
			}
			// Only redact keeps the error's text from a stream's caller.
			return c.failsOnce("transient", !c.streams() || c.has(redact))
		},
	},
	{
		name: "goes silent", scripts: []script{{}, answers},
		promise: func(c crossing) promise {
			switch {
			case c.has(stall) && c.operation != send && c.operation != list:
				return c.failsOnce("budget-exhausted", c.has(recovers, idempotent))
			case c.has(deadline) && c.sends():
				return promise{"error budget-exhausted", 1}
			case c.operation == send:
				return promise{noAnswer, 1}
			}
			return promise{working, 1}
		},
	},
	{
		name: "is down", scripts: []script{answers}, fault: isDown,
		promise: func(c crossing) promise {
			if c.sends() {
				return promise{"error transient", 0}
			}
			return promise{"error transient", 1}
		},
	},
	{name: "resets", scripts: []script{answers}, fault: resets, promise: crossing.losesConnection},
	{
		name: "cuts", scripts: []script{answers}, fault: cuts,
		promise: func(c crossing) promise {
			switch {
			case c.streams() && c.resumes():
				return promise{completed, 1}
			case c.operation == cancel && c.retries():
				return promise{"error invalid-request", 1} // The first attempt has canceled the task, so the agent refuses the second.
			case c.operation == stream:
				return promise{c.losesConnection().end, 1} // The caller has had output.
			}
			return c.losesConnection()
		},
	},
	{
		name: "throws", scripts: []script{answers}, fault: throws,
		promise: func(c crossing) promise {
			if c.sends() && c.retries() {
				return promise{"error transient", attempts}
			}
			return promise{"error transient", 1}
		},
	},
	{
		name: "garbles a failure", scripts: []script{{{at: runTime, state: failed, text: "KeyError: '" + secret + "'"}}}, fault: garbles,
		promise: func(c crossing) promise {
			switch {
			case c.has(redact) && c.operation != cancel:
				return promise{"error internal", 1}
			case c.streams() && c.resumes():
				return promise{"failed internal", 1} // The stream has closed with no status that could be read, so it is followed.
			}
			return promise{unreadable, 1}
		},
	},
}
