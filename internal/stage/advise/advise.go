// Package advise is the stage that says a failure's class in its text, for models and clients that read nothing else.
//
// It adds one line to each failure that is held whole, and changes nothing else. Start with [Stage.Do].
package advise

import (
	"context"
	"iter"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct{ Next stage.Agent }

// Do implements [stage.Agent].
func (s Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	request.WillEdit()
	events := s.Next.Do(ctx, request)
	return func(yield func(*stage.Event) bool) {
		for event := range events {
			if len(event.Failures) > 0 {
				Add(event)
			}
			if !yield(event) {
				return
			}
		}
	}
}

// Add gives each failure in an event its line. The event must have a failure.
func Add(event *stage.Event) {
	call := event.Response.Call
	// 0.1's callers name even a new task.
	isTurn := call.Operation.Sends() && call.TaskID != "" && call.Version != a2a.V01
	if failure := event.Error(); failure != nil {
		advice := adviceFor(call, *failure)
		if isTurn && failure.Outcome == classify.Answered && failure.Class != classify.InvalidRequest {
			advice += " If the task has failed, start a new task to go on."
		}
		event.EditError(a2a.ErrorEdit{Text: func(text string) string { return withLine(text, failure.Class, advice) }})
		return
	}
	root, err := event.Tree()
	if err != nil {
		return
	}
	byTask := make(map[string]*a2a.Failure, len(event.Failures))
	for i := range event.Failures {
		byTask[event.Failures[i].TaskID] = &event.Failures[i]
	}
	event.SetTree(a2a.EditTasks(root, func(task tree.Node) tree.Node {
		failure := event.Failure()
		if len(event.Failures) > 1 {
			failure = byTask[a2a.TaskIDOf(task)]
		}
		if failure == nil || !a2a.HasFailed(task) {
			return task
		}
		advice := adviceFor(call, *failure)
		if isTurn || new(a2a.ReadTask(task)).IsContinued() {
			advice += " This task has ended, so start a new task to go on."
		}
		return task.EditAt(statusMessage, func(message tree.Node) tree.Node { return advised(message, failure.Class, advice) })
	}))
}

var statusMessage = tree.Places{tree.Status: {tree.Message: nil}}

func adviceFor(call *a2a.Call, failure a2a.Failure) string {
	if failure.IsError && call.Operation.Repeatable() {
		failure.Outcome = classify.Answered // A read starts no task.
	}
	return failure.Advice()
}

// advised adds the line to a message's first text, or else as a new part.
func advised(message tree.Node, class classify.Class, advice string) tree.Node {
	var isAdded bool
	message = message.EditAt(tree.Places{tree.Parts: {tree.Text: nil}}, func(text tree.Node) tree.Node {
		if isAdded || text.Shape != tree.String {
			return text
		}
		isAdded = true
		return text.WithText(withLine(text.Text(), class, advice))
	})
	// python-a2a's message has its cause in place of parts.
	if isAdded || !message.IsObject() || message.Get(tree.Error).Exists() {
		return message
	}
	encoding := message.Encoding
	message, _ = message.Add(encoding.NewPart(message, encoding.NewText(tree.Text, withLine("", class, advice)))) // Parts that are no list stay as they are.
	return message
}

// withLine leaves a text alone whose last line has the class already, as it does after another Caddy with this option.
func withLine(text string, class classify.Class, advice string) string {
	start := "Failure class: " + string(class) + ". "
	switch {
	case strings.HasPrefix(text[strings.LastIndexByte(text, '\n')+1:], start):
		return text
	case text == "":
		return start + advice
	}
	return text + "\n" + start + advice
}
