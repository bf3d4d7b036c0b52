package crossing

import (
	"bytes"
	"testing"
	"time"
)

// This file has the ways in which a failure's words could get past redact.

func TestAnErrorThatIsStreamedAsTheAnswerIsHeldUntilItIsKnown(t *testing.T) {
	o := options{hiddenFailures, redact}
	asArtifact, asStatus := step{at: time.Second, text: providerError}, step{at: time.Second, state: working, text: providerError}
	progress, completes := step{at: 2 * time.Second, state: working, text: "Tidying up..."}, step{at: runTime, state: completed}
	for name, steps := range map[string]script{
		"in a status": {asStatus, completes}, "before progress": {asArtifact, progress, completes}, "before a failed status": {asArtifact, hitsLimit},
	} {
		onEveryBinding(t, name, o, []script{steps}, func(t *testing.T, c *caller) {
			c.require(c.do(stream), "failed transient", 1)
			requireNoSecret(t, c)
		})
	}
	for _, operation := range []operation{get, list, subscribe} {
		onEveryBinding(t, "at work, by "+string(operation), o, []script{{asArtifact, completes}}, func(t *testing.T, c *caller) {
			c.start()
			time.Sleep(2 * time.Second)
			c.require(c.do(operation), map[bool]string{false: working, true: "failed transient"}[operation == subscribe], 1)
			requireNoSecret(t, c)
		})
	}
	onEveryBinding(t, "before a cut", append(o, resume), []script{{asArtifact, progress, completes}}, func(t *testing.T, c *caller) {
		c.agent.setFault(cuts, stream)
		c.require(c.do(stream), "failed transient", 1)
		requireNoSecret(t, c)
	})
	onEveryBinding(t, "in a repeat", append(o, deduplicate), []script{{asArtifact, completes}}, func(t *testing.T, c *caller) {
		c.start()
		c.require(c.do(stream), "failed transient", 1)
		requireNoSecret(t, c)
	})
	explained := script{asArtifact, progress, {at: runTime, text: "\nThat means that you must wait."}, completes}
	onEveryBinding(t, "as the start of an answer", o, []script{explained}, func(t *testing.T, c *caller) {
		got := c.do(stream)
		c.require(got, completed, 1)
		if written := c.agent.callsOf(stream)[0].answer.Bytes(); !bytes.Equal(got.body, written) {
			t.Errorf("got %q, want %q", got.body, written)
		}
	})
}
