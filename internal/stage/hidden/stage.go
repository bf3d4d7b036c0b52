// Package hidden is the stage for hidden_failures, and for rules with "state completed". It finds the failures that an agent
// reports as answers, and makes failed tasks of them, so that the stages further out treat them as they do any other.
//
// In doubt, an answer is healthy. If a response may not have shown the whole task, the task is read before it is judged.
// Start with [Stage.Do]. [Judge] has the verdicts, and suspect.go what is held back so that it can be redacted.
//
// No task says which turn an artifact is from, so all artifacts are judged. A status with "final": false passes if there is no output yet.
// A task in a list is judged from a get, and only if the list shows a cause. After a caller's message of some 100,000 words, every error is taken for a quote.
package hidden

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next  stage.Agent
	Judge *Judge
	// WithholdsErrors keeps output that is by itself an error from the caller, until it is known not to be a failure's words.
	WithholdsErrors bool
	// Rehearses is for a dry run, which judges only what it can without a get.
	Rehearses bool
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	if request.AsItIs && request.Resend == nil || !s.Rehearses && !request.Exchange.Isolate() {
		return s.Next.Do(ctx, request)
	}
	request.WillEdit()
	return func(yield func(*stage.Event) bool) {
		c := call{Stage: s, request: &request}
		defer c.suspects.Clear()
		for event := range s.Next.Do(ctx, request) {
			if event.HasMessage() && !c.seen.HasFailed() {
				event = c.reveal(ctx, event)
			}
			c.seen.Note(event)
			if !c.screen(event, yield) {
				return
			}
		}
	}
}

// call is one request whose response may hide a failure.
type call struct {
	*Stage
	request *stage.Request
	seen    stage.Summary
	// output is nil until the response has had a message to judge.
	output *output
	// suspects are the events that a stream holds back: one whose text is an error, and those after it that have settled nothing.
	suspects stage.Queue
}

// reveal returns the event, or an error in its place. It may have made the event a failed task.
func (c *call) reveal(ctx context.Context, event *stage.Event) *stage.Event {
	operation := c.request.Call.Operation
	switch {
	case c.request.Resend != nil && event.Progress != a2a.Replied: // A new run's task is judged when it is read.
	case operation == a2a.List:
		c.revealListed(ctx, event)
	case operation != a2a.Get && operation != a2a.Subscribe && !operation.Sends(), len(event.Failures) > 0:
	case !event.Response.IsStream() && !event.Progress.Done():
		c.withholdSuspectOutput(event)
	case c.request.Extent == stage.AllThatFits:
	case c.request.Extent == stage.WholeTask:
		c.revealInWholeTask(event)
	default:
		return c.revealInResponse(ctx, event)
	}
	return event
}

// revealInWholeTask judges an own get. Some agents do not store all that they stream, so the stream that it follows counts too.
func (c *call) revealInWholeTask(event *stage.Event) {
	task, err := event.Content()
	if err != nil || task.State != a2a.Completed {
		return
	}
	whole := c.Judge.outputOf(&event.Response.Response, task)
	streamed := whole
	if earlier := c.request.Earlier; earlier != nil {
		streamed = cmp.Or(stage.FindNote[output](&earlier.Notes), whole)
	}
	c.fail(event, task, streamed.failureWith(whole))
}

func (c *call) revealInResponse(ctx context.Context, event *stage.Event) *stage.Event {
	call := c.request.Call
	if c.output == nil {
		c.output = c.Judge.newOutput(&event.Response.Response)
		c.output.wasSent = c.request.Exchange.WasSent
		c.output.watchesErrors = c.WithholdsErrors && event.Response.IsStream()
		stage.AddNote(&event.Response.Notes, c.output)
	}
	isChunk := event.Kind == frame.Whole && c.output.addChunk(event.Bytes)
	if isChunk {
		return event
	}
	content, err := event.Content()
	if err != nil || content.Kind == a2a.OtherContent {
		c.output.addUnread()
		return event
	}
	c.output.add(content)
	switch {
	case content.Kind == a2a.MessageContent && !c.seen.HasEvents && call.Operation.Sends():
		if failure := c.output.asReply(); failure != nil {
			return errorInPlaceOfReply(event.Response, failure)
		}
	case event.NotFinal && c.output.isEmpty(): // The answer may follow.
	// The path of a guessed call may be another API's, whose jobs complete too.
	case content.State == a2a.Completed && (!call.Guessed || content.ContextID != ""):
		c.fail(event, content, c.judgeCompleted(ctx, event, content))
	}
	return event
}

