package crossing

import (
	"bytes"
	"cmp"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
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
	for name, last := range map[string]script{"failed transient": {{at: runTime, state: failed, text: "Service unavailable"}}, "failed budget-exhausted": {}} {
		for _, first := range []step{asArtifact, asStatus} {
			onEveryBinding(t, "in a task that has "+name, append(o, stall), []script{append(script{first}, last...)}, func(t *testing.T, c *caller) {
				c.start()
				c.require(c.poll(), name, 1)
				requireNoSecret(t, c)
			})
		}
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

// withNewMember returns a framed task or status event that has a member of a later version, with the failure's words.
func (a *agent) withNewMember(o operation, wrapper string, number protowire.Number, object string) []byte {
	if a.protocol != gRPC {
		return a.encode(o, a.wrap(wrapper, `{"timeline":[{"note":"`+rateLimit+`"}],`+object[1:]))
	}
	const newField = 8
	inner := protoedit.Message(a.encode(o, a.wrap(wrapper, object))[grpcHeaderSize:]).Get(number)
	return grpcFrame(protoedit.Message(nil).With(number, inner.WithString(newField, rateLimit)))
}

func TestAFailureLosesTheMembersOfALaterVersion(t *testing.T) {
	for _, o := range []operation{send, stream} {
		for _, last := range []step{hitsLimit, {state: completed}} {
			onEveryBinding(t, string(o)+" "+last.state, options{redact}, nil, func(t *testing.T, c *caller) {
				task := &agentTask{binding: c.binding, id: runID(1), contextID: "context", steps: script{last}}
				body := c.agent.withNewMember(o, "task", 1, task.snapshot(1, true))
				if o == stream {
					update := gjson.Parse(task.event(0))
					body = c.agent.withNewMember(o, "statusUpdate", 3, cmp.Or(update.Get("statusUpdate").Raw, update.Raw))
				}
				c.agent.intercept = func(*agentCall) *response { return c.agent.success(o, whole(body)) }
				got := c.do(o)
				if last.state == failed {
					c.require(got, "failed transient", 0)
					requireNoSecret(t, c)
				} else if !bytes.Equal(got.body, body) {
					t.Errorf("got %q, want %q", got.body, body)
				}
			})
		}
	}
}