// fail makes a completed task or status a failed one, unless failure is nil.
func (c *call) fail(event *stage.Event, content *a2a.Content, failure *a2a.Failure) {
	if failure == nil {
		return
	}
	failure.TaskID = cmp.Or(event.TaskID, c.seen.TaskID)
	event.Problem = event.Patch(a2a.Patch{State: a2a.Failed, Failure: *failure, KeepsMessage: true})
	event.Output = failure.HasOtherOutput || content.ShowsToolCall()
}

func errorInPlaceOfReply(response *stage.Response, failure *a2a.Failure) *stage.Event {
	event := response.Error(*failure, http.StatusInternalServerError)
	event.Progress = a2a.Settled
	return event
}

// judgeCompleted reads the whole task if the response may not have shown all that matters.
func (c *call) judgeCompleted(ctx context.Context, event *stage.Event, content *a2a.Content) *a2a.Failure {
	call := c.request.Call
	seen := c.output
	failure := seen.failure()
	isStream := event.Response.IsStream()
	sawAll := call.Operation.Sends() && call.TaskID == "" && (isStream || !call.TrimsHistory)
	switch {
	case c.Rehearses && (sawAll || call.Operation == a2a.Get && !call.ReadsStatusOnly):
		return failure
	case c.Rehearses:
		return nil
	case failure != nil && (sawAll && !isStream && hasHistory(content) || isSure(failure)):
		return failure
	case failure == nil && (!isStream || content.Message.Exists() || !seen.mayLackReason() && (sawAll || !seen.isShort())):
		return nil
	}

	answer := c.getAsItIs(ctx, event.Response.RunOf(cmp.Or(event.TaskID, c.seen.TaskID, c.request.AgentTaskID())))
	defer answer.Release()
	if !answer.HasTask() || answer.IsTrimmed {
		if !sawAll {
			return nil
		}
		return failure
	}
	whole := c.Judge.outputOf(&answer.Response.Response, answer.Task)
	if answer.Task.State == a2a.Completed {
		return seen.failureWith(whole)
	}
	if failure == nil || !sawAll || whole.outweighs(failure) { // The agent's store lags.
		return nil
	}
	return failure
}

// revealListed judges the tasks in a list. A list may leave out a task's answer, so a
// task with no output passes, and one that shows a cause is judged from a get.
func (c *call) revealListed(ctx context.Context, event *stage.Event) {
	if c.Rehearses {
		return
	}
	root, err := event.Tree()
	if err != nil {
		return
	}
	call := c.request.Call
	response := &event.Response.Response
	var isAgentDown bool
	patchFor := func(task *a2a.Content) *a2a.Patch {
		if c.hasSuspectOutput(response, task) {
			return &withoutOutput
		}
		isOtherAPI := task.TaskID == "" || call.Guessed && task.ContextID == ""
		if task.State != a2a.Completed || isAgentDown || isOtherAPI || !c.Judge.outputOf(response, task).showsCause() {
			return nil
		}
		answer := c.getAsItIs(ctx, event.Response.RunOf(task.TaskID))
		defer answer.Release()
		isAgentDown = answer.IsWorthRepeating() || ctx.Err() != nil
		if !answer.HasTask() || answer.IsTrimmed || answer.Task.State != a2a.Completed {
			return nil
		}
		failure := c.Judge.outputOf(&answer.Response.Response, answer.Task).failure()
		if failure == nil {
			return nil
		}
		failure.TaskID = task.TaskID
		event.Failures = append(event.Failures, *failure)
		return &a2a.Patch{State: a2a.Failed, Failure: *failure, KeepsMessage: true}
	}
	event.SetTree(a2a.EditTasks(root, func(task tree.Node) tree.Node {
		if patch := patchFor(new(a2a.ReadTask(task))); patch != nil {
			return patch.ApplyToTask(task)
		}
		return task
	}))
}

func (c *call) getAsItIs(ctx context.Context, run stage.Run) *stage.Answer {
	client := c.request.Client(c.Next)
	client.Own.AsItIs = true
	return client.Get(ctx, run)
}

func hasHistory(task *a2a.Content) bool {
	for range task.History {
		return true
	}
	return false
}
